import json
import multiprocessing
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow.compute as pc
import pytest
from droid_data import DataError, KeepRule, Part, mix, open_dataset
from droid_data.video import reader
from support import CAMERAS, EXTERIOR_1, EXTERIOR_2, WRIST, read_ids

ACTION, JOINTS = "action.joint_velocity", "observation.state.joint_positions"
ROWS = {ACTION: range(8), JOINTS: [-1, 0], "action.gripper_position": [-100, 0, 100]}
WINDOWS = ROWS | {WRIST: [-1, 0], EXTERIOR_1: [0]}
# Too little for the whole dataset at this size, so runs come and go as they do at full scale.
TIGHT = {"image_size": (96, 96), "memory_gb": 0.04, "batch_size": 16}


@pytest.fixture(scope="module")
def dataset(painted):
    return open_dataset(painted.path)


def pairs(batches):
    return [pair for b in batches for pair in zip(b["episode_index"].tolist(), b["frame_index"].tolist(), strict=True)]


def checked(painted, stream, windows):
    return [pair for batch in stream for pair in painted.check_batch(batch, windows)]


def take(stream, count):
    return [batch for _, batch in zip(range(count), stream, strict=False)]


def test_batches_have_the_documented_shapes(dataset):
    batch = next(iter(dataset.stream(WINDOWS, batch_size=5, image_size=(20, 30))))
    assert batch[ACTION].shape == (5, 8, 7) and batch[ACTION].dtype == np.float32
    assert batch[f"{ACTION}_is_pad"].shape == (5, 8)
    assert batch["action.gripper_position"].shape == (5, 3, 1)
    assert batch[WRIST].shape == (5, 2, 20, 30, 3) and batch[WRIST].dtype == np.uint8


@pytest.mark.parametrize("options", [{}, TIGHT, {"run_length": 5, "pool_runs": 3, "batch_size": 7}])
def test_each_epoch_gives_every_frame_once_in_a_new_order(painted, dataset, options):
    stream = dataset.stream(WINDOWS, **options)
    first, second = checked(painted, stream, WINDOWS), checked(painted, stream, WINDOWS)
    assert sorted(first) == sorted(second) == painted.samples()
    assert first != second
    stream.set_epoch(0)
    assert pairs(stream) == first


@pytest.mark.parametrize(
    "spec",
    [
        {"codec": "h264", "gop": 25, "b_frames": 2, "keyframe_per_episode": False},
        {"version": "v2.1", "codec": "mpeg4", "gop": 12},
        {"codec": "png", "row_group_per_episode": True},
    ],
)
def test_other_layouts_stream(variant, spec):
    painted = variant(**spec)
    windows = {ACTION: [0, 1], WRIST: [-20, 0]}
    assert sorted(checked(painted, open_dataset(painted.path).stream(windows), windows)) == painted.samples()


def test_runs_grow_where_keyframes_are_sparse(variant, dataset):
    sparse = variant(codec="h264", gop=250, keyframe_per_episode=False, cameras=(WRIST,), episodes_per_video_file=(24,))
    streams = [each.stream({WRIST: [0]}) for each in (dataset, open_dataset(sparse.path))]
    assert [stream.state_dict()["layout"]["run_length"] for stream in streams] == [32, 128]
    assert sorted(checked(sparse, streams[1], {WRIST: [0]})) == sparse.samples()


def test_order_depends_on_the_seed_and_not_on_threads(dataset):
    def order(**options):
        return pairs(dataset.stream({WRIST: [0]}, **TIGHT, **options))

    assert order(threads=1) == order(threads=5) != order(seed=1)


def test_time_ordered_subset(painted, dataset):
    stream = dataset.stream(WINDOWS, episodes=[15, 3, 20, 9, 3], shuffle=False, batch_size=10)
    assert len(stream) == 3
    assert checked(painted, stream, WINDOWS) == painted.samples([3, 9, 15, 20])


def test_a_later_epoch_fetches_and_decodes_nothing(hub, served, painted, monkeypatch):
    stream = open_dataset(served).stream(WINDOWS)
    pairs(stream)
    hub.reset()
    monkeypatch.delattr(reader.decode, "decode_clip")
    assert sorted(checked(painted, stream, WINDOWS)) == painted.samples()
    assert hub.traffic.requests == 0


def test_rows_alone_fetch_no_video_and_no_range_twice(hub, served, painted):
    assert len(pairs(open_dataset(served).stream(ROWS))) == painted.num_frames
    reads = Counter((each.file, each.range) for each in hub.log if each.host == "cdn")
    assert hub.traffic.video_bytes == 0 and set(reads.values()) == {1}


def test_a_camera_group_decodes_one_camera(hub, served, painted):
    stream = open_dataset(served).stream(
        {"view": [-1, 0]}, camera_groups={"view": [EXTERIOR_1, EXTERIOR_2]}, run_length=8
    )
    drawn = Counter()
    for batch in stream:
        ids = read_ids(batch["view"])
        np.testing.assert_array_equal(ids.frame[:, 1], batch["frame_index"])
        np.testing.assert_array_equal(ids.camera[:, 0], ids.camera[:, 1])
        drawn.update(ids.camera[:, 0].tolist())
    assert set(drawn) == {0, 1} and min(drawn.values()) > painted.num_frames / 4
    runs = sum(-(-length // 8) for length in painted.lengths)
    assert sum(each.host == "cdn" and each.file.endswith(".mp4") for each in hub.log) < 1.3 * runs


def test_sources_mix_once_each_or_by_weight(cosmos, dataset):
    failure, windows = open_dataset(cosmos.failure.path), {WRIST: [0]}
    plain = list(mix([Part(dataset), Part(failure)], windows))
    sources = np.concatenate([batch["source_index"] for batch in plain])
    assert np.bincount(sources).tolist() == [cosmos.success.num_frames, cosmos.failure.num_frames]
    weighted = list(mix([Part(dataset, 1), Part(failure, 3)], windows))
    assert np.concatenate([batch["source_index"] for batch in weighted]).mean() == pytest.approx(0.75, abs=0.01)
    for batch in plain + weighted:
        ids = read_ids(batch[WRIST][:, 0])
        np.testing.assert_array_equal([ids.root, ids.episode], [batch["source_index"], batch["episode_index"]])


def test_keep_ranges_choose_samples_but_windows_reach_outside(painted, dataset):
    stream = dataset.stream(WINDOWS, keep={5: [(30, 35), (33, 40), (68, 99)], 0: [(0, 2)], 1: []})
    assert sorted(checked(painted, stream, WINDOWS)) == [(0, 0), (0, 1)] + [(5, f) for f in [*range(30, 40), 68, 69]]
    assert stream.kept_share == pytest.approx(14 / painted.num_frames)


def positive_frames(episode):
    return [(frame, frame + 1) for frame in np.flatnonzero(episode[ACTION][:, 0] > 0)]


RULE = KeepRule("positive", (ACTION,), positive_frames)


def test_a_keep_rule_runs_as_files_arrive(painted, dataset):
    stream = dataset.stream(WINDOWS, keep=RULE)
    expected = [
        (episode, frame) for episode, frame in painted.samples() if painted.values(ACTION, episode, frame)[0] > 0
    ]
    assert sorted(checked(painted, stream, WINDOWS)) == expected
    assert stream.kept_share == pytest.approx(len(expected) / painted.num_frames)


def test_filters_and_samples_of_episodes(painted, dataset):
    long = [episode for episode, length in enumerate(painted.lengths) if length > 40]
    assert (
        dataset.filter_episodes(pc.field("length") > 40)
        == dataset.filter_episodes(lambda row: row["length"] > 40)
        == long
    )
    sample = dataset.sample_episodes(8, seed=3)
    assert sorted(Counter(map(painted.lab, set(sample))).values()) == [2, 2, 2, 2]
    assert sample == dataset.sample_episodes(8, seed=3) != dataset.sample_episodes(8, seed=4)


@pytest.mark.parametrize("keep", [None, RULE])
@pytest.mark.parametrize("epoch", [0, 1])
def test_resume_gives_the_next_batch(dataset, keep, epoch):
    stream = dataset.stream(ROWS, batch_size=32, seed=5, keep=keep)
    stream.set_epoch(epoch)
    seen = pairs(take(stream, 4))
    state = json.loads(json.dumps(stream.state_dict()))
    resumed = dataset.stream(ROWS, batch_size=32, keep=keep)
    resumed.load_state_dict(state)
    resumed.set_epoch(epoch)
    assert seen + pairs(resumed) == pairs(stream)
    assert resumed.epoch == epoch + 1


def test_resume_does_not_fetch_what_it_skips(hub, served):
    def make():
        return open_dataset(served).stream({WRIST: [0]}, run_length=8, pool_runs=4, batch_size=32)

    stream = make()
    take(stream, len(stream) - 2)
    before = hub.traffic.video_bytes
    hub.reset()
    resumed = make()
    resumed.load_state_dict(stream.state_dict())
    assert len(list(resumed)) == 2 and hub.traffic.video_bytes < before / 4


def test_resume_on_other_ranks(painted, dataset):
    def ranks(count):
        return [dataset.stream(WINDOWS, rank=rank, world_size=count, **TIGHT) for rank in range(count)]

    before, after = ranks(3), ranks(2)
    seen = [pair for stream in before for pair in pairs(take(stream, 5))]
    for stream in after:
        stream.load_state_dict(before[0].state_dict())
    steps = len(after[0])
    rest = [list(stream) for stream in after]
    assert [len(batches) for batches in rest] == [steps, steps]
    assert sorted(seen + checked(painted, rest[0] + rest[1], WINDOWS)) == painted.samples()


def test_resume_is_refused_after_a_change(cosmos, dataset):
    state = dataset.stream(ROWS).state_dict()
    changed = [
        dataset.stream(ROWS, episodes=[1]),
        dataset.stream(ROWS, keep=RULE),
        open_dataset(cosmos.failure.path).stream(ROWS),
    ]
    for stream in changed:
        with pytest.raises(DataError, match="cannot resume"):
            stream.load_state_dict(state)


def test_damage_raises_unless_skipping_is_asked_for(painted, tmp_path):
    broken = painted.copy_to(tmp_path / "broken")
    broken.video_file(0, EXTERIOR_1).unlink()
    broken.data_file(23).write_bytes(b"junk")
    dataset = open_dataset(broken.path)
    with pytest.raises(DataError, match="episode"):
        pairs(dataset.stream(WINDOWS))
    stream = dataset.stream(WINDOWS, on_error="skip", batch_size=8)
    assert sorted(checked(painted, stream, WINDOWS)) == painted.samples(range(5, 18))
    assert stream.skipped == painted.num_frames - len(painted.samples(range(5, 18)))


def _report_order(stream, results):
    results.put(pairs(stream))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_stream_in_use_survives_fork_and_pickle(served):
    stream = open_dataset(served).stream({WRIST: [0]}, **TIGHT)
    running = iter(stream)
    first = next(running)
    copy, context = pickle.loads(pickle.dumps(stream)), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=_report_order, args=(stream, results))
    child.start()
    assert results.get(timeout=300) == pairs([first, *running]) == pairs(copy)
    child.join()


def test_a_program_exits_with_a_stream_half_read(painted):
    program = f"""
import droid_data
kept = iter(droid_data.open_dataset({str(painted.path)!r}).stream({{{WRIST!r}: [0]}}, batch_size=2))
next(kept)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("windows", "options", "message"),
    [
        ({"action": [0]}, {}, "choose from: .*action.joint_velocity"),
        ({ACTION: [0.5]}, {}, "whole frame offsets"),
        ({ACTION: 8}, {}, "whole frame offsets"),
        (ROWS, {"batchsize": 3}, "choose from: batch_size"),
        (ROWS, {"episodes": [24]}, "no episode 24.*from 0 to 23"),
        (ROWS, {"rank": 1}, "rank must be"),
        (dict.fromkeys(CAMERAS, range(2)), {"image_size": (2000, 2000)}, "do not fit in memory_gb"),
    ],
)
def test_mistakes_are_named(dataset, windows, options, message):
    with pytest.raises(DataError, match=message):
        dataset.stream(windows, **options)
