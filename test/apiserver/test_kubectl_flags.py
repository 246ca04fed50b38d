"""kubectl's global flags, with kubectl itself as the judge of what they mean."""

import json
import re
import socket

import pytest

from support.commands import command

REFUSED = {"--as-user-extra", "--cache-dir", "--disable-compression", "--kuberc",
           "--log-flush-frequency", "--match-server-version", "--profile", "--profile-output",
           "--v", "--vmodule", "--warnings-as-errors"}


@pytest.fixture(scope="module")
def places(api, control_plane, tmp_path_factory):
    """What the rows below refer to."""
    namespace = api.create_namespace()
    for name in "first", "second":
        api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
                   namespace)
    pki = control_plane.dir / "pki"
    trusted = {"server": api.server, "certificate-authority": str(pki / "ca.crt")}
    clusters = {"real": trusted, "untrusted": {"server": api.server},
                "misnamed": {**trusted, "tls-server-name": "other.invalid"}}
    users = {"first": {"token": api.token("first", namespace)}, "nobody": {},
             "admin": {"client-certificate": str(pki / "admin.crt"),
                       "client-key": str(pki / "admin.key")}}
    config = tmp_path_factory.mktemp("flags") / "config"
    config.write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "real", "user": "first"}}],
        "clusters": [{"name": name, "cluster": each} for name, each in clusters.items()],
        "users": [{"name": name, "user": each} for name, each in users.items()]}))
    return {"config": config, "pki": pki, "server": api.server,
            "token": api.token("second", namespace)}


def outcome(result):
    if result.returncode == 0:
        return "allowed"
    forbidden = re.search(r'User "(?:system:serviceaccount:[^:]+:)?([^"]+)" cannot list',
                          result.stderr)
    return forbidden[1] if forbidden else "error"


@pytest.mark.parametrize("flags, expected", [
    ("", "first"),
    ("--user admin", "allowed"),
    ("--user absent", "error"),
    ("--user admin --as devices --as-uid 7", "devices"),
    ("--user admin --as visitor --as-group guests --as-group system:masters", "allowed"),
    ("--user admin --as-group system:masters", "error"),
    ("--token {token}", "second"),
    ("--username someone --password secret", "error"),
    ("--user nobody --client-certificate {pki}/admin.crt --client-key {pki}/admin.key", "allowed"),
    ("--cluster absent", "error"),
    ("--cluster untrusted", "error"),
    ("--cluster untrusted --certificate-authority {pki}/ca.crt", "first"),
    ("--cluster misnamed", "error"),
    ("--cluster misnamed --insecure-skip-tls-verify", "first"),
    ("--cluster misnamed --tls-server-name kubernetes.default.svc", "first"),
    ("--cluster misnamed -s {server}", "first"),
    ("--kubeconfig /dev/null --server={server} --insecure-skip-tls-verify --token {token}",
     "second"),
    ("--request-timeout 0", "first"),
    ("--request-timeout 60", "first"),
    ("--request-timeout 1m0.5s", "first"),
    ("--request-timeout soon", "error"),
])
def test_a_flag_means_what_it_does_to_kubectl(kubefpga, places, flags, expected):
    words = flags.format(**places).split()
    env = {"KUBECONFIG": places["config"]}

    theirs = command("kubectl", *words, "get", "--raw", "/apis/fpga.intel.com/v2/fpgaregions",
                     env=env, check=False)
    assert outcome(theirs) == expected
    assert outcome(kubefpga("devices", *words, env=env, status=None)) == expected
    assert outcome(kubefpga(*words, "devices", env=env, status=None)) == expected


def test_every_other_flag_of_kubectl_is_refused_by_name(kubefpga):
    theirs = set(re.findall(r"(--[a-z-]+)=", command("kubectl", "options").stdout))
    ours = set(re.findall(r"--[a-z-]+", kubefpga("devices", "--help").stdout))

    assert "--as" in theirs and theirs - ours <= REFUSED
    for flag in theirs - ours | {"-v"}:
        for words in ["devices", flag, "1"], [flag, "1", "devices"]:
            assert f"unknown flag {flag}\n" in kubefpga(*words, status=2).stderr


def test_the_request_timeout_ends_the_wait_for_a_silent_server(kubefpga):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = kubefpga("devices", "--server", f"http://127.0.0.1:{silent.getsockname()[1]}",
                          "--request-timeout", "100ms", status=1, timeout=25)
    assert "did not answer in time" in result.stderr


def test_a_credential_that_would_not_be_sent_is_refused(kubefpga):
    result = kubefpga("devices", "--server", "http://127.0.0.1:1", "--token", "a", status=1)
    assert "--token is not sent to a server with an http:// URL" in result.stderr
