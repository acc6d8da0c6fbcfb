"""From a raw observation to an action, and the control loop under a slow policy."""

import hashlib
import math
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path

import numpy as np
from droid_data import DatasetWriter, Part, open_dataset

from droid_bench.bench import Bench
from droid_bench.probes import deploy as probes
from droid_bench.rows import Row

_MOST_DELAY_S = 0.2


def act(bench: Bench) -> Iterator[Row]:
    """lerobot's full-size ACT in its PyTorch path, and the bundles exported from its folder. It needs the peer."""
    if not bench.peer_python:
        return
    runs = 100 if bench.scale.is_full else 10
    folder = bench.shelf.made("deploy/peer-act", lambda path: bench.peer(probes.save_peer_act, folder=path))
    data = bench.shelf.made("deploy/act-data", lambda path: _write_act_data(path, bench.replica(episodes=10).path))
    bundles = {
        precision: _kept(bench, f"act-{precision}", _exporter(folder, data=str(data), int8=precision == "int8"))
        for precision in ("fp32", "int8")
    }
    peer = bench.peer(probes.peer_act, folder=folder, runs=runs)
    for (precision, bundle), target in zip(bundles.items(), (2.2, 4), strict=True):
        ours = bench.ours(probes.bundled_act, folder=bundle, runs=runs)
        note = f"median; actions within {np.abs(np.subtract(ours['chunk'], peer['chunk'])).max():.1e} of lerobot's"
        name = f"ACT chunk, two 224x224 cameras, {precision}"
        yield Row(name, ours["p50_ms"], "ms", peer["p50_ms"], lower_is_better=True, target_ratio=target, note=note)


def vla(bench: Bench) -> Iterator[Row]:
    """The small VLA's bundle at three camera sizes, and from process start."""
    folder, runs = _vla_bundle(bench), 1000 if bench.scale.is_full else 50
    for name, size, target in (("224x224", [224, 224], 10), ("640x360", None, 10), ("1280x720", [720, 1280], None)):
        ours = bench.ours(probes.chunk_times, folder=folder, runs=runs if target else runs // 5, camera_size=size)
        name, note = f"small VLA chunk at p99, two {name} cameras", f"p50 {ours['p50_ms']:.1f} ms"
        yield Row(name, ours["p99_ms"], "ms", lower_is_better=True, target=target, note=note)
    seconds = bench.ours(probes.first_action, folder=folder)["seconds"]
    yield Row("small VLA, process start to first action", seconds, "s", lower_is_better=True, target=1)


def ticks(bench: Bench) -> Iterator[Row]:
    """The real-time loop on an ideal arm, with inference delayed at random."""
    count = 1000 if bench.scale.is_full else 60
    ours = bench.ours(probes.delayed_ticks, folder=_vla_bundle(bench), ticks=count, most_delay=_MOST_DELAY_S)
    note = f"of {count:,} at 15 Hz, with inference delayed by up to {1000 * _MOST_DELAY_S:g} ms"
    yield Row("latest tick", ours["worst_ms"], "ms", lower_is_better=True, target=10, note=note)
    yield Row("ticks without an action", ours["without_action"], "", lower_is_better=True, target=0)
    note = "limits acted: " + ", ".join(f"{name} {times}" for name, times in ours["limited"].items())
    yield Row("steps beyond a limit", ours["beyond_limits"], "", lower_is_better=True, target=0, note=note)


def _vla_bundle(bench: Bench) -> Path:
    """Trained for a few steps: its time does not depend on what it has learnt. The text encoder is downloaded."""

    def write(path: Path) -> None:
        from droid_policy import Runtime, TrainConfig, train

        run, parts = bench.scratch() / "run", [Part(open_dataset(bench.replica(episodes=10).path))]
        train(parts, run, TrainConfig("vla", size="small", steps=3, batch_size=8), Runtime(validations=0))
        _exporter(run)(path)

    return _kept(bench, "vla", write)


def _exporter(run: Path, data: str | None = None, int8: bool = False) -> Callable[[Path], object]:
    def write(path: Path) -> object:
        from droid_deploy.export.exporter import export_bundle

        return export_bundle(run, path, data=data, int8=int8, max_error_growth=math.inf)

    return write


def _kept(bench: Bench, name: str, write: Callable[[Path], object]) -> Path:
    """An export takes a minute, so it is kept until the code that shapes its graph changes."""
    digest = hashlib.sha256()
    for package in ("droid_deploy.export", "droid_policy.chunking", "droid_policy.layers", "droid_policy.networks"):
        for path in sorted(Path(str(resources.files(package))).glob("*.py")):
            digest.update(path.read_bytes())
    return bench.shelf.made(f"deploy/{name}-{digest.hexdigest()[:10]}", write)


def _write_act_data(path: Path, replica: Path) -> None:
    """A little of the replica under the names of lerobot's ACT, for export to check and calibrate on."""
    dataset, side, frames = open_dataset(replica), probes.ACT_SIDE, 12
    features = {key: {"dtype": "video", "shape": [side, side, 3]} for key in probes.ACT_CAMERAS}
    features |= {key: {"dtype": "float32", "shape": [probes.ACT_SIZE]} for key in (probes.ACT_STATE, "action")}
    random = np.random.default_rng(0)
    with DatasetWriter(path, fps=15, features=features) as writer:
        for episode in map(dataset.episode, range(2)):
            views = zip(probes.ACT_CAMERAS, dataset.cameras, strict=False)
            columns = {key: episode.frames(camera, range(frames), size=(side, side)) for key, camera in views}
            columns |= {
                key: random.random((frames, probes.ACT_SIZE), np.float32) for key in (probes.ACT_STATE, "action")
            }
            writer.add_episode({key: each[at] for key, each in columns.items()} | {"task": "-"} for at in range(frames))


CASES = (act, vla, ticks)
