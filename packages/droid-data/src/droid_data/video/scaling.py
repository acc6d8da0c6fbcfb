"""From a decoded frame to pixels of the wanted size, straight from YUV."""

import threading
from dataclasses import dataclass
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import Feature

Fit = Literal["stretch", "letterbox"]
MAX_SIDE = 8192
FILTER = "BILINEAR"
"""swscale widens it when shrinking, so it is the antialiased triangle filter of PyTorch and ONNX."""

_UNSPECIFIED_MATRIX, _BT601 = 2, 5
_SWSCALE_MATRIX = {1: 1, 4: 4, 7: 7, 9: 9, 10: 9}  # by ISO/IEC 23091-2 code; the rest are BT.601
_LIMITED, _FULL = 1, 2
_RGB_PLANES = (2, 0, 1)  # of gbrp
# Newer PyAV would start a thread for each core inside every scaler, and the callers are threads already.
ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.partition(".")[0]) >= 17 else {}
_thread = threading.local()


@dataclass(frozen=True)
class Scaling:
    size: tuple[int, int] | None = None
    """(height, width); None keeps the camera's own."""
    fit: Fit = "stretch"
    planar: bool = False
    """Lay each channel out by itself in memory, for a caller who wants channels first. The shapes stay the same."""

    def __post_init__(self) -> None:
        if self.fit not in ("stretch", "letterbox"):
            raise UnknownKeyError(f"unknown fit {self.fit!r}", ("stretch", "letterbox"))
        if self.size is not None and (
            np.shape(self.size) != (2,) or not all(0 < side <= MAX_SIDE for side in self.size)
        ):
            raise UsageError(f"an image size is (height, width), each from 1 to {MAX_SIDE}, not {self.size!r}")

    def blank(self, count: int, camera: Feature) -> np.ndarray:
        """Black frames: uint8 RGB, or one float32 channel for depth."""
        height, width = self.size or camera.shape[:2]
        channels, dtype = (1, np.float32) if camera.is_depth else (3, np.uint8)
        if self.planar:
            return np.zeros((count, channels, height, width), dtype).transpose(0, 2, 3, 1)
        return np.zeros((count, height, width, channels), dtype)

    def picture_area(self, target: np.ndarray, height: int, width: int) -> np.ndarray:
        """The part of a target frame that a picture of this size fills."""
        rows, columns = target.shape[:2]
        if self.size is None and (height, width) != (rows, columns):
            raise ValueError(f"its pictures are {width}x{height}, but meta/info.json declares {columns}x{rows}")
        if self.fit == "stretch":
            return target
        if width * rows > height * columns:
            height, width = max(height * columns // width, 1), columns
        else:
            height, width = rows, max(width * rows // height, 1)
        top, left = (rows - height) // 2, (columns - width) // 2
        return target[top : top + height, left : left + width]


def paint_colour(frame: av.VideoFrame, area: np.ndarray, container_tags: tuple[int, bool] | None = None) -> None:
    """Scale and convert into `area`, by the matrix and range that the stream, or else the container, states."""
    matrix, full_range = int(frame.colorspace), frame.color_range == _FULL
    if container_tags is not None and matrix == _UNSPECIFIED_MATRIX:
        matrix, full_range = container_tags[0], full_range or container_tags[1]
    planar = area.strides[1] == 1 and _converts_to_planes(frame, area)
    settings = (_SWSCALE_MATRIX.get(matrix, _BT601), full_range, frame.width, frame.height, area.shape, planar)
    scalers = _thread.__dict__.setdefault("scalers", {})
    if settings not in scalers:
        if len(scalers) >= 8:
            scalers.clear()
        scalers[settings] = VideoReformatter()
    scaled = scalers[settings].reformat(
        frame,
        area.shape[1],
        area.shape[0],
        "gbrp" if planar else "rgb24",
        src_colorspace=settings[0],
        interpolation=FILTER,
        src_color_range=_FULL if full_range else _LIMITED,
        # RGB has no matrix, but PyAV 15 applies the source's only if something about source and target differs.
        dst_colorspace=1 if settings[0] == _BT601 else _BT601,
        dst_color_range=_FULL,
        **ONE_THREAD,
    )
    if planar:
        for channel, number in enumerate(_RGB_PLANES):
            area[..., channel] = plane_pixels(scaled, np.uint8, number=number)[..., 0]
    else:
        area[:] = plane_pixels(scaled, np.uint8, channels=3)


def _converts_to_planes(frame: av.VideoFrame, area: np.ndarray) -> bool:
    """Elsewhere swscale treats the chroma of planes differently, or at some widths leaves the last columns wrong."""
    unscaled = area.shape[:2] == (frame.height, frame.width)
    return unscaled and frame.format.name == "yuv420p" and frame.height % 2 == frame.width % 16 == 0


def plane_pixels(frame: av.VideoFrame, dtype: Any, channels: int = 1, number: int = 0) -> np.ndarray:
    """A view of one of a frame's planes, (height, width, channels)."""
    plane, item = frame.planes[number], np.dtype(dtype).itemsize
    strides = (plane.line_size, channels * item, item)
    return np.ndarray((frame.height, frame.width, channels), dtype, plane, strides=strides)  # type: ignore[arg-type]


def paint_depth(depth: np.ndarray, area: np.ndarray) -> None:
    """Nearest neighbour: a blend of two depths is a surface that is not there."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(depth.shape[:2], area.shape, strict=False)
    )
    area[:] = depth[rows[:, None], columns]
