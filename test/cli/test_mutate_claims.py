"""`kubefpga mutate` on pods that get claims, and on claims."""

import json

import pytest
import yaml

from support.cards import NLB0, NLB3
from support.claiming import (OTHER_INTERFACE, asking, build, fpga_function, quota_key, request,
                              resource_claim)
from support.tuning import entry, kernel_tuning
from support.workloads import (PREFIX, REGION, admitted_container, af_resource, function_mapping,
                               pod, region_mapping)

MAPPINGS = [
    fpga_function("compress", "first", "second"), build("first", NLB0),
    build("second", NLB3, OTHER_INTERFACE), function_mapping("nlb3", NLB3),
    function_mapping("ready", NLB0, "af"), region_mapping("card")]


@pytest.fixture
def mutate(kubefpga, tmp_path):
    def run(obj, *flags, mappings=MAPPINGS, status=0):
        path = tmp_path / "mappings.yaml"
        path.write_text(yaml.safe_dump_all(mappings))
        return kubefpga("mutate", "-f", "-", "--mappings", path, "-o", "json", *flags,
                        stdin=json.dumps(obj), status=status)

    return run


def ports_of(translated):
    """For each container, the template and the request of each of its ports."""
    spec = translated["spec"]
    templates = {each["name"]: each["resourceClaimTemplateName"] for each in spec["resourceClaims"]}
    containers = spec.get("initContainers", []) + spec["containers"]
    assert not any(each["resources"].get("limits") for each in containers)
    return [[f"{templates[claim['name']]}/{claim['request']}"
             for claim in each["resources"]["claims"]] for each in containers]


@pytest.mark.parametrize("container, ports", [
    (asking("main", {"compress": 2}), ["kubefpga-2-compress/port-1", "kubefpga-2-compress/port-2"]),
    (asking("main", {PREFIX + "nlb3": 1, "compress": 1}),
     ["kubefpga-1-compress/port-1", "kubefpga-1-nlb3/port-1"]),
    (asking("main", {PREFIX + "ready": 1}), ["kubefpga-1-ready/port-1"]),
    (asking("main", {PREFIX + "card": 1}), ["kubefpga-1-card/port-1"]),
    (asking("main", {af_resource(NLB0): 1}), ["kubefpga-1-ready/port-1"]),
    (asking("main", {REGION: 1}), ["kubefpga-1-card/port-1"]),
    (admitted_container("main", NLB3), ["kubefpga-1-nlb3/port-1"]),
])
def test_every_name_becomes_a_claim_once(mutate, container, ports):
    result = mutate(pod(container), "--claims")
    translated = json.loads(result.stdout)

    assert (ports_of(translated), result.stderr) == ([ports], "")
    assert json.loads(mutate(translated, "--claims").stdout) == translated


def test_containers_have_ports_of_their_own(mutate):
    asked = pod(asking("one", {"compress": 1}), asking("two", {"compress": 1}),
                initContainers=[asking("first", {PREFIX + "nlb3": 1})])

    assert ports_of(json.loads(mutate(asked, "--claims").stdout)) == [
        ["kubefpga-1-nlb3/port-1"], ["kubefpga-2-compress/port-1"], ["kubefpga-2-compress/port-2"]]


def test_without_the_flag_only_a_function_becomes_a_claim(mutate):
    def translated(limits):
        return json.loads(mutate(pod(asking("main", limits))).stdout)

    assert ports_of(translated({"compress": 1})) == [["kubefpga-1-compress/port-1"]]
    assert "resourceClaims" not in translated({PREFIX + "nlb3": 1})["spec"]


def test_a_function_gets_its_tuning(mutate):
    tuning = kernel_tuning("fast", ["compress"], [entry()])
    result = mutate(pod(asking("main", {"compress": 1})), mappings=MAPPINGS + [tuning])

    [variable] = json.loads(result.stdout)["spec"]["containers"][0]["env"]
    assert (variable["name"], result.stderr) == ("KUBEFPGA_TUNING", "")


@pytest.mark.parametrize("obj, cause", [
    (pod(asking("main", {"compres": 1})), "did you mean kubefpga.io/compress?"),
    (pod(asking("main", {"nlb3": 1})), f"ask for {PREFIX}nlb3"),
    (pod(asking("main", {PREFIX + "compress": 1})), "ask for kubefpga.io/compress"),
    (pod(asking("main", {"compress": 1, PREFIX + "nlb3": 1})), "webhook.claims"),
    (pod(asking("main", {"compress": 33})), "at most 32 FPGAs for one function"),
    (pod(asking("main", {"compress": 1}), nodeName="worker"), "spec.nodeName"),
    (pod(asking("main", {"compress": 1}),
         resourceClaims=[{"name": "kubefpga-0", "resourceClaimName": "mine"}]),
     "kept for kubefpga's own"),
    (resource_claim(request("theirs")), "theirs is not mapped"),
])
def test_a_denial_names_the_cause(mutate, obj, cause):
    assert cause in mutate(obj, status=1).stderr


def test_a_quota_on_the_resource_denies_and_one_on_the_class_holds(mutate):
    def under(key, status):
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                 "spec": {"hard": {key: 2}}}
        return mutate(pod(asking("main", {"compress": 1})), mappings=MAPPINGS + [quota],
                      status=status).stderr

    assert quota_key("compress") in under("requests.kubefpga.io/compress", 1)
    assert under(quota_key("compress"), 0) == ""


@pytest.mark.parametrize("mappings, status, message", [
    (MAPPINGS[:1], 1, "there is no Bitstream named first or second"),
    (MAPPINGS[:2], 0, "lacks a build: there is no Bitstream named second"),
    (MAPPINGS[:2] + [build("second", NLB3)], 1, "first and second are both for interface"),
    ([fpga_function("compress", *"abcdefghi")], 1, "a list of 1 to 8 names"),
    ([{**MAPPINGS[0], "apiVersion": "kubefpga.io/v1"}], 1, "needs apiVersion kubefpga.io/v1alpha1"),
    ([{**MAPPINGS[0], "kind": "FPGAFunction"}], 1, "unknown kind FPGAFunction"),
])
def test_a_function_that_lacks_something_says_what(mutate, mappings, status, message):
    asked = pod(asking("main", {"compress": 1}))
    assert message in mutate(asked, mappings=mappings, status=status).stderr
