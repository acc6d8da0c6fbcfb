"""What counts as a large move for each dimension, and which commands go with which states.

Motion checks measure in "reaches": one radian of a joint, or half a metre of the hand. Where the profile gives no
unit, the reach is estimated from the first episodes.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from droid_data import Profile

from droid_analytics.arrays import steps
from droid_analytics.roles import Channel, Roles

SAMPLE_EPISODES = 100
_REACH = {"rad": 1.0, "deg": math.degrees(1.0), "m": 0.5, "cm": 50.0, "mm": 500.0}
_FAST_STEP = 0.06
"""The 99th percentile of a joint's step on real DROID episodes, in reaches."""
_FEW_VALUES = 4
_FOLLOWS = 0.8


@dataclass(frozen=True)
class Pair:
    """A command and the state that should follow it."""

    command: Channel
    state: Channel
    step: np.ndarray | None = None
    """For a velocity command: the state's change in a frame for one unit of each dimension."""


@dataclass(frozen=True)
class Calibration:
    channels: dict[str, Channel]
    """Those of the roles that are read, with any undeclared angle that is seen to wrap marked as such."""
    reach: dict[str, np.ndarray]
    """For each position channel. Infinite for a dimension that is a switch and so may jump."""
    pairs: list[Pair]


def calibrate(roles: Roles, profile: Profile, columns: Mapping[str, Sequence[np.ndarray]]) -> Calibration:
    """`columns` holds the finite values of some episodes, for each channel that is read."""
    channels = {key: _with_seen_wraps(roles.channels[key], episodes) for key, episodes in columns.items()}
    sample = {key: [channels[key].select(values) for values in episodes] for key, episodes in columns.items()}
    reach = {key: _reach(each, sample[key]) for key, each in channels.items() if each.is_position}
    pairs = []
    for command in (each for each in channels.values() if each.is_action):
        signal = profile.signal(command.key)
        state = channels.get(signal.target_of or signal.rate_of or (roles.arm.key if roles.arm else ""))
        if state is None or state.key not in reach or len(state.dimensions) != len(command.dimensions):
            continue
        if signal.rate_of:
            step = np.array(signal.step)[list(command.dimensions)] if signal.step else np.ones(len(command.dimensions))
            pairs.append(Pair(command, state, step))
        elif signal.target_of or (command.kind == "unknown" and _follows(sample[command.key], sample[state.key])):
            pairs.append(Pair(command, state))
    # Position targets first: their lag is the one that users know, and the one reported.
    return Calibration(channels, reach, sorted(pairs, key=lambda pair: pair.step is not None))


def _with_seen_wraps(channel: Channel, episodes: Sequence[np.ndarray]) -> Channel:
    if channel.kind != "unknown" or channel.wraps or not episodes:
        return channel
    signals = [channel.select(values) for values in episodes]
    moves, spans = np.abs(np.concatenate([steps(each) for each in signals])), np.ptp(np.concatenate(signals), axis=0)
    for period in (2 * math.pi, 360.0):
        whole, partial = moves > 0.95 * period, (moves > 0.25 * period) & (moves < 0.75 * period)
        if len(wraps := (whole.any(axis=0) & ~partial.any(axis=0) & (spans < 1.001 * period)).nonzero()[0]):
            return dataclasses.replace(channel, wraps=tuple(wraps.tolist()), period=period)
    return channel


def _reach(channel: Channel, episodes: Sequence[np.ndarray]) -> np.ndarray:
    known = np.array([_REACH.get(unit, np.nan) for unit in channel.units])
    moves = [np.abs(steps(signal)) for signal in episodes if len(signal) > 1]
    if not np.isnan(known).any() or not moves:
        return np.where(np.isnan(known), np.inf, known)
    values = np.concatenate(episodes)
    low, high = np.percentile(values, [1, 99], axis=0)
    half = (high - low) / 2
    # A dimension that barely moves is judged by the others, and a noisy one by its noise.
    estimate = np.maximum(
        np.maximum(half, np.percentile(half, 75)), np.percentile(np.concatenate(moves), 99, axis=0) / _FAST_STEP
    )
    switches = np.array([len(np.unique(column)) <= _FEW_VALUES for column in values.T])
    return np.where(np.isnan(known), np.where(switches | (estimate == 0), np.inf, estimate), known)


def _follows(commands: Sequence[np.ndarray], states: Sequence[np.ndarray]) -> bool:
    """Whether most dimensions of an undeclared action are seen to trace those of the state."""
    if not commands or [len(each) for each in commands] != [len(each) for each in states]:
        return False
    command, state = (np.concatenate(each) - np.concatenate(each).mean(axis=0) for each in (commands, states))
    energy = np.sqrt(np.square(command).sum(axis=0) * np.square(state).sum(axis=0))
    moving = energy > 0
    return bool(moving.any() and np.median((command * state).sum(axis=0)[moving] / energy[moving]) > _FOLLOWS)
