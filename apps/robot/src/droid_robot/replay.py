"""A recorded episode as a robot: it shows what was recorded, whatever it is sent."""

from typing import Any

import numpy as np
from droid_data import open_dataset
from droid_deploy import FRANKA, ActionSpec, Bundle, MismatchError
from droid_deploy.robot import TASK, Observation


class Replay:
    simulated = True

    def __init__(self, bundle: Bundle, /, source: str, episode: int = 0) -> None:
        dataset = open_dataset(str(source))
        recorded, spec = dataset.episode(episode), ActionSpec.of(bundle)
        if missing := [key for key in bundle.inputs if key not in dataset.features]:
            raise MismatchError(f"the bundle reads {', '.join(missing)}, which {dataset.source} lacks")
        self.action_spec = ActionSpec(spec.features, dataset.fps, spec.gripper_open, spec.gripper_closed)
        self.limits = FRANKA if dataset.profile.name == "droid" else None
        states = {*dataset.profile.states, *bundle.inputs} - set(bundle.cameras)
        self._values: dict[str, Any] = {key: recorded[key] for key in sorted(states)}
        # Decoded ahead, since a slow read in the loop would count against the policy.
        self._values |= {key: recorded.frames(key, range(len(recorded))) for key in bundle.cameras}
        self._task, self._length, self._position = recorded.task, len(recorded), 0

    @property
    def done(self) -> bool:
        return self._position >= self._length

    def observe(self) -> Observation:
        return {key: values[self._position] for key, values in self._values.items()} | {TASK: self._task}

    def act(self, action: np.ndarray) -> None:
        self._position += 1

    def stop(self) -> None:
        """There is nothing to stop."""
