"""Recording, and copying parts of datasets, beside lerobot."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from droid_data import open_dataset
from droid_data.writer import copy_dataset

from droid_bench.bench import Bench
from droid_bench.inputs.footage import HEIGHT, WIDTH
from droid_bench.probes.writing import our_copy, peer_copy, record
from droid_bench.process import Figures, Probe
from droid_bench.rows import Row

_STREAMING = {"streaming_encoding": True, "encoder_drop_on_full": False}


def recording(bench: Bench) -> Iterator[Row]:
    """Three 640x360 cameras at the encoder settings that both sides default to."""
    job = {"video": bench.clip(), "size": [HEIGHT, WIDTH], "episodes": 2, "frames": 120 if bench.scale.is_full else 15}
    ours = _writing(bench, bench.ours, record, side="ours", **job)
    for name, options, target in (("lerobot's defaults", {}, 2), ("lerobot, streaming_encoding", _STREAMING, 1)):
        peer = _writing(bench, bench.peer, record, side="peer", **job, **options)
        yield Row(
            "frames/s, three cameras", ours["frames_per_s"], "", peer.get("frames_per_s"), name, target_ratio=target
        )
        yield Row(
            "add_frame, p99", ours["add_frame_p99_ms"], "ms", peer.get("add_frame_p99_ms"), name, lower_is_better=True
        )
    yield Row("PSNR", ours["psnr_db"], "dB", peer.get("psnr_db"), target_ratio=0.99)
    yield Row("size of a picture", ours["kb_per_frame"], "KB", peer.get("kb_per_frame"), lower_is_better=True)


def short_episodes(bench: Bench) -> Iterator[Row]:
    """Many 10-frame episodes at 96x96, where the cost of saving counts most."""
    episodes = 500 if bench.scale.is_full else 30
    job = {"video": bench.clip(), "size": [96, 96], "frames": 10}
    ours = _writing(bench, bench.ours, record, side="ours", episodes=episodes, **job)
    peer = _writing(bench, bench.peer, record, side="peer", episodes=episodes // 10, **job, **_STREAMING)
    versus, note = "lerobot, streaming_encoding", f"lerobot records only {episodes // 10} episodes"
    yield Row("frames/s, short episodes", ours["frames_per_s"], "", peer.get("frames_per_s"), versus, note=note)
    name = f"save_episode in the last tenth of {episodes}"
    yield Row(name, ours["last_saves_ms"], "ms", ours["first_saves_ms"], "the first tenth", True, target_ratio=0.8)


def subset(bench: Bench) -> Iterator[Row]:
    """Two episodes that share their video files with others."""
    yield _copying(bench, "subset of 2 episodes", [_source(bench, 0)], [1, 3])


def merge(bench: Bench) -> Iterator[Row]:
    """Two datasets with three 640x360 cameras."""
    yield _copying(bench, "merge of two datasets", [_source(bench, 0), _source(bench, 1)], None)


def _copying(bench: Bench, name: str, sources: list[Path], episodes: list[int] | None) -> Row:
    job: dict[str, Any] = {"sources": list(map(str, sources)), "episodes": episodes}
    ours, peer = _writing(bench, bench.ours, our_copy, **job), _writing(bench, bench.peer, peer_copy, **job)
    return Row(name, ours["seconds"], "s", peer.get("seconds"), lower_is_better=True, target_ratio=2)


def _source(bench: Bench, number: int) -> Path:
    """Part of a replica in files of its own, since a replica's videos are links that run on past its episodes."""
    count = 50 if bench.scale.is_full else 4
    replica = bench.replica(episodes=2 * count)
    episodes = range(number * count, (number + 1) * count)
    name = f"copies/{replica.repo_id}-{number}"
    return bench.shelf.made(name, lambda path: copy_dataset([(open_dataset(replica.path), episodes)], path))


def _writing(bench: Bench, run: Callable[..., Figures], probe: Probe, **arguments: Any) -> Figures:
    out = bench.scratch()
    try:
        return run(probe, out=out, **arguments)
    finally:
        shutil.rmtree(out)


CASES = (recording, short_episodes, subset, merge)
