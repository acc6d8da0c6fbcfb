"""Any Gymnasium environment as a `Robot`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from droid_deploy.errors import DeployError, MismatchError, import_extra
from droid_deploy.robot import TASK, Observation
from droid_deploy.spec import ActionSpec


class GymRobot:
    """`rename` maps the environment's observation keys to feature names; nested keys are joined with "/", and a bare
    array is called "observation".

    An environment says what it executes with an `action_spec` attribute. One that does not is taken to execute
    `assumed`, provided that the sizes agree.
    """

    simulated = True

    def __init__(
        self, env: Any, assumed: ActionSpec, *, rename: Mapping[str, str] | None = None, task: str | None = None
    ) -> None:
        self.env, self._rename, self._task = env, dict(rename or {}), task
        self.action_spec: ActionSpec = getattr(env.unwrapped, "action_spec", assumed)
        self.limits = getattr(env.unwrapped, "limits", None)
        space = env.action_space
        if not hasattr(space, "low") or space.shape != (self.action_spec.size,):
            raise MismatchError(f"the policy gives {assumed}, but the environment's action space is {space}")
        self._low, self._high, self._dtype = space.low, space.high, space.dtype
        self.done, self.reward = True, 0.0
        self.info: dict[str, Any] = {}
        self._observation: Any = {}

    def reset(self, seed: int | None = None) -> None:
        self._observation, self.info = self.env.reset(seed=seed)
        self.done, self.reward = False, 0.0
        names = list(_paths(self._observation))
        if unknown := [key for key in self._rename if key not in names]:
            raise MismatchError(f"--rename names {unknown[0]}, which the environment lacks; it has {', '.join(names)}")

    def observe(self) -> Observation:
        if self._rename or self._task or not isinstance(self._observation, Mapping):
            return _Renamed(self._observation, self._rename, self._task)
        return self._observation

    def act(self, action: np.ndarray) -> None:
        if self.done:
            return
        action = np.minimum(np.maximum(action, self._low), self._high).astype(self._dtype)
        self._observation, reward, terminated, truncated, self.info = self.env.step(action)
        self.done = bool(terminated or truncated)
        self.reward += float(reward)

    def stop(self) -> None:
        """A simulation stands still between steps."""

    def close(self) -> None:
        self.env.close()


def make_env(name: str, spec: ActionSpec, **options: Any) -> Any:
    """`gymnasium.make`. An environment that has an `action_kind` is asked for the policy's, unless `options` say."""
    gymnasium = import_extra("gymnasium")
    try:
        env = gymnasium.make(name, **{"disable_env_checker": True, **options})
        offered = getattr(env.unwrapped, "action_kind", spec.kind)
        if spec.kind not in (offered, "unknown") and "action_kind" not in options:
            env.close()
            return make_env(name, spec, action_kind=spec.kind, **options)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        hint = "" if ":" in name else " (an id is MODULE:NAME, as in droid_sim:Tabletop-v0)"
        raise DeployError(f"cannot make {name}: {cause}{hint}") from error
    return env


def _paths(observation: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(observation, Mapping):
        return {"observation": ()}
    paths: dict[str, tuple[str, ...]] = {}
    for key in observation:
        # Only plain dictionaries are searched for nesting: another mapping may render whatever is looked at.
        if type(observation) is dict and isinstance(observation[key], Mapping):
            paths |= {f"{key}/{name}": (key, *path) for name, path in _paths(observation[key]).items()}
        else:
            paths[key] = (key,)
    return paths


class _Renamed(Mapping[str, Any]):
    """Reads a value only when it is asked for."""

    def __init__(self, observation: Any, rename: Mapping[str, str], task: str | None) -> None:
        paths = _paths(observation)
        self._paths = {name: path for name, path in paths.items() if name not in rename}
        self._paths |= {new: paths[old] for old, new in rename.items()}
        self._observation, self._given = observation, {TASK: task} if task else {}

    def __getitem__(self, key: str) -> Any:
        if key in self._given:
            return self._given[key]
        value = self._observation
        for part in self._paths[key]:
            value = value[part]
        return value

    def __iter__(self) -> Iterator[str]:
        return iter({**self._paths, **self._given})

    def __len__(self) -> int:
        return len({**self._paths, **self._given})
