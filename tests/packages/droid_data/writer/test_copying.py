import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from droid_data import DatasetWriter, open_dataset
from droid_data.errors import DataError, UsageError
from droid_data.writer import FileLimits, VideoEncoder, copy_dataset
from support import CAMERAS, EXTERIOR_1, SIGNALS, WRIST, read_ids
from support.recording import VARIED_FEATURES, varied_frames

SMALL_FILES = FileLimits(chunks_size=2, data_files_size_in_mb=0.05, video_files_size_in_mb=0.03)
FEW = (9, 20, 1, 13, 7)


def assert_holds(root, origins):
    """`origins` is the (Painted, episode) that each episode of the copy must equal."""
    dataset = open_dataset(root)
    assert dataset.episodes.index.tolist() == list(range(len(origins)))
    for index, (painted, number) in enumerate(origins):
        episode, positions = dataset.episode(index), np.arange(painted.lengths[number])
        for key in (*SIGNALS, "frame_index", "timestamp"):
            np.testing.assert_array_equal(episode[key], painted.values(key, number))
        np.testing.assert_array_equal(episode["index"][:, 0], dataset.episodes.first_frame[index] + positions)
        assert episode.task == dataset.tasks[episode["task_index"][0, 0]] == painted.task(number)
        for camera in dataset.cameras:
            painted.check_images(episode.frames(camera), camera, number, positions)
    return dataset


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def header(root):
    return yaml.safe_load((root / "README.md").read_text().split("---\n")[1])


def test_a_subset_from_the_hub_keeps_the_very_pixels_and_fetches_only_its_own_video(served, hub, painted, tmp_path):
    source, chosen = open_dataset(served), [17, 3, 5, 22]
    report = copy_dataset([(source, chosen)], tmp_path, cameras=[WRIST])
    assert not any(EXTERIOR_1 in request.path for request in hub.log)
    copied = assert_holds(tmp_path, [(painted, episode) for episode in sorted(chosen)])
    assert (report.clips_copied, report.clips_encoded, copied.cameras) == (4, 0, [WRIST])
    assert copied.episodes.ids == [painted.episode_id(episode) for episode in sorted(chosen)]
    np.testing.assert_array_equal(copied.episode(1).frames(WRIST), source.episode(5).frames(WRIST))
    values = np.concatenate([painted.values("action.joint_position", episode) for episode in chosen]).astype(float)
    np.testing.assert_allclose(copied.stats["action.joint_position"]["q90"], np.quantile(values, 0.9, axis=0))


def test_merges_of_merges_keep_every_frame_and_touch_no_source(cosmos, tmp_path):
    before = snapshot(cosmos.path)
    first = [
        (cosmos.success, 9),
        (cosmos.success, 10),
        *((cosmos.failure, n) for n in range(cosmos.failure.num_episodes)),
    ]
    copy_dataset(
        [(open_dataset(cosmos.success.path), [9, 10]), cosmos.failure.path], tmp_path / "a", limits=SMALL_FILES
    )
    copy_dataset([tmp_path / "a", (open_dataset(tmp_path / "a"), [0, 2])], tmp_path / "b", limits=SMALL_FILES)
    copy_dataset([tmp_path / "b", (open_dataset(cosmos.success.path), [0])], tmp_path / "c", limits=SMALL_FILES)
    assert_holds(tmp_path / "c", [*first, first[0], first[2], (cosmos.success, 0)])
    assert all(len(list(tmp_path.glob(f"c/{series}/*/*"))) > 1 for series in ("data", f"videos/{WRIST}"))
    assert snapshot(cosmos.path) == before


@pytest.mark.parametrize(
    ("spec", "copies_packets"),
    [
        ({"version": "v2.1"}, True),
        ({"version": "v2.0", "codec": "h264", "gop": 8, "b_frames": 2, "fps": 29.97}, True),
        ({"codec": "h264", "gop": 6, "b_frames": 2, "keyframe_per_episode": False}, True),
        ({"codec": "mpeg4", "gop": 12}, False),
        ({"codec": "png"}, True),
    ],
    ids=str,
)
def test_other_formats_become_v3(variant, tmp_path, spec, copies_packets):
    painted = variant(lengths=(9, 20, 8, 13), cameras=(WRIST,), **spec)
    report = copy_dataset([painted.path], tmp_path)
    dataset = assert_holds(tmp_path, [(painted, episode) for episode in range(4)])
    assert dataset.info.version == "v3.0"
    assert report.clips_copied == (4 if copies_packets else 0)
    pixels = np.concatenate([dataset.episode(episode).frames(WRIST) for episode in range(4)]) / 255
    np.testing.assert_allclose(dataset.stats[WRIST]["mean"].ravel(), pixels.mean(axis=(0, 1, 2)), atol=0.02)


def test_no_frame_of_an_episode_that_was_left_out_is_carried_along(variant, tmp_path):
    painted = variant(
        lengths=(9, 20, 8, 13), cameras=(WRIST,), codec="h264", gop=6, b_frames=2, keyframe_per_episode=False
    )
    copy_dataset([(open_dataset(painted.path), [0, 2, 3])], tmp_path)
    assert_holds(tmp_path, [(painted, episode) for episode in (0, 2, 3)])
    shown = set()
    for path in tmp_path.glob("videos/*/*/*.mp4"):
        with av.open(path) as video:
            shown |= {int(read_ids(frame.to_ndarray(format="rgb24")).episode) for frame in video.decode(video=0)}
    assert shown == {0, 2, 3}


def test_sources_of_different_codecs_and_sizes_merge_at_one_size(variant, tmp_path):
    small, large = variant(lengths=FEW, codec="h264", size=(36, 54)), variant(lengths=FEW, episode_ids=False)
    with pytest.raises(UsageError, match=rf"{CAMERAS[0]} is video \(36, 54, 3\) in .* \(48, 72, 3\)"):
        copy_dataset([small.path, large.path], tmp_path)
    report = copy_dataset([small.path, large.path], tmp_path, image_size=(36, 54), cameras=[WRIST])
    dataset = assert_holds(tmp_path, [(painted, episode) for painted in (small, large) for episode in range(5)])
    assert (report.clips_copied, report.clips_encoded) == (5, 5)
    assert dataset.episodes.ids[4:6] == [small.episode_id(4), ""]
    assert {dataset.videos.index(dataset.episodes.video(row, WRIST).path).track.codec for row in range(10)} == {"h264"}


@pytest.mark.parametrize("size", [None, (34, 50)])
def test_every_kind_of_feature_is_copied(tmp_path, size):
    with DatasetWriter(tmp_path / "a", fps=10, features=VARIED_FEATURES) as writer:
        writer.add_episode(varied_frames(5))
    copy_dataset([tmp_path / "a"], tmp_path / "b", image_size=size, encoder=VideoEncoder("h264"))
    copy_dataset([tmp_path / "a"], tmp_path / "c", image_size=(17, 25))
    source, whole, small = (open_dataset(tmp_path / name) for name in "abc")
    for key in (*VARIED_FEATURES, "task_index"):
        if key in source.cameras:
            np.testing.assert_array_equal(whole.episode(0).frames(key), source.episode(0).frames(key, size=size))
            np.testing.assert_array_equal(small.episode(0).frames(key), source.episode(0).frames(key, size=(17, 25)))
            np.testing.assert_allclose(small.stats[key]["mean"], source.stats[key]["mean"], rtol=0.1)
        else:
            np.testing.assert_array_equal(whole.episode(0)[key], source.episode(0)[key])
    assert whole.episodes.tasks == [["reach", "grasp"]]


def test_tasks_are_relabelled_by_name_or_by_episode(painted, tmp_path):
    source = (open_dataset(painted.path), [0, 1, 7])
    copy_dataset([source], tmp_path / "a", cameras=[], relabel={painted.task(7): painted.task(0)})
    copy_dataset([source], tmp_path / "b", cameras=[], relabel=lambda episode, _: f"was {episode.index}")
    assert open_dataset(tmp_path / "a").episode(2)["task_index"].max() == 0
    assert open_dataset(tmp_path / "b").episodes.tasks == [["was 0"], ["was 1"], ["was 7"]]
    with pytest.raises(UsageError, match=r"no task 'Put the cup' to relabel; choose from: 'Put the cup in"):
        copy_dataset([source], tmp_path / "c", relabel={"Put the cup": "x"})


def test_a_copy_that_fails_leaves_nothing_and_none_overwrites(variant, tmp_path):
    damaged = variant(lengths=FEW, version="v2.1").copy_to(tmp_path / "source")
    damaged.video_file(3, WRIST).unlink()
    with pytest.raises(DataError, match=r"episode_000003\.mp4"):
        copy_dataset([damaged.path], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    for out, message in ((damaged.path, "not an empty folder"), (damaged.path / "inner", "inside the source")):
        with pytest.raises(UsageError, match=message):
            copy_dataset([damaged.path], out)
    with pytest.raises(UsageError, match="the fps is 15 in"):
        copy_dataset([damaged.path, variant(lengths=(2,), fps=30, codec="png").path], tmp_path / "out")


def test_every_sources_licence_and_credit_are_carried(variant, hub, tmp_path):
    painted = variant(lengths=(2,), fps=30, codec="png")
    on_hub, local, bare = (painted.copy_to(tmp_path / name).path for name in ("repo/success", "local", "code/bare"))
    (tmp_path / "repo/README.md").write_text("---\nlicense: other\nlicense_name: openmdw-1.1\n---\nBy the first lab.")
    (tmp_path / "repo/LICENSE").write_text("first terms")
    (local / "README.md").write_bytes(b"\xef\xbb\xbf---\r\nlicense: cc-by-4.0\r\n---\r\nBy the second lab.")
    (local / "LICENSE").write_text("second terms")
    (tmp_path / "code/src").mkdir()
    (tmp_path / "code/LICENSE").write_text("the licence of some code")

    copy_dataset([hub.add("lab/set", tmp_path / "repo") + "/success"], tmp_path / "out/a")
    copy_dataset([on_hub], tmp_path / "out/a2")
    for name in ("a", "a2"):
        assert header(tmp_path / "out" / name).items() >= {"license": "other", "license_name": "openmdw-1.1"}.items()
    copy_dataset([tmp_path / "out/a", local, bare], tmp_path / "out/b")
    assert header(tmp_path / "out/b")["license"] == ["other", "cc-by-4.0", "unknown"]
    assert sorted(path.read_text() for path in tmp_path.glob("out/b/LICENSE*")) == ["first terms", "second terms"]
    card = (tmp_path / "out/b/README.md").read_text()
    assert all(text in card for text in ("By the first lab.", "By the second lab.", "lab/set/success", "openmdw-1.1"))
    assert str(tmp_path) not in card
    copy_dataset([bare], tmp_path / "out/c")
    assert "license" not in header(tmp_path / "out/c")


@pytest.mark.parametrize("name", ["droid-11/success", "cr5-v21", "rebot", "cosmos-sample"])
def test_real_datasets_are_copied(real_data, tmp_path, name):
    source = open_dataset(real_data / name)
    report = copy_dataset([source], tmp_path, cameras=source.cameras[-1:] if name != "cosmos-sample" else [CAMERAS[1]])
    copied = open_dataset(tmp_path)
    old, new = source.episode(source.episodes.index[-1]), copied.episode(source.num_episodes - 1)
    assert (report.frames, report.clips_encoded, new.task) == (source.num_frames, 0, old.task)
    for key in copied.cameras:
        np.testing.assert_array_equal(new.frames(key, [0, 7, -1]), old.frames(key, [0, 7, -1]))
    if name == "cr5-v21":
        np.testing.assert_array_equal(new["source_timestamp"], old["timestamp"])
        np.testing.assert_allclose(new["timestamp"][:, 0], np.arange(len(new)) / source.fps, rtol=1e-6)
    declared = json.loads((tmp_path / "meta/info.json").read_text())["features"]
    assert {*pq.read_schema(next(tmp_path.glob("data/*/*"))).names, *copied.cameras} == declared.keys()
