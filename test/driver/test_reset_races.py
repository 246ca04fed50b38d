"""Processes that try to open a card's devices while `reset` takes it away, on the real driver.

Each test ends with a look at the kernel's log, where an oops would be.
"""

import re

from support.cards import BLANK, NLB3
from support.commands import command
from support.paths import REPO
from support.vm.benches import PCI_DRIVER, VirtualPort
from support.vm.guest import GUEST_SECONDS
from support.waiting import wait_for

BRIEFLY, FOR_GOOD = 6, 10**9  # in system calls of the reset


def own_node(driver, node):
    """Makes another node for the device, as a container has."""
    numbers = driver.guest.run("stat", "-c", "0x%t 0x%T", node).stdout
    driver.guest.sh(f"rm -f /run/own; mknod /run/own c $(printf '%d %d' {numbers.strip()})")
    return "/run/own"


def race(driver, node, calls, status=0, address=None):
    """Returns what the reset said on stderr, and how often the racer got in."""
    racer = driver.folder / "racer"
    command("cc", "-o", racer, REPO / "test/shim/racer.c")
    result = driver.guest.run(
        racer, node, own_node(driver, node), f"{PCI_DRIVER}/{address or driver.card_id}", calls,
        "kubefpga", "reset", "--device", driver.card_id, status=status)
    tries, entries = map(int, re.search(r"(\d+) tries, (\d+) entries", result.stdout).groups())
    assert tries > 0
    return result.stderr, entries


def state(driver):
    return {key: (row["healthy"], row["afuId"]) for key, row in driver.scan().items()}


def test_it_waits_for_a_process_that_slips_in_before_a_port_is_released(driver):
    driver.program(NLB3, damaged=True, status=1)
    assert race(driver, driver.port()["devicePath"], BRIEFLY) == ("", 1)
    assert state(driver)[driver.port_id()] == (True, BLANK)


def test_it_stops_for_one_that_stays_and_the_next_reset_goes_on(driver):
    driver.program(NLB3)
    before, node = state(driver), driver.port(1)["devicePath"]
    message, entries = race(driver, node, FOR_GOOD, status=1)
    assert entries == 1 and f"{node} is in use" in message and "half way" in message
    assert driver.port_id(0) not in state(driver)
    driver.reset()
    assert state(driver) == before


def test_nobody_gets_the_fme(driver):
    assert race(driver, driver.port()["fmeDevicePath"], FOR_GOOD) == ("", 0)


def test_nobody_gets_a_port_behind_a_virtual_function(driver):
    node = VirtualPort(driver).row()["devicePath"]
    assert race(driver, node, FOR_GOOD, address=driver.card.virtual.address) == ("", 0)


def test_nobody_gets_a_dead_cards_port(driver):
    node = driver.port()["devicePath"]
    driver.die()
    message, entries = race(driver, node, FOR_GOOD, status=1)
    assert entries == 0 and "did not come back" in message


# Keeps nothing of the port but a mapping of its AFU's registers. Python's own mmap keeps a copy.
MAPPER = """
import ctypes, os, signal, sys
mmap = ctypes.CDLL(None).mmap
mmap.restype = ctypes.c_long
fd = os.open(sys.argv[1], os.O_RDWR)
assert mmap(None, 4096, 1, 1, fd, ctypes.c_long(0)) != -1
os.close(fd)
os.unlink(sys.argv[1])
print("mapped", flush=True)
signal.pause()
"""


def test_it_refuses_while_a_port_is_only_mapped_through_a_node_that_has_gone(driver):
    node = driver.port()["devicePath"]
    mapper = driver.guest.start("python3", "-S", "-c", MAPPER, own_node(driver, node))
    wait_for(lambda: mapper.stdout or mapper.has_ended, timeout=GUEST_SECONDS)
    assert mapper.stdout, mapper.stderr
    assert f"{node} is in use" in driver.reset(status=1).stderr
    mapper.signal("KILL")
    mapper.wait(None)
    driver.reset()


def test_scans_and_loads_that_run_into_resets_harm_nothing(driver):
    loops = [f"kubefpga program --device {driver.port_id(1)} {driver.bitstream(NLB3)}; sleep 1",
             "kubefpga scan"]
    jobs = [driver.guest.start("sh", "-c", f"until [ -e {driver.folder}/stop ]; do {each}; done")
            for each in loops]

    def reset_gets_through():
        result = driver.reset(status=None)
        assert result.returncode == 0 or "in use" in result.stderr, result.stderr
        return result.returncode == 0

    wait_for(lambda: all(job.stdout for job in jobs), timeout=GUEST_SECONDS)
    for _ in range(3):
        wait_for(reset_gets_through, timeout=GUEST_SECONDS)
    (driver.folder / "stop").touch()
    for job in jobs:
        job.wait(None)
    assert list(state(driver).values()) == [(True, BLANK), (True, NLB3), (True, BLANK)]


def test_a_virtual_function_under_vfio_stands_in_the_way_while_open_and_keeps_that_driver(driver):
    address = driver.card.virtual.address
    function = f"/sys/bus/pci/devices/{address}"
    group = driver.guest.sh(f"""
        load-modules physfn vfio-pci vfio_iommu_type1
        echo vfio-pci >{function}/driver_override
        echo {address} >/sys/bus/pci/drivers_probe
        basename $(readlink {function}/iommu_group)""")
    with driver.opened(f"/dev/vfio/{group}"):
        assert f"/dev/vfio/{group} is in use" in driver.reset(status=1).stderr
    driver.reset()
    assert driver.guest.run("readlink", f"{function}/driver").stdout.endswith("/vfio-pci\n")
    driver.guest.sh(f"echo {address} >{function}/driver/unbind; echo >{function}/driver_override")
