import json
from pathlib import Path

import pytest

from support.commands import command, make
from support.paths import REPO
from support.tuning import VARIABLE, parameters

POCL = Path("/etc/OpenCL/vendors/pocl.icd")


@pytest.fixture(scope="session")
def pocl(tmp_path_factory):
    """The environment in which PoCL is the only platform."""
    if not POCL.exists():
        pytest.skip("PoCL is not installed: run `make setup`")
    return {"OCL_ICD_VENDORS": POCL, "POCL_CACHE_DIR": tmp_path_factory.mktemp("pocl"),
            VARIABLE: None}


@pytest.fixture(scope="session")
def sgemv(pocl, tmp_path_factory):
    """Runs the example under test/shim/opencl_shim.c, which says what its orders mean.

    `tuning` is the variable's text, or a list of entries. The result has what the shim saw as
    `overrides`, `defines` and `launches`.
    """
    make("clblast")
    shim = tmp_path_factory.mktemp("shim") / "opencl_shim.so"
    command("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-o", shim,
            REPO / "test/shim/opencl_shim.c", "-ldl", "-lOpenCL")

    def run(tuning, compiling=False, check=True, **orders):
        result = command(REPO / "build/clblast/sgemv", check=check, env={
            **pocl, "LD_PRELOAD": shim, "SHIM_NO_COMPILING": None if compiling else 1,
            VARIABLE: json.dumps(tuning) if isinstance(tuning, list) else tuning,
            **{f"SHIM_{name.upper()}": value for name, value in orders.items()}})

        def seen(kind):
            lines = result.stderr.splitlines()
            return [line.split()[1:] for line in lines if line.startswith(kind + " ")]

        result.overrides = {(kernel, int(precision)): parameters(" ".join(pairs))
                            for kernel, precision, *pairs in seen("override")}
        result.defines = {name: int(value) for name, value in seen("define")}
        result.launches = [(kernel, int(size)) for kernel, size in seen("launch")]
        return result

    return run
