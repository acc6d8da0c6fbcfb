"""The statistics that a dataset ships, against those of its rows. Policies normalise by them."""

from collections.abc import Iterator, Mapping

import numpy as np
from droid_data import Dataset
from droid_data.errors import DataError
from droid_data.statistics import Statistics

from droid_analytics.findings import Finding

_TOLERANCE = 0.05
"""In standard deviations."""


def check_statistics(dataset: Dataset, measured: Mapping[str, Statistics]) -> Iterator[Finding]:
    try:
        stats = dataset.stats
    except DataError as error:
        yield Finding("error", "statistics", str(error))
        return
    if not stats:
        if dataset.num_frames:
            yield Finding("warning", "statistics", "there is no meta/stats.json, which most trainers normalise by")
        return
    for key, statistics in measured.items():
        if key in dataset.profile.signals:
            yield from _compare(key, {name: np.ravel(value) for name, value in stats.get(key, {}).items()}, statistics)


def _compare(key: str, declared: Mapping[str, np.ndarray], statistics: Statistics) -> Iterator[Finding]:
    actual = {"mean": statistics.mean, "std": statistics.std, "min": statistics.min, "max": statistics.max}
    if absent := [name for name in actual if name not in declared]:
        yield Finding("warning", "statistics", f"the statistics lack the {', '.join(absent)} of {key}", feature=key)
        return
    if any(
        declared[name].shape != values.shape or not np.isfinite(declared[name]).all() for name, values in actual.items()
    ):
        yield Finding(
            "error", "statistics", f"the statistics of {key} have the wrong size or are not finite", feature=key
        )
        return
    # Writers that sum in float32 are off by about this share of the values themselves.
    allowed = _TOLERANCE * statistics.std + 1e-3 * np.abs(statistics.mean) + 1e-9
    for name, values in actual.items():
        if (off := np.abs(declared[name] - values) > allowed).any():
            at = int(off.argmax())
            reason = (
                f"the statistics give {key}[{at}] a {name} of {declared[name][at]:.4g}; the rows give {values[at]:.4g}"
            )
            yield Finding("warning", "stale_statistics", reason, feature=key)
            return
    if all(np.shape(declared.get(name, ())) == statistics.shape for name in ("q01", "q99")):
        q05, q95 = statistics.quantiles([0.05, 0.95])
        if (narrow := (declared["q01"] > q05 + allowed) | (declared["q99"] < q95 - allowed)).any():
            reason = f"the q01 and q99 of {key} are too narrow: over 5% of frames lie beyond one of them"
            reason += f" in {narrow.sum()} of {len(narrow)} dimensions, which matters to quantile normalisation"
            yield Finding("info", "narrow_quantiles", reason, feature=key)
