"""Recording demonstrations as a dataset in Cosmos3-DROID's layout: worker processes simulate, this one writes."""

import collections
import contextlib
import functools
import itertools
import multiprocessing
import signal
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from droid_data.errors import DataError
from droid_data.workers import usable_cores
from droid_data.writer import VideoEncoder
from droid_data.writer.encoded import EncodedEpisode, Schema
from droid_data.writer.metadata import require_empty

from droid_sim.demonstrations import demonstrate
from droid_sim.env import TabletopEnv
from droid_sim.model import FPS
from droid_sim.settings import RecordSettings

_ATTEMPTS = 50
_EPISODES_A_DAY = 20
# An object is a few pixels wide, so colour keeps its full resolution.
_ENCODER = VideoEncoder("h264", quality=17, gop=8, preset="ultrafast", pix_fmt="yuv444p", threads=1)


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
    schema: Schema
    encoded: EncodedEpisode
    discarded: int


def record(out: Path, settings: RecordSettings, progress: Callable[[int, int], None] | None = None) -> Recording:
    """Write `out`/success and `out`/failure. `progress` is given the episodes made and their total."""
    started, out = time.perf_counter(), out.expanduser()
    settings.check()
    _environment(settings)  # it checks the rest
    for outcome in ("success", "failure"):
        require_empty(out / outcome)
    faults = settings.plan()
    frames = discarded = 0
    with contextlib.ExitStack() as stack:
        datasets = {}
        for number, episode in enumerate(stack.enter_context(contextlib.closing(_simulate(settings, faults)))):
            outcome = "failure" if episode.fault else "success"
            if outcome not in datasets:
                datasets[outcome] = stack.enter_context(episode.schema.new_dataset(out / outcome))
            columns = {"episode_id": _episode_id(outcome, number), "seed": episode.seed, "fault": episode.fault or ""}
            datasets[outcome](episode.encoded, columns)
            frames, discarded = frames + len(episode.encoded.values.tasks), discarded + episode.discarded
            if progress:
                progress(number + 1, len(faults))
    successes = faults.count(None)
    return Recording(successes, len(faults) - successes, frames, discarded, time.perf_counter() - started)


def _simulate(settings: RecordSettings, faults: list[str | None]) -> Generator[_Episode, None, None]:
    """In order, and the same whatever the number of workers."""
    workers = settings.workers or min(usable_cores(), 8)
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


@functools.cache
def _environment(settings: RecordSettings) -> TabletopEnv:
    return TabletopEnv(settings.scene, fixed_task=settings.fixed_task, image_size=settings.image_size)


def _play(settings: RecordSettings, number: int, fault: str | None) -> _Episode:
    for attempt in range(_ATTEMPTS):
        seed = ((settings.seed + 1) << 32) + number * _ATTEMPTS + attempt  # evaluation has the seeds below 2**32
        result = demonstrate(_environment(settings), seed, noise=settings.noise, fault=fault)
        if result.finished and result.succeeded == (fault is None):
            schema = _schema(result.frames[0])
            return _Episode(fault, seed, schema, schema.encode(result.frames), attempt)
    raise DataError(f"the expert did not finish in {_ATTEMPTS} attempts; lower the noise from {settings.noise}")


def _schema(frame: Mapping[str, Any]) -> Schema:
    arrays = {key: value for key, value in frame.items() if key != "task"}
    kinds = {key: "video" if value.ndim == 3 else "float32" for key, value in arrays.items()}
    return Schema(FPS, {key: {"dtype": kinds[key], "shape": arrays[key].shape} for key in arrays}, "panda", _ENCODER)


def _episode_id(outcome: str, number: int) -> str:
    """DROID's form on a made-up calendar, so that splits by lab and day have days to hold out."""
    day, minute = divmod(number, _EPISODES_A_DAY)
    moment = datetime(2024, 1, 1, 9) + timedelta(days=day, minutes=minute)
    return f"SIM/{outcome}/{moment:%Y-%m-%d}/{moment.ctime().replace(' ', '_')}"
