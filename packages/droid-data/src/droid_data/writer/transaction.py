"""Changes to several files of a dataset that take effect together, whenever the process dies."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import BinaryIO

import filelock

from droid_data.errors import CorruptDataError, DataError
from droid_data.stores.base import inside_root

STAGING = ".writer"
_LOCK = "lock"
_JOURNAL = "commit.json"
_JOURNAL_VERSION = 1


class Transaction:
    """Files to put in place and files to delete, under one dataset root.

    Everything is first written to the staging folder, so a full disk changes nothing. The renames then run in the
    order of the calls, which callers choose so that the dataset is readable between any two; a journal lets `recover`
    finish them. As a context manager it commits, or on an exception drops what it staged.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._staging = root / STAGING
        self._files: list[BinaryIO] = []
        self._moves: list[tuple[str, str]] = []
        self._deletions: list[str] = []
        self._journal: dict = {}
        self._closers: list[Callable[[], None]] = []

    def create(self, path: str) -> BinaryIO:
        """Open the file that will become `path`. Close it with `seal`, or leave that to `commit`."""
        _make_folder(self._staging)
        name = uuid.uuid4().hex
        self._moves.append((name, path))
        self._files.append(file := (self._staging / name).open("wb"))
        return file

    def write(self, path: str, content: bytes | memoryview) -> None:
        file = self.create(path)
        file.write(content)
        seal(file)

    def delete(self, path: str) -> None:
        self._deletions.append(path)

    def prepare(self) -> None:
        """The part of `commit` that needs disk space. If it fails, nothing has changed."""
        try:
            for file in self._files:
                if not file.closed:
                    seal(file)
            journal = {"version": _JOURNAL_VERSION, "moves": list(self._moves), "deletions": self._deletions}
            self.write(_JOURNAL, json.dumps(journal).encode())
            self._journal = journal
        except BaseException:
            self.abandon()
            raise

    def commit(self) -> None:
        if not self._journal:
            self.prepare()
        (self._staging / self._moves[-1][0]).replace(self._staging / _JOURNAL)
        _sync_folder(self._staging)
        _apply(self.root, self._journal)

    def on_abandon(self, close: Callable[[], None]) -> None:
        """For a writer that must let go of its file before the file is closed."""
        self._closers.append(close)

    def abandon(self) -> None:
        for name, _ in self._moves:
            (self._staging / name).unlink(missing_ok=True)
        for close in [*self._closers, *(file.close for file in self._files)]:
            with contextlib.suppress(OSError, ValueError):  # a last flush meets the same full disk
                close()

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if error is None:
            self.commit()
        else:
            self.abandon()


def lock(root: Path) -> filelock.BaseFileLock:
    """Lock out other writers. The system releases the lock when its process dies."""
    _make_folder(root / STAGING)
    held = filelock.FileLock(root / STAGING / _LOCK, timeout=0, thread_local=False)
    try:
        held.acquire()
    except filelock.Timeout:
        raise DataError(f"another writer is at work in {root}; close it first") from None
    return held


def seal(file: BinaryIO) -> None:
    """Close `file` with its content on the disk."""
    file.flush()
    os.fsync(file.fileno())
    file.close()


def write_behind(file: BinaryIO) -> None:
    """Start writing `file` to the disk, and free what has arrived: `seal` is then quick, and the page cache spared."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def recover(root: Path) -> None:
    """Finish an interrupted commit and clear the staging folder. The caller holds the dataset's lock."""
    path = root / STAGING / _JOURNAL
    if path.exists():
        journal = json.loads(path.read_bytes())
        if journal["version"] != _JOURNAL_VERSION:
            raise CorruptDataError(f"{path} is of version {journal['version']}, which this writer cannot finish")
        for name in itertools.chain(*journal["moves"], journal["deletions"]):
            inside_root(name)
        _apply(root, journal)
    for leftover in (root / STAGING).iterdir():
        if leftover.name != _LOCK:
            leftover.unlink()


def _apply(root: Path, journal: dict) -> None:
    for name, path in journal["moves"]:
        staged, target = root / STAGING / name, root / path
        if staged.exists():
            _make_folder(target.parent)
            staged.replace(target)
            _sync_folder(target.parent)
    for path in journal["deletions"]:
        (root / path).unlink(missing_ok=True)
    for folder in {(root / path).parent for path in journal["deletions"]}:
        if folder.exists():
            _sync_folder(folder)
            if not any(folder.iterdir()):
                folder.rmdir()
    (root / STAGING / _JOURNAL).unlink()


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
