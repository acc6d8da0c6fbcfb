"""Between dataset units and what a network sees. It is all module code, so an exported graph contains it."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from droid_policy.chunking.spec import PolicySpec


class Constants(nn.Module):
    """Buffers that follow from the model's description, and so are no part of its weights."""

    def keep(self, **values: Tensor) -> None:
        for name, value in values.items():
            self.register_buffer(name, value, persistent=False)


class Wrap(Constants):
    """Brings angles within a half turn of zero; a dimension with period 0 passes through."""

    periods: Tensor
    turns: Tensor

    def __init__(self, periods: Sequence[float]) -> None:
        super().__init__()
        self.keep(periods=torch.tensor(periods), turns=torch.tensor([each and 1 / each for each in periods]))

    def forward(self, values: Tensor) -> Tensor:
        return values - self.periods * torch.round(values * self.turns)


class Normaliser(Constants):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], periods: Sequence[float] | None = None) -> None:
        super().__init__()
        self.keep(mean=torch.tensor(mean, dtype=torch.float32), std=torch.tensor(std, dtype=torch.float32))
        self.wrap = Wrap(periods) if periods and any(periods) else nn.Identity()

    def forward(self, values: Tensor) -> Tensor:
        return self.wrap(values - self.mean) / self.std

    def restore(self, normalised: Tensor, origin: Tensor) -> Tensor:
        return self.wrap(normalised * self.std + self.mean + origin)


class StateFeatures(Constants):
    """The current state with a sine in each angle's place, then those angles' cosines, then the history's differences.

    Two raw frames differ by a hundredth of their range, which a network is slow to notice; a difference is normalised
    on its own scale.
    """

    angles: Tensor
    radians: Tensor
    place: Tensor
    """1 for the features that say where the arm is."""

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.keys, periods = spec.states, spec.periods(*spec.states)
        angles = [at for at, period in enumerate(periods) if period]
        place = spec.arm_mask(*spec.states) + [True] * len(angles) + [False] * (len(periods) * (spec.history - 1))
        self.size, self.wrap = len(place), Wrap(periods)
        self.keep(angles=torch.tensor(angles, dtype=torch.long), place=torch.tensor(place, dtype=torch.float32))
        self.keep(radians=torch.tensor([period and math.tau / period for period in periods]))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        window = torch.cat([inputs[key] for key in self.keys], dim=2)
        parts = [window[:, -1]]
        if len(self.angles):
            phase = parts[0] * self.radians
            parts = [torch.where(self.radians > 0, phase.sin(), parts[0]), phase.index_select(1, self.angles).cos()]
        if window.shape[1] > 1:
            parts.append(self.wrap(window[:, 1:] - window[:, :-1]).flatten(1))
        return torch.cat(parts, dim=1)


class ActionOrigin(Constants):
    """What each action dimension is measured from, (batch or 1, 1, action size): the current state, or zero."""

    relative: Tensor
    columns: Tensor

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        self.keys = list(spec.anchors.values())
        anchored = torch.tensor([key in spec.anchors for key in spec.actions for _ in range(spec.sizes[key])])
        relative = anchored & torch.tensor(spec.arm_mask(*spec.actions))
        self.keep(relative=relative.float(), columns=(anchored.cumsum(0) - 1).clamp(min=0))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        if not self.keys:
            return self.relative[None, None]
        states = torch.cat([inputs[key][:, -1:] for key in self.keys], dim=2)
        return states.index_select(2, self.columns) * self.relative
