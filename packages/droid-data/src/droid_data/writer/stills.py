"""Single images as the files that Parquet rows embed."""

import struct
import zlib

import numpy as np

_PNG_LEVEL = 3


def encode_still(image: np.ndarray) -> bytes:
    """(height, width, 3) uint8 or (height, width, 1) uint16 as PNG, and (height, width, 1) float32 as TIFF."""
    return _float_tiff(image) if image.dtype.kind == "f" else _png(image)


def _png(image: np.ndarray) -> bytes:
    height, width, channels = image.shape
    rows = image.astype(image.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    lines = np.full((height, 1 + rows.shape[1]), 2, np.uint8)  # filter 2: each line less the one above it
    lines[:, 1:] = rows
    lines[1:, 1:] -= rows[:-1]
    header = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, 2 if channels == 3 else 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(lines.data, _PNG_LEVEL), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _float_tiff(image: np.ndarray) -> bytes:
    """FFmpeg has no encoder for floating-point TIFF."""
    height, width, _ = image.shape
    pixels = image.astype("<f4").tobytes()
    # Width, height, bits, no compression, black is zero, strip offset, samples, strip rows, strip bytes, floating point
    tags = {256: width, 257: height, 258: 32, 259: 1, 262: 1, 273: 8, 277: 1, 278: height, 279: len(pixels), 339: 3}
    long = (256, 257, 273, 278, 279)
    directory = b"".join(struct.pack("<HHII", tag, 4 if tag in long else 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(tags)) + directory + bytes(4)
