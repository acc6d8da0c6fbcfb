"""Declaring a new dataset's features, and checking each frame against them."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from droid_data.depth import depth_unit
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.info import BOOKKEEPING, Feature, parse_feature

Declarations = Mapping[str, Mapping[str, Any]]
"""Features as info.json has them: {name: {"dtype": ..., "shape": ..., "names": ...}}."""

_NUMBERS = ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
DTYPES = ("video", "image", "string", *_NUMBERS)
_KINDS_TAKEN = {"b": "b", "i": "iu", "u": "iu", "f": "iuf"}


def declare(features: Declarations) -> dict[str, dict[str, Any]]:
    """Check `features`, and complete them for info.json."""
    entries = {}
    for name, given in features.items():
        if name in BOOKKEEPING:
            continue
        if name == "task" or not re.fullmatch(r"[^./\\\0][^/\\\0]*", name):  # a camera's name is a folder's
            raise UsageError(f"a feature cannot be called {name!r}: 'task', slashes and a leading dot are reserved")
        if given.get("dtype") not in DTYPES:
            raise UnknownKeyError(f"{name} has the unknown dtype {given.get('dtype')!r}", DTYPES)
        shape = np.atleast_1d(given.get("shape") or (1,))
        if shape.dtype.kind not in "iu" or shape.ndim > 1 or len(shape) > 5 or (shape < 1).any():
            raise UsageError(f"the shape of {name} must be one to five positive whole numbers, not {given['shape']!r}")
        entry = {**copy.deepcopy(dict(given)), "shape": shape.tolist()}
        entry.setdefault("names", None)
        if entry["dtype"] in ("video", "image"):
            entry["shape"] += [1] if len(shape) == 2 else []
            feature = parse_feature(name, entry)
            if feature.shape[2:] != (1 if feature.is_depth else 3,):
                raise UsageError(
                    f"the shape of {name} must be (height, width, 3), or (height, width, 1) with "
                    f"info={{'is_depth_map': True}}, not {tuple(shape.tolist())}"
                )
            channels_last = list(feature.shape) == entry["shape"]
            axes = ["height", "width", "channels"] if channels_last else ["channels", "height", "width"]
            entry["names"] = entry["names"] or axes
        elif entry["dtype"] == "string" and entry["shape"] != [1]:
            raise UsageError(f"{name} is text, so its shape must be (1,)")
        entries[name] = entry
    return entries | {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in BOOKKEEPING.items()}


def check_frame(frame: Mapping[str, Any], features: Mapping[str, Feature]) -> dict[str, Any]:
    """A private copy of `frame` in the stored types and shapes. `features` leaves out the bookkeeping."""
    if len(frame) != len(features) + 1 or "task" not in frame or not features.keys() <= frame.keys():
        expected = [*features, "task"]
        missing, extra = [key for key in expected if key not in frame], [key for key in frame if key not in expected]
        faults = [f"lacks {', '.join(missing)}"] if missing else []
        faults += [f"has the extra {', '.join(map(str, extra))}"] if extra else []
        raise UsageError(f"the frame {' and '.join(faults)}; its keys must be: {', '.join(expected)}")
    checked: dict[str, Any] = {"task": _text("task", frame["task"])}
    for name, feature in features.items():
        if feature.dtype == "string":
            checked[name] = _text(name, frame[name])
        else:
            checked[name] = (_image if feature.is_camera else _numbers)(feature, frame[name])
    return checked


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be a str, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{name} is not valid Unicode: {error}") from error
    return str(value)


def _array(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{name} is not an array of numbers in main memory: {error}") from error


def _numbers(feature: Feature, value: Any) -> np.ndarray:
    """Arrays are widened but never narrowed. Python's numbers have no width, so they need only fit."""
    array, dtype = _array(feature.name, value), np.dtype(feature.dtype)
    if array.shape != feature.shape and (array.ndim or feature.shape != (1,)):
        raise UsageError(f"{feature.name} has the shape {array.shape}, but was declared {feature.shape}")
    if array.dtype == dtype:
        return array.reshape(feature.shape).copy()
    if array.dtype.kind in _KINDS_TAKEN[dtype.kind]:
        with np.errstate(over="ignore"):
            stored = array.astype(dtype)
        if isinstance(value, int | float | list | tuple):
            fits = (np.isfinite(stored) == np.isfinite(array) if dtype.kind == "f" else stored == array).all()
        else:
            fits = np.can_cast(array.dtype, dtype) and (array.dtype.kind == "f") == (dtype.kind == "f")
        if fits:
            return stored.reshape(feature.shape)
    raise UsageError(f"{feature.name} is of type {array.dtype}, but was declared {dtype}; convert it, or declare that")


def _image(feature: Feature, value: Any) -> np.ndarray:
    image, (height, width, channels) = _array(feature.name, value), feature.shape
    if image.shape == (height, width) and channels == 1:
        image = image[..., None]
    elif image.shape != feature.shape and image.shape == (channels, height, width):
        image = image.transpose(1, 2, 0)
    if image.shape != feature.shape:
        raise UsageError(f"{feature.name} has the shape {image.shape}, but was declared {feature.shape}")
    if feature.is_depth:
        if image.dtype.kind != "f" and image.dtype != np.uint16:
            raise UsageError(f"{feature.name} is of type {image.dtype}; depth is float metres or uint16 millimetres")
        return image.astype(np.float32 if depth_unit(image) == "m" else np.uint16, order="C")
    if image.dtype.kind == "f" and image.min() >= 0 and image.max() <= 1:
        return np.rint(image * np.float32(255)).astype(np.uint8, order="C")
    if image.dtype != np.uint8:
        raise UsageError(f"{feature.name} is of type {image.dtype}; an image is uint8, or floats from 0 to 1")
    return image.copy()
