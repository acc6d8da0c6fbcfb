"""A bounded in-memory cache that threads share, and that survives forking and pickling."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Keeps the most recently used values up to `capacity`, in the unit of `weigh` (default: one each)."""

    def __init__(self, capacity: float, weigh: Callable[[Value], int] | None = None) -> None:
        self.capacity, self._weigh = capacity, weigh
        self._values: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._total = 0
        self._make_locks()
        _MEMOS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.capacity, self._weigh)

    def _make_locks(self) -> None:
        self._lock = threading.Lock()
        self._makers: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()

    def peek(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def put(self, key: Hashable, value: Value) -> None:
        weight = self._weigh(value) if self._weigh else 1
        with self._lock:
            self._total += weight - self._values.pop(key, (None, 0))[1]
            self._values[key] = value, weight
            while self._total > self.capacity and len(self._values) > 1:
                self._total -= self._values.popitem(last=False)[1][1]

    def making(self, key: Hashable) -> Any:
        """The lock to hold while making the value for `key`, so that no two threads fetch the same thing."""
        with self._lock:
            return self._makers.setdefault(key, threading.RLock())

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.peek(key)) is not None:
            return value
        with self.making(key):
            if (value := self.peek(key)) is None:
                self.put(key, value := make())
            return value


_MEMOS: weakref.WeakSet[Memo[Any]] = weakref.WeakSet()


def _release_locks_in_child() -> None:
    # The threads that held them do not exist after a fork.
    for memo in _MEMOS:
        memo._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_locks_in_child)
