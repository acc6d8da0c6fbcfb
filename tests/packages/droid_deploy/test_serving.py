"""The server, from a client written here to the protocol and from the real openpi-client."""

import pickle
import threading
from contextlib import contextmanager
from urllib.request import urlopen

import msgpack
import numpy as np
import pytest
from droid_deploy import DeployError, MismatchError, load_bundle
from droid_deploy.droid import EXTERIOR, EXTERIOR_2, JOINTS, WRIST
from droid_deploy.serving.server import MAX_MESSAGE_BYTES, open_server
from support.bundles import ask_with_openpi_client, echo, write_echo_bundle
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

# A real frame of DROID.
REAL_JOINTS = np.array([0.0437688, -0.4094368, 0.4235618, -2.4313331, -0.0275800, 1.9793098, 0.6358067])
REAL_POSE = np.array([0.3727950, 0.1907653, 0.4371693])
OUTSIDE, INSIDE = np.full((224, 224, 3), (10, 20, 30), np.uint8), np.full((224, 224, 3), 90, np.uint8)


def array(values):
    return {b"__ndarray__": True, b"data": values.tobytes(), b"dtype": values.dtype.str, b"shape": values.shape}


def request(**changes):
    parts = {"exterior_image_1_left": array(OUTSIDE), "wrist_image_left": array(INSIDE)}
    parts |= {"joint_position": array(REAL_JOINTS), "gripper_position": array(np.array([0.25])), **changes}
    return msgpack.packb({f"observation/{key}": each for key, each in parts.items() if each is not None})


def actions(socket, message):
    socket.send(message)
    reply = msgpack.unpackb(socket.recv())["actions"]
    return np.frombuffer(reply[b"data"], reply[b"dtype"]).reshape(reply[b"shape"])


@contextmanager
def serving(folder, **options):
    with open_server(load_bundle(folder, threads=1), "joint_velocity", port=0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield "{}:{}".format(*server.socket.getsockname())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_echo_bundle(tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def address(folder):
    with serving(folder) as address:
        yield address


@pytest.mark.parametrize(
    "gripper", [array(np.array([0.25])), 0.25, {b"__npgeneric__": 1, b"data": 0.25, b"dtype": "<f4"}]
)
def test_a_request_reaches_the_right_inputs_and_the_pose_is_derived(address, gripper):
    assert address.startswith("127.0.0.1:")
    with connect(f"ws://{address}") as socket:
        assert msgpack.unpackb(socket.recv())["actions"] == "joint_velocity"
        chunk = actions(socket, request(gripper_position=gripper))
    assert chunk == pytest.approx(np.tile(echo(REAL_POSE, OUTSIDE, INSIDE, 0.25), (10, 1)), abs=1e-6)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"\xc1", "msgpack"),
        ("hello", "binary"),
        (msgpack.packb([1]), "must be a map"),
        (pickle.dumps({}), "msgpack"),
        (request(wrist_image_left=None), "lacks observation/wrist_image_left"),
        (request(wrist_image_left=array(INSIDE[:4, :4] / 255)), "uint8"),
        (request(wrist_image_left=array(INSIDE) | {b"shape": [9999, 9999, 3]}), "msgpack"),
        (request(joint_position=array(REAL_JOINTS) | {b"dtype": "|O"}), "not accepted"),
        (request(joint_position=array(REAL_JOINTS[:6])), "7 finite numbers"),
        (request(joint_position=array(REAL_JOINTS * np.nan)), "7 finite numbers"),
        (request(joint_position=array(np.degrees(REAL_JOINTS))), "training range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_message_ends_only_its_own_connection(address, message, cause):
    with connect(f"ws://{address}") as bystander, connect(f"ws://{address}") as socket:
        bystander.recv(), socket.recv()
        actions(bystander, request())
        socket.send(message)
        assert cause in socket.recv()
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv()
        assert closed.value.rcvd.code == 1011
        assert actions(bystander, request()).shape == (10, 8)


def test_a_huge_message_is_refused(address):
    with connect(f"ws://{address}") as socket, pytest.raises(ConnectionClosed):
        socket.recv()
        actions(socket, bytes(MAX_MESSAGE_BYTES + 1))


def test_a_web_page_is_turned_away(address):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{address}", origin="https://example.com")


def test_the_api_key_guards_everything_but_the_health_check(folder):
    with pytest.raises(DeployError, match="API key"):
        open_server(load_bundle(folder), "joint_velocity", host="0.0.0.0", port=0)
    with serving(folder, api_key="secret") as address:
        assert urlopen(f"http://{address}/healthz").status == 200
        for headers in ({}, {"Authorization": "Api-Key secre"}):
            with pytest.raises(InvalidStatus, match="401"):
                connect(f"ws://{address}", additional_headers=headers)
        with connect(f"ws://{address}", additional_headers={"Authorization": "Api-Key secret"}) as socket:
            assert socket.recv()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"inputs": {JOINTS: [-1, 0]}}, "history"),
        ({"inputs": {EXTERIOR_2: [0]}}, EXTERIOR_2),
        ({"fit": "stretch"}, "letterboxed"),
        ({"image_size": (36, 64)}, "letterboxed"),
        ({"horizon": 8}, "8 steps"),
    ],
)
def test_a_bundle_that_the_client_cannot_feed_is_refused(folder, change, cause):
    bundle = load_bundle(folder)
    assert set(bundle.cameras) == {EXTERIOR, WRIST}
    vars(bundle).update(change)
    with pytest.raises(MismatchError, match=f"(?s){cause}.*--preset openpi"):
        open_server(bundle, "joint_velocity", port=0)


def test_the_action_kind_must_match(folder):
    with pytest.raises(MismatchError, match="--actions joint_position does not match"):
        open_server(load_bundle(folder), "joint_position", port=0)


def test_the_real_openpi_client(folder, tmp_path):
    wide = np.full((180, 320, 3), (10, 20, 30), np.uint8)
    sent = {"exterior_image_1_left": wide, "wrist_image_left": INSIDE, "joint_position": REAL_JOINTS}
    with serving(folder, api_key="secret") as address:
        chunk = ask_with_openpi_client(address, tmp_path, "wave", **sent, gripper_position=[0.25])
    assert chunk == pytest.approx(np.tile(echo(REAL_POSE, wide * (9 / 16), INSIDE, 0.25), (10, 1)), abs=1e-6)
