"""The one training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from droid_data.errors import DataError

from droid_policy.config import Runtime
from droid_policy.recipe import Batch
from droid_policy.training.feed import Feed
from droid_policy.training.stepper import Stepper

Record = dict[str, float]
"""One line of metrics.jsonl."""

_RECORD_EVERY = 10


class DivergedError(DataError):
    """The loss or its gradient stopped being finite."""


@dataclass(frozen=True)
class Step:
    number: int
    record: Record | None
    save: bool
    """Whether a checkpoint is due. It comes only with a record, when every step so far is known to be finite."""


def run_steps(
    stepper: Stepper, feed: Feed, validation: Callable[[], list[Batch]], runtime: Runtime, done: int, epoch_samples: int
) -> Iterator[Step]:
    """Take the steps after the first `done`, yielding after each."""
    settings, hardware = stepper.settings, stepper.hardware
    step_samples = settings.batch_size * settings.accumulate * hardware.world_size
    validate_every = math.ceil(settings.steps / runtime.validations) if runtime.validations else 0
    totals: dict[str, Any] = defaultdict(float)
    recorded, saved, saved_at, since = done, done, -math.inf, time.perf_counter()
    for number in range(done + 1, settings.steps + 1):
        for name, value in stepper.step(number, feed.next_batch).items():
            totals[name] += value
        last = number == settings.steps
        validate = validate_every and (last or number % validate_every == 0)
        if not (last or validate or number == 1 or number % _RECORD_EVERY == 0):
            yield Step(number, None, False)
            continue

        means = hardware.mean(torch.stack(list(totals.values()))) / (number - recorded)
        if not means.isfinite().all():
            kept = f"the checkpoint of step {saved} is kept" if saved else "nothing was saved"
            raise DivergedError(
                f"the loss or its gradient was not finite by step {number}; {kept}. "
                "Lower --learning-rate, or look for NaN with `droid-dataset check`"
            )
        seconds, kept_share = time.perf_counter() - since, feed.batches.kept_share
        record = {
            "step": number,
            **dict(zip(totals, means.tolist(), strict=True)),
            "learning_rate": stepper.schedule.get_last_lr()[0],
            "data_seen": number * step_samples / (epoch_samples * kept_share),
            "kept_share": kept_share,
            "seconds": seconds,
            "samples_per_s": (number - recorded) * step_samples / seconds,
            "data_wait": feed.waited / seconds,
        }
        if validate and hardware.rank == 0:
            record |= {f"held_out_{name}": float(value) for name, value in stepper.validate(validation()).items()}
        save = last or time.perf_counter() - saved_at >= 60 * runtime.checkpoint_minutes
        yield Step(number, record, save)
        totals.clear()
        recorded, since, feed.waited = number, time.perf_counter(), 0.0
        if save:
            saved, saved_at = number, since
