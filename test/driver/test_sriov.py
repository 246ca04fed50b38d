"""Ports that are released, assigned, or behind a virtual function. An emulated card has none."""

import pytest

from support.cards import NLB0, NLB3
from support.vm.benches import VirtualPort


def move(driver, verb, number, fme="dfl-fme.0", status=0):
    return driver.kubefpga("fpga_tool", "-d", fme, "-p", number, verb, status=status)


def test_a_port_that_is_assigned_again_works(driver):
    driver.program(NLB3)
    move(driver, "release", 0)
    assert driver.port_id(0) not in driver.scan()
    move(driver, "assign", 0)
    port = driver.port()
    assert (port["healthy"], port["afuId"]) == (True, NLB3)
    driver.program(NLB0)


def test_assigning_one_port_leaves_another_released(driver):
    move(driver, "release", 0)
    move(driver, "release", 1)
    move(driver, "assign", 1)
    assert [row["id"] for row in driver.scan().values() if row["healthy"]] == [
        driver.port_id(1), driver.bystander_port_id]


def test_assign_fails_and_says_what_is_left_to_do_while_the_other_port_is_open(driver):
    move(driver, "release", 0)
    with driver.opened(driver.port(1)["devicePath"]):
        assert "kubefpga reset" in move(driver, "assign", 0, status=1).stderr
        assert [row["needsReset"] for row in driver.scan().values()].count(True) == 1
    driver.reset()
    driver.program(NLB3)


def test_scan_says_that_ports_are_released_rather_than_that_the_driver_is_missing(driver):
    move(driver, "release", 0)
    move(driver, "release", 1)
    move(driver, "release", 0, fme="dfl-fme.1")
    advice = driver.kubefpga("scan").stderr
    assert "released" in advice and driver.card_id in advice and "dfl-pci" not in advice


def test_what_the_driver_refuses_to_move_is_explained(driver):
    with driver.opened(driver.port()["devicePath"]):
        assert "is open" in move(driver, "release", 0, status=1).stderr
    assert "assigned already" in move(driver, "assign", 0, status=1).stderr
    assert "may not exist" in move(driver, "release", 3, status=1).stderr
    assert all(row["healthy"] for row in driver.scan().values())


@pytest.fixture
def virtual(driver):
    return VirtualPort(driver)


def test_a_virtual_functions_port_is_loaded_through_the_physical_functions_fme(driver, virtual):
    virtual.program(NLB3)
    port = virtual.row()
    assert (port["card"], port["healthy"], port["afuId"]) == (driver.card_id, True, NLB3)


def test_a_failed_load_behind_a_virtual_function_needs_a_reset_which_mends_it(driver, virtual):
    assert "a CRC error" in virtual.program(NLB3, damaged=True, status=1).stderr
    port = virtual.row()
    assert (port["healthy"], port["needsReset"]) == (False, True)
    virtual.program(NLB3, status=1)
    assert driver.load_count == 1

    with driver.opened(port["devicePath"]):
        assert "in use" in driver.reset(status=1).stderr
    with driver.stopped_reset() as reset:
        assert not driver.can_open(port["devicePath"])
    reset.wait()
    assert list(driver.scan()) == [driver.port_id(1), virtual.id, driver.bystander_port_id]
    virtual.program(NLB3)
    assert driver.card.reconfiguration.loads[-1].port_was_in_reset


def test_a_failed_load_behind_a_virtual_function_is_not_hidden_by_the_next_one(driver, virtual):
    virtual.program(NLB3, damaged=True, status=1)
    driver.program(NLB3, 1, status=None)
    assert not virtual.row()["healthy"]
