"""Shared memory that a DataLoader's worker lends to the main process, and fills again once nobody can see it.

PyTorch stacks every batch into fresh shared memory, and paging that in takes half as long as decoding the pictures.
"""

import math
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

_MOST_BUFFERS, _MOST_SPARE = 32, 8


@dataclass(eq=False)
class _Buffer:
    memory: torch.Tensor
    """Bytes. The last is 1 while another process has the rest."""
    array: weakref.ref[np.ndarray] | None = None
    """Alive as long as any tensor of this process shows the memory."""
    unsent: weakref.ref[torch.Tensor] | None = None

    @property
    def is_free(self) -> bool:
        return not self.memory.numpy()[-1] and (self.array is None or self.array() is None)


@dataclass(frozen=True)
class Loan:
    """A batch on its way to another process."""

    memory: torch.Tensor
    dtype: torch.dtype
    shape: torch.Size

    def receive(self) -> torch.Tensor:
        array, tensor = _view(self.memory, self.dtype, self.shape)
        weakref.finalize(array, _give_back, self.memory.numpy()[-1:], _forks).atexit = False
        return tensor


_buffers: list[_Buffer] = []
_forks = 0


def stack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """`torch.stack`, into memory that `lend` can send."""
    dtype, shape = tensors[0].dtype, torch.Size([len(tensors), *tensors[0].shape])
    buffer = _take(math.prod(shape) * dtype.itemsize + 1)
    array, stacked = _view(buffer.memory, dtype, shape)
    buffer.array, buffer.unsent = weakref.ref(array), weakref.ref(stacked)
    return torch.stack(list(tensors), out=stacked)


def lend(tensor: object) -> Loan | None:
    """None unless `stack` made this very tensor, it still lies as it did, and it has not been lent before."""
    for buffer in tuple(_buffers):  # the queue's thread sends while the worker stacks
        if buffer.unsent and (own := buffer.unsent()) is tensor and own is not None and not own.requires_grad:
            buffer.unsent, whole = None, buffer.memory[:-1]
            if own.is_contiguous() and (own.data_ptr(), own.nbytes) == (whole.data_ptr(), whole.nbytes):
                buffer.memory[-1] = 1
                return Loan(buffer.memory, own.dtype, own.shape)
    return None


def _take(size: int) -> _Buffer:
    free = [each for each in _buffers if each.is_free]
    chosen = next((each for each in reversed(free) if len(each.memory) == size), None)
    chosen = chosen or _Buffer(torch.empty(size, dtype=torch.uint8).share_memory_())
    dropped = {chosen, *free[:-_MOST_SPARE]}
    _buffers[:] = [*(each for each in _buffers if each not in dropped), chosen][-_MOST_BUFFERS:]
    return chosen


def _view(memory: torch.Tensor, dtype: torch.dtype, shape: torch.Size) -> tuple[np.ndarray, torch.Tensor]:
    """The tensor's storage holds the array, so the array outlives every view of the tensor."""
    array = memory[:-1].view(dtype).view(shape).numpy()
    return array, torch.from_numpy(array)


def _give_back(flag: np.ndarray, forks_when_received: int) -> None:
    if forks_when_received == _forks:  # else the other side of a fork may still be looking at it
        flag[0] = 0


def _before_fork() -> None:
    global _forks
    _forks += 1
    _buffers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
