"""OFS cards, on the capture of an N6001, with stand-ins for the kernel's PCI core and drivers."""

import errno
import json
import os
import shutil
import tarfile

import pytest

from support import bitstreams, cards
from support.cards import NLB3
from support.commands import command
from support.paths import REPO
from support.sysfs import Shim, write

KERNEL = REPO / "test/shim/pci_kernel.py"
INTERFACE = "ce3139c959cf528ca27751c50829797a"
SLOT = "0000:b1:00"
CARD = f"{SLOT}.0"
REGION = [{"name": f"vf{number}", "pciAddress": f"{SLOT}.{5 + number}", "iommuGroup": 316 + number}
          for number in range(3)]
ALL_ONES = hex(2**64 - 1)


class Machine:
    """The capture as after a boot, with what it lacks: drivers, IOMMU groups and /dev/vfio."""

    def __init__(self, shim, root):
        self._shim, self.root = shim, root
        self.drivers = root / "sys/bus/pci/drivers"
        for driver in ("dfl-pci", "vfio-pci", "uio_pci_generic"):
            write(self.drivers / driver / "bind", "")
            write(self.drivers / driver / "unbind", "")
        write(root / "dev/vfio/vfio", "")
        (root / "virtual").mkdir()
        for number in range(8):
            group = (self.function(number) / "iommu_group").resolve()
            write(group / "type", "DMA")
            self.add_to_group(group.name, self.function(number))
        [self.fme] = self.function(0).glob("fpga_region/*/dfl-fme.0")
        self.port = self.fme.with_name("dfl-port.0")
        write(self.fme / "driver/unbind", "")
        self.bind(0, "dfl-pci")
        self.set_virtual_functions(0)
        self.file = root / "function.gbs"
        self.file.write_bytes(bitstreams.gbs(bitstreams.metadata(INTERFACE, NLB3)))

    def function(self, number):
        return (self.root / f"sys/bus/pci/devices/{SLOT}.{number}").resolve()

    def add_to_group(self, group, function):
        members = self.root / f"sys/kernel/iommu_groups/{group}/devices"
        members.mkdir(exist_ok=True)
        (members / function.name).symlink_to(function)

    def set_virtual_functions(self, count):
        command(KERNEL, self.function(0) / "sriov_numvfs", count)

    def bind(self, number, driver):
        (self.function(number) / "driver").unlink(missing_ok=True)
        (self.function(number) / "driver").symlink_to(self.drivers / driver)

    def bound_to_vfio(self):
        return [number for number in range(8)
                if (self.function(number) / "driver").resolve().name == "vfio-pci"]

    def run(self, *args, **options):
        return self._shim.run(self, *args, kernel=KERNEL, **options)

    def scan(self, *flags):
        result = self.run("scan", "-o", "json", *flags)
        assert result.calls == []
        [row] = json.loads(result.stdout)
        return row

    def set_up(self, *flags, **options):
        return self.run("setup", "--device", CARD, *flags, **options)

    def program(self, *flags, **options):
        return self.run("program", "--device", f"{CARD}-0", self.file, *flags, status=1, **options)

    def assert_refused(self, words, *flags):
        """Every verb gives that reason, and touches nothing."""
        row = self.scan(*flags)
        assert state(row) == [] and words in row["reason"]
        for result in (self.set_up(*flags, status=1), self.program(*flags)):
            assert row["reason"] in result.stderr and result.calls == []


def state(row):
    return [key for key in ("healthy", "busy", "needsSetup", "needsReset") if row[key]]


def nodes(result):
    return [f"{call[0]} {call[1]}" for call in result.calls if call[0] in ("open", "close")]


def unpack(samples, name, folder):
    with tarfile.open(samples / f"sysfs/mock_sys_dfl_n6000_{name}_nlb0.tar.gz") as archive:
        archive.extractall(folder)
    return folder.resolve() / "tmp"


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return Shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def machine(shim, samples, tmp_path):
    return Machine(shim, unpack(samples, "sku1", tmp_path))


def test_setting_up_creates_and_binds_the_region_once(machine):
    row = machine.scan()
    assert state(row) == ["needsSetup"] and f"kubefpga setup --device {CARD}" in row["reason"]
    assert "kubefpga setup" in machine.program("--dry-run").stderr

    assert machine.set_up().stdout.splitlines() == [
        f"{CARD}-0 has {each['name']} ({each['pciAddress']}) as /dev/vfio/{each['iommuGroup']}"
        for each in REGION]
    assert machine.bound_to_vfio() == [5, 6, 7]
    assert (machine.function(0) / "sriov_drivers_autoprobe").read_text() == "1\n"
    row = machine.scan()
    assert (state(row), row["functions"], row["afuId"], row["reason"]) == (
        ["healthy"], REGION, "", "")
    table = machine.run("scan")
    assert (table.stdout.split()[-2:], table.stderr) == (["<unknown>", "Healthy"], "")
    assert machine.set_up().calls == []


def test_functions_are_taken_from_the_cards_driver_but_from_no_other(machine):
    machine.set_virtual_functions(3)
    machine.bind(6, "uio_pci_generic")
    machine.assert_refused(f"{SLOT}.6 is bound to uio_pci_generic")
    machine.bind(6, "dfl-pci")
    assert ["write", "sriov_numvfs"] not in machine.set_up().calls
    assert machine.bound_to_vfio() == [5, 6, 7]


def test_too_few_virtual_functions_are_replaced_only_while_idle(machine):
    machine.set_virtual_functions(1)
    machine.set_up("--region", f"{INTERFACE}=vf0")
    refused = machine.set_up(status=1, vfio_errno=errno.EBUSY)
    assert "/dev/vfio/316 is in use" in refused.stderr and len(refused.calls) == 1
    machine.set_up()
    assert machine.bound_to_vfio() == [5, 6, 7]


def test_functions_are_created_for_a_pod_but_not_replaced_under_one(machine, tmp_path):
    flags = ("--state-dir", tmp_path / "state")
    flags[1].mkdir()
    cards.save_as_held(flags[1], f"{CARD}-0")
    machine.set_virtual_functions(1)
    refused = machine.set_up(*flags, status=1)
    assert "team/job" in refused.stderr and refused.calls == []
    machine.set_virtual_functions(0)
    machine.set_up(*flags)
    assert machine.bound_to_vfio() == [5, 6, 7]


@pytest.mark.parametrize("refusal, remedy", [
    (errno.EINVAL, "install Intel's driver, OFS/linux-dfl-backport"), (errno.ENOMEM, "pci=realloc"),
    (errno.EIO, os.strerror(errno.EIO))])
def test_the_kernels_refusal_to_create_functions_is_explained(machine, refusal, remedy):
    write(machine.root / "refusal", refusal)
    assert remedy in machine.set_up(status=1).stderr
    assert (machine.function(0) / "sriov_drivers_autoprobe").read_text() == "1\n"


def test_no_iommu_is_explained_once(kubefpga, samples, tmp_path):
    root = unpack(samples, "sku0", tmp_path)
    [advice] = kubefpga("scan", "--root", root).stderr.splitlines()
    assert "no IOMMU" in advice and "intel_iommu=on" in advice
    assert "no IOMMU" in kubefpga("setup", "--root", root, "-d", "dfl-port.0", status=1).stderr


def test_no_vfio_pci_is_explained(machine):
    shutil.rmtree(machine.drivers / "vfio-pci")
    machine.assert_refused("modprobe vfio-pci")


def test_a_group_that_holds_a_static_function_is_never_bound_or_offered(machine):
    machine.add_to_group(317, machine.function(4))
    assert f"vf1 shares IOMMU group 317 with {SLOT}.4" in machine.set_up(status=1).stderr
    assert machine.bound_to_vfio() == []
    for number in (4, 5, 6, 7):
        machine.bind(number, "vfio-pci")
    machine.assert_refused("must not be handed out")


def test_a_group_may_hold_a_bridge_and_more_of_the_region(machine):
    machine.set_virtual_functions(3)
    bridge = machine.function(0).parent
    write(bridge / "class", "0x060400")
    machine.add_to_group(316, bridge)
    machine.add_to_group(316, machine.function(6))
    (machine.function(6) / "iommu_group").unlink()
    (machine.function(6) / "iommu_group").symlink_to(machine.function(5) / "iommu_group")
    machine.set_up()
    assert nodes(machine.program(port_errno=errno.EBUSY)) == [
        "open 316", "open 318", "open dfl-port.0", "close 316", "close 318"]


def test_the_loopback_of_a_d5005_stays_unbound(machine):
    write(machine.function(0) / "subsystem_device", "0x138d")
    machine.set_up()
    assert (machine.scan()["functions"], machine.bound_to_vfio()) == (REGION[1:], [6, 7])


def test_an_unknown_card_says_what_to_set_and_works_with_it(machine):
    write(machine.function(0) / "subsystem_device", "0x4242")
    machine.assert_refused(f"agent.ofsRegions, or with --region {INTERFACE}=vf0,...")
    assert "8086:bcce, subsystem 4242, 5 PFs, 3 VFs" in machine.scan()["reason"]
    machine.assert_refused("names vf3, which the card does not have", f"--region={INTERFACE}=vf3")
    assert "pf0 manages the card" in machine.set_up(f"--region={INTERFACE}=pf0", status=2).stderr

    region = f"--region={INTERFACE}=pf2,vf1"
    machine.set_up(region)
    assert (state(machine.scan(region)), machine.bound_to_vfio()) == (["healthy"], [2, 6])
    # Function 5 is a virtual one.
    machine.assert_refused("names pf5, which the card does not have", f"--region={INTERFACE}=pf5")


def test_the_port_is_opened_after_the_groups_and_closed_before_them(machine):
    machine.set_up()
    assert nodes(machine.program(vfio_errno=errno.EBUSY)) == ["open 316"]
    assert nodes(machine.program(fme_errno=errno.EACCES)) == [
        "open 316", "open 317", "open 318", "open dfl-port.0", "open dfl-fme.0",
        "close dfl-port.0", "close 316", "close 317", "close 318"]


def test_health_is_judged_without_an_afu_id(machine):
    machine.set_up()
    manager = machine.fme / "dfl-fme-mgr.0/fpga_manager/fpga0/state"
    for file, text, expected, words in [
            (manager, "write", ["healthy", "busy"], "being loaded"),
            (manager, "write complete error", ["needsReset"], "a failed load"),
            (machine.port / "errors/errors", "0x80", ["healthy"], ""),
            (machine.port / "errors/errors", ALL_ONES, ["needsReset"], "blocks the function's"),
            (machine.fme / "bitstream_id", ALL_ONES, ["needsReset"], "blocks the function's")]:
        before = file.read_text()
        write(file, text)
        row = machine.scan()
        assert state(row) == expected and words in row["reason"], text
        file.write_text(before)

    write(machine.fme / "bitstream_id", ALL_ONES)
    (machine.function(0) / "config").write_bytes(b"\xff" * 64)
    row = machine.scan()
    assert state(row) == [] and "power-cycle" in row["reason"]


def test_a_reset_of_a_card_that_blocks_traffic_closes_its_port(machine):
    machine.set_up()
    write(machine.fme / "bitstream_id", ALL_ONES)
    # The stand-in for the kernel has no port that this would cure.
    result = machine.run("reset", "--device", CARD, status=1)
    assert "close dfl-port.0" in nodes(result) and "no better for it" in result.stderr


@pytest.fixture
def emulated(kubefpga, tmp_path):
    card = cards.add_card(tmp_path / "root", ofs="true")

    def run(verb, *args, status=0):
        return kubefpga(verb, "--root", tmp_path / "root", "--state-dir", tmp_path / "state",
                        "--device", card.port.id, *args, status=status)
    run("setup")
    return card, run, cards.make_bitstream(tmp_path / "function.gbs", NLB3)


def test_a_reset_ends_blocked_traffic_but_only_a_load_ends_silence(emulated):
    card, run, file = emulated
    card.port.set_errors(2**64 - 1)
    assert "blocks the function's" in run("program", file, status=1).stderr
    run("reset")
    card.fail_next("ETIMEDOUT")
    run("program", file, status=1)
    run("reset")
    assert card.port.afu_id == cards.DEAD
    run("program", file)
    assert card.port.afu_id == NLB3


def test_a_card_whose_memory_failed_its_calibration_is_not_loaded(emulated):
    card, run, file = emulated
    [bank] = card.region.glob("dfl-fme.*/*/inf0_cal_fail")
    write(bank, 1)
    assert "failed its calibration" in run("program", file, status=1).stderr
    assert card.loads == []


def test_a_reset_holds_the_groups_throughout_and_brings_the_region_back(machine):
    machine.set_up()
    result = machine.run("reset", "--device", CARD)
    assert result.stdout.splitlines() == [f"Card {CARD} is reset", f"{CARD}-0 is dfl-port.0"]
    steps = nodes(result)
    assert steps.index("open 318") < steps.index("open dfl-port.0")
    assert steps.index("close 316") > steps.index("close dfl-fme.0")
    assert (state(machine.scan()), machine.bound_to_vfio()) == (["healthy"], [5, 6, 7])

    (machine.root / "dev/vfio/317").unlink()
    assert "the host's /dev" in machine.run("reset", "--device", CARD, status=1).stderr


def test_a_card_is_one_fpga_to_topology(kubefpga, machine):
    machine.set_up()
    shown = kubefpga("topology", "--root", machine.root).stdout
    assert f"FPGA0 = {machine.function(0).name}" in shown and "FPGA1" not in shown


def test_other_cards_need_no_setting_up(kubefpga, tmp_path):
    address = cards.add_card(tmp_path).pci_address
    assert "needs no setting up" in kubefpga("setup", "--root", tmp_path, "-d", address).stdout
    unknown = kubefpga("setup", "--root", tmp_path, "-d", CARD, status=1)
    assert f"this machine has {address}" in unknown.stderr
