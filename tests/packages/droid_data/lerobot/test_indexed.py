import gc
import json
import pickle
import random
import tempfile
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from droid_data.errors import CorruptDataError, MissingFileError
from droid_data.lerobot import LeRobotDataset, MultiLeRobotDataset, StreamingLeRobotDataset, blocks
from support.items import ACTION, STATE, WINDOWS, check_item, in_seconds, pairs
from support.spec import CAMERAS, WRIST
from torch.utils.data import DataLoader


def load(painted, **options):
    return LeRobotDataset("a/b", painted.path, **options)


@pytest.mark.parametrize("how", ["in order", "at random", "in batches"])
def test_every_item_of_a_gapped_subset_is_right(painted, how):
    episodes = [17, 3, 5, 9, 11]
    dataset = load(painted, episodes=episodes, delta_timestamps=in_seconds(WINDOWS))
    order = list(range(len(dataset)))
    if how != "in order":
        random.Random(0).shuffle(order)
    items = dataset.__getitems__(order) if how == "in batches" else [dataset[index] for index in order]
    expected = painted.samples(sorted(episodes))
    assert [check_item(painted, item, WINDOWS) for item in items] == [expected[index] for index in order]
    assert (dataset.num_episodes, dataset.num_frames) == (5, len(expected))
    assert [dataset.absolute_to_relative_idx[int(item["index"])] for item in items] == order


@pytest.mark.parametrize(
    "options",
    [
        {"version": "v2.1"},
        {"codec": "png"},
        {"row_group_per_episode": True},
        {"codec": "h264", "b_frames": 2, "gop": 12},
    ],
)
def test_both_readers_on_other_layouts(variant, options, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 4000)
    painted = variant(lengths=(19, 1, 7, 20), **options)
    for kind in (LeRobotDataset, StreamingLeRobotDataset):
        dataset = kind("a/b", painted.path, delta_timestamps=in_seconds(WINDOWS))
        assert sorted(check_item(painted, item, WINDOWS) for item in dataset) == painted.samples()
        assert list(dataset.meta.episodes["dataset_to_index"]) == painted.starts[1:].tolist()


def test_indices_slices_and_rows(painted):
    dataset = load(painted, episodes=[1, 2], delta_timestamps=in_seconds(WINDOWS))
    assert [check_item(painted, item, WINDOWS) for item in [dataset[-1], *dataset[19:21]]] == [(2, 44), (1, 19), (2, 0)]
    assert dataset[np.int64(3)]["frame_index"] == dataset[torch.tensor(3)]["frame_index"] == 3
    with pytest.raises(IndexError):
        dataset[65]
    raw = dataset.get_raw_item(21)
    assert not raw.keys() & {"task", WRIST, f"{ACTION}_is_pad"}
    torch.testing.assert_close(dataset.hf_dataset[21], raw)
    actions = dataset.select_columns(ACTION)
    assert actions.column_names == [ACTION]
    np.testing.assert_array_equal(torch.stack(actions[20:][ACTION]), painted.values(ACTION, 2))


def test_changing_an_item_changes_no_other(painted):
    dataset = load(painted, return_uint8=True)
    for item in [*(dataset[index] for index in range(6)), *dataset.__getitems__([5, 5])]:
        check_item(painted, item)
        item[WRIST].zero_(), item[ACTION].zero_()
    assert check_item(painted, dataset[6]) == (0, 6)


def test_image_size_and_columns_also_show_in_the_features(painted):
    dataset = load(painted, image_size=(24, 36), columns=[WRIST], delta_timestamps={ACTION: [0]}, return_uint8=True)
    item = dataset[40]
    assert (item[WRIST].shape, item[WRIST].dtype, item[ACTION].shape) == ((3, 24, 36), torch.uint8, (1, 7))
    assert item.keys() == {*dataset.features, "task", f"{ACTION}_is_pad"}
    assert (dataset.meta.camera_keys, dataset.meta.shapes[WRIST]) == ([WRIST], (24, 36, 3))
    assert STATE not in item


def test_transforms_and_filters(painted):
    dataset = load(
        painted, episodes=[5, 3, 2], episode_filter=lambda row: row["length"] > 1, image_transforms=torch.neg
    )
    assert dataset.episodes == [2, 5]
    negated = dataset[0]
    dataset.clear_image_transforms()
    assert all(torch.equal(dataset[0][camera], -negated[camera]) for camera in CAMERAS)
    with pytest.raises(TypeError, match="callable"):
        dataset.set_image_transforms("flip")


def test_a_loader_does_not_bypass_a_subclass(painted):
    class Labelled(LeRobotDataset):
        def __getitem__(self, idx):
            return super().__getitem__(idx) | {"label": idx}

    assert next(iter(DataLoader(Labelled("a/b", painted.path), 2)))["label"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta_timestamps": {ACTION: [0.05]}}, "multiples of 1/15"),
        ({"delta_timestamps": {"action": [0]}}, "no feature 'action'; choose from"),
        ({"delta_timestamps": {ACTION: []}}, "list of seconds"),
        ({"columns": ["nope"]}, "no feature 'nope'"),
        ({"episodes": [0, 99]}, "no episode 99"),
        ({"episodes": []}, "no episode is selected"),
        ({"depth_output_unit": "km"}, "choose from: m, mm"),
        ({"video_backend": "vlc"}, "choose from: pyav"),
        ({"repo_type": "model"}, "choose from: dataset, bucket"),
        ({"subfolder": "../up"}, "subfolder"),
        ({"image_size": 96}, "height, width"),
    ],
)
@pytest.mark.parametrize("kind", [LeRobotDataset, StreamingLeRobotDataset])
def test_mistakes_are_named_at_once(painted, kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind("a/b", painted.path, **options)


def test_damage_is_raised_only_where_it_is_asked_for(painted, tmp_path):
    damaged = painted.copy_to(tmp_path / "copy")
    table = pq.read_table(damaged.data_file(0))
    pq.write_table(table.slice(1), damaged.data_file(0))
    damaged.video_file(23, WRIST).unlink()
    dataset = load(damaged)
    assert check_item(painted, dataset[40]) == (1, 3)
    with pytest.raises(CorruptDataError, match="episode 0"):
        dataset[3]
    with pytest.raises(MissingFileError, match="mp4"):
        dataset[-1]
    assert check_item(painted, load(damaged, columns=CAMERAS[:2])[-1]) == (23, 34)


def test_absent_bookkeeping_is_worked_out(painted, tmp_path):
    bare, absent = painted.copy_to(tmp_path / "copy"), ["index", "frame_index", "task_index"]
    pq.write_table(pq.read_table(bare.data_file(0)).drop_columns(absent), bare.data_file(0))
    info = json.loads((bare.path / "meta/info.json").read_text())
    info["features"] = {key: entry for key, entry in info["features"].items() if key not in absent}
    (bare.path / "meta/info.json").write_text(json.dumps(info))
    for kind in (LeRobotDataset, StreamingLeRobotDataset):
        items = list(kind("a/b", bare.path, episodes=[1, 3]))
        assert sorted(check_item(painted, item) for item in items) == painted.samples([1, 3])
        assert items[0].keys() >= set(absent)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_after_reading_and_after_an_early_break(painted, start):
    dataset = load(painted, episodes=[0, 7], return_uint8=True)
    for index in range(5):
        dataset[index]
    loader = DataLoader(dataset, 8, num_workers=2, multiprocessing_context=start, persistent_workers=True)
    next(iter(loader))
    batches = list(loader)
    assert pairs(batches) == painted.samples([0, 7])
    for batch in batches:
        painted.check_images(batch[WRIST].movedim(1, -1).numpy(), WRIST, batch["episode_index"], batch["frame_index"])


def test_temporary_rows_go_with_the_dataset_or_with_the_next(painted, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (killed := tmp_path / "droid-data-rows-v1-killed").mkdir()
    (killed / "owned").touch()
    first, second = load(painted), load(painted)
    first[0]
    assert not killed.exists()
    assert len(list(tmp_path.iterdir())) == 2
    pickled = pickle.dumps(first)
    del first, second
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert check_item(painted, pickle.loads(pickled)[1]) == (0, 1)


def test_several_datasets_end_to_end(cosmos):
    episodes = {"success": [3, 1], "failure": [0]}
    dataset = MultiLeRobotDataset(list(episodes), cosmos.path, episodes, delta_timestamps=in_seconds(WINDOWS))
    found = [(int(item["dataset_index"]), item) for item in dataset]
    found = [(root, check_item((cosmos.success, cosmos.failure)[root], item, WINDOWS)) for root, item in found]
    assert found == [(0, each) for each in cosmos.success.samples([1, 3])] + [(1, (0, frame)) for frame in range(22)]
    assert (dataset.num_episodes, dataset.camera_keys) == (3, list(dataset._datasets[0].meta.camera_keys))
    roots = (cosmos.success, cosmos.failure)
    values = np.concatenate([root.values(ACTION, episode) for root in roots for episode in range(root.num_episodes)])
    for name in ("mean", "std", "min", "max"):
        np.testing.assert_allclose(dataset.stats[ACTION][name], getattr(values, name)(0), atol=1e-5)
    assert pairs(DataLoader(dataset, batch_sampler=[[30, 2, 21, 20]])) == [(0, 9), (1, 2), (0, 0), (3, 0)]
    dataset.set_image_transforms(torch.zeros_like)
    assert not dataset[-1][WRIST].any()


def test_several_datasets_keep_what_they_share(painted, variant, tmp_path):
    (tmp_path / "all").symlink_to(painted.path)
    (tmp_path / "few").symlink_to(variant(lengths=(3,), cameras=(WRIST,), signals=((ACTION, 7),)).path)
    dataset = MultiLeRobotDataset(["all", "few"], tmp_path, tolerances_s={"few": 0.01})
    assert dataset[0].keys() == dataset[-1].keys() == {*dataset.features, WRIST, "task", "dataset_index"}
    assert STATE in dataset.disabled_features
    with pytest.raises(ValueError, match="multiples"):
        MultiLeRobotDataset(["all", "few"], tmp_path, delta_timestamps={ACTION: [0.07]}, tolerances_s={"few": 0.01})


@pytest.mark.parametrize("name", ["droid-11/success", "droid-80/failure", "cr5-v21", "rebot"])
def test_the_readers_agree_on_real_data(real_data, name):
    indexed = LeRobotDataset("a/b", real_data / name, episodes=[0], image_size=(32, 32))
    streamed = list(StreamingLeRobotDataset("a/b", real_data / name, episodes=[0], image_size=(32, 32)))
    assert len(streamed) == len(indexed)
    for item in streamed[:20]:
        expected = indexed[item["frame_index"]]
        assert item.pop("task") == expected.pop("task")
        torch.testing.assert_close(item, expected, rtol=0, atol=0)


def test_dirty_real_data_reads_as_far_as_it_is_sound(real_data):
    assert len(LeRobotDataset("a/b", real_data / "aborted-recording")) == 0
    assert not list(StreamingLeRobotDataset("a/b", real_data / "aborted-recording", repeat=True))
    (video,) = (real_data / "cosmos-sample/videos").iterdir()
    columns = [video.name, "observation.state.cartesian_position"]
    assert LeRobotDataset("a/b", real_data / "cosmos-sample", columns=columns)[-1][video.name].shape == (3, 360, 640)


@pytest.mark.parametrize(("free_gb", "kept"), [(4, False), (6, True)])
def test_decoded_rows_leave_room_on_the_disk(painted, tmp_path, monkeypatch, free_gb, kept):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(total=100e9, free=free_gb * 1e9))
    dataset = LeRobotDataset("a/b", painted.path, columns=[])
    assert [dataset[index]["index"].item() for index in (0, 400)] == [0, 400]
    assert bool(list(tmp_path.glob("*/[0-9]*"))) == kept
