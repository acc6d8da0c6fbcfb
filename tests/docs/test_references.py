"""The manual's commands and flags exist, and its links lead somewhere."""

import contextlib
import functools
import io
import re

import pytest
from support.manual import PAGES, blocks, call, commands, page_name

each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


@functools.cache
def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit) as exit:
        call(*command, "--help")
    assert exit.value.code == 0
    return text.getvalue()


@each_page
def test_commands_and_flags_exist(page):
    for words in commands("".join(code for language, code in blocks(page) if language in ("sh", "bash"))):
        command = words[: 2 if words[0] in ("droid-dataset", "droid-robot", "droid-sim") else 1]
        known = re.findall(r"--[\w-]+", help_of(*command))
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= set(known), words


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
