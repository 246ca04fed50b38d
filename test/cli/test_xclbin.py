"""xclbin files in kubefpga bitstream info, install and manifest, and in emulate bitstream."""

import hashlib
import json
import struct

import pytest
import yaml

from support import binary, bitstreams, cards
from support.xclbins import (
    BANKS, CLOCKS, DEVICE_TREE, HEADER_SIZE, LOGIC, U55C_INTERFACE, U55C_PLATFORM, UNITS, UUID,
    VERSAL_LOGIC, XML, argument, banks, device_tree, kernel, units, xclbin, xml)

URL = "https://127.0.0.1/file"
TIMESTAMP, TIMESTAMP_ID = 1561465320, "000000005d1211e8"
FOR_OLD_SHELL = xclbin({DEVICE_TREE: None}, timestamp=TIMESTAMP)


@pytest.fixture
def file(tmp_path):
    """Writes bytes under a name that does not give their format away."""
    def make(contents, name="Vector Add.bin"):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name
    return make


def info(path):
    return json.loads(binary.run("bitstream", "info", path, "-o", "json").stdout)


def manifest(*args, status=0):
    result = binary.run("bitstream", "manifest", *args, status=status)
    return result.stderr if status else list(yaml.safe_load_all(result.stdout))


def patched(data, offset, value):
    return data[:offset] + value + data[offset + len(value):]


def test_every_sample_is_described_as_other_readers_describe_it(samples):
    answers = json.loads((samples / "xclbin/expected.json").read_text())
    loadable = set()
    for name, answer in answers.items():
        shown = info(samples / "xclbin" / name)
        timestamp = f"{answer['featureRomTimestamp']:016x}" if answer["featureRomTimestamp"] else ""
        assert {
            "uuid": shown["uuid"], "vbnv": shown["platform"], "target": shown["target"],
            "version": shown["version"], "interfaceUuids": shown["interfaces"],
            "kernels": shown["kernels"], "computeUnits": shown["computeUnits"],
            "usedBanks": [bank["tag"] for bank in shown["memoryBanks"] if bank["used"]],
            "clocksMHz": {clock["name"]: clock["mhz"] for clock in shown["clocks"]},
            "sha256": shown["payloadSha256"]}.items() <= answer.items(), name
        assert shown["afuId"] == answer["uuid"].replace("-", "")
        assert shown["interfaceId"] == [*answer["interfaceUuids"], timestamp][0]
        assert shown["awsImage"] == answer.get("awsImage", "")
        assert shown["signed"] == (answer["signatureLength"] > 0)
        loadable |= {name} if shown["loadable"] else set()
    assert loadable == {"made-u55c.xclbin", "made-u55c-signed.xclbin", "made-u250-2022.xclbin",
                        "made-u200-timestamp.xclbin"}


def test_info_shows_what_the_file_holds(file):
    path = file(xclbin())
    shown = info(path)
    assert (shown["format"], shown["afuId"], shown["storeId"]) == ("xclbin", UUID, UUID)
    assert shown["storePath"].endswith(f"/{U55C_INTERFACE}/{UUID}.xclbin")
    assert shown["memoryBanks"][0] == {"index": 0, "tag": "HBM[0]", "type": "HBM", "used": True,
                                       "base": "0x4000000000", "size": 256 << 20}
    assert f"""
UUID:            01234567-89ab-cdef-0011-223344556677
Platform:        {U55C_PLATFORM}
Target:          hw
Version:         2.14.7
Interfaces:      {U55C_INTERFACE}
Kernels:         add (2 arguments)
Compute units:   add:add_1
Memory banks:    HBM[0]: HBM, 256 MiB at 0x4000000000
                 bank0: DDR4, 16 GiB at 0x0, unused
                 stream: stream
Clocks:          DATA_CLK: 300 MHz
""" in binary.run("bitstream", "info", path).stdout


def test_no_name_in_a_file_steers_the_terminal(file):
    path = file(xclbin({UNITS: units((1, 0, b"\x1b[2J")), XML: xml(kernel(name="a&#x9b;2J&#10;"))},
                       platform="\x1b[2J" + "x" * 60, mode=0))
    shown = binary.run("bitstream", "info", path).stdout
    assert shown.isascii() and "\x1b" not in shown and "?[2J" + "x" * 60 + "\n" in shown


@pytest.mark.parametrize("data, interface_id", [
    (FOR_OLD_SHELL, TIMESTAMP_ID),
    (xclbin(timestamp=TIMESTAMP), U55C_INTERFACE),
    (xclbin({DEVICE_TREE: device_tree(U55C_INTERFACE, "ab" * 16)}), U55C_INTERFACE),
    (xclbin({DEVICE_TREE: device_tree(U55C_INTERFACE + "0" * 32)}), U55C_INTERFACE),
    (xclbin({LOGIC: None, VERSAL_LOGIC: b"image"}), U55C_INTERFACE),
    (xclbin({XML: b"\xef\xbb\xbf" + xml(kernel()).replace(b"\n", b"\r\n") + b"\0"}),
     U55C_INTERFACE),
    (xclbin({BANKS: None, UNITS: b"", CLOCKS: bytes(2)}), U55C_INTERFACE),
    (xclbin() + b"appended", U55C_INTERFACE),
], ids=["old shell", "both", "two interfaces", "64 digits", "Versal", "XML from Windows",
        "empty tables", "bytes after its length"])
def test_install_names_a_file_by_its_interface_and_uuid(file, tmp_path, data, interface_id):
    store = tmp_path / "store"
    binary.run("bitstream", "install", "--store", store, file(data))
    assert (store / interface_id / f"{UUID}.xclbin").read_bytes() == data


UNLOADABLE = {
    "its target is hw_emu": xclbin(mode=4),
    "its target is sw_emu": xclbin(mode=5),
    "a flat image": xclbin(mode=0),
    "the AWS image agfi-0123": xclbin({LOGIC: b"agfi-0123"}),
    "its UUID is zero": xclbin(uuid="0" * 32),
    "it has no kernels;": xclbin({XML: xml()}),
    "Zynq board, and it has no kernels": xclbin({XML: None}, mode=0),
    "no bitstream section": xclbin({LOGIC: None}),
    "major version": xclbin(major=3),
    "neither an interface UUID nor a timestamp": xclbin({DEVICE_TREE: None}),
    "names no interface": xclbin({DEVICE_TREE: device_tree(parent="other")}, timestamp=1),
    "the argument a lies beyond": xclbin({XML: xml(kernel(argument("a", 0, 61)))}),
    "lacks the argument with the ID 0": xclbin({XML: xml(kernel(argument("a", 1, 16)))}),
    'the offset "far"': xclbin({XML: xml(kernel(argument("a", 0, "far")))}),
    "longer than the driver's 64": xclbin({XML: xml(kernel(name="k" * 65))}),
    "command queue": xclbin({XML: xml(kernel(argument("a", 0, 65536), registers=1 << 20))}),
}


@pytest.mark.parametrize("reason", UNLOADABLE)
def test_what_no_card_can_run_is_described_and_goes_no_further(file, tmp_path, reason):
    path, store = file(UNLOADABLE[reason]), tmp_path / "store"
    shown = info(path)
    assert (shown["loadable"], shown["storePath"]) == (False, "")
    assert reason in shown["refusal"] and f"built for {U55C_PLATFORM}" in shown["refusal"]
    refusal = f"{path}: {shown['refusal']}"
    assert refusal in binary.run("bitstream", "install", "--store", store, path, status=1).stderr
    assert refusal in manifest(path, "--url", URL, status=1)
    assert not store.exists()


MALFORMED = {
    "ends within its header": xclbin()[:100],
    f"it has 1000 of its {len(xclbin())} bytes": xclbin()[:1000],
    "no zero byte": patched(xclbin(), 7, b" "),
    "claims 65535 sections": patched(xclbin(), 448, b"\xff\xff"),
    "unknown mode 7": xclbin(mode=7),
    "kind 0 lies outside": patched(xclbin(), HEADER_SIZE + 32, struct.pack("<Q", 2**64 - 1)),
    "claims 2 memory banks in 47 bytes": xclbin({BANKS: struct.pack("<Q39x", 2)}),
    "claims 4294967295 IP blocks": xclbin({UNITS: struct.pack("<i4x", -1)}),
    "bank 0 claims": xclbin({BANKS: banks((1, 1, 2**63, 0, b"bank0"))}),
    "FDT_ERR_BADMAGIC": xclbin({DEVICE_TREE: bytes(64)}),
    "FDT_ERR_TRUNCATED": xclbin({DEVICE_TREE: device_tree(U55C_INTERFACE)[:-1]}),
    "no UUID of 32 hex digits": xclbin({DEVICE_TREE: device_tree("../" + "0" * 29)}),
    "line 3: mismatched tag": xclbin({XML: xml("<kernel></core>")}),
    "DOCTYPE": xclbin({XML: b'<!DOCTYPE project [<!ENTITY a "b">]><project/>'}),
    "limit of 64": xclbin({XML: b"<a>" * 100_000}),
    "limit of 16 interfaces": xclbin({DEVICE_TREE: device_tree(*[U55C_INTERFACE] * 17)}),
    "limit of 1024 kernels": xclbin({XML: xml("<kernel/>" * 1025)}),
    "limit of 65536 arguments": xclbin({XML: xml(kernel("<arg/>" * 65537))}),
    "limit of 4096": xclbin({UNITS: units(*[(1, 0, b"a")] * 4097)}),
    "XML is over the limit of 8 MiB": xclbin({XML: xml() + b" " * (8 << 20)}),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_file_is_refused_with_the_cause(file, message):
    assert message in binary.run("bitstream", "info", file(MALFORMED[message]), status=1).stderr


def test_an_xclbin_always_gets_an_fpga_function(file):
    path = file(xclbin())
    declaration, function = manifest(path, "--url", URL)
    assert declaration["spec"] == {
        "format": "xclbin", "interfaceId": U55C_INTERFACE, "afuId": UUID, "url": URL,
        "sha256": hashlib.sha256(xclbin()).hexdigest()}
    assert (function["kind"], function["metadata"]) == ("FpgaFunction", {"name": "vector-add"})
    assert function["spec"]["bitstreams"] == [declaration["metadata"]["name"]]

    rebuilt = manifest(file(xclbin(uuid="ab" * 16)), "--url", URL)
    assert rebuilt[0]["metadata"] == declaration["metadata"] and rebuilt[1] == function
    assert [each["metadata"]["name"] for each in manifest(path, "--url", URL, "--name", "x")] == [
        "x", "x"]
    assert "has no mode" in manifest(path, "--url", URL, "--mode", "af", status=2)


def test_builds_for_both_vendors_make_one_function(file):
    paths = [file(bitstreams.gbs(), "fft.gbs"), file(xclbin(), "a"), file(FOR_OLD_SHELL, "b")]
    *declarations, function = manifest(*[each for path in paths for each in (path, "--url", URL)])
    assert function["spec"]["bitstreams"] == [
        f"fft-{cards.INTERFACE[:8]}", f"fft-{U55C_INTERFACE[:8]}", f"fft-{TIMESTAMP_ID}"]
    assert [each["spec"].get("format") for each in declarations] == [None, "xclbin", "xclbin"]


@pytest.mark.parametrize("interface_id", [U55C_INTERFACE, TIMESTAMP_ID])
def test_an_emulated_xclbin_is_whole_and_marked(tmp_path, interface_id):
    path = cards.make_bitstream(tmp_path / "file", UUID, interface_id, format="xclbin", size=9001)
    shown = info(path)
    assert (shown["interfaceId"], shown["afuId"], shown["fileSize"]) == (interface_id, UUID, 9001)
    assert shown["loadable"] and shown["kernels"] and shown["memoryBanks"][0]["used"]
    assert b"kubefpga-emulated " in path.read_bytes()


def test_an_intel_card_takes_no_xclbin_even_of_its_own_interface(tmp_path):
    card = cards.add_card(tmp_path / "root")
    path = cards.make_bitstream(tmp_path / "file", UUID, format="xclbin")
    refusal = binary.run("program", "--root", tmp_path / "root", "--state-dir", tmp_path / "state",
                         "--device", card.ports[0].id, path, status=1).stderr
    assert f"the card is Intel's and has interface {cards.INTERFACE}" in refusal
    assert card.loads == []
