import numpy as np
import pytest
from droid_analytics.classification import assess_scores, auroc_interval
from scipy import stats


def test_figures_of_a_small_case():
    scores, succeeded = np.array([0.95, 0.95, 0.45, 0.65, 0.05]), np.array([True, True, True, False, False])
    result = assess_scores({"ours": scores}, succeeded, np.arange(5))["ours"]
    assert result["auroc"] == pytest.approx(5 / 6)
    assert result["average_precision"] == pytest.approx((1 + 2 / 3) / 2)
    assert result["calibration_error"] == pytest.approx((0.05 * 3 + 0.55 + 0.65) / 5)


def test_the_interval_covers_the_true_area_when_groups_share_their_noise():
    rng, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(60), 8)
    for _ in range(40):
        succeeded = (rng.random(60) < 0.6)[groups]
        low, high = auroc_interval(rng.normal(size=60)[groups] + succeeded, succeeded, groups)
        covered.append(low <= stats.norm.cdf(2**-0.5) <= high)
    assert np.mean(covered) >= 0.85


def test_a_perfect_score_on_few_episodes_leaves_doubt():
    low, high = auroc_interval(np.arange(10.0), np.arange(10) >= 3, np.arange(10))
    assert 0.5 < low < 0.8 and high == 1
