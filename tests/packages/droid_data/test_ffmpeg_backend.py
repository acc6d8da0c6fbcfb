"""The FFmpeg program gives the frames that PyAV gives."""

import shutil

import numpy as np
import pytest
from droid_data import open_dataset
from droid_data.errors import CorruptDataError, UsageError
from support import WRIST

needs_ffmpeg = pytest.mark.skipif(shutil.which("ffmpeg") is None, reason="the ffmpeg program is not installed")
SMALL = {"lengths": (37, 1, 45), "cameras": (WRIST,)}
ENCODINGS = {
    "av1": {},
    "h264 with B-frames at 29.97": {"codec": "h264", "gop": 16, "b_frames": 2, "fps": 29.97},
    "keyframes across episodes": {"codec": "h264", "gop": 250, "b_frames": 3, "keyframe_per_episode": False},
    "mpeg4 with its index last": {"codec": "mpeg4", "gop": 12, "b_frames": 2, "moov_at_end": True},
}


def difference(first, second):
    """Two builds of FFmpeg may round their colour conversion differently."""
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@needs_ffmpeg
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_same_frames(variant, encoding):
    painted = variant(**SMALL, **ENCODINGS[encoding])
    ours, program = (open_dataset(painted.path, video_backend=backend) for backend in ("pyav", "ffmpeg"))
    for episode, positions in ((2, [44, 0, 17, 17]), (1, [0]), (0, range(37))):
        frames = program.episode(episode).frames(WRIST, positions)
        painted.check_images(frames, WRIST, episode, np.array(positions))
        assert difference(frames, ours.episode(episode).frames(WRIST, positions)) < 1


@needs_ffmpeg
@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
def test_the_same_scaling(variant, fit):
    datasets = (open_dataset(variant(**SMALL).path, video_backend=backend) for backend in ("pyav", "ffmpeg"))
    assert difference(*(dataset.episode(2).frames(WRIST, [3], size=(30, 30), fit=fit) for dataset in datasets)) < 1


@needs_ffmpeg
def test_an_episode_longer_than_a_command_line(variant):
    painted = variant(lengths=(9000,), cameras=(WRIST,), codec="h264", gop=30, size=(24, 24))
    frames = open_dataset(painted.path, video_backend="ffmpeg").episode(0).frames(WRIST)
    painted.check_images(frames, WRIST, 0, np.arange(9000))


@needs_ffmpeg
def test_streaming_from_the_hub(hub, variant):
    painted, windows = variant(**SMALL), {WRIST: [-1, 0]}
    dataset = open_dataset(hub.add("lab/data", painted.path, private=True), token=hub.token, video_backend="ffmpeg")
    stream = dataset.stream(windows, batch_size=32, image_size=(24, 24))
    assert sorted(pair for batch in stream for pair in painted.check_batch(batch, windows)) == painted.samples()
    assert all(request.range for request in hub.log if request.host == "cdn" and request.file.endswith(".mp4"))


@needs_ffmpeg
def test_damaged_pictures_are_an_error(variant, tmp_path):
    copy = variant(**SMALL).copy_to(tmp_path / "copy")
    path = copy.video_file(2, WRIST)
    path.write_bytes(path.read_bytes()[:-2000] + bytes(2000))
    with pytest.raises(CorruptDataError, match=r"episode 2.*file-000\.mp4"):
        open_dataset(copy.path, video_backend="ffmpeg").episode(2).frames(WRIST)


def test_a_missing_program_or_unknown_backend_is_explained(painted, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="ffmpeg program"):
        open_dataset(painted.path, video_backend="ffmpeg")
    with pytest.raises(UsageError, match="pyav, ffmpeg"):
        open_dataset(painted.path, video_backend="gstreamer")
