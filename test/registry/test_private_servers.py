"""Web servers that need credentials, a CA of their own or a proxy."""

import base64
import json

import pytest

from support.authority import new_authority
from support.delivery import Build, Declaration, new_id
from support.file_server import FileServer, guarded, redirect, whole


def basic(user_and_password):
    return "Basic " + base64.b64encode(user_and_password.encode()).decode()


def test_each_server_gets_its_own_credentials_and_nobody_sees_them(
        api, controller, stack, node, interface, tmp_path):
    authority = new_authority(tmp_path)
    private, tokens, other_port = (
        stack.enter_context(FileServer(authority.issue())) for _ in range(3))
    other_host = stack.enter_context(FileServer(authority.issue(), "api.localhost"))
    plain = stack.enter_context(FileServer())
    secret = tmp_path / "secret"
    secret.mkdir()
    (secret / private.key).write_text("robot:hunter2-password\n")
    (secret / tokens.key).write_text("Bearer hunter2-token")
    (secret / plain.key.removeprefix("http_")).write_text("Bearer hunter2-for-https-only")
    password, in_url = basic("robot:hunter2-password"), basic("me:hunter2@url")

    def with_user(url):
        return url.replace("://", "://me:hunter2%40url@")

    def behind(server, authorization, route):
        return server.serve(f"/{new_id()}", guarded(authorization, route))

    def open_at(server, build):
        return server.serve(f"/{new_id()}", build.data)

    def file(build):
        return whole(build.data)

    urls = [
        lambda b: behind(private, password, file(b)),
        lambda b: behind(private, password, redirect(behind(private, password, file(b)))),
        lambda b: behind(private, password,
                         redirect(behind(tokens, "Bearer hunter2-token", file(b)))),
        lambda b: with_user(behind(private, in_url, redirect(behind(private, in_url, file(b))))),
        *(lambda b, to=to: behind(private, password, redirect(open_at(to, b)))
          for to in (other_host, other_port, plain)),
        lambda b: with_user(behind(private, in_url, redirect(open_at(other_host, b)))),
    ]
    builds = [Build(interface) for _ in urls]
    good = [Declaration(api, build, url(build)) for build, url in zip(builds, urls)]
    signed_away = redirect(f"{plain.origin}/gone?signature=hunter2-query")
    bad = [
        (with_user(f"{private.origin}/hunter2-path?token=hunter2-query"), "HTTP 404"),
        (behind(private, password, signed_away), f"redirected download from {plain.origin}"),
        (behind(private, "another", None), "HTTP 401 to our credentials"),
        (behind(other_port, password, None), "HTTP 401, and the agent has no credentials for it"),
        ("https://me:hunter2-url@127.0.0.1:port/", "the URL is malformed")]
    failing = [(Declaration(api, Build(interface), url), message) for url, message in bad]

    node.start("--download-ca", authority.cert, "--download-credentials", secret)

    statuses = [declaration.wait() for declaration in good]
    statuses += [declaration.wait("DownloadFailed", message) for declaration, message in failing]
    for stranger in (other_host, other_port, plain):
        assert stranger.requests
        assert not any(request.headers["Authorization"] for request in stranger.requests)
        assert not any("hunter2" in str(request.headers) for request in stranger.requests)
    shown = json.dumps([statuses, node.devices(), api.list("Event")])
    shown += node.agent.log_text() + controller.log_text() + node.agent.get("/metrics")[1]
    assert not any(text in shown for text in ("hunter2", password[6:], in_url[6:]))


def test_certificates_and_credentials_are_checked_and_read_anew(
        api, stack, node, interface, tmp_path):
    authority, unrelated = new_authority(tmp_path), new_authority(tmp_path)
    private = stack.enter_context(FileServer(authority.issue()))
    misnamed = stack.enter_context(FileServer(unrelated.issue(), "other.localhost"))
    bundle, credentials = tmp_path / "bundle.pem", tmp_path / private.key
    bundle.write_text(unrelated.cert.read_text())
    credentials.write_text("Bearer one\nhunter2: two")
    build = Build(interface)
    route = guarded("Bearer new", whole(build.data))
    declaration = Declaration(api, build, private.serve("/file", route))
    wrong_name = Declaration(api, Build(interface), f"{misnamed.origin}/file")
    node.start("--download-ca", bundle, "--download-credentials", tmp_path)

    assert "hunter2" not in str(declaration.wait("DownloadFailed", "more than one line"))
    wrong_name.wait("DownloadFailed", "the certificate is not trusted: it is for another host")
    credentials.write_text("Bearer new")
    declaration.wait("DownloadFailed", "not trusted: unable to get local issuer certificate")
    assert not private.requests and not misnamed.requests
    bundle.write_text(unrelated.cert.read_text() + authority.cert.read_text())
    declaration.change(url=f"{private.origin}/file?again")
    declaration.wait()


@pytest.mark.parametrize("spelling", [str.lower, str.upper])
def test_the_proxy_variables_are_followed(api, stack, node, interface, tmp_path, spelling):
    authority = new_authority(tmp_path)
    secure, barred = (
        stack.enter_context(FileServer(authority.issue(), "api.localhost")) for _ in range(2))
    plain = stack.enter_context(FileServer(host="api.localhost"))
    exempt = stack.enter_context(FileServer(host="files.lab.localhost"))
    proxy = stack.enter_context(FileServer())
    proxy.tunnels[secure.address] = secure.server_port
    tunnelled, forwarded, direct = (Build(interface) for _ in range(3))
    proxy.serve("/forwarded", forwarded.data)
    declarations = [
        Declaration(api, tunnelled, secure.serve("/file", tunnelled.data)),
        Declaration(api, forwarded, f"{plain.origin}/forwarded"),
        Declaration(api, direct, exempt.serve("/file", direct.data))]
    refused = Declaration(api, Build(interface), f"{barred.origin}/file")
    proxy_url = f"http://me:hunter2@{proxy.address}"
    variables = {"http_proxy": proxy_url, "https_proxy": proxy_url, "no_proxy": "*.lab.localhost"}

    node.start("--download-ca", authority.cert,
               env={spelling(name): value for name, value in variables.items()})

    for declaration in declarations:
        declaration.wait()
    status = refused.wait("DownloadFailed", "the proxy answered HTTP 403")
    assert {(request.method, request.target) for request in proxy.requests} == {
        ("CONNECT", secure.address), ("CONNECT", barred.address),
        ("GET", f"{plain.origin}/forwarded")}
    assert {r.headers["Proxy-Authorization"] for r in proxy.requests} == {basic("me:hunter2")}
    assert not secure.requests[0].headers["Proxy-Authorization"]
    assert "hunter2" not in str(status) + node.agent.log_text()
