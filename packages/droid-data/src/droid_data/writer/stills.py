"""Single images as the files that Parquet rows embed."""

import io

import numpy as np
from PIL import Image


def encode_still(image: np.ndarray) -> bytes:
    """(height, width, 3) uint8 or (height, width, 1) uint16 as PNG, and (height, width, 1) float32 as TIFF."""
    file, picture = io.BytesIO(), Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    if image.dtype.kind == "f":
        picture.save(file, "TIFF")
    else:
        picture.save(file, "PNG", compress_level=3)
    return file.getvalue()
