"""The chart on a real API server. No pod runs here."""

import hashlib
import shutil

import pytest

from support import workloads
from support.api import Api, ApiError
from support.chart import CHART, EVERY_OPTION, pod_spec, render
from support.cluster import SYSTEM_NAMESPACE
from support.control_plane import ControlPlane
from support.waiting import wait_for

RELEASE = ["kubefpga", f"--namespace={SYSTEM_NAMESPACE}"]
DEVICES_CRD = "fpgadevices.kubefpga.io"


@pytest.fixture(scope="module")
def control_plane():
    """Here the chart brings the CRDs."""
    with ControlPlane() as plane:
        plane.helm("install", *RELEASE, CHART, "--create-namespace")
        wait_for(lambda: plane.api.list("FpgaDevice") == plane.api.list("FpgaRegion") == [])
        yield plane


def device(node, name=None, **spec):
    return {"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
            "metadata": {"name": name or f"{node}-0000-05-00.0-0"},
            "spec": {"nodeName": node, **spec}}


def refusal(action):
    """Why the API server refuses it, or None."""
    try:
        action()
    except ApiError as error:
        return error.message
    return None


def agent_of(control_plane, node, pod):
    """A client with the token of an agent's pod on that node."""
    api = control_plane.api
    api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})
    api.create(workloads.pod(workloads.container("agent", {}), name=pod, nodeName=node,
                             serviceAccountName="kubefpga-agent"), SYSTEM_NAMESPACE)
    token = api.token("kubefpga-agent", SYSTEM_NAMESPACE,
                      boundObjectRef={"apiVersion": "v1", "kind": "Pod", "name": pod})
    return Api(control_plane.kubeconfig, token)


@pytest.fixture(scope="module")
def agent(control_plane):
    client = agent_of(control_plane, "here", "agent")
    wait_for(lambda: "ValidatingAdmissionPolicy" in (
        refusal(lambda: client.create(device("there"), dryRun="All")) or ""))
    return client


def test_an_agent_writes_its_own_nodes_devices(agent):
    created = agent.create(device("here"))
    assert agent.update({**created, "status": {"healthy": True}}, "status")["status"]["healthy"]


def test_an_agent_makes_a_device_again_with_its_cordon(agent):
    assert agent.create(device("here", "here-0000-06-00.0-0", cordoned=True))["spec"]["cordoned"]


def test_an_agent_cannot_write_another_nodes_status(api, agent):
    created = api.create(device("there"))
    with pytest.raises(ApiError, match="only the FpgaDevices of the node"):
        agent.update({**created, "status": {"healthy": False}}, "status")


@pytest.mark.parametrize("obj, message", [
    (device("elsewhere"), "only the FpgaDevices of the node"),
    (device("here", "elsewhere-0000-05-00.0-0"), "must begin with that of its node"),
    (device("here", "here-1", grant={"uid": "u", "container": "c"}), "only nodeName"),
])
def test_an_agent_cannot_create(agent, obj, message):
    with pytest.raises(ApiError, match=message):
        agent.create(obj)


def device_name(node, port):
    """As device_object_name() makes it."""
    suffix = "-" + port.replace(":", "-")
    if len(node + suffix) <= 253:
        return node + suffix
    return node[:253 - len(suffix) - 8] + hashlib.sha256(node.encode()).hexdigest()[:8] + suffix


PORTS = ["0000:05:00.0-0", "10000:af:1f.7-12", "0000:05:00.0-dfl-port.3",
         "0000:05:00.0-intel-fpga-port.10"]
LONG = "n" * 205
NODES = [
    "near", "near-2", "near-0000", "near-0000-05-00.0", "near-0000-05-00.0-0", "near.example",
    # With the first port, these make a name that is short enough, just fits, and is cut.
    LONG, LONG + "-2", LONG + "a" * 33, LONG + "b" * 34, LONG + "c" * 48,
]


@pytest.mark.usefixtures("agent")
@pytest.mark.parametrize("number", range(len(NODES)))
def test_an_agent_can_take_the_names_of_its_own_ports_and_no_others(control_plane, number):
    node = NODES[number]
    client = agent_of(control_plane, node, f"agent-{number}")
    for owner in NODES:
        for port in PORTS:
            name = device_name(owner, port)
            why_not = refusal(lambda: client.create(device(node, name), dryRun="All"))
            if owner == node:
                assert why_not is None
            else:
                assert "must begin with that of its node" in (why_not or ""), name


@pytest.mark.usefixtures("agent")
def test_a_token_of_no_node_writes_no_device(control_plane, api):
    client = Api(control_plane.kubeconfig, api.token("kubefpga-agent", SYSTEM_NAMESPACE))
    with pytest.raises(ApiError, match="only the FpgaDevices of the node"):
        client.create(device("here", "here-2"))


@pytest.mark.parametrize("component, verb, resource, name, allowed", [
    ("webhook", "update", "secrets", "kubefpga-webhook-ca", True),
    ("webhook", "list", "secrets", "", False),
    ("webhook", "update", "secrets", "other", False),
    ("webhook", "update", "mutatingwebhookconfigurations.admissionregistration.k8s.io", "x", False),
    ("webhook", "list", "pods", "", True),
    ("webhook", "create", "pods", "", False),
    ("controller", "patch", "fpgadevices.kubefpga.io", "", True),
    ("controller", "update", "leases.coordination.k8s.io", "other", False),
    ("controller", "create", "acceleratorfunctions.fpga.intel.com", "", False),
    ("controller", "get", "secrets", "", False),
    ("controller", "delete", "pods", "", False),
    ("agent", "watch", "pods", "", True),
    ("agent", "create", "tokenreviews.authentication.k8s.io", "", False),
    ("agent", "patch", "fpgadevices.kubefpga.io", "", False),
    ("agent", "patch", "nodes", "", False),
    ("agent", "get", "secrets", "", False),
])
def test_permissions(api, component, verb, resource, name, allowed):
    resource, _, group = resource.partition(".")
    review = api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
        "user": f"system:serviceaccount:{SYSTEM_NAMESPACE}:kubefpga-{component}",
        "resourceAttributes": {"namespace": SYSTEM_NAMESPACE, "verb": verb, "group": group,
                               "resource": resource, "name": name}}})
    assert review["status"]["allowed"] == allowed


def test_only_the_agent_fails_the_restricted_pod_security_level(api, namespace):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.patch("Namespace", namespace, {"metadata": {"labels": labels}})
    objects = render(EVERY_OPTION)

    def refusal_of(component):
        pod = {**workloads.pod(), "spec": pod_spec(objects, component)}
        return refusal(lambda: api.create(pod, namespace, dryRun="All"))

    assert "violates PodSecurity" in wait_for(lambda: refusal_of("agent"))
    assert refusal_of("webhook") is refusal_of("controller") is None


def test_only_pods_that_ask_for_an_fpga_need_the_webhook(api, namespace):
    plain, asking = workloads.container("plain", {}), workloads.container("asking", {"nlb3": 1})
    similar = {**plain, "resources": {"limits": {"fpga.intel.community/x": 1, "cpu": 1}}}

    def refusal_of(*containers, **spec):
        return refusal(lambda: api.create(workloads.pod(*containers, **spec), namespace))

    # Any other failure would mean that the API server had dialled the Service's address.
    assert "no endpoints available" in wait_for(lambda: refusal_of(plain, asking))
    assert "failed calling webhook" in refusal_of(plain, initContainers=[asking])
    assert refusal_of(plain) is refusal_of(similar) is None
    assert "spec.containers: Required value" in refusal_of()


def test_the_api_server_accepts_the_optional_objects(api):
    policies = [obj for obj in render(EVERY_OPTION).values()
                if obj["kind"] in ("NetworkPolicy", "ConfigMap", "Service", "DaemonSet")]
    assert len(policies) == 7
    for obj in policies:
        obj["metadata"]["name"] += "-copy"
        api.create(obj, dryRun="All", fieldValidation="Strict")


def test_an_upgrade_updates_the_crds(control_plane, api, tmp_path):
    newer = shutil.copytree(CHART, tmp_path / "kubefpga")
    source = newer / "crd-sources/fpgadevices.yaml"
    source.write_text(source.read_text().replace("shortNames: [", "shortNames: [newer, "))
    control_plane.helm("upgrade", *RELEASE, newer)
    crd = api.get("CustomResourceDefinition", DEVICES_CRD)
    assert "newer" in crd["spec"]["names"]["shortNames"]


def test_mappings_outlive_the_release(control_plane, api, namespace):
    mapping = api.create(workloads.region_mapping("kept"), namespace)
    control_plane.helm("uninstall", *RELEASE, "--no-hooks")
    assert not api.list("MutatingWebhookConfiguration")
    assert not api.list("admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")

    notes = control_plane.helm("install", *RELEASE, CHART).stdout
    assert api.get("FpgaRegion", "kept", namespace) == mapping
    assert DEVICES_CRD not in notes, "the CRDs are the release's again"
    assert "pod-security.kubernetes.io/enforce=privileged" in notes
