"""What every verb has in common: help, examples, flags and exit statuses."""

import re
import shlex
import subprocess

import pytest

from support import binary
from support.manifests import EXAMPLE_MAPPINGS
from support.paths import BINARY

VERBS = re.findall(r"^  ([a-z_]+(?: [a-z]+)?)  +[A-Z]", binary.run("--help").stdout, re.MULTILINE)


def test_the_overview_lists_the_verbs(kubefpga):
    overview = kubefpga("--help").stdout
    assert {"mutate", "version"} <= set(VERBS)
    assert len(VERBS) == len(re.findall(r"^  (?!kubefpga )\S", overview, re.MULTILINE))
    for spelling in ("help", "-h", "-help"):
        assert kubefpga(spelling).stdout == overview


@pytest.mark.parametrize("args", [[], ["nonsense"], ["bitstream"], ["bitstream", "nonsense"]])
def test_no_verb_is_wrong_usage(kubefpga, args):
    result = kubefpga(*args, status=2)
    assert result.stdout == "" and "Usage:" in result.stderr


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_examples_that_use_real_flags(kubefpga, verb):
    result = kubefpga(*verb.split(), "--help")
    assert result.stderr == "" and "\033" not in result.stdout
    usage, examples = result.stdout.split("\nExample:\n")
    assert examples.startswith(f"  kubefpga {verb}")
    for example in examples.splitlines():
        for flag in (word for word in shlex.split(example.split("|")[0]) if re.match("-.", word)):
            assert re.search(rf"[ -]{flag.split('=')[0]}[ ,]", usage), f"{flag} in {example}"
    assert kubefpga(*verb.split(), "-h").stdout == result.stdout


@pytest.mark.parametrize("verb", VERBS)
def test_an_unknown_flag_is_wrong_usage(kubefpga, verb):
    result = kubefpga(*verb.split(), "--no-such-flag", status=2)
    assert result.stdout == ""
    assert "--no-such-flag" in result.stderr and f"{verb} --help" in result.stderr


@pytest.mark.parametrize("verb", VERBS)
def test_long_flags_work_with_one_dash(kubefpga, verb):
    usage = kubefpga(*verb.split(), "-help").stdout
    for flag in re.findall(r"^  (?:-\w,|   ) --([\w-]+) \S", usage, re.MULTILINE):
        assert f"-{flag} needs a value" in kubefpga(*verb.split(), f"-{flag}", status=2).stderr


@pytest.mark.parametrize("output",
                         ["-o json", "-ojson", "-o=json", "--output=json", "-output json"])
def test_a_value_can_be_attached_as_in_kubectl(kubefpga, output):
    result = kubefpga("mutate", "-f", EXAMPLE_MAPPINGS, "-mappings", EXAMPLE_MAPPINGS,
                      *output.split())
    assert result.stdout.startswith("{")


def test_a_surplus_argument_is_wrong_usage(kubefpga):
    assert 'unexpected argument "more"' in kubefpga("version", "more", status=2).stderr


def test_version(kubefpga):
    assert re.fullmatch(r"kubefpga \d+\.\d+\.\d+\S*\n", kubefpga("version").stdout)
    assert kubefpga("--version").stdout == kubefpga("version").stdout


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([BINARY, "version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "No space left" in result.stderr
