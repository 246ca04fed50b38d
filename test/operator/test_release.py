"""`helm test`, `helm upgrade` and `helm uninstall`, in this order."""

import shutil

from support import cards, workloads
from support.cards import NLB3
from support.chart import CHART
from support.cluster import CARD_COUNT, NODE, SYSTEM_NAMESPACE
from support.waiting import wait_for

RELEASE = ["kubefpga", f"--namespace={SYSTEM_NAMESPACE}"]
OUR_TAINT = {"key": "kubefpga.io/reprogramming", "effect": "PreferNoSchedule"}
OTHER_TAINT = {"key": "example.com/other", "effect": "PreferNoSchedule"}


def test_helm_test_passes_and_keeps_no_rights(cluster, api, report):
    wait_for(lambda: report("check").ok)
    printed = cluster.helm("test", *RELEASE, "--logs").stdout
    for step in ("crds", "webhook", "certificate", "controller", "agents", "devices",
                 "bitstreams", "pools", "quotas", "tunings", "intel"):
        assert f"ok       {step}" in printed
    assert f"{CARD_COUNT} of them emulated" in printed
    for kind in ("ClusterRoleBinding", "RoleBinding", "ServiceAccount"):
        assert not api.find(kind, "kubefpga-check", SYSTEM_NAMESPACE)


def everything(cluster):
    """The name of every object in the cluster that has to do with kubefpga."""
    kinds = cluster.kubectl("api-resources", "--verbs=list", "-o", "name").stdout.split()
    kinds = [kind for kind in kinds if not kind.startswith(("events", "componentstatuses"))]
    lines = cluster.kubectl(
        "get", ",".join(kinds), "-A", "--no-headers", "-o",
        "custom-columns=K:.kind,N:.metadata.name,S:.metadata.namespace,V:.apiVersion").stdout
    return {" ".join(line.split()[:2]) for line in lines.splitlines() if "fpga" in line}


def test_a_pod_runs_through_an_upgrade_and_an_uninstall_that_leaves_nothing(
        cluster, api, namespace, tmp_path):
    def pod_state():
        status = api.get("Pod", "steady", namespace)["status"]
        loads = [len(card.loads) for card in cards.find_cards(cluster.cards)]
        return status["phase"], status.get("containerStatuses"), loads

    def daemons():
        return {pod["metadata"]["uid"] for component in ("webhook", "controller", "agent")
                for pod in cluster.pods(component)}

    cards.store_bitstream(cluster.store, NLB3)
    workloads.map_functions(api, namespace, ["nlb3"])
    asking = workloads.container("main", {"nlb3": 1}, "sleep 3600")
    api.create(workloads.pod(asking, name="steady"), namespace)
    wait_for(lambda: pod_state()[0] == "Running", timeout=120)
    before, old_daemons = pod_state(), daemons()

    newer = shutil.copytree(CHART, tmp_path / "kubefpga")
    source = newer / "crd-sources/fpgadevices.yaml"
    source.write_text(source.read_text().replace("shortNames: [", "shortNames: [newer, "))
    cluster.helm("upgrade", *RELEASE, newer, "--reuse-values", "--set=global.logFormat=json",
                 "--wait")
    crd = api.get("CustomResourceDefinition", "fpgadevices.kubefpga.io")
    assert "newer" in crd["spec"]["names"]["shortNames"]
    assert not daemons() & old_daemons
    assert pod_state() == before

    api.patch("Node", NODE, {"metadata": {"labels": {"fpga.intel.com/other": "kept"}},
                             "spec": {"taints": [OUR_TAINT, OTHER_TAINT]}})
    assert "kubefpga.io/mode" in api.get("Node", NODE)["metadata"]["labels"]
    assert {"Secret kubefpga-webhook-ca", "Lease kubefpga-controller"} <= everything(cluster)

    cluster.helm("uninstall", *RELEASE)

    kept = {"AcceleratorFunction nlb3", f"Namespace {SYSTEM_NAMESPACE}", "ServiceAccount default",
            "ConfigMap kube-root-ca.crt"}

    def left():
        names = everything(cluster)
        assert kept <= names
        others = [name for name in names - kept
                  if not name.startswith(("CustomResourceDefinition ", "APIService "))]
        assert not others
        return True

    # Kubernetes collects the hook's own pod a moment after Helm has deleted its Job.
    wait_for(left)
    node = api.get("Node", NODE)
    assert [label for label in node["metadata"]["labels"] if "fpga" in label] == [
        "fpga.intel.com/other"]
    assert node["spec"]["taints"] == [OTHER_TAINT]
    assert pod_state() == before
