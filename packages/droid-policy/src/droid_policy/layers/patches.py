"""The small CNN for a CPU, in two halves: what a camera shows, and what an instruction makes of that."""

import torch
from torch import Tensor, nn

from droid_policy.layers.film import Film


def patch_encoders(channels: int, cameras: int) -> nn.ModuleList:
    """For each camera, features of 4x4 patches; full-size maps would be most of the work. The filters are shared."""
    filters = nn.Conv2d(3, channels, 4, stride=4, bias=False)
    with torch.no_grad():  # each starts as a detector of one colour, with a little texture
        filters.weight.mul_(0.5).add_(0.1 * torch.randn(channels, 3, 1, 1))
    return nn.ModuleList(nn.Sequential(filters, nn.BatchNorm2d(channels), nn.ReLU(True)) for _ in range(cameras))


class PatchMixer(nn.Module):
    def __init__(self, channels: int, condition_size: int) -> None:
        super().__init__()
        self.channels, self.mix, self.film = channels, nn.Conv2d(channels, channels, 1), Film(condition_size, channels)
        nn.init.kaiming_normal_(self.mix.weight)

    def forward(self, patches: Tensor, condition: Tensor | None) -> Tensor:
        return self.film(self.mix(patches), condition).relu_()
