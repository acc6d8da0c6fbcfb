"""A new dataset written in one go: it appears whole, or not at all.

DatasetWriter syncs every episode, which a copy or a simulation has no need of, since its episodes can be made again.
"""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from droid_data.writer.layout import Slot
from droid_data.writer.metadata import Metadata, require_empty
from droid_data.writer.packets import PacketRun
from droid_data.writer.rows import EpisodeValues
from droid_data.writer.series import DataSeries, VideoSeries
from droid_data.writer.transaction import STAGING, Transaction, lock, recover

_EPISODES_PER_FILE = 5000


class BulkWriter:
    """Give each episode to `add_videos` and then to `add_rows`. The two may run on a thread each."""

    def __init__(self, metadata: Metadata, transaction: Transaction) -> None:
        self.metadata, self.transaction = metadata, transaction
        metadata.episodes.rows_per_file = _EPISODES_PER_FILE
        self._data = DataSeries(transaction, metadata.limits, Slot())
        self._videos = {
            key: VideoSeries(transaction, metadata.limits, Slot(), f"videos/{key}", metadata.info["fps"])
            for key, feature in metadata.features.items()
            if feature.dtype == "video"
        }

    def add_videos(self, runs: Mapping[str, PacketRun]) -> dict[str, float]:
        """Returns the episode table's entries for where they went."""
        return {name: value for key, run in runs.items() for name, value in self._videos[key].append(run).items()}

    def add_rows(self, values: EpisodeValues, columns: Mapping[str, Any], tasks: Sequence[str] = ()) -> None:
        """`columns` go into the episode table, and `tasks` are listed there before those of the frames."""
        columns = {**columns, **self._data.append(self.metadata.number(values))}
        self.metadata.add_episode(
            len(values.tasks), [*tasks, *values.tasks], values.statistics, columns, self.transaction
        )

    def _finish(self) -> None:
        self._data.end_file()
        for series in self._videos.values():
            series.end_file()
        self.metadata.stage(self.transaction)


@contextlib.contextmanager
def bulk_writer(metadata: Metadata) -> Iterator[BulkWriter]:
    """For new `metadata`, whose root must be absent or empty. The dataset is committed when the block ends well."""
    root = metadata.root
    existed, held = root.exists(), lock(root)
    try:
        require_empty(root)
        recover(root)
        with Transaction(root) as transaction:
            yield (writer := BulkWriter(metadata, transaction))
            writer._finish()
    finally:
        held.release()
        shutil.rmtree(root / STAGING, ignore_errors=True)
        if not existed and not any(root.iterdir()):
            root.rmdir()
