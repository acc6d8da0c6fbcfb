"""A training loss that ties words to what the cameras show."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_GRID, _SIZE = 4, 64


class Grounding(nn.Module):
    """Each sample's pictures must pick out its own instruction from those of the batch.

    Only the first few actions of an episode depend on which object was named, and from them alone a network is slow to
    find the word that names it. The pictures show that object in the gripper for much longer.
    """

    def __init__(self, channels: int, cameras: int, condition_size: int) -> None:
        super().__init__()
        self.seen, self.asked = nn.Linear(cameras * channels * _GRID**2, _SIZE), nn.Linear(condition_size, _SIZE)

    def forward(self, maps: list[Tensor], condition: Tensor) -> Tensor:
        """`maps` must be from before the instruction has touched them."""
        cells = torch.cat([_coarse(each).flatten(1) for each in maps], dim=1).float()
        cells = cells - cells.mean(0)
        scores = self.seen(cells * (cells.square().mean(0) + 1e-4).rsqrt()) @ self.asked(condition).T
        return functional.cross_entropy(scores.float() * _SIZE**-0.5, torch.arange(len(scores), device=scores.device))


def _coarse(maps: Tensor) -> Tensor:
    """Adaptive average pooling as one matrix product, whose gradient is far quicker on a CPU."""
    sides = (functional.adaptive_avg_pool1d(torch.eye(side, device=maps.device), _GRID) for side in maps.shape[2:])
    return torch.kron(*sides).T.expand(len(maps), -1, -1) @ maps.flatten(2).mT
