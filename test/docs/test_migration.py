"""Follows docs/migration.md on a real cluster. The tests are its steps, and run in order.

The CRDs, mappings and pods are Intel's own. Its programs cannot run here, so objects with their
names and labels stand in for them.
"""

import json
import os
import shutil

import pytest
import yaml

from support import pages, workloads
from support.api import load_yaml
from support.cards import INTERFACE, NLB3
from support.cluster import BUSYBOX, NODE, running_cluster
from support.commands import make
from support.paths import BINARY, REPO
from support.waiting import wait_for

PAGE = REPO / "docs/migration.md"
INTEL_NAMESPACE = "intelfpgaplugin-system"
CONFIGURATION = "inteldeviceplugins-mutating-webhook-configuration"
FPGA_ENTRY, SGX_ENTRY = "fpga.mutator.webhooks.intel.com", "sgx.mutator.webhooks.intel.com"
PLUGIN_KIND = "deviceplugin.intel.com/v1/FpgaDevicePlugin"
MAPPING_CRDS = ["acceleratorfunctions.fpga.intel.com", "fpgaregions.fpga.intel.com"]


def plugin_daemon_set():
    labels = {"app": "intel-fpga-plugin"}
    container = {"name": "plugin", "image": BUSYBOX, "command": ["sleep", "3600"]}
    return {
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": "intelfpgaplugin-fpgadeviceplugin", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}}}


def plugin_crd():
    schema = {"openAPIV3Schema": {"type": "object"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "fpgadeviceplugins.deviceplugin.intel.com"},
        "spec": {"group": "deviceplugin.intel.com", "scope": "Cluster",
                 "names": {"kind": "FpgaDevicePlugin", "plural": "fpgadeviceplugins"},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}}


def webhook_configuration():
    entry = {
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
        "clientConfig": {"service": {"namespace": INTEL_NAMESPACE, "name": "webhook"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                   "operations": ["CREATE", "UPDATE"]}]}
    return {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": CONFIGURATION},
            "webhooks": [{"name": name, **entry} for name in (FPGA_ENTRY, SGX_ENTRY)]}


def mappings_of(api, *metadata):
    return {(kind, item["metadata"]["namespace"], item["metadata"]["name"]):
            [item["spec"], *(item["metadata"][key] for key in metadata)]
            for kind in ("AcceleratorFunction", "FpgaRegion") for item in api.list(kind)}


def webhook_entries(api):
    configuration = api.get("MutatingWebhookConfiguration", CONFIGURATION)
    return [entry["name"] for entry in configuration["webhooks"]]


def crd_specs(api):
    return [api.get("CustomResourceDefinition", name)["spec"] for name in MAPPING_CRDS]


@pytest.fixture(scope="module")
def cluster(samples):
    with running_cluster(fresh=True) as cluster:
        make("image")
        cluster.run("ctr", "images", "import", REPO / "build/kubefpga-image.tar")
        api = cluster.api
        api.apply_crds(*samples.glob("legacy/crd-*.yaml"))
        for namespace in "default", cluster.create_namespace():
            for mapping in load_yaml(samples / "mappings/mappings-collection.yaml"):
                api.create(mapping, namespace)
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": INTEL_NAMESPACE}})
        api.create(plugin_daemon_set(), INTEL_NAMESPACE)
        api.create(plugin_crd())
        wait_for(lambda: api.create({"apiVersion": "deviceplugin.intel.com/v1",
                                     "kind": "FpgaDevicePlugin", "metadata": {"name": "sample"}}))
        api.create(webhook_configuration())
        yield cluster


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.api


@pytest.fixture(scope="module", autouse=True)
def before(api):
    found = {"mappings": mappings_of(api, "uid", "generation"), "crds": crd_specs(api)}
    assert len(found["mappings"]) == 42
    return found


@pytest.fixture(scope="module")
def folder(cluster, samples):
    """Where the admin works, with the files that the page leaves to them."""
    folder = cluster.dir / "admin"
    (folder / "manifests").mkdir(parents=True)
    for pod in samples.glob("legacy/v0.32.1-pod-*.yaml"):
        shutil.copy(pod, folder / "manifests")
    for name in "charts", "crds":
        (folder / name).symlink_to(REPO / name)
    (folder / "kubectl-fpga").symlink_to(BINARY)

    values, = map(yaml.safe_load, pages.blocks(PAGE, "yaml"))
    values["image"] = {"repository": "localhost/kubefpga", "tag": "dev"}
    values["agent"].update(storeDir=str(cluster.store), emulate={
        "rootDir": str(cluster.cards), "cards": [{"interfaceId": INTERFACE}]})
    # One replica of each starts sooner.
    values["webhook"] = {"replicaCount": 1, "shutdownDelay": "1s"}
    values["controller"] = {"replicaCount": 1}
    (folder / "my-values.yaml").write_text(json.dumps(values))
    return folder


@pytest.fixture(scope="module")
def followed():
    """The blocks that have been run."""
    return set()


@pytest.fixture(scope="module")
def follow(cluster, folder, followed):
    """Runs the page's block that has these words, and returns what it printed."""
    def run(words):
        block = pages.block_with(PAGE, words)
        followed.add(block)
        return cluster.run("bash", "-e", "-o", "pipefail", "-c", block, cwd=folder,
                           env={"PATH": f"{folder}:{os.environ['PATH']}"}).stdout

    return run


def test_the_backup_serves_to_try_the_workloads(follow):
    follow(">mappings.json")
    shown = follow("fpga mutate")
    assert workloads.REGION in shown and workloads.af_resource(NLB3) in shown


def test_the_plugin_is_stopped_in_either_way(follow, api):
    wait_for(lambda: api.list("Pod", INTEL_NAMESPACE))
    follow("get fpgadeviceplugins")
    follow("get daemonsets")
    assert api.list(PLUGIN_KIND) == api.list("DaemonSet") == api.list("Pod", INTEL_NAMESPACE) == []


def test_the_chart_installs_and_leaves_intels_crds(follow, api, before):
    api.create(workloads.pod(workloads.admitted_container("main", "0" * 32), name="old",
                             schedulerName="none"))
    follow("helm install")
    assert crd_specs(api) == before["crds"]


def test_only_the_fpga_entry_leaves_intels_webhooks(follow, api, cluster):
    assert FPGA_ENTRY in cluster.run(BINARY, "check", check=False).stdout
    follow("kubectl patch")
    assert webhook_entries(api) == [SGX_ENTRY]
    # The webhook's Service is wired up a moment after Helm has seen its pod ready.
    shown = wait_for(lambda: follow("fpga check"))
    assert FPGA_ENTRY not in shown and NODE in shown


@pytest.mark.parametrize("mode, resource", [
    ("orchestrated", workloads.REGION), ("preprogrammed", workloads.af_resource(NLB3))])
def test_intels_demo_pods_are_admitted_unchanged(api, folder, mode, resource):
    pod, = load_yaml(folder / f"manifests/v0.32.1-pod-{mode}.yaml")
    container, = api.create(pod)["spec"]["containers"]
    assert container["resources"]["limits"] == {resource: "1", "cpu": "1", "hugepages-2Mi": "20Mi"}


def test_a_pod_starts_on_a_bitstream_of_the_store(api, cluster, kubefpga, tmp_path):
    bitstream = tmp_path / "nlb3.gbs"
    kubefpga("emulate", "bitstream", "--interface-id", INTERFACE, "--afu-id", NLB3,
             "--out", bitstream)
    kubefpga("fpga_tool", "--store", cluster.store, "-b", bitstream, "install")
    api.create(load_yaml(REPO / "docs/examples/pod.yaml")[0])
    wait_for(lambda: api.get("Pod", "loopback", "default")["status"]["phase"] == "Succeeded")
    assert cluster.logs("loopback", "default").strip() == NLB3


def test_the_pods_from_before_are_listed(follow):
    assert follow("!kubefpga.io/fpga") == "\tdefault\told\n"


def test_with_our_crds_every_mapping_is_intact_and_gets_a_status(follow, api, before):
    follow("--force-conflicts")
    assert crd_specs(api) != before["crds"]
    assert mappings_of(api, "uid", "generation") == before["mappings"]
    wait_for(lambda: "status" in api.get("FpgaRegion", "d5005", "default"), timeout=120)


def test_going_back(follow, api, before):
    follow("helm uninstall")
    assert [pod["metadata"]["name"] for pod in api.list("Pod", "default")] == ["old"]
    assert len(api.list("MutatingWebhookConfiguration")) == 1
    assert webhook_entries(api) == [FPGA_ENTRY, SGX_ENTRY]
    assert len(api.list("DaemonSet", INTEL_NAMESPACE)) == 1
    assert mappings_of(api, "uid", "generation") == before["mappings"]


def test_the_backup_restores_deleted_mappings(follow, api, cluster):
    mappings = mappings_of(api)
    cluster.kubectl("delete", "customresourcedefinitions", *MAPPING_CRDS)
    follow("create -f mappings.json")
    assert mappings_of(api) == mappings


def test_every_command_of_the_page_was_run(followed):
    assert followed == set(pages.blocks(PAGE, "sh"))
