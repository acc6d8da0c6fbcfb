import math
from types import SimpleNamespace

import numpy as np
import pytest
from droid_analytics.open_loop import Ridge, chunk_errors, describe_features, dimension_errors, evaluate_open_loop
from droid_data import open_dataset
from support import WRIST, read_ids

POSE, TARGET = "observation.state.cartesian_position", "action.cartesian_position"
VELOCITY, GRIP = "action.joint_velocity", "action.gripper_position"


class Oracle:
    """Reads the moment off the painted image, ignores the state, and is wrong by 0.01 more at each step."""

    horizon, image_size, fit, reads_text = 4, (48, 72), "stretch", False

    def __init__(self, painted, *actions):
        self.painted, self.outputs = painted, [SimpleNamespace(name=key) for key in actions]
        self.inputs = {POSE: [-1, 0], WRIST: [0]}

    def predict_batch(self, batch):
        episode, frame = read_ids(batch[WRIST])[:2]
        chunks = [self.painted.values(each.name, episode, frame + np.arange(4)) for each in self.outputs]
        return np.concatenate(chunks, axis=2) + 0.01 * np.arange(4)[:, None]


def _evaluate(painted, actions, episodes, training=None):
    def a_frame_late(chunks):
        return np.vstack([chunks[:1, 0], chunks[:-1, 1]])

    policy, dataset = Oracle(painted, *actions), open_dataset(painted.path)
    return evaluate_open_loop(policy, dataset, episodes, ensemble=a_frame_late, training=training)


@pytest.fixture(scope="module")
def report(painted):
    return _evaluate(painted, (TARGET, VELOCITY, GRIP), [5, 3, 0], training=range(6, 24)).report


def test_errors_by_step_count_whole_chunks_only(report):
    assert (report["episodes"], report["frames"], report["whole_chunks"]) == (3, 108, 67 + 34)
    errors = report["chunks"]["policy"]
    np.testing.assert_allclose(errors[f"{TARGET} xyz"]["by_step"], 0.01 * math.sqrt(3) * np.arange(4), atol=1e-6)
    assert errors[VELOCITY]["rms"] == pytest.approx(0.01 * math.sqrt(7 * 14 / 4), rel=1e-4)
    assert report["units"][f"{TARGET} rotation"] == "rad"


def test_the_ensembler_gets_each_episode_alone_and_in_order(report):
    np.testing.assert_allclose(report["actions"]["policy"]["r2"], 1)
    np.testing.assert_allclose(report["actions"]["ensembled"]["mse"], 1e-4 * 105 / 108, rtol=1e-3)


def test_holding_still_is_the_state_for_a_target_and_zero_for_a_velocity(report, painted):
    def values(key):
        return np.vstack([painted.values(key, episode) for episode in (0, 3, 5)])

    errors = [
        values(TARGET) - values(POSE),
        values(VELOCITY),
        values(GRIP) - values("observation.state.gripper_position"),
    ]
    np.testing.assert_allclose(report["actions"]["hold_still"]["mse"], np.square(np.hstack(errors)).mean(0), rtol=1e-5)


def test_an_undeclared_action_holds_still_by_repeating(variant):
    painted = variant(robot_type="other", lengths=(20, 9), cameras=(WRIST,))
    still = _evaluate(painted, [VELOCITY], [0]).executed["hold_still"]
    np.testing.assert_array_equal(still[1:], painted.values(VELOCITY, 0)[:-1])


def test_ridge_finds_sinusoids_from_two_frames_whether_trained_or_cross_validated(report, painted):
    crossed = _evaluate(painted, [TARGET], [0, 1, 2, 4, 5]).report
    for chunks in (report["chunks"], crossed["chunks"]):
        assert chunks["ridge"][f"{TARGET} xyz"]["rms"] < 0.2 * chunks["hold_still"][f"{TARGET} xyz"]["rms"]


def test_one_short_episode_has_no_ridge_and_no_chunk_error(painted):
    report = _evaluate(painted, [TARGET], [3]).report
    assert list(report["chunks"]) == ["policy", "hold_still"]
    assert report["chunks"]["policy"][f"{TARGET} xyz"]["rms"] is None
    assert report["actions"]["policy"]["r2"] == [None] * 6


def test_shuffling_shows_which_inputs_matter(report):
    errors = {what: each[VELOCITY]["rms"] for what, each in report["shuffled"].items()}
    assert errors.keys() == {"nothing", "images", "state"}
    assert errors["state"] == errors["nothing"] < errors["images"] / 10


def test_angles_are_compared_and_averaged_the_short_way_round(painted):
    layout = describe_features(open_dataset(painted.path), [TARGET])
    true = np.array([[math.pi - 0.2] * 6, [0.2 - math.pi] * 6])
    predicted = np.array([[math.pi - 0.1] * 6, [math.pi + 0.1] * 6])
    errors = dimension_errors(predicted, true, layout)
    assert errors["mse"][3:] == pytest.approx([0.01] * 3)
    assert errors["r2"][3:] == pytest.approx([0.75] * 3)
    assert errors["mse"][0] > 19
    assert chunk_errors(predicted[None], true[None], layout)[f"{TARGET} rotation"]["rms"] == pytest.approx(0.03**0.5)


def test_ridge_equals_least_squares_on_rows_added_for_the_penalty():
    random = np.random.default_rng(0)
    features, targets = random.normal(3, [1, 10, 0.1], (50, 3)), random.normal(size=(50, 2))
    rows = np.vstack([np.c_[features, np.ones(50)], np.c_[np.diag(features.std(0)) * (0.3 * 50) ** 0.5, np.zeros(3)]])
    expected = (
        np.c_[features, np.ones(50)] @ np.linalg.lstsq(rows, np.vstack([targets, np.zeros((3, 2))]), rcond=None)[0]
    )
    with_constant = np.c_[features, np.full(50, 7.0)]
    np.testing.assert_allclose(Ridge.fit(with_constant, targets, 0.3).predict(with_constant), expected, atol=1e-9)
