"""How any chunking network is given its statistics and its batches."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from droid_data import Part, Stream, mix

from droid_policy.chunking.choices import choose_spec
from droid_policy.chunking.coding import StateFeatures
from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.network import Network
from droid_policy.chunking.spec import PolicySpec
from droid_policy.chunking.statistics import measure_statistics
from droid_policy.config import TrainConfig
from droid_policy.recipe import Batch, Recipe
from droid_policy.settings import Scale, Settings

_VALIDATION_SAMPLES = 2048
_VALIDATION_BYTES = 128 * 2**20


class ChunkingRecipe(Recipe):
    unused_flags: tuple[str, ...] = ("size", "backbone", "text_encoder")

    def __init__(self, network: type[Network]) -> None:
        self.network = network

    def usable(self, part: Part) -> Part:
        if not self.network.reads_text:
            return part
        table, profile = part.dataset.episodes, part.dataset.profile
        rows = [row for row in table.rows_of(part.episodes) if any(map(profile.paraphrases, table.tasks[row]))]
        return dataclasses.replace(part, episodes=table.index[rows].tolist())

    def create(self, config: TrainConfig, parts: Sequence[Part], scale: Scale) -> ChunkingModel:
        spec = choose_spec(parts[0].dataset, config, self.network)
        for part in parts:
            spec.check_dataset(part.dataset)
        network = self.network.create(spec, StateFeatures(spec).size, config, scale)
        return ChunkingModel(network, measure_statistics(spec, parts))

    def rebuild(self, description: Mapping[str, Any]) -> ChunkingModel:
        spec = PolicySpec.from_plain(description["spec"])
        network = self.network(spec, StateFeatures(spec).size, **description["network"])
        return ChunkingModel(network, description["statistics"])

    def defaults(self, model: ChunkingModel, scale: Scale) -> Settings:
        return model.network.defaults(scale)

    def batches(self, model: ChunkingModel, parts: Sequence[Part], **options: Any) -> Stream:
        groups = {key: views for key, views in model.spec.cameras.items() if len(views) > 1}
        return _stream(model.spec, parts, camera_groups=groups, drop_last=True, **options)

    def validation(self, model: ChunkingModel, parts: Sequence[Part], **options: Any) -> list[Batch]:
        sample_bytes = 1 + 3 * len(model.spec.cameras) * math.prod(model.spec.image_size)
        count = math.ceil(min(_VALIDATION_SAMPLES, _VALIDATION_BYTES / sample_bytes) / options["batch_size"])
        return list(itertools.islice(_stream(model.spec, parts, **options), count))


def _stream(spec: PolicySpec, parts: Sequence[Part], **options: Any) -> Stream:
    for part in parts:
        spec.check_dataset(part.dataset)
    windows = spec.inputs | {key: list(range(spec.horizon)) for key in spec.actions}
    return mix(parts, windows, image_size=spec.image_size, fit=spec.fit, **options)
