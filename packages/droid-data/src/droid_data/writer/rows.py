"""An episode's values as the rows of a data file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from droid_data.info import Feature
from droid_data.statistics import Statistics

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass
class EpisodeValues:
    """All of an episode but its videos."""

    tasks: Sequence[str]
    """One for each frame."""
    columns: dict[str, Any]
    """(frames, *shape) arrays, and sequences of text or of image files."""
    statistics: dict[str, Statistics]

    @classmethod
    def of(
        cls,
        tasks: Sequence[str],
        columns: dict[str, Any],
        features: Mapping[str, Feature],
        pixels: dict[str, Statistics],
    ) -> EpisodeValues:
        numbers = {key: Statistics.of(column) for key, column in columns.items() if features[key].is_numeric}
        return cls(tasks, columns, numbers | pixels)


def to_table(columns: Mapping[str, Any], features: Mapping[str, Feature]) -> pa.Table:
    arrays = {key: _to_arrow(columns[key], feature) for key, feature in features.items() if feature.dtype != "video"}
    images = {key: {"_type": "Image"} for key, feature in features.items() if feature.dtype == "image"}
    # The Hub's viewer shows a column as pictures only when it is marked so.
    return pa.table(arrays, metadata={"huggingface": json.dumps({"info": {"features": images}})} if images else None)


def _to_arrow(values: Any, feature: Feature) -> pa.Array:
    if feature.dtype == "image":
        return pa.array([{"bytes": file, "path": None} for file in values], _IMAGE)
    if feature.dtype == "string":
        return pa.array(values, pa.string())
    array = pa.array(np.asarray(values, feature.dtype).ravel())
    if len(feature.shape) == 1:
        return array if feature.size == 1 else pa.FixedSizeListArray.from_arrays(array, feature.size)
    for extent in reversed(feature.shape):
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, extent, dtype=np.int32), array)
    return array
