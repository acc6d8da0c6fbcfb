"""A folder that holds part of a Hub dataset, and reads the rest from the commit that it was copied from."""

import contextlib
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import filelock

from droid_data.dataset import Dataset
from droid_data.errors import CorruptDataError, MissingFileError, UsageError
from droid_data.stores import Store, open_store
from droid_data.stores.base import inside_root
from droid_data.stores.folder import FolderStore
from droid_data.stores.source import INFO_PATH
from droid_data.workers import parallel_map, prefetch_map
from droid_data.writer.credit import find_credit
from droid_data.writer.transaction import STAGING, lock, seal

_PRIVATE = ".cache/huggingface"  # the Hub's clients never upload this folder
_ORIGIN_PATH = f"{_PRIVATE}/droid-data-origin.json"
_ORIGIN_VERSION = 1
_PIECE = 8 * 2**20
_FILES_AT_ONCE = 4


@dataclass(frozen=True)
class Origin:
    source: str
    revision: str | None
    commit: str | None
    episodes: int
    version: int = _ORIGIN_VERSION


def read_origin(folder: Path) -> Origin | None:
    try:
        return Origin(**json.loads((folder / _ORIGIN_PATH).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError) as error:
        raise CorruptDataError(f"{folder / _ORIGIN_PATH} cannot be read; delete it to use the folder alone") from error


class Mirror(FolderStore):
    def __init__(self, root: Path, token: str | bool | None) -> None:
        super().__init__(root)
        self._token, self._origin = token, read_origin(root)
        self.connections = 16

    @cached_property
    def _remote(self) -> Store:
        assert self._origin is not None
        commit = self._origin.commit
        return open_store(
            f"hf://datasets/{self._origin.source}@{commit}" if commit else self._origin.source, self._token
        )

    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        try:
            return super().read_some(path, start, stop)
        except MissingFileError:
            if path.startswith("meta/"):  # all of it was copied
                raise
        return self._remote.read_some(path, start, stop)

    def follow(self, remote: Store, revision: str | None) -> None:
        """Take on this commit's metadata, and drop the files that it may have changed."""
        with self._turn():
            known, has_info = read_origin(self.root), (self.root / INFO_PATH).exists()
            self._remote, dataset = remote, Dataset(remote)
            self._origin = Origin(remote.source.partition("@")[0], revision, remote.commit, dataset.num_episodes)
            current = has_info and known and known.commit and known.commit == remote.commit
            if has_info and not current:
                with lock(self.root) if (self.root / STAGING).exists() else contextlib.nullcontext():
                    self._require_nothing_unpushed(known, dataset)
                    for path in remote.list():
                        if path.startswith(("data/", "videos/")):
                            (self.root / inside_root(path)).unlink(missing_ok=True)
                    self._write_origin()
                    (self.root / INFO_PATH).unlink()
            self._write_origin()
            if not current:
                listed = remote.list("meta")
                for path in super().list("meta/episodes").keys() - listed.keys():
                    (self.root / path).unlink()
                self._copy_credit(remote)
                self._download([*listed.keys() - {INFO_PATH}])
                self._download([INFO_PATH])  # last, since it marks the metadata as whole

    def _require_nothing_unpushed(self, known: Origin | None, remote: Dataset) -> None:
        lengths = Dataset(FolderStore(self.root)).episodes.length.tolist()
        untouched = known is not None and known.episodes == len(lengths)
        if not untouched and lengths != remote.episodes.length[: len(lengths)].tolist():
            raise UsageError(
                f"{self.root} holds episodes that {remote.source} lacks, and syncing would lose them: "
                "push them first, or choose another root"
            )

    def _copy_credit(self, remote: Store) -> None:
        credit = find_credit(remote)
        for name, content in credit.files().items() if credit.header or credit.text or credit.notices else ():
            if not (self.root / name).exists():
                with self._replacing(name) as file:
                    file.write(content)

    def _write_origin(self) -> None:
        assert self._origin is not None
        with self._replacing(_ORIGIN_PATH) as file:
            file.write(json.dumps(asdict(self._origin)).encode())

    def keep(self, paths: Iterable[str]) -> None:
        """Store these files, unless they are here already."""

        def absent(paths: Iterable[str]) -> list[str]:
            return [path for path in dict.fromkeys(paths) if not (self.root / inside_root(path)).exists()]

        if paths := absent(paths):
            with self._turn():
                self._download(absent(paths))

    def _download(self, paths: list[str]) -> None:
        remote = self._remote

        def download(path: str) -> None:
            try:
                first, size = remote.read_some(path, 0, _PIECE)
            except MissingFileError:
                return  # an error only once it is asked for
            starts = range(_PIECE, size, _PIECE)
            with self._replacing(path) as file:
                file.write(first)
                ahead = max(remote.connections // _FILES_AT_ONCE, 1)
                file.writelines(prefetch_map(lambda at: remote.read(path, at, min(at + _PIECE, size)), starts, ahead))

        parallel_map(download, paths, _FILES_AT_ONCE)

    def _turn(self) -> filelock.BaseFileLock:
        """Ranks that start together share one download."""
        (self.root / _PRIVATE).mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.root / _PRIVATE / "droid-data.lock")

    @contextlib.contextmanager
    def _replacing(self, path: str) -> Iterator[BinaryIO]:
        target = self.root / inside_root(path)
        # Named for its target, so that the next attempt overwrites what a killed one left.
        draft = self.root / _PRIVATE / f"{uuid.uuid5(uuid.NAMESPACE_URL, path)}.part"
        try:
            with draft.open("wb") as file:
                yield file
                seal(file)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
