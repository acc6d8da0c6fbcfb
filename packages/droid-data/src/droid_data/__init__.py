"""Read, stream and write LeRobot datasets by byte range."""

from typing import TYPE_CHECKING

from droid_data.lazy import lazy_exports

if TYPE_CHECKING:
    from droid_data.dataset import Dataset as Dataset
    from droid_data.dataset import open_dataset as open_dataset
    from droid_data.episode import Episode as Episode
    from droid_data.errors import DataError as DataError
    from droid_data.info import Feature as Feature
    from droid_data.keep import KeepRule as KeepRule
    from droid_data.keep import load_keep as load_keep
    from droid_data.keep import save_keep as save_keep
    from droid_data.profile import Profile as Profile
    from droid_data.profile import Signal as Signal
    from droid_data.profile import load_profile as load_profile
    from droid_data.stores import find_roots as find_roots
    from droid_data.stream import Part as Part
    from droid_data.stream import Stream as Stream
    from droid_data.stream import StreamOptions as StreamOptions
    from droid_data.stream import mix as mix
    from droid_data.writer import DatasetWriter as DatasetWriter

_EXPORTS = {
    "dataset": ["Dataset", "open_dataset"],
    "episode": ["Episode"],
    "errors": ["DataError"],
    "info": ["Feature"],
    "keep": ["KeepRule", "load_keep", "save_keep"],
    "profile": ["Profile", "Signal", "load_profile"],
    "stores": ["find_roots"],
    "stream": ["Part", "Stream", "StreamOptions", "mix"],
    "writer": ["DatasetWriter"],
}
__all__ = [name for names in _EXPORTS.values() for name in names]
__getattr__ = lazy_exports(__name__, _EXPORTS)
