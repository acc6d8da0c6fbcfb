"""How the one memory budget is shared out. Everything here that shapes the order is saved with the stream's state."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from droid_data.dataset import Dataset
from droid_data.errors import UsageError
from droid_data.stream.options import StreamOptions
from droid_data.stream.windows import Windows

_USABLE = 0.8  # the rest is for the interpreter, decoders, bytes in flight and the allocator's slack
_CACHE_SHARE = 1 / 16  # each, for the datasets' column caches and their video indexes
_COLUMN_SHARE = 0.2
_RUN_LENGTHS = (128, 64, 32, 16, 8)
_USUAL_RUN = 32
_WINDOW_SHARDS = 8
_SHARD_ROWS = 300_000  # about one of DROID's data files
_WINDOW_FILES = 256  # each costs requests, and the Hub has a quota
SHARD_FILES = _WINDOW_FILES // _WINDOW_SHARDS
_SPARE_SHARDS = 2  # one entering the window, one leaving
_EMBEDDED_COMPRESSION = 2


@dataclass(frozen=True)
class Layout:
    """With the seed, the epoch and the frame ranges, this fixes the order."""

    shuffle: bool
    run_length: int
    pool: int
    """In samples."""
    shard_rows: int
    window_frames: int
    reshuffle: bool
    """Later epochs shuffle single frames, because all of them stay in memory."""

    def window_shards(self, frames: Sequence[int], files: Sequence[int]) -> int:
        """How many shards of these sizes are mixed at a time."""
        if not self.shuffle or not frames:
            return 1
        return max(1, round(min(self.window_frames / max(fmean(frames), 1), _WINDOW_FILES / fmean(files))))


@dataclass(frozen=True)
class Budget:
    layout: Layout
    resident: bool
    """Everything selected fits, so nothing is dropped between epochs."""
    frames_ahead: int
    batches_ahead: int
    cache_bytes: int


def share_memory(
    windows: Windows, datasets: Sequence[Dataset], frames: int, windows_at_once: int, options: StreamOptions
) -> Budget:
    """`frames` counts all frames of the selected episodes."""
    total = options.memory_gb * 1e9
    row_bytes = max(_row_bytes(windows, dataset) for dataset in datasets)
    affordable_shard = total * _COLUMN_SHARE / row_bytes / windows_at_once / (_WINDOW_SHARDS + _SPARE_SHARDS)
    shard_rows = int(np.clip(affordable_shard, 1, _SHARD_ROWS))
    column_bytes = min(frames, shard_rows * windows_at_once * (_WINDOW_SHARDS + _SPARE_SHARDS)) * row_bytes

    batch = min(options.batch_size, frames)
    batch_bytes = batch * sum(windows.frame_bytes(each) * len(each.offsets) for each in windows.rows + windows.images)
    batches_ahead = 4 if batch_bytes < total / 100 else 1
    # The caller holds the batch that it has while it takes the next.
    free = total * (_USABLE - 2 * _CACHE_SHARE) - (batches_ahead + 2) * batch_bytes

    for run_length in [options.run_length] if options.run_length else _run_lengths(windows, datasets[0]):
        room = int((free - column_bytes) / max(_pooled_bytes(windows, run_length, whole_groups=False), 1)) - batch
        pool = min(options.pool_runs * run_length, room * 3 // 4)
        if pool >= options.pool_runs * run_length * 3 // 4:
            break
    if room < 4 * run_length:
        raise UsageError(
            f"batches of {batch_bytes / 1e6:,.0f} MB do not fit in memory_gb={options.memory_gb:g}; "
            "raise it, or lower batch_size or image_size"
        )
    pool = pool if options.shuffle and run_length > 1 else 0
    resident = frames * (row_bytes + _pooled_bytes(windows, run_length, whole_groups=True)) <= free
    reshuffle = resident and options.shuffle and options.world_size == 1
    layout = Layout(options.shuffle, run_length, pool, shard_rows, shard_rows * _WINDOW_SHARDS, reshuffle)
    return Budget(layout, resident, room - pool, batches_ahead, int(total * _CACHE_SHARE / len(datasets)))


def _run_lengths(windows: Windows, dataset: Dataset) -> list[int]:
    """Longest first. A run backs up half a keyframe interval on average, and should outweigh that."""
    if not windows.images:
        return [1]
    longest = max(_USUAL_RUN, dataset.videos.keyframe_interval(windows.images[0].cameras[0]))
    return [length for length in _RUN_LENGTHS if length <= longest]


def _row_bytes(windows: Windows, dataset: Dataset) -> int:
    embedded = (dataset.features[key] for key in windows.columns(dataset) if key in dataset.cameras)
    task_pointer = 8
    return (
        sum(map(windows.frame_bytes, windows.rows))
        + sum(each.size // _EMBEDDED_COMPRESSION for each in embedded)
        + task_pointer
    )


def _pooled_bytes(windows: Windows, run_length: int, whole_groups: bool) -> float:
    """Decoded bytes for each sample of a run, counting the frames that its windows reach outside the run."""
    total = 0.0
    for window in windows.images:
        reached = len(np.unique(np.arange(run_length)[:, None] + window.offsets)) / run_length
        view_overhead = 200
        total += (windows.frame_bytes(window) + view_overhead) * reached * (len(window.cameras) if whole_groups else 1)
    return total
