"""Metadata and rows: clean, dirty and real."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from droid_data import DataError, find_roots, open_dataset
from support import CAMERAS, SIGNALS, WRIST, make_dataset

ACTION = "action.joint_velocity"


def edit_info(painted, change):
    path = painted.path / "meta/info.json"
    change(info := json.loads(path.read_bytes()))
    path.write_text(json.dumps(info))


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path)), path)


def with_column(table, name, values):
    return table.drop_columns([name] if name in table.column_names else []).append_column(name, values)


@pytest.fixture
def copy(painted, tmp_path):
    return painted.copy_to(tmp_path / "copy")


@pytest.mark.parametrize("spec", [{}, {"row_group_per_episode": True}, {"version": "v2.1"}, {"version": "v2.0"}])
def test_rows_tasks_and_statistics(variant, spec):
    painted = variant(cameras=(), **spec)
    dataset = open_dataset(painted.path)
    assert (dataset.fps, dataset.num_episodes, dataset.num_frames) == (15, 24, painted.num_frames)
    assert list(dataset.tasks.values()) == painted.tasks
    for episode in [*dataset.scan([ACTION], [20, 3, 7]), dataset.episode(23)]:
        assert (len(episode), episode.task) == (painted.lengths[episode.index], painted.task(episode.index))
        for key in [*SIGNALS, "index", "timestamp"]:
            np.testing.assert_array_equal(episode[key], painted.values(key, episode.index), strict=True)
    everything = painted.values(ACTION, *np.array(painted.samples()).T)
    np.testing.assert_allclose(dataset.stats[ACTION]["std"], everything.std(0), rtol=1e-5)


def test_changing_an_array_changes_no_later_read(painted):
    dataset = open_dataset(painted.path)
    dataset.episode(0)[ACTION][:] = 9
    np.testing.assert_array_equal(dataset.episode(0)[ACTION], painted.values(ACTION, 0))


def test_roots_are_found_and_listed(cosmos, served):
    assert find_roots(cosmos.path) == [str(cosmos.failure.path), str(cosmos.success.path)]
    assert find_roots("nvidia/Cosmos3-DROID") == ["nvidia/Cosmos3-DROID/failure", served]
    with pytest.raises(DataError, match=f"holds 2 datasets.*{served}"):
        open_dataset("nvidia/Cosmos3-DROID")


@pytest.mark.parametrize(
    "form", ["{}", "{}@main", "{}/", "hf://datasets/{}", "hf://datasets/nvidia/Cosmos3-DROID@main/success"]
)
def test_hub_sources_read_metadata_only(hub, served, form):
    dataset = open_dataset(form.format(served))
    assert dataset.cameras == list(CAMERAS) and len(dataset.commit) == 40
    assert hub.traffic.bytes == hub.traffic.meta_bytes


def test_one_column_costs_a_part_of_the_file(hub, tmp_path):
    painted = make_dataset(tmp_path, cameras=(), lengths=(3000,) * 6, episode_stats=False)
    episode = open_dataset(hub.add("lab/long", tmp_path)).episode(4)
    hub.reset()
    np.testing.assert_array_equal(episode[ACTION], painted.values(ACTION, 4))
    assert hub.traffic.bytes < painted.data_file(4).stat().st_size / 4


def test_a_folder_never_causes_a_request(hub, copy, monkeypatch):
    copy.data_file(0).unlink()
    monkeypatch.chdir(copy.path.parent)
    with pytest.raises(DataError, match=r"episode 0: data/chunk-000/file-000.parquet .* is missing"):
        open_dataset("copy").episode(0)[ACTION]
    with pytest.raises(DataError, match="does not exist"):
        open_dataset("copy/typo")
    assert hub.log == []


def test_wrong_rows_name_the_file_and_the_episode(copy):
    edit_table(copy.data_file(0), lambda table: table.slice(1))
    first, second = open_dataset(copy.path).scan([ACTION], [0, 1])
    with pytest.raises(DataError, match=r"file-000.parquet.* 36 rows of episode 0.* says 37"):
        first[ACTION]
    np.testing.assert_array_equal(second[ACTION], copy.values(ACTION, 1))


def test_a_wrong_shape_spoils_only_its_feature(copy):
    edit_info(copy, lambda info: info["features"][ACTION].update(shape=[6]))
    episode = open_dataset(copy.path).episode(0)
    with pytest.raises(DataError, match=r"hold 7 values.*declares the shape \[6\]"):
        episode[ACTION]
    assert episode["action.joint_position"].shape == (37, 7)


def test_ordinary_dirt(copy):
    def dirty_info(info):
        info.update(fps=15.0, total_episodes=999, total_frames=10**9)
        info["features"][WRIST] = {"dtype": "video", "shape": [3, 48, 72], "video_info": {"video.fps": 15}}
        info["features"][ACTION]["names"] = {"motors": list("abcdefg")}

    def dirty_rows(table):
        table = table.drop_columns(["index", "frame_index", "task_index", "episode_index"])
        table = with_column(table, ACTION, table[ACTION].cast(pa.list_(pa.float64(), 7)))
        return with_column(table, "reward", pa.array(np.arange(len(table))))

    edit_info(copy, dirty_info)
    edit_table(copy.data_file(1), dirty_rows)
    (copy.path / "meta/stats.json").unlink()
    for path in copy.path.glob("meta/episodes/*/*"):
        edit_table(
            path,
            lambda t: with_column(t, "tasks", pa.array([[copy.tasks.index(x)] for (x,) in t["tasks"].to_pylist()])),
        )
    dataset = open_dataset(copy.path)
    episode = dataset.episode(1)
    assert (dataset.num_episodes, dataset.stats, episode.task) == (24, {}, copy.task(1))
    assert dataset.features[ACTION].names == tuple("abcdefg")
    for key in (ACTION, "index", "frame_index"):
        np.testing.assert_array_equal(episode[key], copy.values(key, 1), strict=True)
    assert episode["reward"][0] == 37
    copy.check_images(episode.frames(WRIST, [-1]), WRIST, 1, 19)


def test_an_episode_with_several_tasks_streams_each_frames_own(copy):
    edit_table(copy.data_file(0), lambda t: with_column(t, "task_index", pa.array(t["frame_index"].to_numpy() % 2)))
    table = copy.path / "meta/episodes/chunk-000/file-000.parquet"
    edit_table(table, lambda t: with_column(t, "tasks", pa.array([copy.tasks[:2]] * len(t))))
    (batch,) = open_dataset(copy.path).stream({ACTION: [0]}, episodes=[0])
    assert batch["task"] == [copy.tasks[frame % 2] for frame in batch["frame_index"]]


@pytest.mark.parametrize("template", ["{chunk_index.__class__}", "{file_index:999999999d}", "{0}", "{nope}", None])
def test_a_path_template_is_only_a_template(copy, template):
    edit_info(copy, lambda info: info.update(data_path=template))
    with pytest.raises(DataError, match="unusable path template"):
        open_dataset(copy.path).episode(0)[ACTION]


def test_profiles(painted, copy, tmp_path):
    droid = open_dataset(painted.path).profile
    assert droid.default_action == (ACTION, "action.gripper_position") and droid.default_cameras == (WRIST,)
    assert droid.paraphrases(" |  | ") == [] and type(droid).from_json(droid.to_json()) == droid

    edit_info(copy, lambda info: info.update(robot_type="ur5"))
    generic = open_dataset(copy.path).profile
    assert generic.default_action == () and ACTION in generic.actions
    assert {(each.kind, each.target_of) for each in generic.signals.values()} == {("unknown", None)}

    path = tmp_path / "profile.json"
    path.write_text(json.dumps({"signals": {ACTION: {"kind": "joint_velocity"}}, "default_action": [ACTION]}))
    assert open_dataset(copy.path, profile=path).profile.signal(ACTION).kind == "joint_velocity"
    for wrong, message in [
        ({"knid": "x"}, "choose from: kind"),
        ({"wraps": [7]}, "0 to 6"),
        ({"wraps": [0], "unit": "Degrees"}, "choose from: rad, deg"),
        ({"low": ["0"] * 7}, "must be numbers"),
        ({"target_of": "x"}, "lacks"),
    ]:
        path.write_text(json.dumps({"signals": {ACTION: wrong}}))
        with pytest.raises(DataError, match=message):
            open_dataset(copy.path, profile=path)


@pytest.mark.parametrize("name", ["droid-80/failure", "droid-11/success", "cr5-v21", "rebot"])
def test_real_datasets_read_as_pyarrow_and_pyav_read_them(real_data, name):
    import av

    dataset = open_dataset(real_data / name)
    episode = dataset.episode(dataset.num_episodes - 1)
    table = pq.read_table(
        real_data / name / dataset.episodes.data_path(episode.row), filters=[("episode_index", "=", episode.index)]
    )
    for key in dataset.features.keys() - dataset.cameras:
        np.testing.assert_array_equal(episode[key].ravel(), np.ravel(table[key].to_pylist()))
    for camera in dataset.cameras[:1]:
        with av.open(real_data / name / dataset.episodes.video(episode.row, camera).path) as container:
            *_, last = container.decode(video=0)
        np.testing.assert_array_equal(episode.frames(camera, [-1])[0], last.to_ndarray(format="rgb24"))


def test_real_dirty_datasets_read_as_far_as_they_are_sound(real_data):
    episode = open_dataset(real_data / "cosmos-sample").episode(0)
    assert episode["observation.state.cartesian_position"].shape == (722, 6)
    assert episode.frames(CAMERAS[1], [721]).std() > 10
    with pytest.raises(DataError, match=r"wrist_image_left/chunk-000/file-000.mp4.* is missing"):
        episode.frames(WRIST, [0])
    assert list(open_dataset(real_data / "aborted-recording").stream({"action": [0]})) == []
