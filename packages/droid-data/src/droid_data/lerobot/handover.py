"""Items and batches that cross from a DataLoader's worker in one message.

PyTorch hands over each tensor as a shared-memory file of its own, which for twenty small ones takes far longer than
reading them did. Its default collation keeps a mapping's type, so a batch of these is one of these.
"""

from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

_SMALL_BYTES = 2**18
_NUMPY_DTYPES = (torch.float32, torch.int64, torch.bool, torch.uint8)


class Parcel(dict[str, Any]):
    """It arrives in another process, or comes out of a pickle, as a plain dict."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __copy__(self) -> "Parcel":
        return Parcel(self)


def _is_small(value: Any, count: int = 1) -> bool:
    plain = type(value) is torch.Tensor and value.is_cpu and not value.requires_grad and value.dtype in _NUMPY_DTYPES
    return plain and value.layout is torch.strided and value.nbytes * count <= _SMALL_BYTES


def _collate(items: Sequence[Parcel], *, collate_fn_map: Any = None) -> Parcel:
    """As PyTorch does, but small tensors are not stacked into shared memory."""
    columns = {key: [item[key] for item in items] for key in items[0]}
    return Parcel(
        (
            key,
            torch.stack(values)
            if _is_small(values[0], len(values))
            else collate(values, collate_fn_map=collate_fn_map),
        )
        for key, values in columns.items()
    )


def _pack(parcel: Parcel) -> tuple[Any, ...]:
    arrays = {key: value.numpy() for key, value in parcel.items() if _is_small(value)}
    return _unpack, (dict(parcel) | dict.fromkeys(arrays), arrays)


def _unpack(others: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    return others | {key: torch.from_numpy(array) for key, array in arrays.items()}


default_collate_fn_map[Parcel] = _collate
ForkingPickler.register(Parcel, _pack)
