"""Train policies on streamed LeRobot datasets, and load them again."""

import importlib
from typing import TYPE_CHECKING, Any

from droid_policy.config import Runtime, TrainConfig

if TYPE_CHECKING:
    from droid_policy.checkpoint import Checkpoint, load_checkpoint
    from droid_policy.policy import Policy, load_policy
    from droid_policy.success.classifier import Classifier, load_classifier
    from droid_policy.training.run import train

__all__ = [
    "Checkpoint",
    "Classifier",
    "Policy",
    "Runtime",
    "TrainConfig",
    "load_checkpoint",
    "load_classifier",
    "load_policy",
    "train",
]

# Imported on first use, so that a command's --help does not wait for torch.
_MODULES = {
    "Checkpoint": "checkpoint",
    "load_checkpoint": "checkpoint",
    "Policy": "policy",
    "load_policy": "policy",
    "Classifier": "success.classifier",
    "load_classifier": "success.classifier",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
