"""No port is offered while Intel's device plugin, or a pod that it served, is on the node."""

import contextlib
import subprocess

from support import cards, workloads
from support.binary import Daemon
from support.cards import NLB0, NLB3
from support.rig import KEEP_RUNNING
from support.workloads import REGION

INTEL_CARDS = 3
INTEL_SOCKET = REGION.replace("/", "-") + ".sock"


def register(kubelet_dir, socket_name):
    fields = enumerate(["v1beta1", socket_name, REGION], 1)
    message = b"".join(bytes([number << 3 | 2, len(text)]) + text.encode()
                       for number, text in fields)
    subprocess.run(
        ["curl", "--silent", "--fail", "--noproxy", "*", "--http2-prior-knowledge",
         "--unix-socket", "kubelet.sock", "--header", "content-type: application/grpc",
         "--data-binary", "@-", "http://localhost/v1beta1.Registration/Register"],
        input=b"\0" + len(message).to_bytes(4, "big") + message, cwd=kubelet_dir, check=True,
        stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def intel_plugin(rig, folder):
    """An agent with other cards, registered under Intel's socket name, stands for the plugin."""
    for index in range(INTEL_CARDS):
        cards.add_card(folder, index=index + 1)
    rig.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "intel"}})
    plugin = Daemon("agent", "--kubeconfig", rig.cluster.kubeconfig, "--node-name", "intel",
                    "--mode", "region", "--root", folder, "--store", folder, "--state-dir", folder,
                    "--device-plugin-dir", folder, "--pod-resources-dir", folder)
    link = rig.kubelet_dir / "device-plugins" / INTEL_SOCKET
    try:
        plugin.wait_log("waiting for kubelet")
        link.unlink(missing_ok=True)
        link.hardlink_to(*folder.glob("*.sock"))
        register(link.parent, link.name)
        rig.wait_allocatable(INTEL_CARDS)
        yield
    finally:
        # Like Intel's, it leaves its socket behind.
        plugin.kill()
        rig.api.delete("Node", "intel")


def assert_left_to_intel(rig, card):
    assert INTEL_SOCKET in rig.wait_condition(card.port, "Offered", "ForeignDevices")["message"]
    # Long enough for the agent to have given up a resource that has no devices.
    for _ in range(3):
        rig.wait_surveys()
        assert rig.allocatable() == INTEL_CARDS
    assert rig.agent.ready()


def test_ports_are_withheld_while_intels_plugin_runs_whichever_came_first(rig, team):
    (card,) = rig.add_cards()
    rig.fill_store()
    rig.start_controller()
    with intel_plugin(rig, rig.root.with_name("a")):
        rig.start_agent()
        assert_left_to_intel(rig, card)
        assert not rig.agent.logs("registered with kubelet")
    rig.wait_allocatable(1)

    with intel_plugin(rig, rig.root.with_name("b")):
        assert_left_to_intel(rig, card)
    rig.wait_allocatable(1)
    rig.wait_condition(card.port, "Offered", "Offered")
    assert rig.run_once(team, NLB3).result() == [NLB3]


def test_ports_are_withheld_for_intels_pod_but_not_for_its_label(rig, team):
    (card,) = rig.start()
    container = workloads.container("main", {}, KEEP_RUNNING)
    labels = {"app": "intel-fpga-plugin"}
    rig.run(team, container, labels=labels).wait_phase("Running")
    rig.wait_surveys()
    assert not rig.agent.logs("withholding port")

    sockets = {"name": "kubeletsockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}
    plugin = rig.run(team, container, labels=labels, volumes=[sockets])
    assert plugin.name in rig.wait_condition(card.port, "Offered", "ForeignDevices")["message"]
    rig.wait_allocatable(0)
    plugin.remove()
    rig.wait_allocatable(1)


def test_ports_are_withheld_while_another_plugins_pods_run(rig, team):
    # An agent whose card the next one does not know stands for Intel's plugin.
    (foreign,) = rig.start(index=9)
    old_pod = rig.run_lasting(team, NLB0).wait_phase("Running")
    rig.agent.stop()
    rig.api.delete("FpgaDevice", None)
    (rig.state / "state.json").unlink()
    rig.root = rig.root.with_name("other-cards")
    (card,) = rig.add_cards(index=0)

    rig.start_agent().wait_log("withholding port")
    offered = rig.wait_condition(card.port, "Offered", "ForeignDevices")
    assert old_pod.name in offered["message"] and foreign.port.id in offered["message"]
    rig.wait_allocatable(0)
    assert not rig.agent.logs("registered with kubelet")

    old_pod.remove()
    assert rig.run_once(team, NLB3).result() == [NLB3]
    assert card.port.afu_id == NLB3
