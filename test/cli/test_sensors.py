"""What kubefpga scan reads of a card's sensors and memory."""

import tarfile

import pytest

from support.cards import scan
from support.sysfs import Tree, write

CARD = "0000:3b:00.0"
SENSORS = ("temperatureCelsius", "temperatureWarningCelsius", "temperatureCriticalCelsius",
           "powerWatts")
BEHIND_SPI = "dfl_dev.1/spi.0.auto/spi_master/spi0/spi0.0/n3000bmc-hwmon.1.auto/hwmon/hwmon1"
ON_OFS = "dfl_dev.3/n6000bmc-hwmon.1.auto/hwmon/hwmon1"

CAPTURES = {
    "dfl_d5005_nlb0": (43.5, 90, 100, None),
    "dfl_n6000_sku0_nlb0": (49, 90, 100, 50.909),
    "dfl_n6000_sku1_nlb0": (54, 83, 88, 44.522),
    "tmp-1socket-nlb0-vf": (37, 90, 93, 23),
    "tmp-dcp-rc-nlb3": (38, None, None, None),
}


def sensors(root):
    [row] = scan(root)
    return tuple(row[key] for key in SENSORS)


def add_sensor(monitor, name, label, **items):
    for item, value in {"label": label, **items}.items():
        write(monitor / f"{name}_{item}", value)


@pytest.fixture
def fme(tmp_path):
    return Tree(tmp_path, "dfl").add_card(CARD)[0]


@pytest.mark.parametrize("name", CAPTURES)
def test_captures(samples, tmp_path, name):
    with tarfile.open(samples / f"sysfs/mock_sys_{name}.tar.gz") as archive:
        archive.extractall(tmp_path)
    assert sensors(tmp_path / "tmp") == CAPTURES[name]
    if "n6000" in name:
        assert len(list(tmp_path.rglob("inf?_init_done"))) == 4
        assert scan(tmp_path / "tmp")[0]["memory"] == "unclearable"


def test_a_controllers_sensors_are_chosen_by_label_and_come_before_the_fmes(fme, tmp_path):
    add_sensor(fme / "hwmon/hwmon0", "temp1", "", input=60000, max=70000, crit=0)
    assert sensors(tmp_path) == (60, 70, None, None)

    monitor = fme / BEHIND_SPI
    add_sensor(monitor, "temp1", "Board Temperature", input=75000, max=80000, crit=85000)
    add_sensor(monitor, "temp12", "FPGA Die Temperature", input=52500, max=90000, crit=100000)
    add_sensor(monitor, "power1", "Board Power", input=64709000)
    assert sensors(tmp_path) == (52.5, 90, 100, 64.709)


@pytest.mark.parametrize("power", [77593, 77593000])
def test_the_hottest_part_of_the_fabric_counts_and_power_has_either_unit(fme, tmp_path, power):
    monitor = fme / ON_OFS
    add_sensor(monitor, "temp6", "FPGA FABRIC Digital Temperature#1", input=50000, max=90000)
    add_sensor(monitor, "temp7", "FPGA FABRIC Digital Temperature #2", input=51500, max=83000)
    add_sensor(monitor, "temp8", "FPGA FABRIC Remote Digital Temperature #1", max=70000)
    add_sensor(monitor, "temp23", "FPGA Core Voltage Phase 0 VR Temperature", input=70000)
    add_sensor(monitor, "power1", "Board Power", input=power)
    assert sensors(tmp_path) == (51.5, 83, None, 77.593)


def test_a_bank_that_failed_its_calibration_makes_every_port_of_its_card_unhealthy(tmp_path):
    tree = Tree(tmp_path, "dfl")
    fme, port = tree.add_card(CARD)
    tree.add_port(port.parent, 1)
    other, _ = tree.add_card("0000:af:00.0")
    for bank in range(4):
        write(fme / f"dfl_dev.6/inf{bank}_cal_fail", int(bank == 2))
        write(other / f"dfl_dev.7/inf{bank}_cal_fail", 0)
    rows = scan(tmp_path)
    assert [(row["healthy"], row["needsReset"]) for row in rows] == [
        (False, False), (False, False), (True, False)]
    assert "bank 2 of the card's memory has failed its calibration" in rows[0]["reason"]
