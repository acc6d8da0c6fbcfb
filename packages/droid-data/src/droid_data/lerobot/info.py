"""meta/info.json in the form that lerobot hands out."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from droid_data.info import parse_feature
from droid_data.writer import FileLimits

_AXES = ("height", "width", "channels")


class DatasetInfo(dict[str, Any]):
    """Entries can be read and set as items or as attributes."""

    @classmethod
    def from_dict(cls, raw: Mapping[str, Any]) -> "DatasetInfo":
        info = cls({"robot_type": None, "video_path": None, "splits": {}, **asdict(FileLimits())})
        info |= copy.deepcopy(raw)
        info["features"] = {key: _complete(entry) for key, entry in info["features"].items()}
        return info

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self))

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"meta/info.json has no entry {name!r}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _complete(entry: dict[str, Any]) -> dict[str, Any]:
    """lerobot's policies need `names`, which Cosmos3-DROID lacks, and learn a camera's axis order from them."""
    entry = {"names": None, **entry, "shape": tuple(entry.get("shape") or (1,))}
    feature = parse_feature("", entry)
    if feature.is_camera and not entry["names"]:
        entry |= {"shape": feature.shape, "names": list(_AXES)}
    return entry


def resized(entry: dict[str, Any], size: tuple[int, int] | None) -> dict[str, Any]:
    """A feature's entry, for cameras that are read at `size`."""
    feature = parse_feature("", entry)
    if size is None or not feature.is_camera:
        return entry
    return entry | {"shape": (*size, feature.shape[2]), "names": list(_AXES)}
