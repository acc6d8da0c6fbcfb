"""The Hub's routes for creating a dataset and committing to it. Files travel inside the commit, never by LFS or Xet."""

import base64
import json

from droid_data.testing.exchange import Exchange, Refusal, Route
from droid_data.testing.read_routes import NAME, REVISION, find_commit, find_repo
from droid_data.testing.repo import Repo


def _require_owner(exchange: Exchange) -> None:
    if not exchange.is_owner:
        raise Refusal(403 if exchange.request.has_token else 401, "You don't have the rights to write here")


def _writable(exchange: Exchange, name: str, revision: str = "main") -> Repo:
    _require_owner(exchange)
    repo = find_repo(exchange, name)
    find_commit(exchange, repo, revision)
    return repo


def _create(exchange: Exchange) -> None:
    _require_owner(exchange)
    hub, order = exchange.hub, json.loads(exchange.body)
    name = f"{order.get('organization') or 'owner'}/{order['name']}"
    url = f"{hub.endpoint}/datasets/{name}"
    if hub.repo(name) is not None:
        return exchange.reply(409, {"error": "You already created this dataset repo", "url": url})
    if hub.root is None or ".." in name:
        raise Refusal(400, "The stand-in Hub has no place for this repository")
    (hub.root / name).mkdir(parents=True)
    hub.add(name, hub.root / name, private=order.get("visibility") == "private" or bool(order.get("private")))
    exchange.reply(200, {"url": url})


def _validate_card(exchange: Exchange) -> None:
    exchange.reply(200, {"errors": [], "warnings": []})


def _preupload(exchange: Exchange, name: str, revision: str) -> None:
    _writable(exchange, name, revision)
    files = json.loads(exchange.body)["files"]
    exchange.reply(
        200, {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]}
    )


def _commit(exchange: Exchange, name: str, revision: str) -> None:
    repo = _writable(exchange, name, revision)
    for line in map(json.loads, exchange.body.splitlines()[1:]):
        path = repo.folder / line["value"]["path"]
        if not path.resolve().is_relative_to(repo.folder.resolve()):
            raise Refusal(400, "Invalid path")
        if line["key"] == "deletedFile":
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(base64.b64decode(line["value"]["content"]))
    commit = repo.head()
    url = f"{exchange.hub.endpoint}/datasets/{name}/commit/{commit}"
    exchange.reply(200, {"commitOid": commit, "commitUrl": url, "success": True})


def _add_reference(exchange: Exchange, references: list[str], new: str) -> None:
    if new in references:
        raise Refusal(409, "Reference already exists")
    references.append(new)
    exchange.reply(200, {})


def _create_branch(exchange: Exchange, name: str, revision: str) -> None:
    _add_reference(exchange, _writable(exchange, name).branches, revision)


def _create_tag(exchange: Exchange, name: str, revision: str) -> None:
    _add_reference(exchange, _writable(exchange, name, revision).tags, json.loads(exchange.body)["tag"])


def _delete_tag(exchange: Exchange, name: str, revision: str) -> None:
    _writable(exchange, name, revision).tags.remove(revision)
    exchange.reply(200, {})


ROUTES = (
    Route("POST", "/api/repos/create", _create),
    Route("POST", "/api/validate-yaml", _validate_card),
    Route("POST", rf"/api/datasets/{NAME}/preupload/{REVISION}", _preupload),
    Route("POST", rf"/api/datasets/{NAME}/commit/{REVISION}", _commit),
    Route("POST", rf"/api/datasets/{NAME}/branch/{REVISION}", _create_branch),
    Route("POST", rf"/api/datasets/{NAME}/tag/{REVISION}", _create_tag),
    Route("DELETE", rf"/api/datasets/{NAME}/tag/{REVISION}", _delete_tag),
)
