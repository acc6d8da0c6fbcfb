"""One dataset repository or bucket on the Hub: its pinned commit, its listing, and reads through signed URLs."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from droid_data.errors import AccessError, MissingFileError, UsageError
from droid_data.memo import Memo
from droid_data.stores import http
from droid_data.stores.disk_cache import DiskCache

_FIRST_CONTACT_PATIENCE_S = 20.0  # a wrong address should fail soon; later outages are ridden out
_MAX_REDIRECTS = 5
_MAX_REFRESHES = 8


@dataclass
class _Link:
    """Where a file's bytes are served. It is replaced when its signature expires."""

    url: str | None = None


class HubRepository:
    def __init__(self, name: str, revision: str | None, token: str | bool | None, *, bucket: bool = False) -> None:
        self.name, self.bucket = name, bucket
        # Read now, not at import, so that a program can set them before it opens a dataset.
        self.endpoint = (os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).rstrip("/")
        self.offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in constants.ENV_VARS_TRUE_VALUES
        self._cache = DiskCache(Path(os.environ.get("HF_HOME") or constants.HF_HOME).expanduser())
        self._headers = build_hf_headers(token=token, library_name="droid-data")
        self._links: Memo[_Link] = Memo(20_000)
        self.commit = None if bucket else self._pin(revision or "main")

    def remember(self, key: str, make: Callable[[], bytes], bulk: bool = False) -> bytes:
        if self.commit is None:
            return make()  # a bucket's files can change at any time
        key = f"{self.endpoint}/{self.name}@{self.commit}/{key}"
        if (data := self._cache.get(key, bulk)) is None:
            self._cache.put(key, data := make(), bulk)
        return data

    def list(self, folder: str, recursive: bool) -> dict[str, int | None]:
        """Sizes by path from the repository's top; None marks a folder."""
        tree = f"buckets/{self.name}/tree" if self.bucket else f"datasets/{self.name}/tree/{self.commit}"

        def fetch() -> bytes:
            entries: dict[str, int | None] = {}
            url: str | None = f"{self.endpoint}/api/{tree}{'/' if folder else ''}{quote(folder, safe='')}"
            url = f"{url}?recursive={str(recursive).lower()}"
            try:
                while url:
                    page, url = self._get_json(url, f"the listing of {self.name}")
                    entries |= {each["path"]: each["size"] if each["type"] == "file" else None for each in page}
            except MissingFileError:
                entries = {}
            return json.dumps(entries).encode()

        return json.loads(self.remember(f"list:{recursive}:{folder}", fetch))

    def read(self, path: str, start: int, stop: int | None) -> tuple[bytes, int]:
        what = f"{path} in {self.name}"
        self._require_network(what)
        link, refreshes = self._links.get(path, _Link), 0

        def attempt() -> tuple[bytes, int]:
            nonlocal refreshes
            with self._links.making(path):
                url = link.url = link.url or self._resolve(path, whole=start == 0 and stop is None)
            for _ in range(_MAX_REDIRECTS):
                with http.request("GET", url, self._headers_for(url) | http.range_header(start, stop)) as response:
                    if location := response.get_redirect_location():
                        url = urljoin(url, location)
                        continue
                    if response.status in (400, 401, 403, 410) and not self._is_hub(url):
                        # Usually an expired signature, but not always, so the refreshes are counted.
                        refreshes += 1
                        if refreshes > _MAX_REFRESHES:
                            raise AccessError(f"the Hub's file server refuses {what} (HTTP {response.status})")
                        if link.url == url or self._is_hub(link.url or url):
                            link.url = None
                        raise http.TransientError("a signed link expired")
                    if response.status != 416:
                        self._check(response, what)
                    return http.read_range(response, start, stop)
            raise AccessError(f"too many redirects for {what}")

        return http.with_retries(attempt, what)

    def _resolve(self, path: str, whole: bool) -> str:
        where = f"buckets/{self.name}/resolve" if self.bucket else f"datasets/{self.name}/resolve/{self.commit}"
        url = f"{self.endpoint}/{where}/{quote(path)}"
        if whole:
            return url  # read once, so a link is not worth a request of its own
        for _ in range(_MAX_REDIRECTS):
            # HEAD with no Range: a signature asked for with a range is good for that range alone.
            with http.request("HEAD", url, self._headers) as response:
                if not (location := response.get_redirect_location()):
                    self._check(response, f"{path} in {self.name}")
                    break
                url = urljoin(url, location)
            if not self._is_hub(url):
                break
        return url

    def _pin(self, revision: str) -> str:
        if re.fullmatch(r"[0-9a-f]{40}", revision):
            return revision
        key = f"{self.endpoint}/{self.name}@{revision}"
        if self.offline and (known := self._cache.get(key)):
            return known.decode()
        url = f"{self.endpoint}/api/datasets/{self.name}/revision/{quote(revision, safe='')}?expand=sha"
        about, _ = self._get_json(url, f"{self.name}@{revision} at {self.endpoint}", _FIRST_CONTACT_PATIENCE_S)
        commit: str = about["sha"]
        self._cache.put(key, commit.encode())
        return commit

    def _get_json(self, url: str, what: str, patience_s: float | None = None) -> tuple[Any, str | None]:
        """A page of the API, and the address of the next."""
        self._require_network(what)

        def attempt() -> tuple[Any, str | None]:
            target = url
            for _ in range(_MAX_REDIRECTS):
                with http.request("GET", target, self._headers_for(target)) as response:
                    if location := response.get_redirect_location():  # a renamed repository
                        target = urljoin(target, location)
                        continue
                    self._check(response, what)
                    following = re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("Link", ""))
                    try:
                        return json.loads(response.read()), following and following[1]
                    except ValueError:
                        raise http.TransientError("a reply that is not JSON") from None
            raise AccessError(f"too many redirects for {what}")

        return http.with_retries(attempt, what, patience_s)

    def _is_hub(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self.endpoint)[:2]

    def _headers_for(self, url: str) -> dict[str, str]:
        return self._headers if self._is_hub(url) else {}

    def _require_network(self, what: str) -> None:
        if self.offline:
            raise AccessError(f"{what} is not in the cache, and HF_HUB_OFFLINE is set")

    def _check(self, response: http.Response, what: str) -> None:
        if response.status in (200, 206):
            return
        code = response.headers.get("X-Error-Code")
        has_token = "authorization" in self._headers
        remedy = "check that your token may read it" if has_token else "run `hf auth login` or set HF_TOKEN"
        if code == "GatedRepo":
            raise AccessError(
                f"{self.name} is gated: accept its terms at {self.endpoint}/datasets/{self.name}, then {remedy}"
            )
        if code == "RevisionNotFound":
            raise UsageError(f"no such branch, tag or commit: {what}")
        if code == "RepoNotFound" or response.status in (401, 403):
            raise AccessError(
                f"{self.name} is not a folder here, nor a dataset you can see on the Hub; if it is private, {remedy}"
            )
        if response.status == 404:
            raise MissingFileError(f"{what} is missing")
        raise AccessError(f"cannot read {what}: HTTP {response.status}")
