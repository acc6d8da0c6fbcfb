"""How well the stand-in Hub and the network behave."""

import math
import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Conditions:
    """The defaults are a perfect server on a perfect link. Rates are in MB/s."""

    latency_s: float = 0.0
    connection_mbps: float = math.inf
    total_mbps: float = math.inf
    fault_rate: float = 0.0
    """The share of requests that meet one of `faults`."""
    faults: tuple[str, ...] = ("429", "503", "cut")
    """Also "stall". The CDN sends no 429, and only a file's body can be cut or stall, half way."""
    seed: int = 0
    reset_s: int = 1
    """The wait that a 429 advertises."""
    stall_s: float = 3600.0
    url_lifetime_s: float = 3600.0
    ignore_range: bool = False
    down: bool = False
    """Hang up on every request."""


class Link:
    """One wire that all connections share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def delay(self, size: int, conditions: Conditions) -> float:
        """Book the wire for `size` bytes; returns the seconds until they have passed."""
        now = time.monotonic()
        with self._lock:
            self._free_at = max(self._free_at, now) + size / (conditions.total_mbps * 1e6)
            return max(self._free_at - now, size / (conditions.connection_mbps * 1e6))
