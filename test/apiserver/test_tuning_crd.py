"""The KernelTuning CRD, on a real API server."""

import collections
import json
import random

import pytest

from support.api import ApiError
from support.tuning import (
    EXAMPLE, EXAMPLE_FUNCTION, KERNELS, entry, kernel_tuning, tuner_output, values)

ROT = "XgemvFastRot"


def refusal(api, *entries, functions=("f",)):
    """The API server's reason, or None if it takes the object."""
    try:
        api.create(kernel_tuning("t", functions, entries), dryRun="All")
    except ApiError as error:
        assert error.status == 422, error
        return error.message
    return None


def test_kubectl_applies_the_example_and_an_import(control_plane, kubefpga, namespace):
    made = kubefpga("tuning", "import", "--name", "made", "--function", "f", "-",
                    stdin=tuner_output("xgemv", (1, values("Xgemv")))).stdout
    control_plane.kubectl("apply", "-n", namespace, "-f", EXAMPLE, "-f", "-", stdin=made)
    listing = control_plane.kubectl("get", "kerneltunings", "-n", namespace).stdout
    assert [line.split()[:2] for line in listing.splitlines()] == [
        ["NAME", "FUNCTIONS"], ["fpga-emulation", f'["{EXAMPLE_FUNCTION}"]'], ["made", '["f"]']]


def test_absent_keys_become_default(api, namespace):
    short = {key: entry()[key] for key in ("kernel", "precision", "parameters")}
    assert api.create(kernel_tuning("t", ["f"], [short]), namespace)["spec"]["entries"] == [entry()]


def test_the_costliest_object_is_within_the_budget_for_rules(api):
    entries = [entry("Xgemm", device=f"d{n}") for n in range(257)]
    assert refusal(api, *entries[:256]) is None
    assert "at most 256 items" in refusal(api, *entries)


@pytest.mark.parametrize("entries, message", [
    ([entry(ROT, WPT3=None)], "XgemvFastRot takes exactly VW3, WGS3, WPT3"),
    ([entry(ROT, WGS1=1)], "XgemvFastRot takes exactly VW3, WGS3, WPT3"),
    ([entry(ROT, WGS3=0)], "must be 1 or more"),
    ([entry(ROT, WGS3=-1)], "greater than or equal to 0"),
    ([entry(ROT, VW3=3)], "must be 1, 2, 4, 8 or 16"),
    ([entry(ROT, WPT3=4)], "WPT3 must be a multiple of VW3"),
    ([entry(ROT, WPT3=32)], "WGS3 must be at least WPT3"),
    ([entry(precision=8)], "precision: Unsupported value"),
    ([entry(type="FPGA")], "type: Unsupported value"),
    ([entry(device="a\0b")], "device in body should match"),
    ([{**entry(), "kernel": "xgemv"}], "kernel: Unsupported value"),
    ([entry(), entry(WGS1=8)], "Duplicate value"),
    ([], "at least 1 items"),
])
def test_a_bad_entry_is_refused(api, entries, message):
    assert message in refusal(api, *entries)


def test_a_function_is_named_without_the_prefix(api):
    assert "spec.functions[0]" in refusal(api, entry(), functions=["fpga.intel.com/f"])


def changed_sets(kernel):
    """The kernel's set with each parameter gone or wrong in turn, then with random changes."""
    names = list(KERNELS[kernel][1])
    rng = random.Random(kernel)
    yield from ({}, {"WGS9": 1}, {names[0]: 65536}, {names[0]: 65537})
    yield from ({name: value} for name in names for value in (None, 0, 3, 32))
    for _ in range(60 if len(names) >= 10 else 0):
        changes = {name: rng.choice([1, 2, 4, 16, 64]) for name in rng.sample(names, 2)}
        yield {**changes, "GEMMK": rng.randrange(2)} if kernel == "Xgemm" else changes


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_crd_and_the_binary_take_the_same_values(api, kubefpga, kernel):
    verdicts = collections.Counter()
    for changes in changed_sets(kernel):
        changed = entry(kernel, **changes)
        ours = kubefpga("tuning", "lookup", "-f", "-", "--kernel", kernel, "--precision=32",
                        "--vendor=any", "--type=CPU", "--device=any", status=None,
                        stdin=json.dumps(kernel_tuning("t", ["f"], [changed])))
        theirs = refusal(api, changed)
        assert (ours.returncode == 0) == (theirs is None), (changes, ours.stderr, theirs)
        verdicts[theirs is None] += 1
    assert verdicts[True] and verdicts[False]
