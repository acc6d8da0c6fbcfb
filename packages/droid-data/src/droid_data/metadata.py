"""Reading the files under meta/. This is the only place where v2.x and v3.0 differ."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from droid_data.episode_table import EpisodeTable
from droid_data.errors import CorruptDataError, MissingFileError
from droid_data.info import Info
from droid_data.parquet import ParquetFile
from droid_data.statistics import pool_moments
from droid_data.stores import Store
from droid_data.workers import parallel_map

Stats = dict[str, dict[str, np.ndarray]]


def read_episode_table(store: Store, info: Info, tasks: Callable[[], dict[int, str]]) -> EpisodeTable:
    table = read_episode_columns(store, info, lambda column: not column.startswith("stats/"))
    if "tasks" not in table.column_names:
        table = table.append_column("tasks", pa.nulls(table.num_rows, pa.list_(pa.string())))
    elif str(getattr(table["tasks"].type, "value_type", None)) not in ("string", "large_string"):
        texts = [_task_texts(entry, tasks) for entry in table["tasks"].to_pylist()]
        table = table.set_column(table.column_names.index("tasks"), "tasks", pa.array(texts, pa.list_(pa.string())))
    return EpisodeTable(table, info)


def _task_texts(entry: Any, tasks: Callable[[], dict[int, str]]) -> list[str]:
    """Some tables give one bare task, or task indices in place of text."""
    entries = entry if isinstance(entry, list) else [entry]
    return [each if isinstance(each, str) else tasks().get(each, "") for each in entries if each is not None]


def read_episode_columns(store: Store, info: Info, wanted: Callable[[str], bool]) -> pa.Table:
    """Columns of the episode table, sorted by episode index."""

    def read(path: str) -> pa.Table:
        file = ParquetFile(store, path, is_metadata=True)
        return file.read([column for column in file.columns if wanted(column) or column == "episode_index"])

    try:
        if info.version == "v3.0":
            # Listed, because the table's own `meta/episodes/file_index` can be stale.
            paths = [path for path in store.list("meta/episodes") if path.endswith(".parquet") and "/." not in path]
            tables = parallel_map(read, paths, store.connections)
        else:
            lines = _read_lines(store, "meta/episodes.jsonl") if info.raw.get("total_episodes") != 0 else []
            tables = [pa.Table.from_struct_array(pa.array(lines))] if lines else []
        if not tables and info.raw.get("total_episodes"):
            raise store.missing("meta/episodes")
        if not tables:
            return pa.table({name: pa.array([], pa.int64()) for name in ("episode_index", "length")})
        table = pa.concat_tables(tables, promote_options="permissive")
        in_order = (np.diff(table["episode_index"].to_numpy()) > 0).all()
        return table if in_order else table.sort_by("episode_index")
    except (pa.ArrowException, KeyError, TypeError) as error:
        raise CorruptDataError(f"the episode table of {store.source} cannot be read: {error}") from error


def read_tasks(store: Store, info: Info) -> dict[int, str]:
    path = "meta/tasks.parquet" if info.version == "v3.0" else "meta/tasks.jsonl"
    try:
        if info.version != "v3.0":
            return {int(line["task_index"]): line["task"] or "" for line in _read_lines(store, path)}
        file = ParquetFile(store, path, is_metadata=True)
        table = file.read(["task_index", "task" if "task" in file.columns else "__index_level_0__"])
        return {index: str(task or "") for index, task in zip(*table.to_pydict().values(), strict=True)}
    except KeyError as error:
        raise CorruptDataError(f"{store.locate(path)} lacks {error}") from error


def read_stats(store: Store, info: Info) -> Stats:
    """The dataset's own statistics; empty where it has none."""
    try:
        try:
            return _as_arrays(json.loads(store.read_all("meta/stats.json")))
        except MissingFileError:
            if info.version != "v2.1":
                raise
        return _merge_episodes([_as_arrays(line["stats"]) for line in _read_lines(store, "meta/episodes_stats.jsonl")])
    except MissingFileError:
        return {}
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise CorruptDataError(f"the statistics under meta/ in {store.source} cannot be read: {error}") from error


def _as_arrays(document: dict[str, dict[str, Any]]) -> Stats:
    return {
        key: {
            name: np.atleast_1d(np.array(value, np.int64 if name == "count" else float))
            for name, value in entry.items()
        }
        for key, entry in document.items()
    }


def _merge_episodes(episodes: list[Stats]) -> Stats:
    """Moments and extremes merge exactly. Quantiles do not, so they are left out."""
    merged: Stats = {}
    for key in episodes[0] if episodes else ():
        parts = {
            name: np.stack([each[key][name] for each in episodes]) for name in ("min", "max", "mean", "std", "count")
        }
        counts = parts["count"].reshape(len(episodes))
        merged[key] = pool_moments(parts, counts)
        merged[key]["count"] = counts.sum(keepdims=True)
    return merged


def _read_lines(store: Store, path: str) -> list[dict[str, Any]]:
    lines = []
    for number, line in enumerate(store.read_all(path).splitlines(), start=1):
        try:
            lines += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            raise CorruptDataError(f"line {number} of {store.locate(path)} is not JSON: {error}") from error
    return lines
