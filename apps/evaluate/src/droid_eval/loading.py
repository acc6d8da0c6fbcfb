"""A run or a bundle, as a policy."""

from pathlib import Path
from typing import Any


def load(path: Path, device: str) -> Any:
    from droid_policy import load_policy

    return load_policy(path, device)
