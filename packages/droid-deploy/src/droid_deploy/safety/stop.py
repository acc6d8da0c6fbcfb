"""The one way to the robot's motors, and everything that closes it."""

import signal
import threading
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from droid_deploy.errors import SafetyError
from droid_deploy.robot import TASK, Observation, Robot

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Gate:
    """A robot that receives no command in a dry run, and none but a hold once it has been stopped."""

    def __init__(self, robot: Robot, moving: bool, task: str | None) -> None:
        self._robot, self._moving, self._task = robot, moving, task
        self.action_spec = robot.action_spec
        self._last: np.ndarray | None = None
        self._beat = threading.Event()
        self._tripped: str | None = None
        self._closed = False

    def observe(self) -> Observation:
        observation: Any = self._robot.observe()
        return ChainMap({TASK: self._task}, observation) if self._task else observation

    def act(self, action: np.ndarray) -> None:
        if self._tripped:
            raise SafetyError(self._tripped)
        if self._moving:
            self._last = action.copy()
            self._robot.act(action.copy())
        self._beat.set()

    def stop(self) -> None:
        self._closed = True
        self._beat.set()
        if not self._moving:
            return
        try:
            if self._last is not None and not self._tripped:
                self._robot.act(self.action_spec.holding(self._last))
        finally:
            self._robot.stop()

    def start_watchdog(self, patience: float) -> None:
        """From another thread, since a loop that hangs in a driver cannot notice that itself."""

        def watch() -> None:
            while self._beat.wait(patience):
                self._beat.clear()
                if self._closed:
                    return
            self._tripped = f"the watchdog stopped the robot: the control loop hung for over {patience:.2g} s"
            if self._moving:
                self._robot.stop()

        threading.Thread(target=watch, name="watchdog", daemon=True).start()


@contextmanager
def stopping(gate: Gate) -> Iterator[None]:
    """Stops the robot however the block ends. A signal ends it, and a second signal cannot cut the stop short."""
    leaving = False

    def leave(number: int, _frame: Any) -> None:
        nonlocal leaving
        if not leaving:
            leaving = True
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, leave) for number in _SIGNALS if on_main_thread}
    try:
        try:
            yield
        finally:
            leaving = True
    finally:
        try:
            gate.stop()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
