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
    over_floors, beside_others = rows[:9], rows[9:]

    assert [row[0].partition(",")[0] for row in over_floors] == [
        *["A pod"] * 7, "A pod's claim", "That claim's allocation"]
    assert [row[1] for row in beside_others] == ["whole-body jansson", "another", "kubefpga"] * 3
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[3:])
    assert "|RSS, KiB|" in output
