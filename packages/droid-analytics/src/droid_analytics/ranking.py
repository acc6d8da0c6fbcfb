"""How suspect each episode is.

The score reads neither the outcome nor the instruction, whose absence gives DROID's failures away.
"""

from collections.abc import Mapping, Sequence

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
