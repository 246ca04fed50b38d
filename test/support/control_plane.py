"""A real etcd and kube-apiserver on loopback. No controller, scheduler or kubelet runs."""

import shutil
import tempfile
from pathlib import Path

from support.api import Api
from support.commands import command
from support.paths import REPO, tool

CRDS = sorted((REPO / "crds").glob("*.yaml"))


class ControlPlane:
    """A context manager. `flags` are further flags of kube-apiserver, and `crds` its only CRDs."""

    def __init__(self, flags=(), crds=()):
        self.dir = Path(tempfile.mkdtemp(prefix="kubefpga-control-plane-"))
        self.kubeconfig = self.dir / "kubeconfig"
        self._flags = " ".join(flags)
        self._crds = crds

    def __enter__(self):
        try:
            self._script("up")
            self.api = Api(self.kubeconfig)
            if self._crds:
                self.api.apply_crds(*self._crds)
        except BaseException:
            self._script("down")
            raise
        return self

    def __exit__(self, *_):
        self._script("down")
        shutil.rmtree(self.dir)

    def kubectl(self, *args, **options):
        """Takes the options of command(), and returns the CompletedProcess."""
        return self._client("kubectl", args, options)

    def helm(self, *args, **options):
        return self._client("helm", args, options)

    def stop_apiserver(self):
        self._script("stop-apiserver")

    def start_apiserver(self):
        """On the same port and etcd. Returns once it is ready."""
        self._script("start-apiserver")

    def restart_apiserver(self):
        self.stop_apiserver()
        self.start_apiserver()

    def _client(self, name, args, options):
        env = {"KUBECONFIG": self.kubeconfig, "KUBECACHEDIR": self.dir / "cache"}
        return command(tool(name), *args, env=env, **options)

    def _script(self, action):
        command(REPO / "hack/cluster/control-plane.sh", action, self.dir,
                env={"APISERVER_FLAGS": self._flags})
