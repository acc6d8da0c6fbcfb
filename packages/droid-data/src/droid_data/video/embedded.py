"""Decoding images that are embedded in a data file's rows."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from droid_data.depth import UNITS_PER_METRE, depth_unit
from droid_data.info import Feature
from droid_data.video.scaling import FILTER, Scaling, paint_depth
from droid_data.workers import check_cancelled

_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")


def decode_images(images: Sequence[bytes | None], camera: Feature, scaling: Scaling, result: np.ndarray) -> None:
    """Fill `result`. Faults in the data are ValueError."""
    for data, target in zip(images, result, strict=True):
        check_cancelled()
        try:
            image = Image.open(io.BytesIO(data or b""), formats=_FORMATS)
            image.load()
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"a row embeds no sound image in {', '.join(_FORMATS)}") from error
        area = scaling.picture_area(target, image.height, image.width)
        if camera.is_depth:
            depth = np.atleast_3d(np.asarray(image))
            paint_depth(depth / UNITS_PER_METRE[camera.info.get("depth_unit") or depth_unit(depth)], area)
        else:
            area[:] = image.convert("RGB").resize((area.shape[1], area.shape[0]), Image.Resampling[FILTER])
