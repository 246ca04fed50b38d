"""`cleanup`: what it removes, and what it leaves."""

from concurrent.futures import ThreadPoolExecutor

from support import workloads
from support.cards import NLB3
from support.claiming import DRA, DRIVER, request, resource_claim
from support.commands import command
from support.operating import (
    INTEL_WEBHOOK, NOFILE, OUR_WEBHOOK, RESERVED, add_device, add_node, labels_of,
    webhook_configuration, workload)
from support.waiting import wait_for
from support.workloads import container, function_mapping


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


def test_cleanup_removes_our_classes_templates_and_slices(api, namespace, run):
    def create(kind, name, spec, maker=None):
        labels = {"app.kubernetes.io/managed-by": maker} if maker else {}
        api.create({"apiVersion": DRA, "kind": kind, "spec": spec,
                    "metadata": {"name": name, "labels": labels}}, namespace)

    template = {"spec": resource_claim(request("compress"))["spec"]}
    for name, maker, driver in ("ours", "kubefpga-controller", DRIVER), ("kept", None, "gpu.test"):
        create("DeviceClass", f"{name}.{DRIVER}", {}, maker)
        create("ResourceClaimTemplate", f"kubefpga-1-{name}", template, maker)
        create("ResourceSlice", name, {"driver": driver, "nodeName": "n",
                                       "pool": {"name": "n", "resourceSliceCount": 1}})

    assert len(run("cleanup").stdout.splitlines()) == 3
    for kind in ("DeviceClass", "ResourceClaimTemplate", "ResourceSlice"):
        [left] = api.list(kind, namespace)
        assert "kept" in left["metadata"]["name"]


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
