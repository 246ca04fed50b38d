"""kubefpga bitstream info and install."""

import concurrent.futures
import gzip
import hashlib
import json
import os
import resource
import signal
import struct
import subprocess
import sys

import pytest

from support import binary
from support.bitstreams import GBS_MAGIC, HASH, PAYLOAD, aocx, elf, gbs, metadata, pacsign
from support.cards import INTERFACE, NLB0, NLB3, OTHER_INTERFACE
from support.commands import command
from support.paths import BINARY

MIB, GIB = 1 << 20, 1 << 30
LARGE = 300 * MIB
HELLO = "850adcc26ceb4b229722d43375b61c66"
ONEAPI = "3bf773b04d4644d59067c884deef8c33"


@pytest.fixture
def file(tmp_path):
    """Writes bytes under a name that does not give their format away."""
    def make(contents, name="bitstream.bin"):
        (tmp_path / name).write_bytes(contents)
        return tmp_path / name
    return make


@pytest.fixture
def store(tmp_path):
    return tmp_path / "new/store"


def info(path):
    return json.loads(binary.run("bitstream", "info", path, "-o", "json").stdout)


def install(store, *args, status=0):
    return binary.run("bitstream", "install", "--store", store, *args, status=status)


def stored(store):
    return {str(path.relative_to(store)): path.read_bytes() for path in store.glob("*/*")}


@pytest.mark.parametrize("name, size, digest, interface_id, afu_id, clocks", [
    ("gbs/intel-dcp1.0-nlb3.gbs", 1, "01ba4719c80b6fe9", "ce48969398f05f33946d560708be108a", NLB3,
     (312, 156)),
    ("gbs/intel-dcp1.2-nlb0.gbs", 1, "01ba4719c80b6fe9", INTERFACE, NLB0, (None, None)),
    ("gbs/packager-hello-a10.gbs", 4099, "5bfe486adf0afd90", INTERFACE, HELLO, (None, None)),
    ("gbs/packager-oneapi-d5005.gbs", 4099, "5bfe486adf0afd90", OTHER_INTERFACE, ONEAPI,
     (600, 300)),
    ("gbs/pacsign-signed-a10.gbs", 5248, "3c9281eeaf4c40d8", INTERFACE, HELLO, (None, None)),
    ("gbs/pacsign-unsigned-a10.gbs", 5248, "23978eaffe8a8bc0", INTERFACE, HELLO, (None, None)),
    ("aocx/pkgeditor-d5005.aocx", 4099, "5bfe486adf0afd90", OTHER_INTERFACE, ONEAPI, (600, 300)),
])
def test_files_from_intels_tools(samples, name, size, digest, interface_id, afu_id, clocks):
    got = info(samples / name)
    is_aocx = name.endswith(".aocx")
    assert got["format"] == name.partition("/")[0]
    assert (got["interfaceId"], got["afuId"]) == (interface_id, afu_id)
    assert got["storeId"] == ("40007c0623210742000ebc58df6f5343e668b03a" if is_aocx else afu_id)
    assert (got["payloadSize"], got["payloadSha256"][:16]) == (size, digest)
    assert (got["clockHighMhz"], got["clockLowMhz"]) == clocks
    assert got["signatureBlock"] == ("pacsign" in name)


def test_a_real_lfs_pointer(kubefpga, samples):
    result = kubefpga("bitstream", "info", samples / "aocx/lfs-pointer.aocx", status=1)
    assert "git lfs pull" in result.stderr


def test_every_field_of_an_aocx(file):
    contents = aocx(gbs(metadata(clock_frequency_high=312.5)), rand_hash=HASH.upper() + "\n")
    assert info(file(contents)) == {
        "format": "aocx", "name": "test", "board": "pac_a10", "interfaceId": INTERFACE,
        "afuId": NLB3, "storeId": HASH, "storePath": f"/srv/intel.com/fpga/{INTERFACE}/{HASH}.aocx",
        "fileSize": len(contents), "payloadSize": len(PAYLOAD),
        "payloadSha256": hashlib.sha256(PAYLOAD).hexdigest(), "signatureBlock": False,
        "clockHighMhz": 312.5, "clockLowMhz": None}


def test_a_clock_in_quotes_is_still_a_clock(file):
    got = info(file(gbs(metadata(clock_frequency_high="312.5", clock_frequency_low="inf"))))
    assert (got["clockHighMhz"], got["clockLowMhz"]) == (312.5, None)


ACCEPTED = {
    "upper case": gbs(metadata(INTERFACE.upper(), NLB3.upper())),
    "unknown keys": gbs({**metadata(power=1.5, x=10**30), "signature": {"key": None}}),
    "automatic clocks": gbs(metadata(clock_frequency_high="auto", clock_frequency_low=0)),
    "padded metadata": gbs(json.dumps(metadata(), indent=4).encode() + b"\r\n\0\0"),
    "the most metadata": aocx(gbs(json.dumps(metadata()).encode().ljust(64 * 1024))),
    "two gzip members": aocx(inner={
        ".acl.gbs.gz": gzip.compress(gbs()[:99]) + gzip.compress(gbs()[99:]) + bytes(64)}),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_forms_that_mean_the_same(file, name):
    got = info(file(ACCEPTED[name]))
    assert (got["interfaceId"], got["afuId"], got["clockHighMhz"]) == (INTERFACE, NLB3, None)
    assert got["payloadSha256"] == hashlib.sha256(PAYLOAD).hexdigest()


SIGNED = gbs(payload=pacsign(PAYLOAD))
ZIPPED = gzip.compress(gbs())
REFUSED = {
    "the file is empty": b"",
    "neither a GBS nor an AOCX": b"<!DOCTYPE html><title>Not Found</title>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "from before 2017": b"xclbin0\0" + bytes(500),
    "compressed with gzip": ZIPPED,
    "ends within its header": gbs()[:9],
    "truncated: it has 30 of its": gbs()[:50],
    "no payload follows": gbs(payload=b""),
    "ends within its signature block": gbs(payload=pacsign(PAYLOAD)[:500]),
    "has 5119 of its 5120 signed bytes": SIGNED[:-1],
    "does not match the digest": SIGNED[:-1] + b"x",
    "claims 4294967295 bytes of metadata": GBS_MAGIC + b"\xff" * 400,
    "old form that names no AFU ID": gbs(b""),
    "package it again": struct.pack("<I", 0x1D1F8680) + bytes.fromhex(INTERFACE) + PAYLOAD,
    "not valid JSON": gbs(b'{"version": '),
    "has no interface-uuid": gbs(b"[]"),
    "has no accelerator-type-uuid": gbs(metadata(accelerator_clusters=[])),
    '"../../etc" is not hex': gbs(metadata(interface_id="../../etc")),
    "has 31 hex digits, not 32": gbs(metadata(afu_id=NLB3[1:])),
    "the AOCX is truncated": aocx()[:-1],
    "an ELF file but no AOCX": elf({".text": b"code"}),
    "emulator build": elf({".acl.board": b"EmulatorDevice"}),
    "for board de5 holds no bitstream": elf({".acl.board": b"de5"}),
    "for another board (de10)": aocx(board="de10", inner={".acl.rbf": PAYLOAD}),
    ".acl.fpga.bin is truncated or damaged": elf({".acl.fpga.bin": PAYLOAD}),
    "GBS inside the AOCX is truncated": aocx(inner={".acl.gbs.gz": ZIPPED[:-20]}),
    "damaged: incorrect data check": aocx(inner={".acl.gbs.gz": ZIPPED[:-8] + bytes(8)}),
    "GBS inside the AOCX is empty": aocx(inner={".acl.gbs.gz": gzip.compress(b"")}),
    "holds no GBS": aocx(b"something else"),
    "inside the AOCX: the GBS is truncated": aocx(gbs()[:50]),
    "has no hash": aocx(rand_hash=""),
    '"../x" is not hex': aocx(rand_hash="../x"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(file, store, cause):
    path = file(REFUSED[cause])
    result = install(store, path, status=1)
    assert f"{path}: " in result.stderr and cause in result.stderr
    assert not store.exists()


def test_a_file_over_1_gib_is_refused(kubefpga, file):
    path = file(gbs())
    os.truncate(path, GIB + 1)
    assert "over the limit of 1024 MiB" in kubefpga("bitstream", "info", path, status=1).stderr


def test_an_aocx_that_inflates_to_over_1_gib_is_refused(kubefpga, file):
    mib = gzip.compress(bytes(MIB))
    path = file(aocx(inner={".acl.gbs.gz": ZIPPED + mib * 1024}))
    message = kubefpga("bitstream", "info", path, status=1).stderr
    assert "inflates to more than the limit of 1024 MiB" in message


def inflating(start, **options):
    """A small AOCX, in which `start` is followed by zeros."""
    zeros = gzip.compress(bytes(MIB)) * (LARGE // MIB)
    return aocx(inner={".acl.gbs.gz": gzip.compress(start) + zeros}, **options)


# From a small process, since a child's peak counts what it shared with its parent.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
CUT_SHORT = gbs(payload=struct.pack("<II", 0xB6EAFD19, GIB))
LARGE_AND_REFUSED = {
    "neither a GBS nor an AOCX": b"text",
    "not valid JSON": gbs(b"{"),
    "signed bytes": CUT_SHORT,
    "an ELF file but no AOCX": elf({".text": b"code"}),
    "for another board": aocx(inner={".acl.rbf": PAYLOAD}),
    "inside the AOCX is damaged": aocx(inner={".acl.gbs.gz": PAYLOAD}),
    "holds no GBS": inflating(b""),
    "inside the AOCX: the GBS is truncated": inflating(CUT_SHORT),
    "has no hash": inflating(gbs(), rand_hash=""),
}


@pytest.mark.parametrize("cause", LARGE_AND_REFUSED)
def test_a_large_file_is_refused_before_it_is_in_memory(file, cause):
    path = file(LARGE_AND_REFUSED[cause])
    os.truncate(path, LARGE)
    result = command(sys.executable, "-c", PRINT_PEAK_KIB, BINARY, "bitstream", "info", path,
                     check=False, env=binary.environment())
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert int(result.stdout) * 1024 < LARGE // 2


def test_what_is_no_file_is_refused(kubefpga, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for name, cause in (("fifo", "not a regular"), (".", "not a regular"), ("x", "No such file")):
        assert cause in kubefpga("bitstream", "info", tmp_path / name, status=1).stderr


def test_the_text_has_the_ids_and_no_escape_sequence_of_the_files(kubefpga, file):
    text = kubefpga("bitstream", "info", file(aocx(board="a\x1b[2Jb"))).stdout
    fields = dict(map(str.strip, line.split(":", 1)) for line in text.splitlines())
    assert (fields["Interface ID"], fields["AFU ID"]) == (INTERFACE, NLB3)
    assert fields["Store ID"].startswith(HASH) and "\x1b" not in text


def test_install_names_files_by_their_contents(file, store):
    result = install(store, file(gbs(), "a.aocx"), file(aocx(), "b.gbs"))
    want = {f"{INTERFACE}/{NLB3}.gbs": gbs(), f"{INTERFACE}/{HASH}.aocx": aocx()}
    assert stored(store) == want
    assert result.stdout.splitlines() == [f"{store}/{name} installed" for name in want]
    assert {(store / name).stat().st_mode & 0o777 for name in want} == {0o644}


@pytest.mark.parametrize("other", [PAYLOAD + b"x", PAYLOAD[:-1], PAYLOAD[::-1]], ids=len)
def test_install_replaces_only_with_force(file, store, other):
    install(store, file(gbs()))
    assert "unchanged" in install(store, file(gbs())).stdout
    assert "unchanged" not in install(store, file(gbs()), "--force").stdout
    rebuilt = file(gbs(payload=other))
    assert "--force" in install(store, rebuilt, status=1).stderr
    install(store, rebuilt, "--force", "--dry-run")
    assert list(stored(store).values()) == [gbs()]

    with open(store / INTERFACE / f"{NLB3}.gbs", "rb") as reader:
        install(store, rebuilt, "--force")
        assert reader.read() == gbs()
    assert list(stored(store).values()) == [gbs(payload=other)]


def test_one_bad_file_does_not_stop_the_others(file, store):
    install(store, file(b"junk", "a"), file(gbs(), "b"), status=1)
    assert list(stored(store).values()) == [gbs()]


def test_of_racing_installs_one_wins(file, store):
    paths = [file(gbs(payload=bytes([n]) * 2_000_000), str(n)) for n in range(6)]
    with concurrent.futures.ThreadPoolExecutor(len(paths)) as pool:
        results = list(pool.map(lambda path: install(store, path, status=None), paths))
    winners = [path.read_bytes() for path, result in zip(paths, results) if result.returncode == 0]
    assert winners == list(stored(store).values())


@pytest.mark.parametrize("existing", [False, True])
def test_an_install_that_runs_out_of_room_changes_nothing(file, store, existing):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    if existing:
        install(store, file(gbs(payload=b"old")))
    before = stored(store)
    result = subprocess.run(
        [BINARY, "bitstream", "install", "--store", store, f"--force={str(existing).lower()}",
         file(gbs())], preexec_fn=limit_file_size, env=binary.environment(), capture_output=True)
    assert (result.returncode, b"File too large" in result.stderr) == (1, True)
    assert stored(store) == before
