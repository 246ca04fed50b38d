"""Webhook replicas that run as in a pod: under a service account with the least rights."""

import base64
import contextlib
import functools
import http.client
import json
import socket
import ssl
import threading

import jsonpatch

from support.admission import registration, review
from support.authority import new_authority
from support.binary import Daemon
from support.chart import render
from support.fault_proxy import FaultProxy
from support.waiting import DEADLINE_SECONDS, wait_for
from support.workloads import container, pod

SECRET = "webhook-ca"
CONFIGURATION = "MutatingWebhookConfiguration"
WATCHES = 5  # of a Replica: three kinds of mapping, Bitstreams and quotas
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


@functools.cache
def chart_configurations():
    return [obj for obj in render().values() if obj["kind"] == CONFIGURATION]


class Replica(Daemon):
    def __init__(self, *flags, env=None):
        """Without tuning, so that its only watches are those of mappings and quotas."""
        super().__init__("webhook", "--listen", "127.0.0.1:0", "--shutdown-delay", "0s",
                         "--tuning=false", *flags, env=env)
        self.port = self.wait_log("serving admission")["port"]

    def certificate(self, ca_pem=None, name="127.0.0.1"):
        """What a new connection is shown, as DER."""
        with socket.create_connection(("127.0.0.1", self.port), DEADLINE_SECONDS) as connection:
            with trusting(ca_pem).wrap_socket(connection, server_hostname=name) as secured:
                return secured.getpeercert(binary_form=True)

    def connect(self, host="127.0.0.1"):
        return contextlib.closing(http.client.HTTPSConnection(
            host, self.port, context=trusting(None), timeout=DEADLINE_SECONDS))

    def post(self, body, path="/pods", connection=None):
        """Calls it directly, and returns (status, text)."""
        with contextlib.nullcontext(connection) if connection else self.connect() as used:
            used.request("POST", path, json.dumps(body).encode(),
                         {"Content-Type": "application/json"})
            response = used.getresponse()
            return response.status, response.read().decode()

    def resolve(self, namespace, function, host="127.0.0.1"):
        """Asks it directly. Returns the AFU ID that a pod gets, or None for a denial."""
        asking = fpga_pod(function)
        with self.connect(host) as connection:
            _, text = self.post(review(asking, namespace), connection=connection)
        response = json.loads(text)["response"]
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
        self.configurations = [self.namespace, f"zzz-{self.namespace}"]
        self.configuration_flags = [
            f"--webhook-configuration={name}" for name in self.configurations]
        self.callback(self._unregister)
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
            "Role": [rule("", "secrets", "create"), rule("", "pods", "list watch"),
                     rule("", "secrets", "list watch update", SECRET)],
            "ClusterRole": [
                rule("fpga.intel.com", "acceleratorfunctions fpgaregions", "list watch"),
                rule("kubefpga.io", "bitstreams fpgafunctions", "get list watch"),
                rule("", "resourcequotas", "list watch"),
                rule("admissionregistration.k8s.io", "mutatingwebhookconfigurations",
                     "list watch update", *self.configurations)]}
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
            *self.configuration_flags, "--tls-host", "127.0.0.1", *flags,
            env=self.env))

    def _selector(self):
        return {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}

    def register(self, port, ca_file=None):
        """As for a webhook that is run by hand."""
        configuration = registration(self.namespace, port, ca_file or self.authority.cert,
                                     namespaceSelector=self._selector())
        if not ca_file:
            del configuration["webhooks"][0]["clientConfig"]["caBundle"]
        self.api.apply(configuration)

    def register_chart(self, port, with_bundle=True):
        """The chart's configurations, for replicas that have `configuration_flags`."""
        bundle = {"caBundle": base64.b64encode(self.authority.cert.read_bytes()).decode()}

        def aimed(webhook):
            url = f"https://127.0.0.1:{port}" + webhook["clientConfig"]["service"].get("path", "")
            return {**webhook, "namespaceSelector": self._selector(),
                    "clientConfig": {"url": url, **(bundle if with_bundle else {})}}

        for name, configuration in zip(self.configurations, chart_configurations(), strict=True):
            self.api.apply({**configuration, "metadata": {"name": name},
                            "webhooks": list(map(aimed, configuration["webhooks"]))})

    def _unregister(self):
        for name in self.configurations:
            if self.api.find(CONFIGURATION, name):
                self.api.delete(CONFIGURATION, name)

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
