"""What mode dra needs of the API server, and what it lets an agent do there."""

import pytest

from support import workloads
from support.api import Api, ApiError
from support.chart import CHART, pod_spec, render
from support.claiming import DRA, DRIVER
from support.cluster import SYSTEM_NAMESPACE
from support.control_plane import ControlPlane
from support.dra_rig import RETRIED_AT, agent_token
from support.waiting import wait_for

LONG = "n" * 250
CLAIMS = [{"name": "own", "resourceClaimName": "own"}]


def install(plane, *flags, **options):
    return plane.helm("install", "kubefpga", CHART, "-n", SYSTEM_NAMESPACE, "--create-namespace",
                      *flags, **options)


def test_without_the_api_the_mode_is_refused_and_the_agent_gets_nothing_for_it():
    flags = [f"--runtime-config={DRA}=false", "--feature-gates=DynamicResourceAllocation=false"]
    with ControlPlane(flags=flags) as plane:
        refused = install(plane, "--set=agent.mode=dra", check=False)
        assert refused.returncode != 0 and f"agent.mode dra needs {DRA}" in refused.stderr

        install(plane)
        agent = plane.api.get("DaemonSet", "kubefpga-agent", SYSTEM_NAMESPACE)
        assert "containerd" not in str(agent) and "cdi" not in str(agent)
        rules = plane.api.get("ClusterRole", "kubefpga-agent")["rules"]
        assert {verb for rule in rules if "pods" in rule["resources"]
                for verb in rule["verbs"]} == {"get", "list", "watch"}


def test_without_its_policy_an_agent_may_change_no_pod():
    objects = render({"agent": {"mode": "dra", "admissionPolicy": {"enabled": False}}})
    assert not [rule for rule in objects["ClusterRole/kubefpga-agent"]["rules"]
                if "pods" in rule["resources"] and "patch" in rule["verbs"]]


@pytest.mark.parametrize("socket, mounted", [(None, True), ("", False)], ids=["unset", "empty"])
def test_the_runtimes_folder_can_be_left_out(socket, mounted):
    spec = pod_spec(render({"agent": {"runtimeSocket": socket}}), "agent")
    assert ("container-runtime" in str(spec)) == mounted
    assert "plugin-registry" in str(spec)


@pytest.mark.parametrize("amd, folders", [
    ({}, ["/opt"]), (None, ["/opt"]), ({"optDir": "/srv"}, ["/srv"]), ({"optDir": ""}, [])],
    ids=["default", "values of a release without it", "another", "none"])
def test_the_folder_of_clearing_files_leaves_opt_to_the_user(amd, folders):
    spec = pod_spec(render({"amd": amd}), "agent")
    mounts = {mount["name"]: mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]}
    assert [volume["hostPath"]["path"] for volume in spec["volumes"]
            if mounts.get(volume["name"]) == "/run/kubefpga-host-opt"] == folders
    assert mounts.keys() == {volume["name"] for volume in spec["volumes"]}
    assert "opt" not in mounts and "/opt" not in mounts.values()


def refusal(call, *args, **options):
    try:
        call(*args, dryRun="All", **options)
    except ApiError as error:
        return error.message
    return ""


def resource_slice(node, name=None, driver=DRIVER, pool=None):
    return {"apiVersion": DRA, "kind": "ResourceSlice",
            "metadata": {"name": name or f"{node}-{DRIVER}"},
            "spec": {"driver": driver, "nodeName": node,
                     "pool": {"name": pool or node, "generation": 1, "resourceSliceCount": 1}}}


def annotations(changes):
    return {"metadata": {"annotations": changes}}


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane() as plane:
        install(plane)
        for node in ("here", "there", LONG):
            plane.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})
        for name, node, claims in (("ours", "here", CLAIMS), ("far", "there", CLAIMS),
                                   ("plain", "here", None)):
            pod = workloads.pod(workloads.container("main", {}), name=name, nodeName=node,
                                labels={"app": "a"}, resourceClaims=claims)
            pod["metadata"]["annotations"] = {"theirs": "a"}
            wait_for(lambda: plane.api.create(pod, SYSTEM_NAMESPACE))
        yield plane


def client_of(plane, node):
    return Api(plane.kubeconfig, agent_token(plane.api, node))


@pytest.fixture(scope="module")
def agent(control_plane):
    client = client_of(control_plane, "here")
    wait_for(lambda: "Policy" in refusal(client.create, resource_slice("there")))
    wait_for(lambda: "Policy" in refusal(client.patch, "Pod", "far", annotations({"a": "b"}),
                                         SYSTEM_NAMESPACE))
    return client


def test_an_agent_nudges_a_pod_with_claims_on_its_node(agent):
    for value in ("first", "second"):
        pod = agent.patch("Pod", "ours", annotations({RETRIED_AT: value}), SYSTEM_NAMESPACE)
        assert pod["metadata"]["annotations"] == {RETRIED_AT: value, "theirs": "a"}


@pytest.mark.parametrize("pod, patch", [
    ("far", annotations({RETRIED_AT: "now"})),
    ("plain", annotations({RETRIED_AT: "now"})),
    ("ours", annotations({"other": "a"})),
    ("ours", annotations({"theirs": "b"})),
    ("ours", annotations({"theirs": None})),
    ("ours", annotations(None)),
    ("ours", {"metadata": {"labels": {"app": "b"}}}),
    ("ours", {"metadata": {"labels": None}}),
    ("ours", {"metadata": {"finalizers": ["example.com/stay"]}}),
    ("ours", {"spec": {"activeDeadlineSeconds": 1}}),
    ("ours", {"spec": {"containers": [{**workloads.container("main", {}), "image": "other"}]}}),
])
def test_an_agent_changes_nothing_else_of_any_pod(agent, pod, patch):
    assert "an agent may change" in refusal(agent.patch, "Pod", pod, patch, SYSTEM_NAMESPACE)


def test_an_agent_writes_its_own_slice(control_plane, agent):
    created = agent.create(resource_slice("here"))
    created["spec"]["devices"] = [{"name": "port"}]
    assert agent.update(created)["spec"]["devices"]
    agent.delete("ResourceSlice", created["metadata"]["name"])

    shortened = f"{LONG[:233]}0123abcd-{DRIVER}"
    assert not refusal(client_of(control_plane, LONG).create, resource_slice(LONG, shortened))


@pytest.mark.parametrize("obj", [
    resource_slice("there"),
    resource_slice("here", pool="there"),
    resource_slice("here", driver="gpu.example.com"),
    resource_slice("here", name=f"there-{DRIVER}"),
])
def test_an_agent_makes_no_other_slice(agent, obj):
    assert "Policy" in refusal(agent.create, obj)


def test_an_agent_leaves_another_nodes_slice_alone(api, agent):
    theirs = api.create(resource_slice("there"))
    assert "Policy" in refusal(agent.update, theirs)
    assert "Policy" in refusal(agent.delete, "ResourceSlice", theirs["metadata"]["name"])
