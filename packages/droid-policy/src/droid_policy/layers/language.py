"""The learnt summary of an instruction's frozen tokens."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from droid_policy.layers.film import zeroed

_CONTEXT = 5  # tokens: enough to see the preposition before "the blue bowl"
_SLOPE = 0.2  # a token: the first slot starts out leaning to early words, and the last to late ones


@dataclass(frozen=True)
class Language:
    tokens: Tensor
    """(batch, slots, size), for the decoder."""
    condition: Tensor
    """The same as one vector, for FiLM."""


class LanguagePool(nn.Module):
    """Each slot attends to the words of one role, which a mean over the sentence would mix up.

    The words around a token, and its place, decide only where a slot looks. What the slot takes is the token alone,
    so a new way to phrase a request changes little.
    """

    def __init__(self, text_size: int, slots: int, size: int) -> None:
        super().__init__()
        self.condition_size = slots * size
        self.project = nn.Linear(text_size, 2 * size)
        self.score = nn.Sequential(nn.Linear(_CONTEXT * size, size), nn.ReLU(), zeroed(nn.Linear(size, slots)))
        self.slopes = nn.Parameter(torch.linspace(-_SLOPE, _SLOPE, slots))
        self.norm = nn.BatchNorm1d(size)  # takes away what all instructions have in common

    def forward(self, tokens: Tensor, mask: Tensor) -> Language:
        mask, length, kind = mask[:, :, None], tokens.shape[1], tokens.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        projected = self.project(tokens.to(dtype))
        keys, values = (projected * mask.to(projected.dtype)).chunk(2, dim=2)
        wide = nn.functional.pad(keys, (0, 0, _CONTEXT // 2, _CONTEXT // 2))
        around = torch.cat([wide[:, at : at + length] for at in range(_CONTEXT)], dim=2)
        scores = self.score(around) + mask.cumsum(1) * self.slopes + (mask - 1) * 1e4
        slots = self.norm(values.mT @ scores.softmax(1)).mT
        return Language(slots, slots.flatten(1))
