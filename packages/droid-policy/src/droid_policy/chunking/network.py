"""The part of a chunking policy that differs from one `--policy` to the next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from droid_policy.chunking.spec import PolicySpec
from droid_policy.config import TrainConfig
from droid_policy.settings import Scale, Settings


@dataclass(frozen=True)
class Observation:
    state: Tensor | None
    """(batch, state size), normalised; None for a policy that reads no state."""
    images: list[Tensor]
    """For each camera, (batch, 3, height, width) in [0, 1]."""
    text: dict[str, Tensor]
    """What `Network.encode_text` made of the instructions."""


class Network(nn.Module, ABC):
    """Maps an observation to a normalised chunk, (batch, horizon, action size)."""

    history: ClassVar[int] = 2
    horizon: ClassVar[int] = 8
    image_size: ClassVar[tuple[int, int]] = (96, 96)
    reads_text: ClassVar[bool] = False

    def __init__(self, spec: PolicySpec, state_size: int, **options: Any) -> None:
        """The checkpoint keeps `options`, which must be plain values, and passes them here again on loading."""
        super().__init__()
        self.spec, self.options = spec, options

    @classmethod
    def create(cls, spec: PolicySpec, state_size: int, config: TrainConfig, scale: Scale) -> "Network":
        """A network for a new run. Only this may fetch pretrained parts."""
        return cls(spec, state_size)

    @abstractmethod
    def defaults(self, scale: Scale) -> Settings: ...

    @abstractmethod
    def forward(self, observation: Observation) -> Tensor: ...

    @abstractmethod
    def losses(self, observation: Observation, target: Tensor, padding: Tensor) -> dict[str, Tensor]:
        """`target` is the normalised chunk; `padding`, (batch, horizon), is True past the end of the episode."""

    def encode_text(self, instructions: Sequence[str]) -> dict[str, Tensor]:
        """Tensors on the network's device for one instruction a sample. It runs outside the exported graph."""
        raise NotImplementedError

    def learning_rate_scale(self, parameter: str) -> float:
        return 1.0


def masked_mean(errors: Tensor, padding: Tensor) -> Tensor:
    """The mean of (batch, horizon, action size) errors over the steps that are not padding."""
    return errors.mean(dim=2).masked_fill(padding, 0).sum() / (~padding).sum()
