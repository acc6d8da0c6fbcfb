import re

import numpy as np
import pytest
from droid_data import find_roots, open_dataset
from droid_deploy import franka
from droid_sim.demonstrations import demonstrate
from droid_sim.env import TabletopEnv
from droid_sim.main import main
from droid_sim.recording import record
from droid_sim.settings import RecordSettings

FLAGS = ["--scene", "basic", "--episodes", "20", "--failures", "6", "--fault-weights", "1", "1", "1"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    out = tmp_path_factory.mktemp("sim") / "data"
    assert main(["record", "--out", str(out), *FLAGS]) == 0
    return out


def test_both_roots_open_as_droid(recorded):
    assert len(find_roots(str(recorded))) == 2
    for outcome, count in (("success", 20), ("failure", 6)):
        dataset = open_dataset(recorded / outcome)
        assert (dataset.num_episodes, dataset.fps, dataset.profile.name) == (count, 15, "droid")
        assert (len(dataset.profile.states), len(dataset.profile.actions)) == (6, 6)
        assert all(re.fullmatch(rf"SIM/{outcome}/2024-01-0\d/\w+:\d\d:00_2024", each) for each in dataset.episodes.ids)
        assert len(set(dataset.episodes.days)) == 2
        assert len(set(dataset.profile.paraphrases(dataset.episode(0).task))) == 3


def test_an_episode_is_what_its_seed_plays(recorded):
    dataset = open_dataset(recorded / "success")
    episode, seed = dataset.episode(13), dataset.episodes.arrow["seed"][13].as_py()
    assert seed >= 2**32
    frames = demonstrate(TabletopEnv("basic"), seed).frames
    for key in (*dataset.profile.states, *dataset.profile.actions):
        np.testing.assert_array_equal(episode[key], [frame[key] for frame in frames])
    for camera in dataset.cameras:
        error = abs(episode.frames(camera, range(len(episode))).astype(int) - [frame[camera] for frame in frames])
        assert error.mean() < 2
        assert error.max() < 64


def test_the_action_features_agree_with_droids_conventions(recorded):
    episode = open_dataset(recorded / "success").episode(0)
    targets = episode["observation.state.joint_positions"] + 0.2 * episode["action.joint_velocity"]
    np.testing.assert_allclose(episode["action.joint_position"], targets, atol=1e-5)
    places = np.array([franka.forward_kinematics(target)[:3] for target in targets])
    np.testing.assert_allclose(episode["action.cartesian_position"][:, :3], places, atol=1e-5)
    stepped = episode["observation.state.cartesian_position"] + 0.075 * episode["action.cartesian_velocity"]
    np.testing.assert_allclose(stepped[:, :3], places, atol=2e-3)


def test_failures_are_of_each_kind_and_about_as_long_as_successes(recorded):
    successes, failures = (open_dataset(recorded / outcome).episodes for outcome in ("success", "failure"))
    assert sorted(failures.arrow["fault"].to_pylist()) == sorted(["missed_grasp", "drop", "wrong_object"] * 2)
    assert 0.7 < np.median(failures.length) / np.median(successes.length) < 1.4


def test_a_recording_is_never_overwritten(recorded, capsys):
    assert main(["record", "--out", str(recorded), *FLAGS]) == 2
    assert "already exists" in capsys.readouterr().err
    assert open_dataset(recorded / "success").num_episodes == 20


def test_an_interrupted_recording_can_be_run_again(tmp_path, recorded):
    def interrupt(made, total):
        if made == 2:
            raise KeyboardInterrupt

    settings = RecordSettings("basic", episodes=3, workers=1)
    with pytest.raises(KeyboardInterrupt):
        record(tmp_path, settings, interrupt)
    assert not list(tmp_path.rglob("*.*4")) + list(tmp_path.rglob("*.json"))
    assert record(tmp_path, settings).successes == 3
    first = [open_dataset(root / "success").episode(0)["action.joint_velocity"] for root in (tmp_path, recorded)]
    np.testing.assert_array_equal(*first)


@pytest.mark.parametrize("flags", [["--episodes", "0"], ["--noise", "nan"], ["--image-size", "4"], ["--seed", "-1"]])
def test_bad_flags_give_one_line_and_write_nothing(flags, tmp_path, capsys):
    assert main(["record", "--out", str(tmp_path / "data"), *flags]) == 2
    assert re.fullmatch(r"droid-sim: .* must be .*", capsys.readouterr().err.strip())
    assert not (tmp_path / "data").exists()
