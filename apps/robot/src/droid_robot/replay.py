"""A recorded episode as a robot: it shows what was recorded, whatever it is sent."""

import itertools
from typing import Any

import numpy as np
from droid_data import open_dataset
from droid_data.workers import prefetch_map
from droid_deploy import FRANKA, ActionSpec, Bundle, MismatchError
from droid_deploy.robot import TASK, Observation

_RUN_FRAMES, _RUNS_AHEAD = 32, 2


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
        self._recorded, self._cameras = recorded, bundle.cameras
        self._states = {key: recorded[key] for key in sorted(states)}
        # Decoded a little ahead, since a slow read in the loop would count against the policy.
        runs = prefetch_map(self._read, range(0, len(recorded), _RUN_FRAMES), _RUNS_AHEAD)
        self._observations = itertools.chain.from_iterable(runs)
        self._now = next(self._observations, {})

    @property
    def done(self) -> bool:
        return not self._now

    def observe(self) -> Observation:
        return self._now

    def act(self, action: np.ndarray) -> None:
        self._now = next(self._observations, {})

    def stop(self) -> None:
        """There is nothing to stop."""

    def _read(self, start: int) -> list[Observation]:
        positions = list(range(start, min(start + _RUN_FRAMES, len(self._recorded))))
        columns: dict[str, Any] = {key: values[positions] for key, values in self._states.items()}
        columns |= {key: self._recorded.frames(key, positions) for key in self._cameras}
        columns[TASK] = [self._recorded.task] * len(positions)
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
