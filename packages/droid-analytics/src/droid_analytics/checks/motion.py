"""Faults in one episode's motion. Thresholds are in reaches: radians of a joint, or half-metres of the hand."""

import numpy as np

from droid_analytics.arrays import norms, steps, true_ranges
from droid_analytics.calibration import Calibration
from droid_analytics.recording import Recording
from droid_analytics.roles import Channel
from droid_analytics.spectra import find_oscillations

_STATE_LEAP = 0.1
"""A measured step this much longer than those around it is beyond any arm."""
_SKIP, _SKIP_RATIO = 0.02, 2.5
"""So is a shorter one that is several times its neighbours: frames went missing there."""
_COMMAND_SPIKE, _COMMAND_LEAP = 0.2, 0.5
"""Commands are rougher: a target snaps back by up to 0.2 rad when a DROID operator lets go."""
_STATE_SWING, _COMMAND_SWING = 0.012, 0.02
_FROZEN_SECONDS, _LONG_STALL_SECONDS = 0.6, 1.75
_COMMANDED_TRAVEL = 0.02


def check_motion(recording: Recording, calibration: Calibration, fps: float) -> None:
    for key, moves in recording.moves.items():
        channel, reach = calibration.channels[key], calibration.reach[key]
        if len(moves) < 4:
            continue
        bend = np.abs(steps(moves)).max()  # no fault can be present unless the velocity changes abruptly
        if bend > _SKIP:
            _check_jumps(recording, channel, moves, fps)
        swing = _COMMAND_SWING if channel.is_action else _STATE_SWING
        if bend > swing * min(1.0, (15 / fps) ** 2):
            _check_oscillation(recording, channel, reach, swing, fps)


def _check_jumps(recording: Recording, channel: Channel, moves: np.ndarray, fps: float) -> None:
    slack = max(1.0, 15 / fps)  # at a low rate, honest steps differ more
    size = norms(moves)
    around = np.concatenate([size[1::-1], size, size[:-3:-1]])
    around[:2], around[-2:] = size[2], size[-3]
    # A spike is two long steps, so the longer of the two adjacent ones is no measure of the motion around it.
    usual = np.maximum(np.maximum(around[:-4], around[4:]), np.minimum(around[1:-3], around[3:-1]))
    if channel.is_action:
        jumps = size - usual > _COMMAND_LEAP * slack
        out_and_back = (moves[1:] * moves[:-1]).min(axis=1) < -((_COMMAND_SPIKE * slack) ** 2)
        jumps[1:] |= out_and_back
        jumps[:-1] |= out_and_back
    else:
        jumps = (size - usual > _STATE_LEAP * slack) | (size - _SKIP_RATIO * usual > _SKIP * slack)
    if not jumps.any():
        return
    ranges = true_ranges(jumps)
    start, stop = max(ranges, key=lambda each: size[each[0] : each[1]].max())
    worst = start + int(size[start:stop].argmax())
    dimension = int(np.abs(moves[worst]).argmax())
    change = abs(np.diff(recording.signals[channel.key][worst : worst + 2, dimension])[0])
    reason = f"{channel.name(dimension)} jumps by {channel.amount(change, dimension)} in one frame"
    reason += f" (the largest of {len(ranges)} jumps)" if len(ranges) > 1 else ""
    recording.report("warning", "jump", reason, (start, stop + 1), channel.key)


def _check_oscillation(recording: Recording, channel: Channel, reach: np.ndarray, swing: float, fps: float) -> None:
    for worst in find_oscillations(recording.scaled[channel.key], fps, swing, limit=1):
        amplitude = channel.amount(worst.amplitude * reach[worst.dimension], worst.dimension)
        reason = (
            f"{channel.name(worst.dimension)} oscillates at {worst.frequency:.1f} Hz, by about {amplitude} each way"
        )
        recording.report("warning", "oscillation", reason, (worst.start, worst.stop), channel.key)


def check_frozen(recording: Recording, calibration: Calibration, key: str, fps: float) -> None:
    """A state that repeats exactly while the arm is told to move.

    If it then leaps, the arm moved and the readings were lost. If not, the arm really stood still, which for a
    moment is no fault of the recording.
    """
    if key not in recording.moves:
        return
    size = norms(recording.moves[key])
    for start, stop in true_ranges(size == 0, max(3, round(_FROZEN_SECONDS * fps))):
        # The state answers late, so the command's last quarter second is no evidence.
        if _commanded_travel(recording, calibration, start, stop - round(fps / 4)) < _COMMANDED_TRAVEL:
            continue
        seconds = (stop - start + 1) / fps
        leaps = stop < len(size) and size[stop] > _SKIP + _SKIP_RATIO * size[stop + 1 : stop + 3].max(initial=0)
        reason = f"{key} does not change for {seconds:.1f} s while the command moves" + ", and then leaps" * bool(leaps)
        if leaps or seconds >= _LONG_STALL_SECONDS:
            recording.report("warning", "frozen_state", reason, (start, stop + 1), key)
        else:
            recording.report("info", "stall", reason, (start, stop + 1), key)


def _commanded_travel(recording: Recording, calibration: Calibration, start: int, stop: int) -> float:
    travels = [0.0]
    for key, scaled in recording.scaled.items():
        if calibration.channels[key].is_action:
            travels.append(np.ptp(scaled[start:stop], axis=0).max())
    for pair in calibration.pairs:
        if pair.step is not None and pair.command.key in recording.signals:
            # A velocity is an offset from the measured state, so it does not add up while the arm stands.
            offset = recording.signals[pair.command.key][start:stop] * pair.step / calibration.reach[pair.state.key]
            travels.append(np.abs(offset.mean(axis=0)).max())
    return max(travels)
