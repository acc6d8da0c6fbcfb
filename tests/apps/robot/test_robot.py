import json

import numpy as np
import pytest
from droid_data import open_dataset
from droid_deploy.droid import EXTERIOR, GRIPPER, POSE, WRIST
from droid_robot.main import main
from support.bundles import write_echo_bundle

PATIENT = ["--watchdog", "600", "--max-camera-age", "600"]
OWN_ROBOT = """
import numpy as np
from droid_deploy import FRANKA
from droid_deploy.droid import EXTERIOR, WRIST
from support.robots import Arm

made = []

def connect(limited=True):
    made.append(Arm(limits=FRANKA if limited else None, fault=lambda arm, seen: seen.update({EXTERIOR: ~seen[WRIST]})))
    return made[-1]
"""


@pytest.fixture
def bundle(tmp_path):
    return str(write_echo_bundle(tmp_path / "bundle"))


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own_robot.py").write_text(OWN_ROBOT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return ["--robot", "own_robot:connect", "--ticks", "3", *PATIENT]


def test_a_users_robot_moves_only_when_told_to(bundle, own, capsys):
    from own_robot import made

    assert main(["run", bundle, *own]) == 0
    assert not made[-1].actions and "Dry run" in capsys.readouterr().err
    assert main(["run", bundle, *own, "--enable-motion", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["moved"] and len(made[-1].actions) == report["ticks"] + 1 and made[-1].stops == 1


def test_a_simulated_rollout_is_recorded_and_replayed(bundle, tmp_path, capsys):
    sim = ["--robot", "sim", "--robot-kwargs", "env=droid_sim:TabletopBasic-v0", "seed=3", *PATIENT]
    for _ in range(2):
        assert main(["run", bundle, *sim, "--ticks", "4", "--task", "wave", "--record", str(tmp_path / "data")]) == 0
    assert "Missed deadlines" in capsys.readouterr().out
    dataset = open_dataset(tmp_path / "data")
    episode = dataset.episode(1)
    assert (dataset.profile.name, set(dataset.cameras), episode.task) == ("droid", {EXTERIOR, WRIST}, "wave")
    assert episode["action.joint_velocity"][0, :3] == pytest.approx(episode[POSE][0, :3] / 100)
    assert episode["action.gripper_position"][0] == np.clip(episode[GRIPPER][0], 0, 1)
    replay = ["--robot", "replay", "--robot-kwargs", f"source={tmp_path / 'data'}", "episode=1", "--json", *PATIENT]
    assert main(["run", bundle, *replay]) == 0
    assert json.loads(capsys.readouterr().out)["ticks"] == len(episode)


def test_time_reports_the_provider_and_percentiles(bundle, capsys):
    assert main(["time", bundle, "--runs", "20", "--camera-size", "72", "128", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["provider"] == "cpu" and result["cameras"][WRIST] == [72, 128]
    assert 0 < result["p50_ms"] <= result["p99_ms"] <= result["max_ms"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--robot", "franka"], "sim, replay, droid, MODULE:FACTORY"),
        (["--robot", "nowhere:make"], "cannot import nowhere"),
        (["--robot", "own_robot:make"], "no function or class make"),
        (["--robot", "droid"], "action_space"),
        (["--robot", "replay", "--robot-kwargs", "source=./absent"], "absent"),
        (["--robot-kwargs", "limit=1"], "takes limited"),
        (["--robot-kwargs", "limited=false", "--enable-motion"], "no limits"),
        (["--limits", "ur5"], "franka, panda, fr3"),
        (["--record", "data"], "--enable-motion"),
        (["--provider", "tensorrt"], "choose from: auto, cpu"),
    ],
)
def test_a_mistake_gets_a_line_that_names_it(bundle, own, capsys, flags, cause):
    assert main(["run", bundle, *own, *flags]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_a_run_folder_is_not_a_bundle(tmp_path, capsys):
    assert main(["time", str(tmp_path)]) == 2
    assert "droid-robot export" in capsys.readouterr().err
