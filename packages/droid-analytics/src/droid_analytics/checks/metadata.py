"""meta/ against itself, and against the data files' footers."""

import re
import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from droid_data import Dataset
from droid_data.commands.text import plural
from droid_data.errors import AccessError, DataError
from droid_data.parquet import ParquetFile
from droid_data.rows import DERIVED
from droid_data.workers import parallel_map

from droid_analytics.findings import Finding

_PLACEHOLDERS = {
    "v3": {"chunk_index", "file_index", "video_key"},
    "v2": {"episode_chunk", "episode_index", "video_key"},
}
_HUB_FILE_BYTES = 50 * 10**9


def check_metadata(dataset: Dataset) -> Iterator[Finding]:
    if not dataset.num_episodes:
        yield Finding("error", "empty", "the dataset has no episodes")
        return
    yield from _check_totals(dataset)
    yield from _check_declarations(dataset)
    yield from _check_table(dataset)


def _check_totals(dataset: Dataset) -> Iterator[Finding]:
    raw = dataset.info.raw
    for name, held in (("total_episodes", dataset.num_episodes), ("total_frames", dataset.num_frames)):
        if raw.get(name) != held:
            yield Finding(
                "error", "totals", f"meta/info.json gives {name} as {raw.get(name)}; the episode table has {held}"
            )
    try:
        if raw.get("total_tasks") != (held := len(dataset.tasks)):
            reason = f"meta/info.json gives total_tasks as {raw.get('total_tasks')}; the task list has {held}"
            yield Finding("warning", "totals", reason)
    except AccessError:
        raise
    except DataError as error:
        yield Finding("error", "task_list", str(error))
    splits = raw.get("splits")
    for name, split in splits.items() if isinstance(splits, dict) else ():
        if (match := re.fullmatch(r"\d+:(\d{1,18})", str(split))) and int(match[1]) > dataset.episodes.index[-1] + 1:
            reason = f"the split {name!r} is {split}, but the dataset has {plural(dataset.num_episodes, 'episode')}"
            yield Finding("warning", "totals", reason)


def _check_declarations(dataset: Dataset) -> Iterator[Finding]:
    raw, usual = dataset.info.raw, _PLACEHOLDERS[dataset.info.version[:2]]
    for name in ("data_path", "video_path"):
        try:
            used = {field for _, field, _, _ in string.Formatter().parse(str(raw.get(name))) if field}
        except ValueError:  # reading a file reports it
            continue
        if unusual := sorted(used - usual):
            reason = (
                f"{name} has the placeholders {', '.join(unusual)}, which LeRobot {dataset.info.version} does not fill"
            )
            yield Finding("warning", "path_template", reason)
    for key, entry in raw["features"].items():
        if not entry.get("shape"):
            yield Finding("warning", "schema", f"{key} is declared with an empty shape", feature=key)
    if not dataset.profile.actions:
        yield Finding("warning", "schema", "no feature is an action; name one in a robot profile")


def _check_table(dataset: Dataset) -> Iterator[Finding]:
    table, columns = dataset.episodes, dataset.episodes.arrow.column_names
    if absent := int(table.index[-1]) + 1 - len(table):
        yield Finding(
            "warning", "episode_table", f"episode numbers skip {plural(absent, 'value')}; lerobot expects none"
        )
    if dataset.info.version != "v3.0":
        return
    needed = ["data/chunk_index", "data/file_index", "dataset_from_index", "dataset_to_index"]
    for camera in (each for each in dataset.cameras if dataset.features[each].dtype == "video"):
        needed += [
            f"videos/{camera}/{name}" for name in ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        ]
    if lacking := dict.fromkeys(re.sub(r"^videos/.*/", "videos/*/", name) for name in needed if name not in columns):
        yield Finding("warning", "episode_table", f"the episode table lacks {', '.join(lacking)}")
    if "dataset_from_index" in columns and "dataset_to_index" in columns:
        spans = table.numbers("dataset_to_index") - table.numbers("dataset_from_index")
        for row in (spans != table.length).nonzero()[0]:
            reason = f"the episode table gives it {table.length[row]} frames but a range of {spans[row]} rows"
            yield Finding("error", "episode_table", reason, int(table.index[row]), (0, int(table.length[row])))


def check_data_files(dataset: Dataset, rows: np.ndarray) -> Iterator[Finding]:
    """Column types and row counts. A file that cannot be opened is reported with its episodes' rows."""
    table = dataset.episodes
    files, first, which = np.unique(table.data_file, return_index=True, return_inverse=True)
    expected = np.bincount(which, table.length, len(files))

    def look(file: int) -> list[Finding]:
        try:
            footer = ParquetFile(dataset.store, path := table.data_path(first[file])).metadata
        except AccessError:
            raise
        except DataError:
            return []
        findings = list(_check_schema(dataset, footer.schema.to_arrow_schema()))
        if footer.num_rows > expected[file]:
            reason = f"{path} holds {footer.num_rows:,} rows; the episode table accounts for {expected[file]:,.0f}"
            findings.append(Finding("error", "rows", reason))
        return findings

    found = parallel_map(look, np.unique(which[rows]).tolist(), dataset.store.connections)
    yield from dict.fromkeys(finding for findings in found for finding in findings)


def _check_schema(dataset: Dataset, schema: pa.Schema) -> Iterator[Finding]:
    if undeclared := [name for name in schema.names if name not in dataset.features]:
        yield Finding("info", "schema", f"data files hold columns that meta/info.json omits: {', '.join(undeclared)}")
    if derived := [name for name in DERIVED if name not in schema.names]:
        yield Finding("warning", "schema", f"data files lack {', '.join(derived)}, which lerobot needs")
    retyped: dict[tuple[str, str], list[str]] = {}
    for key, feature in dataset.features.items():
        if feature.is_numeric and key in schema.names:
            kind = schema.field(key).type
            while hasattr(kind := getattr(kind, "storage_type", kind), "value_type"):
                kind = kind.value_type
            if kind != pa.from_numpy_dtype(np.dtype(feature.dtype)):
                retyped.setdefault((feature.dtype, str(kind)), []).append(key)
    for (declared, stored), keys in retyped.items():
        yield Finding("warning", "schema", f"declared {declared} but stored as {stored}: {', '.join(keys)}")


def check_portability(dataset: Dataset, sizes: dict[str, int]) -> Iterator[Finding]:
    """What would go wrong in copying the folder or pushing it to the Hub."""
    if large := [path for path, size in sizes.items() if size > _HUB_FILE_BYTES]:
        yield Finding("info", "portability", f"{plural(len(large), 'file')} over 50 GB, such as {large[0]}")
    root = Path(dataset.source)
    if root.is_absolute() and (links := [path for path in sizes if (root / path).is_symlink()]):
        yield Finding("info", "portability", f"{plural(len(links), 'symbolic link')}, such as {links[0]}")
    if strays := [
        path for path in sizes if path.startswith(("data/", "videos/")) and not path.endswith((".parquet", ".mp4"))
    ]:
        yield Finding("info", "portability", f"{plural(len(strays), 'stray file')}, such as {strays[0]}")
