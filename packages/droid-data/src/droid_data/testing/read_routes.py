"""The Hub's routes for reading datasets and buckets, and its CDN."""

import json
import time
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urlencode

from droid_data.testing.exchange import Exchange, Refusal, Route
from droid_data.testing.repo import Repo, etag

_PAGE = 1000
_KEPT_IN_GIT = (".json", ".jsonl", ".md", ".txt", "")
_DATE = "2026-01-01T00:00:00.000Z"


def find_repo(exchange: Exchange, name: str, space: str = "datasets") -> Repo:
    """The Hub answers alike for a repository that is absent and for one that the caller may not see."""
    repo = exchange.hub.repo(name, space)
    if repo is not None and (exchange.is_owner or not repo.private):
        return repo
    if exchange.request.has_token:
        raise Refusal(404, "Repository not found", "RepoNotFound")
    raise Refusal(401, "Invalid username or password.", "RepoNotFound")


def find_commit(exchange: Exchange, repo: Repo, revision: str) -> str:
    exchange.request.revision = revision
    if (commit := repo.commit_of(revision)) is None:
        raise Refusal(404, "Invalid rev id", "RevisionNotFound")
    return commit


def _find_file(exchange: Exchange, repo: Repo, file: str, commit: str | None = None) -> Path:
    exchange.request.file = file
    if repo.gated and not exchange.is_owner and exchange.request.host == "hub":
        raise Refusal(403 if exchange.request.has_token else 401, "Access to this dataset is restricted.", "GatedRepo")
    if (path := repo.locate(file)) is None or not path.is_file():
        raise Refusal(404, "Entry not found", "EntryNotFound", commit)
    return path


def _entry(repo: Repo, path: Path) -> dict[str, Any]:
    entry = {"type": "directory", "path": repo.name_of(path), "oid": etag(path)[:40], "size": 0}
    return entry if path.is_dir() else entry | {"type": "file", "size": path.stat().st_size}


def _bucket_entry(repo: Repo, path: Path) -> dict[str, Any]:
    return _entry(repo, path) | {"xetHash": etag(path), "uploadedAt": _DATE}


def _page(exchange: Exchange, paths: list[Path]) -> tuple[list[Path], dict[str, str]]:
    start = int(exchange.query.get("cursor", 0))
    following = (
        f"{exchange.hub.endpoint}{exchange.request.path}?{urlencode(exchange.query | {'cursor': start + _PAGE})}"
    )
    return paths[start : start + _PAGE], {"Link": f'<{following}>; rel="next"'} if start + _PAGE < len(paths) else {}


def _asked_paths(exchange: Exchange, repo: Repo) -> list[Path]:
    body = exchange.body.decode()
    names = (json.loads(body) if body.startswith("{") else parse_qs(body))["paths"]
    return [path for path in map(repo.locate, names) if path is not None]


def _info(exchange: Exchange, name: str, revision: str = "main") -> None:
    repo = find_repo(exchange, name)
    document: dict[str, Any] = {"id": name, "sha": find_commit(exchange, repo, revision)}
    if "expand" not in exchange.query:
        siblings = [{"rfilename": file} for file in repo.files()]
        document |= {"private": repo.private, "gated": repo.gated and "auto", "siblings": siblings}
    exchange.reply(200, document)


def _refs(exchange: Exchange, name: str) -> None:
    repo = find_repo(exchange, name)
    commit = repo.head()

    def refs(kind: str, names: list[str]) -> list[dict[str, str]]:
        return [{"name": ref, "ref": f"refs/{kind}/{ref}", "targetCommit": commit} for ref in names]

    exchange.reply(200, {"branches": refs("heads", repo.branches), "tags": refs("tags", repo.tags), "converts": []})


def _tree(exchange: Exchange, name: str, revision: str, folder: str = "") -> None:
    repo = find_repo(exchange, name)
    commit = find_commit(exchange, repo, revision)
    if (top := repo.locate(folder)) is None or not top.is_dir():
        raise Refusal(404, "Entry not found", "EntryNotFound", commit)
    recursive = exchange.query.get("recursive", "").lower() in ("true", "1")
    paths, link = _page(exchange, sorted(top.rglob("*") if recursive else top.iterdir()))
    exchange.reply(200, [_entry(repo, path) for path in paths], link)


def _paths_info(exchange: Exchange, name: str, revision: str) -> None:
    repo = find_repo(exchange, name)
    find_commit(exchange, repo, revision)
    exchange.reply(200, [_entry(repo, path) for path in _asked_paths(exchange, repo)])


def _resolve(exchange: Exchange, name: str, revision: str, file: str) -> None:
    repo = find_repo(exchange, name)
    commit = find_commit(exchange, repo, revision)
    path = _find_file(exchange, repo, file, commit)
    headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag(path)}"'}
    if path.suffix not in _KEPT_IN_GIT:
        return _redirect_to_cdn(exchange, f"datasets/{name}/{file}", path, headers)
    cached = quote(f"/api/resolve-cache/datasets/{name}/{commit}/{file}")
    exchange.reply(307, headers={"Location": f"{cached}?{urlencode({'etag': headers['X-Linked-Etag']})}", **headers})


def _resolve_cache(exchange: Exchange, name: str, revision: str, file: str) -> None:
    repo = find_repo(exchange, name)
    commit = find_commit(exchange, repo, revision)
    exchange.send_file(_find_file(exchange, repo, file, commit), {"X-Repo-Commit": commit})


def _redirect_to_cdn(exchange: Exchange, key: str, path: Path, headers: dict[str, str]) -> None:
    """A URL that was asked for with a Range header is good for that range alone."""
    grant = {
        "Expires": f"{time.time() + exchange.conditions.url_lifetime_s:.3f}",
        "Range": exchange.request.range or "",
    }
    query = urlencode(grant | {"Signature": exchange.hub.sign(key, *grant.values())})
    location = f"{exchange.hub.cdn_endpoint}/{quote(key)}?{query}"
    exchange.reply(302, headers={"Location": location, "X-Linked-Size": path.stat().st_size, **headers})


def _cdn(exchange: Exchange, space: str, name: str, file: str) -> None:
    expires, only = exchange.query.get("Expires", "0"), exchange.query.get("Range", "")
    signed = exchange.query.get("Signature") == exchange.hub.sign(f"{space}/{name}/{file}", expires, only)
    repo = exchange.hub.repo(name, space)
    if repo is None or not signed or float(expires) < time.time() or only not in ("", exchange.request.range):
        return exchange.reply(403)
    exchange.send_file(_find_file(exchange, repo, file))


def _bucket_info(exchange: Exchange, name: str) -> None:
    repo = find_repo(exchange, name, "buckets")
    sizes = [(repo.folder / file).stat().st_size for file in repo.files()]
    document = {"id": name, "private": repo.private, "createdAt": _DATE, "size": sum(sizes), "totalFiles": len(sizes)}
    exchange.reply(200, document)


def _bucket_tree(exchange: Exchange, name: str, prefix: str = "") -> None:
    """A bucket has no folders: the prefix is matched as text, and one that matches nothing is no error."""
    repo = find_repo(exchange, name, "buckets")
    files = [file for file in repo.files() if file.startswith(prefix)]
    if exchange.query.get("recursive", "true").lower() not in ("true", "1"):
        files = sorted({file[: (file + "/").index("/", len(prefix) + 1)] if file != prefix else file for file in files})
    paths, link = _page(exchange, [repo.folder / file for file in files])
    exchange.reply(200, [_bucket_entry(repo, path) for path in paths], link)


def _bucket_paths_info(exchange: Exchange, name: str) -> None:
    repo = find_repo(exchange, name, "buckets")
    exchange.reply(200, [_bucket_entry(repo, path) for path in _asked_paths(exchange, repo) if path.is_file()])


def _bucket_resolve(exchange: Exchange, name: str, file: str) -> None:
    path = _find_file(exchange, find_repo(exchange, name, "buckets"), file)
    refresh = f"{exchange.hub.endpoint}/api/buckets/{name}/xet-read-token"
    headers = {"X-Xet-Hash": etag(path), "X-Xet-Refresh-Route": refresh}
    _redirect_to_cdn(exchange, f"buckets/{name}/{file}", path, headers)


NAME = r"(?P<name>[^/]+/[^/]+)"
REVISION = r"(?P<revision>[^/]+)"
_FILE = r"(?P<file>.+)"

ROUTES = (
    Route("GET HEAD", rf"/(?P<space>datasets|buckets)/{NAME}/{_FILE}", _cdn, "cdn", host="cdn"),
    Route("GET HEAD", rf"/datasets/{NAME}/resolve/{REVISION}/{_FILE}", _resolve, "resolver"),
    Route("GET HEAD", rf"/api/resolve-cache/datasets/{NAME}/{REVISION}/{_FILE}", _resolve_cache, "resolver"),
    Route("GET", rf"/api/datasets/{NAME}(?:/revision/{REVISION})?", _info),
    Route("GET", rf"/api/datasets/{NAME}/refs", _refs),
    Route("GET", rf"/api/datasets/{NAME}/tree/{REVISION}(?:/(?P<folder>.*))?", _tree),
    Route("POST", rf"/api/datasets/{NAME}/paths-info/{REVISION}", _paths_info),
    Route("GET HEAD", rf"/buckets/{NAME}/resolve/{_FILE}", _bucket_resolve, "resolver"),
    Route("GET", rf"/api/buckets/{NAME}", _bucket_info),
    Route("GET", rf"/api/buckets/{NAME}/tree(?:/(?P<prefix>.*))?", _bucket_tree),
    Route("POST", rf"/api/buckets/{NAME}/paths-info", _bucket_paths_info),
)
