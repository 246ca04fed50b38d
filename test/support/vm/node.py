"""The guest as a further node of a test cluster, with the chart's agent on the real driver."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from support import workloads
from support.cards import INTERFACE
from support.cluster import NODE, SYSTEM_NAMESPACE
from support.commands import command
from support.paths import REPO, tool
from support.rig import Rig
from support.vm import model
from support.vm.benches import PCI_DRIVER, renew_cards
from support.vm.guest import Guest
from support.vm.ofs import VFIO_MODULES, OfsCard
from support.waiting import wait_for

GUEST_NODE, GUEST_POD_NET, TAP = "node2", "10.244.2.0/24", "guest"
PROBE = "/probe/afu_probe"
# The container has the nodes of its own ports only.
PRINT_FUNCTIONS = f"for port in /dev/dfl-port.*; do {PROBE} $port; done"
# Only its cgroup stands between a container and a device for which it makes a node.
TRY_EVERY_PORT = f"""
    for numbers in $(cat /sys/class/fpga_region/*/dfl-port.*/dev); do
        mknod /dev/$numbers c ${{numbers%:*}} ${{numbers#*:}}
        {PROBE} /dev/$numbers 2>&1 | sed 's/.*Operation not permitted/refused/'
    done"""
SHARE_BUFFERS = f"ulimit -l; {PROBE} /dev/dfl-port.* dma 2>&1; true"
KEEP_OPEN = f"trap exit TERM; {PROBE} /dev/dfl-port.* stay & wait"


def program_folders():
    programs = "kubelet", "containerd", "containerd-shim-runc-v2", "ctr", "runc"
    return sorted({str(Path(tool(name)).resolve().parent) for name in programs})


def override_of(card):
    return f"/sys/bus/pci/devices/{card.physical.address}/driver_override"


@dataclass
class Port:
    id: str
    registers: model.Port


class GuestRig(Rig):
    """`card` is the model of the node's one card, which has two ports.

    `ofs_card` has no driver until add_ofs_card().
    """

    def __init__(self, cluster, guest, card, ofs_card):
        super().__init__(cluster.api, GUEST_NODE, "/", guest.folder / "store")
        self.cluster = cluster
        self.guest = guest
        self.card = card
        self.ofs_card = ofs_card
        self.ports = [Port(f"{card.physical.address}-{each.number}", each) for each in card.ports]

    def add_ofs_card(self):
        """Returns its port."""
        address = self.ofs_card.physical.address
        self.guest.run("load-modules", *VFIO_MODULES)
        self.guest.sh(f"echo >{override_of(self.ofs_card)}; echo {address} >{PCI_DRIVER}/bind")
        return Port(f"{address}-0", self.ofs_card.ports[0])

    def store_bitstream(self, afu_id, **options):
        folder = self.store / INTERFACE
        folder.mkdir(parents=True, exist_ok=True)
        model.write_bitstream(folder / "new", afu_id, **options).replace(folder / f"{afu_id}.gbs")

    def fill_store(self):
        for afu_id in workloads.FUNCTIONS.values():
            self.store_bitstream(afu_id)

    def load_count(self):
        return len(self.card.reconfiguration.loads)

    def run_job(self, namespace, function, script=PRINT_FUNCTIONS, like=None):
        """A pod as a user writes it, but for the probe that it mounts.

        `like` is a pod whose security contexts and limits it takes, but for the FPGA's.
        """
        mount = {"name": "probe", "mountPath": "/probe", "readOnly": True}
        volume = {"name": "probe", "hostPath": {"path": str(self.guest.folder / "probe")}}
        container = workloads.container("main", {function: 1}, script, volumeMounts=[mount])
        fields = {"volumes": [volume]}
        if like:
            (own,) = like["spec"]["containers"]
            fields["securityContext"] = like["spec"].get("securityContext")
            container["securityContext"] = own.get("securityContext")
            container["resources"]["limits"].update(
                {key: value for key, value in own["resources"]["limits"].items() if "/" not in key})
        return wait_for(lambda: self.run(namespace, container, **fields),
                        "the webhook to know the name")

    def held_port(self, pod):
        def find():
            return [port for port in self.ports
                    if self.device(port)["status"].get("holder", {}).get("uid") == pod.uid]

        return wait_for(find, f"{pod.name} to hold a port")[0]

    def lift_memory_lock_limit(self):
        """As LimitMEMLOCK=infinity does for containerd's service."""
        pid = (self.guest.folder / "node/containerd.pid").read_text().strip()
        self.guest.run("prlimit", "--pid", pid, "--memlock=unlimited")

    def in_agent(self, *args, **options):
        """Runs a verb in the agent's container. Takes the options of command()."""
        return self.cluster.kubectl("exec", "--namespace", SYSTEM_NAMESPACE,
                                    "daemonset/kubefpga-agent", "--", "kubefpga", *args, **options)

    def deploy(self, *helm_flags):
        def only_on(node):
            return {"nodeSelector": {"kubernetes.io/hostname": node}}

        values = self.guest.folder / "values.json"
        values.write_text(json.dumps({
            "webhook": {"replicaCount": 1, **only_on(NODE)},
            "controller": {"replicaCount": 1, **only_on(NODE)},
            "agent": {"emulate": {"cards": []}, **only_on(GUEST_NODE)}}))
        self.cluster.deploy("--values", values, f"--set-string=agent.storeDir={self.store}",
                            *helm_flags)
        webhooks = "app.kubernetes.io/component=webhook"
        wait_for(lambda: len(self.api.list("Pod", SYSTEM_NAMESPACE, labelSelector=webhooks)) == 1,
                 "any earlier webhook to stop answering")

    def join(self):
        """Starts the guest's containerd and kubelet, with the images that the first node has."""
        folder = self.guest.folder
        (folder / "probe").mkdir()
        command("cc", "-static", "-s", "-o", folder / "probe/afu_probe",
                REPO / "test/shim/afu_probe.c")
        self.cluster.run("ctr", "images", "export", folder / "images.tar", "localhost/pause:test",
                         "localhost/busybox:test", "localhost/kubefpga:dev")
        self._node_job = self.guest.start(
            "env", f"K8S_BIN={':'.join(program_folders())}",
            REPO / "hack/vm/node.sh", self.cluster.dir, folder / "node", folder / "images.tar")

    def describe(self):
        parts = [self._node_job.stderr]
        for log in sorted(self.guest.folder.glob("node/*.log")):
            parts += [f"---- the guest's {log.stem} ----", *log.read_text().splitlines()[-30:]]
        return "\n".join([*parts, "---- its kernel ----", self.guest.kernel_log()[-3000:]])


@contextlib.contextmanager
def guest_node(cluster):
    """Gives the rig of a guest whose one link is to the cluster's bridge, which leads nowhere."""
    card = model.Pac("05", port_count=2)
    ofs_card = OfsCard("06", is_reference=True)
    cluster.run("ip", "-batch", "-", stdin=(
        f"tuntap add {TAP} mode tap\nlink set {TAP} master cni0 up\n"
        f"route add {GUEST_POD_NET} dev cni0\n"))
    guest = Guest(
        card.functions + ofs_card.functions, memory_mib=1536,
        read_only=[REPO / "hack", cluster.dir / "cp", *program_folders()],
        qemu_flags=["-netdev", f"tap,id=link,ifname={TAP},script=no,downscript=no",
                    "-device", "virtio-net-pci,netdev=link,romfile="])
    with contextlib.ExitStack() as stack:
        with cluster.network():
            stack.enter_context(guest)
        guest.sh(f"echo none >{override_of(ofs_card)}")
        renew_cards(guest, [card])
        yield GuestRig(cluster, guest, card, ofs_card)
