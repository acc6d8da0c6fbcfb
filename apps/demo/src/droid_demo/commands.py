"""Running the project's own commands, as a user would type them."""

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class DemoError(Exception):
    """A step could not be done."""


@dataclass(frozen=True)
class Step:
    title: str
    command: str
    seconds: float


@dataclass
class Terminal:
    folder: Path
    environment: Mapping[str, str]
    steps: list[Step] = field(default_factory=list)

    def run(self, title: str, name: str, *arguments: object) -> Any:
        """Show the command, let its progress through, and return its JSON report."""
        words = [str(each) for each in arguments]
        typed = shlex.join([name, *words])
        print(f"\n{len(self.steps) + 1}. {title}\n$ {typed}", file=sys.stderr)
        # Beside this Python, so that it works where the environment is not activated.
        program, started = shutil.which(name, path=sysconfig.get_path("scripts")) or name, time.monotonic()
        done = subprocess.run(
            [program, *words, "--json"], cwd=self.folder, env=self.environment, stdout=subprocess.PIPE
        )
        if done.returncode:
            raise DemoError(f"{name} failed, for the reason above; what was made so far is in {self.folder}")
        self.steps.append(Step(title, typed, time.monotonic() - started))
        return json.loads(done.stdout)
