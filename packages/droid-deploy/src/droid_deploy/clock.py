"""Time, and where inference runs in it. The control loop is the same on either clock."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from droid_deploy.history import stack_windows
from droid_deploy.spec import Policy


class Pending(Protocol):
    """A chunk that has been asked for."""

    def done(self) -> bool: ...
    def result(self) -> np.ndarray: ...


class Clock(Protocol):
    def now(self) -> float: ...
    def wait_until(self, moment: float) -> None: ...
    def submit(self, policy: Policy, window: dict[str, Any]) -> Pending: ...
    def close(self) -> None: ...


class RealTime:
    """The wall clock, with inference on a thread beside the loop."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="inference")

    def now(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        time.sleep(max(moment - self.now(), 0))

    def submit(self, policy: Policy, window: dict[str, Any]) -> Pending:
        return self._worker.submit(lambda: policy.predict_batch(stack_windows([window]))[0])

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)


class Lockstep:
    """Time that moves only when the loop waits, so that a rollout is reproducible and as fast as the machine.

    `latency` gives the seconds that each inference is deemed to take. Loops that share this clock share their policy,
    and what they ask of it in one tick goes to it as one batch.
    """

    def __init__(self, latency: Callable[[], float] = lambda: 0.0) -> None:
        self._latency, self._now = latency, 0.0
        self._asked: list[_Promise] = []

    def now(self) -> float:
        return self._now

    def wait_until(self, moment: float) -> None:
        self._now = max(self._now, moment)

    def submit(self, policy: Policy, window: dict[str, Any]) -> Pending:
        self._asked.append(_Promise(self, policy, window, self._now + self._latency()))
        return self._asked[-1]

    def close(self) -> None:
        self._asked = []

    def _answer_all(self, policy: Policy) -> None:
        asked, self._asked = self._asked, []
        for promise, chunk in zip(asked, policy.predict_batch(stack_windows([p.window for p in asked])), strict=True):
            promise.chunk = chunk


class _Promise:
    def __init__(self, clock: Lockstep, policy: Policy, window: dict[str, Any], ready: float) -> None:
        self.clock, self.policy, self.window, self.ready = clock, policy, window, ready
        self.chunk = np.empty(0)

    def done(self) -> bool:
        return self.clock.now() >= self.ready - 1e-9

    def result(self) -> np.ndarray:
        if self in self.clock._asked:
            self.clock._answer_all(self.policy)
        return self.chunk
