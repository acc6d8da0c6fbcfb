"""The order of samples, as properties over made-up frame ranges. Nothing here reads a file."""

from collections import Counter
from dataclasses import replace

import numpy as np
from droid_data.stream.shards import tidy_ranges
from droid_data.stream.share import Share
from droid_data.stream.tape import ShardTape, WeightedTape, cut_runs, spread_evenly
from hypothesis import given, settings
from hypothesis import strategies as st

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


class MadeUp:
    def __init__(self, lengths):
        self.lengths, self.asked = lengths, set()

    def counts(self, numbers):
        self.asked.update(numbers)
        return [sum(self.lengths[number]) for number in numbers]

    def ranges(self, number):
        return np.array([(row, 0, length) for row, length in enumerate(self.lengths[number])], int).reshape(-1, 3)

    def everything(self):
        return [
            (shard, row, frame)
            for shard, lengths in enumerate(self.lengths)
            for row, length in enumerate(lengths)
            for frame in range(length)
        ]

    def tape(self, window=3, run_length=32, seed=(0,)):
        return ShardTape(self, spread_evenly([range(len(self.lengths))], seed), window, run_length, seed)


def batches(share, batch_size, consumed=0, equal=True, drop_last=False):
    spare = equal and not drop_last and share.needs_spare(consumed, batch_size)
    by_turn = {}
    for block in share.blocks(consumed, spare):
        by_turn.update(zip(block.turns.tolist(), block.samples.tolist(), strict=True))
    steps = share.steps(consumed, batch_size, equal=equal, drop_last=drop_last)
    return [[by_turn[turn] for turn in range(step.start, step.stop)] for step in steps]


def flat(nested):
    return [each for inner in nested for each in inner]


shards = st.lists(st.lists(st.sampled_from([0, 1, 2, 31, 33, 200, 900]), max_size=8), min_size=1, max_size=9).map(
    MadeUp
)
pools = st.sampled_from([0, 40, 1000, 5000])


@quick
@given(shards, st.integers(1, 9), st.sampled_from([1, 8, 32]), pools, st.integers(1, 4), st.integers(1, 70))
def test_ranks_share_every_frame_once_in_equal_steps(made, window, run_length, pool, ranks, batch_size):
    tape, everything = made.tape(window, run_length), made.everything()
    each = [batches(Share(tape, (1,), pool, rank, ranks), batch_size) for rank in range(ranks)]
    seen = flat(flat(each))
    assert len({len(steps) for steps in each}) == 1
    assert all(0 < len(batch) <= batch_size for batch in flat(each))
    assert sorted(set(seen)) == everything
    padded = batch_size == 1 or len(everything) < ranks
    assert len(seen) - len(everything) == (-len(everything) % ranks if padded else 0)


@quick
@given(shards, pools, st.integers(1, 4), st.integers(1, 70))
def test_unequal_steps_never_pad_and_drop_last_gives_full_batches(made, pool, ranks, batch_size):
    shares = [Share(made.tape(), (1,), pool, rank, ranks) for rank in range(ranks)]
    assert sorted(flat(flat(batches(share, batch_size, equal=False) for share in shares))) == made.everything()
    for share in shares:
        sizes = [len(batch) for batch in batches(share, batch_size, drop_last=True)]
        assert sizes == [batch_size] * (len(made.everything()) // ranks // batch_size)


@quick
@given(shards, pools, st.integers(1, 3), st.floats(0, 1))
def test_resuming_gives_the_very_next_batches(made, pool, ranks, share_done):
    whole = batches(Share(made.tape(), (1,), pool, ranks - 1, ranks), 16)
    done = int(share_done * max(len(whole) - 1, 0))
    resumed = batches(Share(made.tape(), (1,), pool, ranks - 1, ranks), 16, len(flat(whole[:done])))
    assert resumed == whole[done:]


@quick
@given(shards, pools, st.lists(st.tuples(st.integers(1, 4), st.floats(0, 1)), min_size=1, max_size=3))
def test_changing_the_number_of_ranks_neither_repeats_nor_loses(made, pool, legs):
    tape, seen = made.tape(), []
    for leg, (ranks, share_done) in enumerate(legs):
        share = Share(tape, (leg,), pool, world_size=ranks)
        orders = [flat(batches(replace(share, rank=rank), 7, equal=False)) for rank in range(ranks)]
        consumed = int(share_done * min(map(len, orders)))
        seen += flat(order[:consumed] for order in orders)
        tape = share.remaining(consumed)
    assert sorted(seen + flat(batches(Share(tape, (9,), pool), 7))) == made.everything()


def test_a_window_of_shards_mixes_episodes_and_reveals_counts_lazily():
    made = MadeUp([[300] * 200] * 20)
    blocks = Share(made.tape(window=8), (0,), pool=6400).blocks(0)
    turns, samples = (
        np.concatenate(each)
        for each in zip(*((b.turns, b.samples) for b, _ in zip(blocks, range(4), strict=False)), strict=True)
    )
    ordered = samples[np.argsort(turns)]
    assert len(made.asked) == 8
    assert len(set(ordered[:32]["shard"])) <= 2
    warm = ordered[12_000:12_256]
    assert len(set(warm[["shard", "row"]].tolist())) >= 128
    assert len(set(warm["shard"])) >= 6


def test_weights_hold_everywhere_and_a_short_source_goes_round_again():
    made = MadeUp([[1000] * 9, [50] * 4, [500]])
    tape = WeightedTape(lambda source, lap: ShardTape(made, [source], 1, 32, (source, lap)), [2, 1, 1], 8000)
    samples = tape.samples(np.arange(tape.available(10**6)))
    for stretch in samples.reshape(-1, 400):
        np.testing.assert_allclose(np.bincount(stretch["shard"]), [200, 100, 100], atol=1)
    repeats = Counter(samples.tolist())
    assert {(shard, count) for (shard, _, _), count in repeats.items()} == {(0, 1), (1, 10), (2, 4)}


@quick
@given(st.lists(st.tuples(st.integers(-5, 120), st.integers(-5, 120)), max_size=6), st.integers(1, 40))
def test_runs_cover_exactly_the_kept_frames(ranges, run_length):
    tidy = np.array([(0, *each) for each in tidy_ranges(ranges, 100)], int).reshape(-1, 3)
    runs = cut_runs(tidy, run_length)
    assert flat(range(start, stop) for _, start, stop in runs) == [
        frame for frame in range(100) if any(start <= frame < stop for start, stop in ranges)
    ]
    assert (runs[:, 1] // run_length == (runs[:, 2] - 1) // run_length).all()
