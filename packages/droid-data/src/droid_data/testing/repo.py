"""A folder seen as a dataset repository or a bucket."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath


@dataclass
class Repo:
    """It keeps no history: every commit it has announced stays valid, and serves the files as they are now."""

    folder: Path
    private: bool = False
    gated: bool = False
    tags: list[str] = field(default_factory=list)
    branches: list[str] = field(default_factory=lambda: ["main"])
    static: bool = False
    """The files never change, so the folder is walked once and not for each request."""
    _commits: set[str] = field(default_factory=set, init=False)
    _files: list[str] = field(default_factory=list, init=False)

    def files(self) -> list[str]:
        if not (self.static and self._files):
            self._files = sorted(self.name_of(path) for path in self.folder.rglob("*") if path.is_file())
        return self._files

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def locate(self, name: str) -> Path | None:
        inside = PurePosixPath(name)
        path = self.folder / inside
        return path if not inside.is_absolute() and ".." not in inside.parts and path.exists() else None

    def head(self) -> str:
        """A commit hash that changes whenever a file does."""
        if self.static and self._commits:
            return next(iter(self._commits))
        commit = hashlib.sha1("".join(etag(self.folder / name) for name in self.files()).encode()).hexdigest()
        self._commits.add(commit)
        return commit

    def commit_of(self, revision: str) -> str | None:
        if revision in self._commits:
            return revision
        head = self.head()
        return head if revision in (head, *self.branches, *self.tags) else None


def etag(path: Path) -> str:
    """Stands in for a content hash, which would mean reading gigabytes."""
    stat = path.stat()
    return hashlib.sha256(f"{path}:{stat.st_size}:{stat.st_mtime_ns}".encode()).hexdigest()
