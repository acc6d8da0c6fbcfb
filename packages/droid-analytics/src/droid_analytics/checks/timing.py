"""One episode's bookkeeping columns: timestamps, frame numbers, row numbers and task numbers."""

import numpy as np
from droid_data import Dataset
from droid_data.commands.text import plural
from droid_data.errors import DataError

from droid_analytics.arrays import steps
from droid_analytics.recording import Recording

TIMING_KEYS = ("timestamp", "frame_index")
NUMBERING_KEYS = ("index", "task_index")
_GAP_PERIODS = 1.6


def check_timing(recording: Recording, fps: float) -> None:
    positions = np.arange(recording.length)
    gap_found = "timestamp" in recording.finite and _check_timestamps(recording, positions, fps)
    numbers = recording.columns.get("frame_index")
    if numbers is not None and len(wrong := (numbers[:, 0] != positions).nonzero()[0]):
        at, number = int(wrong[0]), int(numbers[wrong[0], 0])
        if at and number > at:
            if not gap_found:
                reason = f"frame_index skips {plural(number - at, 'frame')}"
                recording.report("warning", "dropped_frames", reason, (at - 1, at + 1), "frame_index")
        else:
            reason = f"frame_index is {number} at position {at}"
            recording.report("error", "frame_index", reason, (at, wrong[-1] + 1), "frame_index")


def _check_timestamps(recording: Recording, positions: np.ndarray, fps: float) -> bool:
    """Returns whether it found frames missing."""
    ticks = recording.columns["timestamp"][:, 0].astype(np.float64) * fps
    drift = ticks - positions
    if np.abs(drift).max() < 0.25:
        return False
    periods = steps(ticks)
    if len(back := (periods <= 0).nonzero()[0]):
        reason = f"the timestamp stands still or goes back at {plural(len(back), 'frame')}"
        recording.report("error", "timestamp_order", reason, (back[0], back[-1] + 2), "timestamp")
        return False
    usual = float(np.median(periods)) if len(periods) else 1.0
    if len(gaps := (periods > _GAP_PERIODS * usual).nonzero()[0]):
        longest, missing = int(periods.argmax()), int(np.rint(periods[gaps] / usual - 1).sum())
        reason = f"about {plural(missing, 'frame')} missing in {plural(len(gaps), 'gap')}"
        reason += f"; the longest lasts {periods[longest] / fps:.2f} s"
        recording.report("warning", "dropped_frames", reason, (longest, longest + 2), "timestamp")
        periods[gaps] = usual
        drift[1:] = drift[0] + np.cumsum(periods - 1)
    if len(late := (np.abs(drift) > 0.5).nonzero()[0]):
        reason = f"timestamps stray up to {np.abs(drift).max() / fps:.2f} s from frame / fps"
        reason += f"; they run at {fps / periods.mean():.2f} fps, and {fps:g} is declared" if len(periods) else ""
        recording.report("warning", "timestamp_drift", reason, (late[0], late[-1] + 1), "timestamp")
    return bool(len(gaps))


class NumberingCheck:
    """`index` against the episode table, and `task_index` against the task list."""

    def __init__(self, dataset: Dataset) -> None:
        table = dataset.episodes
        has_starts = "dataset_from_index" in table.arrow.column_names
        self._starts = table.numbers("dataset_from_index") if has_starts else None
        self._episode_tasks, self._offset = table.tasks, 0
        try:
            self._tasks = dataset.tasks
        except DataError:  # reported with the metadata
            self._tasks = {}

    def add(self, recording: Recording) -> None:
        row, index, tasks = recording.episode.row, recording.columns.get("index"), recording.columns.get("task_index")
        if index is not None:
            if len(breaks := (steps(index[:, 0]) != 1).nonzero()[0]):
                recording.report(
                    "warning", "index", "index does not count up by one", (breaks[0], breaks[0] + 2), "index"
                )
            # One slip shifts every later episode; only the place where it happens is news.
            if self._starts is not None and (offset := index[0, 0] - self._starts[row]) not in (0, self._offset):
                reason = f"its rows start at index {index[0, 0]}, but the episode table says {self._starts[row]}"
                recording.report("error", "index", reason, key="index")
                self._offset = offset
        if tasks is not None and self._tasks:
            for number in {int(tasks[0, 0])} if (tasks == tasks[0]).all() else set(tasks.ravel().tolist()):
                if number not in self._tasks:
                    recording.report("error", "task_index", f"task_index {number} is not in the task list")
                elif self._episode_tasks[row] and self._tasks[number] not in self._episode_tasks[row]:
                    reason = (
                        f"its rows name the task {self._tasks[number]!r:.80}, which the episode table does not give it"
                    )
                    recording.report("warning", "task_index", reason)
