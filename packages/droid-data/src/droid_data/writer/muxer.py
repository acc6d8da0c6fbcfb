"""Joins runs of encoded frames into one MP4 without looking inside them."""

from __future__ import annotations

import struct
from typing import BinaryIO

import numpy as np

from droid_data.video.mp4 import Track
from droid_data.writer.packets import PacketRun
from droid_data.writer.sink import frame_rate

_FILE_TYPE = b"\0\0\0\x18ftypisom\0\0\x02\0isommp41"
_DATA_START = len(_FILE_TYPE) + 16
_IDENTITY = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_ENTRY_NAMES = {"av1": (b"av01", b"av1C"), "h264": (b"avc1", b"avcC"), "hevc": (b"hev1", b"hvcC")}


def sample_entry(track: Track) -> bytes:
    """The codec, size and decoder set-up. Runs can share a file when theirs are equal."""
    name, set_up = _ENTRY_NAMES[track.codec]
    picture = struct.pack(">6xH16xHHII4xH32xHh", 1, track.width, track.height, 72 << 16, 72 << 16, 1, 24, -1)
    tags = b""
    if track.colour is not None:  # primaries and transfer are left unspecified
        tags = _box(b"colr", struct.pack(">4sHHHB", b"nclx", 2, 2, track.colour[0], track.colour[1] << 7))
    return _box(name, picture, _box(set_up, track.extradata), tags)


class Mp4File:
    """An MP4 of one video track at a constant rate, with its index at the end."""

    def __init__(self, file: BinaryIO, entry: bytes, fps: float) -> None:
        self.entry = entry
        self.frames = 0
        self._file = file
        rate = frame_rate(fps)
        self._timescale, self._tick = rate.numerator * 16, rate.denominator * 16
        self._sizes: list[np.ndarray] = []
        self._positions: list[np.ndarray] = []
        self._keyframes: list[np.ndarray] = []
        file.write(_FILE_TYPE + bytes(16))

    def append(self, run: PacketRun) -> None:
        self._file.writelines(run.data)
        self._sizes.append(run.sizes)
        self._positions.append(run.positions + self.frames)
        self._keyframes.append(run.keyframes)
        self.frames += len(run.sizes)

    def finish(self) -> None:
        data_size = self._file.tell() - len(_FILE_TYPE)
        self._file.write(self._movie())
        self._file.seek(len(_FILE_TYPE))
        self._file.write(struct.pack(">I4sQ", 1, b"mdat", data_size))

    def _movie(self) -> bytes:
        lead = np.concatenate(self._positions) - np.arange(self.frames)
        delay = -int(lead.min())  # with B-frames, the frames by which decoding must run ahead
        duration = self.frames * self._tick
        clock = struct.pack(">16xIQ", self._timescale, duration)
        width, height = struct.unpack(">HH", self.entry[32:36])
        media = _box(
            b"mdia",
            _full_box(b"mdhd", clock, b"\x55\xc4\0\0", version=1),
            _full_box(b"hdlr", struct.pack(">4x4s13x", b"vide")),
            _box(
                b"minf",
                _full_box(b"vmhd", bytes(8), flags=1),
                _box(b"dinf", _full_box(b"dref", struct.pack(">I", 1), _full_box(b"url ", flags=1))),
                self._sample_tables(lead + delay),
            ),
        )
        track_header = (
            struct.pack(">16xI4xQ16x", 1, duration) + _IDENTITY + struct.pack(">II", width << 16, height << 16)
        )
        edits = _full_box(b"elst", struct.pack(">IQqI", 1, duration, delay * self._tick, 1 << 16), version=1)
        movie_header = clock + struct.pack(">IH10x", 1 << 16, 1 << 8) + _IDENTITY + struct.pack(">24xI", 2)
        track = _box(b"trak", _full_box(b"tkhd", track_header, version=1, flags=3), _box(b"edts", edits), media)
        return _box(b"moov", _full_box(b"mvhd", movie_header, version=1), track)

    def _sample_tables(self, waits: np.ndarray) -> bytes:
        counts = np.array([len(sizes) for sizes in self._sizes])
        offsets = _DATA_START + np.cumsum([0] + [int(sizes.sum()) for sizes in self._sizes[:-1]])
        chunks = np.stack([np.arange(len(counts)) + 1, counts, np.ones_like(counts)], axis=1)
        return _box(
            b"stbl",
            _full_box(b"stsd", struct.pack(">I", 1), self.entry),
            _full_box(b"stts", _table(np.array([[self.frames, self._tick]]))),
            _full_box(b"stss", _table(np.flatnonzero(np.concatenate(self._keyframes)) + 1)),
            _full_box(b"ctts", _table(np.stack([np.ones_like(waits), waits * self._tick], 1))) if waits.any() else b"",
            _full_box(b"stsc", _table(chunks)),
            _full_box(b"stsz", bytes(4), _table(np.concatenate(self._sizes))),
            _full_box(b"co64", _table(offsets, ">u8")),
        )


def _table(rows: np.ndarray, dtype: str = ">u4") -> bytes:
    return struct.pack(">I", len(rows)) + rows.astype(dtype).tobytes()


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def _full_box(kind: bytes, *parts: bytes, version: int = 0, flags: int = 0) -> bytes:
    return _box(kind, struct.pack(">I", version << 24 | flags), *parts)
