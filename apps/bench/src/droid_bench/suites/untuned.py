"""Layouts and networks that the stream was not tuned for, each from a cold cache."""

from collections.abc import Iterator
from typing import Any

from droid_bench.bench import Bench
from droid_bench.inputs.footage import Encoding
from droid_bench.probes.peer_stream import peer_stream
from droid_bench.probes.stream import our_stream
from droid_bench.rows import OutOfTimeError, Row
from droid_bench.suites.stream import PEER_SETTINGS

_PEER_LIMIT_S = 150


def long_gop(bench: Bench) -> Iterator[Row]:
    """H.264 with a keyframe every 240 frames and three B-frames."""
    return _compare(bench, encoding=Encoding("h264", gop=240, b_frames=3))


def file_per_episode(bench: Bench) -> Iterator[Row]:
    """A data file and three video files for each episode."""
    return _compare(bench, episodes_per_data_file=1, video_per_episode=True)


def row_group_per_episode(bench: Bench) -> Iterator[Row]:
    """Data files as lerobot writes them."""
    return _compare(bench, row_group_per_episode=True)


def high_latency(bench: Bench) -> Iterator[Row]:
    """200 ms for each request."""
    return _compare(bench, {"latency_s": 0.2})


def slow_link(bench: Bench) -> Iterator[Row]:
    """10 MB/s in all."""
    return _compare(bench, {"total_mbps": 10})


def ten_episodes(bench: Bench) -> Iterator[Row]:
    """A dataset of ten episodes, read again and again."""
    return _compare(bench, episodes=10)


def ten_times(bench: Bench) -> Iterator[Row]:
    """Ten times the episodes and frames, beside our own figures at the usual number; both replicas are thin."""
    large, usual = (
        bench.ours(our_stream, source=bench.replica(episodes=episodes, thin=True).source, **_span(bench))
        for episodes in (10 * bench.scale.episodes, bench.scale.episodes)
    )
    yield from _rows(large, usual, "at a tenth")
    yield Row("peak memory", large["peak_gb"], "GB", usual["peak_gb"], "at a tenth", lower_is_better=True, target=4)


def _span(bench: Bench) -> dict[str, Any]:
    return {"samples": bench.scale.samples, "seconds": bench.scale.seconds * 0.6}


def _compare(bench: Bench, network: dict[str, Any] | None = None, **layout: Any) -> Iterator[Row]:
    # Two data files' worth of episodes: lerobot indexes every video file before it starts.
    replica = bench.replica(**{"episodes": 2 * bench.scale.episodes_per_data_file} | layout)
    common = {"source": replica.source, "network": network, **_span(bench)}
    ours = bench.ours(our_stream, **common)
    try:
        peer = bench.peer(peer_stream, limit_s=_PEER_LIMIT_S, **common | {"samples": 512}, **PEER_SETTINGS[0])
    except OutOfTimeError:
        return _rows(ours, {}, "lerobot", f"lerobot was stopped unfinished after {_PEER_LIMIT_S} s")
    return _rows(ours, peer, "lerobot")


def _rows(ours: dict[str, Any], other: dict[str, Any], versus: str, note: str = "") -> Iterator[Row]:
    yield Row("first batch", ours["first_batch_s"], "s", other.get("first_batch_s"), versus, lower_is_better=True)
    yield Row("samples/s", ours["samples_per_s"], "", other.get("samples_per_s"), versus, note=note)


CASES = (long_gop, file_per_episode, row_group_per_episode, high_latency, slow_link, ten_episodes, ten_times)
