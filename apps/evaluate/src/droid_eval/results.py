"""Where an evaluation's files go."""

import itertools
from collections.abc import Sequence
from pathlib import Path


def claim(out: Path, results: Sequence[str], overwrite: bool) -> Path:
    from droid_analytics.report import claim_folder  # brings matplotlib, which a closed loop can do without

    return claim_folder(out, results, overwrite)


def new_folder(run: Path) -> Path:
    """eval-1, eval-2 and so on, so that no evaluation replaces another."""
    for number in itertools.count(1):
        folder = (run if run.is_dir() else run.parent) / f"eval-{number}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
