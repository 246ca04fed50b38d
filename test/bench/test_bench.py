"""The benchmark runs. Nothing here judges its figures."""

import shlex
import sys

from bench.main import KUBEFPGA
from support.commands import command
from support.paths import REPO


def test_a_brief_run_has_a_row_for_each_server_and_body():
    command("make", "bench-tools", cwd=REPO, env={"MAKEFLAGS": None})
    output = command(
        sys.executable, "-m", "bench.main", "--parts", "speed", "soak", "--rounds", 1,
        "--seconds", 0, "--soak", 1000, "--row", "another", shlex.join(map(str, KUBEFPGA)),
        cwd=REPO / "test").stdout
    rows = [line.split("|")[1:-1] for line in output.splitlines() if " KB|" in line]

    assert [row[1] for row in rows] == ["floor", "whole-body jansson", "kubefpga", "another"] * 3
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:])
    assert "|RSS, KiB|" in output
