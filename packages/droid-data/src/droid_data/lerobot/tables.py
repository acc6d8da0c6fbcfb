"""Rows as the `datasets.Dataset` that lerobot hands out."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch

from droid_data.dataset import Dataset
from droid_data.info import Feature
from droid_data.lerobot.items import item_form
from droid_data.writer.rows import to_table


def hf_features(features: Mapping[str, Feature]) -> datasets.Features:
    return datasets.Features({key: _hf_type(each) for key, each in features.items() if each.dtype != "video"})


def _hf_type(feature: Feature) -> Any:
    if feature.is_camera:
        return datasets.Image()
    value = datasets.Value(feature.dtype if feature.is_numeric else "string")
    if len(feature.shape) > 1:
        return getattr(datasets, f"Array{len(feature.shape)}D")(feature.shape, feature.dtype)
    return value if feature.shape == (1,) else datasets.List(value, feature.size)


def hf_table(dataset: Dataset, rows: np.ndarray, features: Mapping[str, Feature]) -> datasets.Dataset:
    """Only these columns are fetched, and they are held in memory."""
    parts = []
    for members in dataset.rows.by_file(rows):
        fetched = dataset.rows.read(members, list(features))
        columns = {key: fetched.take(key, members) for key in features}
        writable = {key: each for key, each in features.items() if each.is_numeric or each.is_camera}
        table = to_table(columns, writable)
        arrays = {key: table[key] if key in writable else pa.array(columns[key]) for key in features}
        parts.append(pa.table(arrays, metadata=table.schema.metadata))
    whole = (
        pa.concat_tables(parts, promote_options="permissive")
        if parts
        else hf_features(features).arrow_schema.empty_table()
    )
    result = datasets.Dataset(whole, fingerprint=datasets.fingerprint.generate_random_fingerprint())
    result.set_transform(partial(_to_tensors, features))
    return result


def _to_tensors(features: Mapping[str, Feature], batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    return {key: [_to_tensor(features.get(key), value) for value in values] for key, values in batch.items()}


def _to_tensor(feature: Feature | None, value: Any) -> Any:
    if feature is None or not (feature.is_camera or feature.is_numeric):
        return value
    if feature.is_numeric:
        return torch.from_numpy(np.array(value, item_form(feature)[0]))
    pixels = (
        np.array(value, np.float32)[..., None] if feature.is_depth else np.array(value.convert("RGB")) / np.float32(255)
    )
    return torch.from_numpy(pixels.transpose(2, 0, 1))
