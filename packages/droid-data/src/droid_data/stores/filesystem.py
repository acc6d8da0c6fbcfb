"""A dataset behind an fsspec URL, such as s3:// or gs://."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec

from droid_data.errors import AccessError, DataError, UsageError
from droid_data.memo import Memo
from droid_data.stores.base import Store, inside_root, join

_PASSWORD = re.compile(r"(://[^/:@]*):[^/]*@")


class FilesystemStore(Store):
    connections = 16

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self.source = _PASSWORD.sub(r"\1@", self._url)
        self._sizes: Memo[int] = Memo(20_000)
        try:
            self._root: str = fsspec.url_to_fs(self._url)[1].rstrip("/")
        except (ImportError, ValueError) as error:
            raise UsageError(f"cannot open {self.source}: {error}") from error

    @property
    def address(self) -> str:
        return self._url

    @contextmanager
    def _filesystem(self, path: str) -> Iterator[tuple[Any, str]]:
        try:
            # Asked for each time: fsspec keeps one instance a process, and an inherited one fails after a fork.
            yield fsspec.url_to_fs(self._url)[0], join(self._root, inside_root(path))
        except DataError:
            raise
        except FileNotFoundError:
            raise self.missing(path) from None
        except Exception as error:  # each backend has its own classes
            raise AccessError(f"cannot read {self.locate(path)}: {error}") from error

    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        with self._filesystem(path) as (filesystem, location):
            size = self._sizes.get(path, lambda: filesystem.size(location))
            start, stop, _ = slice(start, stop).indices(size)
            return (filesystem.cat_file(location, start=start, end=stop) if start < stop else b""), size

    def list(self, folder: str = "") -> dict[str, int]:
        with self._filesystem(folder) as (filesystem, location):
            found = filesystem.find(location, detail=True)
        return {name[len(self._root) + 1 :]: entry["size"] for name, entry in sorted(found.items())}

    def folders(self, folder: str = "") -> tuple[str, ...]:
        with self._filesystem(folder) as (filesystem, location):
            entries = filesystem.ls(location, detail=True) if filesystem.isdir(location) else []
        names = (entry["name"].rstrip("/") for entry in entries if entry["type"] == "directory")
        return tuple(sorted(name[len(self._root) + 1 :] for name in names))

    def child(self, folder: str) -> Store:
        return FilesystemStore(join(self._url, folder))
