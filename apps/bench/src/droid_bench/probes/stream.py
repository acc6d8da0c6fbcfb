"""Probes of droid-data's stream."""

import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from droid_bench.probes import ACTION, CAMERAS, consume, hub_control, since_start, windows


def _batches(
    source: str, history: int = 1, size: int | None = 96, batch_size: int = 32, episodes: list[int] | None = None
) -> Iterator[dict[str, Any]]:
    from droid_data import open_dataset

    image_size = (size, size) if size else None
    stream = open_dataset(source).stream(
        windows(history), batch_size=batch_size, image_size=image_size, episodes=episodes
    )
    while True:
        yield from stream


def our_stream(samples: int = 0, seconds: float = 0, pace: float | None = None, **options: Any) -> dict[str, Any]:
    return consume(_batches(**options), samples, seconds, pace)


def batch_digests(source: str, count: int, outage: float = 0) -> dict[str, Any]:
    """A hash of each of the first batches. An outage begins after the first."""
    digests: list[str] = []
    for batch in itertools.islice(_batches(source), count):
        if outage and not digests:
            hub_control(outage=outage)
        parts = (
            repr(list(value)).encode() if key == "task" else value.tobytes() for key, value in sorted(batch.items())
        )
        digests.append(hashlib.sha1(b"".join(parts)).hexdigest())
    return {"digests": digests, "seconds": since_start(), **hub_control()}


def one_episode(source: str, episode: int) -> dict[str, Any]:
    from droid_data import open_dataset

    chosen = open_dataset(source).episode(episode)
    shapes = chosen.frames(CAMERAS[-1], [len(chosen) // 2]).shape, chosen[ACTION].shape
    return {"seconds": since_start(), "shapes": shapes, **hub_control()}


def decode_limit(video: str, seconds: float, size: int = 96) -> dict[str, Any]:
    """Samples a second when every core only decodes each frame once, from memory, and scales it the cheapest way."""
    import av
    from av.video.reformatter import VideoReformatter

    with av.open(video) as container:
        context = container.streams.video[0].codec_context
        codec, extradata = context.name, context.extradata
        packets = [bytes(packet) for packet in container.demux(video=0) if packet.size]

    def decode(_: int) -> int:
        decoder: Any = av.CodecContext.create(codec, "r")
        decoder.thread_count, decoder.extradata = 1, extradata
        scaler, frames = VideoReformatter(), 0
        for packet in itertools.takewhile(lambda _: time.perf_counter() - start < seconds, itertools.cycle(packets)):
            for frame in decoder.decode(av.Packet(packet)):
                scaler.reformat(frame, size, size, "rgb24", threads=1).to_ndarray()
                frames += 1
        return frames

    cores, start = os.cpu_count() or 1, time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        rate = sum(pool.map(decode, range(cores))) / len(CAMERAS) / (time.perf_counter() - start)
    return {"samples_per_s": rate, "kb_per_frame": sum(map(len, packets)) / len(packets) / 1000}
