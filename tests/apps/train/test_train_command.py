import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from droid_data import open_dataset, save_keep
from droid_policy import load_checkpoint, load_policy
from droid_policy.training.run_folder import read_metrics
from droid_train.cli import main
from support import WRIST

QUICK = ["--cameras", "--steps", "4", "--batch-size", "8"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def test_a_run_from_the_hub_leaves_a_whole_folder(served, tmp_path, capsys):
    assert main([served, "--out", str(tmp_path), "--steps", "3", "--batch-size", "8", "--tensorboard", "--json"]) == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    assert result["steps"] == 3
    assert 0 < result["data_wait"] < 1
    assert result["held_out_loss"] == read_metrics(tmp_path)[-1]["held_out_loss"] > 0
    assert "of the data" in output.err
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert b"held_out_loss" in next((tmp_path / "tensorboard").iterdir()).read_bytes()
    policy = load_policy(tmp_path)
    assert policy.cameras == [WRIST]
    assert policy.sources[0].open().commit == policy.sources[0].commit == open_dataset(served).commit


def test_idle_frames_are_left_out_unless_asked_for_or_a_keep_file_decides(painted, tmp_path, capsys):
    save_keep(tmp_path / "keep.json", {open_dataset(painted.path): {0: [(0, 10)], 1: [(5, 14)]}})

    def kept(name, *flags):
        assert main([str(painted.path), "--out", str(tmp_path / name), *QUICK, "--folds", "0", *flags]) == 0
        return read_metrics(tmp_path / name)[-1]["kept_share"]

    share = kept("default")
    assert share < 1
    assert f"left out {1 - share:.1%} of frames as idle" in capsys.readouterr().out
    assert kept("all", "--keep-idle") == 1
    assert kept("file", "--keep", str(tmp_path / "keep.json")) == pytest.approx(19 / sum(painted.lengths[:2]))
    assert load_checkpoint(tmp_path / "file").sources[0].training == [0, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "mpl"], "unknown policy 'mpl'; choose from: mlp"),
        (["--action", "action"], "choose from: action."),
        (["--state", "action.joint_velocity"], "--state cannot be"),
        (["--cameras", "wrist"], WRIST),
        (["--cameras", WRIST, WRIST], "twice"),
        (["--state", "--cameras"], "no input"),
        (["--steps", "0"], "--steps must be at least 1"),
        (["--learning-rate", "nan"], "--learning-rate"),
        (["--image-size", "2", "2"], "--image-size"),
        (["--device", "tpu"], "cpu"),
        (["--weights", "1", "2"], "2 numbers for 1 sources"),
        (["--keep", "absent.json"], "absent.json"),
        (["--init", "absent"], "absent is not a run"),
        (["--batch-size", "5000", "--cameras"], "do not fill one batch"),
    ],
)
def test_a_mistake_gives_one_line_and_does_not_block_the_next_try(painted, tmp_path, capsys, flags, message):
    assert main([str(painted.path), "--out", str(tmp_path / "run"), *flags]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [each.name for each in tmp_path.glob("run/*")] in ([], [".lock"])


def test_an_action_that_is_not_evident_lists_the_candidates(variant, tmp_path, capsys):
    assert main([str(variant(robot_type="other", cameras=()).path), "--out", str(tmp_path)]) == 2
    assert "--action; choose from: action." in capsys.readouterr().err


@pytest.mark.parametrize("name", ["checkpoint.pt", "metrics.jsonl", "thesis.tex"])
def test_nothing_is_overwritten(painted, tmp_path, name):
    (tmp_path / name).write_text("precious")
    assert main([str(painted.path), "--out", str(tmp_path), *QUICK]) == 2
    assert main([str(painted.path), "--out", str(tmp_path), *QUICK, "--resume"]) == 2
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]


def test_help_imports_nothing_heavy():
    code = "import sys, droid_train.cli; assert not {'torch', 'pyarrow', 'matplotlib'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_resume_after_sigkill_ends_with_the_same_weights(painted, tmp_path):
    flags = [str(painted.path), "--cameras", "--steps", "120", "--batch-size", "16", "--device", "cpu", "--out"]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [
        sys.executable,
        "-m",
        "droid_train",
        *flags,
        str(killed := tmp_path / "killed"),
        "--checkpoint-minutes",
        "0",
    ]
    with subprocess.Popen(command, env=environment) as process:
        while process.poll() is None and not ((killed / "metrics.jsonl").exists() and len(read_metrics(killed)) > 4):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert load_checkpoint(killed).step < 120
    assert main([*flags, str(killed), "--resume"]) == main([*flags, str(tmp_path / "whole")]) == 0
    torch.testing.assert_close(
        *(load_checkpoint(tmp_path / each).weights for each in ("killed", "whole")), rtol=0, atol=0
    )


_RANK = """
import os, sys, torch
from droid_data import open_dataset
from droid_policy import Runtime, TrainConfig, train
from droid_policy.chunking.model import ChunkingModel

seen, tensors = [], ChunkingModel.tensors

def spy(model, batch):
    spy.model = model
    seen.extend(batch["index"].ravel().tolist() * model.training)
    return tensors(model, batch)

ChunkingModel.tensors = spy
config = TrainConfig(cameras=(), steps=10, batch_size=8, accumulate=2)
train([open_dataset(sys.argv[1])], sys.argv[2] + "/run", config, Runtime(device="cpu"))
torch.save((seen, spy.model.state_dict()), f"{sys.argv[2]}/{os.environ['RANK']}.pt")
"""


def test_two_processes_see_different_samples_and_end_with_one_model(painted, tmp_path):
    (tmp_path / "rank.py").write_text(_RANK)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    subprocess.run([*torchrun, tmp_path / "rank.py", painted.path, tmp_path], check=True, env=ONE_THREAD)
    (first, weights), (second, others) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert len({*first, *second}) == len(first + second) == 10 * 8 * 2 * 2
    torch.testing.assert_close(weights, others, rtol=0, atol=0)
    torch.testing.assert_close(weights, load_checkpoint(tmp_path / "run").weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("droid-11/success", ["action.joint_velocity", "action.gripper_position"]),
        ("cr5-v21", ["action"]),
        ("rebot", ["action"]),
    ],
)
def test_real_datasets_train_with_their_default_action(real_data, tmp_path, name, actions):
    assert main([str(real_data / name), "--out", str(tmp_path), *QUICK]) == 0
    assert [each.name for each in load_policy(tmp_path).outputs] == actions


def test_a_feature_name_cannot_steer_the_terminal(variant, tmp_path, capsys):
    name = "observation.state.\x1b[2J"
    path = str(variant(cameras=(), lengths=(30, 30), signals=((name, 2), ("action", 2))).path)
    assert main([path, "--out", str(tmp_path / "refused"), "--state", "absent"]) == 2
    assert main([path, "--out", str(tmp_path / "run"), *QUICK, "--keep-idle"]) == 0
    shown = capsys.readouterr().err
    assert "\x1b[2J" not in shown and shown.count(r"\x1b[2J") == 2
