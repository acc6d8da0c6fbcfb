"""droid_data.lerobot beside lerobot, with the same calls."""

import json
from collections.abc import Iterator
from pathlib import Path

from droid_bench.bench import Bench
from droid_bench.probes import CAMERAS
from droid_bench.probes.classes import OURS, PEER, indexed, opening, streaming
from droid_bench.rows import Row

_PEER_WARM_UP = 512


def streamed(bench: Bench) -> Iterator[Row]:
    """StreamingLeRobotDataset through a DataLoader, from the stand-in Hub."""
    replica, scale = bench.replica(), bench.scale
    for size, name, target in ((96, "to 96x96", 1.8), (None, "at full size", 1.0)):
        shared = {"source": replica.source, "size": size, "seconds": scale.seconds / 2}
        # Ours decodes ahead while its pool fills, so it is steady only later.
        ours = bench.ours(streaming, package=OURS, samples=scale.samples // (2 if size else 6), **shared)
        home = bench.kept_home(replica.repo_id)
        peer = bench.peer(streaming, package=PEER, home=home, samples=_PEER_WARM_UP, **shared)
        rates = ours["samples_per_s"], "", peer.get("samples_per_s")
        yield Row(f"samples/s, three cameras {name}", *rates, target_ratio=target, note=f"{ours['peak_gb']:.1f} GB")


def by_index(bench: Bench) -> Iterator[Row]:
    """LeRobotDataset on a folder of two data files, with three cameras at full size."""
    yield from _indexed(bench, _two_files(bench), bench.scale.seconds / 4, {"random": 1.2, "in order": 2})


def without_cameras(bench: Bench) -> Iterator[Row]:
    """The same with no camera declared."""
    source, root = _two_files(bench), bench.scratch()
    (root / "meta").mkdir()
    for path in [source / "data", *(source / "meta").iterdir()]:
        if path.name != "info.json":
            (root / path.relative_to(source)).symlink_to(path)
    info = json.loads((source / "meta/info.json").read_text())
    features = {key: entry for key, entry in info["features"].items() if key not in CAMERAS}
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features, "video_path": None}))
    yield from _indexed(bench, root, bench.scale.seconds / 10, {"random": 5, "in order": 5})


def opened(bench: Bench) -> Iterator[Row]:
    """Opening the replica as a folder: for the first time, and again with the caches that this left."""
    root, home = bench.replica().path, bench.scratch()
    for name in ("first", "second"):
        ours, peer = (
            bench.ours(opening, package=OURS, root=root),
            bench.peer(opening, package=PEER, root=root, home=home),
        )
        yield Row(f"{name} opening", ours["open_s"], "s", peer.get("open_s"), lower_is_better=True, target_ratio=5)
        yield Row(
            f"{name} opening and an item", ours["first_item_s"], "s", peer.get("first_item_s"), lower_is_better=True
        )


def _two_files(bench: Bench) -> Path:
    return bench.replica(episodes=2 * bench.scale.episodes_per_data_file).path


def _indexed(bench: Bench, root: Path, seconds: float, targets: dict[str, float]) -> Iterator[Row]:
    ours = bench.ours(indexed, package=OURS, root=root, seconds=seconds)
    peer = bench.peer(indexed, package=PEER, root=root, seconds=seconds)
    for order, target in targets.items():
        for name in (f"{order}, dataset[i]", f"{order}, DataLoader"):
            yield Row(f"samples/s, {name}", ours[name], "", peer.get(name), target_ratio=target)


CASES = (streamed, by_index, without_cameras, opened)
