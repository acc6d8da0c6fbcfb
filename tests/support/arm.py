"""A small dataset in which an arm really follows its commands, so that the checks find nothing wrong with it."""

import json

import numpy as np

from support.damage import FPS, JOINTS, POSE, Copy
from support.painted import make_dataset
from support.spec import WRIST

TARGET, VELOCITY = "action.joint_position", "action.joint_velocity"
GRIPPER, GRIPPER_TARGET = "observation.state.gripper_position", "action.gripper_position"
LAG = 3
PAUSE = (50, 70)
"""The frames over which the target stands still."""
GRASP = 60
"""The frame, inside the pause, at which the gripper is told to close."""
_SIGNALS = ((JOINTS, 7), (POSE, 6), (GRIPPER, 1), (TARGET, 7), (VELOCITY, 7), (GRIPPER_TARGET, 1))


def make_arm(folder, outcome="success", lengths=tuple(range(110, 134, 2))):
    options = {"cameras": (WRIST,), "codec": "h264", "episode_stats": False}
    painted = make_dataset(folder / f".{outcome}", outcome=outcome, lengths=lengths, signals=_SIGNALS, **options)
    copy, rng = Copy(painted.path, folder / outcome), np.random.default_rng(len(lengths))
    for rows, length in zip(copy.episodes, lengths, strict=True):
        frames = np.arange(-LAG, length)
        pace = np.clip(np.maximum(PAUSE[0] - frames, frames - PAUSE[1] + 1) / 8, 0, 1)
        target = 0.3 * np.sin(pace.cumsum()[:, None] / FPS * rng.uniform(1, 2.5, 7) + rng.uniform(0, 7, 7))
        closing = np.clip((frames - GRASP + 1) / 5, 0, 1)[:, None]
        rows[TARGET][:], rows[JOINTS][:] = target[LAG:], target[:-LAG] + 0.001
        rows[VELOCITY][:] = (target[LAG:] - target[:-LAG]) / 0.2
        rows[GRIPPER_TARGET][:], rows[GRIPPER][:] = closing[LAG:], closing[:-LAG]
        rows[POSE][:] = 0.4 * target[:-LAG, :6]
        rows[POSE][:, 3] = rows[POSE][:, 3] % (2 * np.pi) - np.pi  # roll sits at a half turn, and wraps
    stats = {}
    for key, _ in _SIGNALS:
        values = np.concatenate([rows[key] for rows in copy.episodes]).astype(np.float64)
        stats[key] = {name: getattr(values, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    (copy.path / "meta/stats.json").write_text(json.dumps(stats))
    return copy.save()
