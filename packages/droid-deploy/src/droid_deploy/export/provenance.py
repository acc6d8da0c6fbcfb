"""sources.json, which ties a bundle to its training data. Evaluation reads it; a robot has no use for it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from droid_data import Dataset, Profile
from droid_policy.chunking.spec import PolicySpec
from droid_policy.sources import SourceRecord
from droid_policy.success.outcomes import Shortcuts

from droid_deploy.bundle.manifest import SOURCES
from droid_deploy.bundle.policy import Bundle


def write_provenance(folder: Path, sources: Sequence[SourceRecord], shortcuts: Mapping[str, Any] | None) -> None:
    document = {"sources": list(map(vars, sources)), "shortcuts": shortcuts}
    (folder / SOURCES).write_text(json.dumps(document), encoding="utf-8")


class EvaluatedBundle(Bundle):
    """With the members by which a checkpoint's policy or classifier knows its data. It needs no torch."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle.graphs)
        self.profile = Profile.from_json(bundle.profile.to_json())

    @cached_property
    def sources(self) -> list[SourceRecord]:
        return [SourceRecord(**each) for each in self._provenance["sources"]]

    @cached_property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts(**self._provenance["shortcuts"])

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return json.loads((self.graphs.folder / SOURCES).read_bytes())

    def score_dataset(self, dataset: Dataset, episodes: Iterable[int] | None = None) -> Iterator[float]:
        return map(self.score, dataset.scan(list(self.graphs.manifest.sizes), episodes))

    def check_dataset(self, dataset: Dataset) -> None:
        states, actions = self.graphs.manifest.sizes, {output.name: output.size for output in self.outputs}
        cameras: dict[str, tuple[str, ...]] = {key: (key,) for key in self.cameras}
        features = (tuple(states), tuple(actions), states | actions, cameras)
        PolicySpec(self.profile, self.fps, *features, 1, self.horizon, self.image_size).check_dataset(dataset)
