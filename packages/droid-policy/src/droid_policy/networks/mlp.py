"""`--policy mlp`: a state MLP and a small CNN, a trunk, and one head for the whole chunk."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from droid_policy.chunking.network import Network, Observation, masked_mean
from droid_policy.chunking.recipe import ChunkingRecipe
from droid_policy.chunking.spec import PolicySpec
from droid_policy.settings import Scale, Settings

STATE_FEATURES, IMAGE_FEATURES, TRUNK_FEATURES = 512, 256, 256
_CHANNELS = (16, 32, 64, 64)
_GROUP = 16  # channels: a narrower group does not fill a CPU's vector registers
_GRID = 3  # pooling to a single cell would forget where things are
_BETA = 0.1
_FEW_EPISODES = 60
_SLOWEST_VISION = 0.005


class Mlp(Network):
    def __init__(self, spec: PolicySpec, state_size: int) -> None:
        super().__init__(spec, state_size)
        self.state = _state_encoder(state_size) if state_size else None
        self.cameras = nn.ModuleList(_image_encoder() for _ in spec.cameras)
        features = STATE_FEATURES * bool(state_size) + IMAGE_FEATURES * len(spec.cameras)
        self.trunk = nn.Sequential(nn.Linear(features, TRUNK_FEATURES), nn.LayerNorm(TRUNK_FEATURES), nn.SiLU())
        self.head = nn.Linear(TRUNK_FEATURES, spec.horizon * spec.action_size)

    def defaults(self, scale: Scale) -> Settings:
        # In a few dozen episodes the arm's place and the scene give away the episode, which is then learnt by heart.
        # Noise on the one and slow learning of the other prevent it, but are safe only where actions are motions.
        signals = [self.spec.profile.signal(key) for key in self.spec.actions]
        motions = all(each.target_of or each.kind.endswith(("velocity", "gripper_position")) for each in signals)
        scarcity = min(1.0, _FEW_EPISODES / scale.episodes) ** 2 if motions else 0.0
        return Settings(
            epochs=30 if scale.accelerated and scale.episodes > 4 * _FEW_EPISODES else 5,
            sample_range=(30_000, 50_000_000 if scale.accelerated else 2_000_000),
            batch_size=256 if scale.frames > 200_000 else 128,
            learning_rate=1e-3,
            vision_rate=_SLOWEST_VISION**scarcity,
            crop=0.04,
            colour=0.2,
            state_noise=scarcity,
        )

    def forward(self, observation: Observation) -> Tensor:
        features = [encoder(images) for encoder, images in zip(self.cameras, observation.images, strict=True)]
        if self.state is not None:
            features.append(self.state(observation.state))
        return self.head(self.trunk(torch.cat(features, dim=1))).unflatten(1, (self.spec.horizon, -1))

    def losses(self, observation: Observation, target: Tensor, padding: Tensor) -> dict[str, Tensor]:
        errors = functional.smooth_l1_loss(self(observation).float(), target, beta=_BETA, reduction="none")
        return {"loss": masked_mean(errors, padding)}


def _state_encoder(size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, 256), nn.SiLU(), nn.Linear(256, STATE_FEATURES), nn.SiLU())


def _image_encoder() -> nn.Module:
    # The first convolution takes 4x4 patches: full-size feature maps would be most of a CPU's work.
    convolutions = [nn.Conv2d(3, _CHANNELS[0], 4, stride=4)]
    for (before, after), stride in zip(itertools.pairwise(_CHANNELS), (2, 2, 1), strict=True):
        convolutions.append(nn.Conv2d(before, after, 3, stride=stride, padding=1))
    blocks = [
        nn.Sequential(each, nn.GroupNorm(each.out_channels // _GROUP, each.out_channels), nn.SiLU())
        for each in convolutions
    ]
    # From zero, the network starts as the blind one and takes from the images only what lowers the loss.
    linear = nn.Linear(_CHANNELS[-1] * _GRID**2, IMAGE_FEATURES)
    nn.init.zeros_(linear.weight)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(_GRID), nn.Flatten(), linear)


RECIPE = ChunkingRecipe(Mlp)
