"""What an openpi DROID client sends and expects, and whether a bundle can work with just that."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from droid_deploy.bundle.policy import Bundle
from droid_deploy.droid import EXTERIOR, GRIPPER, JOINTS, POSE, WRIST, droid_action_spec
from droid_deploy.errors import MismatchError, SafetyError
from droid_deploy.franka import forward_kinematics
from droid_deploy.history import History, read
from droid_deploy.robot import TASK
from droid_deploy.safety.limits import action_range
from droid_deploy.safety.sensors import check_first_observation
from droid_deploy.spec import ActionSpec

ACTION_KINDS = ("joint_velocity", "joint_position")
REPLY_ROWS = 10
"""The stock robot client asserts this many."""
_CAMERAS = {EXTERIOR: "observation/exterior_image_1_left", WRIST: "observation/wrist_image_left"}
_STATES = {JOINTS: ("observation/joint_position", 7), GRIPPER: ("observation/gripper_position", 1)}


def check_servable(bundle: Bundle, actions: str) -> None:
    """`actions` is what the client does with a reply, which no request says."""
    if actions not in ACTION_KINDS:
        raise MismatchError(f"openpi clients do not execute {actions!r}; choose from: {', '.join(ACTION_KINDS)}")
    if faults := _unfeedable(bundle):
        raise MismatchError(
            f"an openpi client cannot feed this bundle: {'; '.join(faults)}.\n"
            "`droid-train --preset openpi` trains one that it can"
        )
    try:
        ActionSpec.of(bundle).check_executed_by(droid_action_spec(actions))
    except MismatchError as error:
        raise MismatchError(f"--actions {actions} does not match the bundle: {error}") from error


def _unfeedable(bundle: Bundle) -> list[str]:
    faults = [f"it reads {key}" for key in bundle.inputs if key not in (*_CAMERAS, *_STATES, POSE)]
    if any(offsets != [0] for offsets in bundle.inputs.values()):
        faults.append("it reads a history, and a request is of one moment")
    # The client's square is what training saw only if training padded to a square too, or had nothing to pad.
    padded_alike = bundle.fit == "letterbox" and len(set(bundle.image_size)) == 1
    if not padded_alike and any(height != width for height, width in bundle.camera_shapes.values()):
        faults.append("it was not trained on images letterboxed to a square")
    if bundle.horizon < REPLY_ROWS:
        faults.append(f"its chunks have {bundle.horizon} steps, and a reply has {REPLY_ROWS}")
    return faults


class Conversation:
    """One connection's requests. The first is checked as a robot's first observation is."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._history, self._started = bundle, History(bundle), False
        self._range = action_range(ActionSpec.of(bundle))

    def reply(self, request: Mapping[Any, Any]) -> dict[str, Any]:
        began, observation = time.perf_counter(), self._observation(request)
        if not self._started:
            check_first_observation(self._bundle, observation, live=False)
            self._started = True
        self._history.add(observation)
        chunk = self._bundle.predict(self._history.window())[:REPLY_ROWS]
        if not np.isfinite(chunk).all():
            raise SafetyError("the policy gave NaN or infinity")
        timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
        return {"actions": np.clip(chunk, *self._range).astype(np.float32), "server_timing": timing}

    def _observation(self, request: Mapping[Any, Any]) -> dict[str, Any]:
        observation = {key: _numbers(request, *source) for key, source in _STATES.items()}
        observation[POSE] = forward_kinematics(observation[JOINTS])
        for key in self._bundle.cameras:
            image = observation[key] = read(request, _CAMERAS[key])
            if (
                not isinstance(image, np.ndarray)
                or image.dtype != np.uint8
                or image.shape[2:] != (3,)
                or not image.size
            ):
                raise MismatchError(f"{_CAMERAS[key]} must be a uint8 RGB array of shape (height, width, 3)")
        if not self._bundle.reads_text:
            return observation
        prompt = read(request, "prompt")
        prompt = prompt.item() if isinstance(prompt, np.ndarray) and prompt.size == 1 else prompt
        prompt = prompt.decode(errors="replace") if isinstance(prompt, bytes) else prompt
        if not isinstance(prompt, str) or not prompt.strip():
            raise MismatchError("the prompt must be an instruction, as text")
        return observation | {TASK: prompt}


def _numbers(request: Mapping[Any, Any], name: str, size: int) -> Any:
    given = read(request, name)
    try:
        return np.asarray_chkfinite(given, dtype=np.float64).reshape(size)
    except (ValueError, TypeError) as error:
        raise MismatchError(f"{name} must be {size} finite number{'s' * (size > 1)}") from error
