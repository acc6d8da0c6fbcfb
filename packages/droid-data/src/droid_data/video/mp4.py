"""The sample tables of an MP4 file's video track (ISO/IEC 14496-12).

PyAV 15 exposes no index, and later versions give decode order only, so the few boxes needed are parsed here.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

_FIRST_READ = 16 * 1024
_MAX_MOVIE_BYTES = 256 * 2**20
_MAX_PACKETS = 20_000_000  # a week at 30 frames a second
_MAX_TOP_LEVEL_BOXES = 64
_VISUAL_ENTRY_BYTES = 78
_CODECS = {
    b"av01": "av1",
    b"avc1": "h264",
    b"avc3": "h264",
    b"hvc1": "hevc",
    b"hev1": "hevc",
    b"vp09": "vp9",
    b"mp4v": "mpeg4",
}


@dataclass(frozen=True)
class Track:
    """Packets are in decode order."""

    codec: str
    extradata: bytes
    width: int
    height: int
    colour: tuple[int, bool] | None
    """The container's matrix code and full-range flag, if it states them."""
    timescale: int
    ticks: np.ndarray
    """When each packet is shown, in 1/timescale seconds; negative if an edit list hides it."""
    offsets: np.ndarray
    sizes: np.ndarray
    keyframes: np.ndarray
    """The numbers of the packets at which decoding can start."""


def fetch_movie_box(read: Callable[[int, int], tuple[bytes, int]]) -> bytes:
    """The contents of `moov`, wherever it is. `read(start, stop)` gives bytes and the file's size."""
    position, data = 0, b""
    for _ in range(_MAX_TOP_LEVEL_BOXES):
        if len(data) < 16:
            data, file_size = read(position, position + _FIRST_READ)
        if len(data) < 8:
            break
        kind, header, size = _header(data, 0, file_size - position)
        if kind == b"moov":
            if size > min(_MAX_MOVIE_BYTES, file_size - position):
                break
            return (data + read(position + len(data), position + size)[0] if size > len(data) else data)[header:size]
        position, data = position + size, data[size:]
        if position >= file_size:
            break
    raise ValueError("it has no complete index (moov box), so it is truncated or is not an MP4 file")


def _header(data: bytes, at: int, remaining: int) -> tuple[bytes, int, int]:
    size, kind, header = int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8], 8
    if size == 1:
        size, header = int.from_bytes(data[at + 8 : at + 16]), 16
    if 0 < size < header or (size == 0 and header == 16):
        raise ValueError("a box has an impossible size")
    return kind, header, size or remaining


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data):
        kind, header, size = _header(data, at, len(data) - at)
        yield kind, data[at + header : at + size]
        at += size


def _children(data: bytes, *path: bytes) -> dict[bytes, bytes]:
    children = dict(_boxes(data))
    return _children(children[path[0]], *path[1:]) if path else children


def _table(box: bytes, dtype: str, width: int = 1) -> np.ndarray:
    count = int.from_bytes(box[4:8])
    return np.frombuffer(box, dtype, count * width, 8).astype(np.int64).reshape(count, width).T


def _expand(counts: np.ndarray, values: np.ndarray, total: int) -> np.ndarray:
    if (counts < 0).any() or not total <= counts.sum() <= _MAX_PACKETS:
        raise ValueError("its sample tables disagree")
    return np.repeat(values, counts)[:total]


def _run_lengths(box: bytes, total: int) -> np.ndarray:
    counts, values = _table(box, ">i4", 2)
    return _expand(counts, values, total)


def _timescale(box: bytes) -> int:
    (timescale,) = struct.unpack_from(">I", box, 20 if box[0] else 12)
    if not timescale:
        raise ValueError("its time scale is zero")
    return int(timescale)


def parse_track(movie: bytes) -> Track:
    """The first video track. Any fault is a ValueError."""
    try:
        top = _children(movie)
        if b"mvex" in top:
            raise ValueError("it is a fragmented MP4; rewrite it with `ffmpeg -i IN -c copy OUT`")
        for kind, track in _boxes(movie):
            if kind == b"trak" and _children(track, b"mdia")[b"hdlr"][8:12] == b"vide":
                return _parse_video_track(track, _timescale(top[b"mvhd"]))
    except (KeyError, IndexError, StopIteration, OverflowError, struct.error) as error:
        raise ValueError("its index (moov box) is damaged") from error
    raise ValueError("it has no video track")


def _parse_video_track(track: bytes, movie_timescale: int) -> Track:
    tables = _children(track, b"mdia", b"minf", b"stbl")
    timescale = _timescale(_children(track, b"mdia")[b"mdhd"])
    offsets, sizes = _places(tables)
    count = len(sizes)
    durations = _run_lengths(tables[b"stts"], count)
    ticks = np.cumsum(durations) - durations - _first_tick(track, timescale / movie_timescale)
    if b"ctts" in tables:
        ticks += _run_lengths(tables[b"ctts"], count)
    keyframes = _table(tables[b"stss"], ">u4")[0] - 1 if b"stss" in tables else np.arange(count)
    if ((keyframes < 0) | (keyframes >= count)).any() or (np.diff(keyframes) <= 0).any():
        raise ValueError("its keyframe table is damaged")
    name, entry = next(_boxes(tables[b"stsd"][8:]))
    if int.from_bytes(tables[b"stsd"][4:8]) != 1:
        raise ValueError("it changes its encoder settings partway; encode it again")
    if name not in _CODECS:
        raise ValueError(
            f"its codec {name.decode('latin-1')!r} is not one of {', '.join(sorted(set(_CODECS.values())))}"
        )
    width, height = struct.unpack_from(">HH", entry, 24)
    details = _children(entry[_VISUAL_ENTRY_BYTES:])
    tags = details.get(b"colr", b"")
    colour = (int.from_bytes(tags[8:10]), bool(tags[10] >> 7)) if tags[:4] == b"nclx" else None
    arrays = map(_narrowed, (ticks, offsets, sizes, keyframes))
    return Track(_CODECS[name], _extradata(details), width, height, colour, timescale, *arrays)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """A stream holds hundreds of indexes at once. The margin lets two entries be added."""
    return values.astype(np.int32) if np.abs(values).max(initial=0) < 2**30 else values


def _places(tables: dict[bytes, bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Each packet's offset and size."""
    common_size, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    if not 0 < count <= _MAX_PACKETS:
        raise ValueError(f"it claims {count:,} frames; between 1 and {_MAX_PACKETS:,} are read")
    sizes = np.full(count, common_size) if common_size else _table(tables[b"stsz"][4:], ">u4")[0]
    (chunk_offsets,) = _table(tables[b"stco"], ">u4") if b"stco" in tables else _table(tables[b"co64"], ">i8")
    first_chunks, packets_each, _ = _table(tables[b"stsc"], ">u4", 3)
    per_chunk = _expand(np.diff(first_chunks, append=len(chunk_offsets) + 1), packets_each, len(chunk_offsets))
    chunk = _expand(per_chunk, np.arange(len(per_chunk)), count)
    before = np.cumsum(sizes) - sizes
    if (chunk_offsets < 0).any():
        raise ValueError("its chunk table is damaged")
    return chunk_offsets[chunk] + before - before[(np.cumsum(per_chunk) - per_chunk)[chunk]], sizes


def _first_tick(track: bytes, ticks_per_movie_tick: float) -> int:
    """The media time shown at zero. B-frames shift it, and an empty edit delays the whole track."""
    edits = _children(_children(track).get(b"edts", b"")).get(b"elst")
    if edits is None:
        return 0
    form = ">Qq4x" if edits[0] else ">Ii4x"
    entries = list(struct.iter_unpack(form, edits[8 : 8 + int.from_bytes(edits[4:8]) * struct.calcsize(form)]))
    starts = [start for _, start in entries if start != -1]
    if len(starts) > 1:
        raise ValueError("it is cut together by an edit list; encode it again")
    return sum(starts) - round(sum(duration for duration, start in entries if start == -1) * ticks_per_movie_tick)


def _extradata(details: dict[bytes, bytes]) -> bytes:
    if b"esds" not in details:
        return details.get(b"avcC") or details.get(b"hvcC") or details.get(b"av1C") or b""
    # MPEG-4 part 2 nests its header in three descriptors: a tag, a variable-length size, then fixed fields.
    data, at, size = details[b"esds"], 4, 0
    for fixed_bytes in (3, 13, 0):
        at, size = at + 1, 0
        while data[at] & 0x80:
            at, size = at + 1, (size | data[at] & 0x7F) << 7
        at, size = at + 1 + fixed_bytes, size | data[at]
    return data[at : at + size]
