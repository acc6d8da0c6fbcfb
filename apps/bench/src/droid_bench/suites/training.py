"""Training ACT, beside lerobot-train on the same files."""

from collections.abc import Iterator
from pathlib import Path

from droid_bench.bench import Bench
from droid_bench.probes.training import fixed_task_success, our_training, peer_training, peer_training_until
from droid_bench.rows import Row

_BATCH_SIZE = 8  # lerobot's default, and ours for the full-size ACT on a CPU
_LARGE_BATCH_SIZE = 32
_TIME_RATIO, _SUCCESS = 5, 90
_SMALL_STEPS = 600


def throughput(bench: Bench) -> Iterator[Row]:
    """The published ACT with lerobot's chunk of 100 and two 224x224 cameras."""
    data, seconds = _recording(bench, 40 if bench.scale.is_full else 4, 224), bench.scale.seconds * 0.8
    flags = ["--size", "base", "--backbone", "none", "--horizon", "100", "--folds", "0"]
    precision, tuned = _peer_tuning()
    for name, batch_size, tuning, target in (
        ("lerobot at its defaults", _BATCH_SIZE, [], 2),
        (f"lerobot in {precision}, fused AdamW", _BATCH_SIZE, tuned, 1),
        ("the same, batches of 32", _LARGE_BATCH_SIZE, tuned, 1),
    ):
        span = {"batch_size": batch_size, "seconds": seconds}
        if not tuning or batch_size != _BATCH_SIZE:
            arguments = [*_ours(data, bench.scratch()), *flags, "--batch-size", str(batch_size)]
            ours = bench.ours(our_training, arguments=arguments, **span)["samples_per_s"]
        peer = bench.peer(peer_training, arguments=[*_peer(data, bench.scratch() / "run"), *tuning], **span)
        yield Row(f"samples/s, {name}", ours, "", peer.get("samples_per_s"), target_ratio=target)


def time_to_success(bench: Bench) -> Iterator[Row]:
    """Our small ACT on one simulated task; lerobot's ACT then gets five times as long on the same data."""
    episodes, scenes, steps = (1000, 200, _SMALL_STEPS) if bench.scale.is_full else (20, 8, 20)
    data, ours, theirs = _recording(bench, episodes, 64), bench.scratch(), bench.scratch() / "run"
    seconds = bench.ours(our_training, arguments=[*_ours(data, ours), "--steps", str(steps)])["seconds"]
    _, tuning = _peer_tuning()
    tuning += ["--policy.chunk_size=8", "--policy.n_action_steps=4"]
    tuning += ["--policy.optimizer_lr=1e-4", "--policy.optimizer_lr_backbone=1e-4"]
    span = {"batch_size": _LARGE_BATCH_SIZE, "deadline": _TIME_RATIO * seconds}
    peer = bench.peer(peer_training_until, arguments=[*_peer(data, theirs), *tuning], **span)
    rates = [
        100 * bench.ours(fixed_task_success, run=run, episodes=scenes)["success_rate"] if trained else None
        for run, trained in ((ours, True), (theirs, peer))
    ]
    yield Row(f"success in {scenes} new scenes", rates[0] or 0, "%", rates[1], target=_SUCCESS)
    # Its time counts only as a lower bound, and only while it is still short of the mark.
    short = rates[1] is not None and rates[1] < _SUCCESS
    note = f"lerobot was stopped after {peer['samples']:,} samples" if peer else ""
    bound = peer["seconds"] if short else None
    yield Row("training command", seconds, "s", bound, lower_is_better=True, target_ratio=_TIME_RATIO, note=note)


def _peer_tuning() -> tuple[str, list[str]]:
    """lerobot's precision and flags. It gets bf16 only where that is fast, since emulating it would flatter us."""
    from droid_policy.hardware import choose_device, choose_precision

    precision = choose_precision("auto", choose_device("cpu"))
    mixed = ["--accelerator.mixed_precision=bf16"] if precision == "bf16" else []
    return precision, [*mixed, "--policy.optimizer_fused=true", "--num_workers=1"]


def _recording(bench: Bench, episodes: int, side: int) -> Path:
    from droid_bench.inputs.tabletop import write_flat_tabletop

    return bench.shelf.made(f"tabletop-{episodes}-{side}", lambda path: write_flat_tabletop(path, episodes, side))


def _ours(data: Path, out: Path) -> list[str]:
    return [str(data), "--out", str(out), "--policy", "act", "--device", "cpu"]


def _peer(data: Path, out: Path) -> list[str]:
    """Like ours, its ResNet starts from random weights, so that no benchmark needs a download."""
    policy = ["type=act", "device=cpu", "push_to_hub=false", "pretrained_backbone_weights=null"]
    places = ["--dataset.repo_id=bench/tabletop", f"--dataset.root={data}", f"--output_dir={out}"]
    return [*places, *(f"--policy.{each}" for each in policy)]


CASES = (throughput, time_to_success)
