"""Every way to reach a cluster. The webhook is ready only once it has listed the mappings."""

import base64
import json
import select
import socket
import socketserver
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from support.waiting import wait_for

EXEC_GROUP = "client.authentication.k8s.io"

# Records each call, prints the next answer, and repeats the last one.
PLUGIN = """\
#!/bin/sh
cd "$(dirname "$0")"
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >>requests
echo "$1 $REGION" >arguments
head -n "$(wc -l <requests)" answers | tail -n 1
"""


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.fixture(scope="module")
def pki(control_plane):
    return control_plane.dir / "pki"


@pytest.fixture(scope="module")
def token(api):
    namespace = api.create_namespace()
    metadata = {"name": namespace}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": metadata}
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, namespace)
    api.create({**rbac, "kind": "ClusterRole", "rules": [
        {"apiGroups": ["fpga.intel.com"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["kubefpga.io"], "resources": ["fpgadevices"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["list", "watch"]}]})
    api.create({**rbac, "kind": "ClusterRoleBinding",
                "roleRef": {"kind": "ClusterRole", "name": namespace},
                "subjects": [{"kind": "ServiceAccount", "namespace": namespace, **metadata}]})
    return api.token(namespace, namespace)


@pytest.fixture
def kubeconfig(api, pki, token, tmp_path):
    """Writes one that uses the token. A setting of None is left out."""
    def write(user=None, cluster=None, name="config"):
        cluster = {"server": api.server, "certificate-authority": str(pki / "ca.crt"),
                   **(cluster or {})}
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump({
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {k: v for k, v in cluster.items() if v}}],
            "users": [{"name": "u", "user": {"token": token} if user is None else user}]}))
        return path

    return write


@pytest.fixture
def webhook(daemon, pki):
    def start(kubeconfig=None, **env):
        flags = ["--kubeconfig", kubeconfig] if kubeconfig else []
        return daemon("webhook", "--listen", "127.0.0.1:0", "--tls-cert", pki / "apiserver.crt",
                      "--tls-key", pki / "apiserver.key", "--shutdown-delay", "0", *flags, env=env)

    return start


@pytest.fixture
def plugin(tmp_path):
    """Makes a user whose plugin answers with each status in turn."""
    def make(*statuses, version="v1", **settings):
        script = tmp_path / "plugin"
        script.write_text(PLUGIN)
        script.chmod(0o755)
        header = {"apiVersion": f"{EXEC_GROUP}/{version}", "kind": "ExecCredential"}
        (tmp_path / "answers").write_text(
            "".join(json.dumps({**header, "status": status}) + "\n" for status in statuses))
        return {"exec": {"apiVersion": header["apiVersion"], "command": "./plugin",
                         "interactiveMode": "IfAvailable", **settings}}

    return make


def plugin_requests(folder):
    return [json.loads(line) for line in (folder / "requests").read_text().splitlines()]


def wait_refused(started, cause):
    wait_for(lambda: cause in started.log_text(), f"the log to say {cause!r}")
    assert not started.ready()


def test_certificate_files_relative_to_the_kubeconfig(webhook, kubeconfig, pki, tmp_path):
    (tmp_path / "pki").symlink_to(pki)
    webhook(kubeconfig({"client-certificate": "pki/admin.crt", "client-key": "pki/admin.key"},
                       {"certificate-authority": "pki/ca.crt"})).wait_ready()


def test_embedded_certificates(webhook, kubeconfig, pki):
    user = {"client-certificate-data": encoded(pki / "admin.crt"),
            "client-key-data": encoded(pki / "admin.key")}
    cluster = {"certificate-authority": None, "certificate-authority-data": encoded(pki / "ca.crt")}
    webhook(kubeconfig(user, cluster)).wait_ready()


def test_without_credentials_it_is_not_ready(webhook, kubeconfig):
    wait_refused(webhook(kubeconfig({})), "system:anonymous")


def test_a_token_in_the_home_folder(webhook, kubeconfig, tmp_path):
    kubeconfig(name=".kube/config")
    webhook(HOME=tmp_path).wait_ready()


def test_several_files_are_merged(webhook, kubeconfig, token, tmp_path):
    first = tmp_path / "first"
    first.write_text(json.dumps({"users": [{"name": "u", "user": {"token": token}}]}))
    second = kubeconfig({"token": "overridden"})
    webhook(KUBECONFIG=f"{tmp_path}/absent:{first}:{second}").wait_ready()


def test_the_service_account_and_its_rotation(webhook, api, pki, token, tmp_path):
    (tmp_path / "ca.crt").symlink_to(pki / "ca.crt")
    (tmp_path / "token").write_text("expired")
    server = urlsplit(api.server)
    started = webhook(KUBEFPGA_SERVICE_ACCOUNT_DIR=tmp_path,
                      KUBERNETES_SERVICE_HOST=server.hostname, KUBERNETES_SERVICE_PORT=server.port)
    wait_refused(started, "Unauthorized")
    (tmp_path / "token").write_text(token + "\n")
    started.wait_ready()


def test_a_token_file(webhook, kubeconfig, token, tmp_path):
    (tmp_path / "token").write_text(token + "\n")
    webhook(kubeconfig({"tokenFile": "token"})).wait_ready()


def test_impersonation(webhook, kubeconfig, pki):
    user = {"client-certificate": str(pki / "admin.crt"), "client-key": str(pki / "admin.key")}
    wait_refused(webhook(kubeconfig({**user, "as": "visitor"})), "visitor")


def test_a_plugin_runs_once_with_its_settings(webhook, kubeconfig, plugin, api, pki, token,
                                              tmp_path):
    user = plugin({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"},
                  version="v1beta1", args=["get-token"], provideClusterInfo=True,
                  env=[{"name": "REGION", "value": "north"}])
    cluster = {"extensions": [{"name": f"{EXEC_GROUP}/exec", "extension": {"audience": "a"}}]}
    webhook(kubeconfig(user, cluster), REGION="overridden").wait_ready()
    assert (tmp_path / "arguments").read_text() == "get-token north\n"
    assert plugin_requests(tmp_path) == [{
        "kind": "ExecCredential", "apiVersion": f"{EXEC_GROUP}/v1beta1",
        "spec": {"interactive": False, "cluster": {
            "server": api.server, "certificate-authority-data": encoded(pki / "ca.crt"),
            "config": {"audience": "a"}}}}]


def test_a_plugin_on_the_path_gives_a_certificate(webhook, kubeconfig, plugin, pki, tmp_path):
    user = plugin({"clientCertificateData": (pki / "admin.crt").read_text(),
                   "clientKeyData": (pki / "admin.key").read_text()}, command="plugin")
    webhook(kubeconfig(user), PATH=f"{tmp_path}:/usr/bin:/bin").wait_ready()
    assert plugin_requests(tmp_path)[0]["spec"] == {"interactive": False}


def test_a_plugin_runs_again_after_a_401(webhook, kubeconfig, plugin, token, tmp_path):
    webhook(kubeconfig(plugin({"token": "revoked"}, {"token": token}))).wait_ready()
    assert len(plugin_requests(tmp_path)) == 2


def test_a_missing_plugin_shows_its_hint(webhook, kubeconfig, plugin):
    user = plugin(command="./absent", installHint="Install it from the portal")
    wait_refused(webhook(kubeconfig(user)), "not installed. Install it from the portal")


def test_a_plugin_that_hangs_does_not_hold_up_the_exit(webhook, kubeconfig, plugin, tmp_path):
    mark = tmp_path / "started"
    user = plugin(command="sh", args=["-c", f"echo $$ >{mark}; exec sleep 100"])
    started = webhook(kubeconfig(user))
    pid = int(wait_for(lambda: mark.exists() and mark.read_text()))

    started.stop()
    assert not Path(f"/proc/{pid}").exists()


def test_the_server_is_verified_unless_told_otherwise(webhook, kubeconfig):
    untrusted = {"certificate-authority": None}
    wait_refused(webhook(kubeconfig(cluster=untrusted)), "certificate")
    webhook(kubeconfig(cluster={**untrusted, "insecure-skip-tls-verify": True})).wait_ready()


def test_tls_server_name(webhook, kubeconfig, api):
    """The server's certificate does not have the name localhost."""
    server = {"server": api.server.replace("127.0.0.1", "localhost")}
    wait_refused(webhook(kubeconfig(cluster=server)), "certificate")
    named = {**server, "tls-server-name": "kubernetes.default.svc"}
    webhook(kubeconfig(cluster=named)).wait_ready()


def test_an_ipv6_address(webhook, kubeconfig, api):
    cluster = {"server": api.server.replace("127.0.0.1", "[::ffff:127.0.0.1]"),
               "tls-server-name": "kubernetes.default.svc"}
    webhook(kubeconfig(cluster=cluster)).wait_ready()


class Tunnel(socketserver.StreamRequestHandler):
    """Answers CONNECT, and always leads to the test's API server."""

    def handle(self):
        self.server.requests.append(self.rfile.readline().decode().split()[:2])
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(self.server.upstream) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {self.connection: upstream, upstream: self.connection}
            while True:
                ready = select.select(list(peers), [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                peers[ready].sendall(data)


def test_proxy_url(webhook, kubeconfig, api):
    server = urlsplit(api.server)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        proxy.requests, proxy.upstream = [], (server.hostname, server.port)
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            cluster = {"proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}"}
            webhook(kubeconfig(cluster=cluster), NO_PROXY="*", no_proxy="*").wait_ready().stop()
        finally:
            proxy.shutdown()
    assert ["CONNECT", server.netloc] in proxy.requests


@pytest.mark.parametrize("no_proxy, is_direct", [
    ("*.lab.localhost", True), ("api.lab.localhost", True), ("kubernetes.default.svc", False)])
def test_no_proxy_goes_by_the_servers_host(kubefpga, kubeconfig, api, no_proxy, is_direct):
    """libcurl takes names below localhost for loopback, with no DNS."""
    cluster = {"server": api.server.replace("127.0.0.1", "api.lab.localhost"),
               "tls-server-name": "kubernetes.default.svc"}
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        env = {"HTTPS_PROXY": f"http://127.0.0.1:{refusing.getsockname()[1]}", "NO_PROXY": no_proxy}
        result = kubefpga("devices", "--kubeconfig", kubeconfig(cluster=cluster), env=env,
                          status=0 if is_direct else 1)
    assert is_direct or "cannot reach the API server" in result.stderr
