"""Errors that are both ours and of the type that lerobot raises."""

from droid_data.errors import DataError


class ModeError(DataError, RuntimeError):
    """Writing to a dataset that is read-only, or reading one that is being recorded."""


class OutOfRangeError(DataError, IndexError):
    """There is no such frame or episode."""


class ExistsError(DataError, FileExistsError):
    """A new dataset's folder is taken."""
