"""Resident memory of the whole process, under the default budget of 4 GB."""

from collections.abc import Iterator

from droid_bench.bench import Bench
from droid_bench.probes.stream import our_stream
from droid_bench.rows import Row
from droid_bench.suites.stream import megabytes_in

_BUDGET_GB = 4
_SOAK_PACE = 150


def image_sizes(bench: Bench) -> Iterator[Row]:
    """Peak memory with three cameras at each image size, in batches of 256."""
    for name, size in (("96x96", 96), ("224x224", 224), ("360x640", None)):
        source, samples = bench.replica().source, bench.scale.samples * 3 // 2
        ours = bench.ours(our_stream, source=source, size=size, batch_size=256, samples=samples)
        yield Row(f"peak memory at {name}", ours["peak_gb"], "GB", lower_is_better=True, target=_BUDGET_GB)


def soak(bench: Bench) -> Iterator[Row]:
    """A long run under a consumer slower than the stream, as a training step is, so that every queue stays full."""
    home, scale = bench.scratch(), bench.scale
    run = {"samples": scale.samples, "seconds": scale.soak_seconds, "pace": _SOAK_PACE}
    ours = bench.ours(our_stream, home=home, limit_s=3 * scale.soak_seconds + 600, source=bench.replica().source, **run)
    note = f"{scale.soak_seconds:g} s, {ours['samples']:,} samples"
    yield Row("peak memory", ours["peak_gb"], "GB", lower_is_better=True, target=_BUDGET_GB, note=note)
    third = len(ours["usage"]) // 3
    for name, series in zip(("memory", "threads", "open files"), zip(*ours["usage"], strict=True), strict=True):
        middle, last = max(series[third : 2 * third]), max(series[2 * third :])
        note = f"peaks of {middle:.4g} and {last:.4g}"
        growth = 100 * (last / middle - 1)
        target = 5 if name == "memory" else None
        yield Row(f"{name}: last third over middle third", growth, "%", lower_is_better=True, target=target, note=note)
    yield Row("disk at the end", megabytes_in(home), "MB", lower_is_better=True, target=500)


CASES = (image_sizes, soak)
