"""A spatial softmax whose detectors the instruction steers."""

import torch
from torch import Tensor, nn

from droid_policy.layers.film import zeroed

_STEERING = 4
_SMALLEST_SPREAD = 0.01  # a variance, in half sides squared


class Keypoints(nn.Module):
    """For each detector, where in the map it fires, and how large and which way round that patch is.

    An instruction's slots each steer their own share of the detectors, all through the same weights. So once "red" has
    been learnt as a destination, it also finds the thing to be moved.
    """

    def __init__(self, channels: int, count: int, text: tuple[int, int] | None) -> None:
        super().__init__()
        self.size = 5 * count
        self.detectors = nn.Parameter(2 * torch.randn(count, channels))
        self.steer = zeroed(nn.Linear(text[1], count // text[0] * channels)) if text else None

    def forward(self, maps: Tensor, slots: Tensor | None) -> Tensor:
        """From (batch, channels, height, width) to (batch, size)."""
        detectors = self.detectors.expand(maps.shape[0], -1, -1)
        if self.steer is not None:
            detectors = detectors + _STEERING * self.steer(slots).view(detectors.shape)
        scores = (detectors * maps.shape[1] ** -0.5) @ maps.flatten(2)
        y, x = torch.meshgrid([torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:]], indexing="ij")
        powers = torch.stack([x, y, x * x, y * y, x * y], dim=2).flatten(0, 1)
        # A variance is a small difference of large terms, which half precision would lose.
        with torch.autocast(maps.device.type, enabled=False):
            x, y, xx, yy, xy = (scores.float().softmax(2) @ powers).unbind(2)
            across, down, skew = xx - x * x, yy - y * y, xy - x * y
            spread = across + down + _SMALLEST_SPREAD
            return torch.cat([3 * x, 3 * y, spread.log() / 2 + 1, (across - down) / spread, 2 * skew / spread], dim=1)
