import math

import numpy as np
import pytest
from droid_deploy import TemporalEnsembler, ensemble_episode


@pytest.mark.parametrize("m", [0.0, 0.01, 0.1, -0.5])
def test_one_chunk_a_tick_is_acts_formula(m):
    chunks = np.random.default_rng(0).normal(size=(20, 6, 3))
    actions = ensemble_episode(chunks, TemporalEnsembler(m))
    for tick in range(20):
        oldest_first = [chunks[start, tick - start] for start in range(max(0, tick - 5), tick + 1)]
        weights = np.exp(-m * np.arange(len(oldest_first)))
        np.testing.assert_allclose(actions[tick], np.average(oldest_first, axis=0, weights=weights))


def test_minus_infinity_follows_the_newest_chunk():
    chunks = np.random.default_rng(0).normal(size=(9, 4, 2))
    np.testing.assert_array_equal(ensemble_episode(chunks, TemporalEnsembler(-math.inf)), chunks[:, 0])


def test_sparse_and_late_chunks_are_aligned_to_their_observation():
    ensembler = TemporalEnsembler(math.log(2))
    assert ensembler.action(0) is None
    ensembler.add(2, 100 + np.arange(4.0)[:, None])
    ensembler.add(0, np.arange(4.0)[:, None])
    assert ensembler.action(1) == pytest.approx([1])
    assert ensembler.action(3) == pytest.approx([(3 + 101 / 4) / (1 + 1 / 4)])
    assert ensembler.action(5) == pytest.approx([103])
    assert ensembler.action(6) is None


@pytest.mark.parametrize("turn", [2 * math.pi, 360.0])
def test_angles_meet_across_the_wrap(turn):
    ensembler = TemporalEnsembler(0, periods=[0, turn])
    ensembler.add(0, np.full((2, 2), 0.49 * turn))
    ensembler.add(1, np.full((2, 2), -0.47 * turn))
    assert ensembler.action(1) == pytest.approx([0.01 * turn, -0.49 * turn])


def test_a_gripper_switches_and_is_never_half_closed():
    chunks = np.zeros((12, 5, 2))
    chunks[6:] = 1
    actions = ensemble_episode(chunks, TemporalEnsembler(0.1, grippers=[1]))
    assert 0 < actions[7, 0] < 1
    assert actions[:, 1].tolist() == [0] * 8 + [1] * 4


def test_the_callers_buffer_may_be_reused():
    ensembler, buffer = TemporalEnsembler(), np.ones((2, 1))
    ensembler.add(0, buffer)
    buffer[:] = 9
    assert ensembler.action(1) == [1]


def test_a_non_finite_chunk_is_refused_even_where_a_median_would_hide_it():
    with pytest.raises(ValueError, match="NaN"):
        TemporalEnsembler(grippers=[0]).add(0, np.array([[np.nan]]))
