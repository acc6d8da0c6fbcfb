"""HTTP requests that are checked, retried through outages, and abandoned at once when cancelled."""

import contextlib
import functools
import logging
import os
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from huggingface_hub.utils import httpx

from droid_data import workers
from droid_data.errors import AccessError

Result = TypeVar("Result")
log = logging.getLogger("droid_data")

PATIENCE_S = 360.0
"""How long one request is retried: more than the Hub's five-minute quota window."""
STALL_S = 15.0
_MAX_IDLE_CONNECTIONS = 64
_NOTICE_EVERY_S = 10.0


class TransientError(Exception):
    """A failure that may pass. The message never holds a URL, which could carry a signature."""

    def __init__(self, cause: str, wait_s: float | None = None) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


def raise_if_transient(response: Any) -> None:
    if response.status_code == 429:
        reset = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        seconds = reset[1] if reset else response.headers.get("Retry-After", "")
        raise TransientError("the request quota is spent", float(seconds) if seconds.isdecimal() else None)
    if response.status_code == 408 or response.status_code >= 500:
        raise TransientError(f"HTTP {response.status_code}")


def with_retries(attempt: Callable[[], Result], what: str, patience_s: float | None = None) -> Result:
    started, backoff = time.monotonic(), 0.05
    patience_s = PATIENCE_S if patience_s is None else patience_s
    while True:
        try:
            return attempt()
        except TransientError as error:
            cause, advertised = str(error), error.wait_s
        except httpx.RequestError as error:
            cause, advertised = f"{type(error).__name__}: {error}", None
        workers.check_cancelled()
        waited = time.monotonic() - started
        if waited > (patience_s if advertised is None else max(patience_s, PATIENCE_S)):
            raise AccessError(f"gave up on {what} after {waited:.0f} s: {cause}")
        wait = min(advertised or 0, PATIENCE_S) + backoff * random.uniform(0.5, 1.5)
        if waited + wait > 3:
            _notice(f"{cause}; trying {what} again in {wait:.0f} s")
        workers.sleep(wait)
        backoff = min(backoff * 2, 4.0)


_next_notice = 0.0


def _notice(message: str) -> None:
    # Dozens of threads meet the same outage.
    global _next_notice
    if time.monotonic() > _next_notice:
        _next_notice = time.monotonic() + _NOTICE_EVERY_S
        log.warning(message)


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


_thread = threading.local()
# The client logs each URL and each redirect, and a signed URL is a credential.
for _name in (httpx.__name__, httpx.__name__.replace("httpx", "httpcore") + ".http11"):
    logging.getLogger(_name).addFilter(lambda _: not getattr(_thread, "requesting", False))


class _Connection:
    """A client that one thread uses at a time, and that knows its sockets so that another can cut them."""

    def __init__(self) -> None:
        self.client = httpx.Client(verify=_tls(), timeout=STALL_S, headers={"Accept-Encoding": "identity"})
        self._sockets: list[socket.socket] = []

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            opened = details["return_value"].get_extra_info("socket")
            self._sockets = [each for each in self._sockets if each.fileno() >= 0] + [opened]
            workers.check_cancelled()

    def cut(self) -> None:
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


_idle: list[_Connection] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@contextlib.contextmanager
def request(method: str, url: str, headers: Mapping[str, str]) -> Iterator[Any]:
    """One request, with no redirect followed and the body not yet read."""
    try:
        connection = _idle.pop()
    except IndexError:
        connection = _Connection()
    _thread.requesting = True
    try:
        sent = connection.client.stream(method, url, headers=headers, extensions={"trace": connection.trace})
        with workers.interruptible(connection.cut), sent as response:
            raise_if_transient(response)
            yield response
            if method == "HEAD" or response.is_redirect:
                response.read()  # an unread reply would cost the connection
    finally:
        _thread.requesting = False
        if len(_idle) < _MAX_IDLE_CONNECTIONS:
            _idle.append(connection)
        else:
            connection.client.close()


def range_header(start: int, stop: int | None) -> dict[str, str]:
    if start == 0 and stop is None:
        return {}
    return {"Range": f"bytes={start}" if start < 0 else f"bytes={start}-{'' if stop is None else stop - 1}"}


def read_range(response: Any, start: int, stop: int | None) -> tuple[bytes, int]:
    """Bytes `[start:stop]` of a file and its size, from a reply that holds that range or more."""
    if response.status_code == 416:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        return b"", int(total) if total.isdecimal() else 0
    if response.status_code == 206:
        stated = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
        if stated is None:
            raise TransientError("a partial reply without a Content-Range")
        position, end, size = int(stated[1]), int(stated[2]) + 1, int(stated[3])
    elif "Content-Length" in response.headers and "Content-Encoding" not in response.headers:
        position, end, size = 0, *[int(response.headers["Content-Length"])] * 2
    else:
        whole = response.read()
        return whole[start:stop], len(whole)
    start, stop, _ = slice(start, stop).indices(size)
    if position > start or end < stop:
        raise TransientError("a reply with the wrong range")
    pieces = []
    for piece in response.iter_raw():
        pieces.append(piece[max(start - position, 0) : max(stop - position, 0)])
        position += len(piece)
        if stop <= position < end:
            break  # the server ignored Range; leave the rest of the file unread
    if position < stop:
        raise TransientError("a reply that ended early")
    return b"".join(pieces), size
