"""From the text of a SOURCE to a store, and to the dataset roots inside it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from droid_data.errors import MissingFileError, UsageError
from droid_data.stores.base import Store, join
from droid_data.stores.folder import FolderStore
from droid_data.workers import parallel_map

INFO_PATH = "meta/info.json"
_SEARCH_DEPTH = 3
_MAX_FOLDERS_SEARCHED = 2000
_HUB_NAME = re.compile(
    r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<early>[^/]+)(?=/))?(/(?P<subfolder>[^@]*))?(@(?P<late>.+))?"
)

Source = str | os.PathLike[str]


def open_store(source: Source, token: str | bool | None = None) -> Store:
    """A folder, `owner/name[/subfolder][@revision]` on the Hub, or an `hf://` or other fsspec URL."""
    text = os.fspath(source)
    if not text:
        raise UsageError("the source is empty: give a folder, owner/name on the Hub, or a URL")
    if isinstance(source, str):
        if text.startswith("hf://buckets/"):
            return _open_hub(text.removeprefix("hf://buckets/"), token, bucket=True)
        if match := re.fullmatch(r"(?:hf://|https://huggingface\.co/)(?:datasets/)?(.*)", text):
            return _open_hub(match[1], token)
        if "://" in text:
            from droid_data.stores.filesystem import FilesystemStore

            return FilesystemStore(text)
        if not (text.startswith((".", "/", "~")) or Path(text).anchor or Path(Path(text).parts[0]).is_dir()):
            return _open_hub(text, token)
    store = FolderStore(Path(text))
    if not store.root.is_dir():
        raise MissingFileError(
            f"{text} is not a folder" if store.root.exists() else f"the folder {text} does not exist"
        )
    return store


def _open_hub(text: str, token: str | bool | None, bucket: bool = False) -> Store:
    # Imported here so that reading a folder loads no HTTP client.
    from droid_data.stores.hub import HubStore
    from droid_data.stores.hub_repository import HubRepository

    match = _HUB_NAME.fullmatch(text.rstrip("/"))
    if match is None:
        raise UsageError(f"{text} is not a folder here, nor of the form owner/name[/subfolder][@revision]")
    revision, subfolder = match["early"] or match["late"], (match["subfolder"] or "").strip("/")
    if revision == "refs":  # owner/name@refs/pr/1 has slashes of its own
        kind, number, subfolder = [*subfolder.split("/", 2), "", ""][:3]
        revision = f"refs/{kind}/{number}"
    revision = revision and unquote(revision)
    return HubStore(HubRepository(match["name"], revision, token, bucket=bucket), subfolder, revision)


def find_roots(source: Source, token: str | bool | None = None) -> list[str]:
    """The SOURCE of each LeRobot dataset at or below this one."""
    return [root.address for root in root_stores(open_store(source, token))]


def root_stores(store: Store) -> list[Store]:
    def is_root(folder: str) -> bool:
        try:
            store.child(folder).read_all(INFO_PATH)
        except MissingFileError:
            return False
        return True

    roots: list[str] = []
    level = [""]
    for depth in range(_SEARCH_DEPTH + 1):
        if len(level) > _MAX_FOLDERS_SEARCHED:
            raise UsageError(f"{store.source} has too many folders to search; name the one that holds {INFO_PATH}")
        found = dict(zip(level, parallel_map(is_root, level, store.connections), strict=True))
        roots += [folder for folder in level if found[folder]]
        others = [folder for folder in level if not found[folder] and depth < _SEARCH_DEPTH]
        below = parallel_map(store.folders, others, store.connections)
        level = [folder for folders in below for folder in folders if "/." not in join(".", folder)]
    if not roots:
        raise MissingFileError(f"{store.source} is not a LeRobot dataset: it has no {INFO_PATH}")
    return [store.child(folder) for folder in sorted(roots)]
