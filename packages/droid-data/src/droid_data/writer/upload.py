"""Uploading a dataset's folder to the Hub."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import filter_repo_objects, get_token, httpx

from droid_data.dataset import Dataset, open_dataset
from droid_data.errors import AccessError, MissingFileError, UsageError
from droid_data.stores.base import inside_root, join
from droid_data.stores.hub import HubStore
from droid_data.stores.hub_repository import HubRepository
from droid_data.stores.source import INFO_PATH
from droid_data.writer.credit import Credit, find_credit, read_credit
from droid_data.writer.transaction import STAGING, lock, recover

FILES_PER_COMMIT = 100  # the Hub times out on much larger commits
_EPISODE_FILES = ("data/", "videos/", "meta/episodes/")


@dataclasses.dataclass(frozen=True)
class Upload:
    url: str
    private: bool
    licences: list[str]
    files: int


def push_dataset(
    root: str | os.PathLike[str],
    repo_id: str,
    *,
    private: bool | None = True,
    overwrite: bool = False,
    branch: str | None = None,
    subfolder: str | None = None,
    license: str | None = None,
    tags: Iterable[str] = (),
    description: str | None = None,
    tag_version: bool = True,
    videos: bool = True,
    allow_patterns: list[str] | str | None = None,
    token: str | None = None,
) -> Upload:
    """Upload the dataset at `root`, less hidden files, with a card that keeps its licence and credit.

    An existing repository keeps its visibility: a public one is refused unless `private` is False or None. A dataset
    that is already there is replaced only with `overwrite`. `license` is for a dataset that states none.
    `tag_version` moves the tag by which lerobot finds the dataset.
    """
    root, subfolder = Path(root).expanduser().absolute(), inside_root((subfolder or "").strip("/"))
    with _settled(root), _naming_the_cause(repo_id):
        dataset = open_dataset(root)
        if dataset.source != str(root):
            raise UsageError(f"{root} is not a dataset itself; push {dataset.source}")
        local = _local_files(dataset, videos, allow_patterns)
        credit = _with_licence(find_credit(dataset.store), license)
        if not (token := token or get_token()):
            raise AccessError("uploading needs a token with write access: set HF_TOKEN, or run `hf auth login`")
        api = HfApi(os.environ.get("HF_ENDPOINT"), token)
        url = api.create_repo(repo_id, private=private is not False, exist_ok=True, repo_type="dataset")
        repo_id = url.repo_id
        is_private = bool(api.dataset_info(repo_id).private)
        if private and not is_private:
            raise UsageError(
                f"{repo_id} exists and is public; ask for a public upload (--public), or choose another name"
            )
        if branch:
            api.create_branch(repo_id, branch=branch, exist_ok=True, repo_type="dataset")
        remote = HubStore(HubRepository(repo_id, branch, token), subfolder, branch)
        held, used = remote.list(), _used_files(dataset)
        if INFO_PATH in held and not overwrite:
            raise UsageError(f"{remote.source} already holds a dataset; pass --overwrite to replace it")
        absent = [path for path in used if path not in held and not (root / path).exists()]
        if absent := [path for path in absent if videos or not path.startswith("videos/")]:
            raise MissingFileError(f"{dataset.store.locate(absent[0])} is missing, so the upload would be incomplete")
        credit = _completed(credit, read_credit(remote), description)
        card = credit.files(tags)  # first, so that the terms are there before the data
        files: dict[str, Path | bytes] = card | {path: root / path for path in local if path not in card}
        stale = [path for path in held if path.startswith(_EPISODE_FILES) and path not in used]
        stale = [path for path in stale if overwrite and INFO_PATH in local and not (root / path).exists()]
        for operations in _commits(files, stale, subfolder):
            api.create_commit(
                repo_id, operations, commit_message="Upload dataset", revision=branch, repo_type="dataset"
            )
        if tag_version:
            with contextlib.suppress(RevisionNotFoundError):
                api.delete_tag(repo_id, tag=dataset.info.version, repo_type="dataset")
            api.create_tag(repo_id, tag=dataset.info.version, revision=branch, repo_type="dataset")
    return Upload(str(url), is_private, credit.licences, len(files))


@contextlib.contextmanager
def _settled(root: Path) -> Iterator[None]:
    """Keep writers out, since they move files; and finish what one was doing when it died."""
    if not (root / STAGING).is_dir():
        yield
        return
    held = lock(root)
    try:
        recover(root)
        yield
    finally:
        held.release()


@contextlib.contextmanager
def _naming_the_cause(repo_id: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError as error:
        raise UsageError(
            f"{repo_id!r} or its branch is not a valid name on the Hub; a repository is owner/name"
        ) from error
    except HfHubHTTPError as error:
        status = error.response.status_code
        advice = "; the token needs write access to it" if status in (401, 403) else ""
        raise AccessError(f"the Hub refused {repo_id} (HTTP {status}: {error.server_message}){advice}") from error
    except ValueError as error:
        if not isinstance(error.__cause__, HfHubHTTPError):
            raise
        raise UsageError(f"the Hub refused the card: {' '.join(str(error).split())}") from error
    except httpx.TransportError as error:
        raise AccessError(f"the Hub is out of reach ({error}); pushing again skips what has arrived") from error


def _local_files(dataset: Dataset, videos: bool, allow_patterns: list[str] | str | None) -> list[str]:
    # lerobot leaves unencoded frames under images/.
    ignored = [".*", "*/.*", "images/*", *([] if videos else ["videos/*"])]
    return list(filter_repo_objects(dataset.store.list(), allow_patterns=allow_patterns, ignore_patterns=ignored))


def _used_files(dataset: Dataset) -> dict[str, None]:
    """In the order of the episodes."""
    table, rows = dataset.episodes, range(dataset.num_episodes)
    cameras = [key for key in dataset.cameras if dataset.features[key].dtype == "video"]
    return dict.fromkeys(
        [*map(table.data_path, rows), *(table.video(row, key).path for key in cameras for row in rows)]
    )


def _with_licence(credit: Credit, licence: str | None) -> Credit:
    if licence is None or licence in credit.licences:
        return credit
    if credit.licences:
        raise UsageError(f"the dataset's licence is {', '.join(credit.licences)}, and is not replaced by {licence}")
    return dataclasses.replace(credit, header=credit.header | {"license": licence})


def _completed(credit: Credit, on_hub: Credit, description: str | None) -> Credit:
    """What the Hub already states stays, where the folder is silent on it."""
    header = credit.header if credit.licences else on_hub.header | credit.header
    text = credit.text.strip() or on_hub.text.strip() or f"A LeRobot dataset; [{INFO_PATH}]({INFO_PATH}) describes it."
    if description and description not in text:
        text = f"{description}\n\n{text}"
    return Credit(header, text, credit.notices)


def _commits(
    files: dict[str, Path | bytes], stale: list[str], subfolder: str
) -> Iterator[list[CommitOperationAdd | CommitOperationDelete]]:
    """The metadata comes last and whole, so that it never points to a file that has not arrived."""

    def additions(paths: list[str]) -> list[CommitOperationAdd | CommitOperationDelete]:
        return [CommitOperationAdd(join(subfolder, path), files[path]) for path in paths]

    rest = [path for path in files if not path.startswith("meta/")]
    while len(rest) > FILES_PER_COMMIT:
        yield additions(rest[:FILES_PER_COMMIT])
        rest = rest[FILES_PER_COMMIT:]
    last = additions(rest + [path for path in files if path.startswith("meta/")])
    yield last + [CommitOperationDelete(join(subfolder, path)) for path in stale]
