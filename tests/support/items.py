"""Checks of lerobot-style items against a painted dataset."""

import numpy as np
import torch

from support.spec import WRIST

ACTION, STATE = "action.joint_velocity", "observation.state.joint_positions"
WINDOWS = {ACTION: [0, 1, 2, 50], STATE: [-1, 0], "action.gripper_position": [0, 1], WRIST: [-3, 0]}


def in_seconds(windows, fps=15):
    return {key: [offset / fps for offset in offsets] for key, offsets in windows.items()}


def check_item(painted, item, windows=None):
    """Assert every value, picture, mask and the task; returns (episode, frame)."""
    episode, frame, windows = int(item["episode_index"]), int(item["frame_index"]), windows or {}
    assert item["task"] == painted.task(episode)
    for key, value in item.items():
        if key in ("task", "dataset_index") or key.endswith("_is_pad"):
            continue
        held = frame
        if key in windows:
            wanted = frame + np.array(windows[key])
            held = wanted.clip(0, painted.lengths[episode] - 1)
            assert item[f"{key}_is_pad"].tolist() == (wanted != held).tolist()
        if key in painted.cameras:
            pixels = value if value.dtype == torch.uint8 else (value * 255).round().byte()
            painted.check_images(pixels.movedim(-3, -1).numpy(), key, episode, held)
        else:
            expected = painted.values(key, episode, held)
            np.testing.assert_array_equal(
                value.numpy(), expected[..., 0] if expected.shape[-1] == 1 else expected, strict=True
            )
    return episode, frame


def pairs(batches):
    """The (episode, frame) of each sample of a DataLoader's batches."""
    both = (torch.stack([batch["episode_index"], batch["frame_index"]], dim=1).tolist() for batch in batches)
    return [tuple(pair) for batch in both for pair in batch]
