"""A failing Hub must cost time and nothing else."""

from collections.abc import Iterator
from typing import Any

from droid_bench.bench import Bench
from droid_bench.probes.stream import batch_digests
from droid_bench.rows import Row


def same_batches(bench: Bench) -> Iterator[Row]:
    """Batches that differ from a clean run's, under each kind of trouble."""
    run = {"source": bench.replica().source, "count": bench.scale.samples // 128}
    clean = bench.ours(batch_digests, **run)
    troubles: dict[str, dict[str, Any]] = {
        "10% of requests failing": {"network": {"fault_rate": 0.1}},
        "URLs that last 3 s": {"network": {"url_lifetime_s": 3}},
        "1% of bodies stalling": {"network": {"fault_rate": 0.01, "faults": ["stall"]}},
        f"an outage of {bench.scale.outage_seconds:g} s": {"outage": bench.scale.outage_seconds},
    }
    for name, trouble in troubles.items():
        ours = bench.ours(batch_digests, **run, **trouble)
        wrong = sum(found != expected for found, expected in zip(ours["digests"], clean["digests"], strict=True))
        hit = ours["faults"] + ours["expired_urls"]
        note = f"of {run['count']}; {hit} requests hit; {ours['seconds']:.0f} s against {clean['seconds']:.0f} s clean"
        yield Row(f"changed batches with {name}", wrong, "", lower_is_better=True, target=0, note=note)


CASES = (same_batches,)
