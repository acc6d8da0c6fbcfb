"""What the classifier reads, and which episodes it learns from and is calibrated on."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from droid_data import Part
from droid_data.errors import UsageError

from droid_policy.chunking.choices import (
    check_keys,
    checked_image_size,
    choose_cameras,
    numeric_features,
)
from droid_policy.chunking.coding import StateFeatures
from droid_policy.chunking.spec import PolicySpec
from droid_policy.config import TrainConfig
from droid_policy.layers.text_encoder import DEFAULT_TEXT_ENCODER, TextEncoder
from droid_policy.recipe import Batch, Recipe
from droid_policy.settings import Scale, Settings
from droid_policy.success.calibration import fit_calibration
from droid_policy.success.model import SuccessModel
from droid_policy.success.outcomes import Facts, Shortcuts, outcome_of
from droid_policy.success.samples import EpisodeBatches, EpisodeSamples, collate, read_states
from droid_policy.training.split import split_episodes

_IMAGE_SIZE = (64, 64)
_CALIBRATION_FOLDS = 5
_STATISTICS_EPISODES, _VALIDATION_EPISODES, _CALIBRATION_EPISODES = 256, 256, 2000


class SuccessRecipe(Recipe):
    unused_flags = ("action", "history", "horizon", "size", "backbone", "state_dropout")

    def epoch_samples(self, scale: Scale) -> int:
        return scale.episodes - scale.episodes // _CALIBRATION_FOLDS

    def create(self, config: TrainConfig, parts: Sequence[Part], scale: Scale) -> SuccessModel:
        facts, succeeded = Facts.of(parts), _outcomes(parts)
        if succeeded.all() or not succeeded.any():
            raise UsageError("--policy success needs both successes and failures: name a source of each")
        # On DROID only successes have text, so there it would be the label.
        checkable = bool(facts.has_text.all()) and len({task for part in parts for task in _tasks(part)}) > 1
        spec = _choose_spec(parts[0], config, checkable)
        if config.text_encoder and not (checkable and spec.cameras):
            raise UsageError(
                "text is read only with --cameras, and where every episode has one of several instructions"
            )
        for part in parts:
            spec.check_dataset(part.dataset)
        encoder = TextEncoder.fetch(config.text_encoder or DEFAULT_TEXT_ENCODER) if checkable and spec.cameras else None
        description = {
            "spec": spec.to_plain(),
            "statistics": _statistics(spec, parts),
            "shortcuts": vars(Shortcuts.fit(facts, succeeded)),
            "text_encoder": encoder and encoder.describe(),
        }
        return SuccessModel(description, encoder)

    def rebuild(self, description: Mapping[str, Any]) -> SuccessModel:
        return SuccessModel(description)

    def defaults(self, model: SuccessModel, scale: Scale) -> Settings:
        return Settings(
            epochs=20,
            sample_range=(5_000, 2_000_000),
            batch_size=64,
            learning_rate=2e-3,
            weight_decay=0.1,
            crop=0.04,
            state_noise=0.5,
        )

    def batches(self, model: SuccessModel, parts: Sequence[Part], **options: Any) -> EpisodeBatches:
        if any(part.weight is not None for part in parts):
            raise UsageError("--weights does not apply to --policy success: it would spoil the calibration")
        if model.reads_text:
            model.text_encoder.expect(parts)
        return EpisodeBatches(_samples(model, _divide(parts)[0], options.pop("memory_gb")), **options)

    def validation(self, model: SuccessModel, parts: Sequence[Part], **options: Any) -> list[Batch]:
        samples = _samples(model, _thinned(parts, _VALIDATION_EPISODES), options["memory_gb"])
        order = np.random.default_rng(0).permutation(len(samples))
        return [samples.batch(each.tolist()) for each in np.array_split(order, -(-len(order) // options["batch_size"]))]

    def finish(self, model: SuccessModel, parts: Sequence[Part]) -> None:
        if not (aside := _thinned(_divide(parts)[1], _CALIBRATION_EPISODES)):
            return
        model.eval()
        with torch.no_grad():
            evidence = [model.evidence(model.input_tensors(each)) for each in _samples(model, aside, 0).in_order(64)]
        weights, bias = fit_calibration(torch.cat(evidence).cpu(), torch.from_numpy(_outcomes(aside)))
        model.weights.copy_(weights)
        model.bias.copy_(bias)


def _choose_spec(part: Part, config: TrainConfig, checkable: bool) -> PolicySpec:
    dataset, profile = part.dataset, part.dataset.profile
    states = profile.default_state if config.state is None else config.state
    check_keys("state", states, numeric_features(dataset))
    # Only the cameras can show that a smooth trajectory did the wrong task.
    default_cameras = profile.default_cameras if checkable or not states else ()
    cameras = choose_cameras(dataset, default_cameras if config.cameras is None else config.cameras)
    if not states and not cameras:
        raise UsageError("the classifier would have no input: give --state or --cameras a key")
    sizes = {key: dataset.features[key].size for key in states}
    views = {key: choices[:1] for key, choices in cameras.items()}
    image_size = checked_image_size(config.image_size or _IMAGE_SIZE)
    return PolicySpec(profile, dataset.fps, states, (), sizes, views, 1, 1, image_size, config.image_fit)


def _statistics(spec: PolicySpec, parts: Sequence[Part]) -> dict[str, list[float]]:
    if not spec.states:
        return {"mean": [], "std": []}
    scans = [part.dataset.scan(spec.states, part.episodes) for part in _thinned(parts, _STATISTICS_EPISODES)]
    batch = collate([read_states(spec, episode) for scan in scans for episode in scan])
    features = StateFeatures(spec)({key: torch.from_numpy(batch[key]).flatten(0, 1)[:, None] for key in spec.states})
    std = features.std(0, correction=0)
    return {"mean": features.mean(0).tolist(), "std": torch.where(std > 1e-5, std, 1).tolist()}


def _samples(model: SuccessModel, parts: Sequence[Part], memory_gb: float) -> EpisodeSamples:
    for part in parts:
        model.spec.check_dataset(part.dataset)
    offsets = model.shortcuts.offsets(Facts.of(parts))
    return EpisodeSamples(model.spec, parts, memory_gb, succeeded=_outcomes(parts), offset=offsets)


def _outcomes(parts: Sequence[Part]) -> np.ndarray:
    outcomes = [outcome_of(part.dataset) for part in parts]
    if None in outcomes:
        source = parts[outcomes.index(None)].dataset.source
        raise UsageError(f"the name of {source} must hold either 'success' or 'failure', to say which its episodes are")
    return np.repeat(np.array(outcomes), [len(_episodes(part)) for part in parts])


def _divide(parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    """The episodes to learn from, and those set aside for calibration."""
    learnt, aside = zip(*split_episodes(parts, _CALIBRATION_FOLDS, 0), strict=True)
    return _with_episodes(parts, learnt), _with_episodes(parts, aside)


def _thinned(parts: Sequence[Part], count: int) -> list[Part]:
    """About `count` episodes at most, with the outcomes in the same proportion."""
    sizes = [len(_episodes(part)) for part in parts]
    wanted = [min(size, -(-count * size // sum(sizes))) for size in sizes]
    chosen = [part.dataset.sample_episodes(n, 0, part.episodes) for part, n in zip(parts, wanted, strict=True)]
    return _with_episodes(parts, chosen)


def _with_episodes(parts: Sequence[Part], episodes: Sequence[list[int]]) -> list[Part]:
    return [
        dataclasses.replace(part, episodes=sorted(each)) for part, each in zip(parts, episodes, strict=True) if each
    ]


def _episodes(part: Part) -> np.ndarray:
    return part.dataset.episodes.rows_of(part.episodes)


def _tasks(part: Part) -> list[str]:
    return [task for row in _episodes(part) for task in part.dataset.episodes.tasks[row]]


RECIPE = SuccessRecipe()
