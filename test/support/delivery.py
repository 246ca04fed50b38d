"""Bitstream objects, signing keys, and real agents on nodes that have no kubelet."""

import base64
import hashlib
import tempfile
import uuid
from pathlib import Path

from support import cards
from support.binary import Daemon
from support.commands import command
from support.waiting import wait_for

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
NO_PROXIES = dict.fromkeys([*PROXY_VARIABLES, *map(str.upper, PROXY_VARIABLES)])


def new_id():
    return uuid.uuid4().hex


class Build:
    """One file of a function."""

    def __init__(self, interface_id, afu_id=None, data=None, **options):
        self.interface_id = interface_id
        self.afu_id = afu_id or new_id()
        self.data = data or self._emulate(options)
        self.sha256 = hashlib.sha256(self.data).hexdigest()
        self.is_xclbin = self.data.startswith(b"xclbin2")
        suffix = "xclbin" if self.is_xclbin else "gbs" if len(self.afu_id) == 32 else "aocx"
        self.file_name = f"{self.afu_id}.{suffix}"
        self.kept_name = f"{interface_id}/.downloads/{self.sha256}"

    def _emulate(self, options):
        with tempfile.TemporaryDirectory() as folder:
            return cards.make_bitstream(
                Path(folder, "file"), self.afu_id, self.interface_id, **options).read_bytes()

    def rebuilt(self, **options):
        return Build(self.interface_id, self.afu_id, build=2, **options)

    def damaged(self):
        """One that passes every check before a load, and then fails the card's CRC."""
        # An xclbin's header has its length.
        ending = bytes([self.data[-1] ^ 1]) if self.is_xclbin else b""
        return Build(self.interface_id, self.afu_id, self.data[:-1] + ending)

    def path_in(self, store):
        return store / self.interface_id / self.file_name

    def wait_in(self, store):
        """Until it has its function's usual path, which it gets once it is in service."""
        path = self.path_in(store)
        wait_for(lambda: path.exists() and path.read_bytes() == self.data, f"{path} to be it")
        return path

    def place_in(self, store):
        """As an admin's `cp` does it."""
        path = self.path_in(store)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data)
        return path


class Declaration:
    """Creates a Bitstream. `spec` overrides what comes from the build."""

    def __init__(self, api, build, url, name=None, **spec):
        self.api = api
        self.name = name or f"file-{new_id()[:8]}"
        api.create({
            "apiVersion": "kubefpga.io/v1alpha1", "kind": "Bitstream",
            "metadata": {"name": self.name},
            "spec": {"interfaceId": build.interface_id, "afuId": build.afu_id, "url": url,
                     "sha256": build.sha256, **spec}})

    def get(self):
        return self.api.get("Bitstream", self.name)

    def change(self, **spec):
        self.api.patch("Bitstream", self.name, {"spec": spec})

    def delete(self):
        self.api.delete("Bitstream", self.name)

    def redeclare(self, server, build, **spec):
        self.change(url=server.serve(f"/{build.sha256}", build.data), sha256=build.sha256, **spec)

    def events(self, reason):
        selector = f"involvedObject.uid={self.get()['metadata']['uid']},reason={reason}"
        return [each["message"] for each in self.api.list("Event", fieldSelector=selector)]

    def condition(self, kind):
        conditions = self.get().get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == kind), {})

    def wait(self, reason="Staged", message="", ready=None):
        """Waits for this in the Ready condition of the current spec, and returns the status."""
        def reached():
            current = self.get()
            status = current.get("status", {})
            assert status.get("observedGeneration") == current["metadata"]["generation"], status
            condition = next(each for each in status["conditions"] if each["type"] == "Ready")
            assert condition["reason"] == reason, status
            assert message in condition.get("message", ""), status
            assert ready in (None, status["ready"]), status
            return status

        return wait_for(reached, f"{self.name} to be {reason}")

    def wait_proven(self):
        """A first build is Ready before that, for as long as no idle card can try it."""
        wait_for(lambda: self.wait()["rollout"]["state"] == "Proven", f"{self.name}'s trial")


class Signer:
    """A P-256 key, used through the openssl program."""

    def __init__(self, folder):
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self.private_key = self._folder / "private.pem"
        command("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-out", self.private_key)
        self.public_pem = command("openssl", "pkey", "-in", self.private_key, "-pubout").stdout

    def der(self, build):
        signed, signature = self._folder / "file", self._folder / "file.sig"
        signed.write_bytes(build.data)
        command("openssl", "dgst", "-sha256", "-sign", self.private_key, "-out", signature, signed)
        return signature.read_bytes()

    def base64(self, build):
        return base64.b64encode(self.der(build)).decode()


def files_in(store):
    """Everything in a store but folders, hidden files included."""
    return {str(path.relative_to(store)) for path in store.rglob("*") if not path.is_dir()}


def partials_in(store):
    return list(store.glob("*/.downloads/*.part"))


class BareNode:
    """A Node object with emulated cards. As a context manager it is removed at the end."""

    def __init__(self, control_plane, *interface_ids):
        self.api = control_plane.api
        self.kubeconfig = control_plane.kubeconfig
        self.name = f"node-{new_id()[:8]}"
        # A socket's path must be short, which pytest's folders are not.
        self._temporary = tempfile.TemporaryDirectory(prefix="kubefpga-")
        self.folder = Path(self._temporary.name)
        self.store = self.folder / "store"
        self.agent = None
        for name in ("store", "plugins", "resources"):
            (self.folder / name).mkdir()
        for interface_id in interface_ids:
            cards.add_card(self.folder / "cards", interface_id)
        self.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name}})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.agent:
                self.agent.stop()
        finally:
            self.api.delete("FpgaDevice", None, fieldSelector=f"spec.nodeName={self.name}")
            self.api.delete("Node", self.name)
            self._temporary.cleanup()

    def agent_flags(self):
        return [
            "--kubeconfig", self.kubeconfig, "--node-name", self.name, "--mode", "region",
            "--root", self.folder / "cards", "--store", self.store,
            "--state-dir", self.folder / "state", "--device-plugin-dir", self.folder / "plugins",
            "--pod-resources-dir", self.folder / "resources", "--log-level", "debug"]

    def start(self, *flags, env=None):
        self.agent = Daemon("agent", *self.agent_flags(), *flags, env={**NO_PROXIES, **(env or {})})
        return self

    def devices(self):
        return self.api.list("FpgaDevice", fieldSelector=f"spec.nodeName={self.name}")

    def wait_trials_over(self):
        wait_for(lambda: not any("trial" in device["spec"] or "trial" in device["status"]
                                 for device in self.devices()))

    def wait_looks(self, count=2):
        """Returns once the agent's surveys, a second apart when idle, have come this often."""
        before = self.agent.metric("kubefpga_surveys_total")
        wait_for(lambda: self.agent.metric("kubefpga_surveys_total") >= before + count)
