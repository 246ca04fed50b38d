"""Which pods the controller's account may evict, on a real API server."""

import pytest

from support import workloads
from support.api import Api, ApiError
from support.cards import NLB0
from support.chart import CHART
from support.cluster import SYSTEM_NAMESPACE
from support.control_plane import ControlPlane
from support.waiting import wait_for

OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "1", "controller": True}
OURS = {"kubefpga.io/eviction": "true"}


def pod(name, container, owners=(OWNER,), annotations=None, **spec):
    made = workloads.pod(container, name=name, **spec)
    made["metadata"].update(ownerReferences=list(owners), annotations=annotations)
    return made


FPGA = workloads.admitted_container("main", NLB0)
PLAIN = workloads.container("plain", {})
PODS = [
    pod("fpga", FPGA),
    pod("sidecar", PLAIN, initContainers=[{**FPGA, "restartPolicy": "Always"}]),
    pod("claim", PLAIN, resourceClaims=[{"name": "port", "resourceClaimName": "port"}]),
    pod("plain", PLAIN),
    pod("bare", FPGA, owners=[{**OWNER, "controller": None}]),
    pod("stays", FPGA, annotations={"kubefpga.io/evict-on-failure": "false"}),
]


@pytest.fixture(scope="module")
def refusal():
    """Why the API server refuses an eviction, by default to the controller; or None."""
    with ControlPlane() as plane:
        team = plane.api.create_namespace()
        for each in PODS:
            plane.api.create(each, team)
        # Only now, since no webhook runs.
        plane.helm("install", "kubefpga", CHART, "-n", SYSTEM_NAMESPACE, "--create-namespace")
        controller = Api(plane.kubeconfig, plane.api.token("kubefpga-controller", SYSTEM_NAMESPACE))

        def refusal(name, labels=OURS, by_administrator=False, **options):
            client = plane.api if by_administrator else controller
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options,
                        "metadata": {"name": name, "labels": labels}}
            try:
                client.request("POST", client.path("Pod", name, team, "eviction"), eviction,
                               dryRun="All")
            except ApiError as error:
                return error.message
            return None

        wait_for(lambda: "has an FPGA" in (refusal("plain") or "") and refusal("fpga", labels={}))
        yield refusal


@pytest.mark.parametrize("name", ["fpga", "sidecar", "claim"])
def test_it_evicts_a_pod_with_an_fpga_and_a_controller(refusal, name):
    assert refusal(name, preconditions={}) is None


@pytest.mark.parametrize("name, changes, message", [
    ("plain", {}, "has an FPGA"),
    ("bare", {}, "has a controller"),
    ("stays", {}, "opts out"),
    ("plain", {"labels": {}}, "must have the label"),
    ("fpga", {"gracePeriodSeconds": 0}, "no option but"),
])
def test_it_evicts_no_other_and_none_by_force(refusal, name, changes, message):
    assert message in (refusal(name, **changes) or "")


@pytest.mark.parametrize("labels", [OURS, {}])
def test_other_people_are_not_held_to_that(refusal, labels):
    assert refusal("plain", labels, by_administrator=True, gracePeriodSeconds=0) is None
