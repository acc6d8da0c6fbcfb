"""What a run starts from: a new model, one to fine-tune, or its own checkpoint."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from droid_data import Part
from droid_data.errors import UsageError

from droid_policy.checkpoint import Checkpoint, load_checkpoint
from droid_policy.config import TrainConfig
from droid_policy.hardware import Hardware
from droid_policy.recipe import Model, Recipe
from droid_policy.registry import find_recipe
from droid_policy.settings import Scale, flag
from droid_policy.sources import SourceRecord, trained_episodes
from droid_policy.training.split import split_episodes

_INPUTS_AND_OUTPUTS = ("state", "action", "cameras", "history", "horizon", "image_size", "fit")
_FIXED_BY_THE_MODEL = ("policy", "size", "backbone", "text_encoder", *_INPUTS_AND_OUTPUTS)
_FINE_TUNING_RATE = 0.3


@dataclass(frozen=True)
class Plan:
    start: Checkpoint
    """The run's configuration, split and step at its start. A new run's has no weights yet."""
    recipe: Recipe
    model: Model
    training: list[Part]
    held_out: list[Part]
    scale: Scale
    hardware: Hardware


def plan_new(parts: Sequence[Part], config: TrainConfig, hardware: Hardware) -> Plan:
    parent = load_checkpoint(config.init) if config.init else None
    if parent is not None:
        _refuse_changes(config, parent, _FIXED_BY_THE_MODEL, "the model that --init names")
        config = dataclasses.replace(config, **{name: getattr(parent.config, name) for name in _FIXED_BY_THE_MODEL})
    recipe = find_recipe(config.policy)
    for name in recipe.unused_flags:
        if getattr(config, name) is not None:
            raise UsageError(f"{flag(name)} does not apply to --policy {config.policy}")
    sources = []
    splits = split_episodes([recipe.usable(part) for part in parts], config.folds, config.fold)
    for part, (learnt, held) in zip(parts, splits, strict=True):
        dataset = part.dataset
        # After the split, so that runs with and without keep-ranges hold out the same episodes.
        if isinstance(part.keep, Mapping):
            learnt = [episode for episode in learnt if len(part.keep.get(episode, ()))]
        if not learnt:
            raise UsageError(f"{dataset.source} has no episode that the {config.policy} policy can be trained on")
        # What the parent learnt from cannot test its child.
        seen = set(trained_episodes(parent.sources, dataset) if parent else ())
        learnt, held = sorted({*learnt, *seen.intersection(held)}), [each for each in held if each not in seen]
        identity = (dataset.source, dataset.commit, dataset.fingerprint, dataset.profile.to_json())
        sources.append(SourceRecord(*identity, part.weight, learnt, held))
    training, held_out, scale = _divide(parts, sources, hardware)
    torch.manual_seed(config.seed)
    model = parent.model() if parent else recipe.create(config, training, scale)
    defaults = recipe.defaults(model, scale)
    if parent is not None:
        defaults = dataclasses.replace(defaults, learning_rate=_FINE_TUNING_RATE * defaults.learning_rate)
    settings = defaults.resolve(config, recipe.epoch_samples(scale), hardware.world_size)
    start = Checkpoint(config, settings, sources, model.describe(), {}, 0, None)
    return Plan(start, recipe, model, training, held_out, scale, hardware)


def plan_resumed(parts: Sequence[Part], config: TrainConfig, start: Checkpoint, hardware: Hardware) -> Plan:
    _refuse_changes(config, start, list(vars(config)), "the run being resumed")
    same = (part.dataset.has_fingerprint(each.fingerprint) for part, each in zip(parts, start.sources, strict=True))
    if len(parts) != len(start.sources) or not all(same):
        names = ", ".join(
            source.source + f" at commit {source.commit}" * bool(source.commit) for source in start.sources
        )
        raise UsageError(f"the run was started on other data, or the data has changed since; it needs {names}")
    if [part.dataset.profile.to_json() for part in parts] != [source.profile for source in start.sources]:
        raise UsageError("the robot profile differs from the run being resumed; give the same --profile")
    if any(part.weight not in (None, source.weight) for part, source in zip(parts, start.sources, strict=True)):
        raise UsageError("--weights differs from the run being resumed; leave it out")
    training, held_out, scale = _divide(parts, start.sources, hardware)
    return Plan(start, find_recipe(start.config.policy), start.model(), training, held_out, scale, hardware)


def _refuse_changes(config: TrainConfig, checkpoint: Checkpoint, names: Sequence[str], what: str) -> None:
    """A flag may be left out or repeated."""
    unset = vars(TrainConfig())
    before = vars(checkpoint.config) | vars(checkpoint.settings) | {"fit": checkpoint.config.image_fit}
    for name in names:
        if getattr(config, name) not in (unset[name], before[name]):
            had = "the default" if before[name] is None else before[name]
            raise UsageError(f"{flag(name)} cannot be changed: {what} has {had}; leave the flag out")


def _divide(
    parts: Sequence[Part], sources: Sequence[SourceRecord], hardware: Hardware
) -> tuple[list[Part], list[Part], Scale]:
    pairs = list(zip(parts, sources, strict=True))
    training = [dataclasses.replace(part, episodes=source.training, weight=source.weight) for part, source in pairs]
    held_out = [dataclasses.replace(part, episodes=source.held_out, weight=source.weight) for part, source in pairs]
    lengths = [part.dataset.episodes.length[part.dataset.episodes.rows_of(part.episodes)] for part in training]
    scale = Scale(sum(map(len, lengths)), int(sum(each.sum() for each in lengths)), hardware.device.type != "cpu")
    return training, [part for part in held_out if part.episodes], scale
