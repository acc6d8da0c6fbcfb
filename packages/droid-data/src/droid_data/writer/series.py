"""Episodes laid end to end in numbered files, which roll over by size."""

from __future__ import annotations

from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from droid_data.writer.layout import DATA, FileLimits, Slot
from droid_data.writer.muxer import Mp4File, sample_entry
from droid_data.writer.packets import PacketRun
from droid_data.writer.transaction import Transaction, seal, write_behind

_ROW_GROUP_BYTES = 8 << 20


def parquet_writer(file: BinaryIO | pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    """Readers find row groups by `episode_index`; a dictionary only slows down and bloats measured values."""
    repeating = [field.name for field in schema if pa.types.is_string(field.type) or field.name.endswith("_index")]
    return pq.ParquetWriter(file, schema, use_dictionary=repeating, write_statistics=["episode_index", "index"])


def parquet_bytes(table: pa.Table) -> memoryview:
    buffer = pa.BufferOutputStream()
    with parquet_writer(buffer, table.schema) as writer:
        writer.write_table(table)
    return memoryview(buffer.getvalue())


class DataSeries:
    def __init__(self, transaction: Transaction, limits: FileLimits, slot: Slot) -> None:
        self.slot = slot
        """The file being written, or after `end_file` the next one."""
        self._transaction, self._limits = transaction, limits
        self._open: tuple[BinaryIO, pq.ParquetWriter] | None = None
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def append(self, rows: pa.Table) -> dict[str, float]:
        """Returns the episode table's entries for where the rows went."""
        limit, size = self._limits.file_bytes(DATA), rows.get_total_buffer_size()
        if (self._open[0].tell() if self._open else 0) + self._waiting_bytes + size > limit:
            self.end_file()
        self._waiting.append(rows)
        self._waiting_bytes += size
        if self._waiting_bytes > min(_ROW_GROUP_BYTES, limit / 4):
            self._write_group()
        return self.slot.columns(DATA)

    def end_file(self) -> None:
        self._write_group()
        if self._open:
            (file, writer), self._open = self._open, None
            writer.close()
            seal(file)
            self.slot = self.slot.next(self._limits)

    def _write_group(self) -> None:
        """A row group holds whole episodes."""
        if self._waiting:
            rows = pa.concat_tables(self._waiting).combine_chunks()
            if self._open is None:
                file = self._transaction.create(self.slot.path(DATA))
                self._open = file, parquet_writer(file, rows.schema)
                self._transaction.on_abandon(self._open[1].close)
            self._open[1].write_table(rows, row_group_size=rows.num_rows)
            self._waiting, self._waiting_bytes = [], 0


class VideoSeries:
    def __init__(self, transaction: Transaction, limits: FileLimits, slot: Slot, series: str, fps: float) -> None:
        self.slot = slot
        self._transaction, self._limits, self._series, self._fps = transaction, limits, series, fps
        self._open: tuple[BinaryIO, Mp4File] | None = None

    def append(self, run: PacketRun) -> dict[str, float]:
        """Returns the episode table's entries for where the frames went."""
        entry = sample_entry(run.track)
        if self._open:
            file, video = self._open
            if video.entry != entry or file.tell() + run.sizes.sum() > self._limits.file_bytes(self._series):
                self.end_file()
        if self._open is None:
            file = self._transaction.create(self.slot.path(self._series))
            self._open = file, Mp4File(file, entry, self._fps)
        video = self._open[1]
        frames = range(video.frames + run.episode.start, video.frames + run.episode.stop)
        video.append(run)
        write_behind(self._open[0])
        return self.slot.columns(self._series, frames, self._fps)

    def end_file(self) -> None:
        if self._open:
            (file, video), self._open = self._open, None
            video.finish()
            seal(file)
            self.slot = self.slot.next(self._limits)
