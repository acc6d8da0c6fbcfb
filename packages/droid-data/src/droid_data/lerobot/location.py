"""From lerobot's `repo_id`, `root`, `revision` and `subfolder` to a store."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants

from droid_data.errors import AccessError, UnknownKeyError, UsageError
from droid_data.lerobot.errors import ExistsError
from droid_data.lerobot.mirror import Mirror, read_origin
from droid_data.stores import Store, open_store
from droid_data.stores.base import join
from droid_data.stores.folder import FolderStore
from droid_data.stores.source import INFO_PATH, root_stores
from droid_data.writer.metadata import require_empty

VERSION_TAG = "v3.0"
Root = str | os.PathLike[str] | None


def lerobot_home() -> Path:
    hf_home = Path(os.environ.get("HF_HOME") or constants.HF_HOME)
    return Path(os.environ.get("HF_LEROBOT_HOME") or hf_home / "lerobot").expanduser()


@dataclass(frozen=True)
class Location:
    repo_id: str
    root: Root = None
    revision: str | None = None
    subfolder: str | None = None
    repo_type: str = "dataset"
    token: str | bool | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.repo_type not in ("dataset", "bucket"):
            raise UnknownKeyError(f"unknown repo_type {self.repo_type!r}", ("dataset", "bucket"))
        if self.subfolder is not None and ({"", ".", ".."} & set(self.subfolder.split("/")) or "\\" in self.subfolder):
            raise UsageError(f"subfolder must be a path inside the repository, such as 'a/b', not {self.subfolder!r}")

    @property
    def _root_is_url(self) -> bool:
        return isinstance(self.root, str) and "://" in self.root

    @property
    def folder(self) -> Path:
        """Where the dataset is, or would be, on this machine."""
        top = lerobot_home() / self.repo_id if self.root is None or self._root_is_url else Path(self.root).expanduser()
        return top / (self.subfolder or "")

    @property
    def url(self) -> str:
        top = str(self.root).rstrip("/") if self._root_is_url else f"hf://{self.repo_type}s/{self.repo_id}"
        return join(top, self.subfolder or "")

    def new_folder(self) -> Path:
        """The folder for a dataset that is about to be created."""
        if self._root_is_url:
            raise UsageError(f"a dataset is recorded into a folder, not into {self.root}")
        try:
            require_empty(self.folder)
        except UsageError as error:
            raise ExistsError(str(error)) from None
        return self.folder

    def open(self, sync: bool = False) -> Store:
        """A dataset on this machine is preferred, and causes no request unless it is a partial copy of the Hub's."""
        if self._root_is_url:
            return self._remote()
        folder, origin = self.folder, read_origin(self.folder)
        if self.root is None and (sync or self.repo_type == "bucket" or not (folder / INFO_PATH).exists()):
            return self._remote()
        if origin is None and not sync and _holds_datasets(folder):
            return _only_root(FolderStore(folder))
        mirror = Mirror(folder, self.token)
        other_revision = origin and self.revision not in (None, origin.revision, origin.commit)
        if sync or origin is None or other_revision or not (folder / INFO_PATH).exists():
            mirror.follow(self._remote(), self.revision)
        return mirror

    def _remote(self) -> Store:
        if self._root_is_url or self.repo_type == "bucket":
            return _only_root(open_store(self.url, self.token))
        try:
            store = open_store(f"{self.url}@{quote(self.revision or VERSION_TAG, safe='')}", self.token)
        except (UsageError, AccessError) as error:
            untagged = isinstance(error, UsageError) or "HF_HUB_OFFLINE" in str(error)
            if self.revision or not untagged:
                raise
            store = open_store(self.url, self.token)
        return _only_root(store)


def _holds_datasets(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in ("meta", "data", "videos")) or any(folder.glob(f"*/{INFO_PATH}"))


def _only_root(store: Store) -> Store:
    roots = root_stores(store)
    if len(roots) > 1:
        names = (
            root.source.partition("@")[0].removeprefix(store.source.partition("@")[0]).strip("/") for root in roots
        )
        raise UnknownKeyError(f"{store.source} holds {len(roots)} datasets, so give one as `subfolder`", names)
    return roots[0]
