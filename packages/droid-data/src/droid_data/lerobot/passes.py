"""Where a streaming dataset starts, and how many passes each DataLoader worker has begun since.

It lies in shared memory, so that `set_epoch` reaches persistent workers and new ones know what came before them.
"""

from typing import Any

import torch
from torch.utils.data import get_worker_info

_SLOTS = 4096


class Passes:
    def __init__(self) -> None:
        self._start = torch.tensor([0, 0, 1])
        self._restarts = torch.tensor(0)
        # Only its reader writes a count, beside the restart that it counts from, so that no lock is needed.
        self._counts = torch.zeros(_SLOTS, 2, dtype=torch.int64)
        # A ticket names one pass of one loader, and is the same in all of its workers.
        self._tickets = torch.zeros(_SLOTS, dtype=torch.int64)
        self._latest, self._abandoned = torch.tensor(0), torch.tensor(0)
        self._begun_in_worker = 0
        self._share()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share()

    def _share(self) -> None:
        for tensor in (self._start, self._restarts, self._counts, self._tickets, self._latest, self._abandoned):
            tensor.share_memory_()

    @property
    def start(self) -> list[int]:
        """The epoch, the offset in it and the batch size."""
        return self._start.tolist()

    def restart(self, epoch: int, offset: int, batch_size: int) -> None:
        self._start[:] = torch.tensor([epoch, offset, batch_size])
        self._abandoned.copy_(self._latest)
        self._restarts.add_(1)  # last, so that a worker who sees it sees the rest

    def begin(self, reader: int, at: int | None = None) -> int:
        """The passes that this reader, a worker of a rank, has made since the start; or `at`, from now on."""
        slot, restarts, late = reader % _SLOTS, int(self._restarts), False
        if worker := get_worker_info():
            self._begun_in_worker += 1
            ticket = hash((worker.seed - worker.id, self._begun_in_worker))
            # After a look at one batch, a slow worker may begin that pass only once the dataset has been restarted.
            late = ticket == int(self._abandoned) != int(self._tickets[slot])
            self._tickets[slot] = ticket
            self._latest.fill_(ticket)
        if at is None:
            since, count = self._counts[slot].tolist()
            at = count if since == restarts else 0
        self._counts[slot] = torch.tensor([restarts, at + (not late)])
        return at
