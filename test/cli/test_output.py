"""Tables and colour, as `scan` shows them."""

import os
import pty
import re
import subprocess

import pytest

from support import binary
from support.cards import add_card
from support.paths import BINARY
from support.waiting import DEADLINE_SECONDS


@pytest.fixture
def root(tmp_path):
    """Has one healthy card and one that is not."""
    add_card(tmp_path)
    add_card(tmp_path).ports[0].die()
    return tmp_path


def scan_on_terminal(root, **env):
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as reader, os.fdopen(terminal, "wb", 0) as writer:
        subprocess.run([BINARY, "scan", "--root", root], stdout=writer, timeout=DEADLINE_SECONDS,
                       env=binary.environment({"TERM": "xterm", "NO_COLOR": None, **env}))
        writer.write(b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += reader.read(4096)
    return shown.decode().removesuffix("END").replace("\r\n", "\n")


def test_columns_line_up_and_wide_adds_more(kubefpga, root):
    counts = []
    for flags in ([], ["-o", "wide"]):
        lines = kubefpga("scan", "--root", root, *flags).stdout.splitlines()[:3]
        starts = [[gap.end() for gap in re.finditer("   +", line)] for line in lines]
        assert starts[0] == starts[1] == starts[2]
        assert not any(line.endswith(" ") for line in lines)
        counts.append(len(starts[0]))
    assert 0 < counts[0] < counts[1]


def test_colour_is_only_for_terminals(kubefpga, root):
    piped = kubefpga("scan", "--root", root).stdout
    assert "\033" not in piped
    assert scan_on_terminal(root) == piped.replace("Unhealthy", "\033[31mUnhealthy\033[0m")
    assert scan_on_terminal(root, NO_COLOR="1") == piped
    assert scan_on_terminal(root, TERM="dumb") == piped
