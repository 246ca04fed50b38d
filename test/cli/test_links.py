"""Help and errors name the program as the user has typed it."""

import pytest

from support.commands import command
from support.paths import BINARY


@pytest.mark.parametrize("link, args, typed", [
    ("kubectl-fpga", ["devices"], "kubectl fpga devices"),
    ("kubectl-fpga", ["bitstream", "info"], "kubectl fpga bitstream info"),
    ("fpga_tool", [], "fpga_tool"),
    ("kubefpga", ["fpga_tool"], "kubefpga fpga_tool"),
    ("kubefpga", ["-n", "check", "--context=a", "-A", "explain"], "kubefpga explain"),
])
def test_the_name_in_help_and_errors(tmp_path, link, args, typed):
    (tmp_path / link).symlink_to(BINARY)
    usage = command(tmp_path / link, *args, "--help").stdout
    assert f"Usage:\n  {typed} [flags]" in usage and f"Example:\n  {typed} " in usage
    error = command(tmp_path / link, *args, "--nonsense", check=False).stderr
    assert error.startswith(f"{typed}: ") and f"Run '{typed} --help'" in error
