"""A dataset with a closed-form answer: three coloured squares, and an action that points at the one named first."""

import numpy as np
from droid_data import DatasetWriter

CAMERA, STATE, SIDE = "observation.images.top", "observation.state", 32
COLOURS = {"red": (230, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 230)}
FEATURES = {
    CAMERA: {"dtype": "image", "shape": (SIDE, SIDE, 3)},
    STATE: {"dtype": "float32", "shape": (2,)},
    "action": {"dtype": "float32", "shape": (2,)},
}


def draw_swatches(rng, colours=COLOURS):
    """A picture, and each colour's place in it, from -1 to 1."""
    image, places = np.full((SIDE, SIDE, 3), 110, np.uint8), {}
    for name, cell in zip(colours, rng.permutation(16), strict=False):
        row, column = divmod(cell, 4)
        image[8 * row : 8 * row + 8, 8 * column : 8 * column + 8] = COLOURS[name]
        places[name] = np.array([column, row], np.float32) / 1.5 - 1
    return image, places


def write_swatches(path, pairs, frames):
    """An episode for each pair of colours; every frame is a new picture."""
    rng = np.random.default_rng(0)
    with DatasetWriter(path, fps=10, features=FEATURES) as writer:
        for first, second in pairs:
            task = " | ".join(f"{verb} the {first} block on the {second} block" for verb in ("put", "move"))
            scenes = (draw_swatches(rng) for _ in range(frames))
            rows = ({CAMERA: image, "action": places[first], "task": task} for image, places in scenes)
            writer.add_episode(row | {STATE: rng.normal(size=2).astype(np.float32)} for row in rows)
    return path
