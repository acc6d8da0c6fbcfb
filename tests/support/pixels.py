"""Ids painted as a 6x6 grid of light and dark cells. They survive compression, and stretching down to 18x18."""

from typing import NamedTuple

import numpy as np

GRID = 6
# Neither is grey, so swapped channels or a wrong colour matrix show in a comparison with paint().
DARK, LIGHT = (20, 40, 90), (230, 200, 150)
_BITS = {"episode": 12, "frame": 17, "camera": 2, "root": 1, "check": 4}


class Ids(NamedTuple):
    episode: np.ndarray
    frame: np.ndarray
    camera: np.ndarray
    root: np.ndarray


def _check(episode, frame, camera, root):
    # The constant keeps a black image from reading as the very first frame.
    return (7 * episode + 3 * frame + 5 * camera + root + 9) % 16


def paint(episode, frame, camera=0, root=0, size=(48, 72)):
    """(..., height, width, 3) uint8 images for ids that broadcast to (...)."""
    ids = np.broadcast_arrays(episode, frame, camera, root)
    fields = zip([*ids, _check(*ids)], _BITS.values(), strict=True)
    bits = np.concatenate([value[..., None] >> np.arange(width) & 1 for value, width in fields], axis=-1)
    cells = np.array([DARK, LIGHT], np.uint8)[bits.reshape(*bits.shape[:-1], GRID, GRID)]
    rows, columns = (np.arange(side) * GRID // side for side in size)
    return cells.take(rows, axis=-3).take(columns, axis=-2)


def read_ids(images):
    """The Ids of (..., height, width, 3) uint8 images, each an array of shape (...)."""
    images = np.asarray(images)
    rows, columns = (((np.arange(GRID) + 0.5) * side / GRID).astype(int) for side in images.shape[-3:-1])
    green = images[..., 1].take(rows, axis=-2).take(columns, axis=-1)
    bits = (green > (DARK[1] + LIGHT[1]) / 2).reshape(*green.shape[:-2], GRID * GRID)
    fields = np.split(bits, np.cumsum(list(_BITS.values()))[:-1], axis=-1)
    *ids, check = (field @ (1 << np.arange(field.shape[-1])) for field in fields)
    assert np.array_equal(check, _check(*ids)), "an image holds no painted id"
    return Ids(*ids)
