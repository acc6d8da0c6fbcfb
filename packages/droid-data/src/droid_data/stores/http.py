"""HTTP requests that are checked, retried through outages, and abandoned at once when cancelled.

They go through urllib3: the Hub's own client holds the interpreter lock far longer a request, which stalls decoders.
"""

import contextlib
import functools
import logging
import os
import random
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse as Response

from droid_data import workers
from droid_data.errors import AccessError

Result = TypeVar("Result")
log = logging.getLogger("droid_data")

PATIENCE_S = 360.0
"""How long one request is retried: more than the Hub's five-minute quota window."""
STALL_S = 15.0
_MAX_IDLE_CONNECTIONS = 64
_NOTICE_EVERY_S = 10.0
_SKIPPED_AT_ONCE = 2**20


class TransientError(Exception):
    """A failure that may pass. The message never holds a URL, which could carry a signature."""

    def __init__(self, cause: str, wait_s: float | None = None) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


def raise_if_transient(response: Response) -> None:
    if response.status == 429:
        reset = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        seconds = reset[1] if reset else response.headers.get("Retry-After", "")
        raise TransientError("the request quota is spent", float(seconds) if seconds.isdecimal() else None)
    if response.status == 408 or response.status >= 500:
        raise TransientError(f"HTTP {response.status}")


def with_retries(attempt: Callable[[], Result], what: str, patience_s: float | None = None) -> Result:
    started, backoff = time.monotonic(), 0.05
    patience_s = PATIENCE_S if patience_s is None else patience_s
    while True:
        try:
            return attempt()
        except TransientError as error:
            cause, advertised = str(error), error.wait_s
        except urllib3.exceptions.HTTPError as error:
            cause, advertised = f"the connection failed ({type(error).__name__})", None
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


_thread = threading.local()
"""While a thread is in one of our requests, `sockets` holds those that it may be waiting on."""

# urllib3 logs each URL, and a signed URL is a credential.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(lambda _: not hasattr(_thread, "sockets"))


def _cuttable(pool: Any) -> type:
    class Connection(pool.ConnectionCls):
        def getresponse(self) -> Response:
            _thread.sockets.append(self.sock)
            workers.check_cancelled()
            return super().getresponse()

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


@functools.cache
def _manager(scheme: str, host: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _MAX_IDLE_CONNECTIONS, "retries": False}
    if scheme == "https":
        from huggingface_hub.utils import httpx

        options["ssl_context"] = httpx.create_ssl_context()  # so that it trusts what the Hub's client trusts
    manager = urllib3.PoolManager(**options)
    if (address := getproxies().get(scheme) or getproxies().get("all")) and not proxy_bypass(host):
        proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
        manager = urllib3.ProxyManager(proxy.url, proxy_headers=login, **options)
    manager.pool_classes_by_scheme = {name: _cuttable(pool) for name, pool in manager.pool_classes_by_scheme.items()}
    return manager


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_manager.cache_clear)


@contextlib.contextmanager
def request(method: str, url: str, headers: Mapping[str, str]) -> Iterator[Response]:
    """One request, with no redirect followed and the body not yet read. It asks for identity encoding."""
    sockets: list[socket.socket] = []

    def cut() -> None:
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    manager, _thread.sockets = _manager(*urlsplit(url)[:2]), sockets
    try:
        with workers.interruptible(cut):
            response = manager.urlopen(method, url, False, headers=headers, preload_content=False, timeout=STALL_S)
            try:
                raise_if_transient(response)
                yield response
                if method == "HEAD" or response.get_redirect_location():
                    response.drain_conn()
            finally:
                # A reply that was read to its end has given its connection back already; any other is cut off.
                response.close()
                response.release_conn()
    finally:
        del _thread.sockets


def range_header(start: int, stop: int | None) -> dict[str, str]:
    if start == 0 and stop is None:
        return {}
    return {"Range": f"bytes={start}" if start < 0 else f"bytes={start}-{'' if stop is None else stop - 1}"}


def read_range(response: Response, start: int, stop: int | None) -> tuple[bytes, int]:
    """Bytes `[start:stop]` of a file and its size, from a reply that holds that range or more."""
    if response.status == 416:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        return b"", int(total) if total.isdecimal() else 0
    if response.status == 206:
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
    while position < start and (skipped := response.read(min(start - position, _SKIPPED_AT_ONCE))):
        position += len(skipped)  # the server ignored Range
    data = response.read(max(stop - start, 0))
    if len(data) < stop - start:
        raise TransientError("a reply that ended early")
    return data, size
