"""`tuning import` and `tuning lookup`."""

import itertools
import json

import pytest
import yaml

from support.tuning import (
    EMULATOR, EXAMPLE, KERNELS, entry, kernel_tuning, parameters, tuner_output, values)

FOR_EMULATOR = {"vendor": "Intel", "type": "accelerator", "device": EMULATOR}
LONG_NAME = "abcdefghij" * 5


@pytest.fixture
def run_import(kubefpga, tmp_path):
    def run(*texts, status=0):
        paths = [tmp_path / f"{number}.json" for number in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_text(text)
        result = kubefpga("tuning", "import", "--name", "t", "--function", "f", *paths,
                          "-o", "json", status=status)
        if status:
            assert result.stdout == ""
        else:
            result.entries = json.loads(result.stdout)["spec"]["entries"]
        return result

    return run


@pytest.fixture
def lookup(kubefpga):
    def run(objects, *flags, status=0, **keys):
        keys = {"kernel": "Xgemv", "precision": 32, "output": "json", **FOR_EMULATOR, **keys}
        flags += tuple(f"--{key}={value}" for key, value in keys.items() if value is not None)
        text = objects if isinstance(objects, str) else yaml.safe_dump_all(objects)
        result = kubefpga("tuning", "lookup", "-f", "-", *flags, stdin=text, status=status)
        result.values = json.loads(result.stdout) if result.stdout[:1] == "{" else None
        return result

    return run


def only(*entries):
    return [kernel_tuning("t", ["f"], entries)]


def test_the_real_tuners_files_give_their_fastest_sets(kubefpga, lookup, samples):
    files = sorted((samples / "tuning").glob("*.json"))
    text = kubefpga("tuning", "import", "--name", "gemv", "--function", "f", *files).stdout
    best = {"Xgemv": "WGS1=128 WPT1=2", "XgemvFast": "VW2=1 WGS2=64 WPT2=2",
            "XgemvFastRot": "VW3=2 WGS3=32 WPT3=16"}
    device = {"vendor": "AuthenticAMD", "type": "CPU"}

    assert yaml.safe_load(text) == kernel_tuning("gemv", ["f"], [
        entry(kernel, **device, device="haswell-AMD EPYC", **parameters(best[kernel]))
        for kernel in best])
    for kernel in best:
        found = lookup(text, kernel=kernel, **device, device="pthread-haswell-AMD EPYC")
        assert found.values == parameters(best[kernel])


def test_every_family_becomes_its_database_kernel(run_import):
    whole = {kernel: row for kernel, row in KERNELS.items() if kernel != "Xdot"}
    files = [tuner_output(family, (1, tried)) for family, tried in reversed(whole.values())]
    assert run_import(*files).entries == [entry(kernel, **FOR_EMULATOR) for kernel in whole]


def test_the_fastest_result_of_each_key_is_kept_in_any_order(run_import):
    def run(*timed_sizes, **keys):
        results = [(time, values("Xgemv", WGS1=size)) for time, size in timed_sizes]
        return tuner_output("xgemv", *results, **keys)

    files = [run((3, 32), (2.5, 64), (10, 128)), run((2.25, 256), (2.25, 512)),
             run((0.0, 16), precision=64), run((1, 8), name="other")]
    for order in (files, files[::-1]):
        result = run_import(*order)
        assert result.stderr == "" and result.entries == [
            entry(**FOR_EMULATOR, WGS1=256), entry(**{**FOR_EMULATOR, "device": "other"}, WGS1=8),
            entry(precision=64, **FOR_EMULATOR, WGS1=16)]


def test_stages_of_whole_sets_compete_and_are_never_mixed(run_import):
    second_kernel = dict(GEMMK=1, KREG=4, KWG=1, KWI=1, SB=0)
    files = [tuner_output("xgemm_1", (5, values("Xgemm", MWG=128))),
             tuner_output("xgemm_12", (4, values("Xgemm", **second_kernel))),
             tuner_output("xgemm_2", (6, values("Xgemm", NWG=128)))]
    assert run_import(*files).entries == [entry("Xgemm", **FOR_EMULATOR, **second_kernel)]


def test_the_stages_of_xdot_give_a_parameter_each(run_import):
    first = tuner_output("xdot_1", (9, {"WGS1": 32}), (8, {"WGS1": 256}))
    second = tuner_output("xdot_2", (0.1, {"WGS2": 64}), (0.2, {"WGS2": 128}))
    for files in itertools.permutations([first, second]):
        assert run_import(*files).entries == [entry("Xdot", **FOR_EMULATOR, WGS1=256, WGS2=64)]
    assert "WGS2 of Xdot is missing" in (error := run_import(first, status=1).stderr)
    assert "clblast_xdot_2_32.json" in error


def test_times_for_different_problems_are_compared_with_a_warning(run_import):
    result = run_import(tuner_output("xgemv", (2, values("Xgemv"))),
                        tuner_output("xgemv", (1, values("Xgemv", WGS1=8)), arg_m="256"))
    assert result.entries[0]["parameters"]["WGS1"] == 8
    assert "1.json were tuned with different arguments" in result.stderr


@pytest.mark.parametrize("name, stored, matches", [
    (LONG_NAME + "tail", LONG_NAME, True),
    (LONG_NAME[:49] + "é tail", LONG_NAME[:49] + "é", True),
    (LONG_NAME[:49] + " tail", LONG_NAME[:49], False),
])
def test_a_long_name_is_cut(run_import, lookup, name, stored, matches):
    result = run_import(tuner_output("xgemv", (1, values("Xgemv")), name=name))
    assert result.entries[0]["device"] == stored
    assert ("never matches" in result.stderr) != matches
    lookup(result.stdout, device=name, status=0 if matches else 1)


def rot(time=1, **changes):
    """A file whose second result, on line 20, has these changes."""
    return tuner_output("xgemv_fast_rot", (5, values("XgemvFastRot")),
                        (time, values("XgemvFastRot", **changes)))


@pytest.mark.parametrize("text, message", [
    (rot(WPT3=None), "0.json:20: results[1]: the parameter WPT3 is missing"),
    (rot(WGS3=0), "WGS3=0 must be from 1 to 65536"),
    (rot(9, WGS3=-16), "WGS3=-16 must be from 1"),
    (rot(WGS3=2**32 + 16), "must be from 1 to 65536"),
    (rot(VW3=3), "VW3=3 must be 1, 2, 4, 8 or 16"),
    (rot(WPT3=4), "WPT3=4 must be a multiple of VW3, which is 8"),
    (rot(WPT3=32), "WGS3=16 must be at least WPT3, which is 32"),
    (rot(WGS3="16"), "WGS3 must be a whole number"),
    (rot(WGS3=16.5), "WGS3 must be a whole number"),
    (rot(WGS4=1), 'unknown parameter "WGS4": XgemvFastRot takes VW3, WGS3, WPT3'),
    (rot(PRECISION=64), "PRECISION is not the file's precision"),
    (rot(-1), "time must be a number"),
    (rot(None), "time must be a number"),
    (rot()[:-20], "0.json:"),
    (tuner_output("xgemv"), "no results"),
    (tuner_output("xfoo_1", (1, {})), 'unknown kernel_family "xfoo"'),
    (tuner_output("xdot_3", (1, {})), "is no stage of Xdot"),
    (tuner_output("xdot_1", (1, {"WGS1": 96})), "WGS1=96 must be a power of two"),
    (tuner_output("xgemv", (1, {}), precision=8), "precision must be 16, 32, 64, 3232 or 6464"),
    (tuner_output("xgemv", (1, {}), type="FPGA"), "type must be CPU, GPU, accelerator or default"),
    (tuner_output("xgemv", (1, {}), clblast_device_name=None), 'no text "clblast_device_name"'),
    (json.dumps(only(entry())[0]), "not the output of a CLBlast tuner"),
    ("", "0.json is empty"),
], ids=lambda value: value if len(value) < 70 else "file")
def test_import_refuses(run_import, text, message):
    assert message in run_import(text, status=1).stderr


def test_import_refuses_more_entries_than_an_object_holds(run_import):
    files = [tuner_output("xgemv", (1, values("Xgemv")), name=f"d{n}") for n in range(257)]
    assert len(run_import(*files[:256]).entries) == 256
    assert "at most 256 entries" in run_import(*files, status=1).stderr


def test_import_warns_of_entries_that_no_container_would_get(run_import):
    files = [tuner_output("xgemm_1", (1, values("Xgemm")), name=f"d{n}") for n in range(256)]
    assert "a container gets at most 65536" in run_import(*files).stderr


def test_import_takes_its_names_from_flags(kubefpga):
    def run(*flags, status=0):
        return kubefpga("tuning", "import", *flags, "-", stdin=rot(), status=status)

    made = run("--name", "t", "--function", "a", "--function", "b.1", "-n", "team").stdout
    assert yaml.safe_load(made) == kernel_tuning(
        "t", ["a", "b.1"], [entry("XgemvFastRot", **FOR_EMULATOR)], namespace="team")
    assert "metadata.name must be" in run("--name", "T", "--function", "a", status=2).stderr
    assert "without fpga.intel.com/" in run(
        "--name", "t", "--function", "fpga.intel.com/a", status=2).stderr


def test_lookup_takes_the_first_of_five_steps(lookup):
    gpu = {"vendor": "NVIDIA", "type": "GPU", "architecture": "SM7.5", "device": "T4"}
    steps = [gpu, {**gpu, "device": "default"}, {**gpu, "architecture": "default"},
             {"vendor": "NVIDIA", "type": "GPU"}, {}]
    decoys = [entry(**keys, WGS1=99) for keys in [
        *({**gpu, key: "CPU"} for key in gpu), {"vendor": "NVIDIA"}, {"type": "GPU"},
        {"device": "T4"}, {**gpu, "precision": 64}, {"precision": 3232}]]
    decoys.append(entry("Xger", **gpu))

    for first in range(5):
        fitting = [entry(**keys, WGS1=step + 1) for step, keys in enumerate(steps) if step >= first]
        assert lookup(only(*decoys, *fitting), **gpu).values["WGS1"] == first + 1
    assert "no entry for Xgemv in precision 32" in lookup(only(*decoys), **gpu, status=1).stderr


@pytest.mark.parametrize("key, stored, asked, matches", [
    ("vendor", "Intel", "Intel(R) Corporation", True),
    ("vendor", "Intel", "GenuineIntel", True),
    ("vendor", "AMD", "Advanced Micro Devices, Inc.", True),
    ("vendor", "NVIDIA", "NVIDIA Corporation", True),
    ("vendor", "Intel(R) Corporation", "Intel", True),
    ("vendor", "AMD", "AuthenticAMD", False),
    ("vendor", "Intel", "intel", False),
    ("architecture", "Fiji", "gfx803", True),
    ("architecture", "Vega", "gfx900", True),
    ("architecture", "", None, True),
    ("architecture", "Vega", None, False),
    ("device", "cpu", "pthread-cpu", True),
    ("device", "a-pthread-b", "a-pthread-pthread-b", True),
    ("device", LONG_NAME, "pthread-" + LONG_NAME + "x", True),
    ("device", LONG_NAME + "y", LONG_NAME + "x", True),
    ("device", LONG_NAME[:49], LONG_NAME, False),
    ("device", "padded  ", "padded", True),
    ("device", "padded ", "padded ", False),
])
def test_lookup_follows_the_name_rules(lookup, key, stored, asked, matches):
    lookup(only(entry(**{**FOR_EMULATOR, key: stored})), **{key: asked}, status=0 if matches else 1)


@pytest.mark.parametrize("keys, step", [
    ({"precision": 32}, "3"), ({"precision": 3232}, "3"), ({"device": "pac_s10"}, "4"),
    ({"precision": 3232, "device": "pac_s10"}, "4"), ({"precision": 64}, None),
    ({"vendor": "Xilinx"}, None), ({"type": "CPU"}, None),
])
def test_the_example(lookup, keys, step):
    table = lookup(EXAMPLE.read_text(), kernel="XgemvFastRot", **keys, output=None,
                   status=0 if step else 1).stdout.splitlines()
    if step:
        assert table[1].split()[:2] == ["fpga-emulation", step]
        assert table[1].endswith("VW3=8 WGS3=16 WPT3=8")


def test_lookup_in_several_objects_prefers_the_step_and_then_the_name(lookup):
    objects = [kernel_tuning("c", ["f"], [entry(**FOR_EMULATOR, WGS1=3)]),
               kernel_tuning("b", ["f"], [entry(**FOR_EMULATOR, WGS1=2)]),
               kernel_tuning("a", ["f", "g"], [entry(WGS1=1)])]
    assert lookup(objects).values["WGS1"] == lookup(objects[::-1]).values["WGS1"] == 2
    assert lookup(objects, function="g").values["WGS1"] == 1
    assert 'names the function "h"' in lookup(objects, function="h", status=1).stderr


@pytest.mark.parametrize("old, new, message", [
    ("WGS3: 16, ", "", ':11: KernelTuning "fpga-emulation": spec.entries[0]: the parameter WGS3'),
    ("device: default", "devcie: mine", 'unknown field "devcie"'),
    ("device: default", "device: 1080", "device must be text: quote it"),
    ("precision: 32\n", 'precision: "32"\n', "without quotes"),
    ("precision: 3232", "precision: 32", "spec.entries[2] has the same keys as [0]"),
    ("kernel: XgemvFastRot", "kernel: xgemv_fast_rot", "CLBlast has Copy, "),
    ("v1alpha1", "v1", "apiVersion must be kubefpga.io/v1alpha1"),
    ("functions:", "function:", "spec.functions must be a list"),
    ("kind: KernelTuning", "kind: ConfigMap", "the input has no KernelTuning"),
])
def test_lookup_refuses_a_bad_object(lookup, old, new, message):
    assert message in lookup(EXAMPLE.read_text().replace(old, new), status=1).stderr


@pytest.mark.parametrize("key", ["kernel", "precision", "type"])
def test_lookup_refuses_a_bad_flag(lookup, key):
    assert '"wrong"' in lookup(only(entry()), **{key: "wrong"}, status=2).stderr
