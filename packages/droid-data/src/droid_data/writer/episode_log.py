"""The files of meta/episodes. A row is added by replacing the last file, which stays small."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from droid_data.errors import UnknownKeyError, UsageError
from droid_data.writer.layout import EPISODES, FileLimits, Slot
from droid_data.writer.series import parquet_bytes
from droid_data.writer.transaction import Transaction

ROWS_PER_FILE = 200


class EpisodeLog:
    def __init__(self, root: Path) -> None:
        self.rows_per_file = ROWS_PER_FILE
        self.column_types: dict[str, pa.DataType] = {}
        """Types for the first row's columns, where its values do not tell."""
        self._root = root
        self._slots = Slot.found(root, EPISODES)
        counts = [pq.read_metadata(root / slot.path(EPISODES)).num_rows for slot in self._slots]
        self._ends = list(itertools.accumulate(counts))
        # lerobot needs every file to have the columns of the first.
        self._schema = pq.read_schema(root / self._slots[0].path(EPISODES)).remove_metadata() if counts else None
        self._row_type: pa.StructType | None = None
        self._last: pa.Table | None = None
        self._waiting: list[dict[str, Any]] = []

    def check(self, columns: Mapping[str, Any]) -> None:
        """Refuse columns that `add` could not store."""
        for name, value in columns.items():
            if self._schema is not None and name not in self._schema.names:
                known = (name for name in self._schema.names if "/" not in name)
                raise UnknownKeyError(
                    f"the first episode fixed the episode table's columns, and {name!r} is not one", known
                )
            try:
                kind = pa.array([value]).type
                held = kind if self._schema is None else self._schema.field(name).type
                pa.array([value], held)
            except (pa.ArrowException, TypeError, OverflowError) as error:
                raise UsageError(f"the episode table cannot hold {value!r} in {name}: {error}") from error
            if pa.types.is_null(held) or (pa.types.is_floating(kind) and pa.types.is_integer(held)):
                raise UsageError(
                    f"the episode table cannot hold {value!r} in {name}, whose type the first episode sets"
                )

    def add(self, row: dict[str, Any], limits: FileLimits, transaction: Transaction) -> None:
        """Rows reach `transaction` when their file is full, or on `flush`."""
        held = len(self._waiting) + (self._last.num_rows if self._last else 0)
        if not held or held >= self.rows_per_file:
            self.flush(transaction)
            self._slots.append(self._slots[-1].next(limits) if self._slots else Slot())
            self._ends.append(self._ends[-1] if self._ends else 0)
            self._last = None
        self._ends[-1] += 1
        self._waiting.append(row | self._slots[-1].columns(EPISODES))

    def flush(self, transaction: Transaction) -> None:
        if not self._waiting:
            return
        if self._schema is None:
            first = pa.Table.from_pylist(self._waiting[:1]).schema
            self._schema = pa.schema([(each.name, self.column_types.get(each.name, each.type)) for each in first])
        self._row_type = self._row_type or pa.struct(_widened(self._schema))
        # lerobot keeps a matrix's statistics by column and we by element, so in its table ours stay empty.
        unfit = {each.name: None for each in self._row_type if _nests_otherwise(self._waiting[0], each)}
        rows = pa.Table.from_struct_array(pa.array([row | unfit for row in self._waiting], self._row_type))
        rows = rows if rows.schema == self._schema else rows.cast(self._schema, safe=False)
        self._last = pa.concat_tables([self._last, rows]).combine_chunks() if self._last else rows
        self._waiting = []
        transaction.write(self._slots[-1].path(EPISODES), parquet_bytes(self._last))

    def update(self, changes: Mapping[int, Mapping[str, float]], transaction: Transaction) -> None:
        """Set some entries of episodes that are already committed."""
        by_file = defaultdict(list)
        for episode in changes:
            by_file[bisect.bisect_right(self._ends, episode)].append(episode)
        for number, episodes in sorted(by_file.items()):
            path = self._slots[number].path(EPISODES)
            table = pq.ParquetFile(self._root / path).read(use_threads=False)
            first = self._ends[number] - table.num_rows
            for name in {name for episode in episodes for name in changes[episode]}:
                values = table[name].to_pylist()
                for episode in episodes:
                    values[episode - first] = changes[episode].get(name, values[episode - first])
                table = table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))
            transaction.write(path, parquet_bytes(table))

    def reread(self) -> None:
        """Call this once an `update` is committed."""
        if self._last:
            path = self._root / self._slots[-1].path(EPISODES)
            self._last = pq.ParquetFile(path).read(use_threads=False).cast(self._last.schema)


def _nests_otherwise(row: Mapping[str, Any], column: pa.Field) -> bool:
    value, kind = row.get(column.name), column.type
    while isinstance(value, list) and value and pa.types.is_list(kind):
        value, kind = value[0], kind.value_type
    return column.name.startswith("stats/") and isinstance(value, list) != pa.types.is_list(kind)


def _widened(schema: pa.Schema) -> list[pa.Field]:
    """Other writers keep some statistics as whole numbers, and ours are all floats."""

    def widen(kind: pa.DataType) -> pa.DataType:
        return pa.list_(widen(kind.value_type)) if pa.types.is_list(kind) else pa.float64()

    extremes = re.compile(r"stats/.*/(min|max)")
    return [field.with_type(widen(field.type)) if extremes.fullmatch(field.name) else field for field in schema]
