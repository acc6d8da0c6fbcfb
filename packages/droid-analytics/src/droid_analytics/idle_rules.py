"""The idle filter that suits a dataset, as a rule that the stream applies to each data file as it arrives."""

from dataclasses import dataclass

import numpy as np
from droid_data import Dataset, Episode, KeepRule

from droid_analytics.arrays import Ranges, steps
from droid_analytics.idle import moving_ranges, openpi_keep_ranges
from droid_analytics.roles import Channel, Gripper, closures, declared_spans, find_roles

_STILL_SHARE = 0.005
"""A dimension is still while it stays within this share of its range."""
_NOISE_SHARE = 0.02


def idle_rule(dataset: Dataset) -> KeepRule | None:
    """openpi's rule where the profile names its signal, else pauses of the state and the action together.

    None for a dataset with no state: a constant action alone may be a steady velocity.
    """
    profile, roles = dataset.profile, find_roles(dataset)
    grippers = tuple(each.key for each in roles.grippers)
    if profile.idle_signal:
        keys = tuple(dict.fromkeys((profile.idle_signal, *grippers)))
        return KeepRule("openpi's idle rule", keys, _OpenpiRule(profile.idle_signal, roles.grippers))
    if roles.arm is None:
        return None
    watched = dict.fromkeys((roles.arm.key, *profile.default_state, *(profile.default_action or profile.actions)))
    channels = [roles.channels[key] for key in watched if key in roles.channels]
    channels = [each for each in channels if each.is_position or each.is_action]
    spans = [declared_spans(dataset, each.key)[list(each.dimensions)] for each in channels]
    keys = tuple(dict.fromkeys((*(each.key for each in channels), *grippers)))
    return KeepRule("pauses of half a second", keys, _PauseRule(channels, spans, roles.grippers, dataset.fps))


@dataclass(frozen=True)
class _OpenpiRule:
    key: str
    grippers: tuple[Gripper, ...]

    def __call__(self, episode: Episode | dict[str, np.ndarray]) -> Ranges:
        return openpi_keep_ranges(episode[self.key], closures(self.grippers, episode))


@dataclass(frozen=True)
class _PauseRule:
    channels: list[Channel]
    spans: list[np.ndarray]
    grippers: tuple[Gripper, ...]
    fps: float

    def __call__(self, episode: Episode | dict[str, np.ndarray]) -> Ranges:
        signals = [channel.select(episode[channel.key]) for channel in self.channels]
        tolerances = []
        for signal, span in zip(signals, self.spans, strict=True):
            # The dataset's range excuses the noise of a joint that this episode does not use. It is capped by the
            # episode's widest motion, so that stale statistics cannot make real motion look still.
            own = signal.max(axis=0) - signal.min(axis=0)
            tolerance = _STILL_SHARE * np.maximum(own, np.minimum(span, own.max()))
            # A tiny dimension that changes as much in a frame as in the whole episode holds nothing but noise.
            noise = (own < _NOISE_SHARE * own.max()) & (
                np.square(steps(signal)).sum(axis=0) > len(signal) * signal.var(axis=0)
            )
            tolerances.append(np.where(noise, own, tolerance))
        return moving_ranges(np.hstack(signals), self.fps, np.concatenate(tolerances), closures(self.grippers, episode))
