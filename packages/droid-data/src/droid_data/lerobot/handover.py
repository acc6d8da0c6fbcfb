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

from droid_data.lerobot import lending

_SMALL_BYTES = 2**18
_NUMPY_DTYPES = (torch.float32, torch.int64, torch.bool, torch.uint8)


class Parcel(dict[str, Any]):
    """It arrives in another process, or comes out of a pickle, as a plain dict."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __copy__(self) -> "Parcel":
        return Parcel(self)


def _is_plain(value: Any) -> bool:
    plain = type(value) is torch.Tensor and value.is_cpu and not value.requires_grad and value.dtype in _NUMPY_DTYPES
    return plain and value.layout is torch.strided


def _collate(items: Sequence[Parcel], *, collate_fn_map: Any = None) -> Parcel:
    """As PyTorch does, but small tensors stay out of shared memory, and large ones go into some that is reused."""

    def together(values: list[Any]) -> Any:
        if not _is_plain(values[0]):
            return collate(values, collate_fn_map=collate_fn_map)
        return torch.stack(values) if values[0].nbytes * len(values) <= _SMALL_BYTES else lending.stack(values)

    return Parcel((key, together([item[key] for item in items])) for key in items[0])


def _pack(parcel: Parcel) -> tuple[Any, ...]:
    tensors = {key: value for key, value in parcel.items() if _is_plain(value)}
    arrays = {key: value.numpy() for key, value in tensors.items() if value.nbytes <= _SMALL_BYTES}
    loans = {key: loan for key, value in tensors.items() if key not in arrays and (loan := lending.lend(value))}
    return _unpack, (dict(parcel) | dict.fromkeys([*arrays, *loans]), arrays, loans)


def _unpack(others: dict[str, Any], arrays: dict[str, np.ndarray], loans: dict[str, lending.Loan]) -> dict[str, Any]:
    small = {key: torch.from_numpy(array) for key, array in arrays.items()}
    return others | small | {key: loan.receive() for key, loan in loans.items()}


default_collate_fn_map[Parcel] = _collate
ForkingPickler.register(Parcel, _pack)
