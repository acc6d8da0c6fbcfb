"""The stand-in Hub: its repositories, its conditions and its log."""

import dataclasses
import functools
import hmac
import json
import random
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from droid_data.testing import read_routes, upload_routes
from droid_data.testing.conditions import Conditions, Link
from droid_data.testing.exchange import Exchange, Refusal, Route
from droid_data.testing.repo import Repo
from droid_data.testing.server import LoopbackServer
from droid_data.testing.traffic import Request, Traffic

ROUTES: tuple[Route, ...] = (*read_routes.ROUTES, *upload_routes.ROUTES)


class StandInHub:
    """Serves folders as the Hub serves datasets and buckets. Set HF_ENDPOINT to `endpoint`.

    `root/<owner>/<name>` is a public dataset, and `add` serves a folder from anywhere. Large files redirect to a second
    host with an expiring signature, as the Hub redirects to its CDN. Other keywords are fields of Conditions.
    """

    token = "hf_standInOwnerToken"
    """Opens every private and gated repository. Any other token is a stranger's."""

    def __init__(
        self, root: str | Path | None = None, *, port: int = 0, static: bool = False, **conditions: Any
    ) -> None:
        self.root = None if root is None else Path(root)
        self.conditions = Conditions(**conditions)
        self.link = Link()
        self.log: list[Request] = []
        self._port, self._static = port, static
        self._repos: dict[tuple[str, str], Repo] = {}
        self._attempts: Counter[tuple[object, ...]] = Counter()
        self._down_until = 0.0
        self._key = secrets.token_bytes(16)
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._hub = LoopbackServer(functools.partial(self._answer, "hub"), self._port)
        self._cdn = LoopbackServer(functools.partial(self._answer, "cdn"))
        self.endpoint = f"http://127.0.0.1:{self._hub.server_port}"
        self.cdn_endpoint = f"http://localhost:{self._cdn.server_port}"
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._hub.stop()
        self._cdn.stop()

    def add(
        self, name: str, folder: str | Path, *, private: bool = False, gated: bool = False, tags: Iterable[str] = ()
    ) -> str:
        """Serve a folder as the dataset `owner/name`; returns its SOURCE."""
        self._repos["datasets", name] = Repo(Path(folder), private, gated, list(tags), static=self._static)
        return name

    def add_bucket(self, name: str, folder: str | Path, *, private: bool = False) -> str:
        """Serve a folder as the bucket `owner/name`; returns its SOURCE."""
        self._repos["buckets", name] = Repo(Path(folder), private)
        return f"hf://buckets/{name}"

    def repo(self, name: str, space: str = "datasets") -> Repo | None:
        unseen = (space, name) not in self._repos and space == "datasets" and ".." not in name
        if unseen and self.root is not None and (self.root / name).is_dir():
            self.add(name, self.root / name)
        return self._repos.get((space, name))

    def set(self, **conditions: Any) -> None:
        """Change fields of Conditions for the requests to come."""
        self.conditions = dataclasses.replace(self.conditions, **conditions)

    def outage(self, seconds: float) -> None:
        """Hang up on every request from now until `seconds` have passed."""
        self._down_until = time.monotonic() + seconds

    @property
    def traffic(self) -> Traffic:
        return Traffic.of(self.log)

    def reset(self) -> None:
        """Empty the log, and so the counts."""
        self.log = []

    def pause(self, seconds: float) -> None:
        if seconds > 0:
            self._stopping.wait(seconds)

    def sign(self, *parts: str) -> str:
        return hmac.new(self._key, "\n".join(parts).encode(), "sha1").hexdigest()

    def _answer(self, host: str, handler: BaseHTTPRequestHandler) -> None:
        exchange = Exchange(self, host, handler)
        if exchange.request.path == "/_control":
            return self._control(exchange)
        self.log.append(exchange.request)
        if exchange.conditions.down or time.monotonic() < self._down_until:
            exchange.request.fault = "down"
            return exchange.hang_up()
        self.pause(exchange.conditions.latency_s)
        try:
            self._route(exchange)
        except Refusal as refusal:
            exchange.reply(refusal.status, {"error": refusal.message}, refusal.headers)

    def _route(self, exchange: Exchange) -> None:
        request = exchange.request
        for route in ROUTES:
            fits = route.host == request.host and request.method in route.methods.split()
            if fits and (match := re.fullmatch(route.pattern, request.path)):
                break
        else:
            raise Refusal(404, "The stand-in Hub has no such route")
        request.kind = route.kind
        request.fault = self._draw_fault(request, exchange.conditions)
        if request.fault == "429":
            quota, wait = "resolvers" if route.kind == "resolver" else "api", exchange.conditions.reset_s
            exchange.reply(429, headers={"RateLimit": f'"{quota}";r=0;t={wait}'})
        elif request.fault == "503":
            exchange.reply(503)
        else:
            route.answer(exchange, **{name: unquote(text) for name, text in match.groupdict().items() if text})

    def _draw_fault(self, request: Request, conditions: Conditions) -> str | None:
        """The draw depends on the request and how often it was made, so thread timing does not change who fails."""
        if not conditions.fault_rate:
            return None
        possible = {"503"} if request.host == "cdn" else {"429", "503"}
        if request.method == "GET" and (request.host == "cdn" or request.path.startswith("/api/resolve-cache/")):
            possible |= {"cut", "stall"}
        faults = [fault for fault in conditions.faults if fault in possible]
        key = (request.method, re.sub("[0-9a-f]{40}", "", request.path), request.range)
        with self._lock:
            self._attempts[key] += 1
            draw = random.Random(f"{conditions.seed}{key}{self._attempts[key]}")
        return draw.choice(faults) if faults and draw.random() < conditions.fault_rate else None

    def _control(self, exchange: Exchange) -> None:
        """For a client in another process: reports the traffic, then applies the order in the body, if any."""
        order = json.loads(exchange.body or "{}")
        traffic = self.traffic
        self.set(**order.get("set", {}))
        if "outage" in order:
            self.outage(order["outage"])
        if order.get("reset"):
            self.reset()
        exchange.reply(200, dataclasses.asdict(traffic))
