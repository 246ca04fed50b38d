"""`devices`, `explain`, `check` and `cleanup` on a control plane. The tests play the rest."""

import base64
import itertools
import json
import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support import binary, operating, tuning, workloads
from support.api import load_yaml
from support.cards import INTERFACE, NLB0, NLB3
from support.chart import CHART
from support.commands import command
from support.control_plane import CRDS, ControlPlane
from support.manifests import EXAMPLE_MAPPINGS
from support.operating import add_device, condition, labels_of, webhook_configuration, workload
from support.paths import BINARY
from support.waiting import wait_for
from support.workloads import admitted_container, container, function_mapping

OUR_WEBHOOK = "pods.kubefpga.io"
INTEL_WEBHOOK = "fpga.mutator.webhooks.intel.com"


@pytest.fixture(scope="module")
def control_plane():
    """Its own, since these verbs read, and `cleanup` changes, the whole cluster."""
    with ControlPlane(crds=CRDS) as plane:
        yield plane


@pytest.fixture
def namespace(api):
    name = api.create_namespace()
    yield name
    for kind in ("Deployment", "DaemonSet", "Pod", "AcceleratorFunction", "FpgaRegion",
                 "ResourceQuota", "KernelTuning"):
        api.delete(kind, None, name, gracePeriodSeconds=0)
    for kind in ("FpgaDevice", "Node", "MutatingWebhookConfiguration", "Bitstream", "FpgaPool"):
        api.delete(kind, None)


@pytest.fixture
def run(control_plane):
    return lambda *args, **options: binary.run(
        *args, env={"KUBECONFIG": control_plane.kubeconfig}, **options)


@pytest.fixture
def report(control_plane, namespace):
    return lambda *args, kubeconfig=control_plane.kubeconfig: operating.Report(
        kubeconfig, *args, "-n", namespace)


def add_node(api, name, labels=None, **spec):
    api.create({"apiVersion": "v1", "kind": "Node", "spec": spec,
                "metadata": {"name": name, "labels": labels or {}}})
    # The API server taints a new node as not ready.
    api.patch("Node", name, {"spec": {"taints": spec.get("taints")}})
    api.patch("Node", name, {"status": {"allocatable": {workloads.REGION: "4"}}},
              subresource="status")


def lose_node(api, name):
    """As Kubernetes marks a node that has stopped reporting."""
    api.patch("Node", name, {"status": {"conditions": [condition("Ready", "Unknown")]}},
              subresource="status")
    api.patch("Node", name, {"spec": {"taints": [
        {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}})


@pytest.fixture
def member(control_plane, api, namespace, tmp_path):
    """Makes the kubeconfig of someone who may not read Nodes."""
    names = (f"member-{number}" for number in itertools.count())
    return lambda **rights: operating.member_kubeconfig(
        api, control_plane.kubeconfig, namespace, tmp_path / next(names), **rights)


def set_status(api, obj, **status):
    metadata = obj["metadata"]
    api.patch(obj["kind"], metadata["name"], {"status": status}, metadata.get("namespace"),
              "status")


def set_container(api, pod, phase="Pending", **state):
    set_status(api, pod, phase=phase, containerStatuses=[{"name": "main", "state": state}],
               conditions=[condition("Ready", "running" in state)])


def give_device(api, pod, bus, **status):
    """Adds a device that the pod's container has claimed, and has been granted for nlb3."""
    metadata = pod["metadata"]
    holder = {"namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"]}
    claim = {**holder, "container": "main", "devices": [f"0000:{bus:02x}:00.0-0"],
             "claimedAt": "now"}
    device = add_device(api, pod["spec"]["nodeName"], bus, holder=holder, claim=claim, **status)
    api.patch("FpgaDevice", device, {"spec": {
        "grant": {"uid": holder["uid"], "container": "main"},
        "function": {"name": "nlb3", "interfaceId": INTERFACE, "afuId": NLB3}}})
    return device


@pytest.fixture
def placed(api, namespace):
    """Makes a pod that asks for nlb3, by default on node n."""
    workloads.map_functions(api, namespace, ["nlb3"])
    add_node(api, "n")

    def create(name, node="n", owner=None, **fields):
        pod = workloads.pod(admitted_container("main", NLB3), name=name, nodeName=node, **fields)
        pod["metadata"]["ownerReferences"] = owner and [{**owner, "controller": True}]
        return api.create(pod, namespace)

    return create


def daemon_pod(api, namespace, component, name, node="n", **state):
    pod = api.create(workloads.pod(container("main", {}), name=name, labels=labels_of(component),
                                   nodeName=node), namespace)
    set_container(api, pod, **state)
    return pod


def unoffered(reason, message):
    return [condition("Offered", False, reason, message)]


RESERVED = {"reservedFor": "other", "reservedAt": "2020-01-01T00:00:00.000000Z"}


def test_devices(api, namespace, run):
    api.create(function_mapping("a-preloaded", NLB3, "af"), namespace)
    api.create(function_mapping("nlb3", NLB3), namespace)
    add_device(api, "b", 1, afuId=NLB0, healthy=False,
               conditions=[condition("Healthy", False, message="too\x1b[31m hot")])
    add_device(api, "a", 2, driver="emulated")
    add_device(api, "a", 1, afuId=NLB3, programCount=7, temperatureCelsius=61, powerWatts=30,
               holder={"namespace": namespace, "pod": "trainer", "uid": "u"},
               conditions=[condition("Prepared", True)])

    assert [line.split() for line in run("devices").stdout.splitlines()] == [
        "NODE DEVICE MODE FUNCTION HOLDER HEALTH TEMP LOADS".split(),
        f"a 0000:01:00.0-0 region nlb3 {namespace}/trainer Healthy 61C 7".split(),
        "a 0000:02:00.0-0 (emulated) region <none> <none> Healthy <none> 0".split(),
        f"b 0000:01:00.0-0 region {NLB0} <none> Unhealthy <none> 0".split()]
    wide = run("devices", "-A", "-owide").stdout
    assert INTERFACE in wide and "30W" in wide and "too [31m hot" in wide and "\x1b" not in wide

    rows = json.loads(run("devices", "-o", "json").stdout)
    assert rows == yaml.safe_load(run("devices", "-o=yaml").stdout)
    assert [(row.get("function"), row["emulated"], row["healthy"]) for row in rows] == [
        ("nlb3", False, True), (None, True, True), (None, False, False)]
    assert json.loads(run("devices", "--node", "b", "-o", "json").stdout) == rows[2:]
    assert "nlb3" not in run("devices", "-n", "default").stdout


def test_devices_shows_what_a_waiting_pod_will_get(api, namespace, run, placed):
    workloads.map_functions(api, namespace, ["nlb0"])
    give_device(api, placed("loading"), 1, afuId=NLB0)
    give_device(api, placed("no-file"), 2, afuId=NLB3,
                conditions=[condition("Prepared", False, "BitstreamMissing", "no such file")])
    add_device(api, "n", 3, afuId=NLB0, holder={"namespace": namespace, "pod": "pulling"})
    # As after a restart of the agent, which leaves no Prepared condition.
    give_device(api, placed("running"), 4, afuId=NLB3)

    table = run("devices").stdout
    assert "nlb0" not in table and table.count("nlb3 (waiting)") == 2 and "<waiting>" in table
    assert [(row.get("function"), row["waiting"], row["afuId"], row.get("reason"))
            for row in json.loads(run("devices", "-o", "json").stdout)] == [
        ("nlb3", True, NLB0, None), ("nlb3", True, NLB3, "no such file"),
        (None, True, NLB0, None), ("nlb3", False, NLB3, None)]


def test_a_card_whose_agent_is_down_is_not_vouched_for(api, namespace, run, report, placed):
    pod = placed("p")
    give_device(api, pod, 1, afuId=NLB3)
    set_container(api, pod, "Running", running={})
    api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    agent = daemon_pod(api, namespace, "agent", "agent", running={})
    assert "Healthy" in run("devices").stdout and not report("explain", "p").steps("warning")

    set_container(api, agent, waiting={"reason": "CrashLoopBackOff"})
    assert "AgentDown" in run("devices").stdout
    row, = json.loads(run("devices", "-o", "json").stdout)
    assert row["agentDown"] and not row["offered"]
    report("explain", "p").says("nodes", "warning", "the agent is not running on n")


def test_a_card_on_a_dead_node_is_not_healthy(api, namespace, run, report, member):
    def health(result):
        return [line.split()[5] for line in result.stdout.splitlines()[1:]]

    for name in ("alive", "dead"):
        add_node(api, name)
        add_device(api, name, 1)
    lose_node(api, "dead")

    assert health(run("devices")) == ["Healthy", "NodeDown"]
    assert health(run("devices", "--node", "dead")) == ["NodeDown"]
    assert [(row["healthy"], row["offered"], row["nodeDown"], row.get("reason"))
            for row in json.loads(run("devices", "-o", "json").stdout)] == [
        (True, True, False, None), (False, False, True, "its node is not ready")]
    report("check").says("devices", "warning", "nodes that are not ready: dead\n")

    without_nodes = member(devices=True)
    unsure = run("devices", "--kubeconfig", without_nodes)
    assert health(unsure) == ["Healthy"] * 2 and "cannot read Nodes (forbidden)" in unsure.stderr
    checked = report("check", kubeconfig=without_nodes)
    checked.says("devices", "warning", "cannot read whether their nodes are ready (forbidden)")
    assert "devices" not in checked.steps("unknown")


def test_no_devices(namespace, run):
    result = run("devices", "-n", namespace)
    assert result.stdout == "" and "No FPGA devices found" in result.stderr
    assert json.loads(run("devices", "-o", "json").stdout) == []


def test_kubectl_runs_it_as_a_plugin(control_plane, api, namespace, tmp_path):
    (tmp_path / "kubectl-fpga").symlink_to(BINARY)
    api.create(workloads.pod(container("main", {}), name="plain"), namespace)
    context = yaml.safe_load(control_plane.kubeconfig.read_text())["current-context"]

    def fpga(*args):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
            return control_plane.kubectl("fpga", *args, check=False)

    for args in (["explain", "plain", "-n", namespace], ["explain", "-A", "pod/plain"],
                 ["--context", context, "-n", namespace, "explain", "po", "plain", "-o", "wide"]):
        assert "no container asks for" in fpga(*args).stdout
    assert "  kubectl fpga explain [flags]" in fpga("explain", "--help").stdout
    assert fpga("explain").stderr.startswith("kubectl fpga explain: ")
    assert fpga("devices", "--context=none").stderr.startswith("kubectl fpga: ")


def test_explain_names_what_it_cannot_find(api, namespace, run):
    assert "deployment/NAME" in run("explain", "absent", status=1).stderr
    assert "not found" in run("explain", "job/absent", status=1).stderr
    assert "no namespace has" in run("explain", "-A", "absent", status=1).stderr
    assert 'cannot explain a "service"' in run("explain", "service/x", status=2).stderr


def test_explain_prints_a_line_a_step(api, namespace, run):
    api.create(workloads.pod(container("main", {"nlb3": 1}), name="bypassed"), namespace)
    lines = run("explain", "bypassed", "-n", namespace, status=1).stdout.splitlines()
    assert lines[0].startswith("FAILED   mapping      the pod did not pass the kubefpga webhook")
    assert lines[1].lstrip().startswith("Fix: create the pod again")
    assert [line.split()[:2] for line in lines[2:]] == [
        ["skipped", step] for step in ("nodes", "devices", "grant", "bitstream", "load")]


def test_explain_weighs_every_node(api, namespace, report):
    def explain(*containers, **spec):
        pod = api.create(workloads.pod(*containers, **spec), namespace)
        return report("explain", pod["metadata"]["name"])

    workloads.map_functions(api, namespace, ["nlb3"])
    one, two = admitted_container("one", NLB3), admitted_container("two", NLB3)
    add_node(api, "tainted", taints=[{"key": "team", "value": "x", "effect": "NoSchedule"}])
    add_device(api, "tainted", 1)
    explain(one).fails_at("nodes", "tainted has the taint team")
    tolerant = explain(one, tolerations=[{"key": "team", "value": "x"}])
    assert tolerant.ok and tolerant.says("devices", "ok", "1 free")

    for name in ("left", "right"):
        add_node(api, name)
        add_device(api, name, 1)
        add_device(api, name, 2, holder={"namespace": "other", "pod": f"on-{name}", "uid": name})
    explain(one, two).fails_at("devices", "needs 2", "other/on-left, other/on-right")
    assert explain(one, initContainers=[two]).ok
    explain(one, initContainers=[{**two, "restartPolicy": "Always"}]).fails_at("devices", "needs 2")

    for name in ("left", "right"):
        api.patch("Node", name, {"status": {"allocatable": {workloads.REGION: "0"}}},
                  subresource="status")
    explain(one).fails_at("nodes", "the agent is not running on left, right")


def test_explain_a_pod_on_a_dead_node(api, namespace, report, member):
    def set_pod(ready, phase="Running"):
        api.patch("Pod", "p", {"status": {"phase": phase, "conditions": [ready]}}, namespace,
                  "status")

    workloads.map_functions(api, namespace, ["nlb3"])
    add_node(api, "n")
    pod = api.create(workloads.pod(admitted_container("main", NLB3), name="p", nodeName="n"),
                     namespace)
    add_device(api, "n", 1, holder={"uid": pod["metadata"]["uid"]})
    api.patch("Pod", "p", {"status": {"containerStatuses": [
        {"name": "main", "state": {"running": {}}}]}}, namespace, "status")
    members = [{"kubeconfig": member()}, {"kubeconfig": member(devices=True)}]
    set_pod(condition("Ready", True, None))
    for who in ({}, *members):
        found = report("explain", "p", **who)
        assert found.ok and "nodes" not in found.steps("unknown")

    # Kubernetes leaves a pod alone that kubelet has found unready.
    lose_node(api, "n")
    set_pod(condition("Ready", False, "ContainersNotReady"))
    report("explain", "p").fails_at("nodes", "its node n is not ready")
    for who in members:
        report("explain", "p", **who).says("nodes", "unknown", "whether its node is ready")

    set_pod(condition("Ready", False, None))
    for who in members:
        report("explain", "p", **who).fails_at("nodes", "its node n is not ready")

    set_pod(condition("Ready", False, "PodCompleted"), "Succeeded")
    assert report("explain", "p").ok


def test_explain_counts_no_card_of_a_dead_node(api, namespace, report):
    workloads.map_functions(api, namespace, ["nlb3"])
    add_node(api, "dead")
    add_device(api, "dead", 1)
    lose_node(api, "dead")
    api.create(workloads.pod(admitted_container("main", NLB3), name="p",
                             tolerations=[{"operator": "Exists"}]), namespace)
    report("explain", "p").fails_at("nodes", "nodes that are not ready: dead")

    add_node(api, "alive")
    add_device(api, "alive", 1, holder={"namespace": "other", "pod": "hog"})
    report("explain", "p").fails_at("devices", "more than 0 free", "other/hog")


def test_explain_judges_a_whole_card_by_all_its_ports(api, namespace, report):
    api.create(workloads.region_mapping("card"), namespace)
    api.create(workload("Deployment", "app", container("main", {"card": 1})), namespace)
    add_node(api, "n")
    _, second = (add_device(api, "n", 1, port, mode="regiondevel") for port in (0, 1))
    report("explain", "deployment/app").says("devices", "ok", "has 1 free")

    operating.set_device(api, second, healthy=False,
                         conditions=[condition("Healthy", False, "Faulty", "too hot")])
    report("explain", "deployment/app").fails_at("devices", f"{second} (too hot)")


def test_explain_a_template_whose_function_no_port_holds(api, namespace, report):
    api.create(function_mapping("fixed", NLB3, "af"), namespace)
    add_device(api, "n", 1, mode="af", afuId=NLB0, resource="fpga.intel.com/af-other")
    api.create(workload("Deployment", "app", container("main", {"fixed": 1})), namespace)
    found = report("explain", "deployment.apps/app")
    found.says("admission", "waiting", "pod template")
    found.fails_at("nodes", f"holds AFU {NLB3}; they hold {NLB0}")


# Words of other failures, in a name that a user chose.
NOT_FOUND = "Bitstream ecdsa-signature is not on this node: 404"


@pytest.mark.parametrize("message, step, status, phrase", [
    ("[ClaimRefused] no whole cards here", "grant", "failed", "n: no whole cards here"),
    ("[ClaimUnanswered] anything", "grant", "failed", "fpga check"),
    ("connection error: no such file", "nodes", "failed", "did not answer kubelet"),
    ("[AgentRestarting] anything", "nodes", "failed", "did not answer kubelet"),
    (f"[BitstreamUndelivered] {NOT_FOUND}", "bitstream", "failed", "describe bitstreams"),
    ("[BitstreamUndelivered] connection error", "bitstream", "failed", "describe bitstreams"),
    ("[BitstreamUntrusted] anything", "bitstream", "failed", "have the file signed"),
    ("[BitstreamAwaited] a download", "bitstream", "waiting", "a download"),
    ("[Loading] still being loaded", "load", "waiting", "still being loaded"),
    ("[PortInUse] anything", "grant", "ok", "granted"),
    ("[OfANewerAgent] a signature", "load", "failed", "follow that message"),
])
def test_explain_for_someone_who_may_read_only_pods(
        api, namespace, report, member, message, step, status, phrase):
    functions = {"main": [
        {"name": "nlb3", "mode": "region", "count": 1, "interfaceId": INTERFACE, "afuId": NLB3}]}
    pod = workloads.pod(admitted_container("main", NLB3), name="p", nodeName="n")
    pod["metadata"]["annotations"] = {"kubefpga.io/bitstreams": json.dumps(functions)}
    api.create(pod, namespace)
    waiting = {"reason": "CreateContainerConfigError", "message": (
        f"device plugin PreStartContainer rpc failed with err: rpc error: desc = {message}")}
    api.patch("Pod", "p", {"status": {"containerStatuses": [
        {"name": "main", "state": {"waiting": waiting}}]}}, namespace, "status")

    found = report("explain", "p", kubeconfig=member(mappings=False))
    found.says("mapping", "unknown", "mappings (forbidden)", "admitted for nlb3")
    found.says(step, status, phrase)


@pytest.mark.parametrize("reason", ["ContainerUnknown", "NotOffered", "PortInUse"])
def test_explain_fails_for_an_answer_that_no_device_shows(api, report, placed, reason):
    pod = placed("p")
    add_device(api, "n", 1, holder={"namespace": "other", "pod": "first", "uid": "1"})
    set_container(api, pod, waiting={"reason": "CreateContainerConfigError", "message": (
        f"device plugin PreStartContainer rpc failed: desc = [{reason}] the agent's words")})
    found = report("explain", "p")
    assert found.fails_at("load", "the agent's words") and "grant" not in found.steps("ok")

    # A claim is later news.
    give_device(api, pod, 2)
    assert report("explain", "p").ok


REPLACE_BY_HAND = "kubefpga bitstream install --force"


@pytest.mark.parametrize("reason, delivery, step, status, phrase", [
    ("BitstreamAwaited", "Downloading", "bitstream", "waiting", "the agent's words"),
    ("BitstreamUndelivered", "DownloadFailed", "bitstream", "failed", "the Bitstream's url"),
    ("BitstreamUndelivered", "FileInTheWay", "bitstream", "failed", "move that file"),
    ("BitstreamRejected", "Ready", "bitstream", "failed", "sha256 into Bitstream mine"),
    ("BitstreamInvalid", "Ready", "bitstream", "failed", "sha256 into Bitstream mine"),
    ("LoadFailed", "Ready", "load", "failed", "sha256 into Bitstream mine"),
    ("Unhealthy", "Ready", "load", "failed", "sha256 into Bitstream mine"),
    ("BitstreamRejected", None, "bitstream", "failed", REPLACE_BY_HAND),
    ("LoadFailed", None, "load", "failed", REPLACE_BY_HAND),
    ("MemoryNotCleared", None, "load", "failed", "agent.shareCardMemory"),
])
def test_explain_advises_by_where_the_file_comes_from(
        api, report, placed, reason, delivery, step, status, phrase):
    declared = [("another", NLB0, "Ready"), *[("mine", NLB3, delivery)] * bool(delivery)]
    for name, afu_id, _ in declared:
        api.create(workloads.bitstream(name, afu_id, "a" * 64))
    give_device(
        api, placed("p"), 1, conditions=[condition("Prepared", False, reason, "the agent's words")],
        bitstreams=[{"name": name, "sha256": "a" * 64, "state": state}
                    for name, _, state in declared],
        failedBitstream={"storeId": NLB3, "payloadSha256": "b" * 64, "likelyCause": True})

    found = report("explain", "p")
    found.says(step, status, phrase)
    assert found.steps("failed") == ([step] if status == "failed" else [])
    assert not (delivery and REPLACE_BY_HAND in str(found))


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"])
def test_explain_judges_every_pod_of_a_workload(api, namespace, report, placed, kind):
    def explain():
        return report("explain", f"{kind}/app")

    def kill(device):
        operating.set_device(api, device, healthy=False,
                             conditions=[condition("Healthy", False, "Faulty", "too hot")])

    app = api.create(workload(kind, "app", container("main", {"nlb3": 1})), namespace)
    labels = {**app["spec"]["selector"]["matchLabels"], "pod-template-hash": "1"}
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "app", "uid": app["metadata"]["uid"]}
    if kind == "Deployment":
        owner.update(kind="ReplicaSet", name="app-1", uid="1")
    stranger = {**owner, "name": "stranger-1", "uid": "2"}
    add_node(api, "m")
    devices = {}
    for bus, (name, node) in enumerate({"a": "n", "b": "m", "c": "n", "stranger": "n"}.items()):
        pod = placed(name, node, stranger if name == "stranger" else owner, labels=labels)
        devices[name] = give_device(api, pod, bus, afuId=NLB3)
        set_container(api, pod, "Running", running={})
    set_status(api, placed("replaced", owner=owner, labels=labels), phase="Failed",
               reason="UnexpectedAdmissionError")
    kill(devices["stranger"])
    assert explain().ok and explain().says("admission", "ok", "none of the other 2")

    kill(devices["c"])
    explain().fails_at("load", f"its device {devices['c']} is unhealthy: too hot")
    lose_node(api, "m")
    explain().says("admission", "ok", "2 of its 3 pods fail (b, c)")
    explain().fails_at("nodes", "its node m is not ready")


def test_explain_a_job_that_has_given_up(api, namespace, report, placed):
    job = api.create(workload("Job", "app", container("main", {"nlb3": 1})), namespace)
    labels = job["spec"]["selector"]["matchLabels"]
    add_device(api, "n", 1)
    set_container(api, placed("done", labels=labels), "Succeeded",
                  terminated={"exitCode": 0, "startedAt": "2020-01-01T00:00:00Z"})
    set_status(api, placed("lost", labels=labels), phase="Failed",
               reason="UnexpectedAdmissionError")
    assert report("explain", "job/app").ok
    set_status(api, job, startTime="2020-01-01T00:00:00Z",
               conditions=[condition("FailureTarget", True), condition("Failed", True)])
    report("explain", "job/app").fails_at("devices", "kubelet could not give it")


def test_a_card_that_is_reserved_for_another_namespace(api, namespace, run, report, placed, member):
    def names_both_remedies(found, step, device):
        return found.fails_at(step, f"kubectl fpga release {device}", "agent.shareCardMemory")

    device = add_device(api, "n", 1, **RESERVED)
    placed("pending", None)
    names_both_remedies(report("explain", "pending"), "devices", device)
    assert "<reserved for other>" in run("devices").stdout
    assert json.loads(run("devices", "-o", "json").stdout)[0]["reservedFor"] == "other"
    report("check").says("devices", "ok", "1 of them reserved")

    set_status(api, placed("turned-away"), phase="Failed", reason="UnexpectedAdmissionError",
               message="Allocate failed due to rpc error: desc = [CardReserved] for another")
    names_both_remedies(report("explain", "turned-away"), "devices", "DEVICE")

    refused = placed("refused")
    held = give_device(api, refused, 2, **RESERVED,
                       conditions=[condition("Prepared", False, "CardReserved", "for another")])
    set_container(api, refused, waiting={"reason": "CreateContainerConfigError", "message": (
        "device plugin PreStartContainer rpc failed: desc = [CardReserved] for another")})
    names_both_remedies(report("explain", "refused"), "load", held)
    names_both_remedies(report("explain", "refused", kubeconfig=member()), "load", "DEVICE")

    operating.set_device(api, device, reservedFor=namespace)
    assert report("explain", "pending").ok


NOFILE = f"{INTERFACE}.nofile.kubefpga.io/{NLB3}"


def test_explain_counts_no_card_of_a_node_that_is_barred_for_the_file(api, report, placed):
    add_device(api, "n", 1, holder={"namespace": "other", "pod": "hog"})
    add_node(api, "far", {NOFILE: "barred"})
    far = add_device(api, "far", 1)
    placed("p", None)
    found = report("explain", "p")
    found.fails_at("devices", "busy with other/hog")
    found.says("devices", "warning", "want of the file: far (nlb3)", "bitstream install FILE")

    api.create(workloads.bitstream("mine", NLB3, "a" * 64))
    operating.set_device(api, far, bitstreams=[
        {"name": "mine", "sha256": "a" * 64, "state": "DownloadFailed", "message": "no route"}])
    report("explain", "p").says("devices", "warning", "far (Bitstream mine: no route)", "reach")

    api.patch("Node", "far", {"metadata": {"labels": {NOFILE: "avoided"}}})
    assert report("explain", "p").ok


@pytest.mark.parametrize("keys, to_member, to_administrator", [
    ([NOFILE], "not your own", "that affinity is kubefpga's"),
    ([NOFILE, "rack"], "besides the pod's own rules", "it is not FPGAs"),
    (["rack"], "it is not FPGAs", "it is not FPGAs")])
def test_explain_knows_whose_affinity_keeps_a_pod_waiting(
        api, report, placed, member, keys, to_member, to_administrator):
    add_device(api, "n", 1)
    terms = [{"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}]
    pod = placed("p", None, affinity={"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
    set_status(api, pod, conditions=[condition(
        "PodScheduled", False, message="1 node(s) didn't match Pod's node affinity/selector.")])
    report("explain", "p", kubeconfig=member()).fails_at("devices", to_member)
    report("explain", "p").fails_at("devices", to_administrator)


def test_explain_draws_on_the_status_of_the_mapping(api, namespace, report, placed, member):
    def explain(reason, **who):
        set_status(api, api.get("AcceleratorFunction", "nlb3", namespace), observedGeneration=1,
                   conditions=[condition("Available", False, reason)])
        return report("explain", "p", **who)

    add_device(api, "n", 1)
    placed("p", None)
    outsider = member()
    for who in ({}, {"kubeconfig": outsider}):
        explain("NoFile", **who).says("bitstream", "warning", "no node has the file of nlb3")
    explain("Reserved", kubeconfig=outsider).fails_at(
        "nodes", "kubectl fpga release", "agent.shareCardMemory")


@pytest.mark.parametrize("reason, remedy", [
    ("NoIommu", "agent.allowWithoutIommu"), ("ForeignDevices", "stop the other device plugin"),
    ("KubeletUnaware", "agent.devicePluginDir")])
def test_a_port_that_is_not_offered_has_its_own_remedy(api, run, report, placed, reason, remedy):
    device = add_device(api, "n", 1, conditions=unoffered(reason, "the agent's words"))
    api.patch("Node", "n", {"status": {"allocatable": {workloads.REGION: "0"}}},
              subresource="status")
    placed("p", None)
    report("explain", "p").fails_at("devices", f"{device} (the agent's words)", remedy)
    report("check").says("devices", "failed", device, remedy)
    assert "Withheld" in run("devices").stdout

    add_device(api, "m", 1)
    report("check").says("devices", "warning", device, remedy)


def test_explain_suspects_an_agent_that_has_never_run(api, namespace, report):
    workloads.map_functions(api, namespace, ["nlb3"])
    add_device(api, "other", 1, interfaceId="1" * 32)
    api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    api.create(workloads.pod(container("agent", {}), labels=labels_of("agent"), nodeName="silent"),
               namespace)
    api.create(workloads.pod(admitted_container("main", NLB3), name="p"), namespace)
    report("explain", "p").fails_at("nodes", "the agent is not running on silent")


@pytest.mark.parametrize("reasons, phrase", [
    ("", "busy, or their agent is down; wait"),
    ("1 node(s) had untolerated taint {team: x}, ", "follow the other reasons"),
])
def test_explain_weighs_the_schedulers_reasons_for_a_member(
        api, namespace, report, member, reasons, phrase):
    workloads.map_functions(api, namespace, ["nlb3"])
    api.create(workloads.pod(admitted_container("main", NLB3), name="p"), namespace)
    message = (f"0/6 nodes are available: {reasons}5 Insufficient {workloads.REGION}. no new "
               "claims to deallocate, preemption: 0/6 nodes are available: 6 No victims found.")
    unscheduled = condition("PodScheduled", False, "Unschedulable", message)
    api.patch("Pod", "p", {"status": {"conditions": [unscheduled]}}, namespace, "status")
    report("explain", "p", kubeconfig=member()).says("devices", "failed", phrase)


def test_check_with_nothing_installed(report):
    found = report("check")
    assert found.steps("failed") == ["webhook", "controller", "agents"]
    assert found.steps("ok") == [
        "crds", "bitstreams", "mappings", "pools", "quotas", "tunings", "intel"]


def test_check_says_what_it_may_not_read(report, member):
    found = report("check", kubeconfig=member())
    assert not found.ok and not found.steps("failed")
    found.says("agents", "unknown", "DaemonSets (forbidden)")


def test_check_takes_out_intels_stack_in_order(control_plane, api, namespace, report):
    def fixes():
        return [found["fix"] for found in report("check").findings if found["step"] == "intel"]

    api.create(webhook_configuration("operator", INTEL_WEBHOOK, "sgx.mutator.webhooks.intel.com"))
    api.create(webhook_configuration("alone", INTEL_WEBHOOK))
    for kind, name in (("DaemonSet", "fpga-plugin"), ("DaemonSet", "gpu-plugin"),
                       ("Deployment", "fpga-admissionwebhook")):
        intels = container("main", {}, image=f"intel/intel-{name}:0.32.1")
        api.create(workload(kind, name, intels), namespace)

    found = report("check")
    found.says("intel", "warning", f"DaemonSet {namespace}/fpga-plugin", "before you install")
    found.says("intel", "warning", "Configuration operator", "keep it until")
    found.says("intel", "warning", "Configuration alone", "keep it until")
    found.says("intel", "warning", f"Deployment {namespace}/fpga-admissionwebhook", "keep it until")
    assert found.steps("warning").count("intel") == 4

    api.create(webhook_configuration("ours", OUR_WEBHOOK))
    ours = api.create(workload("Deployment", "ours", labels=labels_of("webhook")), namespace)
    assert sum("keep it until" in fix for fix in fixes()) == 3
    set_status(api, ours, replicas=1, readyReplicas=1)

    # First the plugin and the two entries, and then the server.
    for commands in (3, 1):
        advised = [fix.partition("kubectl ")[2] for fix in fixes() if "kubectl " in fix]
        assert len(advised) == commands
        for arguments in advised:
            control_plane.kubectl(*shlex.split(arguments))
    report("check").says("intel", "ok")
    kept, = api.get("MutatingWebhookConfiguration", "operator")["webhooks"]
    assert kept["name"].startswith("sgx.")


def test_check_tries_the_webhook_and_its_certificate(api, namespace, report, daemon, tmp_path):
    def make_certificate(name, days):
        command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1",
                "-days", days, "-keyout", tmp_path / f"{name}.key", "-out", tmp_path / name)
        return base64.b64encode((tmp_path / name).read_bytes()).decode()

    def trust(bundle):
        configuration = webhook_configuration("ours", OUR_WEBHOOK)
        configuration["webhooks"][0].update(
            clientConfig={"url": f"https://127.0.0.1:{port}/pods", "caBundle": bundle},
            rules=[{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                    "operations": ["CREATE"]}])
        api.apply(configuration)

    def shows(*finding):
        wait_for(lambda: report("check").says(*finding))

    api.create(webhook_configuration("ours", OUR_WEBHOOK))
    shows("webhook", "failed", "admitted without passing it")
    shows("certificate", "failed", "holds no certificate")
    assert not api.list("Pod", namespace)
    api.delete("MutatingWebhookConfiguration", "ours")

    served, other = make_certificate("served", 2), make_certificate("other", 100)
    webhook = daemon("webhook", "--listen=127.0.0.1:0", "--shutdown-delay=0s",
                     "--mappings", EXAMPLE_MAPPINGS, "--tls-cert", tmp_path / "served",
                     "--tls-key", tmp_path / "served.key")
    port = webhook.wait_log("serving admission")["port"]
    trust(other)
    shows("certificate", "failed", "does not trust")
    trust(served)
    shows("webhook", "ok", namespace)
    shows("certificate", "warning", "its CA expires at")
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    trust(base64.b64encode(base64.b64decode(served) + damaged + base64.b64decode(other)).decode())
    shows("certificate", "ok", "its CA is valid until")

    # Later tests create pods, which must not meet it.
    api.delete("MutatingWebhookConfiguration", "ours")
    unmapped = workloads.pod(container("main", {"unmapped": 1}))
    wait_for(lambda: api.create(unmapped, namespace, dryRun="All"))


def test_check_on_a_release_whose_pods_do_not_run(samples):
    with ControlPlane() as plane:
        def check():
            return operating.Report(plane.kubeconfig, "check")

        check().says("crds", "failed", "fpgaregions.fpga.intel.com", "fpgadevices.kubefpga.io",
                     f"and {len(CRDS) - 5} more")
        plane.api.apply_crds(*samples.glob("legacy/crd-*.yaml"))
        plane.helm("install", "other", CHART, "--set=nameOverride=cards")
        wait_for(lambda: check().says("webhook", "failed", "no endpoints available", "describe"))
        found = check()
        found.says("controller", "failed", "0 of 2 replicas")
        found.says("intel", "warning", "acceleratorfunctions, fpgaregions are Intel's")


@pytest.mark.parametrize("renewed, status", [("2001", "failed"), ("2201", "ok")])
def test_check_reads_the_lease(api, namespace, report, renewed, status):
    api.create(workload("Deployment", "c", labels=labels_of("controller")), namespace)
    api.patch("Deployment", "c", {"status": {"replicas": 1, "readyReplicas": 1}}, namespace,
              "status")
    api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": "kubefpga-controller"},
                "spec": {"holderIdentity": "c-1", "leaseDurationSeconds": 15,
                         "renewTime": f"{renewed}-01-01T00:00:00.000000Z"}}, namespace)
    report("check").says("controller", status)


def test_check_fails_for_an_agent_that_is_down_only_where_there_is_a_card(api, namespace, report):
    api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    api.patch("DaemonSet", "agent", {"status": {"desiredNumberScheduled": 2, "numberReady": 1}},
              namespace, "status")
    for node in ("up", "down"):
        api.create(workloads.pod(container("main", {}), name=node, labels=labels_of("agent"),
                                 nodeName=node), namespace)
    api.patch("Pod", "up", {"status": {"conditions": [condition("Ready", True)]}}, namespace,
              "status")
    add_device(api, "up", 1)
    report("check").says("agents", "warning", "1 of 2 are ready: down is not")
    add_device(api, "down", 1)
    report("check").says("agents", "failed", "1 of 2 are ready")


@pytest.mark.parametrize("component, kind, counts", [
    ("webhook", "Deployment", {"replicas": 2, "readyReplicas": 1}),
    ("controller", "Deployment", {"replicas": 2, "readyReplicas": 1}),
    ("agent", "DaemonSet", {"desiredNumberScheduled": 1, "numberReady": 1})])
def test_check_sees_a_new_pod_that_cannot_run_beside_ready_old_ones(
        api, namespace, report, component, kind, counts):
    step = "agents" if component == "agent" else component
    api.create(webhook_configuration("ours", OUR_WEBHOOK))
    add_node(api, "n")
    set_status(api, api.create(workload(kind, "d", labels=labels_of(component)), namespace),
               **counts)
    daemon_pod(api, namespace, component, "old", running={})
    new = daemon_pod(api, namespace, component, "new", waiting={"reason": "ContainerCreating"})
    assert "cannot run" not in str(report("check"))

    for reason, remedy in (("ErrImagePull", "image.tag"), ("ImagePullBackOff", "image.tag"),
                           ("InvalidImageName", "image.tag"), ("CrashLoopBackOff", "--previous"),
                           ("CreateContainerConfigError", "follow that message")):
        set_container(api, new, waiting={"reason": reason, "message": "kubelet's words"})
        report("check").says(step, "failed", f"new is in {reason} (kubelet's words)", remedy)

    # What a dead node said last is no fault of the install.
    lose_node(api, "n")
    assert "cannot run" not in str(report("check"))


def test_check_sees_a_rollout_that_gets_no_pod_or_no_node(api, namespace, report):
    controller = api.create(workload("Deployment", "c", labels=labels_of("controller")), namespace)
    set_status(api, controller, replicas=2, readyReplicas=1)
    set_status(api, daemon_pod(api, namespace, "controller", "new", None),
               conditions=[condition("PodScheduled", False, message="too little memory")])
    report("check").says("controller", "warning", "new has no node (too little memory)")

    for stall in (condition("ReplicaFailure", True, message="a quota"),
                  condition("Progressing", False, message="timed out")):
        set_status(api, controller, conditions=[stall])
        report("check").says("controller", "failed", f"rollout has stopped ({stall['message']})")


def test_check_fails_while_a_node_cannot_get_a_file(api, report):
    def set_ready(reason, **status):
        set_status(api, declared, observedGeneration=1, **status,
                   conditions=[condition("Ready", reason == "Staged", reason, "its message")])
        return report("check")

    declared = api.create(workloads.bitstream("nlb3", NLB3, "a" * 64))
    report("check").says("bitstreams", "waiting", "nlb3")
    set_ready("Staged").says("bitstreams", "ok", "1 declared")
    set_ready("Conflict").says("bitstreams", "warning", "nlb3 (its message)", "delete one")
    found = set_ready("DownloadFailed", failures=[
        {"node": "far", "reason": "DownloadFailed", "message": "no route"},
        {"node": "full", "reason": "DiskFull", "message": "no room"}])
    found.says("bitstreams", "failed", "nlb3 on far (no route)", "reach that server")
    found.says("bitstreams", "failed", "nlb3 on full (no room)", "make room")


@pytest.mark.parametrize("key", [
    "requests.fpga.intel.com/nlb3", "fpga.intel.com/nlb3", f"limits.{workloads.REGION}"])
def test_check_fails_for_a_quota_that_counts_nothing(api, namespace, report, key):
    working = f"requests.{workloads.REGION}"
    workloads.map_functions(api, namespace, ["nlb3"])
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                "spec": {"hard": {key: "1", "pods": "9"}}}, namespace)
    report("check").says("quotas", "failed", key, working, f"-n {namespace} resourcequota cards")

    api.patch("ResourceQuota", "cards", {"spec": {"hard": {key: None, working: "1"}}}, namespace)
    report("check").says("quotas", "ok", "1 limit FPGAs")


@pytest.mark.parametrize("denial, advice", [
    ('private.pods.kubefpga.io" denied the request: no mapping', "add the mapping"),
    ('private.pods.kubefpga.io" denied the request: ResourceQuota "q"', "correct the quota"),
    ("pods.kubefpga.io\" denied the request: only the API server's private call", "fpga check"),
    ("fpga.intel.com/nlb3 was not translated: kubefpga's webhook", "fpga check"),
    ('pods.example.com" denied the request', "it is not kubefpga")])
def test_explain_tells_one_denial_from_another(api, namespace, report, denial, advice):
    app = api.create(workload("Deployment", "app", container("main", {"nlb3": 1})), namespace)
    set_status(api, app, conditions=[
        condition("ReplicaFailure", True, message=f'admission webhook "{denial}')])
    report("explain", "deployment/app").fails_at("admission", advice)


def test_check_reports_what_the_controller_says_of_mappings_and_pools(api, namespace, report):
    for name, reason in (("elsewhere", "NoSuchInterface"), ("fileless", "NoFile")):
        set_status(api, api.create(function_mapping(name, NLB3), namespace),
                   conditions=[condition("Available", False, reason, "its message")])
    pool = api.create(workloads.pool("short", NLB3, 2))
    report("check").says("pools", "waiting", "short")
    set_status(api, pool, observedGeneration=1,
               conditions=[condition("Ready", False, "CannotLoad", "no file")])

    found = report("check")
    found.says("pools", "warning", "short (no file)")
    found.says("mappings", "warning", f"{namespace}/fileless (its message)")
    assert "elsewhere" not in str(found)


def test_a_tuning_that_is_not_used_is_reported(api, namespace, report, placed):
    add_device(api, "n", 1)
    placed("p", None)
    unused = api.create(load_yaml(tuning.EXAMPLE)[0], namespace)
    assert not report("explain", "p").steps("warning")
    set_status(api, unused, conditions=[condition("Accepted", False, "UnknownFunction", "a typo")])

    named = f"{namespace}/{unused['metadata']['name']} (a typo)"
    report("check").says("tunings", "warning", named)
    report("explain", "p").says("mapping", "warning", named)


def test_check_sees_a_private_webhook_that_cannot_be_called_and_keeps_its_path(api, report):
    path = f"/pods/{'5ec2e7' * 12}"
    configuration = webhook_configuration("ours", f"private.{OUR_WEBHOOK}", OUR_WEBHOOK)
    private, public = (webhook["clientConfig"] for webhook in configuration["webhooks"])

    def check():
        api.apply(configuration)
        found = report("check")
        assert "5ec2e7" not in str(found)
        return found

    public["caBundle"] = "AAAA"
    check().says("webhook", "failed", f"private.{OUR_WEBHOOK} in ours has no secret path")
    private["service"]["path"] = path
    check().says("webhook", "failed", "in ours has no caBundle")
    private["caBundle"] = "AAAA"
    assert "cannot be called" not in str(check())


def secret(name, folder, subject="kubefpga webhook CA", maker="kubefpga", **more):
    """By default as the webhook makes it."""
    command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", f"/CN={subject}", "-keyout", folder / "ca.key",
            "-out", folder / "ca.crt")
    return {"apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": maker}},
            "stringData": {key: (folder / key).read_text() for key in ("ca.crt", "ca.key")} | more}


def test_cleanup_leaves_a_secret_with_anything_of_the_users(api, namespace, run, tmp_path):
    theirs = secret("own-ca", tmp_path, "example.com")
    both = secret("one-more-ca", tmp_path)
    both["stringData"]["ca.crt"] += theirs["stringData"]["ca.crt"]
    for kept in (theirs, both, secret("other-key", tmp_path, notes="mine"),
                 secret("other-maker", tmp_path, maker="cert-manager")):
        name = api.create(kept, namespace)["metadata"]["name"]
        run("cleanup", "-n", namespace, f"--tls-secret={name}")
        assert api.find("Secret", name, namespace)


def test_cleanup_removes_exactly_ours(api, namespace, run, tmp_path):
    others = {"fpga.intel.com/arria10": "true", "kubefpga.io/modes": "x",
              "warm.kubefpga.io/by-hand": "x", f"warm.kubefpga.io/{'a' * 33}": "x"}
    other_taint = {"key": "kubefpga.io/other", "effect": "NoSchedule"}
    add_node(api, "n", {**others, "kubefpga.io/mode": "af", f"warm.kubefpga.io/{'a' * 32}": "true",
                        NOFILE: "barred"},
             taints=[{"key": "kubefpga.io/reprogramming", "effect": "NoSchedule"}, other_taint])
    add_node(api, "untouched", others)
    add_device(api, "n", 1)
    api.create(webhook_configuration("ours", f"private.{OUR_WEBHOOK}", OUR_WEBHOOK))
    api.create(webhook_configuration("zzz-ours", f"private.{OUR_WEBHOOK}"))
    api.create(webhook_configuration("kubefpga-webhook", INTEL_WEBHOOK, OUR_WEBHOOK))
    api.create(secret("kubefpga-webhook-ca", tmp_path), namespace)
    api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": "kubefpga-controller"}}, namespace)
    api.create(function_mapping("kept", NLB3), namespace)
    api.create(workloads.pool("kept", NLB3, 1))

    planned = run("cleanup", "-n", namespace, "--dry-run").stdout
    done = run("cleanup", "-n", namespace).stdout
    assert done == planned.replace("would remove", "removed") and len(done.splitlines()) == 6
    assert run("cleanup", "-n", namespace).stdout == ""

    def names(kind):
        return [obj["metadata"]["name"] for obj in api.list(kind, namespace)]

    node = api.get("Node", "n")
    assert (node["metadata"]["labels"], node["spec"]["taints"]) == (others, [other_taint])
    assert names("FpgaDevice") == names("Lease") == names("Secret") == []
    assert names("MutatingWebhookConfiguration") == ["kubefpga-webhook"]
    assert names("AcceleratorFunction") == names("FpgaPool") == ["kept"]


def test_cleanup_keeps_a_reservation(api, namespace, run):
    add_device(api, "n", 1)
    reserved = add_device(api, "n", 2, **RESERVED)
    assert f"kept fpgadevices {reserved}" in run("cleanup", "-n", namespace).stdout
    assert [device["metadata"]["name"] for device in api.list("FpgaDevice")] == [reserved]


def test_cleanup_refuses_while_kubefpga_is_installed(api, namespace, run):
    add_device(api, "n", 1)
    api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    assert f"still installed ({namespace}/agent)" in run("cleanup", status=1).stderr
    assert api.list("FpgaDevice")


def test_cleanup_waits_for_daemons_that_are_ending(api, namespace, run):
    def pod_lists():
        return api.count_requests("LIST", resource="pods")

    api.create(workloads.pod(container("main", {}), name="agent", labels=labels_of("agent"),
                             nodeName="n"), namespace)
    assert "still installed" in run("cleanup", "--wait=0", status=1).stderr
    api.delete("Pod", "agent", namespace)
    # No kubelet ends it, as on a dead node.
    run("cleanup", "--wait=100ms")

    with ThreadPoolExecutor() as threads:
        before = pod_lists()
        cleaning = threads.submit(run, "cleanup")
        wait_for(lambda: pod_lists() >= before + 3)
        last_words = add_device(api, "n", 1)
        api.delete("Pod", "agent", namespace, gracePeriodSeconds=0)
        assert last_words in cleaning.result().stdout
