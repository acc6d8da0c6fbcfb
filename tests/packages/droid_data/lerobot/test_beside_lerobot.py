"""The same calls to lerobot and to droid_data.lerobot. The peer's environment must hold droid-data too."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from droid_data.lerobot import LeRobotDataset
from support import peer_side
from support.items import WINDOWS, in_seconds
from support.peer_side import OURS, PEER

pytestmark = pytest.mark.peer
TOP = "observation.images.top"
DELTAS = {TOP: [0], "still": [0], "depth": [-0.1, 0], "action": [0, 0.1, 0.9], "count": [-0.2, 0]}
OPTIONS = [{}, {"episodes": [2, 0], "delta_timestamps": DELTAS, "return_uint8": True, "depth_output_unit": "m"}]


@pytest.fixture
def in_peer(peer_python, tmp_path):
    def run(*calls):
        environment = {
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": str(Path(peer_side.__file__).parents[1]),
        }
        command = [peer_python, "-m", "support.peer_side", json.dumps(calls, default=str), tmp_path / "result"]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return pickle.loads((tmp_path / "result").read_bytes())

    return run


def assert_same(ours, theirs, where=""):
    """Colour agrees to a mean of one level in 255, and everything else to rounding."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}/{key}")
    elif isinstance(theirs, list):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}/{place}")
    elif isinstance(theirs, torch.Tensor | np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if isinstance(theirs, torch.Tensor) and "observation.image" in where and theirs.ndim >= 3:
            assert (ours.float() - theirs.float()).abs().mean() <= (1 if ours.dtype == torch.uint8 else 1 / 255), where
        elif where.endswith("/depth") and isinstance(theirs, torch.Tensor) and theirs.max() > 10:
            assert (ours - theirs).abs().max() <= 1, where  # half a millimetre may round either way
            assert (ours == theirs).float().mean() > 0.99, where
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7, err_msg=where)
    else:
        assert ours == theirs, where


def test_every_member_and_argument_is_there(in_peer):
    (theirs,), ours = in_peer(["interface", PEER]), peer_side.interface(OURS)
    ours["StreamingLeRobotDataset.num_frames_for_rank"][-1] = theirs["StreamingLeRobotDataset.num_frames_for_rank"][-1]
    assert {name: ours.get(name, "absent")[: len(arguments)] for name, arguments in theirs.items() if arguments} == {
        name: arguments for name, arguments in theirs.items() if arguments
    }
    assert theirs.keys() <= ours.keys()


@pytest.mark.parametrize(("first", "codec"), [(OURS, "libsvtav1"), (PEER, "h264")])
def test_each_reads_and_resumes_what_the_other_wrote(in_peer, tmp_path, first, codec):
    root = tmp_path / "a/b"
    if first == OURS:
        # lerobot keeps statistics for a matrix's last axis only, and so cannot add to ours.
        peer_side.record(OURS, root, [5, 2], codec, ["grid"])
    else:
        in_peer(["record", PEER, root, [5, 2], codec, ["grid"]])
        peer_side.record(OURS, root, [6], codec, ["grid"])
    calls = [["record", PEER, root, [6], codec, ["grid"]]] * (first == OURS)
    reads = [["read", root, options] for options in OPTIONS]
    results = in_peer(*calls, *([name, package, *rest] for package in (PEER, OURS) for name, *rest in reads))
    theirs, ours_beside_it = results[-4:-2], results[-2:]
    assert_same(ours_beside_it, theirs)
    assert_same([peer_side.read(OURS, root, options) for options in OPTIONS], theirs)
    given = [frame for episode, length in enumerate([5, 2, 6]) for frame in peer_side.frames(episode, length)]
    for item, frame in zip(theirs[0]["items"], given, strict=True):
        assert (item["task"], item["note"]) == (frame["task"], frame["note"])
        np.testing.assert_array_equal(item["observation.state"], frame["observation.state"])
        np.testing.assert_allclose(item["depth"].movedim(0, -1), frame["depth"], atol=3)
        assert np.abs(item[TOP].movedim(0, -1).numpy() * 255 - frame[TOP]).mean() < 8


def test_we_resume_lerobots_dataset_with_a_matrix(in_peer, tmp_path):
    root = tmp_path / "data"
    _, theirs = in_peer(["record", PEER, root, [3], "h264"], ["read", PEER, root, {}])
    assert_same(peer_side.read(OURS, root, {}), theirs)
    peer_side.record(OURS, root, [2], "h264")
    assert len(LeRobotDataset("a/b", root)) == 5


def test_the_layout_of_cosmos3_droid(in_peer, painted):
    options = {"episodes": [22, 3, 10], "delta_timestamps": in_seconds(WINDOWS)}
    (theirs,), ours = in_peer(["read", PEER, painted.path, options]), peer_side.read(OURS, painted.path, options)
    for result in (ours, theirs):
        for name in ("features", "names"):  # we fill in the names that it lacks
            result["meta"].pop(name, None)
    assert_same(ours, theirs)


def test_real_footage(in_peer, real_data):
    call = [real_data / "droid-11/success", {"episodes": [3]}, 9]
    assert_same([peer_side.read(OURS, *call)], in_peer(["read", PEER, *call]))


def test_several_datasets_and_the_types_of_errors(in_peer, tmp_path):
    peer_side.record(OURS, tmp_path / "a/b", [3, 2], "h264")
    peer_side.record(OURS, tmp_path / "a/c", [4], "h264")
    call = [tmp_path, ["a/b", "a/c"], {"a/b": [1], "a/c": [0]}]
    several, errors = in_peer(["read_several", PEER, *call], ["errors", PEER, tmp_path / "a/b"])
    assert_same(peer_side.read_several(OURS, *call), several)
    ours = peer_side.errors(OURS, tmp_path / "a/b")
    assert len(errors) == len(ours) == 15
    assert {name: kinds & ours[name] for name, kinds in errors.items()} == errors


@pytest.mark.parametrize("streaming", [False, True])
def test_lerobots_trainer_and_act_learn_from_our_class(in_peer, tmp_path, streaming):
    keys = (TOP, "observation.state", "action")
    dataset = LeRobotDataset.create("a/b", 10, {key: peer_side.FEATURES[key] for key in keys}, tmp_path / "data")
    for episode in range(3):
        for frame in peer_side.frames(episode, 6):
            dataset.add_frame({key: frame[key] for key in (*keys, "task")})
        dataset.save_episode()
    dataset.finalize()
    (losses,) = in_peer(["train", OURS, tmp_path / "data", streaming, 24])
    assert len(losses) == 24
    assert np.mean(losses[-6:]) < np.mean(losses[:6])
    if not streaming:  # the order is then the sampler's, so each step must be what lerobot's own class gives
        np.testing.assert_allclose(losses[:4], in_peer(["train", PEER, tmp_path / "data", False, 4])[0], rtol=0.02)
