"""Where an evaluation's files go, and its report."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from droid_data.commands.folders import claim_folder, numbered_folder

from droid_eval.cli import Arguments

REPORT, REPORT_VERSION = "report.json", 1


class Results:
    def __init__(self, arguments: Arguments, patterns: Sequence[str]) -> None:
        """`patterns` match the files beside the report. A taken --out is refused now, before the long part."""
        self._arguments = arguments
        self._given = arguments.out and claim_folder(arguments.out, (REPORT, *patterns), arguments.overwrite)

    @cached_property
    def folder(self) -> Path:
        """By default a new one, made only once there is something to put in it."""
        run = self._arguments.run.expanduser()
        return self._given or numbered_folder(run if run.is_dir() else run.parent, "eval")

    def report(self, figures: dict[str, Any], show: Callable[[dict[str, Any]], None], **file_only: Any) -> None:
        report = {"version": REPORT_VERSION, "run": str(self._arguments.run), "out": str(self.folder), **figures}
        (self.folder / REPORT).write_text(json.dumps(report | file_only, indent=1), encoding="utf-8")
        if self._arguments.json:
            print(json.dumps(report))
        else:
            show(report)
