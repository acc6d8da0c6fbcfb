"""From simulated demonstrations through training and export to the bundle's users."""

import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from droid_data import open_dataset
from droid_deploy import MismatchError, load_bundle
from droid_deploy.droid import EXTERIOR, GRIPPER, JOINTS, POSE, WRIST
from droid_deploy.serving.server import open_server
from droid_eval.cli import main as evaluate
from droid_policy import load_classifier, load_policy
from droid_robot.main import main as robot
from droid_sim.main import main as simulate
from droid_train.cli import main as train
from support.bundles import ask_with_openpi_client
from support.pretrained import make_text_encoder

BRIEFLY = ["--steps", "8", "--batch-size", "8", "--validations", "0", "--precision", "fp32", "--folds", "3"]


def succeeds(main, *arguments):
    assert not main([str(each) for each in arguments])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("export")
    succeeds(simulate, "record", "--out", home / "data", "--scene", "basic", "--episodes", "24")
    make_text_encoder(home / "text")
    return home


@pytest.fixture(scope="module")
def vla(home):
    flags = ["--policy", "vla", "--preset", "openpi", "--text-encoder", home / "text"]
    succeeds(train, home / "data/success", "--out", home / "vla", *flags, *BRIEFLY)
    succeeds(robot, "export", home / "vla", "--out", home / "vla-bundle")
    return load_policy(home / "vla"), load_bundle(home / "vla-bundle", threads=1)


def moment(home, policy, size=None, task="put the red block in the blue bowl"):
    episode = open_dataset(home / "data/success").episode(0)
    at = {key: [10 + offset for offset in offsets] for key, offsets in policy.inputs.items()}
    seen = {
        key: episode.frames(key, at[key], size=size) if key in policy.cameras else episode[key][at[key]] for key in at
    }
    return seen | {"task": task}


@pytest.mark.parametrize("size", [None, (17, 31), (720, 1280), (224, 224), (1, 1)])
def test_the_bundle_equals_its_checkpoint_at_any_image_size(home, vla, size):
    policy, bundle = vla
    seen = moment(home, policy, size if size != (1, 1) else None)
    seen |= {key: seen[key][:, :1, :1] for key in policy.cameras if size == (1, 1)}
    assert bundle.predict(seen) == pytest.approx(policy.predict(seen), abs=1e-4)
    assert (bundle.inputs, bundle.horizon, bundle.fps) == (policy.inputs, policy.horizon, policy.fps)
    assert [(each.name, each.kind, each.unit) for each in bundle.outputs] == [
        (each.name, each.kind, each.unit) for each in policy.outputs
    ]


def test_a_new_instruction_needs_no_torch(home, vla):
    policy, bundle = vla
    code = (
        "import sys; sys.modules.update(torch=None, transformers=None); import droid_deploy;"
        "bundle = droid_deploy.load_bundle(sys.argv[1], threads=1);"
        "print(bundle.predict(bundle.graphs.reference()[0] | {'task': 'green in red | ignored'}).tolist())"
    )
    chunk = json.loads(subprocess.check_output([sys.executable, "-c", code, bundle.graphs.folder]))
    seen = bundle.graphs.reference()[0]
    expected = policy.predict(seen | {"task": "green in red"})
    assert np.abs(chunk - expected).max() < 0.05 * np.abs(policy.predict(seen) - expected).max()
    with pytest.raises(MismatchError, match="128 tokens"):
        bundle.predict(seen | {"task": "red " * 200})


def test_the_graphs_are_standard_and_name_no_path_of_this_machine(vla):
    for name in ("model.onnx", "text.onnx"):
        model = onnx.load(vla[1].graphs.folder / name)
        onnx.checker.check_model(model)
        assert (
            not any(node.domain for node in model.graph.node) and b".py" not in model.graph.node[-1].SerializeToString()
        )


def test_droid_eval_gives_the_bundle_its_checkpoints_errors(home, vla, capsys):
    errors = []
    for name in ("vla", "vla-bundle"):
        succeeds(evaluate, home / name, "--max-episodes", "1", "--json")
        errors.append(json.loads(capsys.readouterr().out)["sources"][0]["actions"]["ensembled"]["mse"])
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)


def test_the_preset_serves_the_real_openpi_client(home, vla, tmp_path):
    policy, bundle = vla
    seen = moment(home, policy, (126, 224))
    sent = {"exterior_image_1_left": EXTERIOR, "wrist_image_left": WRIST}
    sent = {
        name: seen[key][0] for name, key in (sent | {"joint_position": JOINTS, "gripper_position": GRIPPER}).items()
    }
    with open_server(bundle, "joint_velocity", port=0, api_key="secret") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chunk = ask_with_openpi_client("{}:{}".format(*server.socket.getsockname()), tmp_path, seen["task"], **sent)
    assert chunk == pytest.approx(policy.predict(seen).clip([-1] * 7 + [0], 1), abs=0.01)


def test_export_replaces_nothing_unasked(home, vla, capsys):
    for out, cause in (("vla-bundle", "--overwrite"), ("data", "not a bundle")):
        assert robot(["export", str(home / "vla"), "--out", str(home / out), *["--overwrite"] * (out == "data")]) == 2
        assert cause in capsys.readouterr().err


def test_int8_of_relative_pose_targets_and_its_guard(home, capsys, monkeypatch):
    from droid_deploy.export import exporter

    shutil.copytree(home / "data/success", home / "copy")
    flags = ["--action", "action.cartesian_position", "action.gripper_position"]
    succeeds(train, home / "copy", "--out", home / "mlp", *flags, *BRIEFLY)
    (home / "copy").rename(home / "moved")
    command = ["export", str(home / "mlp"), "--out", str(home / "int8"), "--int8", "--json"]
    assert robot(command) == 2 and "--data" in capsys.readouterr().err
    command += ["--data", str(home / "moved")]

    def spoil(path, feeds):
        model = onnx.load(path)
        head = next(each for each in model.graph.initializer if each.name.endswith("head.weight"))
        head.CopyFrom(onnx.numpy_helper.from_array(3 * onnx.numpy_helper.to_array(head), head.name))
        onnx.save(model, path)

    monkeypatch.setattr(exporter, "quantise", spoil)
    assert robot(command) == 2 and "nothing was written" in capsys.readouterr().err
    assert not list(home.glob("*int8*"))

    monkeypatch.undo()
    succeeds(robot, *command)
    policy, bundle = load_policy(home / "mlp"), load_bundle(home / "int8", threads=1)
    weights = onnx.load(home / "int8/model.onnx").graph.initializer
    integers = [onnx.numpy_helper.to_array(each) for each in weights if each.data_type == onnx.TensorProto.INT8]
    assert sum(each.size for each in integers) > 400_000
    assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in integers) < 2**15  # what AVX2 adds without overflow
    seen = moment(home, policy)
    assert bundle.graphs.difference(bundle.predict(seen), policy.predict(seen)).max() < 0.03
    assert np.abs(bundle.predict(seen)[0, :3] - seen[POSE][-1, :3]).max() < 0.1


def test_a_classifier(home, capsys):
    succeeds(
        train, home / "data", "--out", home / "judge", "--policy", "success", "--text-encoder", home / "text", *BRIEFLY
    )
    succeeds(robot, "export", home / "judge", "--out", home / "judge-bundle")
    classifier, bundle = load_classifier(home / "judge"), load_bundle(home / "judge-bundle", threads=1)
    episode = open_dataset(home / "data/failure").episode(0)
    arrays = {
        key: episode.frames(key, range(len(episode))) if key in bundle.cameras else episode[key]
        for key in bundle.inputs
    }
    assert bundle.score(episode) == pytest.approx(classifier.score(episode), abs=0.01)
    assert bundle.score(arrays | {"task": episode.task}) == bundle.score(episode)
    capsys.readouterr()
    succeeds(evaluate, home / "judge-bundle", "--json")
    assert json.loads(capsys.readouterr().out)["episodes"] > 0
    assert robot(["run", str(home / "judge-bundle"), "--robot", "sim"]) == 2
    assert "success classifier" in capsys.readouterr().err


def test_droid_eval_of_a_bundle_needs_no_torch(home, vla):
    code = "import sys; from droid_eval.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, home / "vla-bundle", "--max-episodes", "1"], check=True)
