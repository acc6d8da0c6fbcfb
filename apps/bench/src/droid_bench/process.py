"""Run a probe in a fresh process, and watch its memory from outside."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psutil

from droid_bench.probes import STARTED
from droid_bench.rows import BenchError, OutOfTimeError

Figures = dict[str, Any]
Probe = Callable[..., Figures]
_WATCH_EVERY_S = 0.25
_LOG_LINES = 40


def run_probe(
    python: str | Path, probe: Probe, arguments: Mapping[str, Any], environment: Mapping[str, str], limit_s: float
) -> Figures:
    """The probe's figures, plus `peak_gb` and `usage`: resident GB, threads and open files as time went by."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        result = Path(folder, "result.json")
        command = [str(python), "-P", str(Path(__file__).with_name("launch.py")), probe.__module__, probe.__name__]
        command += [json.dumps(arguments, default=os.fspath), str(result)]
        environment = {**environment, STARTED: str(time.time())}
        # Elsewhere, since a folder that is named as a SOURCE's owner would be taken for it.
        process = psutil.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        usage = _watch(process, limit_s)
        if not result.exists():
            output = Path(log.name).read_text(errors="replace").strip().splitlines()
            late = len(usage) * _WATCH_EVERY_S >= limit_s
            kind, fate = (OutOfTimeError, f"was stopped after {limit_s:g} s") if late else (BenchError, "failed")
            raise kind("\n".join([f"{probe.__module__}.{probe.__name__} {fate}", *output[-_LOG_LINES:]]))
        peak = max((gigabytes for gigabytes, _, _ in usage), default=0.0)
        return {"peak_gb": peak, "usage": usage} | json.loads(result.read_text())


def _watch(process: psutil.Popen, limit_s: float) -> list[tuple[float, int, int]]:
    usage: list[tuple[float, int, int]] = []
    family = {process}
    try:
        while process.poll() is None and len(usage) * _WATCH_EVERY_S < limit_s:
            with contextlib.suppress(psutil.Error):
                alive = [process, *process.children(recursive=True)]
                family.update(alive)
                resident = sum(member.memory_info().rss for member in alive)
                usage.append((resident / 1e9, process.num_threads(), process.num_fds()))
            time.sleep(_WATCH_EVERY_S)
    finally:
        # Loader workers outlive their parent for a while, and would take cores from the next measurement.
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.wait()
    return usage
