"""The seam between the training loop and whatever it trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from droid_data import Part
from torch import Tensor, nn

from droid_policy.augment import Augmentation
from droid_policy.config import TrainConfig
from droid_policy.settings import Scale, Settings

Batch = Mapping[str, Any]
Tensors = dict[str, Tensor]


class Batches(Protocol):
    """Each iteration is one epoch, as with droid-data's stream."""

    @property
    def kept_share(self) -> float: ...
    def __iter__(self) -> Iterator[Batch]: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Model(nn.Module, ABC):
    """Randomness must come from torch's global generator: the loop seeds it at each step, so that resume is exact."""

    @abstractmethod
    def tensors(self, batch: Batch) -> Tensors:
        """A batch on the model's device. Whatever cannot be compiled or exported happens here."""

    @abstractmethod
    def losses(self, tensors: Tensors, augmentation: Augmentation) -> Tensors:
        """Scalars to log. The one named "loss" is minimised."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain values from which `Recipe.rebuild` makes this model again, with no network access."""

    @abstractmethod
    def summary(self) -> dict[str, str]:
        """What it reads and predicts, for a person."""

    def learning_rate_scale(self, parameter: str) -> float:
        """The share of the learning rate that the parameter of this name gets."""
        return 1.0


class Recipe(ABC):
    """Everything that is particular to one `--policy`."""

    unused_flags: tuple[str, ...] = ()
    """Fields of `TrainConfig` that mean nothing to this policy, and so are refused."""

    def usable(self, part: Part) -> Part:
        """A source without the episodes that this policy cannot learn from."""
        return part

    def epoch_samples(self, scale: Scale) -> int:
        return scale.frames

    @abstractmethod
    def create(self, config: TrainConfig, parts: Sequence[Part], scale: Scale) -> Model:
        """A new model, with statistics from these training episodes."""

    @abstractmethod
    def rebuild(self, description: Mapping[str, Any]) -> Model:
        """A model that is ready for a checkpoint's weights."""

    @abstractmethod
    def defaults(self, model: Any, scale: Scale) -> Settings: ...

    @abstractmethod
    def batches(self, model: Any, parts: Sequence[Part], **options: Any) -> Batches:
        """Training batches. The options are the stream's batch_size, seed, rank, world_size and memory_gb."""

    def finish(self, model: Any, parts: Sequence[Part]) -> None:  # noqa: B027
        """Whatever is fitted to the training sources after the last step, before the last checkpoint."""

    @abstractmethod
    def validation(self, model: Any, parts: Sequence[Part], **options: Any) -> list[Batch]:
        """A fixed sample of held-out data, small enough to keep. The options are batch_size and memory_gb."""
