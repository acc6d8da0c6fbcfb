"""The networks that each give their own verdict on an episode."""

import torch
from torch import Tensor, nn

from droid_policy.layers.language import LanguagePool
from droid_policy.layers.patches import patch_encoders

_WIDTH = 64
_GRID = 4


class TrajectoryJudge(nn.Module):
    """Convolutions over time, so that a slip is found whenever it happens."""

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.moments = nn.Sequential(
            nn.Conv1d(2 * state_size, _WIDTH, 5, padding=2),
            nn.ReLU(),
            nn.Conv1d(_WIDTH, _WIDTH, 5, stride=2, padding=2),
            nn.ReLU(),
        )
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(4 * _WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))

    def forward(self, states: Tensor) -> Tensor:
        """From normalised (batch, moments, size) to logits, (batch,)."""
        moments = self.moments(torch.cat([states, states - states[:, :1]], dim=2).mT)
        return self.head(torch.cat([moments.mean(2), moments.amax(2), moments[..., 0], moments[..., -1]], dim=1))[:, 0]


class FrameEncoder(nn.Module):
    """One camera's key frames as one vector of `size`."""

    size = 3 * _WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *patch_encoders(16, 1),
            nn.AdaptiveAvgPool2d(2 * _GRID),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * _GRID**2, _WIDTH),
            nn.ReLU(),
        )

    def forward(self, images: Tensor, count: int) -> Tensor:
        """`images` are (batch * count, 3, height, width), each episode's together and in order."""
        frames = self.layers(images).unflatten(0, (-1, count))
        return torch.cat([frames[:, 0], frames.mean(1), frames[:, -1]], dim=1)


class InstructionJudge(nn.Module):
    """Whether the key frames show what an instruction asks for."""

    def __init__(self, text_size: int, frames_size: int) -> None:
        super().__init__()
        self.pool = LanguagePool(text_size, 4, _WIDTH // 2)
        self.asked, self.seen = nn.Linear(self.pool.condition_size, _WIDTH), nn.Linear(frames_size, _WIDTH)
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, frames: Tensor, tokens: Tensor, mask: Tensor) -> Tensor:
        """Logits for every pairing, (episodes, instructions)."""
        return self.seen(frames) @ self.asked(self.pool(tokens, mask).condition).T * _WIDTH**-0.5 + self.bias
