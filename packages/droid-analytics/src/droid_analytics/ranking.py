"""How suspect each episode is, and whether that tells failures from successes.

The score reads neither the outcome nor the instruction, whose absence gives DROID's failures away.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from droid_analytics.findings import Finding

_WEIGHTS = {"error": 10.0, "warning": 3.0, "info": 1.0}
_ABOUT_TEXT = ("missing_instruction", "junk_instruction")
_ODD = {
    "idle_share": (1, "much idling", "{:.0%} of frames"),
    "high_frequency_share": (1, "shaky", "{:.1%} of velocity power above 3 Hz"),
    "rms_jerk": (1, "jerky", "RMS jerk {:.3g}"),
    "tracking_error": (1, "loose tracking", "error {:.3g}"),
    "spectral_arc_length": (-1, "halting", "spectral arc length {:.1f}"),
    "joint_path": (-1, "little motion", "joint path {:.3g}"),
}
"""For each measure: the direction that is bad, and how to say so."""
_NOTABLE, _CAP = 2.0, 6.0
_MIN_SPREAD = 0.05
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


def rank_episodes(
    measures: Mapping[str, np.ndarray], findings: Sequence[Sequence[Finding]]
) -> tuple[np.ndarray, list[list[str]]]:
    """A score and reasons for each episode: points for each kind of finding, and up to 3 for each odd measure."""
    scores, reasons = np.zeros(len(findings)), []
    for row, found in enumerate(findings):
        ordered = sorted(
            (each for each in found if each.check not in _ABOUT_TEXT), key=lambda each: _WEIGHTS[each.severity]
        )
        gravest = {each.check: each for each in ordered}.values()
        scores[row] = sum(_WEIGHTS[each.severity] for each in gravest)
        reasons.append([_reason(each, int(measures["length"][row])) for each in reversed(gravest)])
    for name, (direction, word, figure) in _ODD.items():
        deviations = np.clip(direction * _robust_deviations(measures[name], is_share=name == "idle_share"), 0, _CAP)
        scores += 3 * (deviations / _CAP) ** 2
        for row in (deviations > _NOTABLE).nonzero()[0]:
            reasons[row].append(f"{word}: {figure.format(measures[name][row])}")
    return scores, reasons


def _reason(finding: Finding, length: int) -> str:
    frames = finding.frames if finding.frames != (0, length) else None
    return finding.reason + (f" (frames {frames[0]}-{frames[1] - 1})" if frames else "")


def _robust_deviations(values: np.ndarray, is_share: bool) -> np.ndarray:
    """Distance from the median in robust standard deviations, on a log scale for magnitudes; 0 where unknown."""
    known = np.isfinite(values)
    if known.sum() < 5:
        return np.zeros(len(values))
    scaled = values if is_share else np.sign(np.nanmedian(values)) * np.log(np.abs(values) + 1e-9)
    offsets = scaled - np.median(scaled[known])
    return np.where(known, offsets / max(1.4826 * np.median(np.abs(offsets[known])), _MIN_SPREAD), 0)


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
