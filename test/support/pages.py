"""Reads the README and the pages under docs/."""

import re

from support.paths import REPO

README = REPO / "README.md"
PAGES = [README, *sorted((REPO / "docs").rglob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """The texts of the page's code blocks in that language."""
    return [text for _, tag, text in FENCED.findall(page.read_text()) if tag == language]


def block_with(page, words):
    """The one block of commands that has these words."""
    found = [block for block in blocks(page, "sh") if words in block]
    assert len(found) == 1, f"{page.name} has {len(found)} blocks with {words!r}"
    return found[0]


def prose(page):
    return FENCED.sub("", page.read_text())


def name_of(page):
    return str(page.relative_to(REPO))
