"""Setting user clocks through the registers of a PLL, and a memory bank's calibration."""

import pytest

from support.cards import BLANK, NLB0, NLB3
from support.vm.model import ClockFeature
from support.vm.plls import FractionalPll, IoPll

STRATIX_10, AGILEX_7, AGILEX_5 = 0, 1, 2


def give_io_pll(driver, revision, modules=("uio_dfl",)):
    """In place of port 0's own. The driver looks for features only as it binds."""
    port = driver.card.ports[0]
    driver.guest.sh("rmmod dfl_pci; [ ! -d /sys/module/uio_dfl ] || rmmod uio_dfl")
    port.features.append(ClockFeature(IoPll(revision)))
    driver.guest.run("load-modules", *modules, "dfl-pci")
    return port.features[-1].pll


def test_each_function_runs_at_its_own_clock_and_one_that_names_none_as_at_first(bench):
    assert "low 200 MHz, high 400 MHz" in bench.program(NLB3, clocks=(200, 400)).stdout
    assert bench.clocks() == (200, 400) and bench.clocks(1) == (156.25, 312.5)
    bench.program(NLB0)
    assert 310 < bench.clocks()[1] <= 312.5
    bench.program(NLB3, clocks=(50, 100))
    bench.program(NLB0)
    assert 310 < bench.clocks()[1] <= 312.5


def test_an_arria_is_set_before_the_load_and_only_if_need_be(driver):
    pll = driver.card.ports[0].pll
    with driver.slow_load(NLB3, clocks=(350, 701)):
        assert pll.mhz == (350, 700)
    assert "low 350 MHz, high 700 MHz" in driver.program(NLB0, clocks=(350, 700)).stdout
    driver.program(NLB3, clocks=(0, 437.5))
    assert pll.history == [(350, 700), (218.5, 437)]


@pytest.mark.parametrize("revision, middle, loop", [
    (STRATIX_10, (150, 300), (6, 0x180, 2)), (AGILEX_7, (200, 400), (4, 0x140, 2))])
def test_an_io_pll_is_set_through_uio_by_way_of_the_middle_of_its_range(
        driver, revision, middle, loop):
    pll = give_io_pll(driver, revision)
    driver.program(NLB3, clocks=(245, 490))
    assert pll.history == [middle, (245, 490)] and pll.loop == loop and pll.is_calibrated
    assert "low 550 MHz, high 550 MHz" in driver.program(NLB0, clocks=(550, 550)).stdout
    assert driver.card.ports[0].pll.history == []


def test_clocks_that_cannot_be_set_stop_only_a_load_that_they_are_too_fast_for(driver):
    pll = give_io_pll(driver, AGILEX_5)
    driver.card.ports[1].pll = FractionalPll(kind=7)
    for number, cause in enumerate(["does not set an Agilex 5's", "has no reference of 100 MHz"]):
        refusal = driver.program(NLB3, number, clocks=(150, 300), status=1).stderr
        assert "(low 156.25 MHz, high 312.5 MHz) are faster than" in refusal and cause in refusal
    assert driver.load_count == 0
    assert "stay at low 156.25 MHz" in driver.program(NLB3, clocks=(156, 312)).stderr
    assert pll.history == []


def test_a_pll_that_fails_stops_the_load_and_leaves_the_port_as_it_was(driver):
    pll = driver.card.ports[0].pll
    pll.locks_up_to_mhz = 350
    assert "does not lock" in driver.program(NLB3, clocks=(200, 400), status=1).stderr
    assert pll.mhz == (156, 312)
    pll.answers = False
    assert "does not answer" in driver.program(NLB3, clocks=(100, 200), status=1).stderr
    assert (driver.load_count, driver.port()["healthy"], driver.port()["afuId"]) == (0, True, BLANK)


def test_without_uio_dfl_a_load_says_what_is_missing(driver):
    give_io_pll(driver, AGILEX_7, modules=())
    assert "modprobe uio_dfl" in driver.program(NLB3, clocks=(200, 400)).stderr


def test_a_memory_bank_that_failed_its_calibration_makes_the_card_unhealthy(driver):
    driver.card.memory.failed_calibration = 0b10
    rows = list(driver.scan().values())
    assert [row["healthy"] for row in rows] == [False, False, True]
    assert "bank 1" in rows[0]["reason"]
