"""What the controller's account may do to a Node, on a real API server."""

import pytest

from support.api import Api, ApiError
from support.chart import CHART
from support.cluster import SYSTEM_NAMESPACE
from support.control_plane import ControlPlane
from support.waiting import wait_for

THEIRS = {"key": "example.com/pool", "value": "a", "effect": "NoExecute"}
OURS = {"key": "kubefpga.io/reprogramming", "effect": "NoSchedule"}
OWNER = {"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}


def labels(changes):
    return {"metadata": {"labels": changes}}


def taints(*wanted):
    return {"spec": {"taints": list(wanted)}}


@pytest.fixture(scope="module")
def refusal():
    """Why the API server refuses the controller a patch of a Node, or None."""
    with ControlPlane() as plane:
        plane.helm("install", "kubefpga", CHART, "-n", SYSTEM_NAMESPACE, "--create-namespace")
        for name in "bare", "marked":
            plane.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
        plane.api.patch("Node", "bare", {"spec": {"taints": None}})
        plane.api.patch("Node", "marked", {
            **labels({"zone": "a", "kubefpga.io/mode": "af"}), **taints(THEIRS, OURS)})
        client = Api(plane.kubeconfig, plane.api.token("kubefpga-controller", SYSTEM_NAMESPACE))

        def refusal(node, patch):
            try:
                client.patch("Node", node, patch, dryRun="All")
            except ApiError as error:
                return error.message
            return None

        wait_for(lambda: "ValidatingAdmissionPolicy" in (refusal("bare", labels({"a": "b"})) or ""))
        yield refusal


@pytest.mark.parametrize("node, patch", [
    ("bare", labels({"kubefpga.io/mode": "region", "warm.kubefpga.io/0a": "true"})),
    ("bare", taints(OURS)),
    ("marked", labels({"kubefpga.io/mode": None})),
    ("marked", taints(THEIRS)),
])
def test_it_keeps_its_own_labels_and_taint(refusal, node, patch):
    assert refusal(node, patch) is None


@pytest.mark.parametrize("patch, message", [
    (labels({"zone": "b"}), "kubefpga's labels"),
    (labels({"zone": None}), "kubefpga's labels"),
    (labels({"notkubefpga.io/mode": "af"}), "kubefpga's labels"),
    (taints(OURS), "NoSchedule taints"),
    (taints(THEIRS, {**OURS, "effect": "NoExecute"}), "NoSchedule taints"),
    ({"spec": {"unschedulable": True}}, "only the labels and taints"),
    ({"metadata": {"annotations": {"a": "b"}}}, "only the labels and taints"),
    ({"metadata": {"ownerReferences": [OWNER]}}, "only the labels and taints"),
])
def test_it_changes_nothing_else(refusal, patch, message):
    assert message in (refusal("marked", patch) or "")
