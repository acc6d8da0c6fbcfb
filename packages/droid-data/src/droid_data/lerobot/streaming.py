"""StreamingLeRobotDataset."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from droid_data.dataset import Dataset
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.lerobot.items import Item, ItemSpec, Transform, check_transform, for_backend, selected_rows
from droid_data.lerobot.location import Root
from droid_data.lerobot.metadata import LeRobotDatasetMetadata
from droid_data.lerobot.passes import Passes
from droid_data.lerobot.relocated import Relocated
from droid_data.lerobot.sharding import Deck, check_rank, deal, split
from droid_data.lerobot.streamed import StreamedReader
from droid_data.stores import open_store
from droid_data.stream import StreamOptions

_STRATEGIES = ("remaining", "round_robin")
_SMALLEST_POOL = 32


class StreamingLeRobotDataset(IterableDataset[Item]):
    """Every selected frame once an epoch, across ranks and DataLoader workers, fetched by byte range.

    Beyond lerobot's arguments, `image_size` is the (height, width) that cameras are scaled to as they are decoded,
    and `columns` names the features to read.
    """

    def __init__(
        self,
        repo_id: str,
        root: Root = None,
        episodes: Iterable[int] | None = None,
        image_transforms: Transform | None = None,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        tolerance_s: float = 1e-4,
        revision: str | None = None,
        force_cache_sync: bool = False,
        streaming: bool | None = None,
        buffer_size: int = 1000,
        max_num_shards: int = 16,
        seed: int = 42,
        rng: np.random.Generator | None = None,
        shuffle: bool = True,
        return_uint8: bool = False,
        depth_output_unit: str = "mm",
        video_backend: str | None = None,
        data_root: Root = None,
        episode_pool_size: int | None = None,
        prefetch_episodes: int = 8,
        byte_budget_gb: float = 8.0,
        repeat: bool = False,
        *,
        repo_type: str = "dataset",
        token: str | bool | None = None,
        decode_threads: int = 2,
        decoded_queue_size: int = 8,
        video_decoder_cache_size: int | None = None,
        native_http_connections: int | None = None,
        native_http_subranges: int = 1,
        sidecar_lock_timeout_s: float = 1800,
        sampling_strategy: Any = "remaining",
        subfolder: str | None = None,
        image_size: tuple[int, int] | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        self.sampling_strategy = getattr(sampling_strategy, "value", sampling_strategy)
        if self.sampling_strategy not in _STRATEGIES:
            raise UnknownKeyError(f"unknown sampling_strategy {sampling_strategy!r}", _STRATEGIES)
        sizes = {"episode_pool_size": episode_pool_size, "byte_budget_gb": byte_budget_gb}
        for name, value in (sizes | {"decode_threads": decode_threads}).items():
            if value is not None and not value > 0:
                raise UsageError(f"{name} must be positive, not {value}")
        self.image_transforms = check_transform(image_transforms)
        self.meta = meta = LeRobotDatasetMetadata(
            repo_id, root, revision, force_cache_sync, repo_type=repo_type, token=token, subfolder=subfolder
        )
        self.repo_id, self.root, self.revision, self.subfolder = repo_id, meta.root, meta.revision, subfolder
        self.delta_timestamps, self.tolerance_s = delta_timestamps, tolerance_s
        self.seed, self.shuffle, self.repeat, self.decode_threads = seed, shuffle, repeat, decode_threads
        self.episode_pool_size, self.byte_budget_gb = episode_pool_size, byte_budget_gb
        self.episodes = None if episodes is None else list(episodes)

        dataset = meta.dataset if data_root is None else Dataset(Relocated(meta.store, open_store(data_root, token)))
        self._dataset, rows = for_backend(dataset, video_backend), selected_rows(dataset, self.episodes)
        self._spec = ItemSpec(
            dataset, delta_timestamps, tolerance_s, columns, image_size, return_uint8, depth_output_unit
        )
        if columns is not None or image_size is not None:
            meta.show_only(list(self._spec.features), image_size)
        meta.rescale_depth_stats(depth_output_unit)
        self._deck = Deck(dataset.episodes.index[rows], dataset.episodes.length[rows])
        self._num_episodes = len(rows)

        self._shard: tuple[int, int] | None = None
        self._reader: tuple[object, StreamedReader] | None = None
        self._own_state: tuple[int, int] | None = None
        self._position: dict[str, int] | None = None
        self._passes = Passes()

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return vars(self) | {"_reader": None, "_shard": self._shard or _process_group()}

    num_frames = property(lambda self: len(self._deck.frames))
    num_episodes = property(lambda self: self._num_episodes)
    fps = property(lambda self: self.meta.fps)
    features = property(lambda self: self.meta.features)
    depth_output_unit = property(lambda self: self._spec.depth_unit)

    def set_data_parallel_shard(self, rank: int, world_size: int) -> None:
        """Use this rank, whatever torch.distributed and the environment say."""
        check_rank(rank, world_size)
        self._shard = rank, world_size

    def num_frames_for_rank(self, rank: int, world_size: int, num_workers: int = 1) -> int:
        """Ranks differ by at most one frame."""
        return len(self._deck.of_rank(rank, world_size))

    def num_episodes_for_rank(self, rank: int, world_size: int) -> int:
        """An episode that two ranks share counts for the one that has its first frame."""
        return self._deck.episodes_starting_in(self._deck.of_rank(rank, world_size))

    def state_dict(self) -> dict[str, int]:
        """The position of the samples yielded by this process."""
        epoch, offset, batch_size = self._passes.start
        return {"epoch": epoch, "offset": offset, "batch_size": batch_size} | (self._position or {})

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Start the next pass `offset` samples into this rank's `epoch`, which it took in batches of `batch_size`."""
        epoch, offset, batch_size = state.get("epoch", 0), state.get("offset", 0), state.get("batch_size", 1)
        if epoch < 0 or offset < 0 or batch_size < 1:
            raise UsageError(f"a state needs an epoch and an offset from 0, and a batch_size from 1: got {dict(state)}")
        if get_worker_info():  # a loader that saves each worker's state
            self._own_state = epoch, offset
        else:
            self._passes.restart(epoch, offset, batch_size)
            self._position = None

    def set_epoch(self, epoch: int) -> None:
        self.load_state_dict({"epoch": epoch, "batch_size": self.state_dict()["batch_size"]})

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        environment = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        rank, world_size = self._shard or _process_group() or environment
        shares = split(self._deck.of_rank(rank, world_size), workers)

        reader, (epoch, offset, batch_size) = rank * workers + number, self._passes.start
        if self._own_state:
            (own_epoch, consumed), self._own_state = self._own_state, None
            passes = self._passes.begin(reader, at=own_epoch - epoch)
        else:
            passes = self._passes.begin(reader)
            sizes = [math.inf if self.repeat and share else len(share) for share in shares]
            taken, turn = deal(0 if passes else offset, batch_size, sizes)
            # A new loader starts with its first worker, so that one stands in for the worker whose turn it was.
            number = (number + turn) % workers
            consumed = taken[number]
        self._position = {"epoch": epoch + passes, "offset": consumed}
        return self._items(shares[number], workers, self._position)

    def _items(self, share: range, workers: int, position: dict[str, int]) -> Iterator[Item]:
        if share and self.repeat:
            laps, position["offset"] = divmod(position["offset"], len(share))
            position["epoch"] += laps
        while True:
            if position["offset"] < len(share):
                epoch = position["epoch"] if self.shuffle else 0
                for item in self._reader_of(share, workers).items(epoch, position["offset"]):
                    position["offset"] += 1
                    yield self._spec.finished(item, self.image_transforms)
            position |= {"epoch": position["epoch"] + 1, "offset": 0}
            if not (share and self.repeat):
                return

    def _reader_of(self, share: range, workers: int) -> StreamedReader:
        """It is kept from pass to pass, so that a share which fits the budget is decoded once."""
        key = (os.getpid(), share, self.seed)
        if self._reader is None or self._reader[0] != key:
            memory_gb = self.byte_budget_gb * 2**30 / 1e9 / workers
            if self.episode_pool_size is None:  # the budget is a ceiling; the usual pool needs less
                memory_gb = min(memory_gb, max(StreamOptions.memory_gb / workers, 1))
            pool_runs = self.episode_pool_size or max(StreamOptions.pool_runs // workers, _SMALLEST_POOL)
            options = {
                "seed": self.seed,
                "memory_gb": memory_gb,
                "pool_runs": pool_runs,
                "threads": self.decode_threads,
            }
            self._reader = key, StreamedReader(self._dataset, self._deck.ranges(share), self._spec, options)
        return self._reader[1]


def _process_group() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None
