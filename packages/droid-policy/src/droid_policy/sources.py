"""The data that a run was trained on, and the data that it may be judged on. It needs no torch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from droid_data import Dataset, Part, Profile, open_dataset
from droid_data.errors import DataError, UsageError


@dataclass(frozen=True)
class SourceRecord:
    """One dataset of a run, and how its episodes were split."""

    source: str
    commit: str | None
    fingerprint: str
    profile: dict[str, Any]
    weight: float | None
    training: list[int]
    held_out: list[int]

    def open(self) -> Dataset:
        """The dataset as it was in training: at the same commit, or an error if its episodes have changed."""
        source = f"{self.source.partition('@')[0]}@{self.commit}" if self.commit else self.source
        dataset = open_dataset(source, profile=Profile.from_json(self.profile))
        if not dataset.has_fingerprint(self.fingerprint):
            raise UsageError(f"{self.source} has changed since training, so the run's split no longer describes it")
        return dataset


def trained_episodes(sources: Sequence[SourceRecord], dataset: Dataset) -> list[int]:
    """The episodes of `dataset` that a run with these sources learnt from."""
    same = [source for source in sources if dataset.has_fingerprint(source.fingerprint)]
    return sorted({each for source in same for each in source.training})


def held_out_parts(sources: Sequence[SourceRecord]) -> list[Part]:
    try:
        parts = [Part(source.open(), episodes=source.held_out) for source in sources if source.held_out]
    except DataError as error:
        raise UsageError(f"cannot read the held-out episodes; name other data with --data. {error}") from error
    if not parts:
        raise UsageError("the run held out no episode; name data to evaluate on with --data")
    return parts


def open_for_policy(policy: Any, source: str, profile: os.PathLike[str] | None = None) -> Dataset:
    """Other data for a policy or its bundle. Data that declares no conventions is taken to have the policy's."""
    dataset = open_dataset(source, profile=profile)
    policy.check_dataset(dataset)
    if not dataset.num_frames:
        raise UsageError(f"{dataset.source} has no frame to evaluate on")
    undeclared = dataset.profile.name == "generic" != policy.profile.name
    return open_dataset(source, profile=policy.profile) if undeclared else dataset
