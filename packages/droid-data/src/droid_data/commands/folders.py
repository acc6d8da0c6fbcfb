"""Where results go, so that none is replaced unasked."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from droid_data.errors import UsageError


def claim_folder(folder: Path, patterns: Iterable[str], overwrite: bool) -> Path:
    """Make the folder. Files in it that match `patterns` are an error, unless they may be overwritten."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder to write into")
    if not overwrite and (taken := [path.name for pattern in patterns for path in folder.glob(pattern)]):
        raise UsageError(f"{folder} already holds {taken[0]}; name another folder, or pass --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def numbered_folder(parent: Path, stem: str) -> Path:
    """Make the first of STEM-1, STEM-2 and so on that does not exist."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := parent / f"{stem}-{number}").mkdir()
            break
    return folder
