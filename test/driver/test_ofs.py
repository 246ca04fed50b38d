"""An OFS card behind Linux's own dfl-pci and vfio-pci."""

import pytest

from support.cards import INTERFACE, NLB0, NLB3
from support.vm.guest import Guest
from support.vm.model import Pac
from support.vm.ofs import VFIO_MODULES, OfsBench, OfsCard


@pytest.fixture(scope="module")
def ofs_machine():
    cards = OfsCard("05"), Pac("06")
    with Guest([function for card in cards for function in card.functions]) as guest:
        yield guest, *cards


@pytest.fixture
def fresh(ofs_machine):
    """As after a boot."""
    yield OfsBench(*ofs_machine)
    ofs_machine[0].check_kernel_log()


@pytest.fixture
def ofs(fresh):
    fresh.guest.run("load-modules", *VFIO_MODULES)
    fresh.set_up()
    return fresh


def state(bench):
    port = bench.port()
    return [key for key in ("healthy", "busy", "needsSetup", "needsReset") if port[key]]


def test_each_step_of_setting_up_is_named_and_only_the_region_is_bound(fresh):
    fresh.region = None
    assert f"--region {INTERFACE}=" in fresh.port()["reason"]
    fresh.region = "pf1,pf2"
    assert "modprobe vfio-pci" in fresh.set_up(status=1).stderr
    fresh.guest.run("load-modules", *VFIO_MODULES)
    assert state(fresh) == ["needsSetup"]
    assert "kubefpga setup" in fresh.program(NLB3, status=1).stderr

    printed = fresh.set_up().stdout
    nodes = [fresh.group_node(function) for function in fresh.card.region]
    assert [line.split()[-1] for line in printed.splitlines()] == nodes
    assert set(fresh.guest.sh("echo /dev/vfio/*").split()) == {*nodes, "/dev/vfio/vfio"}
    port = fresh.port()
    assert (port["healthy"], port["hidesFunction"], port["afuId"]) == (True, True, "")
    assert fresh.load_count == 0


def test_a_load_is_read_back_through_vfio_from_whichever_function_has_the_accelerator(ofs):
    before = ofs.resets
    ofs.program(NLB3)
    assert [now > then for now, then in zip(ofs.resets, before)] == [True, True, False, False]
    ofs.card.accelerator_on = 2
    ofs.program(NLB0)
    ofs.region = "pf1"
    assert "shows AFU ID d15ab1ed" in ofs.program(NLB3, status=1).stderr


def test_nothing_disturbs_a_job_that_has_only_a_group_open(ofs):
    node = ofs.group_node(ofs.card.region[1])
    file = ofs.bitstream(NLB3)
    before = ofs.resets
    with ofs.opened(node):
        assert state(ofs) == ["healthy"]
        ofs.set_up()
        ofs.kubefpga(*ofs.program_args(NLB3), "--dry-run")
        for refused in (["program", "--force", "-d", ofs.port_id(), file],
                        ["fpga_tool", "-force", "-d", ofs.port_id(), "-b", file, "pr"],
                        ["reset", "--force", "-d", ofs.card_id]):
            assert f"{node} is in use" in ofs.kubefpga(*refused, status=1).stderr
        release = ofs.kubefpga("fpga_tool", "-d", ofs.card_id, "release", status=1)
        assert "keeps its port" in release.stderr
        ofs.region = "pf1"
        assert f"{node} is in use" in ofs.reset(status=1).stderr
    assert (ofs.resets, ofs.load_count) == (before, 0)


def test_a_load_keeps_everyone_from_the_port_and_the_groups(ofs):
    nodes = [ofs.port()["devicePath"], *map(ofs.group_node, ofs.card.region)]
    with ofs.opened(nodes[0]):
        assert f"{nodes[0]} is in use" in ofs.program(NLB3, status=1).stderr
    with ofs.slow_load(NLB3) as program:
        assert state(ofs) == ["healthy", "busy"]
        assert not any(map(ofs.can_open, nodes))
    program.wait()
    assert all(map(ofs.can_open, nodes))


def test_a_reset_mends_a_failed_load_and_sets_the_card_up_again(ofs):
    assert "The port is now disabled" in ofs.program(NLB3, damaged=True, status=1).stderr
    assert state(ofs) == ["needsReset"]
    # A reset does this to virtual functions, and counts on it not to wait for the open group.
    with ofs.opened(ofs.group_node(ofs.card.region[0])):
        ofs.guest.sh(f"echo {ofs.card.region[0].address} >/sys/bus/pci/drivers/vfio-pci/unbind")
    with ofs.stopped_reset() as reset:
        assert not ofs.can_open(ofs.group_node(ofs.card.region[1]))
    reset.wait()
    assert state(ofs) == ["healthy"]
    ofs.program(NLB3)


def test_a_port_that_was_left_in_reset_shows_at_the_next_load(ofs):
    ofs.end_job_without_acknowledgement()
    assert "kubefpga reset" in ofs.program(NLB3, status=1).stderr
    ofs.reset()
    ofs.program(NLB3)


def test_a_dead_card_is_seen_without_opening_it_and_keeps_its_id(ofs):
    ofs.die()
    assert state(ofs) == []
    assert "power-cycle" in ofs.port()["reason"]
    assert "power-cycle" in ofs.program(NLB3, status=1).stderr
    ofs.card.dead = False
