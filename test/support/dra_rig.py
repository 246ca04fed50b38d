"""Real nodes in mode dra. The daemons are plain processes with the chart's rights and policies."""

import contextlib
import subprocess

from support import claiming, workloads
from support.claiming import DRIVER, asking, device_name
from support.cluster import SYSTEM_NAMESPACE, running_cluster
from support.control_plane import CRDS
from support.node_rig import NodeRig
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS
from support.waiting import wait_for

RETRIED_AT = "kubefpga.io/retried-at"
SERVICE = "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"
NAME_OF = {afu_id: name for name, afu_id in workloads.FUNCTIONS.items()}


@contextlib.contextmanager
def claiming_cluster():
    """One node, with a webhook that makes claims of every name, and a controller."""
    with running_cluster() as cluster, contextlib.ExitStack() as stack:
        with cluster.network():
            cluster.api.apply_crds(*CRDS)
            values = {"agent": {"mode": "dra"}, "amd": {"pluginNames": True}}
            daemons = claiming.Daemons(cluster, cluster.dir, values)
            stack.enter_context(daemons)
            cluster.controller = daemons.start_controller()
            daemons.start_webhook()
        yield cluster


def agent_token(api, node):
    """As an agent's pod on that node has."""
    uid = api.get("Node", node)["metadata"]["uid"]
    return api.token("kubefpga-agent", SYSTEM_NAMESPACE,
                     boundObjectRef={"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid})


class DraRig(NodeRig):
    """A node of a claiming_cluster(): its first, or else `machine`. Use it in cluster.network()."""

    def __init__(self, cluster, folder, machine=None):
        super().__init__(cluster, folder, machine)
        kubeconfig = claiming.write_kubeconfig(folder / "kubeconfig", self.api,
                                               agent_token(self.api, self.node))
        self.agent_flags = ["--mode", "dra", "--kubeconfig", kubeconfig]

    def start_controller(self, *flags):
        """The cluster has one."""

    def slice(self):
        return self.api.find("ResourceSlice", f"{self.node}-{DRIVER}")

    def sliced(self):
        """Each device's attributes by its name, in the slice's order."""
        devices = (self.slice() or {"spec": {}})["spec"].get("devices") or []
        return {device["name"]: {key: next(iter(value.values()))
                                 for key, value in device["attributes"].items()}
                for device in devices}

    def wait_sliced(self, *ports):
        def shown():
            assert set(self.sliced()) == {device_name(port.id) for port in ports}
            return True

        wait_for(shown, "the slice")

    def wait_offering(self, count):
        wait_for(lambda: len(self.sliced()) == count, f"{count} devices in the slice")

    def cdi_files(self):
        return sorted(self.cdi_dir.glob("*"))

    def run(self, namespace, *containers, **fields):
        """On this node, unless the fields have a nodeSelector."""
        fields.setdefault("nodeSelector", {"kubernetes.io/hostname": self.node})
        return wait_for(lambda: super(DraRig, self).run(namespace, *containers, **fields),
                        "the webhook to know the mappings")

    def container(self, name, *afu_ids, **fields):
        """As its author writes it, with Intel's names."""
        limits = {workloads.PREFIX + NAME_OF[afu_id]: afu_ids.count(afu_id) for afu_id in afu_ids}
        return asking(name, limits, **fields)

    def run_claiming(self, namespace, claim, script=f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}", **fields):
        """A pod that names a ResourceClaim."""
        container = {**workloads.container("main", {}, script),
                     "resources": {"claims": [{"name": "own"}]}}
        return self.run(namespace, container,
                        resourceClaims=[{"name": "own", "resourceClaimName": claim}], **fields)

    def unprepare(self, claim_uid):
        """Calls the agent as kubelet does."""
        def field(number, content):
            return bytes([number << 3 | 2, len(content)]) + content

        message = field(1, field(2, claim_uid.encode()))
        answer = subprocess.run(
            ["curl", "--silent", "--fail", "--noproxy", "*", "--http2-prior-knowledge",
             "--unix-socket", f"{DRIVER}-reg.sock", "--header", "content-type: application/grpc",
             "--data-binary", "@-", f"http://localhost/{SERVICE}/NodeUnprepareResources"],
            input=b"\0" + len(message).to_bytes(4, "big") + message, check=True,
            cwd=self.kubelet_dir / "plugins_registry", capture_output=True).stdout
        assert answer.endswith(field(1, claim_uid.encode()) + field(2, b""))

    def close(self):
        super().close()
        self.api.delete("ResourceSlice", None, fieldSelector=f"spec.nodeName={self.node}")
        for file in self.cdi_files():
            file.unlink()
