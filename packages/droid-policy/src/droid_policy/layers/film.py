"""Feature-wise linear modulation: an instruction scales and shifts each channel of a vision backbone."""

import torch
from torch import Tensor, nn


class Film(nn.Module):
    """It starts as the identity, so a pretrained backbone starts with the features it was trained to give."""

    def __init__(self, condition_size: int, channels: int) -> None:
        super().__init__()
        self.project = zeroed(nn.Linear(condition_size, 2 * channels)) if condition_size else None

    def forward(self, features: Tensor, condition: Tensor | None) -> Tensor:
        """`features` are a map, (batch, channels, height, width), or tokens, (batch, tokens, channels)."""
        if self.project is None:
            return features
        both = self.project(condition).to(features.dtype)
        scale, shift = both[:, :, None, None].chunk(2, 1) if features.ndim == 4 else both[:, None].chunk(2, 2)
        return torch.addcmul(shift, features, 1 + scale)


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
