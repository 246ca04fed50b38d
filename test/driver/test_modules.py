"""A driver of which a part is missing. Only the real one has parts."""

import pytest

from support.cards import NLB3


@pytest.mark.parametrize(
    "module", ["dfl-afu", "dfl-fme", "dfl-fme-mgr", "dfl-fme-br", "dfl-fme-region"])
def test_scan_and_program_name_a_missing_module_and_loading_it_is_enough(driver, module):
    driver.guest.sh(f"rmmod dfl_pci {module.replace('-', '_')}; load-modules dfl-pci")
    advice = f"`modprobe {module}`"
    ports = driver.scan()
    assert len(ports) == 3
    for port in ports.values():
        assert not port["healthy"] and not port["needsReset"] and advice in port["reason"], port
    refusal = driver.kubefpga("program", "--device", "dfl-port.0", driver.bitstream(NLB3), status=1)
    assert advice in refusal.stderr
    assert driver.load_count == 0

    driver.guest.run("load-modules", module)
    driver.program(NLB3)


def test_without_the_pci_driver_scan_says_what_to_load_and_where_to_get_it(driver):
    driver.guest.run("rmmod", "dfl_pci")
    advice = driver.kubefpga("scan").stderr
    assert "dfl-pci" in advice and "Debian" in advice


def test_memory_is_not_clearable_without_its_module(driver):
    driver.guest.run("rmmod", "dfl_emif")
    port = driver.port()
    assert (port["healthy"], port["memory"]) == (True, "unclearable")
