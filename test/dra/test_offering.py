"""What the scheduler is told of a node's ports, and what a container gets with one."""

import hashlib
import signal

from support import cards, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.claiming import device_name, request, resource_claim
from support.dra_rig import RETRIED_AT
from support.rig import KEEP_RUNNING
from support.waiting import wait_for
from support.workloads import MATRIX


def test_a_container_gets_its_port_after_the_load_and_the_file_that_was_loaded(rig, team):
    (card,) = rig.start(load_time="1s", numa_node=1)
    loaded = rig.store / INTERFACE / f"{NLB0}.gbs"
    script = ("echo $KUBEFPGA_VENDOR; sha256sum <$KUBEFPGA_BITSTREAM; "
              "(echo >>$KUBEFPGA_BITSTREAM) 2>/dev/null || echo read-only; "
              "test -c $KUBEFPGA_DEVICE_0000_05_00_0_0 && ls /dev | grep dfl; "
              f"cat /run/kubefpga/devices/*/mapping /run/kubefpga/ports/*/afu_id; {KEEP_RUNNING}")
    pod = rig.run(team, rig.container("main", NLB0, script=script))

    def loading():
        files = rig.cdi_files()
        if card.port.afu_id == NLB0:
            return True
        if files:
            raise RuntimeError(f"{files} came before the load")

    wait_for(loading)
    wait_for(lambda: NLB0 in pod.wait_phase("Running").output())
    words = pod.output()
    assert words[:2] == ["intel", hashlib.sha256(loaded.read_bytes()).hexdigest()]
    assert words[-4:] == ["read-only", "dfl-port.0", "nlb0", NLB0]

    status = rig.wait_status(card.port, mode="dra", resource="kubefpga.io")["status"]
    (made,) = rig.api.list("ResourceClaim", team)
    assert status["claim"]["resourceClaim"] == {key: made["metadata"][key]
                                                for key in ("name", "uid")}
    wait_for(lambda: rig.sliced()[device_name(card.port.id)] == {
        "vendor": "intel", "model": "8086:09c4", "interfaceId": INTERFACE, "afuId": NLB0,
        "usedBy": team, "reservedFor": "", "card": card.pci_address, "cardPorts": 1, "numaNode": 1,
        "resource.kubernetes.io/pcieRoot": "pci0000:00"})
    assert rig.allocatable() == 0 and RETRIED_AT not in pod.get()["metadata"]["annotations"]

    pod.remove()
    rig.wait_released()
    wait_for(lambda: not rig.cdi_files())


def test_a_new_function_takes_a_blank_port_and_then_the_one_that_has_idled_longest(rig, team):
    first, second = rig.start(2)
    for afu_id in (NLB0, NLB3, NLB0, MATRIX):
        assert rig.run_once(team, afu_id).result() == [afu_id]
        rig.wait_released()
        wait_for(lambda: list(rig.sliced().values())[-1]["afuId"] == afu_id)
    assert [first.port.afu_id, second.port.afu_id] == [NLB0, MATRIX] and rig.load_count() == 3


def test_a_load_costs_one_write_of_the_slice_and_a_temperature_none(rig, team):
    def writes_of(change):
        before = rig.api.count_requests("POST", "PUT", "PATCH", "DELETE", resource="resourceslices")
        change()
        rig.wait_surveys()
        return rig.api.count_requests("POST", "PUT", "PATCH", "DELETE",
                                      resource="resourceslices") - before

    def wait_shown(afu_id):
        wait_for(lambda: afu_id in [port["afuId"] for port in rig.sliced().values()])

    def run(afu_id):
        assert rig.run_once(team, afu_id).result() == [afu_id]
        rig.wait_released()
        wait_shown(afu_id)

    def fill_pool():
        rig.api.create(workloads.pool("warm", NLB0, 1))
        wait_shown(NLB0)

    def heat():
        first.set_temperature(71)
        rig.wait_status(first.port, temperatureCelsius=71)

    first, _ = rig.start(2, load_time="1s")  # so that a survey sees each load under way
    rig.wait_surveys()
    # Onto a blank port, onto the other, and over the first function, each from start to end.
    assert [writes_of(lambda: run(afu_id)) for afu_id in (NLB0, NLB3, MATRIX)] == [1, 1, 1]
    assert writes_of(heat) == 0
    try:
        assert writes_of(fill_pool) == 1
    finally:
        rig.remove_pools()
    assert rig.load_count() == 4


def test_a_port_that_is_sick_exposed_or_cordoned_leaves_the_slice(rig, team):
    sick, exposed, cordoned, sound = rig.start(4)
    name = rig.device_name(cordoned.port)

    sick.port.die()
    exposed.set_iommu("identity")
    rig.api.patch("FpgaDevice", name, {"spec": {"cordoned": True}})
    rig.wait_sliced(sound.port)
    assert rig.run_once(team, NLB0).result() == [NLB0] and sound.loads

    sound.vanish()
    rig.wait_sliced()
    assert rig.slice(), "an empty slice says more than none"

    sick.port.reset()
    exposed.set_iommu("DMA")
    rig.api.patch("FpgaDevice", name, {"spec": {"cordoned": False}})
    sound.come_back()
    rig.wait_offering(4)


def test_a_slice_that_is_deleted_or_changed_comes_back(rig):
    (card,) = rig.start()
    name = rig.slice()["metadata"]["name"]
    for remove in (lambda: rig.api.delete("ResourceSlice", name),
                   lambda: rig.cluster.signal_daemon("kubelet", signal.SIGKILL)):
        old = wait_for(rig.slice)["metadata"]["uid"]
        remove()
        wait_for(lambda: (found := rig.slice()) and found["metadata"]["uid"] != old)

    rig.api.patch("ResourceSlice", name, {"spec": {"devices": []}})
    rig.wait_sliced(card.port)
    at_rest = rig.slice()
    assert [owner["name"] for owner in at_rest["metadata"]["ownerReferences"]] == [rig.node]
    rig.wait_surveys()
    assert rig.slice() == at_rest


def test_a_whole_card_comes_with_its_management_device_and_is_not_trusted_afterwards(rig, team):
    (card,) = rig.start(ports=2, afu_id=NLB0)
    rig.api.create(workloads.region_mapping("card"), team)
    script = "ls /dev | grep dfl; echo ${KUBEFPGA_BITSTREAM:-none}"
    wait_for(lambda: rig.api.create(resource_claim(request("card", count=2)), team))
    pod = rig.run_claiming(team, "own", script)
    assert pod.result() == ["dfl-fme.0", "dfl-port.0", "dfl-port.1", "none"] and not card.loads

    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    refused = rig.run_once(team, NLB0)
    assert "contents were not known" in refused.wait_unprepared("[BitstreamMissing]")
    cards.store_bitstream(rig.store, NLB0)
    assert refused.result() == [NLB0] and len(card.loads) == 1
