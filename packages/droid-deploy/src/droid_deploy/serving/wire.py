"""openpi's messages: msgpack, with arrays as maps. Nothing in one is ever executed or unpickled."""

from typing import Any

import numpy as np

from droid_deploy.errors import MismatchError, import_extra

msgpack = import_extra("msgpack", "serve")


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_describe)


def unpack(data: bytes | str) -> dict[Any, Any]:
    try:
        message = msgpack.unpackb(data, object_hook=_restore)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise MismatchError(f"a request must be one binary msgpack map ({type(error).__name__}: {error})") from error
    if not isinstance(message, dict):
        raise MismatchError(f"a request must be a map, not {type(message).__name__}")
    return message


def _describe(array: np.ndarray) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _restore(entry: dict[Any, Any]) -> Any:
    if b"__ndarray__" not in entry and b"__npgeneric__" not in entry:
        return entry
    if (dtype := np.dtype(entry[b"dtype"])).kind not in "fiubUS":
        raise ValueError(f"arrays of {dtype} are not accepted")
    if b"__ndarray__" in entry:
        return np.frombuffer(entry[b"data"], dtype).reshape(entry[b"shape"])
    # The value itself, since a scalar's dtype could name a string of any length.
    return entry[b"data"]
