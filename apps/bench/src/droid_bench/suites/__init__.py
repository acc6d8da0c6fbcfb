"""A suite is a module here whose CASES is a tuple of functions, each from a Bench to the Rows it measured."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from droid_bench.rows import BenchError, Row

if TYPE_CHECKING:
    from droid_bench.bench import Bench

SUITES = (
    "stream",
    "memory",
    "untuned",
    "faults",
    "deploy",
    "analytics",
    "classes",
    "writing",
    "training",
)

Case = Callable[["Bench"], Iterable[Row]]


def select(names: Sequence[str]) -> dict[str, Case]:
    """The cases that `names` pick, each as SUITE or SUITE.CASE; all of them if there is no name."""
    chosen: dict[str, Case] = {}
    for name in names or SUITES:
        suite = name.partition(".")[0]
        if suite not in SUITES:
            raise BenchError(f"unknown suite {suite!r}; choose from: {', '.join(SUITES)}")
        cases = {f"{suite}.{case.__name__}": case for case in importlib.import_module(f"{__name__}.{suite}").CASES}
        if name != suite and name not in cases:
            raise BenchError(f"unknown case {name!r}; choose from: {', '.join(cases)}")
        chosen |= cases if name == suite else {name: cases[name]}
    return chosen
