"""What each of a card's faults looks like, and that a reset ends those that a reset can."""

import pytest

from support import cards
from support.cards import BLANK, NLB0, NLB3
from support.vm import model


def assert_disabled(bench):
    """Port 0 alone is disabled, and says so in every way."""
    ports = bench.scan()
    port = ports.pop(bench.port_id())
    assert (port["healthy"], port["busy"], port["needsReset"]) == (False, False, True), port
    assert f"kubefpga reset --device {bench.card_id}" in port["reason"]
    assert all(other["healthy"] for other in ports.values())


def assert_reset_mends(bench, afu_id):
    """Port 0 comes back with this function, and takes another."""
    bench.reset()
    port = bench.port()
    assert (port["healthy"], port["needsReset"], port["afuId"]) == (True, False, afu_id)
    bench.program(NLB0)


@pytest.mark.parametrize("bits, words", [
    (cards.OPERATION, "an operation error"),
    (cards.CRC, "a CRC error"),
    (cards.INCOMPATIBLE, "an incompatible image"),
    (cards.PROTOCOL, "an IP protocol error"),
    (cards.OVERFLOW, "a FIFO overflow"),
    # The driver drops these two bits, so the file alone must not get the blame.
    (cards.TIMEOUT, "either the card timed out, or the file is not signed"),
    (cards.SECURE_LOAD, "either the card timed out, or the file is not signed"),
], ids=["operation", "crc", "incompatible", "protocol", "overflow", "timeout", "secure-load"])
def test_a_rejected_load_names_its_cause_and_disables_the_port(bench, bits, words):
    bench.reject_next_load(bits)
    message = bench.program(NLB3, status=1).stderr
    assert words in message and "now disabled" in message
    assert f"kubefpga reset --device {bench.card_id}" in message and "unbind" not in message
    assert bench.manager_state == "write complete error"
    assert_disabled(bench)


def test_a_damaged_file_fails_the_crc_and_no_good_one_is_tried_until_a_reset(bench):
    assert "a CRC error" in bench.program(NLB3, damaged=True, status=1).stderr
    assert "kubefpga reset" in bench.program(NLB3, status=1).stderr
    assert bench.load_count == 1
    assert_reset_mends(bench, BLANK)


def test_a_disabled_port_stays_so_with_its_errors_shown_once_its_neighbour_has_loaded(bench):
    bench.program(NLB3, damaged=True, status=1)
    bench.program(NLB3, 1)
    assert bench.manager_state == "operating"
    assert_disabled(bench)
    bench.set_errors("port", 0x4)
    bench.set_errors("pcie0", 0x1)
    assert bench.port()["errors"] == {"port": "0x4", "pcie0": "0x1"}


def test_a_load_that_never_finishes_times_out_and_disables_the_port(bench):
    bench.never_finish_next_load()
    assert "ETIMEDOUT" in bench.program(NLB3, status=1).stderr
    assert bench.manager_state == "write complete error"
    assert_disabled(bench)
    assert_reset_mends(bench, BLANK)


def test_a_missed_acknowledgement_as_a_load_begins_disables_the_port(bench):
    bench.program(NLB3)
    bench.miss_acknowledgement_as_load_begins()
    message = bench.program(NLB0, status=1).stderr
    assert "ETIMEDOUT" in message and "now disabled" in message
    assert bench.manager_state == "operating"
    assert_disabled(bench)
    assert_reset_mends(bench, NLB3)


def test_a_missed_acknowledgement_at_a_jobs_last_close_disables_the_port(bench):
    bench.end_job_without_acknowledgement()
    assert bench.manager_state == "unknown"
    assert_disabled(bench)
    assert "kubefpga reset" in bench.program(NLB3, status=1).stderr
    assert bench.load_count == 0
    assert_reset_mends(bench, BLANK)


def test_an_acknowledgement_that_stays_fails_the_load_but_disables_nothing(bench):
    bench.keep_acknowledgement_after_load()
    message = bench.program(NLB3, status=1).stderr
    assert "ETIMEDOUT" in message and "now disabled" not in message
    assert bench.manager_state == "operating"
    port = bench.port()
    assert (port["afuId"], port["healthy"]) == (NLB3, True)


@pytest.mark.parametrize("was_disabled", [False, True], ids=["sound", "disabled"])
def test_a_dead_card_keeps_its_ids_and_shows_no_readings(bench, was_disabled):
    if was_disabled:
        bench.program(NLB3, damaged=True, status=1)
    loads = bench.load_count
    bench.die()
    ports = bench.scan()
    assert ports.pop(bench.bystander_port_id)["healthy"]
    assert list(ports) == [bench.port_id(0), bench.port_id(1)]
    for port in ports.values():
        expected = {"healthy": False, "busy": False, "needsReset": False, "throttled": False,
                    "temperatureCelsius": None, "powerWatts": None, "errors": {}}
        assert expected.items() <= port.items()
        assert "does not answer" in port["reason"] and "power-cycle" in port["reason"]
    assert "does not answer" in bench.program(NLB3, status=1).stderr
    assert bench.load_count == loads


def test_a_fatal_error_withholds_every_port_of_its_card(bench):
    bench.set_errors("catfatal", 0x8)
    ports = bench.scan()
    assert ports.pop(bench.bystander_port_id)["healthy"]
    for port in ports.values():
        assert (port["healthy"], port["needsReset"]) == (False, True)
        assert "fatal error" in port["reason"] and port["errors"] == {"catfatal": "0x8"}
    assert "fatal error" in bench.program(NLB3, status=1).stderr
    assert bench.load_count == 0


# As fpgaconf does, which tells nobody: DFL_FPGA_FME_PORT_PR.
LOAD_BY_ANOTHER_TOOL = """
import ctypes, fcntl, struct, sys
payload = ctypes.create_string_buffer(open(sys.argv[2], "rb").read())
request = struct.pack("IIIIQ", 24, 0, 0, len(payload) - 1, ctypes.addressof(payload))
fcntl.ioctl(open(sys.argv[1]), 0xB680, request)
"""


def test_a_disabled_port_stays_so_although_another_tools_load_of_it_succeeds(driver):
    driver.program(NLB3, damaged=True, status=1)
    payload = driver.folder / "payload"
    payload.write_bytes(model.image(NLB3))
    driver.guest.run("python3", "-S", "-c", LOAD_BY_ANOTHER_TOOL, driver.port()["fmeDevicePath"],
                     payload)
    assert driver.manager_state == "operating"
    assert_disabled(driver)
    assert_reset_mends(driver, NLB3)
