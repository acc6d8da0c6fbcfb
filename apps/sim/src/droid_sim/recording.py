"""Recording demonstrations as a dataset in Cosmos3-DROID's layout: worker processes simulate, this one writes."""

import collections
import contextlib
import functools
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from droid_data.errors import DataError
from droid_data.writer import DatasetWriter, VideoEncoder
from droid_data.writer.metadata import require_empty

from droid_sim.demonstrations import demonstrate
from droid_sim.env import TabletopEnv
from droid_sim.model import FPS
from droid_sim.settings import RecordSettings

# An object is a few pixels wide, so colour keeps its full resolution.
_ENCODER = VideoEncoder("h264", quality=17, gop=8, preset="ultrafast", pix_fmt="yuv444p", threads=1)
_ATTEMPTS = 50
_EPISODES_A_DAY = 20


@dataclass(frozen=True)
class Recording:
    successes: int
    failures: int
    frames: int
    discarded: int
    """Attempts that did not end as intended: the expert ran out of time, or succeeded in spite of its fault."""
    seconds: float


@dataclass(frozen=True)
class _Episode:
    fault: str | None
    seed: int
    task: str
    columns: dict[str, np.ndarray]
    discarded: int


def record(out: Path, settings: RecordSettings, progress: Callable[[int, int], None] | None = None) -> Recording:
    """Write `out`/success and `out`/failure. `progress` is given the episodes saved and their total."""
    started, out = time.perf_counter(), out.expanduser()
    _environment(settings)
    require_empty(out)
    faults = settings.plan()
    frames = discarded = 0
    with contextlib.ExitStack() as stack:
        writers: dict[str, DatasetWriter] = {}
        for number, episode in enumerate(stack.enter_context(contextlib.closing(_simulate(settings, faults)))):
            outcome = "failure" if episode.fault else "success"
            if outcome not in writers:
                features = {key: _declare(column) for key, column in episode.columns.items()}
                writer = DatasetWriter(out / outcome, fps=FPS, features=features, robot_type="panda", encoder=_ENCODER)
                writers[outcome] = stack.enter_context(writer)
            rows = list(zip(*episode.columns.values(), strict=True))
            writers[outcome].add_episode(
                (dict(zip(episode.columns, row, strict=True), task=episode.task) for row in rows),
                {"episode_id": _episode_id(outcome, number), "seed": episode.seed, "fault": episode.fault or ""},
            )
            frames, discarded = frames + len(rows), discarded + episode.discarded
            if progress:
                progress(number + 1, len(faults))
    successes = faults.count(None)
    return Recording(successes, len(faults) - successes, frames, discarded, time.perf_counter() - started)


def _simulate(settings: RecordSettings, faults: list[str | None]) -> Iterator[_Episode]:
    """In order, and the same whatever the number of workers."""
    workers = settings.workers or min(_cores(), 8)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    jobs = (pool.submit(_play, settings, number, fault) for number, fault in enumerate(faults))
    try:
        pending: collections.deque[Future[_Episode]] = collections.deque(itertools.islice(jobs, 4 * workers))
        while pending:
            pending.extend(itertools.islice(jobs, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _environment(settings: RecordSettings) -> TabletopEnv:
    return TabletopEnv(settings.scene, fixed_task=settings.fixed_task, image_size=settings.image_size)


def _play(settings: RecordSettings, number: int, fault: str | None) -> _Episode:
    for attempt in range(_ATTEMPTS):
        seed = ((settings.seed + 1) << 32) + number * _ATTEMPTS + attempt  # evaluation has the seeds below 2**32
        result = demonstrate(_environment(settings), seed, noise=settings.noise, fault=fault)
        if result.finished and result.succeeded == (fault is None):
            first = result.frames[0]
            columns = {key: np.stack([frame[key] for frame in result.frames]) for key in first if key != "task"}
            return _Episode(fault, seed, first["task"], columns, attempt)
    raise DataError(f"the expert did not finish in {_ATTEMPTS} attempts; lower the noise from {settings.noise}")


def _declare(column: np.ndarray) -> dict[str, Any]:
    return {"dtype": "video" if column.dtype == np.uint8 else "float32", "shape": column.shape[1:]}


def _episode_id(outcome: str, number: int) -> str:
    """DROID's form on a made-up calendar, so that splits by lab and day have days to hold out."""
    day, minute = divmod(number, _EPISODES_A_DAY)
    moment = datetime(2024, 1, 1, 9) + timedelta(days=day, minutes=minute)
    return f"SIM/{outcome}/{moment:%Y-%m-%d}/{moment.ctime().replace(' ', '_')}"
