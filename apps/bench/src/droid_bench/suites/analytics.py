"""droid-dataset analyze, check and show. DROID_CHECKERS names the bin folder that holds lerobot-doctor and lelint."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from droid_bench.bench import Bench
from droid_bench.inputs.flat import write_flat
from droid_bench.probes.analytics import dataset_command
from droid_bench.rows import BenchError, Row

_LINT_SECONDS = 30


def analyze(bench: Bench) -> Iterator[Row]:
    """The whole replica through the stand-in Hub, from a cold cache."""
    from droid_analytics.survey import survey_keys
    from droid_data import open_dataset

    replica, out = bench.replica(), bench.scratch()
    ours = bench.ours(dataset_command, arguments=["analyze", replica.source, "--out", out])
    dataset = open_dataset(replica.path)
    needed = _column_bytes(replica.path, {*survey_keys(dataset), "timestamp", "frame_index", "episode_index"})
    frames = ours["output"]["datasets"][0]["frames"]
    yield Row(f"analyze, {frames:,} frames", ours["seconds"], "s", lower_is_better=True, target=180)
    yield Row("peak memory", ours["peak_gb"], "GB", lower_is_better=True, target=2)
    fetched, note = ours["bytes"] - ours["meta_bytes"], f"{needed / 1e6:,.0f} MB needed; footers are the rest"
    yield Row("row bytes fetched / needed", fetched / needed, "", lower_is_better=True, target=1.05, note=note)
    yield Row("video fetched", ours["video_bytes"], "bytes", lower_is_better=True, target=0)
    yield Row("page size", (out / "index.html").stat().st_size / 1e6, "MB", lower_is_better=True)


def check(bench: Bench) -> Iterator[Row]:
    """A folder of two full data files, with one state and one action, beside lerobot-doctor and lerobot-lint."""
    replica = bench.replica(episodes=2 * bench.scale.episodes_per_data_file)
    path = bench.shelf.made(f"flat/{replica.repo_id}", lambda root: write_flat(root, replica.path))
    ours = _seconds([Path(sys.executable).with_name("droid-dataset"), "check", path], bench)
    name, folder = f"check, {replica.layout.episodes:,} episodes", os.environ.get("DROID_CHECKERS")
    if not folder:
        yield Row(name, ours, "s", lower_is_better=True, target_ratio=5)
        return
    doctor = _seconds([Path(folder, "lerobot-doctor"), path], bench)
    yield Row(name, ours, "s", doctor, "lerobot-doctor", lower_is_better=True, target_ratio=5)
    lint = _seconds([Path(folder, "lelint"), "check", path, "--no-video"], bench, limit=_LINT_SECONDS)
    note = "stopped unfinished" if lint >= _LINT_SECONDS else ""
    yield Row(name, ours, "s", lint, "lerobot-lint", lower_is_better=True, target_ratio=5, note=note)


def show(bench: Bench) -> Iterator[Row]:
    """One episode of median length with three cameras, through the stand-in Hub, from a cold cache."""
    replica = bench.replica()
    lengths = replica.layout.lengths()
    episode = int(np.argsort(lengths)[len(lengths) // 2])
    ours = bench.ours(
        dataset_command, arguments=["show", replica.source, "--episode", str(episode), "--out", bench.scratch()]
    )
    yield Row(f"show, {lengths[episode]} frames", ours["seconds"], "s", lower_is_better=True)
    yield Row("fetched", ours["bytes"] / 1e6, "MB", lower_is_better=True)


def _seconds(command: list[str | Path], bench: Bench, limit: float | None = None) -> float:
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(bench.scratch())}
    start = time.perf_counter()
    with contextlib.suppress(subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=limit)
        if done.returncode > 1 or "Traceback" in done.stderr:  # 1 is a verdict on the dataset
            raise BenchError(f"{command[0]} failed:\n{done.stderr[-800:]}")
    return time.perf_counter() - start


def _column_bytes(root: Path, names: set[str]) -> int:
    total = 0
    for footer in map(pq.read_metadata, (root / "data").rglob("*.parquet")):
        for group in map(footer.row_group, range(footer.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            total += sum(
                each.total_compressed_size for each in chunks if each.path_in_schema.partition(".list.")[0] in names
            )
    return total


CASES = (analyze, check, show)
