"""`explain`: why a pod or a workload does not start."""

import json

import pytest

from support import operating, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.operating import (
    NOFILE, RESERVED, add_device, add_node, condition, give_device, labels_of, lose_node,
    set_container, set_status, workload)
from support.workloads import admitted_container, container, function_mapping


def unoffered(reason, message):
    return [condition("Offered", False, reason, message)]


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
    ("BitstreamUndelivered", "DiskFull", "bitstream", "failed", "make room"),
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


def test_explain_advises_on_what_opae_needs_only_for_a_real_intel_card(api, namespace, report,
                                                                       member, placed):
    def advice(name, **who):
        found = report("explain", name, **who)
        assert found.ok, found
        return [(each["status"], each["message"]) for each in found.findings
                if each["step"] == "container"]

    def place(name, **fields):
        asked = admitted_container("main", NLB3, **fields)
        asked["resources"]["limits"].update({"hugepages-2Mi": "32Mi", "memory": "1Gi"})
        api.create(workloads.pod(asked, container("plain", {}), name=name, nodeName="n"), namespace)
        return name

    bare = placed("bare")
    device = give_device(api, bare, 1)
    set_container(api, bare, "Running", running={})
    found = report("explain", "bare")
    found.says("container", "warning", "no huge pages", "hugepages-2Mi")
    found.says("container", "warning", "lacks IPC_LOCK", "LimitMEMLOCK")

    assert advice(place("root", securityContext={"capabilities": {"add": ["IPC_LOCK"]}})) == []
    found = report("explain", place("user", securityContext={"runAsUser": 1000}))
    found.says("container", "unknown", "IPC_LOCK does not help", "LimitMEMLOCK")
    found.says("container", "unknown", "device_ownership_from_security_context")
    assert "container" not in found.steps("warning")

    for driver in "emulated", "xocl":
        operating.set_device(api, device, driver=driver)
        assert advice("bare") == []

    # Who cannot see the card gets the advice once the container has failed.
    kubeconfig = member()
    assert advice("bare", kubeconfig=kubeconfig) == []
    set_container(api, bare, "Failed",
                  terminated={"exitCode": 1, "startedAt": "2020-01-01T00:00:00Z"})
    assert len(advice("bare", kubeconfig=kubeconfig)) == 2
