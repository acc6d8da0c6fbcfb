"""Batches without end, with an account of the time spent waiting for them."""

import time
from collections.abc import Generator

from droid_data.errors import UsageError

from droid_policy.recipe import Batch, Batches


class Feed:
    def __init__(self, batches: Batches) -> None:
        self.batches, self.waited = batches, 0.0
        self._endless = self._epochs()

    def next_batch(self) -> Batch:
        start = time.perf_counter()
        batch = next(self._endless)
        self.waited += time.perf_counter() - start
        return batch

    def close(self) -> None:
        self._endless.close()

    def _epochs(self) -> Generator[Batch, None, None]:
        # A run that resumes after an epoch's last batch finds that epoch empty; a second empty one is a fault.
        empty = 0
        while empty < 2:
            empty += 1
            for batch in self.batches:
                empty = 0
                yield batch
        raise UsageError("the training frames do not fill one batch: lower --batch-size, or pass --keep-idle")
