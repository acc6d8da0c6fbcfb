"""Every frame is the one asked for, in the right colours."""

import itertools
import random
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from droid_data import DataError, open_dataset
from droid_data.episode_table import VideoSpan
from droid_data.info import Feature
from droid_data.video import mp4
from droid_data.video.index import VideoIndex
from droid_data.video.scaling import Scaling, paint_colour
from support import CAMERAS, WRIST, make_dataset, paint

ONE = {"cameras": (WRIST,), "episodes_per_video_file": (9,), "episode_stats": False}
B_FRAMES = {"codec": "h264", "gop": 25, "b_frames": 2, "keyframe_per_episode": False}


def encode(path, planes, numbers, options=None, pixel_format="yuv420p", codec="libx264", rate=15):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            codec, rate, {"crf": "5"} | (options or {}), pix_fmt="yuv420p", width=72, height=48
        )
        for image, number in zip(planes, numbers, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format=pixel_format)
            frame.pts, frame.time_base = int(number), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def movie_box(path):
    data = path.read_bytes()
    return mp4.fetch_movie_box(lambda start, stop: (data[start:stop], len(data)))


@pytest.fixture
def two_episodes(tmp_path):
    return make_dataset(tmp_path, **ONE, lengths=(30, 10), codec="h264")


def test_every_camera_rolls_over_at_its_own_episode(painted):
    dataset = open_dataset(painted.path)
    for number, length in enumerate(painted.lengths):
        for camera in CAMERAS:
            painted.check_images(dataset.episode(number).frames(camera), camera, number, np.arange(length))


@pytest.mark.parametrize(
    "spec",
    [
        B_FRAMES | {"fps": 29.97, "moov_at_end": True},
        {"codec": "mpeg4", "gop": 12, "b_frames": 2, "keyframe_per_episode": False},  # its GOPs are open
        {"gop": 16, "keyframe_per_episode": False},
        {"codec": "png"},
    ],
)
def test_random_access(variant, spec):
    painted, choose = variant(**ONE, **spec), random.Random(0)
    dataset = open_dataset(painted.path)
    for number, length in enumerate(painted.lengths):
        wanted = choose.choices(range(length), k=4)
        painted.check_images(dataset.episode(number).frames(WRIST, wanted, size=(36, 36)), WRIST, number, wanted)
    for frame in range(painted.lengths[5]):
        painted.check_images(dataset.episode(5).frames(WRIST, [frame]), WRIST, 5, frame)


@pytest.mark.parametrize("declared", [29.97, 30])
def test_the_end_of_an_hour_at_29_97(declared):
    count = 108_000
    numbers = np.arange(count)
    track = mp4.Track("h264", b"", 2, 2, None, 30_000, numbers * 1001, numbers, numbers * 0 + 1, numbers[::2])
    span = VideoSpan("", (count - 500) * 1001 / 30_000, np.inf, np.inf)
    np.testing.assert_array_equal(VideoIndex(track, declared).packets(span, np.arange(500)), numbers[-500:])


def test_a_missing_frame_is_an_error_and_its_neighbours_are_right(two_episodes):
    kept = np.delete(np.arange(30), 12)
    encode(two_episodes.video_file(0, WRIST), paint(0, kept), kept, pixel_format="rgb24")
    episode = open_dataset(two_episodes.path).episode(0)
    two_episodes.check_images(episode.frames(WRIST, [11, 13, 29]), WRIST, 0, [11, 13, 29])
    with pytest.raises(DataError, match=r"episode 0: .*file-000.mp4.* no picture for frame 12"):
        episode.frames(WRIST, [12])


def test_a_short_take_never_borrows_from_the_next_episode(two_episodes):
    (path,) = two_episodes.path.glob("meta/episodes/*/*")
    table, column = pq.read_table(path), f"videos/{WRIST}/from_timestamp"
    pq.write_table(table.drop_columns(column).append_column(column, pa.array([0, 29 / 15])), path)
    with pytest.raises(DataError, match="no picture for frame 29"):
        open_dataset(two_episodes.path).episode(0).frames(WRIST)
    pq.write_table(table.drop_columns(column), path)
    with pytest.raises(DataError, match="does not say where episode 1 starts"):
        open_dataset(two_episodes.path).episode(1).frames(WRIST)


@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt709", 0.2126, 0.0722), ("smpte170m", 0.299, 0.114)])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("size", [None, (20, 20)])
def test_range_and_matrix_tags_are_honoured(two_episodes, matrix, red, blue, full_range, size):
    colour = np.array([200, 60, 30])
    luma = colour @ [red, 1 - red - blue, blue]
    chroma = np.array([(colour[2] - luma) / (2 - 2 * blue), (colour[0] - luma) / (2 - 2 * red)])
    yuv = np.r_[luma, chroma + 128] if full_range else np.r_[luma * 219 / 255 + 16, chroma * 224 / 255 + 128]
    planes = np.repeat(yuv.round().astype(np.uint8), [48, 12, 12])[:, None].repeat(72, axis=1)
    tags = {"x264-params": f"colormatrix={matrix}:fullrange={'on' if full_range else 'off'}"}
    encode(two_episodes.video_file(0, WRIST), [planes], [0], tags)
    image = open_dataset(two_episodes.path).episode(0).frames(WRIST, [0], size)
    np.testing.assert_allclose(image.mean(axis=(0, 1, 2)), colour, atol=2.5)


def test_shrinking_is_antialiased_and_letterboxing_keeps_the_shape(two_episodes):
    stripes = np.zeros((48, 72, 3), np.uint8)
    stripes[:, ::2] = 255
    encode(two_episodes.video_file(0, WRIST), [stripes], [0], pixel_format="rgb24")
    (image,) = open_dataset(two_episodes.path).episode(0).frames(WRIST, [0], (24, 24), "letterbox")
    assert not image[:4].any() and not image[20:].any()
    np.testing.assert_allclose(image[4:20, 2:-2], 127, atol=20)


def test_the_index_agrees_with_ffmpeg(variant):
    path = variant(**ONE, **B_FRAMES).video_file(0, WRIST)
    track = mp4.parse_track(movie_box(path))
    with av.open(path) as container:
        packets = [(each.pos, each.size, each.pts, each.is_keyframe) for each in container.demux() if each.size]
    keyframes = np.isin(np.arange(len(track.sizes)), track.keyframes)
    assert list(zip(track.offsets, track.sizes, track.ticks, keyframes, strict=True)) == packets


def test_a_mangled_index_is_a_value_error_and_nothing_worse(variant):
    sound, choose, refused = movie_box(variant(**ONE, **B_FRAMES).video_file(20, WRIST)), random.Random(0), 0
    for _ in range(1500):
        data = bytearray(sound[: choose.choice([len(sound)] * 9 + [choose.randrange(1, len(sound))])])
        for _ in range(choose.randint(1, 6)):
            data[choose.randrange(len(data))] = choose.choice([0, 1, 127, 255, choose.randrange(256)])
        try:
            index = VideoIndex(mp4.parse_track(bytes(data)), 15)
            index.segments(index.packets(VideoSpan("", 0, np.inf, np.inf), np.arange(100)))
        except ValueError:
            refused += 1
    assert 100 < refused < 1500


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "yuv420p10le"])
def test_planar_frames_hold_the_same_pixels_as_packed_ones(pixel_format):
    rng = np.random.default_rng(0)
    for height, width in [(360, 640), (720, 1280), *itertools.product((2, 7, 30), range(2, 100))]:
        noise = av.VideoFrame.from_ndarray(rng.integers(0, 256, (height, width, 3), np.uint8), "rgb24")
        frame, camera = noise.reformat(format=pixel_format), Feature("top", "video", (height, width, 3))
        frame.colorspace, frame.color_range = int(rng.choice([1, 2, 5, 9])), int(rng.integers(1, 3))
        size = (24, 32) if rng.random() < 0.2 else None
        packed, planar = (Scaling(size, planar=each).blank(1, camera)[0] for each in (False, True))
        paint_colour(frame, packed)
        paint_colour(frame, planar)
        assert planar.transpose(2, 0, 1).flags.c_contiguous and packed.any()
        np.testing.assert_array_equal(planar, packed)
