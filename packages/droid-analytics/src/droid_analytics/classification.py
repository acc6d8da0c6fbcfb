"""How well probabilities of success rank episodes, and how far they can be taken at their word."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats
from sklearn import metrics

from droid_analytics.separation import auroc

_SHORTCUT = "score_from_"
_RESAMPLES = 500
_FEWEST_GROUPS = 5
_CALIBRATION_BINS = 10
_CURVE_POINTS = 200
_Z = stats.norm.ppf(0.975)


def assess_table(table: pa.Table, seed: int = 0) -> dict[str, Any]:
    """Counts and `results` for a scores.parquet. Only episodes of known outcome that were not trained on are judged."""
    trained_on = table["trained_on"].to_numpy()
    fair = table.filter(~trained_on & table["succeeded"].is_valid().to_numpy())
    succeeded, results = fair["succeeded"].to_numpy().astype(bool), None
    if len(np.unique(succeeded)) == 2:
        shortcuts = {name.removeprefix(_SHORTCUT): name for name in table.column_names if name.startswith(_SHORTCUT)}
        scores = {name: fair[column].to_numpy() for name, column in ({"classifier": "score"} | shortcuts).items()}
        results = assess_scores(scores, succeeded, fair["group"].to_numpy(), seed)
    counts = {"episodes": len(table), "episodes_seen_in_training": int(trained_on.sum())}
    return counts | {"successes": int(succeeded.sum()), "failures": int((~succeeded).sum()), "results": results}


def assess_scores(
    scores: Mapping[str, np.ndarray], succeeded: np.ndarray, groups: np.ndarray, seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Figures for each named set of probabilities. Episodes of one group are not taken as independent.

    Precision and recall are of finding the failures, which are what one looks for.
    """
    return {name: _assess(np.asarray(each, float), succeeded, groups, seed) for name, each in scores.items()}


def _assess(scores: np.ndarray, succeeded: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, Any]:
    precision, recall, _ = metrics.precision_recall_curve(~succeeded, -scores)
    shown = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).round().astype(int))
    bins = np.minimum(scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    calibration = [
        {"episodes": int(inside.sum()), "predicted": scores[inside].mean(), "observed": succeeded[inside].mean()}
        for inside in (bins == each for each in np.unique(bins))
    ]
    gap = sum(each["episodes"] * abs(each["predicted"] - each["observed"]) for each in calibration) / len(scores)
    return {
        "auroc": float(metrics.roc_auc_score(succeeded, scores)),
        "auroc_interval": auroc_interval(scores, succeeded, groups, seed),
        "average_precision": float(metrics.average_precision_score(~succeeded, -scores)),
        "brier": float(metrics.brier_score_loss(succeeded, scores)),
        "calibration_error": float(gap),
        "calibration": calibration,
        "precision_recall": {"precision": precision[shown].tolist(), "recall": recall[shown].tolist()},
    }


def auroc_interval(scores: np.ndarray, succeeded: np.ndarray, groups: np.ndarray, seed: int = 0) -> list[float]:
    """95%: a bootstrap over whole groups, widened to Newcombe's score interval, which holds with few episodes too."""
    area = auroc(scores[succeeded], scores[~succeeded])[0]
    low, high = _score_interval(area, int(succeeded.sum()), int((~succeeded).sum()))
    names, group = np.unique(groups, return_inverse=True)
    if len(names) < _FEWEST_GROUPS:
        return [low, high]
    rank = np.unique(scores, return_inverse=True)[1]
    rng, areas = np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        copies = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))[group]
        good, bad = np.bincount(rank, copies * succeeded), np.bincount(rank, copies * ~succeeded)
        if pairs := good.sum() * bad.sum():
            areas.append(good @ (bad.cumsum() - bad / 2) / pairs)
    resampled = np.quantile(areas, [0.025, 0.975])
    return [min(low, float(resampled[0])), max(high, float(resampled[1]))]


def _score_interval(area: float, good: int, bad: int) -> tuple[float, float]:
    """The true areas that lie within 1.96 of their own standard errors (Hanley and McNeil's) of the measured one."""
    true, others = np.linspace(0, 1, 10_001), (good + bad) / 2 - 1
    variance = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true))) / (good * bad)
    near = np.append(true[np.abs(true - area) <= _Z * np.sqrt(variance)], area)
    return float(near.min()), float(near.max())
