"""ResNet-18 and ResNet-34 without their classifier. As in ACT, batch normalisation is frozen."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from droid_policy.layers.film import Film

DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
_CHANNELS = (64, 128, 256, 512)
_EPSILON = 1e-5


class NormedConv(nn.Conv2d):
    """A convolution and the frozen normalisation after it, which is folded into the weights to spare the maps."""

    gain: Tensor
    shift: Tensor

    def __init__(self, before: int, after: int, size: int, stride: int = 1) -> None:
        super().__init__(before, after, size, stride, size // 2, bias=False)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")
        self.register_buffer("gain", torch.ones(after))
        self.register_buffer("shift", torch.zeros(after))

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight * self.gain[:, None, None, None]
        return functional.conv2d(maps, weight, self.shift, self.stride, self.padding)

    @torch.no_grad()
    def adopt(self, weight: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> None:
        """Take a convolution's weight, and the four tensors of the batch normalisation that follows it."""
        self.weight.copy_(weight)
        self.gain.copy_(scale * (variance + _EPSILON).rsqrt())
        self.shift.copy_(bias - mean * self.gain)


class Block(nn.Module):
    def __init__(self, before: int, after: int, condition_size: int) -> None:
        super().__init__()
        self.first, self.second = NormedConv(before, after, 3, after // before), NormedConv(after, after, 3)
        self.shortcut = nn.Identity() if before == after else NormedConv(before, after, 1, 2)
        self.film = Film(condition_size, after)

    def forward(self, maps: Tensor, condition: Tensor | None) -> Tensor:
        change = self.film(self.second(self.first(maps).relu_()), condition)
        return change.add_(self.shortcut(maps)).relu_()


class ResNet(nn.Module):
    channels = _CHANNELS[-1]

    def __init__(self, depths: Sequence[int], condition_size: int) -> None:
        super().__init__()
        widths = [width for width, depth in zip(_CHANNELS, depths, strict=True) for _ in range(depth)]
        self.stem = NormedConv(3, widths[0], 7, 2)
        self.blocks = nn.ModuleList(Block(*pair, condition_size) for pair in itertools.pairwise([widths[0], *widths]))

    def forward(self, images: Tensor, condition: Tensor | None) -> Tensor:
        # Pooling before the ReLU gives the same result on a quarter of the cells.
        maps = functional.max_pool2d(self.stem(images), 3, 2, 1).relu()
        for block in self.blocks:
            maps = block(maps, condition)
        return maps

    def convolutions(self) -> list[NormedConv]:
        """The stem, then each block's first, second and shortcut."""
        return [module for module in self.modules() if isinstance(module, NormedConv)]
