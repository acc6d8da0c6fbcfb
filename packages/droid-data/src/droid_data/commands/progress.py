"""A progress bar on stderr for work that goes through named stages. It needs the `commands` extra."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 10


@contextmanager
def staged_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of the stage, the amount done and the total. Into a log it writes a line now and then."""
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("opening", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)


@contextmanager
def counted_progress(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """The same for one stage. The function takes the amount done since its last call."""
    with staged_progress() as progress:
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            progress(stage, done := done + amount, total)

        yield advance


class _Log:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._last > _LOG_SECONDS:
            self._last = time.monotonic()
            print(f"{stage}: {done:,} of {total:,}", file=sys.stderr)
