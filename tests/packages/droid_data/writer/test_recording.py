import io
import json
import os
import shutil
import sys
import threading
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from droid_data import open_dataset
from droid_data.errors import DataError, UsageError
from droid_data.statistics import QUANTILES
from droid_data.writer import DatasetWriter, FileLimits, Metadata, VideoEncoder, capture, episode_log, new_info
from droid_data.writer.sink import VideoSink
from support import SIGNALS, paint, read_ids
from support.recording import (
    CAMERAS,
    FEATURES,
    SMALL_FILES,
    VARIED_FEATURES,
    assert_recorded,
    frame,
    record,
    varied_frames,
)

H264 = VideoEncoder("h264", preset="ultrafast")


def start(root, **options):
    return DatasetWriter(root, **{"fps": 15, "features": FEATURES, "encoder": H264, **options})


@pytest.mark.parametrize(
    ("encoder", "fps"),
    [
        (None, 15),
        (VideoEncoder("h264", gop=12), 29.97),
        (VideoEncoder("hevc", gop=8, quality=10), 30),
        (VideoEncoder(gop=16), 7.5),
    ],
    ids=["default", "h264 B-frames", "hevc", "av1 long GOP"],
)
def test_frames_stay_with_their_rows_across_rollovers(tmp_path, monkeypatch, encoder, fps):
    monkeypatch.setattr(episode_log, "ROWS_PER_FILE", 3)
    lengths = [9, 1, 30, 2, 17, 5, 21, 8]
    with start(tmp_path, encoder=encoder, fps=fps, limits=SMALL_FILES) as writer:
        for done, length in enumerate(lengths, 1):
            record(writer, length)
            assert open_dataset(tmp_path).num_episodes == done
    dataset = assert_recorded(tmp_path, lengths, tidy=True)
    for series in ("data", *(f"videos/{camera}" for camera in CAMERAS)):
        sizes = [path.stat().st_size for path in (tmp_path / series).glob("*/*")]
        # How well these pictures compress depends on the encoder's version.
        assert len(sizes) < len(lengths) and (len(sizes) > 1 or sizes[0] < SMALL_FILES.file_bytes(series))
    assert dataset.episodes.ids == [f"take {episode}" for episode in range(len(lengths))]


def test_colours_come_back_and_are_tagged(tmp_path):
    colours = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0], [200, 120, 40]], np.uint8)
    with start(tmp_path, features={"top": {"dtype": "video", "shape": (32, 32, 3)}}, encoder=None) as writer:
        writer.add_episode({"top": np.tile(colour, (32, 32, 1)), "task": ""} for colour in colours)
    dataset = open_dataset(tmp_path)
    np.testing.assert_allclose(dataset.episode(0).frames("top").mean(axis=(1, 2)), colours, atol=5)
    with av.open(tmp_path / dataset.episodes.video(0, "top").path) as video:
        picture = next(video.decode(video=0))
    assert (picture.colorspace, picture.color_range) == (6, 1)  # BT.601, limited


def test_every_kind_of_feature_comes_back(tmp_path):
    frames = varied_frames(5)
    with DatasetWriter(tmp_path, fps=10, features=VARIED_FEATURES) as writer:
        writer.add_episode(frames)
    dataset = open_dataset(tmp_path)
    episode, given = dataset.episode(0), {key: np.array([each[key] for each in frames]) for key in frames[0]}
    for key in ("grid", "count", "contact", "note"):
        np.testing.assert_array_equal(episode[key].ravel(), given[key].ravel())
    assert episode["grid"].shape == (5, 2, 3, 4)
    np.testing.assert_array_equal(episode.frames("still"), given["still"])
    np.testing.assert_allclose(episode.frames("depth"), given["depth"] / 1000, atol=0.0021)
    np.testing.assert_allclose(episode.frames("still_mm"), given["still_mm"] / 1000, rtol=1e-6)
    np.testing.assert_array_equal(episode.frames("still_m"), given["still_m"])
    assert [dataset.features[key].info["depth_unit"] for key in ("depth", "still_m")] == ["mm", "m"]
    assert [dataset.tasks[index] for index in episode["task_index"][:, 0]] == given["task"].tolist()
    np.testing.assert_allclose(dataset.stats["grid"]["mean"], given["grid"].mean(axis=0))


def test_depth_episodes_shorter_than_the_encoders_delay_are_saved(tmp_path):
    frames = [{"depth": each["depth"], "task": ""} for each in varied_frames(3)]
    lengths = [1, 2, 3, 2, 1, 2] * 2
    with DatasetWriter(tmp_path, fps=29.97, features={"depth": VARIED_FEATURES["depth"]}) as writer:
        for length in lengths:
            writer.add_episode(frames[:length])
    dataset = open_dataset(tmp_path)
    for episode, length in enumerate(lengths):
        last = dataset.episode(episode).frames("depth", [-1])[0]
        np.testing.assert_allclose(last * 1000, frames[length - 1]["depth"], atol=2.1)


def test_statistics_match_numpy_over_all_frames_even_when_resumed(tmp_path):
    rng = np.random.default_rng(0)
    features = {"x": {"dtype": "float32", "shape": (2,)}, "top": {"dtype": "video", "shape": (48, 64, 3)}}
    values = np.concatenate([rng.normal(centre, 1, (60, 2)) for centre in (0, 50, 1e4)]).astype(np.float32)
    images = (rng.random((180, 48, 64, 3)) ** [1, 2, 4] * 255).astype(np.uint8)
    for part in np.split(np.arange(180), 3):
        with start(tmp_path, features=features, resume=True) as writer:
            writer.add_episode({"x": values[i], "top": images[i], "task": "t"} for i in part)
    stats, pixels = open_dataset(tmp_path).stats, images.reshape(-1, 3) / 255
    for name, rank in QUANTILES.items():
        np.testing.assert_allclose(stats["x"][name], np.quantile(values.astype(float), rank, axis=0))
    np.testing.assert_allclose(stats["x"]["std"], values.astype(float).std(axis=0))
    np.testing.assert_allclose(stats["top"]["std"].ravel(), pixels.std(axis=0), atol=0.003)
    np.testing.assert_allclose(stats["top"]["q50"].ravel(), np.median(pixels, axis=0), atol=0.02)
    assert stats["top"]["mean"].shape == (3, 1, 1)
    assert stats["top"]["count"] == stats["x"]["count"] == [180]
    last = pq.read_table(sorted(tmp_path.glob("meta/episodes/*/*"))[-1])
    np.testing.assert_allclose(last["stats/x/max"][0].as_py(), values[120:].max(axis=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": np.zeros(3, np.float32)}, r"state has the shape \(3,\)"),
        ({"state": np.zeros(2)}, "state is of type float64"),
        ({"state": ["a", "b"]}, "state is of type"),
        ({"state": [1e300, 0]}, "state is of type"),
        ({"state": None}, "state has the shape"),
        ({"wrist": np.zeros((72, 48, 3), np.uint8)}, "wrist has the shape"),
        ({"wrist": np.full((48, 72, 3), 200.0)}, "wrist is of type float64"),
        ({"task": 3}, "task must be a str"),
        ({"stat": 1}, "extra stat"),
        ({"timestamp": 0.1}, "extra timestamp"),
        ({"state": ...}, "lacks state"),
    ],
)
def test_a_bad_frame_is_refused_by_name_and_the_episode_kept(tmp_path, change, message):
    with start(tmp_path) as writer:
        writer.add_frame(frame(0, 0))
        with pytest.raises(UsageError, match=message):
            writer.add_frame({key: value for key, value in (frame(0, 1) | change).items() if value is not ...})
        writer.add_frame(frame(0, 1))
        writer.save_episode()
    assert_recorded(tmp_path, [2])


def test_reused_buffers_lists_and_channel_first_floats_are_taken(tmp_path):
    top = np.empty((48, 72, 3), np.uint8)
    with start(tmp_path) as writer:
        for position in range(20):
            given = frame(0, position)
            top[:] = given["top"]
            wrist = given["wrist"].transpose(2, 0, 1) / 255
            writer.add_frame(given | {"top": top, "wrist": wrist, "state": [0, position]})
        writer.save_episode()
    assert_recorded(tmp_path, [20])


def test_a_discarded_take_leaves_no_trace_and_no_thread(tmp_path):
    threads = threading.active_count()
    with start(tmp_path) as writer:
        record(writer, 4)
        for position in range(7):
            writer.add_frame(frame(99, position))
        writer.discard_episode()
        with pytest.raises(UsageError, match="nothing to save"):
            writer.save_episode()
        writer.add_frame(frame(2, 0))
        writer.add_episode(frame(1, position) for position in range(3))
        writer.save_episode()
        writer.add_frame(frame(99, 0))
    assert_recorded(tmp_path, [4, 3, 1], tidy=True)
    assert threading.active_count() <= threads


def test_a_stalled_encoder_spills_to_disk_and_neither_blocks_nor_drops(tmp_path, monkeypatch):
    released, add = threading.Event(), VideoSink.add
    monkeypatch.setattr(VideoSink, "add", lambda sink, image: (released.wait(), add(sink, image)))
    monkeypatch.setattr(capture, "BACKLOG_BYTES", 30_000)
    with start(tmp_path) as writer:
        tracemalloc.start()
        for position in range(300):
            writer.add_frame(frame(0, position))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        released.set()
        writer.save_episode()
    assert held < 300 * 2 * 48 * 72 * 3 / 5
    assert_recorded(tmp_path, [300])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_av1_encoder_takes_no_real_time_priority():
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    earlier = set(Path("/proc/self/task").iterdir())
    sink = VideoSink(io.BytesIO(), VideoEncoder(threads=2), (64, 64), 15)
    started = [int(thread.name) for thread in set(Path("/proc/self/task").iterdir()) - earlier]
    assert started
    assert {os.sched_getscheduler(thread) for thread in [0, *started]} == {os.SCHED_OTHER}
    sink.finish()


def test_an_encoder_that_loses_a_frame_commits_nothing(tmp_path, monkeypatch):
    add = VideoSink.add
    with start(tmp_path) as writer:
        with monkeypatch.context() as patch:
            patch.setattr(VideoSink, "add", lambda sink, image: read_ids(image).frame == 2 or add(sink, image))
            with pytest.raises(DataError, match="top has 4 pictures for 5 rows"):
                record(writer, 5)
        writer.discard_episode()
        record(writer, 2)
    assert_recorded(tmp_path, [2], tidy=True)


def test_a_late_episode_writes_no_more_than_an_early_one(tmp_path, monkeypatch):
    monkeypatch.setattr(episode_log, "ROWS_PER_FILE", 5)
    written = []
    with start(tmp_path) as writer:
        for _ in range(20):
            before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
            record(writer, 2)
            changed = [path for path in tmp_path.rglob("*.*") if path.stat().st_mtime_ns != before.get(path)]
            written.append(sum(path.stat().st_size for path in changed if path.is_file()))
    assert max(written[15:]) < 1.1 * max(written[:5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fps": 30}, "its fps is 15, not 30"),
        ({"features": FEATURES | {"state": {"dtype": "float32", "shape": (3,)}}}, r"its state is float32 \(2,\)"),
        (
            {"features": FEATURES | {"state": FEATURES["state"] | {"names": ["frame", "episode"]}}},
            "holds episode, frame",
        ),
        ({"features": FEATURES | {"more": {"dtype": "bool"}}}, "no feature more"),
        ({"encoder": VideoEncoder("av1")}, "codec of top is h264"),
        ({"resume": False}, "already holds a dataset"),
    ],
)
def test_resuming_verifies_the_dataset(tmp_path, change, message):
    with start(tmp_path) as writer:
        record(writer, 3)
    with pytest.raises(UsageError, match=message):
        start(tmp_path, **{"resume": True, **change})
    with DatasetWriter(tmp_path, resume=True) as writer:
        record(writer, 4)
    assert assert_recorded(tmp_path, [3, 4], tidy=True).features["top"].info["video.codec"] == "h264"


def test_a_second_writer_is_locked_out_until_the_first_is_dropped(tmp_path):
    writer = start(tmp_path)
    record(writer, 2)
    with pytest.raises(DataError, match="another writer"):
        start(tmp_path, resume=True)
    del writer
    assert_recorded(tmp_path, [2], tidy=True)
    with start(tmp_path, resume=True) as writer:
        pass
    writer.close()
    with pytest.raises(UsageError, match="closed"):
        writer.add_frame(frame(1, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": {"a/b": {"dtype": "float32"}}}, "cannot be called"),
        ({"features": {"x": {"dtype": "float", "shape": (1,)}}}, "choose from: video"),
        ({"features": {"top": {"dtype": "video", "shape": (48, 64, 4)}}}, "shape of top"),
        ({"features": {"top": {"dtype": "video", "shape": (47, 63, 3)}}}, "even height and width"),
        ({"fps": 0}, "fps must be positive"),
    ],
)
def test_a_bad_declaration_creates_nothing(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        start(tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()


def test_files_that_are_not_ours_are_never_overwritten(tmp_path):
    with start(tmp_path) as writer:
        record(writer, 2)
    (tmp_path / "data/chunk-000/file-001.parquet").write_bytes(b"another writer's crash")
    with pytest.raises(UsageError, match=r"file-001\.parquet belongs to no episode"):
        start(tmp_path, resume=True)
    with pytest.raises(UsageError, match="not an empty folder"):
        start(tmp_path / "data", resume=True)


@pytest.mark.parametrize("columns", [{"other": 1}, {"episode_id": 5}, {"length": 5}])
def test_bad_episode_columns_keep_the_episode_pending(tmp_path, columns):
    with start(tmp_path) as writer:
        record(writer, 1)
        writer.add_frame(frame(1, 0))
        with pytest.raises(UsageError, match=next(iter(columns))):
            writer.save_episode(columns)
        writer.save_episode()
    assert_recorded(tmp_path, [1, 1])


def test_a_dataset_from_another_writer_is_continued(painted, tmp_path):
    shutil.copytree(painted.path, tmp_path / "copy")
    before = open_dataset(painted.path)
    episode = before.num_episodes
    with DatasetWriter(tmp_path / "copy", resume=True) as writer:
        numbers = {key: np.zeros(size, np.float32) for key, size in SIGNALS.items()}
        images = [{camera: paint(episode, position) for camera in before.cameras} for position in range(5)]
        writer.add_episode(numbers | each | {"task": "new"} for each in images)
    after = open_dataset(tmp_path / "copy")
    assert read_ids(after.episode(episode).frames(before.cameras[0])).frame.tolist() == list(range(5))
    assert after.episode(episode)["index"][0] == before.num_frames
    assert after.episodes.tasks == [*before.episodes.tasks, ["new"]]
    assert len({pq.read_schema(path).remove_metadata() for path in tmp_path.glob("copy/meta/episodes/*/*")}) == 1


def test_metadata_is_written_by_itself(tmp_path):
    Metadata(tmp_path, new_info(30, {"x": {"dtype": "float32"}}, limits=FileLimits(chunks_size=7))).save()
    for low in (0, 10):
        summary = {"min": [low], "max": [low + 2], "mean": [low + 1], "std": [1]}
        Metadata.load(tmp_path).save_episode(4, [f"task {low}"], {"x": summary}, {"data/file_index": low})
    dataset = open_dataset(tmp_path)
    assert (dataset.num_frames, dataset.tasks) == (8, {0: "task 0", 1: "task 10"})
    np.testing.assert_allclose(dataset.stats["x"]["std"], np.std([0, 2, 10, 12]))
    assert json.loads((tmp_path / "meta/info.json").read_text())["chunks_size"] == 7
