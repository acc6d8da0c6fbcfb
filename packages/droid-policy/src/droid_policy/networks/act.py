"""`--policy act`: action chunking with transformers (Zhao et al., 2023), as published or cut down for a CPU."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import torch
from droid_data import Part
from torch import Tensor, nn

from droid_policy.chunking.choices import EXTERIOR
from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.network import Network, Observation, masked_mean
from droid_policy.chunking.recipe import ChunkingRecipe
from droid_policy.chunking.spec import PolicySpec
from droid_policy.config import TrainConfig
from droid_policy.layers.act_base import BasePosterior, BaseTrunk
from droid_policy.layers.act_small import SmallPosterior, SmallTrunk
from droid_policy.layers.backbones import IMAGENET, PixelNormaliser, adopt_weights, build_backbone, fetch_backbone
from droid_policy.layers.grounding import Grounding
from droid_policy.layers.language import Language
from droid_policy.layers.patches import patch_encoders
from droid_policy.layers.resnet import DEPTHS
from droid_policy.layers.transformer import LayerShape
from droid_policy.settings import Scale, Settings

_WEIGHTS = {"l1": 1.0, "kl": 10.0, "grounding": 0.05}
NO_BACKBONE = "none"
SIZES: dict[str, dict[str, Any]] = {
    "base": {
        "layer": {"width": 512, "heads": 8, "hidden": 3200, "dropout": 0.1, "pre_norm": False, "activation": "relu"},
        # The paper lists 7 decoder layers, but its code reads the output of the first.
        "depths": {"posterior": 4, "encoder": 4, "decoder": 1},
        "latent": 32,
        "backbone": {"resnet": list(DEPTHS["resnet18"])},
    },
    "small": {
        "layer": {"width": 256, "heads": 4, "hidden": 512, "dropout": 0.0, "pre_norm": True, "activation": "relu"},
        "depths": {"decoder": 3},
        "latent": 8,
        "backbone": {"patches": 32},
    },
}
_FLAGS: dict[str, dict[str, Any]] = {
    "base": {"horizon": 16, "image_size": (224, 224), "backbone": "microsoft/resnet-18"},
    "small": {"horizon": 8, "image_size": (64, 64), "backbone": NO_BACKBONE},
}
_FEW_EPISODES = 200
_PRETRAINED_RATE = 1e-5
_SMALL_FILM_SHARE = 0.1  # or it tunes every channel to the first word that it finds useful


class Act(Network):
    """Its options are `size`, the entries of `SIZES`, and `pixels`: each camera's mean and std, if any."""

    history = 1  # with two frames the last motion gives the next away, and the cameras are learnt much more slowly

    def __init__(self, spec: PolicySpec, state_size: int, text: tuple[int, int] | None = None, **options: Any) -> None:
        super().__init__(spec, state_size, **options)
        layer, depths, latent = LayerShape(**options["layer"]), options["depths"], options["latent"]
        condition_size, chunk = math.prod(text) if text else 0, (spec.horizon, spec.action_size)
        self.eyes, self.grounding = nn.ModuleList(PixelNormaliser(**each) for each in options["pixels"]), None
        if spec.cameras and (channels := options["backbone"].get("patches")):
            self.eyes = patch_encoders(channels, len(spec.cameras))
            self.grounding = Grounding(channels, len(spec.cameras), condition_size) if text else None
        self.backbone = build_backbone(options["backbone"], condition_size) if spec.cameras else None
        shared = {"latent": latent, "channels": self.backbone.channels if self.backbone else 0, "text": text}
        self.trunk: nn.Module
        self.posterior: nn.Module | None = None
        if options["size"] == "small":
            self.posterior = SmallPosterior(layer.width // 4, state_size, chunk, latent)
            cameras = len(spec.cameras)
            self.trunk = SmallTrunk(
                layer, depths["decoder"], state_size=state_size, cameras=cameras, chunk=chunk, **shared
            )
            return
        if depths["posterior"]:
            self.posterior = BasePosterior(layer, depths["posterior"], state_size, spec.action_size, latent)
        parts = options.get("state_parts", [state_size] * bool(state_size))
        self.trunk = BaseTrunk(layer, (depths["encoder"], depths["decoder"]), state_parts=parts, chunk=chunk, **shared)

    @classmethod
    def create(cls, spec: PolicySpec, state_size: int, config: TrainConfig, scale: Scale, **extra: Any) -> "Act":
        options = {"size": config.size, **SIZES[str(config.size)], "pixels": [], "pretrained": False, **extra}
        if config.backbone == NO_BACKBONE or not spec.cameras:
            pixels = [IMAGENET] * len(spec.cameras) if config.size == "base" else []
            options["pixels"] = pixels
            return cls(spec, state_size, **options)
        backbone, statistics, model = fetch_backbone(str(config.backbone))
        options |= {"backbone": backbone, "pixels": [statistics] * len(spec.cameras), "pretrained": True}
        network = cls(spec, state_size, **options)
        adopt_weights(network.get_submodule("backbone"), model)
        return network

    def defaults(self, scale: Scale) -> Settings:
        if self.options["size"] == "base":
            return Settings(
                epochs=50,
                sample_range=(200_000, 20_000_000) if scale.accelerated else (8_000, 100_000),
                batch_size=64 if scale.accelerated else 8,
                learning_rate=self._learning_rate,
                weight_decay=1e-4,
                clip=10.0,
                crop=0.04,
                colour=0.2,
            )
        return Settings(
            epochs=5,
            sample_range=(200_000, 50_000_000 if scale.accelerated else 4_000_000),
            batch_size=128,
            learning_rate=self._learning_rate,
            weight_decay=0.05,
            # A shifted wrist picture blurs where the fingers are, so it pays only while scenes are few.
            crop=0.04 * (scale.episodes < _FEW_EPISODES),
            colour=0.2 * (scale.episodes < _FEW_EPISODES),
        )

    def learning_rate_scale(self, parameter: str) -> float:
        if ".film" in parameter and self.options["size"] == "small":
            return _SMALL_FILM_SHARE
        learnt_before = self.options["pretrained"] and parameter.startswith("backbone.") and ".film" not in parameter
        return _PRETRAINED_RATE / self._learning_rate if learnt_before else 1.0

    def forward(self, observation: Observation) -> Tensor:
        return self._decide(observation.state, self._glimpse(observation), self.understand(observation), None)

    def losses(self, observation: Observation, target: Tensor, padding: Tensor) -> dict[str, Tensor]:
        """Validation has a zero latent, as inference does, and only the L1 term."""
        if not self.training or self.posterior is None:
            return {"loss": masked_mean((self(observation).float() - target).abs(), padding)}
        state, views, language = observation.state, self._glimpse(observation), self.understand(observation)
        mean, log_variance = self.posterior(state, target, padding).float().chunk(2, dim=1)
        chunk = self._decide(state, views, language, mean + (log_variance / 2).exp() * torch.randn_like(mean))
        terms = {
            "l1": masked_mean((chunk.float() - target).abs(), padding),
            "kl": (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2,
        }
        if self.grounding is not None and language is not None:
            terms["grounding"] = self.grounding(views, language.condition)
        return {"loss": torch.stack([_WEIGHTS[name] * term for name, term in terms.items()]).sum(), **terms}

    def understand(self, observation: Observation) -> Language | None:
        return None

    def _glimpse(self, observation: Observation) -> list[Tensor]:
        """The part of vision that comes before the instruction has any say."""
        return [prepare(images) for prepare, images in zip(self.eyes, observation.images, strict=True)]

    def _decide(
        self, state: Tensor | None, views: list[Tensor], language: Language | None, latent: Tensor | None
    ) -> Tensor:
        """Without a latent it takes the prior's mean, which is zero."""
        maps = [self.backbone(each, language and language.condition) for each in views] if self.backbone else []
        if latent is None:
            any_input = views[0] if state is None else state
            latent = any_input.new_zeros(any_input.shape[0], self.options["latent"])
        return self.trunk(latent, state, maps, language)

    @property
    def _learning_rate(self) -> float:
        return 1e-4 if self.options["size"] == "base" else 3e-3


class ActRecipe(ChunkingRecipe):
    unused_flags: tuple[str, ...] = ("text_encoder",)

    def create(self, config: TrainConfig, parts: Sequence[Part], scale: Scale) -> ChunkingModel:
        size, profile = config.size or ("base" if scale.accelerated else "small"), parts[0].dataset.profile
        exterior = set(profile.exterior_cameras)
        cameras = (EXTERIOR,) * bool(exterior) + tuple(key for key in profile.default_cameras if key not in exterior)
        flags: dict[str, Any] = _FLAGS[size] | {"size": size, "cameras": cameras}
        unset = {name: value for name, value in flags.items() if getattr(config, name) is None}
        return super().create(dataclasses.replace(config, **unset), parts, scale)


RECIPE = ActRecipe(Act)
