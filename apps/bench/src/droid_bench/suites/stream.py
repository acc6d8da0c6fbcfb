"""The stream on the full replica, through the stand-in Hub."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from droid_bench.bench import Bench
from droid_bench.inputs.replica import Replica
from droid_bench.probes.peer_stream import peer_stream
from droid_bench.probes.stream import decode_limit, one_episode, our_stream
from droid_bench.process import Figures
from droid_bench.rows import Row

PEER_SETTINGS: tuple[dict[str, Any], ...] = (
    {"decode_threads": 1},
    {"decode_threads": 1, "episode_pool_size": 4, "prefetch_episodes": 2},
)
"""The settings that lerobot's best is chosen from. Other cases use the first alone."""
_PEER_WARM_UP = 512
_PEER_LIMIT_S = 900


def start(bench: Bench) -> Iterator[Row]:
    """From a cold cache: the first batch, traffic and disk, beside lerobot's defaults; then a second start."""
    replica, home, samples = bench.replica(), bench.scratch(), bench.scale.samples
    ours = bench.ours(our_stream, home=home, source=replica.source, samples=samples)
    disk = megabytes_in(home)
    again = bench.ours(our_stream, home=home, source=replica.source)
    peer_home = bench.kept_home(replica.repo_id, cold=bool(bench.peer_python))
    peer = bench.peer(peer_stream, home=peer_home, limit_s=_PEER_LIMIT_S, source=replica.source, samples=samples)

    def row(name: str, key: str, unit: str, per: float = 1, **targets: Any) -> Row:
        return Row(name, ours[key] / per, unit, peer[key] / per if peer else None, lower_is_better=True, **targets)

    yield row("process start to first batch", "first_batch_s", "s", target_ratio=20)
    yield row(f"fetched by sample {samples:,}", "bytes", "MB", 1e6, target=1000, target_ratio=8)
    yield row(f"resolver requests by sample {samples:,}", "resolver_requests", "", target=540, target_ratio=8)
    yield row(f"process start to sample {samples:,}", "warm_s", "s")
    yield Row("disk", disk, "MB", megabytes_in(peer_home) if peer else None, lower_is_better=True, target=500)
    yield Row("second start to first batch", again["first_batch_s"], "s", lower_is_better=True)
    yield Row("metadata fetched by a second start", again["meta_bytes"], "bytes", lower_is_better=True, target=0)


def steady(bench: Bench) -> Iterator[Row]:
    """Three cameras to 96x96 after warm-up, beside the decode limit and lerobot; and how well samples are mixed."""
    replica, scale = bench.replica(), bench.scale
    ours = bench.ours(our_stream, source=replica.source, samples=scale.samples, seconds=scale.seconds)
    limit = bench.ours(decode_limit, video=bench.clip(), seconds=scale.seconds / 2)
    rate, name = ours["samples_per_s"], "samples/s, three cameras to 96x96"
    note = f"{limit['kb_per_frame']:.1f} KB a frame"
    yield Row(name, rate, "", limit["samples_per_s"], "decode limit", target_ratio=0.9, note=note)
    default = _warm_peer(bench, replica)
    yield Row(name, rate, "", default.get("samples_per_s"), "lerobot's defaults")
    peers = [default, *(_warm_peer(bench, replica, **each) for each in PEER_SETTINGS)]
    best = max(peers, key=lambda peer: peer.get("samples_per_s", 0))
    note = ", ".join(f"{option}={value}" for option, value in best.get("options", {}).items())
    yield Row(name, rate, "", best.get("samples_per_s"), "lerobot's best", target_ratio=2, note=note)
    for unit, per, target in (("episodes", 1, 128), ("data files", replica.layout.episodes_per_data_file, 6)):
        counts, peer = _mixing(ours, per), median(_mixing(default, per)) if default else None
        note = f"median; the fewest was {min(counts)}"
        yield Row(f"{unit} in 256 consecutive samples", median(counts), "", peer, target=target, note=note)


def two_frames(bench: Bench) -> Iterator[Row]:
    """The steady rate with two frames a camera."""
    replica, scale = bench.replica(), bench.scale
    ours = bench.ours(our_stream, source=replica.source, history=2, samples=scale.samples, seconds=scale.seconds)
    peer = _warm_peer(bench, replica, history=2, **PEER_SETTINGS[0])
    yield Row("samples/s, two frames a camera", ours["samples_per_s"], "", peer.get("samples_per_s"), target_ratio=2.6)


def later_epoch(bench: Bench) -> Iterator[Row]:
    """Later epochs over twelve episodes, which fit the memory budget."""
    replica = bench.replica()
    episodes = list(range(0, replica.layout.episodes, replica.layout.episodes // 12))[:12]
    epoch: dict[str, Any] = {"episodes": episodes, "samples": int(replica.layout.lengths()[episodes].sum())}
    ours = bench.ours(our_stream, source=replica.source, seconds=bench.scale.seconds / 4, **epoch)
    peer = _warm_peer(bench, replica, **PEER_SETTINGS[0], **epoch)
    yield Row("samples/s in later epochs", ours["samples_per_s"], "", peer.get("samples_per_s"), target_ratio=20)
    again = peer.get("later_bytes")
    yield Row("fetched in later epochs", ours["later_bytes"], "bytes", again, lower_is_better=True, target=0)


def no_camera(bench: Bench) -> Iterator[Row]:
    """State and action alone, in batches of 256."""
    ours = bench.ours(our_stream, source=bench.replica().source, history=0, batch_size=256, seconds=bench.scale.seconds)
    note = f"{ours['samples']:,} samples, from the first batch on"
    yield Row("samples/s, state and action", ours["samples_per_s"], "", target=200_000, note=note)
    yield Row("video fetched", ours["video_bytes"] + ours["later_video_bytes"], "bytes", lower_is_better=True, target=0)
    yield Row("peak memory", ours["peak_gb"], "GB", lower_is_better=True, target=4)


def one_image(bench: Bench) -> Iterator[Row]:
    """One image and the actions of one episode, from process start."""
    episode = min(40_000, bench.scale.episodes * 7 // 10)
    ours = bench.ours(one_episode, source=bench.replica().source, episode=episode)
    yield Row(f"an image and the actions of episode {episode:,}", ours["seconds"], "s", lower_is_better=True, target=4)
    yield Row("fetched for them", ours["bytes"] / 1e6, "MB", lower_is_better=True, target=40)


def megabytes_in(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _warm_peer(bench: Bench, replica: Replica, samples: int = _PEER_WARM_UP, **options: Any) -> Figures:
    home, seconds = bench.kept_home(replica.repo_id), bench.scale.seconds
    run = {"home": home, "limit_s": _PEER_LIMIT_S, "samples": samples, "seconds": seconds}
    figures = bench.peer(peer_stream, source=replica.source, **run, **options)
    return figures and figures | {"options": options}


def _mixing(figures: Figures, episodes_per_unit: int) -> list[int]:
    units = [episode // episodes_per_unit for episode in figures["episodes"]]
    return [len(set(units[first : first + 256])) for first in range(0, max(len(units) - 255, 1), 256)]


CASES = (start, steady, two_frames, later_epoch, no_camera, one_image)
