"""The code that opens, loads, clears and resets real Alveo cards, beside Debian's libxrt."""

import errno
import fcntl
import json
import struct

import pytest

from support import alveos, cards, xclbins
from support.alveos import U55C, U55C_SHELL
from support.commands import command, make
from support.paths import REPO
from support.sysfs import write
from support.xclbins import BANKS, DEVICE_TREE, LOGIC, UUID, xclbin
from support.xocl import NEW_DRIVER, OLD_DRIVER, XoclCard, XoclShim

DASHED = "01234567-89ab-cdef-0011-223344556677"
OPENED, CLOSED = ["open", "renderD128", "rw"], ["close"]
both_drivers = pytest.mark.parametrize("version", [OLD_DRIVER, "2.14.418", "2.15.225", NEW_DRIVER])


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return XoclShim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def version():
    return NEW_DRIVER


@pytest.fixture
def card(tmp_path, version):
    return XoclCard(tmp_path, version=version)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "add.xclbin"
    path.write_bytes(xclbin())
    return path


def ioctls(card):
    return [call for call in card.calls if call[0] not in ("open", "close", "other")]


@both_drivers
def test_a_load_is_one_forced_ioctl_on_the_render_node(shim, card, file):
    card.set({"xclbinuuid": DASHED})
    assert UUID in shim.run(card, "program", file).stdout
    assert card.calls == [OPENED, ["load", DASHED, "4096", "5", "1"], CLOSED]
    assert (card.root / "xclbin").read_bytes() == file.read_bytes()


def compare_with_libxrt(shim, card, file):
    """Each begins with a blank card. Then libxrt finds the file there, and loads nothing."""
    def passed():
        [[kind, uuid, slot_size, bits, _]] = ioctls(card)
        return kind, uuid, slot_size, bits, (card.root / "kernels").read_bytes()

    card.set({"xclbinuuid": ""})
    shim.run_libxrt(card, "load", file)
    theirs = passed()
    card.set({"xclbinuuid": ""})
    shim.run(card, "program", file)
    assert passed() == theirs and theirs[-1], file.name

    shim.run_libxrt(card, "load", file)
    assert ioctls(card) == [["skip", theirs[1]]]


@pytest.mark.parametrize("version", [OLD_DRIVER])
def test_libxrt_passes_the_same_and_then_needs_no_second_load(shim, card):
    file = alveos.make_xclbin(card.root / "own.xclbin", UUID)
    file.write_bytes(file.read_bytes().replace(b"kubefpga-emulated", b"as-if-it-was-real"))
    compare_with_libxrt(shim, card, file)


def made_loadable(sample):
    """As if it was for an old shell of timestamp 1. What the ioctl's extras come from stays."""
    data = bytearray(sample.read_bytes().replace(b"agfi-", b"logic"))
    struct.pack_into("<Q", data, 320, 1)
    struct.pack_into("<H", data, 332, 1)
    data[416] |= 1
    records = range(456, 456 + 40 * struct.unpack_from("<I", data, 448)[0], 40)
    kinds = {struct.unpack_from("<I", data, at)[0]: at for at in records}
    if DEVICE_TREE in kinds:
        struct.pack_into("<I", data, kinds[DEVICE_TREE], 1)
    if LOGIC not in kinds:
        spare = next(at for kind, at in kinds.items() if kind not in (2, 6, 7, 8, 11))
        struct.pack_into("<I", data, spare, LOGIC)
    return data


@pytest.mark.parametrize("version", [OLD_DRIVER])
def test_libxrt_passes_the_same_for_every_sample_with_a_kernel(shim, card, samples):
    expected = json.loads((samples / "xclbin/expected.json").read_text())
    names = [name for name, facts in expected.items() if facts["load"]]
    card.set({"interface_uuids": "", "rom.u.7/timestamp": 1})
    assert names
    for name in names:
        (card.root / name).write_bytes(made_loadable(samples / "xclbin" / name))
        compare_with_libxrt(shim, card, card.root / name)


@pytest.mark.parametrize("version", [OLD_DRIVER])
def test_the_shim_knows_libxrts_write_and_reset(shim, card):
    shim.run_libxrt(card, "write")
    assert ioctls(card) == [["write", "0", "4096", "4", "data"]]
    with card.coming_back():
        shim.run_libxrt(card, "reset")
    assert ioctls(card) == [["reset"]]


def test_what_does_not_fit_is_refused_before_the_card_is_opened(shim, card, tmp_path):
    other = tmp_path / "other.xclbin"
    other.write_bytes(xclbin({DEVICE_TREE: xclbins.device_tree(cards.INTERFACE)}))
    gbs = cards.make_bitstream(tmp_path / "a.gbs", UUID, U55C)
    gbs.write_bytes(gbs.read_bytes().replace(b"kubefpga-emulated", b"as-if-it-was-real"))
    emulated = alveos.make_xclbin(tmp_path / "emulated.xclbin", UUID)

    for path, words in ((other, U55C_SHELL), (gbs, U55C_SHELL), (emulated, "emulated cards")):
        assert words in shim.run(card, "program", path, status=1).stderr and not card.calls


@pytest.mark.parametrize("version", ["2.11.634", "3.0.1"])
def test_an_unknown_driver_is_never_tried(shim, card, file):
    for arguments in (("program", file), ("reset",)):
        assert "install XRT" in shim.run(card, *arguments, status=1).stderr and not card.calls


@pytest.mark.parametrize("name, words", [
    ("EBUSY", "compute units"), ("EPERM", "buffers"), ("EINVAL", "malformed"),
    ("EOPNOTSUPP", "timestamp"), ("ENODATA", "no logic"), ("EKEYREJECTED", "sign it"),
    ("EDEADLK", "kubefpga reset --device"), ("E2BIG", "--host-mem"), ("ETIMEDOUT", "xclmgmt"),
    ("EAGAIN", "try again"), ("ENOMEM", "no memory"), ("EIO", "Input/output error")])
def test_each_errno_is_explained(shim, card, file, name, words):
    result = shim.run(card, "program", file, status=1, load_errno=getattr(errno, name))
    assert words in result.stderr and len(ioctls(card)) == 1


def test_the_uuid_is_read_back(shim, card, file):
    assert "shows UUID ffff" in shim.run(card, "program", file, status=1, uuid="f" * 32).stderr


def test_a_card_in_use_is_neither_loaded_nor_reset(shim, card, file):
    def refused(words, **orders):
        for arguments in (("program", file), ("reset",)):
            assert words in shim.run(card, *arguments, status=1, **orders).stderr
            assert not ioctls(card)

    with open(card.node) as node:
        refused("has it open")
        fcntl.flock(node, fcntl.LOCK_EX)
        refused("another kubefpga")
    refused("being reset", open_errno=errno.ENXIO)
    clients = card.root / "sys/kernel/debug/dri/128/clients"
    write(clients, "command tgid dev\nkubefpga 1 128\nelsewhere 0 128")
    refused("another process has it open")
    write(clients, "command tgid dev\nkubefpga 1 128")
    shim.run(card, "program", file)
    card.set({"kdsstat": "total execs:\t\t7\ncontexts:\t\t1\nclient pid:\n\t\t\t77"})
    refused("compute units")


@both_drivers
def test_a_reset_lets_go_at_once_and_ends_with_a_blank_card(shim, card):
    card.set({"device_bad_state": 1, "xclbinuuid": DASHED})
    with card.coming_back():
        assert cards.BLANK in shim.run(card, "reset").stdout
    assert card.calls == [OPENED, ["reset"], CLOSED] and card.scan()["healthy"]


def test_a_reset_that_cannot_be_made_says_why(shim, card):
    assert "turned resets off" in shim.run(card, "reset", status=1,
                                           reset_errno=errno.EOPNOTSUPP).stderr
    card.set({"rom.u.7/VBNV": "xilinx_u30_gen3x4_base_2"})
    assert "not supported" in shim.run(card, "reset", status=1).stderr and not card.calls
    card.go_offline()
    assert "already" in shim.run(card, "reset", status=1).stderr and not card.calls


MIB = 1 << 20
ALL_BANKS = [(6, 1, 40 << 10, 0, b"HBM[0]"), (1, 1, 1 << 10, 1 << 38, b"DDR[0]"),
             (2, 0, 128, 1 << 39, b"PLRAM[0]"), (2, 0, 1 << 10, 1 << 40, b"HOST[0]"),
             (9, 1, 0, 0, b"stream")]


def install_bandwidth_test(card, banks=ALL_BANKS, interface=U55C, opt="opt"):
    path = card.root / opt / "xilinx/firmware/u55c/gen3x16-xdma/base/test/bandwidth.xclbin"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(xclbin({BANKS: xclbins.banks(*banks),
                             DEVICE_TREE: xclbins.device_tree(interface)}))


@pytest.fixture(scope="module")
def clear(shim):
    make("build/shim/clear_memory")
    return lambda card, **orders: command(REPO / "build/shim/clear_memory", card.root, check=False,
                                          env=shim.environment(card, **orders))


@both_drivers
def test_clearing_loads_a_file_that_reaches_every_bank_and_zeroes_them_all(card, clear):
    install_bandwidth_test(card)
    card.set({"xclbinuuid": DASHED})
    assert card.scan()["memory"] == "clearable" and clear(card).returncode == 0

    pieces = [(0, 16 * MIB), (16 * MIB, 16 * MIB), (32 * MIB, 8 * MIB), (1 << 38, MIB)]
    assert card.calls == [OPENED, ["load", DASHED, "4096", "5", "1"],
                          *(["write", "0", str(at), str(size), "zeros"] for at, size in pieces),
                          CLOSED]
    assert "bank HBM[0]" in clear(card, write_errno=errno.EIO).stderr
    assert "bandwidth.xclbin" in clear(card, load_errno=errno.EIO).stderr and len(ioctls(card)) == 1


def test_a_clearing_file_may_be_in_the_charts_mount_and_for_any_interface_of_the_card(card, clear):
    install_bandwidth_test(card, opt="run/kubefpga-host-opt")
    card.set({"interface_uuids": f"{cards.INTERFACE}\n{U55C}"})
    assert card.scan()["memory"] == "clearable" and clear(card).returncode == 0


@pytest.mark.parametrize("test, attributes", [
    ({"banks": [*ALL_BANKS, (1, 0, 0, 0, b"DDR[1]")]}, {}), ({"banks": ALL_BANKS[2:]}, {}),
    ({"banks": [*ALL_BANKS, (2, 1, 1 << 10, 1 << 41, b"HOST[1]")]}, {}),
    ({"interface": cards.INTERFACE}, {}), ({}, {"nodma": 1}),
    ({}, {"address_translator.u.4/host_mem_size": 1 << 30})])
def test_memory_that_cannot_all_be_reached_is_not_called_clear(card, clear, test, attributes):
    install_bandwidth_test(card, **test)
    card.set(attributes)
    assert card.scan()["memory"] == "unclearable"
    assert clear(card).returncode == 1 and not ioctls(card)
