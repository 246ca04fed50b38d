"""What `kubefpga mutate` says of quotas, of KernelTunings, and of names that it cannot check."""

import json

import pytest

from support.tuning import entry, kernel_tuning
from support.workloads import (
    NLB0, NLB3, PREFIX, REGION, admitted_container, af_resource, container, function_mapping, pod)

MAPPINGS = [function_mapping("nlb0", NLB0), function_mapping("nlb3", NLB3),
            function_mapping("fixed", NLB0, mode="af")]
POD = pod(container("main", {"nlb0": 1}))


@pytest.fixture
def mutate(kubefpga, tmp_path):
    """Returns the lines of its messages."""
    def run(*objects, beside_mappings=(), status=0):
        def as_list(items):
            return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})

        path = tmp_path / "mappings.json"
        path.write_text(as_list([*MAPPINGS, *beside_mappings]))
        return kubefpga("mutate", "-f", "-", "--mappings", path, stdin=as_list(objects),
                        status=status).stderr.splitlines()

    return run


def quota(hard, **metadata):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards", **metadata},
            "spec": {"hard": {"cpu": "500m", **hard}}}


@pytest.mark.parametrize("hard", [
    {f"requests.{PREFIX}nlb0": 1}, {f"limits.{PREFIX}nlb0": 1}, {f"{PREFIX}nlb0": "0"},
    {f"limits.{REGION}": 1}, {REGION: 1}, {f"requests.{PREFIX}nlb0": 1, f"requests.{REGION}": 2}])
@pytest.mark.parametrize("asking", [POD, pod(admitted_container("main", NLB0))])
def test_a_pod_that_would_get_round_a_quota_is_denied(mutate, hard, asking):
    [denial] = mutate(asking, beside_mappings=[quota(hard)], status=1)
    assert f"replace that key with requests.{REGION}, which counts every function" in denial


@pytest.mark.parametrize("a_quota", [
    quota({f"requests.{REGION}": 1}), quota({f"requests.{af_resource(NLB3)}": 0}),
    quota({f"requests.{REGION}": 1, f"limits.{REGION}": 1, f"requests.{PREFIX}nlb0": "1k"}),
    quota({f"requests.{PREFIX}region-{'0' * 32}": 1}), quota({})])
def test_a_quota_that_holds_is_not_remarked_on(mutate, a_quota):
    assert mutate(a_quota, POD) == []


def test_a_quota_binds_only_its_namespace(mutate):
    assert mutate(POD, beside_mappings=[quota({f"requests.{PREFIX}nlb0": 1}, namespace="b")]) == []


@pytest.mark.parametrize("resource, advice", [
    (f"{PREFIX}fixed", f"replace that key with requests.{af_resource(NLB0)}"),
    (f"{PREFIX}nbl0", "names neither a usable mapping"),
    (af_resource(NLB3), f"the key for fixed is requests.{af_resource(NLB0)}")])
def test_another_key_that_counts_nothing_is_a_warning(mutate, resource, advice):
    of_quota, of_pod = mutate(quota({f"requests.{resource}": 1}), POD)
    assert advice in of_quota and advice in of_pod and 'Pod "pod-"' in of_pod


def custom(spec):
    return {"apiVersion": "example.com/v1", "kind": "Flow", "metadata": {"name": "x"}, "spec": spec}


NAME = f"{PREFIX}nlb0"


@pytest.mark.parametrize("obj, place", [
    (custom({"steps": [POD["spec"], POD["spec"]]}), "spec.steps[0].containers[0].resources.limits"),
    (custom({"podSpecPatch": json.dumps(POD["spec"])}), "spec.podSpecPatch"),
    (custom({"device": {"name": NAME}}), "spec.device.name"),
    ({**POD, "kind": "pod"}, "spec.containers[0].resources.limits"),
    ({**POD, "apiVersion": "apps/v1", "kind": "Deployment"}, "spec.containers[0].resources.limits"),
    (pod({"name": "a", "resources": {"limit": {NAME: 1}}}), "spec.containers[0].resources.limit"),
    (pod({"name": "a", "limits": {NAME: 1}}), "spec.containers[0].limits"),
    (pod({"name": "a"}, resources={"limits": {NAME: 1}}), "spec.resources.limits")])
def test_a_name_that_is_not_checked_is_a_warning(mutate, obj, place):
    [warning] = mutate(obj)
    assert f"{NAME} in {place} was not checked" in warning and "no usable mapping" not in warning


def test_the_warning_says_if_the_name_is_unknown(mutate):
    [warning] = mutate(custom({f"{PREFIX}nbl0": 1}))
    assert warning.endswith("no usable mapping has that name")


def test_what_only_looks_like_a_request_is_no_warning(mutate):
    tolerant = pod(container("main", {"nlb0": 1}), tolerations=[{"key": REGION}], labels={NAME: ""})
    assert mutate(tolerant, *MAPPINGS, custom({"template": MAPPINGS[0]})) == []


def test_a_tuning_for_an_unknown_function_is_a_warning(mutate):
    good, bad = (kernel_tuning(name, [name], [entry()]) for name in ("nlb3", "nlb33"))
    for [warning] in (mutate(POD, beside_mappings=[good, bad]), mutate(good, bad)):
        assert 'KernelTuning "nlb33"' in warning and "the nearest is nlb3" in warning


def test_merges_that_come_out_too_long_end_a_pods_merging(mutate):
    """Otherwise every container that differs from the one before it would cost a whole merge."""
    def entries(half):
        return [entry("Xgemm", device=f"d{half}-{number}") for number in range(200)]

    tunings = [kernel_tuning(f"t{half}", ["nlb0", "nlb3"], entries(half)) for half in range(2)]

    def merged(*functions):
        asking = pod(*(container(f"c{n}", {name: 1}) for n, name in enumerate(functions)))
        warnings = mutate(asking, beside_mappings=tunings)
        assert len(warnings) == len(functions)
        return sum("its entries take more than" in warning for warning in warnings)

    assert merged(*["nlb0", "nlb3"] * 10) == 5
    assert merged(*["nlb0"] * 20) == 20
