"""Bundles and the control loop, and lerobot's ACT beside them."""

import itertools
import random
import time
from collections.abc import Callable
from typing import Any

from droid_bench.probes import since_start

ACT_CAMERAS, ACT_STATE = ("observation.images.front", "observation.images.wrist"), "observation.state"
ACT_SIDE, ACT_SIZE = 224, 8


def save_peer_act(folder: str) -> dict[str, Any]:
    """A full-size ACT with random weights, which take as long as trained ones."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    torch.manual_seed(0)
    inputs = {key: PolicyFeature(FeatureType.VISUAL, (3, ACT_SIDE, ACT_SIDE)) for key in ACT_CAMERAS}
    inputs[ACT_STATE] = PolicyFeature(FeatureType.STATE, (ACT_SIZE,))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (ACT_SIZE,))}
    options = {"chunk_size": 16, "n_action_steps": 16, "pretrained_backbone_weights": None, "device": "cpu"}
    config = ACTConfig(input_features=inputs, output_features=outputs, **options)
    shapes = dict.fromkeys(ACT_CAMERAS, (3, 1, 1)) | dict.fromkeys((ACT_STATE, "action"), (ACT_SIZE,))
    stats = {key: {"mean": torch.full(shape, 0.45), "std": torch.full(shape, 0.25)} for key, shape in shapes.items()}
    for part in (ACTPolicy(config), *make_pre_post_processors(config, dataset_stats=stats)):
        part.save_pretrained(folder)
    return {}


def peer_act(folder: str, runs: int) -> dict[str, Any]:
    """The steps that lerobot's own control loop takes from a robot's arrays, for a whole chunk."""
    import torch
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors
    from lerobot.policies.utils import prepare_observation_for_inference

    policy, raw = ACTPolicy.from_pretrained(folder).eval(), _act_observation()
    before, after = make_pre_post_processors(policy.config, pretrained_path=folder)

    @torch.inference_mode()
    def predict() -> Any:
        batch = before(prepare_observation_for_inference(dict(raw), torch.device("cpu")))
        return after(policy.predict_action_chunk(batch))[0].numpy()

    return _timed(predict, runs)


def bundled_act(folder: str, runs: int) -> dict[str, Any]:
    from droid_deploy import load_bundle

    bundle, raw = load_bundle(folder, "cpu"), _act_observation()
    return _timed(lambda: bundle.predict({key: values[None] for key, values in raw.items()}), runs)


def first_action(folder: str) -> dict[str, Any]:
    """With an instruction that the bundle has not seen."""
    from droid_deploy import load_bundle

    bundle = load_bundle(folder, "cpu")
    bundle.predict(bundle.graphs.reference()[0] | {"task": "put the lid back on the teapot"})
    return {"seconds": since_start()}


def chunk_times(folder: str, runs: int, camera_size: Any) -> dict[str, Any]:
    from droid_deploy import load_bundle
    from droid_deploy.bundle.timing import time_bundle

    return time_bundle(load_bundle(folder, "cpu"), runs, camera_size)


def delayed_ticks(folder: str, ticks: int, most_delay: float) -> dict[str, Any]:
    """The bundle's real inference, after a random sleep, drives an ideal arm that keeps its own times and steps."""
    import numpy as np
    from droid_deploy import FRANKA, Safety, droid_action_spec, load_bundle, rollout
    from droid_deploy.droid import JOINTS

    bundle, delays = load_bundle(folder, "cpu"), random.Random(0)
    sample, predict = bundle.graphs.reference()[0], bundle.predict_batch
    seen = {key: values if key == "task" else values[-1] for key, values in sample.items()}
    places, moments, frames = [seen[JOINTS].astype(float)], [], itertools.count()

    def predict_late(batch: Any) -> Any:
        time.sleep(delays.uniform(0, most_delay))
        return 3 * predict(batch)  # bolder than a barely trained policy, so that the limits have work to do

    class Arm:
        action_spec, limits = droid_action_spec("joint_velocity"), FRANKA

        def observe(self) -> dict[str, Any]:
            flicker = np.uint8(next(frames) % 2)
            pictures = {key: seen[key] ^ (flicker + 2 * np.uint8(at)) for at, key in enumerate(bundle.cameras)}
            return seen | pictures | {JOINTS: places[-1]}

        def act(self, action: Any) -> None:
            moments.append(time.monotonic())
            places.append(places[-1] + 0.2 * action[:7])

        def stop(self) -> None:
            """It stands still between actions."""

    vars(bundle)["predict_batch"] = predict_late
    report = rollout(bundle, Arm(), task="open the drawer", ticks=ticks, safety=Safety(enable_motion=True))
    bounds, sent = FRANKA[JOINTS], np.array(moments[: report.ticks])
    lateness = sent - np.arange(len(sent)) / bundle.fps
    too_fast = np.abs(np.diff(places, axis=0)) * bundle.fps > np.add(bounds.speed, 1e-9)
    low, high = np.minimum(bounds.low, places[0]) - 1e-9, np.maximum(bounds.high, places[0]) + 1e-9
    return {
        "worst_ms": max(1000 * float(np.ptp(lateness)), report.worst_lateness_ms),
        "without_action": report.ticks_without_action + report.missed_deadlines,
        "beyond_limits": int((too_fast | (places[1:] < low) | (places[1:] > high)).any(axis=1).sum()),
        "limited": dict(report.limited),
    }


def _act_observation() -> dict[str, Any]:
    import numpy as np

    # Not from a seed, whose stream could differ between the two environments' NumPy.
    ramp = np.arange(ACT_SIDE * ACT_SIDE * 3).reshape(ACT_SIDE, ACT_SIDE, 3)
    pictures = {key: (ramp // (400 + 200 * at) % 256).astype(np.uint8) for at, key in enumerate(ACT_CAMERAS)}
    return pictures | {ACT_STATE: np.linspace(0, 1, ACT_SIZE, dtype=np.float32)}


def _timed(predict: Callable[[], Any], runs: int) -> dict[str, Any]:
    import numpy as np

    moments = []
    for _ in range(runs + 6):
        chunk = predict()
        moments.append(time.perf_counter())
    return {"p50_ms": 1000 * float(np.median(np.diff(moments[5:]))), "chunk": chunk.tolist()}
