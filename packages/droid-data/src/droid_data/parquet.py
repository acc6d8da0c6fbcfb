"""Chosen columns and row groups of a Parquet file, fetched by byte range."""

import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from droid_data.errors import CorruptDataError, DataError
from droid_data.stores import Store
from droid_data.workers import parallel_map

_TAIL = 64 * 1024
_BRIDGED_GAP = 128 * 1024  # fetching this much unwanted data is quicker than another request
_MIN_PIECE, _MAX_PIECE = 1024 * 1024, 8 * 1024 * 1024  # one connection is slower than the link


class ParquetFile:
    def __init__(self, store: Store, path: str, *, is_metadata: bool = False) -> None:
        """Reads the footer. Ranges of a metadata file are kept in the store's disk cache."""
        self._store, self.path, self._is_metadata = store, path, is_metadata
        sized_tail = store.remember(f"footer:{path}", self._fetch_tail, bulk=not is_metadata)
        self._size, self.tail = int.from_bytes(sized_tail[:8], "little"), sized_tail[8:]
        with self._naming_the_file():
            self.metadata = pq.read_metadata(pa.BufferReader(self.tail))
            self.columns: list[str] = self.metadata.schema.to_arrow_schema().names

    def _fetch_tail(self) -> bytes:
        tail, size = self._store.read_some(self.path, -_TAIL, None)
        footer = int.from_bytes(tail[-8:-4], "little") + 8
        if tail[-4:] != b"PAR1" or footer > size:
            raise CorruptDataError(f"{self._store.locate(self.path)} is truncated or is not a Parquet file")
        if footer > len(tail):
            tail = self._store.read(self.path, size - footer, size - len(tail)) + tail
        return size.to_bytes(8, "little") + tail

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise CorruptDataError(f"{self._store.locate(self.path)} is corrupt: {cause}") from error

    @cached_property
    def _leaves(self) -> dict[str, list[int]]:
        """The physical columns of each named one. Names hold dots, so the leaves are counted, not matched."""

        def count(kind: pa.DataType) -> int:
            kind = getattr(kind, "storage_type", kind)
            return sum(count(kind.field(child).type) for child in range(kind.num_fields)) or 1

        leaves, first = {}, 0
        for column in self.metadata.schema.to_arrow_schema():
            leaves[column.name] = list(range(first, first := first + count(column.type)))
        return leaves

    def bounds(self, column: str) -> np.ndarray:
        """Each row group's least and greatest value, (groups, 2); unbounded where the file does not say."""
        bounds = np.tile([-np.inf, np.inf], (self.metadata.num_row_groups, 1))
        for group in range(len(bounds)):
            statistics = self.metadata.row_group(group).column(self._leaves[column][0]).statistics
            if statistics is not None and statistics.has_min_max:
                bounds[group] = statistics.min, statistics.max
        return bounds

    def read(self, columns: Sequence[str], groups: Sequence[int] | None = None) -> pa.Table:
        groups = range(self.metadata.num_row_groups) if groups is None else groups
        leaves = [leaf for column in columns for leaf in self._leaves[column]]
        # A picture of the file with holes: pages that are never written take no memory.
        image = mmap.mmap(-1, self._size)
        tail_start = self._size - len(self.tail)
        image[tail_start:] = self.tail

        def fetch(piece: tuple[int, int]) -> None:
            image[piece[0] : piece[1]] = self._fetch(*piece)

        with self._naming_the_file():
            wanted = ((start, min(stop, tail_start)) for start, stop in self._byte_ranges(leaves, groups))
            parallel_map(fetch, plan_requests(wanted, self._store.connections), self._store.connections)
            file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(image)), metadata=self.metadata, pre_buffer=False)
            return file.reader.read_row_groups(list(groups), column_indices=leaves, use_threads=False)

    def _fetch(self, start: int, stop: int) -> bytes:
        if not self._is_metadata:
            return self._store.read(self.path, start, stop)
        return self._store.remember(
            f"range:{self.path}:{start}:{stop}", lambda: self._store.read(self.path, start, stop)
        )

    def _byte_ranges(self, leaves: Sequence[int], groups: Sequence[int]) -> Iterator[tuple[int, int]]:
        for group in map(self.metadata.row_group, groups):
            for chunk in map(group.column, leaves):
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                yield start, start + chunk.total_compressed_size


def plan_requests(ranges: Iterable[tuple[int, int]], connections: int) -> list[tuple[int, int]]:
    """Join ranges that are close, then cut long ones so that several connections share them."""
    joined: list[list[int]] = []
    for start, stop in sorted(each for each in ranges if each[0] < each[1]):
        if joined and start - joined[-1][1] <= _BRIDGED_GAP:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    piece = min(max(sum(stop - start for start, stop in joined) // connections + 1, _MIN_PIECE), _MAX_PIECE)
    return [(at, min(at + piece, stop)) for start, stop in joined for at in range(start, stop, piece)]
