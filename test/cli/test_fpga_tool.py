"""The binary under the name fpga_tool. test_drivers.py has release and assign."""

import pytest

from support import binary, bitstreams, cards
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.commands import command
from support.paths import BINARY
from support.sysfs import DRIVERS, Tree, write


@pytest.fixture
def fpga_tool(tmp_path):
    link = tmp_path / "fpga_tool"
    link.symlink_to(BINARY)

    def run(*args, status=0):
        result = command(link, "-root", tmp_path, "-store", tmp_path / "store", *args,
                         check=False, env=binary.environment())
        assert result.returncode == status, result.stderr
        return result
    return run


@pytest.fixture
def nlb3(tmp_path):
    return cards.make_bitstream(tmp_path / "nlb3.gbs", NLB3)


def fields(result):
    pairs = (line.split(" : ") for line in result.stdout.splitlines() if " : " in line)
    return {label.strip(): value.strip('"') for label, value in pairs}


def test_info(fpga_tool, tmp_path):
    path = tmp_path / "kernel.aocx"
    path.write_bytes(bitstreams.aocx())
    short = {
        "Bitstream file": str(path), "Interface UUID": INTERFACE, "Accelerator Type UUID": NLB3,
        "Unique UUID": bitstreams.HASH,
        "Installation Path": f"{tmp_path}/store/{INTERFACE}/{bitstreams.HASH}.aocx"}
    assert fields(fpga_tool("-q", f"-b={path}", "info")) == short
    assert fields(fpga_tool("-b", path, "info")) == {**short, "Size": "5001", "Board": "pac_a10"}


def test_install(fpga_tool, tmp_path, nlb3):
    installed = tmp_path / f"store/{INTERFACE}/{NLB3}.gbs"
    assert fpga_tool("-q", "-dry-run", "-b", nlb3, "install").stdout == ""
    assert not (tmp_path / "store").exists()
    assert str(installed) in fpga_tool("-b", nlb3, "install").stdout

    cards.make_bitstream(nlb3, NLB3, build=2)
    fpga_tool("-b", nlb3, "install", status=1)
    assert installed.read_bytes() != nlb3.read_bytes()
    fpga_tool("-force", "-b", nlb3, "install")
    assert installed.read_bytes() == nlb3.read_bytes()


def test_lists(fpga_tool, tmp_path):
    cards.add_card(tmp_path, ports=2)
    assert fpga_tool("list").stdout.splitlines() == [
        "Detected FPGA FMEs: 1", "dfl-fme.0", "Detected FPGA Ports: 2", "dfl-port.0", "dfl-port.1"]
    assert fpga_tool("-q", "list-fme").stdout == "dfl-fme.0\n"
    assert fpga_tool("-q", "list-port").stdout == "dfl-port.0\ndfl-port.1\n"


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("verb", ["fpgainfo", "fmeinfo", "portinfo"])
def test_device_info(fpga_tool, tmp_path, driver, verb):
    tree = Tree(tmp_path, driver)
    fme = tree.add_fme(tree.add_function("0000:3b:00.0", sriov_numvfs=1))
    port = tree.add_port(tree.add_function("0000:3b:00.1", physical="0000:3b:00.0"), 1)
    write(fme / "bitstream_id", "0x1230000")

    assert fields(fpga_tool("-d", f"/dev/{fme.name}", verb)).items() >= {
        "Name": fme.name, "PCIe s:b:d:f": "0000:3b:00.0", "Device Id": "0x8086:0x09c4",
        "Interface UUID": INTERFACE, "Ports Num": "1", "Bitstream Id": "0x1230000",
        "SR-IOV Virtual Functions": "1"}.items()
    assert fields(fpga_tool(f"-d={port.name}", verb)).items() >= {
        "Name": port.name, "PCIe s:b:d:f": "0000:3b:00.1", "FME Name": fme.name, "Port Id": "1",
        "Physical Function PCIe s:b:d:f": "0000:3b:00.0", "Interface UUID": INTERFACE,
        "Accelerator UUID": NLB0}.items()
    assert "Bitstream Id" not in fields(fpga_tool("-q", "-d", fme.name, verb))


def test_pr(fpga_tool, tmp_path, nlb3):
    card = cards.add_card(tmp_path)
    load = ("-d", "dfl-port.0", "-b", nlb3, "pr")
    assert fpga_tool("-q", "-dry-run", *load).stdout == ""
    with card.port.opened():
        assert "FAILED" in fpga_tool("-force", *load, status=1).stdout
    assert card.loads == []
    assert fpga_tool(*load).stdout.splitlines() == [
        f'Before: Interface ID: "{INTERFACE}" AFU ID: "{BLANK}"',
        f'Programming "{nlb3}" to port "dfl-port.0": OK',
        f'After : Interface ID: "{INTERFACE}" AFU ID: "{NLB3}"']


@pytest.mark.parametrize("args, status, complaint", [
    ([], 2, "is missing"),
    (["magic"], 2, '"magic" is none of info|install'),
    (["info"], 2, "needs -b FILE"),
    (["-b", "x", "pr"], 2, "needs -d DEVICE"),
    (["-d", "dfl-fme.0", "-p", 2**32, "release"], 2, "-p is too large"),
    (["-d", "dfl-port.7", "portinfo"], 1, "no FME or port dfl-port.7"),
    (["-d", "dfl-port.0", "release"], 1, "no FME dfl-port.0"),
    (["-d", "dfl-fme.0", "release"], 1, "is emulated, and has no SR-IOV"),
])
def test_mistakes(fpga_tool, tmp_path, args, status, complaint):
    cards.add_card(tmp_path)
    assert complaint in fpga_tool(*args, status=status).stderr
