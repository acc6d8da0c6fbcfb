import pickle

import numpy as np
import pytest
from droid_data.statistics import QUANTILES, Statistics


def rank_error(rows, statistics):
    ranks = np.linspace(0.001, 0.999, 200)
    found = statistics.quantiles(ranks)
    columns = np.sort(rows, axis=0).T
    return max(
        np.abs(np.searchsorted(column, found[:, i]) / len(rows) - ranks).max() for i, column in enumerate(columns)
    )


def test_few_rows_give_numpys_figures():
    rows = np.random.default_rng(0).normal(size=(500, 2, 3))
    summary = Statistics.of(rows).summary()
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(summary[name], getattr(rows, name)(axis=0))
    for name, rank in QUANTILES.items():
        np.testing.assert_allclose(summary[name], np.quantile(rows, rank, axis=0))
    assert summary["count"] == [500]


@pytest.mark.parametrize("pieces", [1, 7, 3001])
def test_merged_pieces_keep_the_rank_error_and_memory_small(pieces):
    rng = np.random.default_rng(pieces)
    n = 1_000_003
    rows = np.stack([np.arange(n), rng.standard_cauchy(n), np.sin(np.arange(n) / 5000), rng.normal(1e9, 1, n)], axis=1)
    total = Statistics(4)
    for piece in np.array_split(rows, pieces):
        total.merge(Statistics.of(piece))
    assert rank_error(rows, total) < 0.0005
    np.testing.assert_allclose(total.std, [column.std() for column in rows.T], rtol=1e-6)
    assert total.count == n
    assert len(pickle.dumps(total)) < rows.nbytes / 15


def test_bytes_are_not_squared_as_bytes():
    rows = np.random.default_rng(0).integers(0, 256, (1000, 3), dtype=np.uint8)
    np.testing.assert_allclose(Statistics.of(rows).std, rows.astype(float).std(axis=0))


def test_values_that_are_not_finite_are_left_out():
    statistics = Statistics.of([[1, np.nan, np.nan], [3, 5, np.nan], [np.inf, 7, np.nan]])
    np.testing.assert_array_equal(statistics.mean, [2, 6, np.nan])
    np.testing.assert_array_equal(statistics.std, [1, 1, np.nan])
    np.testing.assert_array_equal(statistics.max, [3, 7, np.nan])
    np.testing.assert_array_equal(statistics.quantiles([0.5])[0], [2, 6, np.nan])


def test_summaries_merge_to_exact_moments_and_quantiles_of_the_mixture():
    rng = np.random.default_rng(0)
    parts = [rng.uniform(0, 1, (30_000, 1)), rng.uniform(10, 11, (10_000, 1))]
    total = Statistics(1)
    for part in parts:
        total.merge(Statistics.from_summary(Statistics.of(part).summary(), len(part)))
    rows = np.concatenate(parts)
    np.testing.assert_allclose([total.mean, total.std], [rows.mean(axis=0), rows.std(axis=0)])
    assert rank_error(rows, total) < 0.01
