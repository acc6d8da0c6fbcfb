"""Frames for the writer's tests, and the check that a folder holds exactly them."""

import numpy as np
from droid_data import open_dataset
from droid_data.writer import DatasetWriter, FileLimits

from support.pixels import paint, read_ids

CAMERAS = ("top", "wrist")
FEATURES = {"state": {"dtype": "float32", "shape": (2,), "names": ["episode", "frame"]}}
FEATURES |= {camera: {"dtype": "video", "shape": (48, 72, 3)} for camera in CAMERAS}
SMALL_FILES = FileLimits(chunks_size=2, data_files_size_in_mb=0.008, video_files_size_in_mb=0.014)

_DEPTH = {"shape": (34, 50, 1), "info": {"is_depth_map": True}}
VARIED_FEATURES = {
    "grid": {"dtype": "float64", "shape": (2, 3, 4)},
    "count": {"dtype": "int32", "shape": (1,)},
    "contact": {"dtype": "bool", "shape": (2,)},
    "note": {"dtype": "string", "shape": (1,)},
    "still": {"dtype": "image", "shape": (17, 23, 3)},
    "depth": {"dtype": "video", **_DEPTH},
    "still_mm": {"dtype": "image", **_DEPTH},
    "still_m": {"dtype": "image", **_DEPTH},
}


def varied_frames(count):
    rng = np.random.default_rng(0)
    return [
        {
            "grid": rng.normal(size=(2, 3, 4)),
            "count": position,
            "contact": rng.random(2) < 0.5,
            "note": f"näher {position}",
            "still": rng.integers(0, 256, (17, 23, 3), np.uint8),
            "depth": rng.integers(100, 9000, (34, 50, 1), np.uint16),
            "still_mm": rng.integers(0, 65536, (34, 50, 1), np.uint16),
            "still_m": rng.random((34, 50, 1), np.float32),
            "task": "reach" if position < 2 else "grasp",
        }
        for position in range(count)
    ]


def frame(episode, position):
    images = {camera: paint(episode, position, number) for number, camera in enumerate(CAMERAS)}
    return {"state": np.array([episode, position], np.float32), **images, "task": f"task {episode}"}


def record(writer, length):
    episode = writer.num_episodes
    for position in range(length):
        writer.add_frame(frame(episode, position))
    writer.save_episode({"episode_id": f"take {episode}"})


def record_fixed_length(root, seed):
    """Whatever the seed, the same features, task and episode lengths."""
    rng, features = np.random.default_rng(seed), {"dtype": "float32", "shape": (2,)}
    with DatasetWriter(root, fps=10, features={"observation.state": features, "action": features}) as writer:
        for episode in rng.random((4, 20, 2, 2), np.float32):
            writer.add_episode(
                {"observation.state": state, "action": action, "task": "lift"} for state, action in episode
            )
    return root


def assert_recorded(root, lengths, tidy=False):
    """With `tidy`, the totals must agree too, and the folder must hold packed files only and none to spare."""
    dataset = open_dataset(root)
    assert dataset.episodes.length.tolist() == list(lengths)
    for index, length in enumerate(lengths):
        episode, expected = dataset.episode(index), [[index, position] for position in range(length)]
        assert episode["state"].tolist() == expected
        assert episode["index"][:, 0].tolist() == [sum(lengths[:index]) + position for position in range(length)]
        assert episode.task == dataset.tasks[episode["task_index"][0, 0]] == f"task {index}"
        for number, camera in enumerate(CAMERAS):
            ids = read_ids(episode.frames(camera))
            assert np.stack([ids.episode, ids.frame], axis=1).tolist() == expected
            assert (ids.camera == number).all()
    if tidy:
        rows = range(len(lengths))
        used = {dataset.episodes.data_path(row) for row in rows}
        used |= {dataset.episodes.video(row, camera).path for row in rows for camera in CAMERAS}
        assert {path for path in dataset.store.list() if not path.startswith("meta/")} - {
            ".writer/lock",
            "README.md",
        } == used
        assert not any("chunk-999" in path for path in used)
        assert dataset.info.raw["total_frames"] == dataset.stats["state"]["count"] == sum(lengths)
    return dataset
