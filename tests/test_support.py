"""The generated datasets hold what other tests take them to hold, as PyAV and PyArrow read them."""

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import CAMERAS, WRIST, paint, read_ids


def decode(path, **size):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    return frames, np.stack([frame.to_ndarray(format="rgb24", **size) for frame in frames])


@pytest.mark.parametrize(
    "options", [{}, {"codec": "h264", "gop": 30, "b_frames": 2, "fps": 29.97}, {"codec": "mpeg4", "gop": 12}], ids=str
)
def test_ids_survive_compression_and_scaling(variant, options):
    painted = variant(lengths=(37, 1, 20), cameras=(WRIST,), **options)
    episode, frame = np.array(painted.samples()).T
    for size in ({}, {"width": 18, "height": 18}, {"width": 96, "height": 96}):
        frames, images = decode(painted.video_file(0, WRIST), **size)
        painted.check_images(images, WRIST, episode, frame)
    assert all(frames[start].key_frame for start in painted.starts[:-1])
    assert any(frame.pict_type == av.video.frame.PictureType.B for frame in frames) == ("b_frames" in options)


def test_a_black_image_has_no_id():
    assert read_ids(paint(4095, 131_071, 2, 1)) == (4095, 131_071, 2, 1)
    with pytest.raises(AssertionError):
        read_ids(np.zeros((48, 72, 3), np.uint8))


def test_the_layout_has_the_traps_of_the_real_dataset(painted):
    table = pq.read_table(painted.path / "meta/episodes")
    assert table.num_columns == 222
    starts = np.concatenate([table[f"videos/{camera}/from_timestamp"] for camera in CAMERAS]) * painted.fps
    assert (starts.astype(int) != starts.round()).sum() >= 5
    assert len({tuple(table[f"videos/{camera}/file_index"].to_pylist()) for camera in CAMERAS}) == 3
    rows = pq.read_table(painted.data_file(7), filters=[("episode_index", "=", 7)])
    assert rows["action.joint_velocity"].to_pylist() == painted.values("action.joint_velocity", 7).tolist()


def test_embedded_images_in_the_older_layout(variant):
    painted = variant(lengths=(3, 2), codec="png", version="v2.1")
    png = pq.read_table(painted.data_file(1))[WRIST][1]["bytes"].as_py()
    (frame,) = av.CodecContext.create("png", "r").decode(av.Packet(png))
    np.testing.assert_array_equal(frame.to_ndarray(format="rgb24"), painted.images(WRIST, 1, 1))
