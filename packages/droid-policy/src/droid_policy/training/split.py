"""Which episodes to hold out. Neighbours share a scene, so where ids tell the lab and day, those stay together."""

import heapq
from collections.abc import Sequence

import numpy as np
from droid_data import Part
from droid_data.errors import UsageError


def split_episodes(parts: Sequence[Part], folds: int, fold: int) -> list[tuple[list[int], list[int]]]:
    """The training and the held-out episodes of each source. A lab's day is on one side in all of them."""
    if folds == 1:
        raise UsageError("--folds 1 would hold out every episode: use 2 or more, or 0 to hold out nothing")
    if fold >= max(folds, 1):
        raise UsageError(f"--fold must be from 0 to {max(folds, 1) - 1}, not {fold}")
    tables = [part.dataset.episodes for part in parts]
    rows = [np.unique(table.rows_of(part.episodes)) for table, part in zip(tables, parts, strict=True)]
    days = {
        number: [f"{lab}/{day}" for lab, day in zip(table.labs[chosen], table.days[chosen], strict=True)]
        for number, (table, chosen) in enumerate(zip(tables, rows, strict=True))
        if table.labs is not None and table.days is not None
    }
    all_days = [day for each in days.values() for day in each]
    held_days = _held_out_groups(all_days, folds, fold) if len(set(all_days)) > 1 else None
    splits = []
    for number, (table, chosen) in enumerate(zip(tables, rows, strict=True)):
        episodes = table.index[chosen]
        if number in days and held_days is not None:
            held = np.isin(days[number], held_days)
        else:
            held = np.isin(episodes, _held_out_groups(episodes.tolist(), folds, fold))
        splits.append((episodes[~held].tolist(), episodes[held].tolist()))
    return splits


def _held_out_groups(members: Sequence[object], folds: int, fold: int) -> np.ndarray:
    """Deal whole groups, in a fixed random order, to the fold that is smallest so far. Fold 0 ends up the smallest."""
    groups, sizes = np.unique(np.array(members), return_counts=True)
    if folds == 0 or len(groups) < 2:
        return groups[:0]
    if fold >= len(groups):
        raise UsageError(f"there are only {len(groups)} episodes or days to hold out, so --fold must be below that")
    heap = [(0, number) for number in range(min(folds, len(groups)))]
    fold_of = np.empty(len(groups), int)
    for group in np.random.default_rng(0).permutation(len(groups)):
        size, fold_of[group] = heap[0]
        heapq.heapreplace(heap, (size + sizes[group], heap[0][1]))
    return groups[fold_of == sorted(heap)[fold][1]]
