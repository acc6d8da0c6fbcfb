"""What a release stored, kept small: a checkpoint's weights are left out, and made again from their names.

`python -m support.released FOLDER`, from tests/, stores the files of the release that is installed.
"""

import json
import math
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
from droid_data import DatasetWriter, open_dataset
from droid_policy import Runtime, TrainConfig, load_classifier, load_policy, train

from support import make_cosmos
from support.bundles import write_echo_bundle
from support.pretrained import make_text_encoder
from support.recording import FEATURES, record

RECORDED_LENGTHS = [3, 5]


def fill_checkpoint(hollow, path):
    document = torch.load(hollow, weights_only=True)
    for name, weight in document["weights"].items():
        if isinstance(weight, tuple):
            draw = np.random.RandomState(zlib.crc32(name.encode()))
            spread = math.prod(weight[1:]) ** -0.5
            values = draw.uniform(-spread, spread, weight) if len(weight) > 1 else draw.uniform(0.2, 0.6, weight)
            document["weights"][name] = torch.tensor(values, dtype=torch.float32)
    torch.save(document, path)
    return path


def answer(checkpoint, painted):
    """To pictures that no codec has touched."""
    if checkpoint.stem == "success":
        return [load_classifier(checkpoint).score(open_dataset(painted.path).episode(0))]
    policy, seen = load_policy(checkpoint), {"task": "put the cup in the bowl"}
    for key, offsets in policy.inputs.items():
        read = painted.images if key in policy.cameras else painted.values
        seen[key] = read(key, 0, np.add(offsets, 9))
    return policy.predict(seen)[[0, -1]].ravel().tolist()


def store(folder, scratch):
    cosmos, answers = make_cosmos(scratch / "data"), {}
    flags = {
        "mlp": {"policy": "mlp", "action": ("action.cartesian_position", "action.gripper_position")},
        "act-base": {"policy": "act", "size": "base", "backbone": "none", "image_size": (64, 64)},
        "vla": {"policy": "vla", "text_encoder": make_text_encoder(scratch / "text")},
        "success": {"policy": "success"},
    }
    folder.mkdir(parents=True)
    for name, options in flags.items():
        roots = [cosmos.success, cosmos.failure][: 1 + (name == "success")]
        config = TrainConfig(steps=1, batch_size=2, **options)
        train([open_dataset(root.path) for root in roots], scratch / name, config, Runtime("cpu", validations=0))
        document = torch.load(scratch / name / "checkpoint.pt", weights_only=True)
        for source in document["sources"]:
            source["source"] = Path(source["source"]).name
        document["config"]["text_encoder"] = options.get("text_encoder") and "text"
        weights = document["weights"].items()
        document["weights"] = {key: tuple(each.shape) if each.is_floating_point() else each for key, each in weights}
        torch.save(document, hollow := folder / f"{name}.hollow")
        answers[name] = answer(fill_checkpoint(hollow, scratch / f"{name}.pt"), cosmos.success)
    (folder / "answers.json").write_text(json.dumps(answers))
    write_echo_bundle(folder / "bundle")
    with DatasetWriter(folder / "dataset", fps=15, features=FEATURES) as writer:
        for length in RECORDED_LENGTHS:
            record(writer, length)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(Path(sys.argv[1]), Path(scratch))
