import os
import shutil
import subprocess
from pathlib import Path

import droid_data
import numpy as np
import pytest
import support
from droid_data import DatasetWriter, open_dataset
from droid_data.writer import VideoEncoder, copy_dataset
from support import WRIST, read_ids
from support.recording import FEATURES, SMALL_FILES, VARIED_FEATURES, assert_recorded, frame, record, varied_frames

pytestmark = pytest.mark.peer
LENGTHS = [9, 1, 30, 2, 17]
TESTS = Path(support.__file__).parents[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, peer_python, variant):
    folder = tmp_path_factory.mktemp("for-lerobot")
    with DatasetWriter(folder / "varied", fps=10, features=VARIED_FEATURES) as writer:
        writer.add_episode(varied_frames(5))
    with DatasetWriter(folder / "av1", fps=15, features=FEATURES) as writer:
        for episode, length in enumerate(LENGTHS):
            writer.add_episode(frame(episode, position) for position in range(length))
    encoder = VideoEncoder("h264", gop=12)
    with DatasetWriter(folder / "h264", fps=30, features=FEATURES, encoder=encoder, limits=SMALL_FILES) as writer:
        for length in LENGTHS[:3]:
            record(writer, length)
    with DatasetWriter(folder / "h264", resume=True) as writer:
        for length in LENGTHS[3:]:
            record(writer, length)
        shutil.copytree(folder / "h264", folder / "unfinished")
    spliced = variant(
        lengths=tuple(LENGTHS), cameras=(WRIST,), codec="h264", gop=6, b_frames=2, keyframe_per_episode=False
    )
    copy_dataset([spliced.path], folder / "copied")
    np.save(folder / "more.npy", [frame(5, position) for position in range(4)])
    environment = os.environ | {"HF_HOME": str(folder / "home"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([peer_python, "-P", TESTS / "support/peer_of_writer.py", folder], env=environment, check=True)
    return folder


@pytest.mark.parametrize("name", ["av1", "h264", "h264-pyav", "h264-streamed", "unfinished", "copied"])
def test_lerobot_sees_the_right_picture_in_every_row(folder, name):
    read = np.load(folder / f"{name}.npz")
    ids = read_ids(read[WRIST if name == "copied" else "wrist"].transpose(0, 2, 3, 1))
    assert ids.episode.tolist() == read["episode_index"].tolist() == np.repeat(range(5), LENGTHS).tolist()
    assert ids.frame.tolist() == read["frame_index"].tolist()
    if name != "copied":
        assert read["task"].tolist() == [f"task {episode}" for episode in ids.episode]
        np.testing.assert_array_equal(read["state"], np.stack([ids.episode, ids.frame], axis=1))


def test_lerobot_reads_every_kind_of_feature(folder):
    read, frames = np.load(folder / "varied.npz"), varied_frames(5)
    given = {key: np.array([each[key] for each in frames]) for key in frames[0]}
    for key in ("count", "contact", "note", "task"):
        np.testing.assert_array_equal(read[key], given[key])
    np.testing.assert_allclose(read["grid"], given["grid"], rtol=1e-6)
    pictures = {key: read[key].transpose(0, 2, 3, 1) for key in ("still", "depth", "still_mm", "still_m")}
    np.testing.assert_allclose(
        pictures["still"] * (1 if pictures["still"].max() > 1 else 255), given["still"], atol=1e-3
    )
    np.testing.assert_allclose(pictures["depth"], given["depth"], atol=2)
    np.testing.assert_array_equal(pictures["still_mm"], given["still_mm"])
    np.testing.assert_allclose(pictures["still_m"], given["still_m"] * 1000, atol=0.51)
    ours = open_dataset(folder / "varied").episode(0).frames("depth")
    np.testing.assert_allclose(pictures["depth"], ours * 1000, atol=0.51)


def test_lerobot_merges_and_resumes_ours_and_we_resume_again(folder):
    merged = open_dataset(folder / "merged")
    assert read_ids(merged.episode(7).frames("top")).frame.tolist() == list(range(LENGTHS[2]))
    with DatasetWriter(folder / "av1", resume=True) as writer:
        writer.add_episode([frame(6, 0)])
    assert_recorded(folder / "av1", [*LENGTHS, 4, 1], tidy=True)


ON_OLD_PYAV = """
import sys
from droid_data.writer import DatasetWriter, VideoEncoder, copy_dataset
from support.recording import *

with DatasetWriter(sys.argv[1] + "/varied", fps=10, features=VARIED_FEATURES) as writer:
    writer.add_episode(varied_frames(5))
for codec in ("av1", "h264"):
    encoder = VideoEncoder(codec, quality=10, gop=8)
    with DatasetWriter(f"{sys.argv[1]}/{codec}", fps=29.97, features=FEATURES, encoder=encoder) as writer:
        for length in (9, 1, 20):
            record(writer, length)
    copy_dataset([writer.root], f"{writer.root}-small", image_size=(36, 54))
"""


def test_the_writer_works_in_lerobots_environment(peer_python, tmp_path):
    paths = os.pathsep.join([str(Path(droid_data.__file__).parents[1]), str(TESTS)])
    subprocess.run([peer_python, "-c", ON_OLD_PYAV, tmp_path], env=os.environ | {"PYTHONPATH": paths}, check=True)
    for name in ("av1", "h264", "av1-small", "h264-small"):
        assert_recorded(tmp_path / name, [9, 1, 20], tidy=True)
    colours = open_dataset(tmp_path / "av1").episode(0).frames("top", [0])[0, 4::8, 6::12]
    np.testing.assert_allclose(colours, frame(0, 0)["top"][4::8, 6::12], atol=6)
    depth = open_dataset(tmp_path / "varied").episode(0).frames("depth")
    np.testing.assert_allclose(depth * 1000, [each["depth"] for each in varied_frames(5)], atol=2.1)
