"""A trained success classifier as its users see it."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from droid_data import Dataset, Episode
from droid_data.errors import UsageError
from droid_data.workers import prefetch_map

from droid_policy.checkpoint import Checkpoint, load_checkpoint
from droid_policy.hardware import choose_device
from droid_policy.lerobot_act import find_lerobot_folder
from droid_policy.success.model import SuccessModel
from droid_policy.success.samples import Sample, collate, read_frames, read_states

_BATCH_SIZE = 32


class Classifier:
    def __init__(self, model: SuccessModel, checkpoint: Checkpoint) -> None:
        self.model, self.checkpoint, self.sources = model.eval(), checkpoint, checkpoint.sources
        self.profile, self.shortcuts = model.spec.profile, model.shortcuts

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise unless the dataset has the classifier's features, in the same sizes and units and at the same rate."""
        self.model.spec.check_dataset(dataset)

    def score(self, episode: Episode) -> float:
        """The probability that the episode is a success."""
        self.check_dataset(episode.dataset)
        return self._probabilities([self._read(episode)])[0]

    def score_dataset(self, dataset: Dataset, episodes: Iterable[int] | None = None) -> Iterator[float]:
        """The same for many episodes, in order of index, fetching each column once."""
        self.check_dataset(dataset)
        scan, ahead = dataset.scan(self.model.spec.states, episodes), max(dataset.store.connections, 2)
        samples = prefetch_map(self._read, scan, ahead) if self.model.cameras else map(self._read, scan)
        while batch := list(itertools.islice(samples, _BATCH_SIZE)):
            yield from self._probabilities(batch)

    def _read(self, episode: Episode) -> Sample:
        return read_states(self.model.spec, episode) | read_frames(self.model.spec, episode)

    @torch.inference_mode()
    def _probabilities(self, samples: list[Sample]) -> list[float]:
        return self.model(self.model.input_tensors(collate(samples))).tolist()


def load_classifier(path: str | os.PathLike[str], device: str = "cpu") -> Classifier:
    """Load a run folder or a .pt file of `--policy success`, onto "cpu", "cuda", "mps" or "auto"."""
    checkpoint = load_checkpoint(path)
    model = checkpoint.model()
    if not isinstance(model, SuccessModel):
        raise UsageError(f"{path} holds a {checkpoint.config.policy} policy, not a success classifier")
    if checkpoint.trainer is not None:
        raise UsageError(f"{path} is calibrated when its run ends; finish it with --resume")
    return Classifier(model.to(choose_device(device)), checkpoint)


def is_classifier(path: Path) -> bool:
    """Whether `load_classifier`, and not `load_policy`, is the way to load it."""
    return not find_lerobot_folder(path.expanduser()) and load_checkpoint(path).config.policy == "success"
