"""Webhook replicas that run as in a pod: under a service account with the least rights."""

import base64
import contextlib
import http.client
import json
import socket
import ssl
import threading

import jsonpatch

from support.admission import registration, review
from support.authority import new_authority
from support.binary import Daemon
from support.fault_proxy import FaultProxy
from support.waiting import DEADLINE_SECONDS, wait_for
from support.workloads import container, pod

SECRET = "webhook-ca"
CONFIGURATION = "MutatingWebhookConfiguration"
RBAC = "rbac.authorization.k8s.io"


def fpga_pod(function, **options):
    return pod(container("main", {function: 1}), **options)


def afu_of(admitted_pod):
    variables = admitted_pod["spec"]["containers"][0].get("env", [])
    return {variable["name"]: variable["value"] for variable in variables}.get("FPGA_AFU_1")


def replace_file(path, text):
    fresh = path.with_name(f"{path.name}.new")
    fresh.write_text(text)
    fresh.rename(path)


def trusting(ca_pem):
    """With None, trusts anything."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_pem:
        tls.load_verify_locations(cadata=ca_pem)
    else:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


class Replica(Daemon):
    def __init__(self, *flags, env=None):
        """Without tuning, so that its only watches are those of the two kinds of mapping."""
        super().__init__("webhook", "--listen", "127.0.0.1:0", "--shutdown-delay", "0s",
                         "--tuning=false", *flags, env=env)
        self.port = self.wait_log("serving admission")["port"]

    def certificate(self, ca_pem=None, name="127.0.0.1"):
        """What a new connection is shown, as DER."""
        with socket.create_connection(("127.0.0.1", self.port), DEADLINE_SECONDS) as connection:
            with trusting(ca_pem).wrap_socket(connection, server_hostname=name) as secured:
                return secured.getpeercert(binary_form=True)

    def resolve(self, namespace, function, host="127.0.0.1"):
        """Asks it directly. Returns the AFU ID that a pod gets, or None for a denial."""
        asking = fpga_pod(function)
        connection = http.client.HTTPSConnection(
            host, self.port, context=trusting(None), timeout=DEADLINE_SECONDS)
        with contextlib.closing(connection):
            connection.request("POST", "/pods", json.dumps(review(asking, namespace)),
                               {"Content-Type": "application/json"})
            response = json.load(connection.getresponse())["response"]
        if not response["allowed"]:
            return None
        return afu_of(jsonpatch.apply_patch(asking, base64.b64decode(response["patch"]).decode()))


class Installation(contextlib.ExitStack):
    """What the chart sets up, for the pods of one new namespace, and a fault proxy."""

    def __init__(self, api, folder, proxy_host="127.0.0.1"):
        super().__init__()
        self.api = api
        self.folder = folder
        self.namespace = api.create_namespace()
        self.authority = new_authority(folder)
        self.pair = self.authority.issue()
        self.proxy = self.enter_context(FaultProxy(api, self.pair, proxy_host))
        self.env = {
            "KUBEFPGA_SERVICE_ACCOUNT_DIR": folder, "KUBERNETES_SERVICE_HOST": proxy_host,
            "KUBERNETES_SERVICE_PORT": self.proxy.port}
        self._grant_rights()
        (folder / "token").write_text(api.token("webhook", self.namespace))
        (folder / "ca.crt").write_text(self.authority.cert.read_text())
        (folder / "namespace").write_text(self.namespace)

    def _grant_rights(self):
        def rule(group, resources, verbs, *names):
            return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(),
                    "resourceNames": names}

        name = self.namespace
        roles = {
            "Role": [rule("", "secrets", "create"),
                     rule("", "secrets", "list watch update", SECRET)],
            "ClusterRole": [
                rule("fpga.intel.com", "acceleratorfunctions fpgaregions", "list watch"),
                rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations",
                     "list watch update", name)]}
        self.api.create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "webhook"}}, name)
        for kind, rules in roles.items():
            common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
            self.api.create({**common, "kind": kind, "rules": rules}, name)
            self.api.create({
                **common, "kind": f"{kind}Binding",
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": "webhook", "namespace": name}],
            }, name)

    def grant_all_rights(self):
        """For other daemons than the webhook."""
        everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
        self.api.patch("ClusterRole", self.namespace, {"rules": [everything]})

    def start(self, *flags, env=None):
        """A replica whose certificate comes from files."""
        return self.enter_context(Replica(
            "--tls-cert", self.pair.cert, "--tls-key", self.pair.key, *flags,
            env={**self.env, **(env or {})}))

    def start_self_managed(self, *flags):
        return self.enter_context(Replica(
            "--tls-secret", SECRET, "--namespace", self.namespace, "--service", "webhook",
            "--webhook-configuration", self.namespace, "--tls-host", "127.0.0.1", *flags,
            env=self.env))

    def register(self, port, ca_file=None):
        if not self.api.find(CONFIGURATION, self.namespace):
            self.callback(self._unregister)
        configuration = registration(
            self.namespace, port, ca_file or self.authority.cert,
            namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": self.namespace}})
        if not ca_file:
            del configuration["webhooks"][0]["clientConfig"]["caBundle"]
        self.api.apply(configuration)

    def _unregister(self):
        if self.api.find(CONFIGURATION, self.namespace):
            self.api.delete(CONFIGURATION, self.namespace)

    def admit(self, function):
        """The AFU ID that the API server's dry run gives a pod."""
        return afu_of(self.api.create(fpga_pod(function), self.namespace, dryRun="All"))

    def wait_admitting(self, function):
        wait_for(lambda: self.admit(function), "the API server to call the webhook")


class PodStream:
    """A context manager that creates pods all the while, and asserts that each got `afu_id`."""

    def __init__(self, installation, function, afu_id, threads=3):
        self.admitted = 0
        self._failures = []
        self._done = threading.Event()
        self._threads = [
            threading.Thread(target=self._run, args=(installation, function, afu_id))
            for _ in range(threads)]

    def _run(self, installation, function, afu_id):
        while not self._done.wait(0.02):
            try:
                created = installation.api.create(fpga_pod(function), installation.namespace)
                assert afu_of(created) == afu_id, "a pod was not mutated"
                self.admitted += 1
            except (AssertionError, OSError) as failure:
                self._failures.append(failure)

    def wait_for_more(self, count=10):
        goal = self.admitted + count
        wait_for(lambda: self.admitted >= goal or self._failures, f"{count} more pods")

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        print(f"{self.admitted} pods were admitted")
        assert not self._failures, f"{len(self._failures)} failed, first {self._failures[0]}"
        assert self.admitted
