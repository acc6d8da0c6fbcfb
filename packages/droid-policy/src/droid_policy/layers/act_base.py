"""ACT's transformer as published: a token for each cell of each feature map, and a query for each step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from droid_policy.layers.language import Language
from droid_policy.layers.transformer import Decoder, Encoder, LayerShape, grid_waves, waves


class StateTokens(nn.ModuleList):
    """One token for each consecutive part of the state."""

    def __init__(self, parts: Sequence[int], width: int) -> None:
        super().__init__(nn.Linear(size, width) for size in parts)
        self.parts = list(parts)

    def forward(self, state: Tensor | None) -> list[Tensor]:
        values = [] if state is None else state[:, None, : sum(self.parts)].split(self.parts, dim=2)
        return [layer(each) for layer, each in zip(self, values, strict=True)]


class BasePosterior(nn.Module):
    """The CVAE's encoder: from the true chunk and the state to the latent's mean and log variance, side by side."""

    def __init__(self, shape: LayerShape, depth: int, state_size: int, action_size: int, latent: int) -> None:
        super().__init__()
        self.summary = nn.Parameter(torch.randn(1, shape.width))
        self.state = StateTokens([state_size] * bool(state_size), shape.width)
        self.action, self.head = nn.Linear(action_size, shape.width), nn.Linear(shape.width, 2 * latent)
        self.encoder = Encoder(shape, depth)

    def forward(self, state: Tensor | None, chunk: Tensor, padding: Tensor) -> Tensor:
        steps = self.action(chunk)
        tokens = torch.cat([self.summary.to(steps.dtype).expand(len(chunk), -1, -1), *self.state(state), steps], dim=1)
        positions = waves(torch.arange(tokens.shape[1], device=chunk.device), tokens.shape[2])
        visible = nn.functional.pad(~padding, (1 + len(self.state), 0), value=True)
        return self.head(self.encoder(tokens, positions, visible, count=1)[:, 0])


class BaseTrunk(nn.Module):
    def __init__(
        self,
        shape: LayerShape,
        depths: Sequence[int],
        *,
        latent: int,
        state_parts: Sequence[int],
        channels: int,
        text: tuple[int, int] | None,
        chunk: tuple[int, int],
    ) -> None:
        """`depths` are the encoder's and the decoder's; `text` and `chunk` are the shapes of one sample's."""
        super().__init__()
        self.latent, self.state = nn.Linear(latent, shape.width), StateTokens(state_parts, shape.width)
        self.positions = nn.Parameter(torch.randn(1 + len(state_parts), shape.width))
        self.cells = nn.Linear(channels, shape.width) if channels else None
        if text:
            self.words = nn.Linear(text[1], shape.width)
            self.word_positions = nn.Parameter(torch.randn(text[0], shape.width))
        self.encoder, self.decoder = Encoder(shape, depths[0]), Decoder(shape, depths[1], chunk[0])
        self.head = nn.Linear(shape.width, chunk[1])

    def forward(self, latent: Tensor, state: Tensor | None, maps: list[Tensor], language: Language | None) -> Tensor:
        tokens = [self.latent(latent[:, None]), *self.state(state)]
        places: list[Tensor] = [self.positions]
        for each in maps:
            assert self.cells is not None
            tokens.append(self.cells(each.flatten(2).mT))
            places.append(grid_waves(each.shape[2], each.shape[3], self.positions.shape[1], each.device))
        positions = torch.cat(places)
        memory = self.encoder(torch.cat(tokens, dim=1), positions)
        if language is not None:
            memory = torch.cat([memory, self.words(language.tokens)], dim=1)
            positions = torch.cat([positions, self.word_positions])
        return self.head(self.decoder(memory, positions))
