"""The scanner's vector code follows its rules, also for the other architecture."""

import platform

import pytest

from support.commands import command
from support.paths import REPO


@pytest.mark.parametrize("machine, vectors", [("x86_64", "SSE2"), ("aarch64", "NEON")])
def test_vector_code_follows_its_rules(tmp_path, machine, vectors):
    is_native = platform.machine() == machine
    if not is_native and platform.machine() != "x86_64":
        pytest.skip("the cross compiler is set up on x86 only")
    program = tmp_path / "check"

    command("gcc" if is_native else f"{machine}-linux-gnu-gcc", "-O2", "-Wall", "-Wextra",
            "-Werror", "-static", "-I", REPO / "src", "-o", program,
            REPO / "test/webhook/plain_run_check.c")

    assert command(*([] if is_native else [f"qemu-{machine}"]), program).stdout == f"{vectors}\n"
