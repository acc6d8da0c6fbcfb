"""What the sources of a copy have in common: its features, and the extra columns of its episode table."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from droid_data.dataset import Dataset
from droid_data.depth import DepthScale
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING, Feature
from droid_data.writer.features import DTYPES
from droid_data.writer.metadata import OWN_COLUMNS

SOURCE_TIME = "source_timestamp"
Size = tuple[int, int]


def common_features(
    datasets: Sequence[Dataset], cameras: Sequence[str] | None, drop: Sequence[str], size: Size | None
) -> dict[str, dict[str, Any]]:
    """The copy's entries for info.json, as the first source declares them. Sources that disagree are refused."""
    first = datasets[0]
    for key in drop:
        if key in BOOKKEEPING or not any(key in (SOURCE_TIME, *dataset.features) for dataset in datasets):
            raise UnknownKeyError(
                f"there is no feature {key!r} to drop", (k for k in first.features if k not in BOOKKEEPING)
            )
    kept = [_kept_features(dataset, cameras, drop) for dataset in datasets]
    for dataset, features in zip(datasets[1:], kept[1:], strict=True):
        ours, theirs = _traits(first, kept[0], size), _traits(dataset, features, size)
        for name in ours | theirs:
            unstated = name.startswith(("robot type", "names of")) and not (ours.get(name) and theirs.get(name))
            if ours.get(name) != theirs.get(name) and not unstated:
                raise UsageError(
                    f"cannot merge: the {name} is {ours.get(name, 'absent')} in {first.source}, "
                    f"but {theirs.get(name, 'absent')} in {dataset.source}"
                )
    return {key: _entry(first, feature, size) for key, feature in kept[0].items()}


def extra_columns(datasets: Sequence[Dataset]) -> dict[str, pa.DataType]:
    """Columns such as `episode_id`. They are null for the episodes of a source that lacks them."""

    def is_extra(name: str) -> bool:
        return name not in OWN_COLUMNS and not name.startswith(("data/", "videos/", "meta/episodes/"))

    schemas = [
        pa.schema([each for each in dataset.episodes.arrow.schema if is_extra(each.name)]) for dataset in datasets
    ]
    try:
        return {each.name: each.type for each in pa.unify_schemas(schemas, promote_options="permissive")}
    except pa.ArrowException as error:
        raise UsageError(f"cannot merge the episode tables: {error}") from error


def _kept_features(dataset: Dataset, cameras: Sequence[str] | None, drop: Sequence[str]) -> dict[str, Feature]:
    for camera in cameras or ():
        if camera not in dataset.cameras:
            raise UnknownKeyError(f"{dataset.source} has no camera {camera!r}", dataset.cameras)
    left_out = {*BOOKKEEPING, *drop, *(key for key in dataset.cameras if cameras is not None and key not in cameras)}
    kept = {key: feature for key, feature in dataset.features.items() if key not in left_out}
    for key, feature in kept.items():
        if feature.dtype not in DTYPES or key == "task":
            raise UsageError(f"the {feature.dtype} feature {key} cannot be written; leave it out with --drop-features")
    return kept


def _traits(dataset: Dataset, features: dict[str, Feature], size: Size | None) -> dict[str, Any]:
    traits: dict[str, Any] = {"fps": dataset.fps, "robot type": dataset.info.robot_type}
    for key, feature in features.items():
        traits[f"feature {key}"] = f"{feature.dtype} {_shape(feature, size)}"
        traits[f"names of {key}"] = feature.names
        if feature.is_depth:
            traits[f"depth coding of {key}"] = (feature.info.get("depth_unit"), DepthScale.from_info(feature.info))
    return traits


def _shape(feature: Feature, size: Size | None) -> tuple[int, ...]:
    return (*size, feature.shape[2]) if size and feature.is_camera else feature.shape


def _entry(dataset: Dataset, feature: Feature, size: Size | None) -> dict[str, Any]:
    entry = copy.deepcopy(dataset.info.raw["features"][feature.name]) | {"shape": _shape(feature, size)}
    if feature.is_camera:
        entry.pop("video_info", None)
        entry |= {"names": None, "info": dict(feature.info)}
    return entry
