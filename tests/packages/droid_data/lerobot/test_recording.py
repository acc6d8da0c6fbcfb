import gc

import numpy as np
import pytest
import torch
from droid_data.lerobot import (
    DepthEncoderConfig,
    LeRobotDataset,
    LeRobotDatasetMetadata,
    RGBEncoderConfig,
    StreamingLeRobotDataset,
)
from huggingface_hub import DatasetCard
from PIL import Image
from support.recording import FEATURES, VARIED_FEATURES, assert_recorded, frame, varied_frames

STATE_ONLY = {"state": FEATURES["state"]}


def record(dataset, *lengths):
    for length in lengths:
        episode = dataset.num_episodes
        for position in range(length):
            dataset.add_frame(frame(episode, position))
        dataset.save_episode()
    return dataset


def create(root, **options):
    return LeRobotDataset.create(
        "me/takes", 10, FEATURES, root, rgb_encoder=RGBEncoderConfig("h264", crf=20), **options
    )


def test_record_finalize_read_and_resume(tmp_path):
    dataset = record(create(tmp_path), 4)
    dataset.add_frame(frame(7, 7) | {"state": torch.zeros(2, requires_grad=True)})
    assert dataset.has_pending_frames()
    dataset.clear_episode_buffer()
    assert not dataset.has_pending_frames()
    record(dataset, 3)
    assert (len(dataset), dataset.meta.total_episodes, dataset.meta.get_task_index("task 1")) == (7, 2, 1)
    with pytest.raises(RuntimeError, match="finalize"):
        dataset[0]
    dataset.finalize()
    dataset.finalize()
    assert (dataset[5]["state"].tolist(), dataset[5]["task"]) == ([1, 1], "task 1")
    assert dataset.features["top"]["info"]["video.codec"] == "h264"
    for write in (lambda: dataset.add_frame(frame(0, 0)), dataset.save_episode, dataset.clear_episode_buffer):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
    with pytest.raises(FileExistsError):
        create(tmp_path)
    record(LeRobotDataset.resume("me/takes", tmp_path, encoder_threads=1), 2)  # dropped without finalize
    gc.collect()
    assert_recorded(tmp_path, [4, 3, 2], tidy=True)


def test_a_whole_episode_at_once(tmp_path):
    dataset, frames = create(tmp_path / "root"), [frame(0, position) for position in range(3)]
    episode = {key: [each[key] for each in frames] for key in frames[0]} | {"size": 3, "episode_index": 0, "index": []}
    for position, image in enumerate(episode["top"]):
        episode["top"][position] = str(tmp_path / f"{position}.png")
        Image.fromarray(image).save(episode["top"][position])
    for change, message in [
        ({"size": 4}, "4 frames"),
        ({"episode_index": 1}, "next episode"),
        ({"timestamp": [0, 1, 2]}, "timestamps"),
    ]:
        with pytest.raises(ValueError, match=message):
            dataset.save_episode(episode | change)
    dataset.save_episode(episode | {"timestamp": [0, 0.1, 0.2]})
    assert_recorded(tmp_path / "root", [3])


@pytest.mark.parametrize(("unit", "per_metre"), [("mm", 1000), ("m", 1)])
def test_every_kind_of_feature_through_both_readers(tmp_path, unit, per_metre):
    frames = varied_frames(4)
    writer = LeRobotDataset.create(
        "a/b", 10, VARIED_FEATURES, tmp_path, depth_encoder=DepthEncoderConfig(depth_max=9.5)
    )
    for each in frames:
        writer.add_frame(each)
    writer.save_episode()
    writer.finalize()
    for kind in (LeRobotDataset, StreamingLeRobotDataset):
        dataset = kind("a/b", tmp_path, depth_output_unit=unit)
        items = list(dataset)
        assert len(items) == 4
        for item in items:
            given = frames[item["frame_index"]]
            assert [item[key] for key in ("note", "task", "count")] == [given[key] for key in ("note", "task", "count")]
            np.testing.assert_array_equal(item["grid"], given["grid"].astype(np.float32), strict=True)
            np.testing.assert_array_equal(item["contact"], given["contact"], strict=True)
            np.testing.assert_allclose(item["still"].movedim(0, -1), given["still"] / 255, atol=1e-6)
            for key, stored, error in (("depth", 1000, 0.003), ("still_mm", 1000, 1e-5), ("still_m", 1, 1e-6)):
                np.testing.assert_allclose(item[key].movedim(0, -1) / per_metre, given[key] / stored, atol=error)
        dataset.meta.rescale_depth_stats(unit)
        assert dataset.meta.stats["still_m"]["mean"] == pytest.approx(0.5 * per_metre, rel=0.05)


def test_without_videos(tmp_path):
    with pytest.raises(ValueError, match="use_videos"):
        create(tmp_path, use_videos=False)
    features = {key: entry | {"dtype": entry["dtype"].replace("video", "image")} for key, entry in FEATURES.items()}
    dataset = record(LeRobotDataset.create("a/b", 10, features, tmp_path, use_videos=False), 2)
    dataset.finalize()
    assert (dataset.meta.video_path, dataset.meta.image_keys) == (None, ["top", "wrist"])
    torch.testing.assert_close(dataset.hf_dataset[1], dataset.get_raw_item(1))
    with pytest.raises(ValueError, match="no videos"):
        dataset.meta.get_video_file_path(0, "top")


def test_metadata_on_its_own(tmp_path):
    meta = LeRobotDatasetMetadata.create("a/b", 10, STATE_ONLY, "arm", tmp_path, chunks_size=7)
    assert (meta.tasks, meta.episodes, meta.stats, meta.get_task_index("push")) == (None,) * 4
    meta.save_episode_tasks(["push", "pull"])
    meta.update_chunk_settings(data_files_size_in_mb=5)
    meta.tools = [{"type": "function"}]
    for episode, value in enumerate([1.0, 3.0]):
        stats = {name: np.full(2, value) for name in ("min", "max", "mean")} | {
            "std": np.zeros(2),
            "count": np.array([5]),
        }
        meta.save_episode(episode, 5, ["pull"], {"state": stats}, {"data/chunk_index": 0, "data/file_index": episode})
    meta.finalize()
    for each in (meta, LeRobotDatasetMetadata("a/b", tmp_path)):
        assert (each.total_episodes, each.total_frames, each.total_tasks, each.info.robot_type) == (2, 10, 2, "arm")
        assert each.get_chunk_settings() == {
            "chunks_size": 7,
            "data_files_size_in_mb": 5,
            "video_files_size_in_mb": 200,
        }
        assert each.tools == [{"type": "function"}]
        assert each.tasks.loc["pull"].task_index == each.get_task_index("pull") == 1
        assert (each.stats["state"]["mean"].tolist(), each.stats["state"]["std"].tolist()) == ([2, 2], [1, 1])
        assert each.get_data_file_path(1).name == "file-001.parquet"
        assert each.filter_episodes(lambda row: row["dataset_from_index"] == 5) == [1]
    with pytest.raises(IndexError):
        meta.get_data_file_path(2)
    with pytest.raises(ValueError, match="not unique"):
        meta.save_episode_tasks(["a", "a"])
    with pytest.raises(ValueError, match="must be positive"):
        meta.update_chunk_settings(chunks_size=0)


def test_metadata_edits_beside_a_recording(tmp_path):
    dataset = record(create(tmp_path), 2)
    dataset.meta.update_chunk_settings(video_files_size_in_mb=50)
    with pytest.raises(Exception, match="another writer"):
        LeRobotDatasetMetadata("me/takes", tmp_path).save_episode_tasks(["late"])
    record(dataset, 3).finalize()
    dataset.meta.update_video_info("top", RGBEncoderConfig(g=9, crf=40), preserve_keys=["video.crf"])
    meta = LeRobotDatasetMetadata("me/takes", tmp_path)
    assert [meta.features["top"]["info"][f"video.{name}"] for name in ("codec", "g", "crf")] == ["h264", 9, 20]
    assert meta.video_files_size_in_mb == 50
    assert_recorded(tmp_path, [2, 3], tidy=True)


def test_encoder_configs():
    assert RGBEncoderConfig("av1") == RGBEncoderConfig.from_video_info({"video.codec": "av1", "video.preset": 12})
    assert RGBEncoderConfig("h264", g=5).get_codec_options()["g"] == 5
    with pytest.raises(ValueError, match="choose from"):
        RGBEncoderConfig("gif")


def test_push_then_resume_from_the_hub_and_push_again(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    dataset = record(create(tmp_path / "first"), 3)
    dataset.add_frame(frame(1, 0))
    with pytest.raises(RuntimeError, match="pending"):
        dataset.push_to_hub()
    dataset.clear_episode_buffer()
    dataset.push_to_hub(tags=["arm"], license="mit", dataset_description="Two takes.")
    record(dataset, 2).push_to_hub()
    repo = hub.repo("me/takes")
    assert (repo.private, repo.tags) == (True, ["v3.0"])

    resumed = record(LeRobotDataset.resume("me/takes", tmp_path / "second"), 4)
    resumed.finalize()
    assert [resumed[index]["top"].shape for index in (0, -1)] == [(3, 48, 72)] * 2
    resumed.push_to_hub()
    assert_recorded("me/takes", [3, 2, 4])
    card = DatasetCard((repo.folder / "README.md").read_text())
    assert (card.data.license, card.data.tags, "Two takes." in card.text) == ("mit", ["LeRobot", "arm"], True)
    assert not [name for name in repo.files() if name.startswith(".")]


def test_push_options(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    dataset = record(create(tmp_path, subfolder="day-1"), 2)
    dataset.push_to_hub("draft", tag_version=False, push_videos=False, private=False)
    repo = hub.repo("me/takes")
    assert (repo.private, repo.tags, "draft" in repo.branches) == (False, [], True)
    assert {name.split("/")[1] for name in repo.files()} == {"README.md", "meta", "data"}
    assert DatasetCard((repo.folder / "day-1/README.md").read_text()).data.license == "apache-2.0"
