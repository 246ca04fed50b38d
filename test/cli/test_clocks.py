"""kubefpga program sets the user clocks. test/driver has the cards whose registers it works."""

import struct

import pytest

from support import bitstreams, cards
from support.cards import NLB3, make_bitstream
from support.sysfs import Shim, Tree, write

ADDRESS = "0000:3b:00.0"
STRATIX_ROW = struct.pack("<8I", 245000, 0x24a49, 0x505, 0x303, 0x20201, 0x180, 6, 2)
AGILEX_ROW = struct.pack("<8I", 400000, 0x404, 0x10000, 0x101, 0x10000, 0xc0, 4, 0)


@pytest.fixture
def card(tmp_path):
    return cards.add_card(tmp_path / "root")


@pytest.fixture
def program(kubefpga, card, tmp_path):
    def run(file, *flags, status=0):
        return kubefpga("program", "--root", tmp_path / "root", "--state-dir", tmp_path / "state",
                        "--device", card.port.id, file, *flags, status=status)
    return run


def clocked(tmp_path, low, high):
    return make_bitstream(tmp_path / "function.gbs", NLB3, clock_low=low, clock_high=high)


@pytest.mark.parametrize("driver, feature, revision, low, row", [
    ("dfl", "dfl_dev.8", None, 245, STRATIX_ROW), ("dfl", "dfl_dev.8", "0x1", 400, AGILEX_ROW),
    ("intel-fpga", "intel-pac-iopll.2.auto", None, 245, STRATIX_ROW)])
def test_a_frequency_file_gets_opaes_row(tmp_path, driver, feature, revision, low, row):
    tree = Tree(tmp_path, driver)
    _, port = tree.add_card(ADDRESS)
    frequency = port / feature / "userclk/frequency"
    write(frequency, "0 0")
    if revision:
        write(port / feature / "feature_rev", revision)
    file = tmp_path / "function.gbs"
    file.write_bytes(bitstreams.gbs(
        bitstreams.metadata(clock_frequency_low=low, clock_frequency_high=2 * low)))

    # No driver turns the row into a reading, so the clocks never seem to run.
    result = Shim(tmp_path).run(tree, "program", "--device", f"{ADDRESS}-0", file, status=1)
    assert frequency.read_bytes() == row
    assert "neither set nor measured" in result.stderr
    assert not [call for call in result.calls if call[0] == "ioctl"]


def test_an_aocx_has_the_clocks_of_the_gbs_within(card, program, tmp_path):
    file = tmp_path / "kernel.aocx"
    file.write_bytes(bitstreams.aocx(clocked(tmp_path, 300, 600).read_bytes()))
    result = program(file)
    assert result.stdout.endswith("\nIts user clocks measure low 300 MHz, high 600 MHz\n")
    assert (result.stderr, card.port.clocks) == ("", (300, 600))


def test_a_function_that_stays_keeps_its_clocks(card, program, tmp_path):
    program(clocked(tmp_path, 100, 200))
    faster = clocked(tmp_path, 300, 600)
    program(faster, "--dry-run")
    with card.port.opened():
        program(faster, status=1)
    card.fail_next("ENOMEM")
    assert "no memory" in program(faster, status=1).stderr
    assert card.port.clocks == (100, 200)


def test_a_clock_below_the_cards_range_is_refused(card, program, tmp_path):
    assert "no lower than 10 MHz" in program(clocked(tmp_path, 5, 10), status=1).stderr
    assert (card.loads, card.port.clocks) == ([], (156.25, 312.5))


@pytest.mark.parametrize("device, before, after", [
    ("0x09c4", (10, 20), (155.555, 311.111)), ("0x09c4", (300, 600), (155.555, 311.111)),
    ("0x09c4", (156.25, 312.5), (156.25, 312.5)),
    ("0xbcc0", (200, 400), (200, 400)), ("0xbcc0", (10, 20), (200, 400)),
    ("0x0b30", (10, 20), (10, 20)), ("0x0b30", (300, 600), (155.555, 311.111))])
def test_a_file_that_names_no_clock_is_sped_up_only_to_a_known_default(
        card, program, tmp_path, device, before, after):
    write(card.port.path / "../../../device", device)
    write(card.port.path / "dfl_dev.1/userclk/frequency",
          " ".join(str(int(mhz * 1000)) for mhz in before))
    assert program(make_bitstream(tmp_path / "function.gbs", NLB3)).stderr == ""
    assert card.port.clocks == after


@pytest.mark.parametrize("clocks, words", [((300, 600), "high 600 MHz"), ((0, 0), "stopped")])
def test_a_file_that_names_no_clock_is_warned_of_clocks_that_cannot_be_set(
        card, program, tmp_path, clocks, words):
    card.port.set_clocks(*clocks)
    card.port.fix_clocks()
    warning = program(make_bitstream(tmp_path / "function.gbs", NLB3)).stderr
    assert "names no clock" in warning and words in warning and card.port.afu_id == NLB3
