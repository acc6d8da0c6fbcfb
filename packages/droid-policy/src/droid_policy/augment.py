"""Random changes to training samples, made on the device, with a separate draw for each sample."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from droid_data import Profile
from torch import Tensor

_TINT = 0.25  # of the change in brightness: an instruction may name a colour, so hues must survive


@dataclass(frozen=True)
class Augmentation:
    """`TrainConfig` describes the fields. The defaults change nothing."""

    crop: float = 0.0
    colour: float = 0.0
    state_dropout: float = 0.0
    state_noise: float = 0.0

    def images(self, pixels: Tensor) -> Tensor:
        """From (batch, height, width, 3) uint8 to (batch, 3, height, width) in [0, 1], channels last in memory."""
        if self.crop:
            pixels = random_shift(pixels, round(self.crop * pixels.shape[1]), round(self.crop * pixels.shape[2]))
        images = pixels.float()
        if self.colour:
            _jitter(images, self.colour)
        else:
            images /= 255
        return images.permute(0, 3, 1, 2)

    def state(self, features: Tensor, place: Tensor) -> Tensor:
        """`features` are normalised, (batch, size); `place` is 1 for those that say where the arm is."""
        if self.state_noise:
            features = features + self.state_noise * place * torch.randn_like(features)
        if self.state_dropout:
            features = features * (torch.rand_like(features[:, :1]) >= self.state_dropout)
        return features


def draw_instructions(profile: Profile, tasks: Iterable[str], training: bool) -> list[str]:
    """One of each task's paraphrases: any in training, else the first."""
    wordings = (profile.paraphrases(task) or [""] for task in tasks)
    return [choices[int(torch.randint(len(choices), ())) if training else 0] for choices in wordings]


def random_shift(pixels: Tensor, down: int, across: int) -> Tensor:
    """Crop at random from the image with its edges extended, so that scale is the same as at inference."""
    count, height, width, channels = pixels.shape
    edges = (pixels[:, :, :1].expand(-1, -1, across, -1), pixels[:, :, -1:].expand(-1, -1, across, -1))
    wide = torch.cat([edges[0], pixels, edges[1]], dim=2)
    top = torch.randint(-down, down + 1, (count, 1), device=pixels.device)
    left = torch.randint(0, 2 * across + 1, (count, 1), device=pixels.device)
    rows = (torch.arange(height, device=pixels.device) + top).clamp(0, height - 1)
    rows = rows + height * torch.arange(count, device=pixels.device)[:, None]
    # A view of every run of `width` pixels lets whole rows be copied, where indexing would gather byte by byte.
    runs = wide.flatten().unfold(0, width * channels, channels)
    return runs.index_select(0, (rows * wide.shape[2] + left).flatten()).view(pixels.shape)


def _jitter(images: Tensor, strength: float) -> None:
    """Brightness, contrast about mid-grey, a slight tint and the division by 255, as one affine map in place."""
    count, height, width, _ = images.shape
    draws = strength * (2 * torch.rand(count, 1, 5, device=images.device) - 1)
    brightness, contrast, tint = draws[..., :1], draws[..., 1:2], draws[..., 2:]
    gain = (1 + brightness) * (1 + contrast) * (1 + _TINT * tint) / 255
    # Whole rows vectorise; an innermost dimension of 3 does not.
    rows = images.view(count, height, width * 3)
    rows.mul_(gain.repeat(1, 1, width)).sub_(contrast / 2).clamp_(0, 1)
