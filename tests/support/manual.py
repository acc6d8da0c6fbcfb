"""The manual's pages, their code blocks, and the commands in those."""

import re
import shlex
from importlib.metadata import entry_points
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])


def page_name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """Pairs of a language and its code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(code):
    """The words of each of our commands in some shell code. An [optional flag] counts as given."""
    lines = re.findall(r"^\s*(?:uv run )?(droid-\w+.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(re.sub(r"\[(--[\w-]+)\]", r"\1", line), comments=True) for line in lines]


def call(program, *arguments):
    """A command's exit status, from this process."""
    (entry,) = entry_points(group="console_scripts", name=program)
    return entry.load()(list(arguments))
