"""meta/info.json: a dataset's version, rate, features and path templates."""

import json
import math
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from droid_data.errors import CorruptDataError, DataError

VERSIONS = ("v2.0", "v2.1", "v3.0")
BOOKKEEPING = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
"""The columns that say where a frame is, with their types. A writer fills them in."""


@dataclass(frozen=True)
class Feature:
    name: str
    dtype: str
    shape: tuple[int, ...]
    """A scalar's is (1,). A camera's is (height, width, channels), however the file orders it."""
    names: tuple[str, ...] | None = None
    """A name for each number of a vector, where the dataset gives them."""
    info: Mapping[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        return self.is_camera and bool(self.info.get("is_depth_map") or self.info.get("video.is_depth_map"))

    @property
    def is_numeric(self) -> bool:
        return self.dtype in np.sctypeDict and np.dtype(self.dtype).kind in "biuf"


@dataclass(frozen=True)
class Info:
    raw: dict[str, Any]
    version: str
    fps: float
    robot_type: str | None
    features: dict[str, Feature]


def parse_info(data: bytes, where: str) -> Info:
    try:
        raw = json.loads(data)
        version = str(raw["codebase_version"])
        if version not in VERSIONS:
            raise DataError(f"{where} is LeRobot format {version}; the formats read are {', '.join(VERSIONS)}")
        fps = float(raw["fps"])
        if not 0 < fps < math.inf:
            raise ValueError(f"fps is {fps}")
        features = {name: parse_feature(name, entry) for name, entry in raw["features"].items()}
    except KeyError as error:
        raise CorruptDataError(f"{where} lacks the entry {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise CorruptDataError(f"{where} cannot be read: {error}") from error
    return Info(raw, version, int(fps) if fps.is_integer() else fps, raw.get("robot_type"), features)


def parse_feature(name: str, entry: Mapping[str, Any]) -> Feature:
    shape = tuple(int(extent) for extent in entry.get("shape") or (1,))
    names = entry.get("names")
    if entry["dtype"] in ("video", "image"):
        names = None
        if len(shape) == 2:
            shape = (*shape, 1)
        elif shape[0] <= 4 < shape[-1]:
            shape = (*shape[1:], shape[0])
    elif isinstance(names, Mapping):
        grouped = all(isinstance(group, list) for group in names.values())
        names = (
            [each for group in names.values() for each in group] if grouped else sorted(names, key=names.__getitem__)
        )
    elif isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        names = names[0]
    one_each = isinstance(names, list | tuple) and len(names) == math.prod(shape)
    info = {**(entry.get("video_info") or {}), **(entry.get("info") or {})}
    return Feature(name, entry["dtype"], shape, tuple(map(str, names or ())) if one_each else None, info)


def fill_template(template: object, *, chunk: int, file: int, episode: int, camera: str = "") -> str:
    """A data or video path. Datasets in the wild spell each placeholder in more than one way."""
    values = {"chunk_index": chunk, "episode_chunk": chunk, "file_index": file, "episode_file": file}
    values |= {"episode_index": episode}
    try:
        if not isinstance(template, str):
            raise ValueError("it is not text")
        for _, name, form, _ in string.Formatter().parse(template):
            # str.format would follow "{a.b}" into objects, and pad "{a:999999999d}" until memory ran out.
            if name is not None and not (name in (*values, "video_key") and re.fullmatch(r"\d{0,2}[ds]?", form or "")):
                raise ValueError(f"unknown placeholder {name!r}")
        return template.format(**values, video_key=camera)
    except ValueError as error:
        raise CorruptDataError(f"meta/info.json has the unusable path template {template!r}: {error}") from error
