"""Whether a measure tells failures from successes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_LENGTH_BANDS = 5


@dataclass(frozen=True)
class Separation:
    measure: str
    auroc: float
    """The chance that a failure has a higher value than a success: 0.5 says nothing, and 0 says as much as 1."""
    low: float
    high: float
    """A 95% interval, by DeLong's method."""
    auroc_at_equal_length: float
    """The same among episodes in the same fifth by length."""


def auroc(positives: np.ndarray, negatives: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, ties counting half, and its standard error by DeLong's method."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (2 * len(others))

    shares = share_below(positives, negatives), share_below(negatives, positives)
    variance = sum(each.var(ddof=1) / len(each) if len(each) > 1 else np.nan for each in shares)
    return float(shares[0].mean()), float(np.sqrt(variance))


def separate(measures: Mapping[str, np.ndarray], failed: np.ndarray) -> list[Separation]:
    """How well each measure tells failures from successes, the most telling first. `measures` includes "length"."""
    edges = np.quantile(measures["length"], np.linspace(0, 1, _LENGTH_BANDS + 1)[1:-1])
    bands = edges.searchsorted(measures["length"])
    results = []
    for name, values in measures.items():
        sides = [np.isfinite(values) & side for side in (failed, ~failed)]
        if min(side.sum() for side in sides) < 2:
            continue
        area, error = auroc(values[sides[0]], values[sides[1]])
        groups = [[values[side & (bands == band)] for side in sides] for band in range(_LENGTH_BANDS)]
        within = [(auroc(bad, good)[0], len(bad) * len(good)) for bad, good in groups if len(bad) and len(good)]
        matched = sum(each * pairs for each, pairs in within) / sum(pairs for _, pairs in within) if within else np.nan
        results.append(Separation(name, area, max(area - 1.96 * error, 0), min(area + 1.96 * error, 1), matched))
    return sorted(results, key=lambda each: -abs(each.auroc - 0.5))
