"""Run by lerobot's Python on a folder of our datasets: reads them into .npz files, merges one, and resumes it."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets import LeRobotDataset, StreamingLeRobotDataset
from lerobot.datasets.dataset_tools import merge_datasets


def dump(items, path):
    items = sorted(items, key=lambda item: int(item["index"]))
    np.savez(path, **{key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]})


def read(root, name=None, **options):
    dataset = LeRobotDataset("test/set", root, return_uint8=True, **options)
    assert set(dataset.meta.stats) >= {"index", *dataset.meta.camera_keys}
    dump((dataset[index] for index in range(len(dataset))), root.parent / f"{name or root.name}.npz")
    return dataset


def main(folder):
    for name in ("varied", "unfinished", "h264", "copied"):
        read(folder / name)
    read(folder / "h264", "h264-pyav", video_backend="pyav")
    dump(StreamingLeRobotDataset("test/set", folder / "h264", return_uint8=True), folder / "h264-streamed.npz")
    merge_datasets([read(folder / "av1")] * 2, "test/merged", folder / "merged")
    resumed = LeRobotDataset.resume("test/set", folder / "av1")
    for frame in np.load(folder / "more.npy", allow_pickle=True):
        resumed.add_frame(frame)
    resumed.save_episode(parallel_encoding=False)
    resumed.finalize()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
