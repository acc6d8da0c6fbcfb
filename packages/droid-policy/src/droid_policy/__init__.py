"""Train policies on streamed LeRobot datasets, and load them again."""

from typing import TYPE_CHECKING

from droid_data.lazy import lazy_exports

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
__getattr__ = lazy_exports(
    __name__,
    {
        "checkpoint": ["Checkpoint", "load_checkpoint"],
        "policy": ["Policy", "load_policy"],
        "success.classifier": ["Classifier", "load_classifier"],
        "training.run": ["train"],
    },
)
