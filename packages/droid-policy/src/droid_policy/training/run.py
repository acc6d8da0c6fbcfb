"""A whole run, from sources to a folder."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from droid_data import Dataset, Part

from droid_policy.checkpoint import CHECKPOINT_NAME, Checkpoint, load_checkpoint
from droid_policy.config import Runtime, TrainConfig
from droid_policy.hardware import claim_hardware
from droid_policy.recipe import Batch
from droid_policy.settings import check_ranges
from droid_policy.training.feed import Feed
from droid_policy.training.loop import Step, run_steps
from droid_policy.training.plan import Plan, plan_new, plan_resumed
from droid_policy.training.run_folder import check_free, open_run_folder
from droid_policy.training.stepper import Stepper

_VALIDATION_MEMORY_GB = 1.0


def train(
    sources: Sequence[Dataset | Part],
    out: str | os.PathLike[str],
    config: TrainConfig | None = None,
    runtime: Runtime | None = None,
    *,
    resume: bool = False,
    on_start: Callable[[Plan], None] = lambda plan: None,
    on_step: Callable[[Step], None] = lambda step: None,
) -> None:
    """Train into the folder `out`. With `resume`, carry on from its checkpoint if it has one.

    Under torchrun every process calls this; the first alone writes and calls back.
    """
    config, runtime, path = config or TrainConfig(), runtime or Runtime(), Path(out).expanduser()
    check_ranges(config, runtime)
    parts = [source if isinstance(source, Part) else Part(source) for source in sources]
    start = load_checkpoint(path) if resume and (path / CHECKPOINT_NAME).exists() else None
    if start is None:
        check_free(path)
    with claim_hardware(runtime) as hardware:
        plan = plan_resumed(parts, config, start, hardware) if start else plan_new(parts, config, hardware)
        if hardware.rank == 0:
            on_start(plan)
        if plan.start.step < plan.start.settings.steps:
            _carry_out(plan, path, runtime, on_step)


def _carry_out(plan: Plan, path: Path, runtime: Runtime, on_step: Callable[[Step], None]) -> None:
    start, recipe, hardware = plan.start, plan.recipe, plan.hardware
    batch_size, seed = start.settings.batch_size, start.config.seed
    shard = {"rank": hardware.rank, "world_size": hardware.world_size}
    batches = recipe.batches(
        plan.model, plan.training, batch_size=batch_size, seed=seed, memory_gb=runtime.memory_gb, **shard
    )
    stepper = Stepper(plan.model, start.settings, hardware, seed, runtime.compile)
    if start.trainer is not None:
        stepper.load_state_dict(start.trainer)
        batches.load_state_dict(start.trainer["batches"])

    @functools.cache
    def validation() -> list[Batch]:
        """Fetched when first needed, so that it does not delay the first step."""
        memory_gb = min(runtime.memory_gb, _VALIDATION_MEMORY_GB)
        return (
            recipe.validation(plan.model, plan.held_out, batch_size=batch_size, memory_gb=memory_gb)
            if plan.held_out
            else []
        )

    def checkpoint(step: int) -> Checkpoint:
        trainer = stepper.state_dict() | {"batches": batches.state_dict()} if step < start.settings.steps else None
        return dataclasses.replace(start, weights=plan.model.state_dict(), step=step, trainer=trainer)

    with ExitStack() as stack:
        folder = (
            stack.enter_context(open_run_folder(path, start.step, runtime.tensorboard)) if hardware.rank == 0 else None
        )
        feed = stack.enter_context(closing(Feed(batches)))
        for step in run_steps(stepper, feed, validation, runtime, start.step, recipe.epoch_samples(plan.scale)):
            if folder is None:
                continue
            if step.record is not None:
                folder.log(step.record)
            if step.number == start.settings.steps:
                recipe.finish(plan.model, plan.training)
            if step.save:
                folder.save(checkpoint(step.number))
            on_step(step)
