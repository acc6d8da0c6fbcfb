"""Turns a robot's single observations into the windows that a policy reads."""

from collections import deque
from typing import Any

import numpy as np

from droid_deploy.errors import MismatchError
from droid_deploy.robot import TASK, Observation
from droid_deploy.spec import Policy


class History:
    """Before there is enough of a past, the first observation stands in for it, as in training."""

    def __init__(self, policy: Policy) -> None:
        self._inputs, self._cameras = policy.inputs, policy.cameras
        self._reads_text = policy.reads_text
        self._past: dict[str, deque[np.ndarray]] = {
            key: deque(maxlen=1 - min(offsets)) for key, offsets in policy.inputs.items() if min(offsets) < 0
        }
        self._now: Observation = {}

    def add(self, observation: Observation) -> None:
        """Features with no past are not read until `window`, so a simulator need not render unused frames."""
        self._now = observation
        for key, frames in self._past.items():
            frames.append(self._read(key))

    def window(self) -> dict[str, Any]:
        """What `policy.predict` takes. It is a copy, since drivers reuse their buffers."""
        window: dict[str, Any] = {}
        for key, offsets in self._inputs.items():
            if frames := self._past.get(key):
                window[key] = np.stack([frames[max(len(frames) - 1 + offset, 0)] for offset in offsets])
            else:
                window[key] = self._read(key)[None]
        if self._reads_text:
            if not isinstance(task := self._now.get(TASK), str) or not task.strip():
                raise MismatchError("the policy follows an instruction, and none was given: pass one with --task")
            window[TASK] = task
        return window

    def _read(self, key: str) -> np.ndarray:
        value = read(self._now, key)
        return np.array(value, order="C") if key in self._cameras else np.array(value, dtype=np.float32).reshape(-1)


def read(observation: Observation, key: str) -> Any:
    try:
        return observation[key]
    except KeyError:
        raise MismatchError(f"the observation lacks {key}; it has {', '.join(map(str, observation))}") from None


def stack_windows(windows: list[dict[str, Any]]) -> dict[str, Any]:
    """What `policy.predict_batch` takes."""
    columns = {key: [window[key] for window in windows] for key in windows[0]}
    if len(windows) == 1:
        return {key: values if key == TASK else values[0][None] for key, values in columns.items()}
    return {key: values if key == TASK else np.stack(values) for key, values in columns.items()}
