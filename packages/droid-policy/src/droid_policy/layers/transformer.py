"""ACT's transformer. As in DETR, positions are added to queries and keys in every layer, and never to values."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU}


@dataclass(frozen=True)
class LayerShape:
    width: int
    heads: int
    hidden: int
    dropout: float
    pre_norm: bool
    activation: str


class Dropout(nn.Module):
    """torch's draws one random number for each element, which is slow on a CPU. Here one draw serves four."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    @property
    def active(self) -> bool:
        return self.training and self.share > 0

    def forward(self, values: Tensor) -> Tensor:
        if not self.active or values.device.type != "cpu" or torch.compiler.is_compiling():
            return functional.dropout(values, self.share, self.active)
        words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: values.numel()].view(values.shape)
        # Whole numbers clamped to 0 or 1, since operations on booleans are not vectorised.
        kept = draws.clamp_(max=(edge := round((self.share - 0.5) * 2**16)), min=edge - 1).sub_(edge - 1)
        return values * kept.to(values.dtype) / (1 - self.share)


class Attention(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.heads, self.dropout = shape.heads, Dropout(shape.dropout)
        self.query, self.key, self.value, self.out = (_linear(shape.width, shape.width) for _ in range(4))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
        """Each is (batch, tokens, width); `visible`, (batch, keys), is False for the keys to ignore."""
        projected = (self.query(queries), self.key(keys), self.value(values))
        query, key, value = (each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in projected)
        mask = None if visible is None else visible[:, None, None]
        if query.device.type == "cpu":  # the fused kernel is slower on few tokens, and has no dropout
            scores = (query * query.shape[3] ** -0.5) @ key.mT
            scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
            mixed = self.dropout(scores.softmax(3)) @ value
        else:
            share = self.dropout.share * self.training
            mixed = functional.scaled_dot_product_attention(query, key, value, mask, share)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Residual(nn.Module):
    """The norm and the dropout around one sublayer: `leave(tokens, sublayer(enter(tokens)))`."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.pre_norm, self.norm, self.dropout = shape.pre_norm, nn.LayerNorm(shape.width), Dropout(shape.dropout)

    def enter(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens) if self.pre_norm else tokens

    def leave(self, tokens: Tensor, change: Tensor) -> Tensor:
        tokens = tokens + self.dropout(change)
        return tokens if self.pre_norm else self.norm(tokens)


class SelfAttention(Residual):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.attention = Attention(shape)

    def forward(
        self, tokens: Tensor, positions: Tensor, visible: Tensor | None = None, count: int | None = None
    ) -> Tensor:
        """With `count`, only that many of the first tokens are updated and returned."""
        values = self.enter(tokens)
        keys = values + positions.to(values.dtype)
        return self.leave(tokens[:, :count], self.attention(keys[:, :count], keys, values, visible))


class CrossAttention(Residual):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.attention = Attention(shape)

    def forward(self, tokens: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.leave(tokens, self.attention(self.enter(tokens) + positions.to(tokens.dtype), keys, values))


class FeedForward(Residual):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.widen, self.narrow = _linear(shape.width, shape.hidden), _linear(shape.hidden, shape.width)
        self.activation = ACTIVATIONS[shape.activation]()

    def forward(self, tokens: Tensor) -> Tensor:
        return self.leave(tokens, self.narrow(self.dropout(self.activation(self.widen(self.enter(tokens))))))


class Encoder(nn.Module):
    def __init__(self, shape: LayerShape, depth: int) -> None:
        super().__init__()
        self.attend = nn.ModuleList(SelfAttention(shape) for _ in range(depth))
        self.feed = nn.ModuleList(FeedForward(shape) for _ in range(depth))
        self.norm = nn.LayerNorm(shape.width) if shape.pre_norm else nn.Identity()

    def forward(
        self, tokens: Tensor, positions: Tensor, visible: Tensor | None = None, count: int | None = None
    ) -> Tensor:
        """With `count`, the last layer spends nothing on the tokens after that many."""
        for attend, feed in zip(self.attend, self.feed, strict=True):
            tokens = feed(attend(tokens, positions, visible, count if attend is self.attend[-1] else None))
        return self.norm(tokens)


class Decoder(nn.Module):
    def __init__(self, shape: LayerShape, depth: int, queries: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(queries, shape.width))
        self.attend = nn.ModuleList(SelfAttention(shape) for _ in range(depth))
        self.consult = nn.ModuleList(CrossAttention(shape) for _ in range(depth))
        self.feed = nn.ModuleList(FeedForward(shape) for _ in range(depth))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, memory: Tensor, memory_positions: Tensor) -> Tensor:
        """One token for each query, (batch, queries, width)."""
        tokens = memory.new_zeros(memory.shape[0], *self.positions.shape)
        keys = memory + memory_positions.to(memory.dtype)
        for attend, consult, feed in zip(self.attend, self.consult, self.feed, strict=True):
            tokens = feed(consult(attend(tokens, self.positions), self.positions, keys, memory))
        return self.norm(tokens)


def waves(places: Tensor, size: int) -> Tensor:
    """(*places.shape, size): a sine and a cosine of each place, at wavelengths from 2 pi to 10,000 times that."""
    angles = places[..., None] / 10_000 ** (torch.arange(0, size, 2, device=places.device) / size)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def grid_waves(height: int, width: int, size: int, device: torch.device) -> Tensor:
    """Positions for a feature map's cells in reading order, (height * width, size). Each side spans one turn."""
    rows, columns = (
        waves(torch.arange(1, side + 1, device=device) * (2 * torch.pi / side), size // 2) for side in (height, width)
    )
    return torch.cat([rows[:, None].expand(-1, width, -1), columns.expand(height, -1, -1)], dim=2).flatten(0, 1)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
