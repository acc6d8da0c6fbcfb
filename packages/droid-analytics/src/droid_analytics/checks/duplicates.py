"""Episodes that repeat one another, told by a sketch of the arm's path."""

from collections.abc import Iterator

import numpy as np

from droid_analytics.findings import Finding
from droid_analytics.recording import Recording, Recordings

SKETCH_FRAMES = 16
MIN_TRAVEL = 0.05
_SAME, _ALIKE = 0.005, 0.03
"""In reaches."""
_NEIGHBOURS = 8


def sketch_positions(length: int) -> np.ndarray:
    return np.arange(SKETCH_FRAMES) * (length - 1) // (SKETCH_FRAMES - 1)


class DuplicateCheck:
    def __init__(self, recordings: Recordings) -> None:
        self._table, arm = recordings.dataset.episodes, recordings.roles.arm
        self._key = arm.key if arm else next(iter(recordings.calibration.reach), "")
        size = len(recordings.calibration.reach.get(self._key, [0]))
        self.sketches = np.full((len(self._table), SKETCH_FRAMES, size), np.nan, np.float32)
        """The arm at evenly spaced frames of each episode, in reaches; NaN where unknown."""

    def add(self, recording: Recording) -> None:
        if self._key in recording.scaled:
            self.sketches[recording.episode.row] = recording.scaled[self._key][sketch_positions(recording.length)]

    def finish(self) -> Iterator[Finding]:
        rows = (np.ptp(self.sketches, axis=1).max(axis=1) > MIN_TRAVEL).nonzero()[0]
        # Sorted by length and sum, copies lie side by side, so no episode is compared with all the others.
        rows = rows[np.lexsort((self.sketches.sum(axis=(1, 2))[rows], self._table.length[rows]))]
        sketches, lengths = self.sketches[rows], self._table.length[rows]
        original = np.arange(len(self._table))
        for offset in range(1, _NEIGHBOURS + 1):
            distances = np.abs(sketches[offset:] - sketches[:-offset]).max(axis=(1, 2))
            same = (lengths[offset:] == lengths[:-offset]) & (distances < _SAME)
            pairs = np.sort([rows[offset:][same], rows[:-offset][same]], axis=0)
            np.minimum.at(original, pairs[1], pairs[0])
        for row in (original != np.arange(len(original))).nonzero()[0]:
            original[row] = original[original[row]]
            reason = f"{self._key} repeats that of episode {self._table.index[original[row]]}"
            frames = (0, int(self._table.length[row]))
            yield Finding("warning", "duplicate", reason, int(self._table.index[row]), frames, self._key)
        if len(rows) >= 10 and sketches.std(axis=0).max(axis=1).mean() < _ALIKE:
            yield Finding("info", "low_diversity", f"{self._key} takes nearly the same path in every episode")
