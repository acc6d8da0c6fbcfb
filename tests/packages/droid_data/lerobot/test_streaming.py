import itertools
import math
import time

import numpy as np
import pytest
from droid_data.lerobot import StreamingLeRobotDataset
from droid_data.lerobot.sharding import Deck, deal, split
from hypothesis import given, settings
from hypothesis import strategies as st
from support.items import ACTION, WINDOWS, check_item, in_seconds, pairs
from torch.utils.data import DataLoader


def load(painted, **options):
    return StreamingLeRobotDataset("a/b", painted.path, **{"columns": [ACTION]} | options)


def order(items):
    return [int(item["index"]) for item in items]


def test_an_epoch_is_every_frame_once_and_right(painted):
    dataset = load(painted, columns=None, episodes=[9, 3, 20, 5], delta_timestamps=in_seconds(WINDOWS))
    found = [check_item(painted, item, WINDOWS) for item in dataset]
    assert found != sorted(found) == painted.samples([3, 5, 9, 20])
    assert (dataset.num_frames, dataset.num_episodes, dataset.fps) == (len(found), 4, 15)


def test_the_order_follows_seed_and_epoch(painted):
    dataset = load(painted)
    first, second = order(dataset), order(dataset)
    assert first != second
    assert first == order(load(painted)) != order(load(painted, seed=1))
    assert dataset.state_dict() == {"epoch": 2, "offset": 0, "batch_size": 1}
    dataset.set_epoch(1)
    assert order(dataset) == second
    assert order(itertools.islice(load(painted, repeat=True), 2 * len(first))) == first + second
    replaying = load(painted, shuffle=False)
    assert order(replaying) == order(replaying) == first


@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_share_no_frame_even_with_seeds_of_their_own(painted, workers, monkeypatch):
    found = []
    for rank in range(3):
        dataset = load(painted, seed=rank)
        if workers:
            dataset.set_data_parallel_shard(rank, 3)
        else:
            monkeypatch.setenv("RANK", str(rank))
            monkeypatch.setenv("WORLD_SIZE", "3")
        own = pairs(DataLoader(dataset, 16, num_workers=workers))
        assert len(own) == dataset.num_frames_for_rank(rank, 3, workers)
        assert sum(frame == 0 for _, frame in own) == dataset.num_episodes_for_rank(rank, 3)
        found += own
    assert sorted(found) == painted.samples()


@pytest.mark.parametrize(("start", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_workers_move_on_an_epoch_and_hear_set_epoch(painted, start, persistent):
    dataset = load(painted, columns=None, episodes=[0, 1, 2, 3], image_size=(8, 8))
    next(iter(dataset))
    loader = DataLoader(dataset, 8, num_workers=2, multiprocessing_context=start, persistent_workers=persistent)
    next(iter(loader))
    dataset.set_epoch(5)
    fifth, sixth = pairs(loader), pairs(loader)
    assert fifth != sixth
    assert sorted(fifth) == sorted(sixth) == painted.samples([0, 1, 2, 3])
    dataset.set_epoch(6)
    assert pairs(loader) == sixth


def test_a_look_at_one_batch_does_not_use_up_a_slow_workers_offset(painted):
    def loader_of(dataset, delay):
        options = {"multiprocessing_context": "fork", "persistent_workers": True}
        return DataLoader(
            dataset, 8, num_workers=2, worker_init_fn=lambda worker: time.sleep(worker * delay), **options
        )

    whole, dataset = pairs(loader_of(load(painted), 0)), load(painted)
    next(iter(loader := loader_of(dataset, 1)))
    dataset.load_state_dict({"offset": 32, "batch_size": 8})
    assert pairs(loader) == whole[32:]
    assert len(pairs(loader)) == len(whole)


def test_a_saved_state_resumes_once(painted):
    whole, first = order(load(painted)), load(painted)
    head = order(itertools.islice(first, 100))
    second = load(painted)
    second.load_state_dict(first.state_dict())
    assert head + order(second) == whole
    assert len(order(second)) == len(whole)
    with pytest.raises(ValueError, match="offset"):
        second.load_state_dict({"offset": -1})


@pytest.mark.parametrize(("repeat", "steps"), [(False, 7), (False, 47), (True, 61)])
def test_a_loader_resumes_from_its_count_of_samples(painted, repeat, steps):
    def batches(state, count):
        dataset = load(painted, repeat=repeat)
        dataset.load_state_dict(state)
        return list(itertools.islice(DataLoader(dataset, 16, num_workers=2), count))

    whole = batches({}, steps + 10)
    resumed = batches({"offset": len(pairs(whole[:steps])), "batch_size": 16}, 10)
    assert pairs(resumed) == pairs(whole[steps:])


def test_workers_share_the_byte_budget(painted):
    dataset = load(painted, columns=None, image_size=(360, 640), byte_budget_gb=0.2)
    assert next(iter(dataset))["task"]
    with pytest.raises(Exception, match="byte_budget_gb"):
        next(iter(DataLoader(dataset, num_workers=2)))


def test_data_root_holds_the_rows_and_videos(painted, tmp_path):
    (tmp_path / "meta").symlink_to(painted.path / "meta")
    dataset = StreamingLeRobotDataset("a/b", tmp_path, episodes=[6], data_root=f"file://{painted.path}")
    assert sorted(check_item(painted, item) for item in dataset) == painted.samples([6])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=12), st.integers(1, 5), st.integers(1, 4))
def test_shares_partition_the_frames(lengths, ranks, workers):
    deck = Deck(np.arange(len(lengths)) * 2, np.array(lengths, int))
    shares = [share for rank in range(ranks) for share in split(deck.of_rank(rank, ranks), workers)]
    found = [(episode, at) for share in shares for episode, [ends] in deck.ranges(share).items() for at in range(*ends)]
    assert sorted(found) == [(2 * row, at) for row, length in enumerate(lengths) for at in range(length)]
    assert np.ptp([len(deck.of_rank(rank, ranks)) for rank in range(ranks)]) <= 1


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(0, 60), st.integers(1, 4), st.integers(1, 5), st.booleans())
def test_dealing_matches_a_loader_taking_turns(frames, workers, batch_size, repeat):
    sizes = [math.inf if repeat and share else len(share) for share in split(range(frames), workers)]
    taken = [0] * workers
    for worker in list(range(workers)) * 20:
        if count := min(batch_size, sizes[worker] - taken[worker]):
            taken[worker] += count
            dealt, turn = deal(sum(taken), batch_size, sizes)
            assert dealt == taken
            turns = [[(first + step) % workers for step in range(workers)] for first in (turn, worker + 1)]
            ours, loaders = ([each for each in order if taken[each] < sizes[each]] for order in turns)
            assert ours == loaders
