"""The stream as its caller sees it: batches, epochs and a state to resume from."""

import dataclasses
import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from droid_data.errors import UnknownKeyError, UsageError
from droid_data.fingerprint import shape_digest
from droid_data.keep import KeepRule
from droid_data.stream.assemble import Batch
from droid_data.stream.budget import Layout, share_memory
from droid_data.stream.loader import Loader
from droid_data.stream.options import Part, StreamOptions
from droid_data.stream.plan import Plan, Position
from droid_data.stream.shards import Shards, tidy_ranges
from droid_data.stream.windows import check_windows
from droid_data.workers import in_background

__all__ = ["Batch", "Stream", "mix"]

STATE_VERSION = 1


def mix(parts: Sequence[Part], windows: Mapping[str, Iterable[int]], **options: Any) -> "Stream":
    """One stream over several datasets; `batch["source_index"]` tells which. `options` are `StreamOptions`' fields."""
    known = [field.name for field in dataclasses.fields(StreamOptions)]
    for name in options.keys() - known:
        raise UnknownKeyError(f"a stream has no option {name!r}", known)
    return Stream(parts, windows, StreamOptions(**options))


class Stream:
    """Iterating gives one epoch, or the rest of one after `load_state_dict`.

    A full pass moves on to the next epoch. A pass that is left early does not, so the next starts where it did.
    """

    def __init__(self, parts: Sequence[Part], windows: Mapping[str, Iterable[int]], options: StreamOptions) -> None:
        if not parts:
            raise UsageError("a stream needs at least one dataset")
        self.parts, self.options = tuple(parts), options
        self.skipped = 0
        """Samples left out under `on_error="skip"`."""
        self._datasets = [part.dataset for part in parts]
        self._weights = _check_weights(parts)
        selected = [np.unique(part.dataset.episodes.rows_of(part.episodes)) for part in parts]
        self._rows = [_rows_to_load(part, rows) for part, rows in zip(parts, selected, strict=True)]
        self.num_frames = self._count_frames(selected)
        """The frames of the selected episodes, before keep-ranges."""
        self._loaded_frames = self._count_frames(self._rows)
        self._windows = check_windows(windows, self._datasets, options)
        self._budget = share_memory(
            self._windows, self._datasets, self._loaded_frames, len(self._weights or [1]), options
        )
        for dataset in self._datasets:
            for cache in (dataset.rows.cache, dataset.videos.indexes):
                cache.capacity = min(cache.capacity, self._budget.cache_bytes)
        self._use(self._budget.layout, options.seed)
        self._start = self._position = Position()

    def _count_frames(self, rows: Sequence[np.ndarray]) -> int:
        return sum(int(dataset.episodes.length[each].sum()) for dataset, each in zip(self._datasets, rows, strict=True))

    def _use(self, layout: Layout, seed: int) -> None:
        shards = Shards(self.parts, self._rows, layout.shard_rows, self.options.on_error == "skip")
        self._plan = Plan(shards, layout, seed, self._weights)
        self._loader = Loader(self._datasets, self._windows, self._plan, self._budget, self.options)

    def __iter__(self) -> Iterator[Batch]:
        start = self._position = self._start
        next_epoch, last = Position(start.epoch + 1), False
        with closing(in_background(self._loader.deliveries(start), self._budget.batches_ahead)) as groups:
            for group in groups:
                for delivery in group:
                    self.skipped += delivery.skipped
                    self._position = dataclasses.replace(start, consumed=delivery.step.stop)
                    if last := delivery.step.last:
                        self._start = self._position = next_epoch
                    if delivery.skipped < delivery.step.stop - delivery.step.start:
                        yield delivery.batch
                del group, delivery  # else a third batch stays in memory while the next is made
        if not last:
            self._start = self._position = next_epoch

    def __len__(self) -> int:
        """The batches that the next pass gives this rank."""
        if any(isinstance(part.keep, KeepRule) for part in self.parts) and self._weights is None:
            raise TypeError("a stream with a keep rule learns its length as it reads")
        options = self.options
        tape = self._plan.share(self._start, options.rank, options.world_size).tape
        common, extra = divmod(tape.available(self.num_frames), options.world_size)
        left = common - self._start.consumed
        if options.drop_last:
            return max(left, 0) // options.batch_size
        return math.ceil(max(left + (extra > (0 if options.equal_steps else options.rank)), 0) / options.batch_size)

    @property
    def epoch(self) -> int:
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Start the next pass at this epoch. A loaded state within the same epoch keeps its place."""
        if epoch < 0:
            raise UsageError(f"an epoch must not be negative, but is {epoch}")
        self._start = self._position = self._start if epoch == self._start.epoch else Position(int(epoch))

    @property
    def kept_share(self) -> float:
        """The share of frames that keep-ranges leave in. For a rule, it is over the data files met so far."""
        shards = self._plan.shards
        shards.counts([number for number in range(len(shards.all)) if not shards.is_lazy(number)])
        kept = shards.kept.copy()
        within = sum(kept.values()) / sum(shards.all[number].frames for number in kept) if kept else 1.0
        return within * self._loaded_frames / self.num_frames if self.num_frames else 1.0

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON types. It counts the samples handed out, and any one rank's serves all ranks."""
        shards = self._plan.shards
        return {
            "version": STATE_VERSION,
            "selection": self._selection,
            "commits": [dataset.commit for dataset in self._datasets],
            "seed": int(self._plan.seed),
            "layout": dataclasses.asdict(self._plan.layout),
            "epoch": self._position.epoch,
            "earlier": [list(each) for each in self._position.earlier],
            "world_size": self.options.world_size,
            "consumed": self._position.consumed,
            "kept": sorted([number, count] for number, count in shards.kept.copy().items() if shards.is_lazy(number)),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state, with its seed and order, on any number of ranks and with any batch size."""
        if state.get("version") != STATE_VERSION:
            raise UsageError(f"this is not a stream state of version {STATE_VERSION}")
        for dataset, commit in zip(self._datasets, state["commits"], strict=False):
            if commit and dataset.commit and commit != dataset.commit:
                raise UsageError(f"cannot resume: {dataset.source} has changed; open it at its old revision, @{commit}")
        if state["selection"] != self._selection:
            raise UsageError(
                "cannot resume: the datasets, episodes, keep-ranges or weights have changed since the state was saved"
            )
        layout = Layout(**state["layout"])
        if (layout, state["seed"]) != (self._plan.layout, self._plan.seed):
            self._use(layout, state["seed"])
        self._plan.shards.kept = dict(state["kept"]) | self._plan.shards.kept
        earlier, consumed = tuple((ranks, count) for ranks, count in state["earlier"]), state["consumed"]
        if consumed and state["world_size"] != self.options.world_size:
            earlier, consumed = (*earlier, (state["world_size"], consumed)), 0
        self._start = self._position = Position(state["epoch"], earlier, consumed)

    @cached_property
    def _selection(self) -> str:
        digest = hashlib.sha256(repr(self._weights).encode())
        for part, rows in zip(self.parts, self._rows, strict=True):
            table, keep = part.dataset.episodes, part.keep
            digest.update(shape_digest(part.dataset).encode())
            digest.update(np.stack([rows, table.data_file[rows]]).astype("<i8").tobytes())
            if isinstance(keep, KeepRule):
                digest.update(keep.name.encode())
            elif keep is not None:
                episodes = zip(table.index[rows].tolist(), table.length[rows].tolist(), strict=True)
                digest.update(repr([tidy_ranges(keep[index], length) for index, length in episodes]).encode())
        return digest.hexdigest()[:16]


def _rows_to_load(part: Part, rows: np.ndarray) -> np.ndarray:
    table = part.dataset.episodes
    if isinstance(part.keep, Mapping):
        rows = np.intersect1d(rows, table.rows_of(index for index, ranges in part.keep.items() if len(ranges)))
    return rows[table.length[rows] > 0]


def _check_weights(parts: Sequence[Part]) -> list[float] | None:
    if all(part.weight is None for part in parts):
        return None
    weights = [float(part.weight) for part in parts if part.weight is not None and 0 < part.weight < math.inf]
    if len(weights) != len(parts):
        raise UsageError(f"give every source a positive weight, or none: got {[part.weight for part in parts]}")
    return weights if len(parts) > 1 else None
