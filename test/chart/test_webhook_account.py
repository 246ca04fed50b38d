"""What the webhook's account may write, and that the tools which deploy the chart leave it be."""

import contextlib
import hashlib
import json

import pytest

from support.admission import review
from support.api import Api, ApiError
from support.authority import new_authority
from support.chart import CHART, pod_spec, render, template
from support.cluster import SYSTEM_NAMESPACE
from support.control_plane import CRDS, ControlPlane
from support.replicas import CONFIGURATION, Replica, fpga_pod
from support.waiting import wait_for

NAME, SECRET = "kubefpga-webhook", "kubefpga-webhook-ca"
NAMES = NAME, f"zzz-{NAME}"
RELEASE = ["kubefpga", f"--namespace={SYSTEM_NAMESPACE}"]
OWNER = {"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}


def cert_manager_crd(kind):
    """Enough of it to store the chart's objects."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.cert-manager.io"},
        "spec": {"group": "cert-manager.io", "scope": "Namespaced",
                 "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as started:
        started.api.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})
        for kind in "Certificate", "Issuer":
            started.api.create(cert_manager_crd(kind))
        started.api.apply_crds(*CRDS)
        yield started


def secret(name=SECRET, **fields):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, **fields}


def refusal(write, *args):
    try:
        write(*args, dryRun="All")
    except ApiError as error:
        return error.message
    return None


def changed(obj, path, value):
    """A copy with the value at a path such as "webhooks/0/name" replaced, or for None removed."""
    root = parent = json.loads(json.dumps(obj))
    *steps, last = [int(step) if step.isdigit() else step for step in path.split("/")]
    for step in steps:
        parent = parent[step]
    if value is None:
        del parent[last]
    else:
        parent[last] = value
    return root


class TestPolicy:
    @pytest.fixture(scope="class")
    def account(self, plane):
        plane.helm("install", *RELEASE, CHART)
        client = Api(plane.kubeconfig, plane.api.token(NAME, SYSTEM_NAMESPACE))
        labelled = changed(plane.api.get(CONFIGURATION, NAME), "metadata/labels/a", "b")
        for attempt in (client.update, labelled), (client.create, secret("x"), SYSTEM_NAMESPACE):
            wait_for(lambda: "ValidatingAdmissionPolicy" in (refusal(*attempt) or ""))
        yield client
        plane.helm("uninstall", *RELEASE, "--no-hooks")

    @pytest.mark.parametrize("name", NAMES)
    @pytest.mark.parametrize("path, value, message", [
        ("webhooks/0/clientConfig/caBundle", "YQ==", None),
        ("webhooks/0/clientConfig/service/path", "/pods/a", None),
        ("webhooks/0/rules/0/resources", ["secrets"], "which requests"),
        ("webhooks/0/matchConditions", None, "which requests"),
        ("webhooks/0/failurePolicy", "Fail", "which requests"),
        ("webhooks/0/objectSelector", {"matchLabels": {"a": "b"}}, "which requests"),
        ("webhooks/0/name", "other.kubefpga.io", "which requests"),
        ("webhooks/0", None, "which requests"),
        ("webhooks/0/clientConfig", {"url": "https://other.invalid"}, "only its own"),
        ("webhooks/0/clientConfig/service/name", "other", "only its own"),
        ("webhooks/0/clientConfig/service/namespace", "other", "only its own"),
        ("webhooks/0/clientConfig/service/port", 8443, "only its own"),
        ("metadata/annotations", {"a": "b"}, "the metadata"),
        ("metadata/ownerReferences", [OWNER], "the metadata"),
    ])
    def test_a_change_of_a_configuration(self, plane, account, name, path, value, message):
        why_not = refusal(account.update, changed(plane.api.get(CONFIGURATION, name), path, value))
        assert message in (why_not or "") if message else why_not is None

    def test_the_webhook_that_fails_closed_keeps_its_path_and_its_place(self, plane, account):
        before = plane.api.get(CONFIGURATION, NAME)
        moved = changed(before, "webhooks/1/clientConfig/service/path", "/pods/a")
        assert "only its own" in refusal(account.update, moved)
        reordered = changed(before, "webhooks", before["webhooks"][::-1])
        assert "which requests" in refusal(account.update, reordered)

    def test_it_makes_no_other_secret_and_no_token(self, account):
        token = secret(type="kubernetes.io/service-account-token")
        token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "kubefpga-agent"}

        assert refusal(account.create, secret(data={"ca.crt": "YQ=="}), SYSTEM_NAMESPACE) is None
        for other in secret("other"), token:
            assert "only the Opaque Secret" in refusal(account.create, other, SYSTEM_NAMESPACE)

    def test_it_changes_only_the_ca_in_its_secret(self, plane, account):
        before = plane.api.create(secret(data={"note": "YQ=="}), SYSTEM_NAMESPACE)

        assert refusal(account.update, changed(before, "data/ca.key", "YQ==")) is None
        for path, value in ("data/note", None), ("immutable", True), ("metadata/labels", {"a": ""}):
            assert "only ca.crt and ca.key" in refusal(account.update, changed(before, path, value))


def deploy_with_helm(plane, values, *flags):
    """Yields after each step."""
    for verb, more in ("install", {}), ("upgrade", {"warmPlacement": False}):
        plane.helm(verb, *RELEASE, CHART, "--values=-", *flags,
                   stdin=json.dumps({**values, **more}))
        yield
    plane.helm("rollback", *RELEASE, *flags)
    yield
    plane.helm("uninstall", *RELEASE, "--no-hooks")


def deploy_with_kubectl(plane, values, *flags):
    manifests = template(values, plain=True).stdout
    for _ in range(2):
        plane.kubectl("apply", "--filename=-", *flags, stdin=manifests)
        yield
    plane.kubectl("delete", "--filename=-", "--wait=false", stdin=manifests)


@contextlib.contextmanager
def chart_replica(plane, values, pair):
    """A process with the flags and the account that the chart gives its pods."""
    folder = pair.cert.parent
    (folder / "token").write_text(plane.api.token(NAME, SYSTEM_NAMESPACE))
    (folder / "ca.crt").write_text(plane.api.ca_file.read_text())
    host, port = plane.api.server.removeprefix("https://").split(":")
    flags = [flag.replace("/etc/kubefpga/tls/tls.crt", str(pair.cert))
             .replace("/etc/kubefpga/tls/tls.key", str(pair.key))
             for flag in pod_spec(render(values), "webhook")["containers"][0]["args"]
             if flag.startswith(("--tls", "--namespace", "--service", "--webhook", "--older"))]
    env = {"KUBEFPGA_SERVICE_ACCOUNT_DIR": folder, "KUBERNETES_SERVICE_HOST": host,
           "KUBERNETES_SERVICE_PORT": port}
    with Replica(*flags, env=env) as replica:
        yield replica.wait_ready()


def is_current(client):
    """Whether its path is open, or was made for the caBundle that it has."""
    digest = hashlib.sha256(client.get("caBundle", "").encode()).hexdigest()[:8]
    return client["service"]["path"].partition("-")[0] in ("/pods", f"/pods/{digest}")


@pytest.mark.parametrize("deploy, server_side, source", [
    (deploy_with_helm, "true", "self"),
    (deploy_with_helm, "true", "secret"),
    (deploy_with_helm, "false", "certManager"),
    (deploy_with_kubectl, "true", "certManager"),
    (deploy_with_kubectl, "false", "self"),
    (deploy_with_kubectl, "false", "secret"),
])
def test_deploying_again_keeps_the_secret_paths(plane, tmp_path, deploy, server_side, source):
    def clients():
        return [webhook["clientConfig"] for name in NAMES
                for webhook in plane.api.get(CONFIGURATION, name)["webhooks"]]

    def statuses():
        return [replica.post(review(fpga_pod("nlb0")), client["service"]["path"])[0]
                for client in clients()]

    pair = new_authority(tmp_path)
    own = {"secretName": "own", "caBundle": pair.cert.read_text()} if source == "secret" else {}
    values = {"crds": {"enabled": False}, "webhook": {"tls": {"source": source, **own}}}
    steps = deploy(plane, values, f"--server-side={server_side}")
    next(steps)

    with chart_replica(plane, values, pair) as replica:
        wait_for(lambda: all(map(is_current, clients())))
        before = clients()
        for _ in steps:
            assert clients() == before
            assert statuses() == [200, 403, 200] + [200, 403] * 2 + [200, 200]
