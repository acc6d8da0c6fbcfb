"""A dataset root inside a Hub repository or bucket."""

from collections.abc import Callable

from droid_data.stores.base import Store, inside_root, join
from droid_data.stores.hub_repository import HubRepository


class HubStore(Store):
    connections = 16

    def __init__(self, repository: HubRepository, subfolder: str, revision: str | None) -> None:
        self.repository, self.subfolder, self.revision = repository, inside_root(subfolder), revision
        self.commit = repository.commit
        name = join(repository.name, subfolder)
        self.source = f"hf://buckets/{name}" if repository.bucket else name + (f"@{revision}" if revision else "")

    def _full(self, path: str) -> str:
        return join(self.subfolder, inside_root(path))

    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        return self.repository.read(self._full(path), start, stop)

    def remember(self, key: str, make: Callable[[], bytes], *, bulk: bool = False) -> bytes:
        return self.repository.remember(f"{self.subfolder}:{key}", make, bulk)

    def _entries(self, folder: str, recursive: bool) -> dict[str, int | None]:
        full = self._full(folder)
        entries = sorted(self.repository.list(full, recursive).items())
        # A bucket lists by prefix, so "data" would also match "data-old".
        inside = {path: size for path, size in entries if not full or path.startswith(full + "/")}
        return {path.removeprefix(self.subfolder).lstrip("/"): size for path, size in inside.items()}

    def list(self, folder: str = "") -> dict[str, int]:
        return {path: size for path, size in self._entries(folder, recursive=True).items() if size is not None}

    def folders(self, folder: str = "") -> tuple[str, ...]:
        return tuple(path for path, size in self._entries(folder, recursive=False).items() if size is None)

    def child(self, folder: str) -> Store:
        return HubStore(self.repository, self._full(folder), self.revision)
