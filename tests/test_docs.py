"""The manual's examples run, its commands and flags exist, and its links lead somewhere."""

import contextlib
import functools
import io
import re
import shlex
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from droid_data import open_dataset
from support import WRIST

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])
# Examples on the other pages are sketches around the reader's own robot or runs.
RUNNABLE = ["analytics", "coming-from-lerobot", "recording", "simulation", "streaming", "training"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [code for language, code in found if language in languages]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", RUNNABLE)
def test_examples_run(name, served, painted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my-dataset").symlink_to(painted.path)
    episode = open_dataset(painted.path).episode(0)
    observation = {key: episode[key][:2] for key in episode.dataset.profile.states}
    names = {"observation": observation | {WRIST: episode.frames(WRIST, [1])}}
    examples = blocks(ROOT / f"docs/{name}.md", "python")
    assert examples
    for code in examples:
        exec(code.replace("TrainConfig(", "TrainConfig(steps=2, "), names)


@functools.cache
def help_of(program, *subcommand):
    (entry,) = entry_points(group="console_scripts", name=program)
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit) as exit:
        entry.load()([*subcommand, "--help"])
    assert exit.value.code == 0
    return text.getvalue()


@each_page
def test_commands_and_flags_exist(page):
    for line in "".join(blocks(page, "sh", "bash")).replace("\\\n", " ").splitlines():
        if match := re.match(r"\s*(?:uv run )?(droid-\w+)(.*)", line):
            words = shlex.split(match[2], comments=True)
            subcommand = words[:1] if match[1] in ("droid-dataset", "droid-robot", "droid-sim") else []
            known = re.findall(r"--[\w-]+", help_of(match[1], *subcommand))
            assert set(re.findall(r"--[\w-]+", " ".join(words))) <= set(known), line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
