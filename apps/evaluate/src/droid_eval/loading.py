"""A run or a bundle, as a policy or a classifier."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from droid_deploy import Bundle, load_bundle
from droid_deploy.bundle.manifest import CLASSIFIER, SOURCES, is_bundle, read_manifest
from droid_deploy.bundle.policy import load_policy_bundle

if TYPE_CHECKING:
    from droid_data import Dataset


def load(path: Path, device: str) -> Any:
    """For a bundle, `device` is the provider."""
    if is_bundle(path):
        return EvaluatedBundle(load_policy_bundle(path, device))
    from droid_policy import load_policy

    return load_policy(path, device)


def load_classifier(path: Path, device: str) -> Any:
    if is_bundle(path):
        return EvaluatedBundle(load_bundle(path, device))
    import droid_policy

    return droid_policy.load_classifier(path, device)


def is_classifier(path: Path) -> bool:
    if is_bundle(path):
        return read_manifest(path.expanduser()).role == CLASSIFIER
    from droid_policy import load_checkpoint
    from droid_policy.lerobot_act import find_lerobot_folder

    return not find_lerobot_folder(path.expanduser()) and load_checkpoint(path).config.policy == "success"


class EvaluatedBundle(Bundle):
    """With the members that tie a checkpoint to its data, which a robot has no use for."""

    def __init__(self, bundle: Bundle) -> None:
        from droid_data import Profile

        super().__init__(bundle.graphs)
        self.profile = Profile.from_json(bundle.profile.to_json())

    @cached_property
    def sources(self) -> list[Any]:
        from droid_policy.checkpoint import SourceRecord

        return [SourceRecord(**each) for each in self._origin["sources"]]

    @cached_property
    def shortcuts(self) -> Any:
        from droid_policy.success.outcomes import Shortcuts

        return Shortcuts(**self._origin["shortcuts"])

    @cached_property
    def _origin(self) -> dict[str, Any]:
        return json.loads((self.graphs.folder / SOURCES).read_bytes())

    def score_dataset(self, dataset: "Dataset", episodes: Iterable[int] | None = None) -> Iterator[float]:
        return map(self.score, dataset.scan(list(self.graphs.manifest.sizes), episodes))

    def check_dataset(self, dataset: "Dataset") -> None:
        from droid_policy.chunking.choices import check_dataset
        from droid_policy.chunking.spec import PolicySpec

        states, actions = self.graphs.manifest.sizes, {output.name: output.size for output in self.outputs}
        cameras: dict[str, tuple[str, ...]] = {key: (key,) for key in self.cameras}
        spec = PolicySpec(
            self.profile,
            self.fps,
            tuple(states),
            tuple(actions),
            states | actions,
            cameras,
            1,
            self.horizon,
            self.image_size,
        )
        check_dataset(spec, dataset)
