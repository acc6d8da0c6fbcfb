"""A lerobot ACT checkpoint, as one of our models."""

from droid_policy.lerobot_act.folder import find_lerobot_folder, load_lerobot_act

__all__ = ["find_lerobot_folder", "load_lerobot_act"]
