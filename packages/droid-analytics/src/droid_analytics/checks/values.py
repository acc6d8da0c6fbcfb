"""The values of each dimension over the whole dataset: dead, saturated, out of range, wild or drifting."""

from collections.abc import Iterator

import numpy as np
from droid_data.statistics import Statistics

from droid_analytics.arrays import true_ranges
from droid_analytics.findings import Finding
from droid_analytics.recording import Recording, Recordings
from droid_analytics.roles import dimension_labels

_BLOCK_FRAMES = 8192
_SATURATED_SHARE, _SATURATION_ENTRY = 0.3, 0.005
_WILD_SPREADS = 10
_SHIFT_DEVIATIONS = 2.0
_MANY_EPISODES = 10


class ValueCheck:
    """Keeps each feature's statistics, and each episode's extremes."""

    def __init__(self, recordings: Recordings, keys: list[str]) -> None:
        self._dataset, self._calibration = recordings.dataset, recordings.calibration
        sizes = {key: self._dataset.features[key].size for key in keys}
        self._statistics = {key: Statistics(size) for key, size in sizes.items()}
        self._pending: dict[str, list[tuple[int, np.ndarray]]] = {key: [] for key in keys}
        self._pending_frames = 0
        shapes = {key: (self._dataset.num_episodes, size) for key, size in sizes.items()}
        self._low = {key: np.full(shape, np.nan, np.float32) for key, shape in shapes.items()}
        self._high = {key: np.full(shape, np.nan, np.float32) for key, shape in shapes.items()}
        self._findings: list[Finding] = []

    def add(self, recording: Recording) -> None:
        for key, pending in self._pending.items():
            if key in recording.columns:
                pending.append((recording.episode.row, recording.columns[key].reshape(recording.length, -1)))
        self._pending_frames += recording.length
        if self._pending_frames >= _BLOCK_FRAMES:
            self._flush()

    def statistics(self) -> dict[str, Statistics]:
        self._flush()
        return {key: statistics for key, statistics in self._statistics.items() if statistics.count}

    def finish(self) -> list[Finding]:
        findings: list[Finding] = []
        for key, statistics in self.statistics().items():
            q01, q05, q95, q99 = statistics.quantiles([0.01, 0.05, 0.95, 0.99])
            findings += self._out_of_range(key)
            findings += self._dead(key, statistics, q05, q95)
            findings += self._wild(key, q01, q99)
            findings += self._shifted(key, statistics)
        return self._findings + findings

    def _flush(self) -> None:
        """Many episodes at once, since a NumPy call costs more than one episode's arithmetic."""
        for key, pending in self._pending.items():
            if not pending:
                continue
            rows, lengths = [row for row, _ in pending], np.array([len(values) for _, values in pending])
            block, starts = (
                np.ascontiguousarray(np.concatenate([values for _, values in pending]).T),
                lengths.cumsum() - lengths,
            )
            self._statistics[key].add(block.T)
            low, high = np.minimum.reduceat(block, starts, axis=1), np.maximum.reduceat(block, starts, axis=1)
            with np.errstate(over="ignore"):
                self._low[key][rows], self._high[key][rows] = (
                    np.where(np.isfinite(each), each, np.nan).T for each in (low, high)
                )
            for extreme in (low, high) if key in self._calibration.channels else ():
                pinned = np.add.reduceat(block == extreme.repeat(lengths, axis=1), starts, axis=1, dtype=np.int32)
                suspects = (pinned > _SATURATED_SHARE * lengths) & (lengths - pinned >= 5) & (extreme != 0)
                for dimension, at in zip(*suspects.nonzero(), strict=True):
                    self._check_saturation(key, rows[at], pending[at][1], int(dimension), extreme[dimension, at])
            pending.clear()
        self._pending_frames = 0

    def _check_saturation(self, key: str, row: int, values: np.ndarray, dimension: int, level: float) -> None:
        """Clipping, unlike coming to rest, is entered at speed while the other dimensions carry on."""
        channel = self._calibration.channels[key]
        if dimension not in channel.dimensions:
            return
        place, pinned = channel.dimensions.index(dimension), values[:, dimension] == level
        reach = self._calibration.reach[key][place] if key in self._calibration.reach else 1.0
        moves = np.diff(values.astype(np.float64), axis=0)
        # The step onto the limit is cut short by it, so those on either side count too.
        edges = np.abs(moves[np.convolve(pinned[1:] != pinned[:-1], [1, 1, 1], "same") > 0, dimension])
        others_move = moves[pinned[1:] & pinned[:-1]][:, list(channel.dimensions)].any(axis=1)
        if edges.max(initial=0) / reach > _SATURATION_ENTRY and others_move.sum() > _SATURATED_SHARE * len(values):
            reason = (
                f"{channel.name(place)} is pinned at {channel.amount(level, place)} in {pinned.mean():.0%} of frames"
            )
            longest = max(true_ranges(pinned), key=lambda each: each[1] - each[0])
            self._findings.append(self._finding("saturated", reason, key, row, longest))

    def _out_of_range(self, key: str) -> Iterator[Finding]:
        signal = self._dataset.profile.signal(key)
        if not (signal.low and signal.high):
            return
        low, high = np.array(signal.low), np.array(signal.high)
        beyond = np.maximum(low - self._low[key], self._high[key] - high)
        for row in (beyond > 0.01 * (high - low)).any(axis=1).nonzero()[0]:
            at = int(np.nanargmax(beyond[row]))
            reason = f"{self._name(key, at)} passes its limits of {low[at]:g} to {high[at]:g} by {beyond[row, at]:.3g}"
            yield self._finding("out_of_range", reason, key, row)

    def _dead(self, key: str, statistics: Statistics, q05: np.ndarray, q95: np.ndarray) -> Iterator[Finding]:
        channel, spans = self._calibration.channels.get(key), self._high[key] - self._low[key]
        for at in range(len(q05)):
            on_arm = channel is not None and at in channel.dimensions
            if statistics.min[at] == statistics.max[at]:
                yield Finding(
                    "warning", "dead_dimension", f"{self._name(key, at)} is always {q05[at]:.4g}", feature=key
                )
            elif on_arm and q05[at] == q95[at]:
                reason = f"{self._name(key, at)} is stuck at {q05[at]:.4g} in 90% of frames or more"
                yield Finding("warning", "dead_dimension", reason, feature=key)
            else:
                # Still for a whole episode in which the rest moves, though it moves in nearly every other.
                still, seen = spans[:, at] == 0, np.count_nonzero(~np.isnan(spans[:, at]))
                rest_moves = (spans > statistics.std / 2).any(axis=1)
                if on_arm and seen >= _MANY_EPISODES and still.sum() <= 0.2 * seen:
                    for row in (still & rest_moves).nonzero()[0]:
                        yield self._finding("dead_dimension", f"{self._name(key, at)} never changes", key, row)
                elif not on_arm and 0 < still.sum() >= 0.5 * seen:
                    reason = f"{self._name(key, at)} never moves in {still.sum():,} of {seen:,} episodes"
                    yield Finding("info", "inert_gripper", reason, feature=key)

    def _wild(self, key: str, q01: np.ndarray, q99: np.ndarray) -> Iterator[Finding]:
        spread = np.maximum(q99 - q01, np.nanmean(q99 - q01) if np.isfinite(q01).any() else 0)
        beyond = np.maximum(q01 - self._low[key], self._high[key] - q99) / np.where(spread > 0, spread, np.inf)
        for row in (beyond > _WILD_SPREADS).any(axis=1).nonzero()[0]:
            at = int(np.nanargmax(beyond[row]))
            value = max(self._low[key][row, at], self._high[key][row, at], key=lambda each: abs(each - q01[at]))
            reason = f"{self._name(key, at)} reaches {value:.4g}; 98% of frames lie from {q01[at]:.3g} to {q99[at]:.3g}"
            yield self._finding("outlier", reason, key, row)

    def _shifted(self, key: str, statistics: Statistics) -> Iterator[Finding]:
        middles = (self._low[key] + self._high[key]) / 2
        middles = middles[~np.isnan(middles).any(axis=1)]
        if (quarter := len(middles) // 4) < _MANY_EPISODES / 2:
            return
        early, late = np.median(middles[:quarter], axis=0), np.median(middles[-quarter:], axis=0)
        shifts = np.abs(late - early) / np.where(statistics.std > 0, statistics.std, np.inf)
        if shifts[at := int(shifts.argmax())] > _SHIFT_DEVIATIONS:
            reason = f"{self._name(key, at)} centres on {early[at]:.3g} in the first quarter of the episodes"
            yield Finding("info", "distribution_shift", f"{reason} and on {late[at]:.3g} in the last", feature=key)

    def _name(self, key: str, dimension: int) -> str:
        labels = dimension_labels(self._dataset, key)
        return key if len(labels) == 1 else f"{labels[dimension]} of {key}"

    def _finding(self, check: str, reason: str, key: str, row: int, frames: tuple[int, int] | None = None) -> Finding:
        table = self._dataset.episodes
        return Finding("warning", check, reason, int(table.index[row]), frames or (0, int(table.length[row])), key)
