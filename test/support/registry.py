"""Debian's docker-registry, the real oras and cosign, and the servers that stand beside them."""

import base64
import hashlib
import http.client
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from support.authority import RSA, new_authority
from support.commands import command
from support.delivery import NO_PROXIES, new_id
from support.file_server import FileServer, Handler, Request, status, whole
from support.paths import tool
from support.waiting import wait_for

USER, PASSWORD, IDENTITY_TOKEN = "robot", "hunter2:password", "hunter2-identity"
PASSWORD_BCRYPT = "$2b$04$p0kuS.68GB0jmQFbNpa6BO.YyHVksB4VJaqbsFPW1WkcCaCPX22By"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"


def encode(text):
    return base64.b64encode(text.encode()).decode()


def docker_config(*hosts, password=PASSWORD):
    return json.dumps({"auths": {host: {"auth": encode(f"{USER}:{password}")} for host in hosts}})


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Registry:
    """A context manager. Registries on one folder hold the same, however they are guarded."""

    def __init__(self, folder, pair=None, listen="127.0.0.1", password=False, **settings):
        self.folder = folder
        own = Path(tempfile.mkdtemp(dir=folder))
        if password:
            (own / "passwords").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(own / "passwords")}}
        tls = {"tls": {"certificate": str(pair.cert), "key": str(pair.key)}} if pair else {}
        (own / "config.yml").write_text(json.dumps({
            "version": 0.1, "http": {"addr": f"{listen}:0", **tls},
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}}, **settings}))
        self.scheme = "oci" if pair else "oci+http"
        with open(own / "log", "w") as log:
            self._process = subprocess.Popen(
                [tool("docker-registry"), "serve", own / "config.yml"], stdout=log, stderr=log)
        self._log = own / "log"

    def __enter__(self):
        try:
            self.address = wait_for(
                lambda: re.search(r"listening on ([\d.:]+)", self._log.read_text()))[1]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def url(self, artifact):
        return f"{self.scheme}://{self.address}/{artifact}"

    def request(self, method, target, body=None, headers=None):
        """Returns the response and its body."""
        connection = http.client.HTTPConnection(self.address)
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()


class Artifact:
    """A manifest in an open registry. As text it is PATH:TAG."""

    def __init__(self, registry, path, tag):
        self.registry, self.path, self.tag = registry, path, tag
        response, self.manifest = registry.request(
            "GET", f"/v2/{path}/manifests/{tag}", headers={"Accept": f"{MANIFEST}, {INDEX}"})
        assert response.status == 200, self.manifest
        self.digest = digest_of(self.manifest)
        self.descriptor = {"mediaType": response.headers["Content-Type"], "digest": self.digest,
                           "size": len(self.manifest)}
        self.pinned = f"{path}@{self.digest}"
        self.signature_tag = self.digest.replace(":", "-") + ".sig"

    def __str__(self):
        return f"{self.path}:{self.tag}"

    def blob_target(self, build):
        return f"/v2/{self.path}/blobs/sha256:{build.sha256}"


def push(registry, files, *flags, path=None, tag="v1", names=None):
    """`files` maps names to bytes. oras is given `names`, by default all of them."""
    path = path or f"fpga/{new_id()[:8]}"
    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(data)
        command(tool("oras"), "push", "--plain-http", *flags, f"{registry.address}/{path}:{tag}",
                *(names or files), cwd=folder, env={**NO_PROXIES, "DOCKER_CONFIG": folder})
    return Artifact(registry, path, tag)


def put_manifest(registry, path, tag, manifest):
    """For what oras 1.2 cannot make. The registry checks it as it does any other."""
    response, body = registry.request("PUT", f"/v2/{path}/manifests/{tag}", json.dumps(manifest),
                                      {"Content-Type": manifest["mediaType"]})
    assert response.status == 201, body
    return Artifact(registry, path, tag)


def push_index(*artifacts, tag="all"):
    return put_manifest(artifacts[0].registry, artifacts[0].path, tag, {
        "schemaVersion": 2, "mediaType": INDEX,
        "manifests": [artifact.descriptor for artifact in artifacts]})


def push_image(registry, data):
    """An image as a builder makes it: a real archive, with no title, and an image's config."""
    folder = push(registry, {"bits/top.gbs": data}, names=["bits"])
    manifest = json.loads(folder.manifest)
    del manifest["artifactType"], manifest["layers"][0]["annotations"]
    manifest["config"]["mediaType"] = "application/vnd.oci.image.config.v1+json"
    return put_manifest(registry, folder.path, "image", manifest)


class Cosign:
    """A key. Without the flags here, cosign would publish what it signs to Sigstore's services."""

    OFFLINE = ("--use-signing-config=false", "--tlog-upload=false", "--yes")

    def __init__(self, folder):
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._run("generate-key-pair")
        self.public_pem = (self._folder / "cosign.pub").read_text()

    def _run(self, *args):
        # Go takes a proxy for all but loopback, and this one lets nothing through.
        with FileServer() as proxy:
            command(tool("cosign"), *args, cwd=self._folder, env={
                **NO_PROXIES, "HTTPS_PROXY": proxy.origin, "HTTP_PROXY": proxy.origin,
                "HOME": self._folder, "DOCKER_CONFIG": None, "COSIGN_PASSWORD": ""})
            assert not proxy.requests

    def sign(self, artifact, layout="bundle"):
        self._run("sign", "--key", "cosign.key", *self.OFFLINE,
                  f"--new-bundle-format={str(layout == 'bundle').lower()}",
                  f"{artifact.registry.address}/{artifact.pinned}")

    def attest(self, artifact):
        (self._folder / "predicate.json").write_text('{"timing": "met"}')
        self._run("attest", "--key", "cosign.key", *self.OFFLINE, "--predicate", "predicate.json",
                  "--type", "https://example.com/timing/v1",
                  f"{artifact.registry.address}/{artifact.pinned}")


class _Routes(dict):
    def __init__(self, otherwise):
        self._otherwise = otherwise

    def get(self, path, _=None):
        return super().get(path, self._otherwise)


class Front(FileServer):
    """Passes requests on to a plain registry, but for the paths that a test serves otherwise."""

    def __init__(self, registry):
        super().__init__()
        self._registry = registry
        self.routes = _Routes(self.forward())

    def url(self, artifact):
        return f"oci+http://{self.address}/{artifact}"

    def forward(self, most=None):
        """A route that breaks off after `most` bytes of each answer."""
        def route(handler):
            response, body = self._registry.request("GET", handler.path, headers=handler.headers)
            handler.send_response_only(response.status)
            for name, value in response.getheaders():
                handler.send_header(name, value)
            handler.end_headers()
            handler.wfile.write(body[:most])

        return route


class _FormHandler(Handler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append(Request("POST", self.path, self.headers, time.monotonic()))
        self.server.answer(self, parse_qs(form))


class TokenServer(FileServer):
    """Grants repositories below public/ to anyone, and the others to USER."""

    SERVICE = "a service, with a comma"

    def __init__(self, folder, pair=None):
        super().__init__(pair)
        self.RequestHandlerClass = _FormHandler
        self._issuer = new_authority(folder, RSA)
        self.issued = []
        realm = self.serve("/token", lambda handler: self.answer(
            handler, parse_qs(urlsplit(handler.path).query)))
        # For a Registry's `auth`.
        self.settings = {"token": {"realm": realm, "service": self.SERVICE, "issuer": "test",
                                   "rootcertbundle": str(self._issuer.cert)}}

    def answer(self, handler, wish):
        login = handler.headers["Authorization"] or wish.get("refresh_token", [None])[0]
        if login not in (None, IDENTITY_TOKEN, "Basic " + encode(f"{USER}:{PASSWORD}")):
            return status(401)(handler)
        path = wish["scope"][0].split(":")[1]
        actions = ["pull"] if login or path.startswith("public/") else []
        token = self._sign({
            "iss": "test", "aud": wish["service"][0], "nbf": 0, "exp": int(time.time()) + 600,
            "jti": new_id(), "access": [{"type": "repository", "name": path, "actions": actions}]})
        self.issued.append(token)
        name = "access_token" if handler.command == "POST" else "token"
        whole(json.dumps({name: token}).encode())(handler)

    def _sign(self, claims):
        def part(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        header = {"typ": "JWT", "alg": "RS256",
                  "x5c": [base64.b64encode(self._issuer.der).decode()]}
        signed = b".".join(part(json.dumps(each).encode()) for each in (header, claims))
        signature = subprocess.run(["openssl", "dgst", "-sha256", "-sign", self._issuer.key],
                                   input=signed, capture_output=True, check=True).stdout
        return (signed + b"." + part(signature)).decode()
