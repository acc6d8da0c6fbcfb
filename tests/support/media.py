"""Painted images as video files and PNGs."""

import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
from av.video.frame import PictureType

os.environ.setdefault("SVT_LOG", "0")

# An older SVT-AV1 smears the painted ids at faster presets.
_AV1_PRESET = "12" if int(av.__version__.partition(".")[0]) >= 18 else "9"


def _encoder(spec):
    common = {"g": str(spec.gop), "threads": "1"}
    if spec.codec == "av1":
        return "libsvtav1", common | {"crf": "25", "preset": _AV1_PRESET, "svtav1-params": "lp=1"}
    common["bf"] = str(spec.b_frames)
    if spec.codec == "h264":
        tuning = {"crf": "18", "preset": "veryfast", "forced-idr": "1", "x264-params": "scenecut=0:b-adapt=0"}
        return "libx264", common | tuning
    return spec.codec, common | {"qmax": "3", "sc_threshold": "1000000000"}


def write_video(path, spec, camera, episodes):
    # Under root, SVT-AV1 leaves the thread that opened it at real-time priority, so that thread is thrown away.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_write_video, path, spec, camera, episodes).result()


def _write_video(path, spec, camera, episodes):
    rate = Fraction(30000, 1001) if spec.fps == 29.97 else Fraction(spec.fps).limit_denominator(1001)
    codec, options = _encoder(spec)
    height, width = spec.size
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={} if spec.moov_at_end else {"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, rate, options, width=width, height=height, pix_fmt="yuv420p")
        scaler, count = av.video.reformatter.VideoReformatter(), 0
        for episode in episodes:
            for position, image in enumerate(spec.images(camera, episode)):
                frame = scaler.reformat(av.VideoFrame.from_ndarray(image, format="rgb24"), format="yuv420p")
                frame.pts, count = count, count + 1
                if position == 0 and spec.keyframe_per_episode:
                    frame.pict_type = PictureType.I
                container.mux(stream.encode(frame))
        container.mux(stream.encode())


def encode_pngs(images):
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.thread_count = *images.shape[1:3], "rgb24", 1
    frames = [av.VideoFrame.from_ndarray(image, format="rgb24") for image in images]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]
