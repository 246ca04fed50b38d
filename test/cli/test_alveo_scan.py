"""Finding Alveo cards in sysfs, whatever state they are in."""

import pytest

from support import alveos, binary, cards, pci
from support.alveos import U55C, U55C_SHELL, VADD
from support.cards import BLANK, OTHER_INTERFACE
from support.sysfs import write
from support.xocl import XoclCard


def test_every_fact(tmp_path):
    card = XoclCard(tmp_path)
    card.set({"xclbinuuid": "1a2b3c4d-5e6f-4071-8293-a4b5c6d7e8f9\n" + "7" * 32, "link_width": 8,
              "interface_uuids": f"{U55C}\n{OTHER_INTERFACE}", "firewall.u.3/detected_status": 4})
    expected = {
        "id": "0000:81:00.1-0", "card": "0000:81:00.1", "driver": "xocl", "vendor": "amd",
        "devicePath": str(card.node), "fmeDevicePath": "", "shell": U55C_SHELL, "interfaceId": U55C,
        "interfaces": [U55C, OTHER_INTERFACE], "shellTimestamp": 0, "afuId": VADD, "healthy": True,
        "serial": "XFL1ABCD", "numaNode": 1, "linkWidth": 8, "maxLinkWidth": 16, "iommu": "missing",
        "temperatureCelsius": 52, "powerWatts": 17.5, "errors": {"firewall": "0x4"},
        "memory": "unclearable"}
    [row] = cards.scan(tmp_path)
    assert {key: row[key] for key in expected} == expected

    table = binary.run("scan", "--root", tmp_path, "-o", "wide")
    assert table.stdout.split()[-3:] == [U55C_SHELL, "XFL1ABCD", "x8/x16"]
    assert "8 of its 16 PCIe lanes" in table.stderr and "stays with" in table.stderr


def test_an_old_shell_goes_by_its_timestamp_and_a_blank_card_is_healthy(tmp_path):
    card = XoclCard(tmp_path)
    card.set({"interface_uuids": "", "rom.u.7/timestamp": 1561465320, "xclbinuuid": "",
              "device_bad_state": None})
    row = card.scan()
    assert (row["interfaceId"], row["afuId"], row["healthy"]) == ("000000005d1211e8", BLANK, True)


def test_a_card_that_is_being_loaded_is_not_taken_for_blank(tmp_path):
    card = XoclCard(tmp_path)
    card.set({"xclbinuuid": "", "kdsstat": "unable to give xclbin id"})
    row = card.scan()
    assert (row["busy"], row["healthy"], row["afuId"]) == (True, True, "")


def factory_image(root):
    card = XoclCard(root, driven=False, user=False)
    write(card.management / "device", "0xd05c")


def factory_image_under_its_driver(root):
    card = XoclCard(root, driven=False, user=False)
    write(card.management / "mfg", 1)


def having(attributes):
    return lambda root: XoclCard(root).set(attributes)


BROKEN = {
    "factory image": (factory_image, "no shell", "xbmgmt program --base --device 0000:81:00.0"),
    "mfg": (factory_image_under_its_driver, "no shell", "xbmgmt program --base"),
    "no driver": (lambda root: XoclCard(root, driven=False), "no driver", "modprobe"),
    "no management": (having({"ready": "0x0"}), "does not answer", "modprobe xclmgmt"),
    "no name": (having({"rom.u.7/VBNV": None}), "no shell", "xbmgmt examine"),
    "first stage": (having({"rom.u.7/VBNV": "xilinx_u250_gen3x16_base_4"}), "first stage",
                    "xbmgmt program --shell"),
    "resetting": (lambda root: XoclCard(root).go_offline(), "middle of a reset", "power-cycle"),
    "offline": (having({"dev_offline": -19}), "middle of a reset", "power-cycle"),
    "hung": (having({"device_bad_state": 1}), "hung", "kubefpga reset --device 0000:81:00.1"),
    "no interface": (having({"interface_uuids": None}), "neither", "packages"),
    "long interface": (having({"interface_uuids": "a" * 64}), "too old", "flash"),
    "U30": (having({"rom.u.7/VBNV": "xilinx_u30_gen3x4_base_2"}), "not supported", "AMD's own"),
    "AWS": (having({"rom.u.7/VBNV": "xilinx_aws-vu9p-f1_shell"}), "not supported", "AWS's own"),
}


@pytest.mark.parametrize("state", BROKEN)
def test_a_broken_card_has_its_reason_and_remedy_and_hides_no_other(tmp_path, state):
    make, reason, remedy = BROKEN[state]
    make(tmp_path)
    XoclCard(tmp_path, bus=0xc1, node=129)
    cards.add_card(tmp_path)

    intel, broken, sound = cards.scan(tmp_path)
    assert intel["healthy"] and sound["healthy"] and not broken["healthy"]
    assert reason in broken["reason"] and remedy in broken["reason"]
    assert (broken["driver"], broken["needsReset"]) == ("xocl", state == "hung")
    assert f"{broken['id']}: {broken['reason']}" in binary.run("scan", "--root", tmp_path).stderr


@pytest.mark.parametrize("version", ["2.11.634,abc", "2.6.655", "3.15.0", "1.20.0", "2.x", ""])
def test_an_unknown_driver_is_named(tmp_path, version):
    row = XoclCard(tmp_path, version=version).scan()
    assert not row["healthy"] and "install XRT 2.12" in row["reason"]
    assert f"version {version.split(',')[0] or 'unknown'}," in row["reason"]


def test_what_is_not_ours_is_not_listed(tmp_path):
    passed_on = XoclCard(tmp_path, driven=False)
    passed_on.bind(passed_on.function, "vfio-pci")
    for bus, device in ((2, "0x9038"), (3, "0x50b4")):
        pci.add_function(tmp_path, f"pci0000:00/{pci.address(bus)}", vendor="0x10ee", device=device,
                         **{"class": "0x120000"})
    assert cards.scan(tmp_path) == []


def test_a_card_is_one_fpga_to_topology_and_none_to_intels_tool(tmp_path):
    card = XoclCard(tmp_path)
    shown = binary.run("topology", "--root", tmp_path).stdout
    assert f"FPGA0 = {card.address}" in shown and "FPGA1" not in shown
    assert binary.run("fpga_tool", "--root", tmp_path, "-q", "list").stdout == ""


def test_an_emulated_alveo_loads_fails_and_is_reset(tmp_path):
    card = alveos.add_alveo(tmp_path, shell="xilinx_v70_gen5x8_qdma_base_2")
    file = alveos.make_xclbin(tmp_path / "vadd.xclbin", VADD)

    def run(verb, *args, status=0):
        return binary.run(verb, "--root", tmp_path, "--state-dir", tmp_path / "none", "--device",
                          card.port.id, *args, status=status).stderr

    run("program", file)
    [row] = cards.scan(tmp_path)
    assert (row["driver"], row["vendor"], row["memory"]) == ("emulated", "amd", "clearable")
    assert row["afuId"] == card.port.afu_id == VADD
    with card.port.opened():
        assert "in use" in run("program", file, status=1) and "in use" in run("reset", status=1)
    card.fail_next("EPERM")
    assert "buffers" in run("program", file, status=1) and card.port.afu_id == VADD
    alveos.damage(file)
    assert "load failed" in run("program", file, status=1) and card.port.afu_id == BLANK
    assert [load["result"] for load in card.loads] == ["ok", "EPERM", "EIO"]

    card.hang()
    card.fail_resets()
    assert "no better" in run("reset", status=1)
    card.stop_failing()
    run("reset")
    assert cards.scan(tmp_path)[0]["healthy"] and len(card.resets) == 2


def test_an_index_passes_between_vendors(tmp_path):
    def shown():
        return [(row["id"], row["vendor"], row["afuId"]) for row in cards.scan(tmp_path)]

    cards.add_card(tmp_path, index=0)
    alveos.add_alveo(tmp_path, index=0, afu_id=VADD)
    alveos.add_alveo(tmp_path, index=0)
    assert shown() == [("0000:05:00.1-0", "amd", VADD)]
    cards.add_card(tmp_path, index=0)
    assert shown() == [("0000:05:00.0-0", "intel", BLANK)]
    alveos.add_alveo(tmp_path, "000000005d1211e8")
    row = cards.scan(tmp_path)[1]
    assert (row["id"], row["shellTimestamp"]) == ("0000:06:00.1-0", 1561465320)


@pytest.mark.parametrize("flags, complaint", [
    (["--vendor=xilinx"], "intel or amd"), (["--shell=a"], "only for --vendor amd"),
    (["--vendor=amd", "--ports=2"], "one port"), (["--vendor=amd", "--shell=a b"], "a name")])
def test_what_no_alveo_is_cannot_be_emulated(tmp_path, flags, complaint):
    assert complaint in binary.run("emulate", "card", "--root", tmp_path, "--interface-id", U55C,
                                   *flags, status=2).stderr
