"""The figure of a success classifier's evaluation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from droid_analytics.report.output import plot_style

METHODS = {"classifier": "classifier", "length": "length only", "lab": "lab only", "has_text": "has text"}


def plot_classifier(results: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    """`results` are what `assess_scores` gives for METHODS."""
    with plot_style():
        finding, calibration = (figure := Figure((9, 3.9))).subplots(1, 2)
        for name, result in results.items():
            curve = result["precision_recall"]
            # The last point, precision 1 at recall 0, is a convention and no measurement.
            recall, precision = [*curve["recall"][:-1], 0], [*curve["precision"][:-1], curve["precision"][-2]]
            finding.step(recall, precision, where="post", label=f"{METHODS[name]}: AUROC {result['auroc']:.2f}")
        finding.set(title="Finding the failures", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
        finding.legend(loc="center left")
        calibration.plot([0, 1], [0, 1], color="0.75", linewidth=1)
        for each in results["classifier"]["calibration"]:
            point = (each["predicted"], each["observed"])
            calibration.plot(*point, "o", color="C0")
            calibration.annotate(f"{each['episodes']:,}", point, (0, 6), textcoords="offset points", ha="center")
        calibration.set(title="Calibration, with episodes in each bin", ylim=(-0.05, 1.12))
        calibration.set(xlabel="predicted probability of success", ylabel="share that succeeded")
        figure.savefig(path)
