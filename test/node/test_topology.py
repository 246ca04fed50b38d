"""Which cards kubelet gives out in a two-socket server of 8 GPUs and 4 NICs."""

import json

import pytest

from support import pci, workloads
from support.cards import NLB0, NLB3
from support.rig import KEEP_RUNNING, Pod
from support.waiting import wait_for

SERVER = pci.two_socket_server()
# The cards, by bus:
BESIDE_NICS = {0x18, 0x88}
PAIRS = [{0x2a, 0x2c}, {0x9a, 0x9c}]
ON_ROOT_PORTS = {0x30, 0xa0}

NAME_DEVICES = "env | grep -o '^KUBEFPGA_DEVICE_[^=]*'"


def start(rig, machine):
    cards = pci.lay_out(rig.root, machine)
    rig.cards += cards.values()
    rig.start(card_count=0)
    return cards


def run(rig, team, *afu_ids, near=None):
    """Returns a pod that stays, and the buses of the cards that its container was given."""
    script = f"echo $({NAME_DEVICES}); {KEEP_RUNNING}"
    manifest = workloads.pod(workloads.admitted_container("main", *afu_ids, script=script))
    manifest["metadata"]["annotations"] = {"kubefpga.io/near": near} if near else {}
    pod = Pod(rig.api, rig.api.create(manifest, team)).wait_phase("Running")
    return pod, {int(name.split("_")[3], 16) for name in wait_for(pod.output)}


def numa_nodes_known_to_kubelet(rig):
    """Of the cards that it has given out, by bus."""
    checkpoint = rig.kubelet_dir / "device-plugins/kubelet_internal_checkpoint"
    return {int(device.split(":")[1], 16): int(node)
            for entry in json.loads(checkpoint.read_text())["Data"]["PodDeviceEntries"]
            for node, devices in entry["DeviceIDs"].items() for device in devices}


def test_nearness_comes_first_then_closeness_then_warmth(rig, team):
    start(rig, SERVER)
    first, holds_nlb0 = run(rig, team, NLB0, near="nic")
    second, holds_nlb3 = run(rig, team, NLB3, near="nic")
    assert holds_nlb0 | holds_nlb3 == BESIDE_NICS
    first.remove()
    second.remove()
    rig.wait_released()

    # The two warm cards are free, but on different sockets.
    assert run(rig, team, NLB0, NLB3)[1] in PAIRS
    # Of the two that are equally near, the warm one wins although it was used last.
    assert run(rig, team, NLB3, near="nic")[1] == holds_nlb3
    # The remaining pair is PIX to a GPU, and the warm card only PXB.
    assert run(rig, team, NLB0, near="gpu")[1] < set.union(*PAIRS)


@pytest.mark.parametrize("source", ["sysfs", "file"])
def test_pairs_share_a_switch_and_kubelet_knows_their_numa_nodes(rig, team, tmp_path, source):
    if source == "file":
        (tmp_path / "topology.xml").write_text(pci.xml(SERVER))
        rig.agent_flags += ["--topology-file", tmp_path / "topology.xml"]
    cards = start(rig, pci.flatten(SERVER) if source == "file" else SERVER)

    rig.wait_status(
        cards[0x88].port, numaNode=1,
        nearestNic={"pciAddress": "0000:84:00.0", "name": "mlx5_2", "path": "PIX"},
        nearestGpu={"pciAddress": "0000:8c:00.0", "path": "PXB"})
    rig.wait_status(
        cards[0x2a].port, numaNode=0,
        nearestNic={"pciAddress": "0000:14:00.0", "name": "mlx5_0", "path": "PHB"},
        nearestGpu={"pciAddress": "0000:26:00.0", "path": "PIX"})

    misspelt, first = run(rig, team, NLB0, NLB0, near="network")
    second = run(rig, team, NLB0, NLB0)[1]
    assert sorted([first, second], key=min) == PAIRS
    assert "use nic or gpu" in wait_for(lambda: misspelt.events("InvalidNear"))[0]
    assert run(rig, team, NLB0, NLB0, near="nic")[1] == BESIDE_NICS
    assert numa_nodes_known_to_kubelet(rig) == {
        bus: int(bus >= 0x80) for bus in cards.keys() - ON_ROOT_PORTS}
