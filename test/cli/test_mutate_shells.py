"""`kubefpga mutate` on pods that were written for AMD's device plugin."""

import json

import pytest
import yaml

from support.claiming import asking, quota_key, request, resource_claim
from support.shells import U55C, U55C_MAPPING
from support.workloads import REGION, pod, region_mapping

ON = "--amd-plugin-names"
OLD_KEY = f"requests.{U55C}"


@pytest.fixture
def mutate(kubefpga, tmp_path):
    def run(obj, *flags, beside=(), status=0):
        path = tmp_path / "mappings.yaml"
        path.write_text(yaml.safe_dump_all([region_mapping("card"), *beside]))
        return kubefpga("mutate", "-f", "-", "--mappings", path, "-o", "json", *flags,
                        stdin=json.dumps(obj), status=status)

    return run


def test_a_shells_name_becomes_a_claim_once_and_needs_no_mapping(kubefpga):
    def mutate(obj):
        return json.loads(kubefpga("mutate", "-f-", "-ojson", ON, stdin=json.dumps(obj)).stdout)

    admitted = mutate(pod(asking("a", {U55C: 2, "amd.com/gpu": 1}), asking("b", {U55C: 1})))

    assert admitted["spec"]["resourceClaims"] == [
        {"name": "kubefpga-0", "resourceClaimTemplateName": f"kubefpga-3-{U55C_MAPPING}"}]
    assert [each["resources"]["limits"] for each in admitted["spec"]["containers"]] == [
        {"amd.com/gpu": 1}, {}]
    assert mutate(admitted) == admitted


def test_without_the_flag_the_name_is_left_to_amds_plugin(mutate):
    admitted = json.loads(mutate(pod(asking("main", {U55C: 1, "fpga.intel.com/card": 1}))).stdout)

    assert admitted["spec"]["containers"][0]["resources"] == {"limits": {U55C: 1, REGION: "1"}}
    assert "is not mapped" in mutate(resource_claim(request(U55C_MAPPING)), status=1).stderr


def test_only_the_listed_namespaces_may_ask_also_by_a_claim_of_their_own(mutate):
    flags = [ON, "--amd-namespace=lab", "--amd-namespace=video"]
    for obj in pod(asking("main", {U55C: 1})), resource_claim(request(U55C_MAPPING)):
        mutate(obj, *flags, "-n", "video")
        assert "amd.namespaces" in mutate(obj, *flags, "-n", "web", status=1).stderr


@pytest.mark.parametrize("name", [f"kubefpga.io/{U55C_MAPPING}", f"fpga.intel.com/{U55C_MAPPING}"])
def test_no_other_prefix_reaches_a_shell(mutate, name):
    assert "is not mapped" in mutate(pod(asking("main", {name: 1})), ON, status=1).stderr


def test_a_quota_on_amds_name_is_not_got_round(mutate):
    def quota(hard):
        return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                "spec": {"hard": hard}}

    asked, both = pod(asking("main", {U55C: 1})), quota({OLD_KEY: 2, quota_key(U55C_MAPPING): 2})

    denial = mutate(asked, ON, beside=[quota({OLD_KEY: 2})], status=1).stderr
    assert "get round its quota" in denial and quota_key(U55C_MAPPING) in denial
    assert mutate(asked, ON, beside=[both]).stderr == ""
    assert mutate(both).stderr == mutate(quota({OLD_KEY: 2})).stderr == ""
