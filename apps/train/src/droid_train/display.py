"""What a run shows: its plan and progress on stderr, its result on stdout."""

import shlex
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from droid_data.commands.text import printable
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column, Table

if TYPE_CHECKING:
    from droid_policy.training.loop import Step
    from droid_policy.training.plan import Plan

_SLOW_VISION = 0.1
_LINE_EVERY_S = 30  # where stderr is a log file and no bar is drawn


class Display:
    def __init__(self) -> None:
        self.started = False
        self._console = Console(stderr=True, markup=False, highlight=False)
        columns = (BarColumn(bar_width=12), MofNCompleteColumn(), TextColumn("{task.description}"))
        self._bar = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=2, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("waiting for the first batch")
        self._steps, self._line_at, self._held_out = 0, 0.0, ""
        self._first: tuple[int, float] | None = None

    def start(self, plan: "Plan") -> None:
        start, settings, hardware = plan.start, plan.start.settings, plan.hardware
        self.started, self._steps = True, settings.steps
        parameters = sum(each.numel() for each in plan.model.parameters())
        held_out = sum(len(source.held_out) for source in start.sources)
        unusable = sum(part.dataset.num_episodes for part in plan.training) - plan.scale.episodes - held_out
        samples = settings.batch_size * settings.accumulate * hardware.world_size
        rows = {
            "policy": f"{start.config.policy}, {parameters:,} parameters",
            **plan.model.summary(),
            "episodes": f"{plan.scale.episodes:,} for training ({plan.scale.frames:,} frames), {held_out:,} held out"
            + f", {unusable:,} left out by --keep or as the policy cannot use them" * bool(unusable),
            "run": f"{settings.steps:,} steps of {samples:,} samples, {hardware.precision} on {hardware.device}"
            + f", in {hardware.world_size} processes" * (hardware.world_size > 1)
            + f", resumed at step {start.step:,}" * bool(start.step),
        }
        if settings.vision_rate < _SLOW_VISION and rows.get("cameras", "none") != "none":
            rows["cameras"] += f"; --vision-rate is {settings.vision_rate:.2g}, so the policy will hardly use them"
        table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
        for row in rows.items():
            table.add_row(*map(printable, row))
        self._console.print(table)
        self._bar.update(self._task, total=settings.steps, completed=start.step)
        self._bar.start()

    def step(self, step: "Step") -> None:
        now, record = time.monotonic(), step.record
        self._bar.update(self._task, completed=step.number)
        self._first = self._first or (step.number, now)
        if record is None:
            return
        parts = [f"loss {record['loss']:.3f}", _share(record["data_seen"])]
        if "held_out_loss" in record:
            self._held_out = f" (held out {record['held_out_loss']:.3f})"
        parts[0] += self._held_out
        if step.number > self._first[0]:
            left = (now - self._first[1]) / (step.number - self._first[0]) * (self._steps - step.number)
            parts.append(f"{timedelta(seconds=round(left))} left")
        self._bar.update(self._task, description=", ".join(parts))
        if "held_out_loss" in record or (self._bar.disable and now >= self._line_at):
            parts.append(f"{record['samples_per_s']:,.0f} samples/s, {record['data_wait']:.0%} waiting for data")
            self._console.print(f"step {step.number:,}: {', '.join(parts)}", soft_wrap=True)
            self._line_at = now + _LINE_EVERY_S

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def show_result(result: Mapping[str, Any], reason_left_out: str) -> None:
    held_out = result["held_out_loss"]
    print(
        f"Trained {result['steps']:,} steps in {timedelta(seconds=round(result['seconds']))}: "
        f"loss {result['loss']:.3f}, " + ("not validated" if held_out is None else f"held out {held_out:.3f}") + ".\n"
        f"Saw {_share(result['data_seen'])}; "
        f"left out {1 - result['kept_share']:.1%} of frames as {reason_left_out}. "
        f"{result['data_wait']:.0%} of the time went to waiting for data.\n"
        f"Next: droid-eval {shlex.quote(result['run'])}"
    )


def _share(epochs: float) -> str:
    return f"{epochs:.1%} of the data" if epochs < 1 else f"all of the data {epochs:.1f} times"
