"""One HTTP request to the stand-in Hub and its reply."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from droid_data.testing.repo import etag
from droid_data.testing.traffic import Request

if TYPE_CHECKING:
    from droid_data.testing.hub import StandInHub

_BLOCK = 256 * 1024


@dataclass(frozen=True)
class Route:
    """`answer` is called with the Exchange and, by name, the unquoted groups that `pattern` matched."""

    methods: str
    pattern: str
    answer: Callable[..., None]
    kind: str = "api"
    host: str = "hub"


class Refusal(Exception):
    """Raised by a route to answer with an error in the Hub's form."""

    def __init__(self, status: int, message: str, code: str | None = None, commit: str | None = None) -> None:
        self.status, self.message = status, message
        headers = {"X-Error-Message": message, "X-Error-Code": code, "X-Repo-Commit": commit}
        self.headers = {name: value for name, value in headers.items() if value}


class Exchange:
    def __init__(self, hub: "StandInHub", host: str, handler: BaseHTTPRequestHandler) -> None:
        url = urlsplit(handler.path)
        self.hub, self.conditions, self._handler = hub, hub.conditions, handler
        self.headers = handler.headers
        self.query = dict(parse_qsl(url.query))
        self.body = handler.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.request = Request(host, handler.command, url.path, self.headers["Range"], "Authorization" in self.headers)

    @property
    def is_owner(self) -> bool:
        return self.headers["Authorization"] == f"Bearer {self.hub.token}"

    def reply(self, status: int, document: Any = None, headers: Mapping[str, object] | None = None) -> None:
        body = b"" if document is None else json.dumps(document).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})})
        if self.request.method != "HEAD":
            self._handler.wfile.write(body)

    def hang_up(self) -> None:
        self._handler.close_connection = True

    def send_file(self, path: Path, headers: Mapping[str, object] | None = None) -> None:
        size = path.stat().st_size
        headers = {"ETag": f'"{etag(path)}"', "Accept-Ranges": "bytes", **(headers or {})}
        wanted = None if self.conditions.ignore_range else _parse_range(self.request.range, size)
        start, stop = wanted or (0, size)
        if wanted and start >= stop:
            return self.reply(416, headers={"Content-Range": f"bytes */{size}"})
        if wanted:
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        self._begin(206 if wanted else 200, {"Content-Length": stop - start, **headers})
        if self.request.method == "HEAD":
            return
        broken = self.request.fault in ("cut", "stall")
        self._send_body(path, start, (start + stop) // 2 if broken else stop)
        if self.request.fault == "stall":
            self.hub.pause(self.conditions.stall_s)
        if broken:
            self.hang_up()

    def _begin(self, status: int, headers: Mapping[str, object]) -> None:
        self.request.status = status
        self._handler.send_response(status)
        for name, value in headers.items():
            self._handler.send_header(name, str(value))
        self._handler.end_headers()

    def _send_body(self, path: Path, start: int, stop: int) -> None:
        with path.open("rb") as file:
            for offset in range(start, stop, _BLOCK):
                size = min(_BLOCK, stop - offset)
                self.hub.pause(self.hub.link.delay(size, self.conditions))
                # Counted first, so that a client which holds the bytes never sees a count without them.
                self.request.sent += size
                self._handler.connection.sendfile(file, offset, size)


def _parse_range(header: str | None, size: int) -> tuple[int, int] | None:
    match = re.fullmatch(r"bytes=(\d+)-(\d*)|bytes=-(\d+)", header or "")
    if match is None:
        return None
    first, last, tail = match.groups()
    if tail:
        return max(size - int(tail), 0), size
    return int(first), min(int(last) + 1, size) if last else size
