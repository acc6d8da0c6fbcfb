"""Threads that stop at once when told to, even from inside a retry wait or a stalled socket."""

import atexit
import functools
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_SPELL_S = 0.1
_STOP_WAIT_S = 2.0  # name lookups, connects and other libraries' reads cannot be interrupted
_thread = threading.local()


class Scope:
    """A cancellation signal shared by some threads."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.aborts: set[Callable[[], None]] = set()

    def enter(self) -> None:
        """Make the calling thread obey this scope."""
        _thread.scope = self

    def cancel(self) -> None:
        self.cancelled.set()
        for abort in self.aborts.copy():
            abort()


def _scope() -> Scope:
    if not hasattr(_thread, "scope"):
        Scope().enter()
    return _thread.scope


def check_cancelled() -> None:
    if _scope().cancelled.is_set():
        raise CancelledError


def sleep(seconds: float) -> None:
    if _scope().cancelled.wait(seconds):
        raise CancelledError


@contextmanager
def interruptible(abort: Callable[[], None]) -> Iterator[None]:
    """Run a blocking step; `abort` is called from another thread to unblock it."""
    scope = _scope()
    scope.aborts.add(abort)
    try:
        check_cancelled()
        yield
    finally:
        scope.aborts.discard(abort)


class Workers:
    """Threads that abandon their work when the `with` block ends or the thread that made them is cancelled.

    The standard pool will not do: at exit it waits for its threads, and a paused stream's never finish.
    """

    def __init__(self, threads: int) -> None:
        self._scope, self._parent, self._process = Scope(), _scope(), os.getpid()
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._limit, self._idle = threads, threading.Semaphore(0)
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> "Workers":
        _OPEN.add(self)
        self._parent.aborts.add(self._scope.cancel)
        if self._parent.cancelled.is_set():
            self._scope.cancel()
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() != self._process:
            return  # a forked copy: cancelling would cut the parent's sockets
        self._scope.cancel()
        self._jobs.put(None)
        deadline = time.monotonic() + _STOP_WAIT_S
        for thread in self._threads.copy():
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))
        self._parent.aborts.discard(self._scope.cancel)
        _OPEN.discard(self)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((future, functools.partial(function, *arguments)))
        if len(self._threads) < self._limit and not self._idle.acquire(blocking=False):
            thread = threading.Thread(target=self._serve, name="droid-data", daemon=True)
            self._threads.append(thread)  # first, since Ctrl-C can land inside start()
            thread.start()
        return future

    def _serve(self) -> None:
        self._scope.enter()
        while self._run(self._jobs.get()):
            self._idle.release()
        self._jobs.put(None)  # for the next thread

    @staticmethod
    def _run(job: tuple[Future[Any], Callable[[], Any]] | None) -> bool:
        if job is None:
            return False
        future, function = job
        try:
            check_cancelled()
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        return True


_OPEN: set[Workers] = set()


@atexit.register
def _stop_all() -> None:
    # A thread that is inside FFmpeg while the interpreter shuts down would crash it.
    for workers in _OPEN.copy():
        workers.__exit__()


def _take(queue: SimpleQueue[Result]) -> Result:
    """Wait in short spells: a Ctrl-C that lands just as a thread blocks is not seen until it wakes."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=_SPELL_S)


def _result(future: Future[Result]) -> Result:
    done: SimpleQueue[Future[Result]] = SimpleQueue()
    future.add_done_callback(done.put)
    return _take(done).result()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    items = list(items)
    if min(len(items), threads) <= 1:
        return [function(item) for item in items]
    with Workers(threads) as workers:
        return [_result(future) for future in [workers.submit(function, item) for item in items]]


def prefetch_map(function: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """Like `map`, with up to `ahead` later results being worked on meanwhile."""
    with Workers(ahead) as workers:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(workers.submit(function, item))
            if len(pending) > ahead:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_background(items: Generator[Item, None, None], ahead: int) -> Generator[Item, None, None]:
    """Run a generator on a thread of its own, at most `ahead` items before the caller. Closing this stops it."""
    room = threading.Semaphore(ahead)
    ready: SimpleQueue[list[Item]] = SimpleQueue()

    def produce() -> None:
        try:
            with closing(items), interruptible(room.release):
                while room.acquire():
                    check_cancelled()
                    if not (found := list(itertools.islice(items, 1))):
                        return
                    ready.put(found)
        finally:
            ready.put([])

    with Workers(1) as workers:
        producer = workers.submit(produce)
        while found := _take(ready):
            room.release()
            yield found.pop()
        producer.result()
