"""The disk cache under HF_HOME: metadata and video indexes of pinned commits, within a size limit."""

import contextlib
import hashlib
import os
import threading
import zlib
from pathlib import Path

from droid_data.errors import UsageError

CACHE_VERSION = 1
DEFAULT_LIMIT_MB = 450


class DiskCache:
    """Entries are named by a hash of their key, so no dataset text becomes a path, and zlib's checksum guards them.

    It is only ever a shortcut: an entry that is damaged or cannot be written counts as absent.
    """

    def __init__(self, home: Path) -> None:
        self.folder = home / "droid-data" / f"v{CACHE_VERSION}"
        setting = os.environ.get("DROID_CACHE_MB", str(DEFAULT_LIMIT_MB))
        if not setting.isdecimal():
            raise UsageError(f"DROID_CACHE_MB must be a whole number of megabytes, not {setting!r}")
        self.limit = int(setting) * 10**6
        self._until_trim = 0

    def _path(self, key: str, bulk: bool) -> Path:
        return self.folder / (hashlib.sha256(key.encode()).hexdigest()[:40] + (".bulk" if bulk else ".meta"))

    def get(self, key: str, bulk: bool = False) -> bytes | None:
        path = self._path(key, bulk)
        try:
            data = zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            return None
        with contextlib.suppress(OSError):
            path.touch()
        return data

    def put(self, key: str, data: bytes, bulk: bool = False) -> None:
        if len(data) > self.limit // 4:
            return
        path = self._path(key, bulk)
        draft = path.with_name(f"{os.getpid()}-{threading.get_ident()}-{path.name}")
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._until_trim -= draft.write_bytes(zlib.compress(data, level=0))
            draft.replace(path)
            if self._until_trim < 0:
                self._until_trim = self.limit // 20
                self._trim(self.limit - self._until_trim)

    def _trim(self, target: int) -> None:
        """Evict bulk entries before metadata, each oldest first."""
        entries = []
        for path in self.folder.iterdir():
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((path.suffix == ".meta", status.st_mtime, status.st_size, path))
        total = sum(size for _, _, size, _ in entries)
        for _, _, size, path in sorted(entries):
            if total <= target:
                break
            path.unlink(missing_ok=True)
            total -= size
