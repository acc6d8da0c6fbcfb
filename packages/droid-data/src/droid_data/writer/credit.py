"""A dataset's licence and credit: finding them at a source, and carrying them into a card."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from droid_data.errors import CorruptDataError, DataError
from droid_data.stores import Store
from droid_data.stores.folder import FolderStore
from droid_data.stores.hub import HubStore
from droid_data.stores.source import INFO_PATH

CARD = "README.md"
_LICENCE_KEYS = ("license", "license_name", "license_link", "license_details")
_NOTICE = re.compile(r"(licen[cs]e|copying|notice|citation|authors)[\w.-]*", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|$)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Credit:
    header: dict[str, Any]
    """The card's YAML."""
    text: str
    notices: dict[str, bytes]
    """Files such as LICENSE and NOTICE, by name."""

    @property
    def licences(self) -> list[str]:
        return _as_list(self.header.get("license"))

    def files(self, tags: Iterable[str] = ()) -> dict[str, bytes]:
        """The notices, and a card by which the Hub knows a LeRobot dataset."""
        header = {
            "task_categories": ["robotics"],
            "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
            **self.header,
            "tags": list(dict.fromkeys([*_as_list(self.header.get("tags")), "LeRobot", *tags])),
        }
        card = f"---\n{yaml.safe_dump(header, allow_unicode=True)}---\n\n{self.text.strip()}\n"
        return self.notices | {CARD: card.encode()}


def find_credit(store: Store) -> Credit:
    """What a dataset's folder states; and where that names no licence, what the repository around it does."""
    own = read_credit(store)
    if own.licences or own.notices or (outer := _surroundings(store)) is None:
        return own
    licence = {
        key: value for key, value in outer.header.items() if key in _LICENCE_KEYS or key.startswith("extra_gated")
    }
    return Credit(own.header | licence, f"{own.text}\n\n{outer.text}".strip(), outer.notices)


def read_credit(store: Store) -> Credit:
    names = _file_names(store)
    notices = {name: store.read_all(name) for name in names if _NOTICE.fullmatch(name)}
    text = store.read_all(CARD).decode("utf-8-sig", "replace").replace("\r\n", "\n") if CARD in names else ""
    if not (parts := _FRONT_MATTER.fullmatch(text)):
        return Credit({}, text, notices)
    try:
        return Credit(dict(yaml.safe_load(parts[1] or "") or {}), parts[2], notices)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise CorruptDataError(
            f"the header of {store.locate(CARD)}, which states the licence, is not a YAML mapping"
        ) from error


def derived_credit(sources: Sequence[Store]) -> Credit:
    """The credit of a dataset made from `sources`: all of their licences, cards and notices."""
    credits = [find_credit(source) for source in sources]
    stated = [{key: each.header[key] for key in _LICENCE_KEYS if key in each.header} for each in credits]
    header = dict(stated[0])
    if any(each != header for each in stated):
        names = list(dict.fromkeys(name for each in credits for name in each.licences or ["unknown"]))
        header = {"license": names if len(names) > 1 else names[0]}
    notices: dict[str, bytes] = {}
    parts = ["A LeRobot dataset made with `droid-dataset copy` from the sources below, whose terms apply to it."]
    for source, credit, licence in zip(sources, credits, stated, strict=True):
        terms = [", ".join(_as_list(value)) for value in licence.values()]
        terms += [f"`{_keep_notice(notices, name, content)}`" for name, content in credit.notices.items()]
        parts += [f"## Source: `{_public_name(source)}`", f"Licence: {'; '.join(terms) or 'not stated'}."]
        quoted = "\n".join(f"> {line}".rstrip() for line in credit.text.strip().splitlines())
        parts += [quoted] if quoted and quoted not in parts else []
    return Credit(header, "\n\n".join(parts), notices)


def _keep_notice(notices: dict[str, bytes], name: str, content: bytes) -> str:
    """Add a notice under its own name, or a numbered one if another text has that."""
    path, number = PurePosixPath(name), 1
    while notices.setdefault(name, content) != content:
        number += 1
        name = f"{path.stem}-{number}{path.suffix}"
    return name


def _public_name(store: Store) -> str:
    """A card gets published, and a path or a URL may tell of a machine or hold a key."""
    name = store.source if isinstance(store, HubStore) else PurePosixPath(store.source.partition("?")[0]).name
    return re.sub(r"[`\s]+", " ", f"{name}, commit {store.commit}" if store.commit else name)


def _surroundings(store: Store) -> Credit | None:
    if isinstance(store, HubStore):
        return read_credit(HubStore(store.repository, "", store.revision)) if store.subfolder else None
    if not isinstance(store, FolderStore):
        return None
    # The folder above may be a code repository or a home, whose files say nothing about this dataset.
    parent = store.root.resolve().parent
    try:
        outer = read_credit(FolderStore(parent))
        folders = [path for path in parent.iterdir() if path.is_dir() and not path.name.startswith(".")]
    except (OSError, DataError):
        return None
    only_datasets = all((folder / INFO_PATH).exists() for folder in folders)
    return outer if outer.licences or (outer.notices and only_datasets) else None


def _file_names(store: Store) -> list[str]:
    """Of the files at the top, without walking the whole tree where that can be helped."""
    if isinstance(store, FolderStore):
        return sorted(path.name for path in store.root.iterdir() if path.is_file())
    if isinstance(store, HubStore):
        entries = store.repository.list(store.subfolder, recursive=False)
        return sorted(PurePosixPath(path).name for path, size in entries.items() if size is not None)
    return [path for path in store.list() if "/" not in path]


def _as_list(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
