"""`check`: what is wrong with an installation."""

import base64
import shlex

import pytest

from support import operating, tuning, workloads
from support.api import load_yaml
from support.cards import NLB0, NLB3
from support.chart import CHART
from support.claiming import asking
from support.commands import command
from support.control_plane import CRDS, ControlPlane
from support.manifests import EXAMPLE_MAPPINGS
from support.operating import (
    INTEL_WEBHOOK, OUR_WEBHOOK, add_device, add_node, condition, daemon_pod, labels_of, lose_node,
    set_container, set_status, webhook_configuration, workload)
from support.shells import U55C
from support.waiting import wait_for
from support.workloads import container, function_mapping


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


@pytest.mark.parametrize("reason, blames_file, fix", [
    ("ResetsExhausted", True, "power-cycle the node"),
    ("LoadFailed", True, "replace the build"),
    ("LoadFailed", False, "offered again once its card has been reset"),
    ("Faulty", True, "follow that message"),
])
def test_check_and_explain_advise_on_an_unhealthy_card_by_its_reason(
        api, report, placed, reason, blames_file, fix):
    placed("p", node=None)
    add_device(api, "n", 1, healthy=False,
               conditions=[condition("Healthy", False, reason, "the agent's words")],
               failedBitstream={"storeId": NLB0, "payloadSha256": "b" * 64,
                                "likelyCause": blames_file})
    for found in (report("check"), report("explain", "p")):
        found.says("devices", "failed", "the agent's words", fix)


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
    assert "mapping" not in report("explain", "p").steps("warning")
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


def test_check_finds_amds_plugin_on_a_node_of_ours_and_explain_its_pods(api, namespace, report):
    def run_plugin(node):
        plugin = container("main", {}, image="public.ecr.aws/xilinx_dcg/k8s-device-plugin:1.3.0")
        api.create(workloads.pod(plugin, nodeName=node, labels={"name": "device-plugin"}),
                   namespace)

    add_node(api, "ours")
    add_device(api, "ours", 1, vendor="amd")
    run_plugin("theirs")
    report("check").says("amd", "ok")
    run_plugin("ours")
    report("check").says("amd", "warning", "still runs on ours,", "amd.pluginNames")

    api.create(workloads.pod(asking("main", {U55C: 1}), name="job"), namespace)
    report("explain", "job").says("mapping", "warning", U55C, "amd.pluginNames=true")
