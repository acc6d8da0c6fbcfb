import shutil

import pytest
from droid_data.errors import MissingFileError
from droid_data.lerobot import LeRobotDataset, LeRobotDatasetMetadata, StreamingLeRobotDataset
from support.items import ACTION, WINDOWS, check_item, in_seconds
from support.spec import WRIST

NAME = "nvidia/Cosmos3-DROID"


def files_in(folder, suffix):
    return {path.relative_to(folder) for path in folder.rglob(f"*.{suffix}")}


def test_an_item_comes_by_byte_range(served, hub, painted):
    dataset = LeRobotDataset(NAME, subfolder="success", delta_timestamps=in_seconds(WINDOWS))
    assert check_item(painted, dataset[painted.starts[10] + 5], WINDOWS) == (10, 5)
    read = [request for request in hub.log if request.sent and "/meta/" not in request.file]
    assert len({request.file for request in read}) == 4
    assert all(request.range for request in read)
    assert not dataset.root.exists()
    with pytest.raises(RuntimeError, match="read-only"):
        dataset.add_frame({})


def test_columns_spare_the_videos(served, hub):
    assert len(list(StreamingLeRobotDataset(NAME, subfolder="failure", columns=[ACTION]))) == 157
    assert hub.traffic.video_bytes == 0


def test_several_roots_are_listed(served, cosmos):
    for root in (None, cosmos.path):
        with pytest.raises(ValueError, match=r"subfolder.*failure, success"):
            LeRobotDataset(NAME, root)


def test_root_stores_the_selection_once_and_then_works_offline(served, hub, painted, tmp_path, monkeypatch):
    def load(episodes):
        return LeRobotDataset(NAME, tmp_path, episodes, subfolder="success")

    load([6])
    wanted = {painted.video_file(6, camera).relative_to(painted.path) for camera in painted.cameras}
    assert files_in(tmp_path / "success", "mp4") == wanted
    hub.reset()
    assert [check_item(painted, item) for item in load([6])] == painted.samples([6])
    assert not hub.log
    load([6, 22])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert check_item(painted, load([22])[0]) == (22, 0)


def test_videos_that_are_not_downloaded_are_read_by_range(served, painted, tmp_path):
    dataset = LeRobotDataset(NAME, tmp_path, [2], download_videos=False, subfolder="success")
    assert check_item(painted, dataset[3]) == (2, 3)
    assert check_item(painted, next(iter(StreamingLeRobotDataset(NAME, tmp_path, [20], subfolder="success"))))[0] == 20
    assert not files_in(tmp_path, "mp4")


def test_a_folder_never_causes_a_request(hub, painted, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    copy = painted.copy_to(tmp_path / "a/b")
    copy.video_file(0, WRIST).unlink()
    with pytest.raises(MissingFileError, match="mp4"):
        LeRobotDataset("a/b")[0]
    (copy.path / "meta/info.json").unlink()
    with pytest.raises(MissingFileError, match=r"info\.json"):
        LeRobotDataset("a/b", copy.path)
    assert not hub.log


def test_a_sync_follows_the_hub(hub, cosmos, tmp_path):
    remote, root = cosmos.success.copy_to(tmp_path / "remote").path, tmp_path / "root"
    hub.add("a/b", remote, tags=["v3.0"])
    LeRobotDataset("a/b", root, [0])
    assert "v3.0" in hub.log[0].path
    shutil.rmtree(remote)
    cosmos.failure.copy_to(remote)
    assert check_item(cosmos.success, LeRobotDataset("a/b", root, [0])[0]) == (0, 0)
    synced = LeRobotDataset("a/b", root, [0], force_cache_sync=True)
    assert check_item(cosmos.failure, synced[0]) == (0, 0)
    assert synced.meta.total_episodes == 8


def test_a_sync_never_replaces_a_recording(hub, cosmos, tmp_path):
    hub.add("a/b", cosmos.failure.path)
    own = cosmos.success.copy_to(tmp_path / "own")
    with pytest.raises(ValueError, match="would lose"):
        LeRobotDataset("a/b", own.path, force_cache_sync=True)
    assert check_item(own, LeRobotDataset("a/b", own.path)[-1]) == (23, 34)


def test_tokens_buckets_and_revisions(hub, painted):
    hub.add("a/private", painted.path, private=True)
    hub.add_bucket("a/bucket", painted.path)
    assert check_item(painted, LeRobotDataset("a/private", token=hub.token)[0]) == (0, 0)
    assert check_item(painted, LeRobotDataset("a/bucket", repo_type="bucket")[0]) == (0, 0)
    assert LeRobotDatasetMetadata("a/b", "hf://buckets/a/bucket").total_frames == painted.num_frames
    with pytest.raises(ValueError, match="no such branch"):
        LeRobotDatasetMetadata("a/private", revision="nope", token=hub.token)
