"""Decoding with the FFmpeg program, for builds of PyAV that lack a codec."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from droid_data.depth import decode_depth
from droid_data.errors import UsageError
from droid_data.video.clip import Clip
from droid_data.video.scaling import FILTER, Scaling, paint_depth
from droid_data.workers import interruptible

_MAX_TERMS = 50  # FFmpeg limits the depth of an expression


def find_program() -> str:
    if (program := shutil.which("ffmpeg")) is None:
        raise UsageError("video_backend='ffmpeg' needs the ffmpeg program on PATH")
    return program


def decode_clip(clip: Clip, movie: bytes, scaling: Scaling, result: np.ndarray) -> None:
    """Fill `result`. FFmpeg reads a sparse local copy, so it sees no signed URL and needs no retries of its own."""
    track, targets = clip.index.track, clip.targets()
    height, width = scaling.picture_area(result[0], track.height, track.width).shape[:2]
    with tempfile.TemporaryDirectory(prefix="droid-data-") as folder:
        path = Path(folder, "clip.mp4")
        _write_sparse_copy(clip, movie, path)
        for stretches in _stretches(clip):
            packets = np.concatenate(stretches).tolist()
            for packet, picture in zip(packets, _run(clip, path, stretches, (height, width)), strict=True):
                for place in targets[packet]:
                    area = scaling.picture_area(result[place], track.height, track.width)
                    if clip.camera.is_depth:
                        paint_depth(decode_depth(picture, clip.camera.info), area)
                    else:
                        area[:] = picture


def _stretches(clip: Clip) -> Iterator[list[np.ndarray]]:
    """For each run of the program: the wanted packets as they are shown, split wherever one is passed over."""
    for segment in clip.packets:
        shown = segment.first + np.argsort(clip.index.track.ticks[segment.first : segment.stop])
        places = np.flatnonzero(np.isin(shown, clip.wanted))
        stretches = np.split(shown[places], np.flatnonzero(np.diff(places) > 1) + 1)
        yield from (stretches[at : at + _MAX_TERMS] for at in range(0, len(stretches), _MAX_TERMS))


def _write_sparse_copy(clip: Clip, movie: bytes, path: Path) -> None:
    """The fetched packets at their own offsets, inside one `mdat` box, then the index."""
    track = clip.index.track
    end = int((track.offsets + track.sizes).max())
    with path.open("wb") as file:
        file.write((1).to_bytes(4) + b"mdat" + end.to_bytes(8))
        for segment, packets in clip.packets.items():
            for number, data in enumerate(packets, segment.first):
                file.seek(track.offsets[number])
                file.write(data)
        file.seek(end)
        file.write((len(movie) + 8).to_bytes(4) + b"moov" + movie)


def _run(clip: Clip, path: Path, stretches: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    track, depth = clip.index.track, clip.camera.is_depth
    packets = np.concatenate(stretches)
    seek = (track.ticks[clip.index.segments(packets)[0].first] + 0.5) / track.timescale
    # Frames are picked by their exact timestamps, so a seek that lands elsewhere gives an error and no neighbour.
    select = "+".join(f"between(pts,{track.ticks[each[0]]},{track.ticks[each[-1]]})" for each in stretches)
    scale = "extractplanes=y" if depth else f"scale={size[1]}:{size[0]}:flags={FILTER.lower()}"
    command = [find_program(), "-nostdin", "-v", "error", "-threads", "1"]
    command += ["-copyts", "-noautorotate", "-noaccurate_seek"]
    command += ["-seek_timestamp", "1", "-ss", f"{seek:.6f}", "-f", "mp4", "-i", str(path), "-filter_threads", "1"]
    command += ["-vf", f"select='{select}',{scale}", "-fps_mode", "passthrough", "-frames:v", str(len(packets))]
    command += ["-f", "rawvideo", "-pix_fmt", "gray12le" if depth else "rgb24", "-"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
        interruptible(process.kill),
    ):
        output, complaints = process.communicate()
    pixels = np.frombuffer(output, "<u2" if depth else np.uint8)
    shape = (len(packets), track.height, track.width, 1) if depth else (len(packets), *size, 3)
    if pixels.size != np.prod(shape):
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"ffmpeg did not give all its pictures: {last_line}")
    return pixels.reshape(shape)
