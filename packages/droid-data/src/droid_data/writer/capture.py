"""One camera's frames on their way to the encoder, which runs beside the control loop."""

from __future__ import annotations

import contextlib
import io
import queue
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from droid_data.errors import DataError
from droid_data.info import Feature
from droid_data.writer.encoders import VideoEncoder
from droid_data.writer.pixels import PixelSampler
from droid_data.writer.sink import VideoSink
from droid_data.writer.stills import encode_still

BACKLOG_BYTES = 128 << 20
"""Raw frames of one camera that may wait in memory; later ones wait on disk."""

_VIDEO_MEMORY_BYTES = 256 << 20

Waiting = np.ndarray | tuple[int, np.dtype]
"""A frame, or its offset and type in the spill file."""


class Capture:
    """Encodes one camera for one episode: to `video`, or with no `encoder` to `stills`."""

    def __init__(self, camera: Feature, fps: float, encoder: VideoEncoder | None, staging: Path) -> None:
        self.key = camera.name
        self.pixels = PixelSampler(camera)
        self.stills: list[bytes] = []
        # In memory, an episode outlives a full disk, and saving it can be tried again.
        self.video = tempfile.SpooledTemporaryFile(_VIDEO_MEMORY_BYTES, dir=str(staging))  # noqa: SIM115
        self.encoded = 0
        self._shape, self._fps, self._encoder, self._staging = camera.shape, fps, encoder, staging
        self._queue: queue.SimpleQueue[tuple[int, Waiting] | None] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # one thread writes each
        self._spill: io.FileIO | None = None
        self._spill_lock = threading.Lock()
        self._cancelled = False
        self._error: Exception | None = None
        self._done = threading.Event()
        threading.Thread(target=self._run, name=f"encode {self.key}", daemon=True).start()

    def hold(self, image: np.ndarray) -> Waiting:
        """Find room for `image`. This can fail and `submit` cannot, so a frame reaches all cameras or none."""
        self._raise_error()
        if self._bytes_in - self._bytes_out < BACKLOG_BYTES:
            return image
        with self._spill_lock:
            self._spill = self._spill or tempfile.TemporaryFile(dir=self._staging, buffering=0)  # noqa: SIM115
            offset = self._spill.seek(0, io.SEEK_END)
            left = image.data.cast("B")
            while left:
                left = left[self._spill.write(left) :]
        return offset, image.dtype

    def wait_for_room(self) -> None:
        while self._bytes_in - self._bytes_out >= BACKLOG_BYTES and not self._done.wait(0.005):
            pass

    def submit(self, position: int, frame: Waiting) -> None:
        """A position that comes twice is encoded once."""
        if isinstance(frame, np.ndarray):
            self._bytes_in += frame.nbytes
        self._queue.put((position, frame))

    def end(self) -> None:
        """No more frames will come."""
        self._queue.put(None)

    def wait(self) -> None:
        self._done.wait()
        self._raise_error()

    def close(self) -> None:
        self._cancelled = True
        self.end()
        self._done.wait()
        for file in (self.video, self._spill):
            with contextlib.suppress(OSError):
                if file is not None:
                    file.close()

    def _raise_error(self) -> None:
        if self._error is not None:
            message = f"encoding {self.key} failed ({self._error}); discard this episode, the saved ones are intact"
            raise DataError(message) from self._error

    def _run(self) -> None:
        try:
            if self._encoder is None:
                self.stills = [encode_still(image) for image in self._images()]
                self.encoded = len(self.stills)
            else:
                with VideoSink(self.video, self._encoder, (self._shape[0], self._shape[1]), self._fps) as sink:
                    for image in self._images():
                        sink.add(image)
                self.encoded = sink.packets
        except Exception as error:
            self._error = error
        finally:
            self._done.set()

    def _images(self) -> Iterator[np.ndarray]:
        taken = 0
        while (item := self._queue.get()) is not None and not self._cancelled:
            position, frame = item
            if isinstance(frame, np.ndarray):
                self._bytes_out += frame.nbytes
            if position == taken:
                image = frame if isinstance(frame, np.ndarray) else self._read_spilled(*frame)
                self.pixels.add(image)
                yield image
                taken += 1

    def _read_spilled(self, offset: int, dtype: np.dtype) -> np.ndarray:
        assert self._spill is not None
        image = np.empty(self._shape, dtype)
        with self._spill_lock:
            self._spill.seek(offset)
            self._spill.readinto(image.data)
        return image
