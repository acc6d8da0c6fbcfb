"""`--policy vla`: ACT with an instruction, which modulates the vision backbone and gives the decoder more tokens."""

from collections.abc import Sequence
from typing import Any, cast

from droid_data import Part, Stream
from torch import Tensor

from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.network import Observation
from droid_policy.chunking.spec import PolicySpec
from droid_policy.config import TrainConfig
from droid_policy.layers.language import Language, LanguagePool
from droid_policy.layers.text_encoder import DEFAULT_TEXT_ENCODER, TextEncoder
from droid_policy.networks.act import Act, ActRecipe
from droid_policy.settings import Scale

_SLOTS = {"small": (4, 32), "base": (8, 96)}  # how many, and their size


class Vla(Act):
    reads_text = True

    def __init__(self, spec: PolicySpec, state_size: int, fetched: TextEncoder | None = None, **options: Any) -> None:
        slots = _SLOTS[options["size"]]
        super().__init__(spec, state_size, slots, **options)
        self.text_encoder = fetched or TextEncoder.rebuild(**options["text_encoder"])
        self.pool = LanguagePool(self.text_encoder.size, *slots)

    @classmethod
    def create(cls, spec: PolicySpec, state_size: int, config: TrainConfig, scale: Scale, **extra: Any) -> Act:
        encoder = TextEncoder.fetch(config.text_encoder or DEFAULT_TEXT_ENCODER)
        return super().create(spec, state_size, config, scale, fetched=encoder, text_encoder=encoder.describe())

    def encode_text(self, instructions: Sequence[str]) -> dict[str, Tensor]:
        return self.text_encoder.encode(instructions)

    def understand(self, observation: Observation) -> Language:
        return self.pool(**observation.text)


class VlaRecipe(ActRecipe):
    unused_flags = ()

    def batches(self, model: ChunkingModel, parts: Sequence[Part], **options: Any) -> Stream:
        cast(Vla, model.network).text_encoder.expect(parts)
        return super().batches(model, parts, **options)


RECIPE = VlaRecipe(Vla)
