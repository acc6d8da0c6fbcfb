"""From samples, loaded rows and decoded runs to a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from droid_data.dataset import Dataset
from droid_data.stream.pool import Run
from droid_data.stream.shard_rows import ShardRows
from droid_data.stream.shards import DAMAGE, Shard
from droid_data.stream.windows import Window, Windows

Batch = dict[str, Any]


@dataclass(frozen=True)
class Assembler:
    datasets: Sequence[Dataset]
    shards: Sequence[Shard]
    windows: Windows

    def readable(self, samples: np.ndarray, runs: np.ndarray, loaded: Mapping[int, ShardRows]) -> np.ndarray:
        """Which samples have sound rows and pictures."""
        sound = np.ones(len(samples), bool)
        for number, rows in loaded.items():
            members = samples["shard"] == number
            sound[members] = np.isin(samples["row"][members], rows.rows)
        for place in np.flatnonzero(sound) if self.windows.images else ():
            try:
                runs[place].wait()
            except DAMAGE:
                sound[place] = False
        return sound

    def batch(self, samples: np.ndarray, runs: np.ndarray, loaded: Mapping[int, ShardRows]) -> Batch:
        count, frames = len(samples), samples["frame"].astype(np.int64)
        sources, episodes, first_frames, lengths, starts = np.empty((5, count), np.int64)
        tasks = np.empty(count, object)
        groups = [(number, np.flatnonzero(samples["shard"] == number)) for number in loaded]
        groups = [(number, members) for number, members in groups if len(members)]
        for number, members in groups:
            source, rows = self.shards[number].source, samples["row"][members]
            table, shard = self.datasets[source].episodes, loaded[number]
            sources[members], episodes[members] = source, table.index[rows]
            first_frames[members], lengths[members] = table.first_frame[rows], table.length[rows]
            starts[members] = shard.starts[np.searchsorted(shard.rows, rows)]
            tasks[members] = shard.tasks[starts[members] + frames[members]]
        batch: Batch = {"episode_index": episodes, "frame_index": frames, "index": first_frames + frames}
        batch |= {"source_index": sources, "task": tasks.tolist()}

        for window in self.windows.rows:
            positions, batch[f"{window.key}_is_pad"] = window.positions(frames, lengths)
            shape, dtype = (window.feature.shape, window.feature.dtype) if window.feature.is_numeric else ((), object)
            batch[window.key] = values = np.empty((*positions.shape, *shape), dtype)
            for number, members in groups:
                values[members] = (
                    loaded[number].columns[window.key].take(starts[members, None] + positions[members], axis=0)
                )
        for slot, window in enumerate(self.windows.images):
            positions, batch[f"{window.key}_is_pad"] = window.positions(frames, lengths)
            batch[window.key] = self._images(window, slot, runs.tolist(), positions)
        return batch

    def _images(self, window: Window, slot: int, runs: list[Run], positions: np.ndarray) -> np.ndarray:
        images = self.windows.scaling.blank(positions.size, window.feature)
        frames = [run.wait()[slot][at] for run, wanted in zip(runs, positions.tolist(), strict=True) for at in wanted]
        if frames:
            np.concatenate(frames, out=images.reshape(-1, *images.shape[2:]))
        return images.reshape(*positions.shape, *images.shape[1:])
