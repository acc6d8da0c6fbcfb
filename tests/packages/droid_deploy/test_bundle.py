import json
import subprocess
import sys

import numpy as np
import pytest
from droid_deploy import DeployError, MismatchError, load_bundle
from droid_deploy.droid import GRIPPER, JOINTS, WRIST
from support.bundles import write_echo_bundle


@pytest.fixture
def folder(tmp_path):
    return write_echo_bundle(tmp_path / "bundle")


def test_the_runtime_imports_nothing_heavy(folder):
    code = "import sys, droid_robot.main, droid_deploy; droid_deploy.load_bundle(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "pyarrow", "av", "transformers", "droid_data", "onnx"} & set(loaded.split())


def test_a_bundle_whose_output_has_moved_does_not_load(folder):
    reference = dict(np.load(folder / "reference.npz"))
    reference["output"][3, 7] += 0.002
    np.savez(folder / "reference.npz", **reference)
    with pytest.raises(DeployError, match="fails its own check on the cpu provider"):
        load_bundle(folder)


def test_a_pickle_is_not_loaded(folder):
    np.savez(folder / "reference.npz", output=np.array([{}]))
    with pytest.raises(DeployError, match="allow_pickle"):
        load_bundle(folder)


def test_a_missing_provider_is_an_error(folder):
    assert load_bundle(folder).provider == "cpu"
    with pytest.raises(DeployError, match="no provider 'cuda'; choose from: auto, cpu"):
        load_bundle(folder, "cuda")


@pytest.mark.parametrize("name", ["bundle.json", "model.onnx", "reference.npz"])
def test_a_file_cut_short_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:300])
    with pytest.raises(DeployError, match=name):
        load_bundle(folder)


def test_another_version_is_refused(folder):
    (folder / "bundle.json").write_text(json.dumps(json.loads((folder / "bundle.json").read_text()) | {"version": 2}))
    with pytest.raises(DeployError, match="version 2; this release reads version 1"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({JOINTS: np.zeros(7)}, r"shape \(1, 7\)"),
        ({GRIPPER: [[np.inf]]}, "NaN or infinity"),
        ({WRIST: np.zeros((1, 8, 8, 3))}, "uint8"),
        ({WRIST: np.zeros((1, 8, 8, 4), np.uint8)}, "uint8 RGB"),
    ],
)
def test_a_wrong_input_is_named(folder, change, message):
    bundle = load_bundle(folder)
    with pytest.raises(MismatchError, match=message):
        bundle.predict(bundle.graphs.reference()[0] | change)
