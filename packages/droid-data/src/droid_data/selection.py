"""Choosing episodes from the episode table."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from droid_data.episode_table import EpisodeTable
from droid_data.errors import UnknownKeyError, UsageError

if TYPE_CHECKING:
    import pyarrow.compute as pc

_SHARE_OF_A_FILE = 0.1  # taking no more than this from a file keeps neighbours, which share a scene, apart


def filter_episodes(table: EpisodeTable, condition: "pc.Expression | Callable[[dict[str, Any]], bool]") -> list[int]:
    try:
        if callable(condition):
            return [row["episode_index"] for row in table.arrow.to_pylist() if condition(row)]
        return table.arrow.filter(condition)["episode_index"].to_pylist()
    except (KeyError, pa.ArrowInvalid) as error:
        cause = str(error).partition(" in ")[0]
        raise UnknownKeyError(
            f"the filter does not fit the episode table's columns ({cause})", table.arrow.column_names
        ) from error


def sample_episodes(table: EpisodeTable, rows: np.ndarray, count: int, seed: int) -> list[int]:
    """Each data file costs whole columns to read, so each lab's share comes from as few files as is reasonable."""
    if not 0 < count <= len(rows):
        raise UsageError(f"cannot sample {count} episodes from {len(rows):,}")
    random = np.random.default_rng(seed)
    # Without labs, stretches of the table stand in for them, since it is usually sorted by where it was recorded.
    labs = table.labs[rows] if table.labs is not None else np.arange(len(rows)) * min(count, 8) // len(rows)
    _, lab_of_row, sizes = np.unique(labs, return_inverse=True, return_counts=True)
    chosen = []
    for lab, quota in enumerate(_quotas(sizes, count, random)):
        members = rows[lab_of_row == lab]
        _, file_of_row, held = np.unique(table.data_file[members], return_inverse=True, return_counts=True)
        # Larger files come first more often, so that every episode has about the same chance.
        order = np.argsort(random.exponential(size=len(held)) / held)
        enough = np.searchsorted(np.cumsum(held[order]), math.ceil(quota / _SHARE_OF_A_FILE)) + 1
        chosen.append(random.choice(members[np.isin(file_of_row, order[:enough])], quota, replace=False))
    return np.sort(table.index[np.concatenate(chosen)]).tolist()


def _quotas(sizes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Shares in proportion to size, after one for each group if there are enough to go round."""
    floor = int(count >= len(sizes))
    sizes, count = sizes - floor, count - floor * len(sizes)
    total = max(sizes.sum(), 1)
    return floor + np.diff((np.cumsum(sizes) * count + random.integers(total)) // total, prepend=0)
