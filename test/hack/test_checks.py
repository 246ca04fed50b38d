"""The checks themselves can fail: the linters, the sanitizers' verdict and the ban on skips."""

import shutil
import sys

import pytest

from support.commands import command, make
from support.paths import REPO


@pytest.fixture
def checkout(tmp_path):
    """The build and test machinery, without the product."""
    for name in ("hack", "test/support"):
        shutil.copytree(REPO / name, tmp_path / name)
    for name in ("Makefile", ".clang-format", ".clang-tidy", ".flake8", "test/conftest.py",
                 "test/pytest.ini"):
        shutil.copy(REPO / name, tmp_path / name)
    return tmp_path


def test_each_linter_reports_its_fault(checkout):
    faults = {
        "src/x/format.h": ("int  x;\n", "clang-format-violations"),
        "src/x/tidy.c": ("#include <stdlib.h>\n\nint main(int n, char **v)\n{\n"
                         "    return atoi(v[n - 1]);\n}\n", "cert-err34-c"),
        "src/x/bounds.c": ("int main(void)\n{\n    int a[2] = { 0 };\n    return a[2];\n}\n",
                           "arrayIndexOutOfBounds"),
        "hack/quote.sh": ("#!/bin/sh\nrm $1\n", "SC2086"),
        "test/unused.py": ("import os\n", "F401"),
        "hack/untyped.py": ("def f(x):\n    return x\n", "no-untyped-def"),
    }
    (checkout / "src/x").mkdir(parents=True)
    (checkout / "docs").mkdir()
    (checkout / "docs/architecture.md").write_text("\n## Source\n|`x`|||\n")
    for name, (text, _) in faults.items():
        (checkout / name).write_text(text)
    for name, (_, finding) in faults.items():
        result = make("lint", f"FILES={name}", cwd=checkout, check=False)
        assert result.returncode != 0 and finding in result.stdout + result.stderr


@pytest.mark.parametrize("name, text, finding", [
    ("src/port/x.h", "#include <kubefpga/broker/broker.h>\n", "port may not use broker"),
    ("src/port/x.h", '#include "../broker/job.h"\n', "port may not use broker"),
    ("src/fpga/x.h", "#include <kubefpga/fpga/intel.h>\n", "fpga may not use fpga/intel"),
    ("src/new/x.h", "", "has no row for new"),
    ("docs/architecture.md", "|`base`|A way back|`cli`|\n", "not in a row above it"),
])
def test_lint_holds_the_source_to_its_layers(checkout, name, text, finding):
    for folder in ("src", "include", "docs"):
        shutil.copytree(REPO / folder, checkout / folder)
    make("lint", "FILES=src/port/rules.h", cwd=checkout)
    (checkout / name).parent.mkdir(exist_ok=True)
    with open(checkout / name, "a") as file:
        file.write(text)
    result = make("lint", "FILES=src/port/rules.h", cwd=checkout, check=False)
    assert result.returncode != 0 and finding in result.stderr


def run_test(checkout, body, **env):
    (checkout / "test/test_it.py").write_text(f"import pytest\n\n{body}\n")
    return command(sys.executable, "-m", "pytest", "test/test_it.py", cwd=checkout, env=env,
                   check=False)


@pytest.mark.parametrize("fault, report", [
    ("for (int i = 0; i < 9; i++) sink = malloc(9); return 1;", "LeakSanitizer"),
    ("return 2147483647 + argc;", "runtime error"),
])
def test_a_sanitizer_report_fails_a_test_that_accepts_any_status(checkout, fault, report):
    source = f"#include <stdlib.h>\nvoid *sink; int main(int argc, char **argv) {{ {fault} }}"
    command("cc", "-fsanitize=address,undefined", "-o", checkout / "faulty", "-xc", "-",
            stdin=source)
    result = run_test(checkout, "def test(kubefpga): kubefpga(status=None)",
                      KUBEFPGA_BINARY=checkout / "faulty")
    assert result.returncode == 1 and "a sanitizer found a fault" in result.stdout
    assert report in result.stdout


@pytest.mark.parametrize("body, ci, passes", [
    ("def test(): pytest.skip('no tool')", None, True),
    ("def test(): pytest.skip('no tool')", "true", False),
    ("pytest.importorskip('absent')", "true", False),
    ("def test(samples): assert False", "true", True),
])
def test_in_ci_only_missing_samples_excuse_a_test(checkout, body, ci, passes):
    result = run_test(checkout, body, CI=ci, KUBEFPGA_SAMPLES=None)
    assert (result.returncode == 0) == passes
    assert ("nothing may be skipped" in result.stdout) != passes
