"""NAME=VALUE pairs, as commands take them for an environment or a robot."""

import ast
from collections.abc import Sequence
from typing import Any

from droid_deploy.errors import DeployError

_WORDS = {"true": True, "false": False, "null": None, "none": None}


def parse_pairs(flag: str, pairs: Sequence[str]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    for pair, (name, equals, _) in zip(pairs, parts, strict=True):
        if not name or not equals:
            raise DeployError(f"{flag} takes NAME=VALUE pairs, not {pair!r}")
    return {name: value for name, _, value in parts}


def parse_values(flag: str, pairs: Sequence[str]) -> dict[str, Any]:
    """A value is a Python literal, true or false, or else text."""
    return {name: _value(text) for name, text in parse_pairs(flag, pairs).items()}


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
