"""`kubefpga reset`. The kernel crashes if a card is unbound while one of its devices is open."""

import pytest

from support.cards import BLANK, NLB0, NLB3
from support.vm.benches import PCI_DRIVER
from support.vm.guest import GUEST_SECONDS, GuestCrashed
from support.waiting import wait_for

DEVICES = ["port 0", "port 1", "FME"]


def nodes_of(bench):
    ports = bench.scan()
    first, second = ports[bench.port_id(0)], ports[bench.port_id(1)]
    return dict(zip(DEVICES, [first["devicePath"], second["devicePath"], first["fmeDevicePath"]]))


def test_ports_come_back_with_their_functions_while_another_cards_job_runs_on(bench):
    bench.program(NLB3, 1)
    before = bench.scan()
    with bench.opened(before[bench.bystander_port_id]["devicePath"]):
        said = bench.kubefpga("reset", "--device", bench.port_id(1)).stdout
    assert f"Card {bench.card_id} is reset" in said and NLB3 in said
    assert bench.manager_state == "unknown"
    after = bench.scan()
    assert {key: (row["afuId"], row["healthy"], row["name"]) for key, row in after.items()} == {
        key: (row["afuId"], True, row["name"]) for key, row in before.items()}


@pytest.mark.parametrize("device", DEVICES)
def test_it_refuses_while_a_device_is_open_and_leaves_the_card_as_it_was(bench, device):
    bench.program(NLB3, damaged=True, status=1)
    before, node = bench.scan(), nodes_of(bench)[device]
    with bench.opened(node):
        refusal = bench.reset(status=1).stderr
        assert node in refusal and "in use" in refusal
        assert bench.scan() == before
    bench.reset()
    assert bench.port()["healthy"]


def test_it_refuses_during_a_load(bench):
    with bench.slow_load(NLB3) as program:
        assert "in use" in bench.reset(status=1).stderr
    program.wait()


def test_nobody_can_open_a_device_or_begin_another_reset_once_it_has_looked(bench):
    nodes = nodes_of(bench).values()
    with bench.stopped_reset() as reset:
        assert [node for node in nodes if bench.can_open(node)] == []
        assert "another reset" in bench.reset(status=1).stderr
    reset.wait()
    assert all(bench.can_open(node) for node in nodes)


def test_the_next_reset_finishes_one_that_was_killed(bench):
    bench.program(NLB3, 1)
    with bench.stopped_reset() as reset:
        reset.signal("KILL")
    bench.reset()
    ports = bench.scan()
    assert [(row["healthy"], row["afuId"]) for row in ports.values()] == [
        (True, BLANK), (True, NLB3), (True, BLANK)]


def test_ctrl_c_does_not_leave_the_card_without_its_driver(bench):
    with bench.stopped_reset() as reset:
        reset.signal("TERM")
    assert [row["healthy"] for row in bench.scan().values()] == [True] * 3


def test_it_fails_when_a_dead_card_does_not_come_back(bench):
    nodes = nodes_of(bench).values()
    bench.die()
    with bench.stopped_reset() as reset:
        assert [node for node in nodes if bench.can_open(node)] == []
    message = reset.wait(1).stderr
    assert "did not come back" in message and "power-cycle" in message
    assert list(bench.scan()) == [bench.bystander_port_id]


def test_it_fails_when_a_fatal_error_outlasts_it(driver):
    driver.set_errors("catfatal", 0x8)
    message = driver.reset(status=1).stderr
    assert "fatal error" in message and "power-cycle" in message
    assert not driver.port()["healthy"]


def test_it_binds_a_card_that_has_no_driver(driver):
    driver.guest.sh(f"echo {driver.card_id} >{PCI_DRIVER}/unbind")
    driver.reset()
    driver.program(NLB0)


# Has each device open for a moment at a time, as often as it can.
INTRUDER = """
import itertools, os, sys, time
print("started", flush=True)
for node in itertools.cycle(sys.argv[1:]):
    try:
        fd = os.open(node, os.O_RDWR)
        time.sleep(0.01)
        os.close(fd)
    except OSError:
        pass
    time.sleep(0.03)
"""


def test_a_process_that_keeps_opening_the_devices_never_crashes_the_kernel(driver):
    intruder = driver.guest.start("python3", "-S", "-c", INTRUDER, *nodes_of(driver).values())
    try:
        wait_for(lambda: intruder.stdout, timeout=GUEST_SECONDS)
        for _ in range(10):
            result = driver.reset(status=None)
            assert result.returncode == 0 or "in use" in result.stderr, result.stderr
        assert not intruder.has_ended, intruder.stderr
    finally:
        intruder.signal("KILL")
        intruder.wait(None)
    driver.reset()


def test_a_plain_unbind_of_an_open_port_crashes_the_kernel_and_would_fail_any_test(machine):
    with pytest.raises(GuestCrashed, match="afu_release"), machine.bench() as driver:
        driver.guest.sh(f"exec 3</dev/dfl-port.0; echo {driver.card_id} >{PCI_DRIVER}/unbind")
