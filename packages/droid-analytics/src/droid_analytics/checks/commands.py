"""Whether the state follows the command: copies, shifts in time, and mismatched units."""

import math
from dataclasses import dataclass

import numpy as np

from droid_analytics.calibration import Calibration, Pair
from droid_analytics.findings import Finding
from droid_analytics.recording import Recording
from droid_analytics.tracking import command_lag, tracking_error

_MIN_CORRELATION = 0.5
_MIN_TRAVEL = 0.05
_MAX_LAG_SECONDS, _MAX_LAG_SPREAD_SECONDS = 0.6, 0.3
_MAX_ERROR = 0.25
"""In reaches; the worst real DROID episode measured has 0.08."""
_COPY = 1e-6


@dataclass(frozen=True)
class Following:
    """How one episode's state followed one command."""

    lag_seconds: float
    """NaN where the two do not match at any lag."""
    error: float
    """The root-mean-square distance from target to state at that lag, in the state's unit (for a pose, of xyz)."""


class CommandCheck:
    def __init__(self, calibration: Calibration, fps: float) -> None:
        self._calibration, self._fps = calibration, fps
        self._lags: dict[str, list[tuple[int, int, float]]] = {pair.command.key: [] for pair in calibration.pairs}
        self._next_state: dict[str, int] = dict.fromkeys(self._lags, 0)

    def add(self, recording: Recording) -> Following:
        """Returns the figures of the first pair."""
        results = [self._follow(recording, pair) for pair in self._calibration.pairs]
        return results[0] if results else Following(math.nan, math.nan)

    def _follow(self, recording: Recording, pair: Pair) -> Following:
        key, reach = pair.command.key, self._calibration.reach[pair.state.key]
        command, state = recording.signals.get(key), recording.scaled.get(pair.state.key)
        if command is None or state is None or len(state) < 4 or (state.max(0) - state.min(0)).max() < _MIN_TRAVEL:
            return Following(math.nan, math.nan)
        is_velocity = pair.step is not None
        lag = command_lag(
            command * ((pair.step if is_velocity else 1) / reach), state, self._fps, is_velocity=is_velocity
        )
        trusted = lag.correlation >= _MIN_CORRELATION
        if trusted:
            self._lags[key].append((recording.episode.index, recording.length, lag.seconds))
        if is_velocity:
            return Following(lag.seconds if trusted else math.nan, math.nan)
        shift = round(lag.frames) if trusted else 0
        measured = recording.signals[pair.state.key]
        errors = tracking_error(command, measured, shift, wraps=pair.state.wraps, period=pair.state.period)
        worst = int((errors / reach).argmax())
        if errors[worst] / reach[worst] > _MAX_ERROR:
            distance = pair.state.amount(errors[worst], worst)
            reason = f"{pair.command.name(worst)} stays {distance} from the state: check its units and zero"
            recording.report("warning", "tracking", reason, key=key)
        elif errors[worst] / reach[worst] < _COPY and shift == 1:
            self._next_state[key] += 1
        elif errors[worst] / reach[worst] < _COPY and shift <= 0:
            reason = f"{key} is a copy of {pair.state.key}, so a policy learns to stand still"
            recording.report("error", "action_copies_state", reason, key=key)
        distance_errors = errors[:3] if pair.state.kind == "cartesian_position" else errors
        return Following(lag.seconds if trusted else math.nan, math.sqrt(distance_errors @ distance_errors))

    def finish(self) -> list[Finding]:
        findings = []
        for key, lags in self._lags.items():
            usual = float(np.median([seconds for *_, seconds in lags])) if lags else 0.0
            # Where most episodes are shifted, the rest are not odd for being right.
            spread = _MAX_LAG_SPREAD_SECONDS if self._plausible(usual) else math.inf
            for episode, length, seconds in lags:
                if not self._plausible(seconds) or abs(seconds - usual) > spread:
                    order = "follows" if seconds > 0 else "comes before"
                    reason = f"the state {order} {key} by {abs(seconds) * self._fps:.0f} frames"
                    reason += f" (the median lag is {usual * self._fps:.1f}): the actions look shifted in time"
                    findings.append(Finding("warning", "lag", reason, episode, (0, length), key))
            if count := self._next_state[key]:
                reason = f"{key} is the next frame's state in {count:,} episodes, not a recorded command"
                findings.append(Finding("info", "action_is_next_state", reason, feature=key))
        return findings

    def _plausible(self, seconds: float) -> bool:
        return -1.5 / self._fps < seconds < max(_MAX_LAG_SECONDS, 3 / self._fps)
