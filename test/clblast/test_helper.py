"""The CLBlast helper and its example, on the real CLBlast and PoCL."""

import json

import pytest

from support.api import load_yaml
from support.commands import command, make
from support.paths import BINARY, REPO
from support.tuning import EMULATOR, EXAMPLE, KERNELS, VARIABLE, entry, values

CPU, GPU, ACCELERATOR, CUSTOM = 2, 4, 8, 16
ROT = "XgemvFastRot"
AMD = {"vendor": "Advanced Micro Devices, Inc.", "extensions": "cl_amd_device_attribute_query"}


def test_the_example_entries_reach_the_compiler_on_an_intel_accelerator(sgemv):
    entries = load_yaml(EXAMPLE)[0]["spec"]["entries"]
    emulator = {"vendor": "Intel(R) Corporation", "type": ACCELERATOR, "name": EMULATOR}
    wanted = {"VW3": 8, "WGS3": 16, "WPT3": 8}

    for disguise in (emulator, {**emulator, "name": "pac_s10"}):
        result = sgemv(entries, **disguise)
        assert result.overrides == {(ROT, 32): wanted, (ROT, 3232): wanted}
        assert result.defines.items() >= wanted.items()
        assert result.stdout == "parameter sets applied: 2\n"
    assert sgemv(entries).overrides == {}


def test_clblast_takes_every_kernel_in_every_precision(sgemv):
    entries = [entry(kernel, precision)
               for kernel in KERNELS for precision in (16, 32, 64, 3232, 6464)]
    assert sgemv(entries).overrides == {
        (each["kernel"], each["precision"]): each["parameters"] for each in entries}


@pytest.mark.parametrize("disguise, keys", [
    ({"vendor": "GenuineIntel", "type": CPU, "name": "pthread-Xeon"},
     ("Intel", "CPU", "default", "Xeon")),
    ({"vendor": "NVIDIA Corporation", "type": GPU, "name": "Tesla T4",
      "extensions": "cl_khr_fp64 cl_nv_device_attribute_query"},
     ("NVIDIA", "GPU", "SM7.5", "Tesla T4")),
    ({**AMD, "type": GPU, "name": "gfx900", "board": "Radeon RX Vega"},
     ("AMD", "GPU", "Vega", "Radeon RX Vega")),
    ({"vendor": "QUALCOMM", "type": GPU, "name": "Adreno", "c_version": "OpenCL C 3.0 Adreno 730"},
     ("QUALCOMM", "GPU", "OpenCL C 3.0 Adreno 730", "Adreno")),
    ({"vendor": "Other", "type": CUSTOM, "name": "x" * 300},
     ("Other", "default", "default", "x" * 50)),
])
def test_a_device_gets_its_own_entry_before_a_default(sgemv, disguise, keys):
    entries = [entry("Xgemv", 32, WGS1=5), entry("Xgemv", 32, *keys, WGS1=1),
               entry("Xgemv", 32, *keys[:2], WGS1=4), entry("Xgemv", 64, *keys[:3], "other")]
    assert sgemv(entries, **disguise).overrides == {("Xgemv", 32): values("Xgemv", WGS1=1)}


@pytest.mark.parametrize("text", [None, "", "[]"])
def test_without_entries_nothing_is_overridden(sgemv, text):
    result = sgemv(text)
    assert result.stdout == "parameter sets applied: 0\n" and result.overrides == {}


@pytest.mark.parametrize("text, message", [
    ("[{", "KUBEFPGA_TUNING is not JSON"),
    (json.dumps(entry()), "must be a JSON array"),
    ([entry(), entry(ROT, WGS3=0)], "KUBEFPGA_TUNING[1]: WGS3=0 must be from 1"),
    ([entry(), entry(ROT, VW3=None)], "the parameter VW3 is missing"),
])
def test_a_bad_variable_is_an_error_and_overrides_nothing(sgemv, text, message):
    result = sgemv(text, check=False)
    assert result.returncode == 1 and message in result.stderr and result.overrides == {}


def test_a_program_builds_against_the_installed_helper(pocl, tmp_path):
    prefix = tmp_path / "prefix"
    make("install-clblast", f"PREFIX={prefix}")
    flags = command("pkg-config", "--cflags", "--libs", "kubefpga-clblast",
                    env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).stdout.split()
    command("cc", "-o", tmp_path / "sgemv", REPO / "src/clblast/sgemv_example.c", *flags)
    result = command(tmp_path / "sgemv", check=False,
                     env={**pocl, "LD_LIBRARY_PATH": prefix / "lib", VARIABLE: "{}"})
    assert "must be a JSON array" in result.stderr

    exported = command("nm", "-D", "--defined-only", prefix / "lib/libkubefpga-clblast.so").stdout
    assert exported.split()[1:] == ["T", "kubefpga_clblast_apply"]
    make("uninstall-clblast", f"PREFIX={prefix}")
    assert all(path.is_dir() for path in prefix.rglob("*"))


def test_the_main_binary_links_no_opencl():
    libraries = command("ldd", BINARY).stdout.lower()
    assert "jansson" in libraries and "opencl" not in libraries and "clblast" not in libraries
