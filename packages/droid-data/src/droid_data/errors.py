"""Errors whose message is written for the user: commands print it without a traceback."""

from collections.abc import Iterable


class DataError(Exception):
    """A dataset, or a request made of it, cannot be served."""


class MissingFileError(DataError, FileNotFoundError):
    """A file that the dataset needs is absent."""


class CorruptDataError(DataError):
    """A file is damaged, or contradicts the metadata."""


class AccessError(DataError):
    """The store refused the request, or stayed out of reach."""


class UsageError(DataError, ValueError):
    """An argument is wrong."""


class UnknownKeyError(UsageError, LookupError):
    """A name or number is not among the valid choices."""

    def __init__(self, message: str, choices: Iterable[object] | None = None) -> None:
        if choices is not None:
            message += f"; choose from: {', '.join(map(str, choices)) or '(none)'}"
        super().__init__(message)
