"""droid-train and lerobot-train under the same stopwatch, and what their policies then do in the simulator."""

import contextlib
import gc
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from droid_bench.probes import since_start

JOINED = {
    "observation.state": ("observation.state.joint_positions", "observation.state.gripper_position"),
    "action": ("action.joint_velocity", "action.gripper_position"),
}
VIEWS = {
    "observation.images.exterior": "observation.image.exterior_image_1_left",
    "observation.images.wrist": "observation.image.wrist_image_left",
}
_WARM_UP_STEPS = 3


class _Enough(BaseException):
    """Ends a training command from inside its optimiser."""


def our_training(arguments: list[str], batch_size: int = 1, seconds: float | None = None) -> dict[str, Any]:
    """With `seconds`, the rate over that long; without, the time that the whole command takes."""
    from droid_train.cli import main

    def run() -> None:
        if main(arguments):
            raise RuntimeError("droid-train failed")

    if seconds is not None:
        return _rate(run, batch_size, seconds)
    run()
    return {"seconds": since_start()}


def peer_training(arguments: list[str], batch_size: int, seconds: float) -> dict[str, Any]:
    return _rate(_lerobot_train([*arguments, f"--batch_size={batch_size}"]), batch_size, seconds)


def peer_training_until(arguments: list[str], batch_size: int, deadline: float) -> dict[str, Any]:
    """Train until `deadline` seconds after the process started, then save a checkpoint."""
    from lerobot.configs.train import TrainPipelineConfig

    figures = {"samples": 0, "seconds": 0.0}

    def after_step() -> None:
        if figures["seconds"]:
            raise _Enough
        figures["samples"] += batch_size
        if since_start() >= deadline:
            figures["seconds"] = since_start()
            for config in (each for each in gc.get_objects() if type(each) is TrainPipelineConfig):
                config.save_freq = 1

    _watch(_lerobot_train([*arguments, f"--batch_size={batch_size}"]), after_step)
    return figures


def fixed_task_success(run: str, episodes: int) -> dict[str, Any]:
    """The closed-loop success rate of a run of ours or of lerobot's on the flat copy of the recording."""
    import numpy as np
    from droid_data.known_profiles import DROID
    from droid_deploy import ActionSpec, droid_action_spec
    from droid_deploy.robots.gym import GymRobot, make_env
    from droid_deploy.trials import run_trials, scene_seeds, summarise
    from droid_policy import load_policy

    flat, spec = load_policy(run), droid_action_spec("joint_velocity")

    class InDroidTerms:
        inputs = {key: [0] for key in (*JOINED["observation.state"], *VIEWS.values())}  # noqa: RUF012
        outputs, fps, profile = spec.features, spec.fps, DROID
        cameras, reads_text, horizon = list(VIEWS.values()), False, flat.horizon

        def predict_batch(self, batch: Mapping[str, Any]) -> np.ndarray:
            state = np.concatenate([batch[key] for key in JOINED["observation.state"]], axis=2)
            return flat.predict_batch({"observation.state": state} | {key: batch[old] for key, old in VIEWS.items()})

    policy = InDroidTerms()
    environments = [make_env("droid_sim:TabletopBasic-v0", spec, fixed_task=True) for _ in range(min(episodes, 32))]
    robots = [GymRobot(each, ActionSpec.of(policy)) for each in environments]
    return {"success_rate": summarise(list(run_trials(policy, robots, scene_seeds(0, episodes))))["success_rate"]}


def _lerobot_train(arguments: list[str]) -> Callable[[], None]:
    from lerobot.scripts.lerobot_train import main

    sys.argv = ["lerobot-train", *arguments]
    return main


def _rate(command: Callable[[], None], batch_size: int, seconds: float) -> dict[str, Any]:
    times: list[float] = []

    def after_step() -> None:
        times.append(time.perf_counter())
        if len(times) > _WARM_UP_STEPS and times[-1] - times[_WARM_UP_STEPS - 1] >= seconds:
            raise _Enough

    _watch(command, after_step)
    return {"samples_per_s": batch_size * (len(times) - _WARM_UP_STEPS) / (times[-1] - times[_WARM_UP_STEPS - 1])}


def _watch(command: Callable[[], None], after_step: Callable[[], None]) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(lambda *_: after_step())
    with contextlib.suppress(_Enough):
        command()
