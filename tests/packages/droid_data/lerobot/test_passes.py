import copy
import itertools
import sys
from types import SimpleNamespace

from droid_data.lerobot import passes as module
from droid_data.lerobot.passes import Passes


def interrupted(call, line, interruption):
    """Run `interruption` just before the call's nth line in passes.py, as another process might; or say it has none."""
    lines, previous = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == module.__file__ and next(lines) == line:
            interruption()
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(previous)
    return next(lines) > line


def test_a_restart_reaches_a_worker_however_it_interleaves_with_an_abandoned_pass(monkeypatch):
    def race(slow_is_interrupted, line):
        main = Passes()
        workers = [copy.copy(main), copy.copy(main)]

        def begin(number):
            monkeypatch.setattr(module, "get_worker_info", lambda: SimpleNamespace(id=number, seed=7 + number))
            return workers[number].begin(number)

        begin(0)
        slow, restart = lambda: begin(1), lambda: main.restart(5, 0, 1)
        call, interruption = (slow, restart) if slow_is_interrupted else (restart, slow)
        return interrupted(call, line, interruption) and [begin(number) for number in (0, 1, 0, 1)]

    for slow_is_interrupted in (True, False):
        outcomes = list(itertools.takewhile(bool, (race(slow_is_interrupted, line) for line in itertools.count())))
        assert len(outcomes) > 1
        assert outcomes == [[0, 0, 1, 1]] * len(outcomes)
