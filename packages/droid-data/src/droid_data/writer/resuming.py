"""What continuing a dataset takes beyond its metadata."""

from __future__ import annotations

from droid_data.dataset import Dataset
from droid_data.errors import UsageError
from droid_data.info import BOOKKEEPING, parse_feature
from droid_data.statistics import Statistics
from droid_data.writer.features import DTYPES, Declarations, declare
from droid_data.writer.metadata import Metadata


def measure_rows(dataset: Dataset) -> dict[str, Statistics]:
    """Quantiles cannot be continued from stats.json, so the rows are read again."""
    numbers = {key: Statistics(each.shape) for key, each in dataset.features.items() if each.is_numeric}
    for rows in dataset.rows.by_file(dataset.episodes.rows_of(None)):
        columns = dataset.rows.read(rows, list(numbers))
        for key, statistics in numbers.items():
            statistics.add(columns.take(key, rows))
    return numbers if dataset.num_episodes else {}


def require_match(metadata: Metadata, fps: float | None, features: Declarations | None) -> None:
    where, held = f"cannot add to {metadata.root}", metadata.features
    if fps not in (None, metadata.info["fps"]):
        raise UsageError(f"{where}: its fps is {metadata.info['fps']}, not {fps}")
    for key, feature in held.items():
        if feature.dtype not in DTYPES:
            raise UsageError(f"{where}: {key} is of the dtype {feature.dtype}, which cannot be written")
    given = held if features is None else {key: parse_feature(key, each) for key, each in declare(features).items()}
    for key in (held | given).keys() - BOOKKEEPING.keys():
        if key not in held or key not in given:
            raise UsageError(
                f"{where}: it has {'the' if key in held else 'no'} feature {key}, unlike the features given"
            )
        old, new = held[key], given[key]
        if (old.dtype, old.shape, old.is_depth) != (new.dtype, new.shape, new.is_depth):
            raise UsageError(f"{where}: its {key} is {old.dtype} {old.shape}, not {new.dtype} {new.shape}")
        if old.names and new.names and old.names != new.names:
            raise UsageError(f"{where}: its {key} holds {', '.join(old.names)}, not {', '.join(new.names)}")
