"""The reference names all that exists, and nothing else."""

import re

import pytest

from support import pages
from support.commands import make
from support.paths import REPO

REFERENCE = REPO / "docs/reference"
SOURCE = "\n".join(
    file.read_text() for folder in ("src", "include") for file in (REPO / folder).rglob("*.[ch]"))
METRICS = set(re.findall(r'\.name = "(kubefpga_\w+)"', SOURCE))


def first_column(page, heading=""):
    """The names that start the rows of a section's tables."""
    sections = re.split(r"^## ", (REFERENCE / page).read_text(), flags=re.MULTILINE)
    text = "".join(section for section in sections if section.startswith(heading))
    return set(re.findall(r"^\|`([^`<]+)", text, re.MULTILINE))


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    make("reference", f"REFERENCE_DIR={folder}")
    return folder


@pytest.mark.parametrize("page", ["cli.md", "resources.md", "values.md", "metrics.md"])
def test_the_generated_page_is_current(generated, page):
    assert (REFERENCE / page).read_text() == (generated / page).read_text(), "run `make reference`"


def test_the_generator_finds_every_metric():
    assert first_column("metrics.md") == METRICS


def test_the_generator_finds_every_verb_and_flag():
    page = (REFERENCE / "cli.md").read_text()
    cli = "".join(file.read_text() for file in REPO.glob("src/cli/*.[ch]"))
    verbs = re.findall(r'struct verb \w+ = \{\s+\.name = "(.+)"', cli)
    assert sorted(re.findall(r"^### (.+)", page, re.MULTILINE)) == sorted(verbs)
    flags = set(re.findall(r'\.name = "([\w-]+)"', cli)) - set(verbs) - {"help"}
    assert set(re.findall(r"^\|`(?:-., )?--([\w-]+)", page, re.MULTILINE)) - set(verbs) == flags


def test_every_label_annotation_and_taint_is_listed():
    keys = set(re.findall(r'"((?:\w+\.)?kubefpga\.io/(?!v1)[\w-]*)"', SOURCE))
    keys |= set(re.findall(r'#define \w*ANNOTATION\w* "(.+)"', SOURCE))
    keys.discard("kubefpga.io/")  # what they all have in common
    assert first_column("names.md", "Labels") == keys, "edit docs/reference/names.md"


def test_every_event_is_listed():
    reasons = set(re.findall(r'KUBE_EVENT_\w+,\s+"([A-Z]\w+)"', SOURCE))
    assert first_column("names.md", "Events") == reasons, "edit docs/reference/names.md"


@pytest.mark.parametrize("page", pages.PAGES, ids=pages.name_of)
def test_the_metrics_that_a_page_names_exist(page):
    named = re.findall(r"`(kubefpga_\w+?)(?:_bucket|_sum|_count)?[{`]", pages.prose(page))
    assert set(named) <= METRICS
