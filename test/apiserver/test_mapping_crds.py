"""The AcceleratorFunction and FpgaRegion CRDs, on a real API server."""

import pytest
import yaml

from support.api import ApiError, load_yaml
from support.claiming import fpga_function
from support.control_plane import ControlPlane
from support.manifests import (
    EXAMPLE_MAPPINGS, EXAMPLE_WHOLE_CARDS, INTERFACE, NLB0, function, region, workloads)
from support.paths import REPO
from support.waiting import wait_for

MAPPING_CRDS = [REPO / "crds/acceleratorfunctions.yaml", REPO / "crds/fpgaregions.yaml"]
STATUS = {"devices": 3, "observedGeneration": 1, "conditions": [
    {"type": "Available", "status": "True", "reason": "DevicesFound", "message": "3 devices",
     "lastTransitionTime": "2026-01-01T00:00:00Z"}]}


def test_kubectl_applies_the_examples_and_shows_columns(control_plane, api, namespace):
    control_plane.kubectl("apply", "-n", namespace, "-f", EXAMPLE_MAPPINGS,
                          "-f", EXAMPLE_WHOLE_CARDS)
    name = "arria10.dcp1.2-nlb0-orchestrated"
    api.patch("AcceleratorFunction", name, {"status": STATUS}, namespace, "status")
    api.patch("FpgaRegion", "arria10.dcp1.2", {"status": STATUS}, namespace, "status")
    listing = control_plane.kubectl("get", "af,fpga", "-n", namespace).stdout
    rows = [line.split("/")[-1].split()[:-1] for line in listing.splitlines()]
    assert ["NAME", "MODE", "INTERFACE", "AFU", "DEVICES", "STATE"] in rows
    assert [name, "region", INTERFACE, NLB0, "3", "DevicesFound"] in rows
    assert ["NAME", "INTERFACE", "DEVICES", "STATE"] in rows
    assert ["arria10.dcp1.2", INTERFACE, "3", "DevicesFound"] in rows


def test_intels_collection_applies_unchanged(control_plane, api, namespace, samples):
    control_plane.kubectl("apply", "-n", namespace,
                          "-f", samples / "mappings/mappings-collection.yaml")
    assert len(api.list("AcceleratorFunction", namespace)) == 17
    assert len(api.list("FpgaRegion", namespace)) == 4


def test_names_and_spec_fields_are_intels(samples):
    def outline(path):
        spec = load_yaml(path)[0]["spec"]
        fields = spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        return spec["names"], spec["scope"], set(fields["properties"]), set(fields["required"])

    for path in MAPPING_CRDS:
        assert outline(path) == outline(samples / f"legacy/crd-{path.name}")


@pytest.mark.parametrize("mapping, message", [
    (function(mode="afx"), 'supported values: "af", "region"'),
    (function(mode=None), "spec.mode: Required"),
    (function(afuId=None), "spec.afuId: Required"),
    (function(afuId="D8424DC4-A4A3-C413-F89E-433683F9040B"), f'write "{NLB0}"'),
    (function(interfaceId=INTERFACE.upper()), f'write "{INTERFACE}"'),
    (function(afuId="ab" * 21), "8 to 40 lower-case hex digits"),
    (function(afuId="abcdef123"), "an even number"),
    (function(interfaceId="ab" * 17), "8 to 32 lower-case hex digits"),
    (function(interfaceId=12345678), "must be of type string"),
    (region(interfaceId="69528db6-eb31-577a-8c36-68f9faa081f6"), f'write "{INTERFACE}"'),
    (fpga_function("f"), "should have at least 1 items"),
    (fpga_function("f", *"abcdefghi"), "must have at most 8 items"),
    (fpga_function("f", "a", "b", "a"), "must not name a Bitstream twice"),
    (fpga_function("f", "store/a.gbs"), "must be the name of a Bitstream"),
    (fpga_function("f" * 64, "a"), "at most 63 characters"),
    (region(interfaceId="abcdef"), "8 to 32 lower-case hex digits"),
    (region(interfaceId="not-hexadecimal"), "8 to 32 lower-case hex digits"),
    (region(interfaceId=INTERFACE + "\n"), "8 to 32 lower-case hex digits"),
])
def test_a_bad_spec_is_refused(api, mapping, message):
    with pytest.raises(ApiError) as refusal:
        api.create(mapping, dryRun="All")
    assert refusal.value.status == 422 and message in refusal.value.message
    assert ("write" in refusal.value.message) == ("write" in message)


@pytest.mark.parametrize("mapping", [function(afuId="ab" * 20), region(interfaceId="00001234")])
def test_status_is_kept_apart_from_the_spec(api, namespace, mapping):
    assert "status" not in api.create({**mapping, "status": STATUS}, namespace)
    stored = api.patch(mapping["kind"], mapping["metadata"]["name"], {"status": STATUS}, namespace,
                       "status")
    assert stored["status"] == STATUS and stored["metadata"]["generation"] == 1


def test_the_output_of_mutate_is_valid(kubefpga, control_plane, namespace):
    objects = [workload for workload, _ in workloads()]
    output = kubefpga("mutate", "-f", "-", "--mappings", EXAMPLE_MAPPINGS,
                      stdin=yaml.safe_dump_all(objects)).stdout
    created = control_plane.kubectl("create", "--dry-run=server", "-n", namespace, "-f", "-",
                                    stdin=output)
    assert created.stdout.count("created") == len(objects)


def test_objects_stored_under_a_looser_crd_stay_usable():
    """Intel's CRDs take an odd number of digits, and any mode that starts with "af"."""
    stored = [function(mode="afx", afuId="abcdef123"), region(interfaceId="abcdef123")]
    with ControlPlane() as plane:
        api = plane.api
        for path, mapping in zip(MAPPING_CRDS, stored):
            crd = load_yaml(path)[0]
            anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            crd["spec"]["versions"] = [{"name": "v2", "served": True, "storage": True,
                                        "schema": {"openAPIV3Schema": anything}}]
            api.apply(crd)
            mapping["metadata"]["finalizers"] = ["example.com/hold"]
            wait_for(lambda: api.create(mapping))
        api.apply_crds(*MAPPING_CRDS)

        for mapping in stored:
            kind, name = mapping["kind"], mapping["metadata"]["name"]
            wait_for(lambda: api.patch(kind, name, {"status": STATUS}, "default", "status"))
            assert [item["spec"] for item in api.list(kind)] == [mapping["spec"]]
            with pytest.raises(ApiError, match="lower-case hex digits"):
                api.patch(kind, name, {"spec": {"interfaceId": "abcdef12345"}}, "default")
            api.delete(kind, name, "default")
            api.patch(kind, name, {"metadata": {"finalizers": None}}, "default")
            assert api.list(kind) == []
