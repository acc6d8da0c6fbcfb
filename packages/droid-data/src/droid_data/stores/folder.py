"""A dataset in a local folder."""

import os
from pathlib import Path

from droid_data.errors import AccessError
from droid_data.stores.base import Store, inside_root, join


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.source = str(self.root)

    def read_some(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        try:
            with (self.root / inside_root(path)).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                start, stop, _ = slice(start, stop).indices(size)
                file.seek(start)
                return file.read(max(stop - start, 0)), size
        except (FileNotFoundError, NotADirectoryError):
            raise self.missing(path) from None
        except OSError as error:
            raise AccessError(f"cannot read {self.locate(path)}: {error.strerror}") from error

    def list(self, folder: str = "") -> dict[str, int]:
        walk = os.walk(self.root / inside_root(folder), followlinks=True)
        files = sorted(Path(parent, name) for parent, _, names in walk for name in names)
        return {file.relative_to(self.root).as_posix(): file.stat().st_size for file in files if file.is_file()}

    def folders(self, folder: str = "") -> tuple[str, ...]:
        return tuple(join(folder, path.name) for path in sorted((self.root / folder).glob("*")) if path.is_dir())

    def child(self, folder: str) -> Store:
        return FolderStore(self.root / folder)
