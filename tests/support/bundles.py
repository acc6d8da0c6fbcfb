"""A bundle written by hand in milliseconds, whose output shows what went in."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from droid_data.known_profiles import DROID
from droid_deploy import droid_action_spec
from droid_deploy.bundle.manifest import POLICY, Manifest
from droid_deploy.droid import EXTERIOR, GRIPPER, JOINTS, POSE, WRIST
from droid_deploy.franka import RESET_JOINTS

_GRAPH = """<ir_version: 9, opset_import: ["": 18]>
echo (float[1,1,7] JOINTS, float[1,1,1] GRIPPER, float[1,1,6] POSE, uint8[1,1,h,w,3] EXTERIOR, uint8[1,1,y,x,3] WRIST)
  => (float[1,10,8] output)
<int64[1] zero = {0}, int64[1] three = {3}, int64[1] last = {2}, int64[2] sides = {2, 3}, int64[3] chunk = {1, 10, 8},
 float small = {0.01}, float tiny = {0.0001}, int64[1] one = {1}> {
  xyz = Slice(POSE, zero, three, last)
  place = Mul(xyz, small)
  outside = Cast<to = 1>(EXTERIOR)
  inside = Cast<to = 1>(WRIST)
  outer = ReduceMean<keepdims = 0>(outside, sides)
  inner = ReduceMean<keepdims = 0>(inside, sides)
  red = Slice(inner, zero, one, last)
  both = Concat<axis = 2>(outer, red)
  colours = Mul(both, tiny)
  row = Concat<axis = 2>(place, colours, GRIPPER)
  output = Expand(row, chunk)
}"""


def echo(pose, exterior, wrist, gripper):
    """Each row: xyz / 100, the exterior's mean colour and the wrist's mean red / 10,000, and the gripper."""
    return np.r_[pose[:3] / 100, exterior.mean(axis=(0, 1)) / 1e4, wrist[..., 0].mean() / 1e4, gripper]


def write_echo_bundle(folder, **changes):
    """It fits an openpi client and the simulator. `changes` are to its manifest."""
    names = {"JOINTS": JOINTS, "GRIPPER": GRIPPER, "POSE": POSE, "EXTERIOR": EXTERIOR, "WRIST": WRIST}
    model = onnx.parser.parse_model(_GRAPH)
    for value in model.graph.input:
        value.name = names[value.name]
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    picture, pose = np.full((1, 36, 64, 3), 50, np.uint8), np.array([[0.4, 0, 0.4, 3, 0, 0]])
    sample = {JOINTS: RESET_JOINTS[None], GRIPPER: np.zeros((1, 1)), POSE: pose, EXTERIOR: picture, WRIST: picture}
    np.savez(folder / "reference.npz", **sample, output=np.tile(echo(pose[0], picture[0], picture[0], 0), (10, 1)))
    fields = {
        "role": POLICY,
        "fps": 15,
        "inputs": {key: [0] for key in sample},
        "sizes": {JOINTS: 7, GRIPPER: 1, POSE: 6},
        "camera_shapes": {EXTERIOR: [36, 64], WRIST: [36, 64]},
        "output_scale": [2] * 7 + [1],
        "outputs": [vars(each) for each in droid_action_spec("joint_velocity").features],
        "horizon": 10,
        "image_size": [64, 64],
        "fit": "letterbox",
        "state_ranges": {JOINTS: [(RESET_JOINTS - 1).tolist(), (RESET_JOINTS + 1).tolist()]},
        "profile": DROID.to_json(),
        "robot_type": "panda",
    }
    Manifest(**fields | changes).save(folder)
    return folder


_OPENPI_CLIENT = """
import json, sys, numpy as np
from openpi_client import image_tools, websocket_client_policy

given = np.load(sys.argv[3])
client = websocket_client_policy.WebsocketClientPolicy(sys.argv[1], int(sys.argv[2]), api_key="secret")
request = {f"observation/{key}": given[key] for key in given}
request |= {key: image_tools.resize_with_pad(each, 224, 224) for key, each in request.items() if "image" in key}
print(json.dumps(client.infer(request | {"prompt": sys.argv[4]})["actions"].tolist()))
"""


def ask_with_openpi_client(address, scratch, prompt, **observation):
    """As openpi's DROID client does, in the environment whose Python DROID_OPENPI_PYTHON names."""
    if not (python := os.environ.get("DROID_OPENPI_PYTHON")):
        pytest.skip("DROID_OPENPI_PYTHON names no Python that has openpi-client")
    np.savez(scratch / "request.npz", **observation)
    command = [python, "-c", _OPENPI_CLIENT, *address.split(":"), scratch / "request.npz", prompt]
    return np.array(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout))
