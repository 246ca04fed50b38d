"""Warm placement and KUBEFPGA_TUNING. test_properties.py checks the patch on generated pods."""

import json

import pytest

from support.admission import (
    ARRIA, NLB0, NLB3, PREFERRED, container, file_term, function, pairs, pod, review, warm_term,
    warm_terms, write_mappings)
from support.api import load_yaml
from support.tuning import (
    EXAMPLE, EXAMPLE_FUNCTION, VARIABLE, delivered, entry, kernel_tuning, key_of, variables)

CONTAINER_LIMIT = 65536


def warnings(webhook, *containers):
    return webhook.answer(review(pod(*containers))).get("warnings", [])


def preferred(admitted):
    return admitted["spec"]["affinity"]["nodeAffinity"][PREFERRED]


@pytest.fixture
def mutate(kubefpga, tmp_path):
    """Admits a pod, whose containers are to ask for the function f, with these KernelTunings."""
    def run(asked, tunings, *flags, status=0):
        path = write_mappings(tmp_path / "mappings.yaml", [function("f"), *tunings])
        result = kubefpga("mutate", "-f", "-", "--mappings", path, "-o", "json", *flags,
                          stdin=json.dumps(asked), status=status)
        if status == 0:
            result.pod = json.loads(result.stdout)
            result.containers = result.pod["spec"]["containers"]
        return result

    return run


def test_each_function_that_is_loaded_on_demand_is_preferred_once(full_webhook):
    admitted = full_webhook.admit(pod(
        container({"nlb0": 2, "nlb0-alias": 1}), container({"nlb0": 1, "nlb3": 1}, "second"),
        container({"stratix-card": 1}, "developer")))
    assert preferred(admitted) == [file_term(ARRIA, NLB0), file_term(ARRIA, NLB3),
                                   *warm_terms(ARRIA, NLB0), *warm_terms(ARRIA, NLB3)]
    assert preferred(full_webhook.admit(pod(container({"nlb0-ready": 1})))) == [
        file_term(ARRIA, NLB0)]


@pytest.mark.parametrize("affinity", [
    "text", [], {"nodeAffinity": 1}, {"nodeAffinity": {PREFERRED: {}}}])
def test_an_affinity_of_the_wrong_type_is_left_alone(full_webhook, affinity):
    admitted = full_webhook.admit(pod(container({"nlb0": 1}), affinity=affinity))
    assert admitted["spec"]["affinity"] == affinity


def test_mutate_makes_the_same_pod(full_webhook, kubefpga):
    asked = pod(container({"nlb0": 1, "nlb3": 1}), container({"card": 1}, "developer"),
                affinity={"nodeAffinity": {PREFERRED: [warm_term(ARRIA, NLB3, weight=5)]}})
    result = kubefpga("mutate", "-f", "-", *full_webhook.flags, "-o", "json",
                      stdin=json.dumps(asked))
    assert json.loads(result.stdout) == full_webhook.admit(asked)


def test_by_default_there_is_tuning_but_no_warm_placement(mutate):
    [example] = load_yaml(EXAMPLE)
    asked, objects = pod(container({EXAMPLE_FUNCTION: 1})), [function(EXAMPLE_FUNCTION), example]
    result = mutate(asked, objects)
    assert preferred(result.pod) == [file_term(ARRIA, NLB0)]
    assert delivered(result.containers[0]) == example["spec"]["entries"]
    assert delivered(mutate(asked, objects, "--tuning=false").containers[0]) is None


def test_tunings_stay_in_their_namespace(full_webhook):
    asked = pod(container({"nlb0": 1}))
    assert delivered(full_webhook.admit(asked)["spec"]["containers"][0])
    assert not delivered(full_webhook.admit(asked, "limited")["spec"]["containers"][0])


@pytest.mark.parametrize("own", [{"value": "[]"}, {}, {"valueFrom": {"configMapKeyRef": {}}}])
def test_a_container_keeps_its_own_variable(full_webhook, own):
    asked = container({"nlb0": 1}, env=[{"name": VARIABLE, **own}])
    admitted = full_webhook.admit(pod(asked))["spec"]["containers"][0]
    assert admitted["env"] == pairs((ARRIA, NLB0)) + asked["env"]
    assert warnings(full_webhook, asked) == [
        'container "main": it keeps its own KUBEFPGA_TUNING, which is not what its KernelTunings '
        "give"]


def test_a_collision_is_a_warning_and_a_second_pass_is_silent(full_webhook):
    asked = container({"nlb3-ready": 1})
    assert warnings(full_webhook, asked) == [
        'container "main": KernelTunings "a" and "b" differ on Xgemv in precision 32 for the '
        'device "default"; the first wins']
    assert warnings(full_webhook, *full_webhook.admit(pod(asked))["spec"]["containers"]) == []


def test_objects_that_agree_do_not_collide(mutate):
    result = mutate(pod(container({"f": 1})), [kernel_tuning(n, ["f"], [entry()]) for n in "ab"])
    assert delivered(result.containers[0]) == [entry()] and result.stderr == ""


def entries_of_size(size):
    """Entries whose compact JSON takes exactly that many bytes."""
    def length(entries):
        return len(json.dumps(entries, separators=(",", ":")))

    entries = []
    while length(entries + [added := entry("Xgemm", device=f"d{len(entries)}")]) <= size:
        entries.append(added)
    for each in entries[:size - length(entries)]:
        each["vendor"] += "x"
    entries[0]["architecture"] += "x" * (size - length(entries))
    return sorted(entries, key=key_of)


@pytest.mark.parametrize("objects", [1, 3])
@pytest.mark.parametrize("excess", [0, 1])
def test_a_container_gets_all_its_entries_or_none(mutate, objects, excess):
    entries = entries_of_size(CONTAINER_LIMIT + excess)
    result = mutate(pod(container({"f": 1})), [
        kernel_tuning(f"t{n}", ["f"], entries[n::objects]) for n in range(objects)])
    assert delivered(result.containers[0]) == (None if excess else entries)
    assert ("its entries take more than 65536 bytes" in result.stderr) == bool(excess)


def test_the_containers_of_a_pod_share_a_limit_on_every_pass(mutate):
    tunings = [kernel_tuning("t", ["f"], entries_of_size(CONTAINER_LIMIT))]
    first = mutate(pod(*(container({"f": 1}, f"c{n}") for n in range(5))), tunings)
    assert [len(variables(each)) for each in first.containers] == [1, 1, 1, 1, 0]
    assert 'container "c4": it gets no KUBEFPGA_TUNING' in first.stderr
    assert mutate(first.pod, tunings).pod == first.pod


def test_at_most_sixteen_objects_apply_to_a_container(mutate):
    tunings = [kernel_tuning(f"t{n}", ["f"], [entry(device=f"d{n}")]) for n in range(17)]
    asked = pod(container({"f": 1}))
    assert len(delivered(mutate(asked, tunings[:16]).containers[0])) == 16
    result = mutate(asked, tunings)
    assert delivered(result.containers[0]) is None and "more than 16" in result.stderr


def test_a_bad_tuning_in_a_file_is_an_error_unless_tuning_is_off(mutate):
    asked, tunings = pod(container({"f": 1})), [kernel_tuning("t", ["f"], [entry(WGS1=0)])]
    assert 'mappings.yaml:3: KernelTuning "t": spec.entries[0]: WGS1=0' in mutate(
        asked, tunings, status=1).stderr
    mutate(asked, tunings, "--tuning=false")
