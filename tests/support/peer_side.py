"""The half of the differential tests that runs beside lerobot: python -m support.peer_side CALLS_JSON RESULT_FILE.

Each function takes the package to use, so that the tests can make the same calls to both.
"""

import copy
import dataclasses
import importlib
import inspect
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch

from support.pixels import paint
from support.recording import VARIED_FEATURES, varied_frames

OURS, PEER = "droid_data.lerobot", "lerobot.datasets"
CLASSES = ("LeRobotDataset", "LeRobotDatasetMetadata", "MultiLeRobotDataset", "StreamingLeRobotDataset")
FEATURES = {key: {"names": None, **entry} for key, entry in VARIED_FEATURES.items() if key != "depth"} | {
    "depth": {"dtype": "video", "shape": (48, 72, 1), "info": {"is_depth_map": True}},
    "observation.images.top": {"dtype": "video", "shape": (48, 72, 3)},
    "observation.state": {"dtype": "float32", "shape": (2,), "names": ["episode", "frame"]},
    "action": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
    "grid": {"dtype": "float64", "shape": (2, 3), "names": None},
}
for entry in FEATURES.values():
    if entry["dtype"] in ("video", "image"):
        entry["names"] = ["height", "width", "channels"]
_PROPERTIES = ["fps", "features", "robot_type", "names", "shapes", "data_path", "video_path", "storage_format"]
_PROPERTIES += ["image_keys", "video_keys", "camera_keys", "depth_keys", "has_language_columns", "url_root", "stats"]
_PROPERTIES += ["total_episodes", "total_frames", "total_tasks", "chunks_size", "revision", "root"]


def frames(episode, length):
    for position, frame in enumerate(varied_frames(length)):
        state = np.array([episode, position], np.float32)
        yield frame | {
            "grid": frame["grid"][..., 0],
            "count": np.array([position], np.int32),
            "depth": np.resize(frame["depth"], (48, 72, 1)),
            "observation.images.top": paint(episode, position, 0),
            "observation.state": state,
            "action": np.sin(state),
        }


def record(package, root, lengths, codec, without=()):
    """Creates the dataset, or adds to it."""
    kind = importlib.import_module(package).LeRobotDataset
    encoder = importlib.import_module("lerobot.configs" if package == PEER else OURS).RGBEncoderConfig(codec, crf=20)
    if Path(root).exists():
        dataset = kind.resume("a/b", root, rgb_encoder=encoder)
    else:
        dataset = kind.create(
            "a/b",
            10,
            {key: copy.deepcopy(FEATURES[key]) for key in FEATURES if key not in without},
            root,
            "arm",
            rgb_encoder=encoder,
        )
    for length in lengths:
        for frame in frames(dataset.meta.total_episodes, length):
            dataset.add_frame({key: value for key, value in frame.items() if key not in without})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def read(package, root, options, step=1):
    classes = importlib.import_module(package)
    dataset = classes.LeRobotDataset("a/b", root, **options)
    meta, last = dataset.meta, dataset.meta.total_episodes - 1
    named = all("names" in entry for entry in meta.features.values())
    return {
        "items": dataset[::step],
        "streamed": {
            int(item["index"]): item
            for item in classes.StreamingLeRobotDataset("a/b", root, **options)
            if item["index"] % step == 0
        },
        "raw": dataset.get_raw_item(1),
        "columns": dataset.select_columns(["index", "timestamp"])[:3],
        "sizes": [len(dataset), dataset.num_frames, dataset.num_episodes, dict(dataset.absolute_to_relative_idx or {})],
        "meta": {name: getattr(meta, name) for name in _PROPERTIES if named or name != "names"},
        "tasks": meta.tasks["task_index"].to_dict(),
        "episodes": list(meta.episodes),
        "paths": [meta.get_data_file_path(last), *(meta.get_video_file_path(last, key) for key in meta.video_keys)],
        "long": meta.filter_episodes(lambda row: row["length"] > 4),
        "chunks": meta.get_chunk_settings(),
    }


def read_several(package, root, names, episodes):
    dataset = importlib.import_module(package).MultiLeRobotDataset(names, root, episodes)
    moments = {
        key: {name: each[name] for name in ("mean", "std", "min", "max", "count")}
        for key, each in dataset.stats.items()
    }
    facts = [len(dataset), dataset.num_episodes, dataset.fps, dataset.tolerance_s, dataset.repo_id_to_index]
    features = {key: repr(kind) for key, kind in dataset.features.items()}
    return {
        "items": [dataset[at] for at in range(len(dataset))],
        "stats": moments,
        "facts": facts,
        "features": features,
    }


def interface(package):
    """Each public member of the four classes, with the name, kind and default of each argument."""

    def arguments(member):
        found = inspect.signature(member).parameters.values() if callable(member) else ()
        return [(each.name, each.kind.name, getattr(each.default, "value", each.default)) for each in found]

    classes = {name: getattr(importlib.import_module(package), name) for name in CLASSES}
    return {
        f"{name}.{member}": arguments(getattr(kind, member))
        for name, kind in classes.items()
        for member in dir(kind)
        if member == "__init__" or not member.startswith("_")
    }


def errors(package, root):
    """The built-in types of the error that each mistake raises."""
    classes = importlib.import_module(package)
    kind, dataset = classes.LeRobotDataset, classes.LeRobotDataset("a/b", root)
    mistakes = {
        "index": lambda: dataset[10**6],
        "write": lambda: dataset.add_frame({}),
        "delta": lambda: kind("a/b", root, delta_timestamps={"action": [0.05]}),
        "filter": lambda: kind("a/b", root, episode_filter=lambda row: False),
        "transform": lambda: dataset.set_image_transforms(3),
        "column": lambda: dataset.select_columns("nope"),
        "exists": lambda: kind.create("a/b", 10, FEATURES, root),
        "use_videos": lambda: kind.create("a/b", 10, FEATURES, f"{root}-{package}", use_videos=False),
        "resume": lambda: kind.resume("a/b"),
        "episode": lambda: dataset.meta.get_data_file_path(99),
        "video": lambda: dataset.meta.get_video_file_path(0, "nope"),
        "video info": lambda: dataset.meta.update_video_info("nope"),
        "chunks": lambda: dataset.meta.update_chunk_settings(chunks_size=0),
        "tasks": lambda: dataset.meta.save_episode_tasks(["a", "a"]),
        "state": lambda: classes.StreamingLeRobotDataset("a/b", root).load_state_dict({"epoch": -1}),
    }
    found = {}
    for name, mistake in mistakes.items():
        try:
            mistake()
        except Exception as error:
            found[name] = {each.__name__ for each in type(error).__mro__ if each.__module__ == "builtins"}
    return found


def train(package, root, streaming, steps):
    """The loss of each step of lerobot's ACT, with `package`'s classes put in the place of its own."""
    from lerobot.configs import DatasetConfig
    from lerobot.configs.train import TrainPipelineConfig
    from lerobot.datasets import factory
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.scripts import lerobot_train

    for name in CLASSES:
        setattr(factory, name, getattr(importlib.import_module(package), name))
    losses, update = [], lerobot_train.update_policy

    def watched(*arguments, **options):
        result = update(*arguments, **options)
        losses.append(result[0].loss.val)
        return result

    lerobot_train.update_policy = watched
    small = {"dim_model": 32, "dim_feedforward": 64, "n_encoder_layers": 1, "use_vae": False, "optimizer_lr": 1e-3}
    small |= {"chunk_size": 4, "n_action_steps": 4, "pretrained_backbone_weights": None}
    config = TrainPipelineConfig(
        dataset=DatasetConfig("a/b", root=root, streaming=streaming),
        policy=ACTConfig(device="cpu", push_to_hub=False, **small),
        output_dir=Path(f"{root}-{package}-{streaming}"),
    )
    lerobot_train.train(dataclasses.replace(config, steps=steps, batch_size=4, num_workers=1, save_checkpoint=False))
    return losses


if __name__ == "__main__":
    torch.set_num_threads(1)
    calls, result_file = sys.argv[1:]
    del sys.argv[1:]  # lerobot's trainer reads them
    results = [globals()[name](*arguments) for name, *arguments in json.loads(calls)]
    Path(result_file).write_bytes(pickle.dumps(results))
