"""From an Arrow column to the NumPy array that its feature declares."""

import numpy as np
import pyarrow as pa

from droid_data.info import Feature


def to_array(column: pa.ChunkedArray, feature: Feature | None) -> np.ndarray:
    """(rows, *shape) for numbers, and (rows,) objects for text and encoded images. ValueError if it does not fit."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if feature is not None and feature.dtype == "image":
        return (values.field("bytes") if pa.types.is_struct(values.type) else values).to_numpy(zero_copy_only=False)
    leaves, shape = _flatten(values)
    if not (feature.is_numeric if feature else pa.types.is_primitive(leaves.type) and shape is not None):
        return np.fromiter(values.to_pylist(), object, len(values))
    if feature is None:
        return leaves.to_numpy(zero_copy_only=False).reshape(len(values), *shape or (1,))
    if shape is None or len(leaves) != len(values) * feature.size:
        held = "differing numbers of" if shape is None else len(leaves) // len(values)
        raise ValueError(f"its rows hold {held} values, but meta/info.json declares the shape {list(feature.shape)}")
    if leaves.null_count and np.dtype(feature.dtype).kind != "f":
        raise ValueError("some of its values are null")
    numbers = leaves.to_numpy(zero_copy_only=False)
    with np.errstate(invalid="ignore", over="ignore"):
        declared = numbers.astype(feature.dtype, copy=False)
    if declared.dtype != numbers.dtype and declared.dtype.kind != "f" and (declared != numbers).any():
        raise ValueError(f"its values do not fit {feature.dtype}, which meta/info.json declares")
    return declared.reshape(len(values), *feature.shape)


def _flatten(values: pa.Array) -> tuple[pa.Array, tuple[int, ...] | None]:
    """The innermost values, and the shape of one row; None where rows differ."""
    values = getattr(values, "storage", values)
    shape: tuple[int, ...] | None = ()
    while hasattr(values, "value_lengths"):
        lengths = values.value_lengths().to_numpy(zero_copy_only=False)
        regular = shape is not None and not values.null_count and (lengths == lengths[:1]).all()
        shape = (*(shape or ()), int(lengths[0]) if len(lengths) else 0) if regular else None
        values = values.flatten()
    return values, shape
