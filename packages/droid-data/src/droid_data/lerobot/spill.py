"""A temporary folder of Arrow tables, which DataLoader workers share through the page cache."""

import contextlib
import os
import shutil
import tempfile
import threading
import weakref
from pathlib import Path

import filelock
import pyarrow as pa

_PREFIX = "droid-data-rows-v1-"
_LEFT_FREE_BYTES = 5 * 10**9  # or half of a smaller disk: other programs need the temporary folder too


class Spill:
    """It is only ever a shortcut. The folder goes with the object that made it, or after a kill, with the next."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is not None and folder.is_dir():
            self._folder = folder
            return
        _sweep()
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        held = filelock.FileLock(self._folder / "lock", thread_local=False)
        held.acquire()
        (self._folder / "owned").touch()
        weakref.finalize(self, _remove, self._folder, held, os.getpid())

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Spill, (self._folder,)

    def has(self, number: int) -> bool:
        return (self._folder / str(number)).exists()

    def get(self, number: int) -> pa.Table | None:
        try:
            with pa.memory_map(str(self._folder / str(number))) as file:
                return pa.ipc.open_file(file).read_all()
        except FileNotFoundError:
            return None

    def put(self, number: int, table: pa.Table) -> None:
        draft = self._folder / f"{os.getpid()}-{threading.get_ident()}.part"
        try:
            disk = shutil.disk_usage(self._folder)
            if disk.free - table.nbytes < min(disk.total // 2, _LEFT_FREE_BYTES):
                return
            with draft.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            draft.replace(self._folder / str(number))
        except OSError:
            draft.unlink(missing_ok=True)


def _remove(folder: Path, held: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        held.release()


def _sweep() -> None:
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/owned"):
        with contextlib.suppress(OSError), filelock.FileLock(mark.with_name("lock"), timeout=0):
            shutil.rmtree(mark.parent)
