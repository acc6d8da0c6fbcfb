"""A generated dataset on disk, and the checks of what a reader made of it."""

import dataclasses
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.layout import file_of, write_root
from support.pixels import read_ids
from support.spec import Spec


@dataclass(frozen=True)
class Painted(Spec):
    """A Spec with the folder that it was written to."""

    path: Path = Path()

    def data_file(self, episode):
        return self.path / file_of(self, episode)

    def video_file(self, episode, camera):
        return self.path / file_of(self, episode, camera)

    def copy_to(self, path):
        """A copy that a test may damage."""
        return dataclasses.replace(self, path=Path(shutil.copytree(self.path, path)))

    def check_images(self, images, camera, episode, frame):
        """Assert that (..., height, width, 3) images show this camera at these episodes and frames."""
        ids = read_ids(images)
        for found, expected in zip(ids, (episode, frame, self.cameras.index(camera), self.root_id), strict=True):
            np.testing.assert_array_equal(found, np.broadcast_to(expected, found.shape))

    def check_batch(self, batch, windows):
        """Assert every value, image, padding mask and task of a stream's batch; returns its (episode, frame) pairs."""
        episode, frame = batch["episode_index"][:, None], batch["frame_index"][:, None]
        for key, offsets in windows.items():
            wanted = frame + np.array(list(offsets))
            held = np.clip(wanted, 0, np.array(self.lengths)[episode] - 1)
            np.testing.assert_array_equal(batch[f"{key}_is_pad"], wanted != held)
            if key in self.cameras:
                self.check_images(batch[key], key, episode, held)
            else:
                np.testing.assert_array_equal(batch[key], self.values(key, episode, held))
        assert list(batch["task"]) == [self.task(number) for number in batch["episode_index"]]
        return list(zip(batch["episode_index"].tolist(), batch["frame_index"].tolist(), strict=True))


def make_dataset(path, **options):
    """Write one root; the options are fields of Spec."""
    painted = Painted(path=Path(path), **options)
    write_root(painted.path, painted)
    return painted


@dataclass(frozen=True)
class Cosmos:
    path: Path
    success: Painted
    failure: Painted


def make_cosmos(path):
    """Two roots side by side, as Cosmos3-DROID has them."""
    failure = make_dataset(path / "failure", outcome="failure", lengths=(22, 1, 31, 8, 17, 40, 12, 26))
    return Cosmos(path, make_dataset(path / "success"), failure)
