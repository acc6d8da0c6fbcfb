"""What every store offers: ranges of files below one root."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import PureWindowsPath

from droid_data.errors import CorruptDataError, MissingFileError


class Store(ABC):
    """Paths are relative to the root and use forward slashes. A store can be pickled and used from many threads."""

    source: str
    """This root's SOURCE as messages, checkpoints and reports give it: with no password."""
    commit: str | None = None
    connections = 1
    """How many reads are worth having under way at once."""

    @property
    def address(self) -> str:
        """The SOURCE that opens this root."""
        return self.source

    @abstractmethod
    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        """Bytes `[start:stop]` and the file's size. As in a slice, a negative start counts from the end."""

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, int]:
        """The size of every file below a folder, by path from the root; empty if there is no such folder."""

    @abstractmethod
    def folders(self, folder: str = "") -> tuple[str, ...]:
        """The folders directly inside one, by path from the root."""

    @abstractmethod
    def child(self, folder: str) -> "Store":
        """The store rooted at a folder of this one."""

    def remember(self, key: str, make: Callable[[], bytes], *, bulk: bool = False) -> bytes:
        """`make()`, kept on disk where the store's contents cannot change. `bulk` entries are evicted first."""
        return make()

    def read(self, path: str, start: int, stop: int) -> bytes:
        data, size = self.read_some(path, start, stop)
        if len(data) != stop - start:
            raise CorruptDataError(f"{self.locate(path)} is truncated: it has {size} bytes, and {stop} are needed")
        return data

    def read_all(self, path: str) -> bytes:
        """A whole file; meant for metadata."""

        def fetch() -> bytes:
            try:
                return b"+" + self.read_some(path, 0, None)[0]
            except MissingFileError:
                return b"-"  # remembered too, so that looking for an optional file works offline

        if (found := self.remember(f"file:{path}", fetch)) == b"-":
            raise self.missing(path)
        return found[1:]

    def size(self, path: str) -> int:
        return self.read_some(path, 0, 1)[1]

    def locate(self, path: str) -> str:
        """A file's name for messages."""
        return f"{path} in {self.source}"

    def missing(self, path: str) -> MissingFileError:
        return MissingFileError(f"{self.locate(path)} is missing")


@functools.lru_cache(4096)
def inside_root(path: str) -> str:
    """Refuse a path whose text leads out of the root. Paths come from metadata, which anyone can write."""
    parsed = PureWindowsPath(path)  # it splits at both kinds of slash, and knows drives
    if parsed.anchor or ".." in parsed.parts or "\0" in path:
        raise CorruptDataError(f"the path {path!r} leads outside the dataset")
    return path


def join(*parts: str) -> str:
    return "/".join(part for part in parts if part)
