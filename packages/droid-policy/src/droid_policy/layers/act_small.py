"""ACT cut down for a CPU: keypoints in place of image tokens, and one query for the whole chunk."""

import math

import torch
from torch import Tensor, nn

from droid_policy.layers.film import zeroed
from droid_policy.layers.keypoints import Keypoints
from droid_policy.layers.language import Language
from droid_policy.layers.transformer import CrossAttention, FeedForward, LayerShape

_KEYPOINTS = 16


class SmallPosterior(nn.Module):
    """The CVAE's encoder: from the true chunk and the state to the latent's mean and log variance, side by side."""

    def __init__(self, width: int, state_size: int, chunk: tuple[int, int], latent: int) -> None:
        super().__init__()
        inputs = state_size + math.prod(chunk)
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), zeroed(nn.Linear(width, 2 * latent)))

    def forward(self, state: Tensor | None, chunk: Tensor, padding: Tensor) -> Tensor:
        steps = chunk.masked_fill(padding[:, :, None], 0).flatten(1)
        return self.layers(steps if state is None else torch.cat([state, steps], dim=1))


class SmallTrunk(nn.Module):
    def __init__(
        self,
        shape: LayerShape,
        depth: int,
        *,
        latent: int,
        state_size: int,
        cameras: int,
        channels: int,
        text: tuple[int, int] | None,
        chunk: tuple[int, int],
    ) -> None:
        """`text` and `chunk` are the shapes of one sample's."""
        super().__init__()
        self.chunk = chunk
        self.keypoints = Keypoints(channels, _KEYPOINTS, text) if cameras else None
        seen = cameras * self.keypoints.size if self.keypoints else 0
        self.query = nn.Linear(state_size + seen, shape.width)
        self.latent = zeroed(nn.Linear(latent, shape.width))
        if text:
            self.words = nn.Linear(text[1], shape.width)
            self.word_positions = nn.Parameter(torch.randn(text[0], shape.width))
            self.consult = CrossAttention(shape)
        self.feed = nn.Sequential(*(FeedForward(shape) for _ in range(depth)), nn.LayerNorm(shape.width))
        self.head = zeroed(nn.Linear(shape.width, math.prod(chunk)))

    def forward(self, latent: Tensor, state: Tensor | None, maps: list[Tensor], language: Language | None) -> Tensor:
        features = [] if state is None else [state]
        if self.keypoints is not None:
            features += [self.keypoints(each, language and language.tokens) for each in maps]
        token = (self.query(torch.cat(features, dim=1)) + self.latent(latent))[:, None]
        if language is not None:
            words = self.words(language.tokens)
            token = self.consult(token, token.new_zeros(()), words + self.word_positions.to(words.dtype), words)
        return self.head(self.feed(token[:, 0])).unflatten(1, self.chunk)
