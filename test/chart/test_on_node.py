"""The chart's default values on a node with no card, after `kubectl apply -f crds/`."""

import base64
import contextlib
import http.client

import pytest

from support import workloads
from support.chart import CHART
from support.cluster import NODE, SYSTEM_NAMESPACE, running_cluster
from support.commands import command, make
from support.paths import REPO
from support.replicas import trusting
from support.waiting import wait_for

RELEASE = ["kubefpga", CHART, f"--namespace={SYSTEM_NAMESPACE}", "--wait", "--timeout=4m"]


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(fresh=True) as cluster:
        make("image")
        cluster.run("ctr", "images", "import", REPO / "build/kubefpga-image.tar")
        cluster.kubectl("apply", "-f", REPO / "crds")
        wait_for(lambda: cluster.api.create(workloads.region_mapping("board")))
        cluster.helm("install", *RELEASE, "--create-namespace")
        yield cluster


def wait_until_admitted(cluster):
    pod = workloads.pod(workloads.container("main", {"board": 1}))
    admitted = wait_for(lambda: cluster.api.create(pod, dryRun="All"))
    assert admitted["spec"]["containers"][0]["resources"]["limits"] == {workloads.REGION: "1"}


def test_crds_from_kubectl_are_used_and_left_alone(cluster):
    wait_until_admitted(cluster)
    for crd in cluster.api.list("CustomResourceDefinition"):
        assert "meta.helm.sh/release-name" not in crd["metadata"]["annotations"]
    notes = cluster.helm("get", "notes", "kubefpga", "-n", SYSTEM_NAMESPACE).stdout
    assert "fpgaregions.fpga.intel.com" in notes and " -f crds/fpgaregions.yaml" in notes


def test_only_the_api_server_is_answered(cluster):
    wait_until_admitted(cluster)
    for webhook in cluster.pods("webhook"):
        connection = http.client.HTTPSConnection(
            webhook["status"]["podIP"], 9443, context=trusting(None))
        connection._create_connection = cluster.connect
        with contextlib.closing(connection):
            connection.request("POST", "/pods", b"{}", {"Content-Type": "application/json"})
            assert connection.getresponse().status == 403


def test_the_agent_idles_quietly(cluster):
    agent, = cluster.pods("agent")
    status, = agent["status"]["containerStatuses"]
    assert status["ready"] and status["restartCount"] == 0
    levels = [line.split()[1]
              for line in cluster.logs(agent["metadata"]["name"], SYSTEM_NAMESPACE).splitlines()]
    assert set(levels) == {"info"} and len(levels) < 10
    assert cluster.api.list("FpgaDevice") == []
    node = cluster.api.get("Node", NODE)
    assert not [key for key in [*node["status"]["capacity"], *node["metadata"]["labels"]]
                if "fpga" in key]


def test_an_upgrade_to_an_own_secret_another_port_and_the_hosts_network(cluster, tmp_path):
    key, certificate = tmp_path / "tls.key", tmp_path / "tls.crt"
    command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=own", "-keyout", key, "-out", certificate,
            "-addext", f"subjectAltName=DNS:kubefpga-webhook.{SYSTEM_NAMESPACE}.svc")
    cluster.api.create({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"},
        "type": "kubernetes.io/tls",
        "stringData": {file.name: file.read_text() for file in (key, certificate)},
    }, SYSTEM_NAMESPACE)
    # The webhook has written the caBundle so far, and Helm takes a field over only when told to.
    (cluster.dir / "ca.crt").write_text(certificate.read_text())
    cluster.helm(
        "upgrade", *RELEASE, "--force-conflicts",
        "--set=webhook.tls.source=secret,webhook.tls.secretName=own",
        f"--set-file=webhook.tls.caBundle={cluster.dir}/ca.crt",
        "--set=webhook.hostNetwork=true,webhook.replicaCount=1",
        "--set=webhook.securePort=10260,webhook.healthPort=10261")

    webhook, = cluster.pods("webhook")
    assert webhook["status"]["podIP"] == webhook["status"]["hostIP"]
    cluster.connect((webhook["status"]["hostIP"], 10260)).close()
    wait_until_admitted(cluster)
    config = cluster.api.get("MutatingWebhookConfiguration", "kubefpga-webhook")["webhooks"][0]
    assert certificate.read_bytes() in base64.b64decode(config["clientConfig"]["caBundle"])
