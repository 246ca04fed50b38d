"""Finding and loading a sound card."""

from support import bitstreams
from support.cards import BLANK, INTERFACE, NLB0, NLB3, OTHER_INTERFACE

POWER_STATE_AP6 = 6


def test_a_scan_shows_each_port_with_its_card_and_sensors(bench):
    bench.set_sensors(celsius=61, watts=42)
    ports = bench.scan()
    assert list(ports) == [bench.port_id(0), bench.port_id(1), bench.bystander_port_id]
    for number in (0, 1):
        expected = {
            "card": bench.card_id, "port": number, "interfaceId": INTERFACE, "afuId": BLANK,
            "healthy": True, "busy": False, "needsReset": False, "reason": "", "errors": {},
            "temperatureCelsius": 61, "powerWatts": 42, "throttled": False}
        assert expected.items() <= ports[bench.port_id(number)].items()


def test_a_load_changes_its_own_port_and_no_other(bench):
    assert f"now holds AFU {NLB3}" in bench.program(NLB3, 1).stdout
    assert [row["afuId"] for row in bench.scan().values()] == [BLANK, NLB3, BLANK]
    bench.program(NLB0, 0)
    assert [row["afuId"] for row in bench.scan().values()] == [NLB0, NLB3, BLANK]
    assert bench.manager_state == "operating"


def test_a_file_for_another_card_and_a_dry_run_never_reach_the_card(bench):
    refusal = bench.program(NLB3, interface_id=OTHER_INTERFACE, status=1).stderr
    assert f"for interface {OTHER_INTERFACE}" in refusal
    bench.kubefpga(*bench.program_args(NLB3), "--dry-run")
    assert bench.load_count == 0


def test_a_port_that_is_open_is_not_loaded_but_its_neighbour_is(bench):
    with bench.opened(bench.port()["devicePath"]):
        assert "in use" in bench.program(NLB3, status=1).stderr
        assert bench.load_count == 0
        bench.program(NLB3, 1)
    bench.program(NLB3)


def test_errors_and_throttling_show_and_a_load_clears_the_ports_errors(bench):
    for source, bits in (("port", 0x10), ("fme", 0x2), ("nonfatal", 0x200)):
        bench.set_errors(source, bits)
    bench.set_power_state(1)
    port = bench.port()
    assert port["healthy"] and port["throttled"]
    assert port["errors"] == {"port": "0x10", "fme": "0x2", "nonfatal": "0x200"}
    bench.program(NLB3)
    assert bench.port()["errors"] == {"fme": "0x2", "nonfatal": "0x200"}


def test_errors_that_cannot_be_cleared_in_the_deepest_throttling_stop_no_load(bench):
    bench.set_errors("port", 0x10)
    bench.set_power_state(POWER_STATE_AP6)
    assert "could not clear the port's old errors" in bench.program(NLB3).stderr
    port = bench.port()
    assert (port["afuId"], port["errors"]) == (NLB3, {"port": "0x10"})


def test_a_port_is_busy_and_healthy_while_it_is_loaded_and_nobody_is_told_to_reset_it(bench):
    with bench.slow_load(NLB3) as program:
        assert bench.manager_state == "write"
        ports = bench.scan()
        loading, neighbour = ports[bench.port_id(0)], ports[bench.port_id(1)]
        assert (loading["busy"], loading["healthy"], loading["needsReset"]) == (True, True, False)
        assert (neighbour["busy"], neighbour["healthy"]) == (False, True)

        refusal = bench.program(NLB0, status=1).stderr
        assert "being loaded" in refusal
        assert "reset" not in refusal + loading["reason"] and "bind" not in refusal
    program.wait()
    assert bench.port()["afuId"] == NLB3


def test_a_load_runs_to_its_end_although_its_process_is_killed(bench):
    with bench.slow_load(NLB3) as program:
        program.signal("KILL")
    assert program.wait(None).returncode != 0
    port = bench.port()
    assert (port["afuId"], port["healthy"], port["busy"]) == (NLB3, True, False)


def test_the_card_gets_the_very_payload_while_its_port_is_in_reset(driver):
    gbs = driver.bitstream(NLB3).read_bytes()
    aocx = driver.folder / "function.aocx"
    aocx.write_bytes(bitstreams.aocx(gbs))
    driver.program(NLB3, 1)
    driver.kubefpga("program", "--device", driver.port_id(0), aocx)

    payload = bitstreams.payload_of(gbs)
    loads = driver.card.reconfiguration.loads
    assert [(load.port, load.port_was_in_reset) for load in loads] == [(1, True), (0, True)]
    for load in loads:
        assert load.data[:len(payload)] == payload and len(load.data) - len(payload) < 4
    assert not any(port.in_reset for port in driver.card.ports)


def test_a_scan_resets_no_port_and_sees_the_iommu_and_the_memory(driver):
    resets = [port.resets for port in driver.card.ports]
    port = driver.port()
    assert (port["driver"], port["iommu"], port["memory"]) == ("dfl", "translating", "clearable")
    driver.kubefpga("fpga_tool", "-d", port["devicePath"], "portinfo")
    assert [port.resets for port in driver.card.ports] == resets
