"""The code that opens and loads real cards, with a shim in the kernel's place."""

import errno
import json
import os
import shutil
import struct

import pytest

from support import bitstreams, cards
from support.cards import DEAD, NLB0, NLB3, OTHER_INTERFACE
from support.sysfs import DRIVERS, Shim, Tree, failing, write

ADDRESS = "0000:3b:00.0"
PORT_NUMBER = 2
only_dfl = pytest.mark.parametrize("driver", ["dfl"])
only_intel_fpga = pytest.mark.parametrize("driver", ["intel-fpga"])


class Bench:
    """One card, and a file to load into it."""

    def __init__(self, shim, tree):
        self.shim, self.tree = shim, tree
        self.fme, self.port = tree.add_card(ADDRESS, PORT_NUMBER)
        self.file = tree.root / "function.gbs"
        self.file.write_bytes(bitstreams.gbs())

    def run(self, *args, **options):
        return self.shim.run(self.tree, *args, **options)

    def program(self, *flags, afu_id=NLB3, **options):
        return self.run("program", "--device", f"{ADDRESS}-{PORT_NUMBER}", self.file, *flags,
                        afu_file=self.port / "afu_id", afu_id=afu_id, **options)

    def scan(self):
        return json.loads(self.run("scan", "-o", "json").stdout)

    def set_manager_state(self, state):
        if self.tree.is_dfl:
            write(Tree.manager(self.fme) / "state", state)

    @property
    def payload(self):
        return (self.tree.root / "payload").read_bytes()


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return Shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def bench(shim, driver, tmp_path):
    return Bench(shim, Tree(tmp_path, driver))


def steps(result):
    return [tuple(call[:2]) for call in result.calls]


def the_ioctl(result):
    [(_, node, request, argument)] = [call for call in result.calls if call[0] == "ioctl"]
    return node, int(request), bytes.fromhex(argument)


def test_a_load_holds_the_port_from_before_the_ioctl_until_after_it(bench):
    result = bench.program()
    port, fme = bench.port.name, bench.fme.name
    assert steps(result) == [
        ("open", port), ("open", fme), ("ioctl", fme), ("close", fme), ("close", port)]
    assert int(result.calls[0][2]) == os.O_RDWR | os.O_EXCL | os.O_CLOEXEC
    assert int(result.calls[1][2]) == os.O_RDWR | os.O_CLOEXEC
    assert result.stdout == f"{ADDRESS}-{PORT_NUMBER} now holds AFU {NLB3}\n"


def test_the_request_and_its_argument_are_the_drivers(bench):
    _, request, argument = the_ioctl(bench.program())
    want_request, want_size = (0xB680, 24) if bench.tree.is_dfl else (0xB580, 32)
    assert request == want_request
    assert struct.unpack_from("=4I", argument) == (
        want_size, 0, PORT_NUMBER, len(bitstreams.PAYLOAD))
    assert argument[24:] == bytes(want_size - 24)


@pytest.mark.parametrize("file, payload", [
    (bitstreams.gbs(), bitstreams.PAYLOAD),
    (bitstreams.gbs(payload=bitstreams.pacsign(b"abc")), bitstreams.pacsign(b"abc")),
    (bitstreams.aocx(), bitstreams.PAYLOAD),
], ids=["gbs", "signed", "aocx"])
def test_the_driver_gets_the_whole_payload_unchanged(bench, file, payload):
    bench.file.write_bytes(file)
    bench.program()
    assert bench.payload == payload


def test_old_errors_are_cleared_under_the_hold_and_before_the_load(bench):
    write(bench.port / "errors/errors", "0x008000000000000010")
    name = "errors" if bench.tree.is_dfl else "clear"
    assert steps(bench.program())[:4] == [
        ("open", bench.port.name), ("open", bench.fme.name), ("write", name),
        ("ioctl", bench.fme.name)]
    assert (bench.port / "errors" / name).read_text() == "0x8000000000000010\n"


@only_intel_fpga
def test_errors_that_cannot_be_cleared_do_not_stop_the_load(bench):
    write(bench.port / "errors/errors", "0x10")
    (bench.port / "errors/clear").unlink()
    assert "could not clear" in bench.program().stderr
    assert bench.payload == bitstreams.PAYLOAD


@pytest.mark.parametrize("file, complaint", [
    (bitstreams.gbs(bitstreams.metadata(OTHER_INTERFACE)), f"is for interface {OTHER_INTERFACE}"),
    (bitstreams.gbs()[:100], "truncated"),
], ids=["interface", "truncated"])
def test_a_refused_file_opens_no_device(bench, file, complaint):
    bench.file.write_bytes(file)
    result = bench.program(status=1)
    assert complaint in result.stderr
    assert result.calls == []


@pytest.mark.parametrize("wrap", [
    lambda file: file,
    bitstreams.aocx,
    lambda file: bitstreams.gbs(payload=bitstreams.pacsign(bitstreams.payload_of(file))),
], ids=["gbs", "aocx", "signed"])
def test_an_emulated_bitstream_opens_no_real_device(bench, wrap):
    bench.file.write_bytes(wrap(cards.make_bitstream(bench.file, NLB3).read_bytes()))
    for result in (
            bench.program(status=1), bench.program("--force", status=1),
            bench.program("--dry-run", status=1),
            bench.run("fpga_tool", "-d", bench.port.name, "-b", bench.file, "pr", status=1)):
        assert "is for emulated cards" in result.stderr
        assert result.calls == []


@pytest.mark.parametrize("afu_id, complaint", [
    (DEAD, "does not answer"), (failing(errno.EBUSY), "is being loaded")])
def test_a_port_that_does_not_answer_is_not_loaded(bench, afu_id, complaint):
    write(bench.port / "afu_id", afu_id)
    bench.set_manager_state("write")
    result = bench.program(status=1)
    assert complaint in result.stderr and "reset" not in result.stderr
    assert result.calls == []


def test_looking_and_dry_runs_open_and_write_nothing(bench):
    write(bench.port / "errors/errors", "0x10")
    assert bench.run("scan").calls == []
    assert bench.program("--dry-run").calls == []
    assert bench.run("fpga_tool", "-d", bench.port.name, "portinfo").calls == []
    assert bench.run("fpga_tool", "-d", bench.fme.name, "-dry-run", "release").calls == []


@pytest.mark.parametrize("orders, complaint", [
    ({"port_errno": errno.EBUSY}, "another process has it open"),
    ({"port_errno": errno.EPERM}, "no permission to open"),
    ({"port_errno": errno.ENOENT}, "needs the host's /dev"),
    ({"fme_errno": errno.EACCES}, "no permission to open"),
    ({"fme_errno": errno.ENXIO}, os.strerror(errno.ENXIO)),
])
def test_a_node_that_does_not_open_is_explained(bench, orders, complaint):
    result = bench.program(status=1, **orders)
    assert complaint in result.stderr
    assert "ioctl" not in dict(steps(result))


@pytest.mark.parametrize("number, complaint", [
    (errno.EINVAL, "port number or size"),
    (errno.EFAULT, "could not read the bitstream"),
    (errno.ENOMEM, "no memory"),
    (errno.EBUSY, "another program is reconfiguring"),
    (errno.ENOTTY, "does not know the request"),
    (errno.ENODEV, "cannot find the port"),
    (errno.ETIMEDOUT, "did not answer in time"),
    (errno.EIO, "gives no reason"),
    (errno.EXDEV, os.strerror(errno.EXDEV)),
])
def test_each_errno_is_a_sentence(bench, number, complaint):
    result = bench.program(status=1, ioctl_errno=number, afu_id=NLB0)
    assert complaint in result.stderr
    assert steps(result)[-1] == ("close", bench.port.name)


@only_intel_fpga
@pytest.mark.parametrize("bits, complaint", [
    (cards.OPERATION, "operation error"), (cards.CRC, "CRC error"),
    (cards.INCOMPATIBLE, "incompatible image"), (cards.PROTOCOL, "IP protocol error"),
    (cards.OVERFLOW, "FIFO overflow"), (cards.TIMEOUT, "a timeout"),
    (cards.SECURE_LOAD, "secure load error"), (0x300, "unknown status bits 0x300")])
@pytest.mark.parametrize("number", [errno.EIO, 0])
def test_intel_fpga_returns_its_status(bench, number, bits, complaint):
    assert complaint in bench.program(status=1, ioctl_errno=number, status_bits=bits).stderr


@only_dfl
@pytest.mark.parametrize("lines, complaints", [
    (["operation error"], ["operation error"]),
    (["CRC error"], ["CRC error"]),
    (["incompatible image"], ["incompatible image"]),
    (["operation error", "CRC error", "incompatible image", "IP protocol error",
      "fifo overflow error"], ["operation", "CRC", "incompatible", "IP protocol", "FIFO overflow"]),
])
def test_dfl_has_its_status_in_the_manager_and_leaves_the_port_disabled(bench, lines, complaints):
    write(Tree.manager(bench.fme) / "status", "\n".join(f"reconfig {line}" for line in lines))
    message = bench.program(status=1, ioctl_errno=errno.EIO, afu_id=failing(errno.EBUSY)).stderr
    assert [complaint for complaint in complaints if complaint not in message] == []
    assert f"now disabled; the card needs a reset (`kubefpga reset --device {ADDRESS}`)" in message


@only_dfl
def test_an_earlier_loads_status_is_not_blamed_for_a_timeout(bench):
    write(Tree.manager(bench.fme) / "status", "reconfig CRC error")
    assert "CRC" not in bench.program(status=1, ioctl_errno=errno.ETIMEDOUT).stderr


@pytest.mark.parametrize("afu_id, complaint", [
    (NLB0, f"shows AFU ID {NLB0}, not the {NLB3}"),
    (DEAD, "after the load: the AFU ID reads as all f"),
    (failing(errno.EBUSY), "after the load: the "),
])
def test_the_afu_id_is_read_back(bench, afu_id, complaint):
    assert complaint in bench.program(status=1, afu_id=afu_id).stderr


def test_a_port_on_a_virtual_function_is_loaded_through_the_physical_one(bench):
    port = bench.tree.add_port(bench.tree.add_function("0000:3b:00.1", physical=ADDRESS), 1)
    result = bench.run("program", "--device", "0000:3b:00.1-1", bench.file,
                       afu_file=port / "afu_id", afu_id=NLB3)
    node, _, argument = the_ioctl(result)
    assert steps(result)[0] == ("open", port.name)
    assert (node, struct.unpack_from("=I", argument, 8)) == (bench.fme.name, (1,))


@only_dfl
def test_a_failed_load_is_put_down_to_a_virtual_function_unless_another_port_shows_it(bench):
    virtual = bench.tree.add_function("0000:3b:00.1", physical=ADDRESS)
    bench.tree.add_port(virtual, 1)
    bench.set_manager_state("write complete error")
    assert [row["healthy"] for row in bench.scan()] == [True, False]
    refused = bench.program(status=1)
    assert "a load behind a virtual function has failed" in refused.stderr and refused.calls == []
    write(bench.port / "afu_id", failing(errno.EBUSY))
    assert [row["healthy"] for row in bench.scan()] == [False, True]


@pytest.mark.parametrize("verb, dfl_request, intel_fpga_request", [
    ("release", 0x4004B681, 0xB581), ("assign", 0x4004B682, 0xB582)])
def test_release_and_assign(bench, verb, dfl_request, intel_fpga_request):
    result = bench.run("fpga_tool", "-d", bench.fme.name, "-p", 3, verb)
    assert the_ioctl(result) == (
        (bench.fme.name, dfl_request, struct.pack("=i", 3)) if bench.tree.is_dfl else
        (bench.fme.name, intel_fpga_request, struct.pack("=3I", 12, 0, 3)))


@pytest.mark.parametrize("verb, number, complaint", [
    ("release", errno.EBUSY, "is open, or is released already"),
    ("assign", errno.EBUSY, "is assigned already"),
    ("assign", errno.ENODEV, "has no port 0"),
    ("release", errno.EINVAL, "may not exist"),
    ("release", errno.EXDEV, os.strerror(errno.EXDEV)),
])
def test_release_and_assign_explain_failure(bench, verb, number, complaint):
    result = bench.run("fpga_tool", "-d", bench.fme.name, verb, status=1, ioctl_errno=number)
    assert complaint in result.stderr


@pytest.mark.parametrize("verb", ["release", "assign"])
def test_a_port_that_a_pod_holds_is_moved_only_by_force(bench, verb, tmp_path):
    cards.save_as_held(tmp_path, f"{ADDRESS}-{PORT_NUMBER}")
    tool = ["fpga_tool", "-d", bench.fme.name, "-state-dir", tmp_path, verb]
    refused = bench.run(*tool, "-p", PORT_NUMBER, status=1)
    assert "pod team/job holds the port" in refused.stderr
    assert refused.calls == []
    assert the_ioctl(bench.run(*tool, "-p", PORT_NUMBER, "-force"))
    assert the_ioctl(bench.run(*tool, "-p", PORT_NUMBER + 1))


def test_a_port_that_is_being_loaded_is_healthy_and_its_locked_fme_is_not_read(bench):
    write(bench.fme / "errors/pcie0_errors", "0x1")
    assert bench.scan()[0]["errors"] == {"pcie0": "0x1"}
    write(bench.port / "afu_id", failing(errno.EBUSY))
    bench.set_manager_state("write")
    [row] = bench.scan()
    assert (row["healthy"], row["busy"], row["afuId"], row["errors"]) == (True, True, "", {})


@only_dfl
@pytest.mark.parametrize("state, cause", [
    ("write complete error", "a failed load left the port disabled"),
    ("write init error", "a failed load left the port disabled"),
    ("operating", "did not acknowledge"), ("unknown", "did not acknowledge")])
def test_a_port_that_is_disabled_outside_a_load_needs_a_reset(bench, state, cause):
    write(bench.port / "afu_id", failing(errno.EBUSY))
    write(bench.fme / "errors/pcie0_errors", "0x1")
    bench.set_manager_state(state)
    [row] = bench.scan()
    assert (row["healthy"], row["busy"], row["needsReset"]) == (False, False, True)
    assert cause in row["reason"] and row["errors"] == {"pcie0": "0x1"}


def test_a_disabled_port_on_a_dead_card_is_dead(bench):
    write(bench.port / "afu_id", failing(errno.EBUSY))
    write(bench.port / "errors/errors", hex(2**64 - 1))
    [row] = bench.scan()
    assert "does not answer" in row["reason"] and not row["needsReset"]


def test_no_card_is_unbound_while_a_device_of_it_is_open(bench):
    bench.tree.bind(ADDRESS)
    for busy, node in [("port_errno", bench.port), ("fme_errno", bench.fme)]:
        result = bench.run("reset", "--device", ADDRESS, status=1, **{busy: errno.EBUSY})
        assert f"{node.name} is in use" in result.stderr
        assert {call[0] for call in result.calls} <= {"open", "close"}


def test_a_reset_takes_each_device_out_of_reach_and_has_closed_it_before_the_card_goes(bench):
    driver = bench.tree.bind(ADDRESS)
    write(bench.fme / "driver/unbind", "")
    port, fme = bench.port.name, bench.fme.name
    result = bench.run("reset", "--device", ADDRESS)
    assert steps(result) == [
        ("open", port), ("open", fme), ("close", port), ("ioctl", fme), ("write", "unbind"),
        ("close", fme), ("open", fme), ("write", "unbind"), ("write", "bind")]
    assert all(int(call[2]) & os.O_EXCL for call in result.calls if call[0] == "open")
    assert the_ioctl(result)[1] == (0x4004B681 if bench.tree.is_dfl else 0xB581)
    assert [(driver / name).read_text() for name in ("unbind", "bind")] == [ADDRESS, ADDRESS]


def test_a_reset_sets_up_virtual_functions_again_under_the_driver_that_they_had(bench):
    bench.tree.bind(ADDRESS)
    write(bench.fme / "driver/unbind", "")
    shutil.rmtree(bench.port)
    physical, virtual = bench.fme.parents[2], "0000:3b:00.1"
    write(physical / "sriov_numvfs", 1)
    write(physical / "sriov_drivers_autoprobe", 1)
    bench.tree.add_function(virtual, physical=ADDRESS, driver_override="vfio-pci")
    vfio = bench.tree.bind(virtual, "vfio-pci")

    result = bench.run("reset", "--device", ADDRESS)
    fme = bench.fme.name
    assert steps(result)[-11:] == [
        ("write", "unbind"), ("write", "unbind"), ("write", "bind"),
        ("open", fme), ("ioctl", fme), ("close", fme),
        ("write", "sriov_drivers_autoprobe"), ("write", "sriov_numvfs"),
        ("write", "sriov_drivers_autoprobe"), ("write", "driver_override"), ("write", "bind")]
    assert (vfio / "bind").read_text() == virtual
    assert (physical / "sriov_drivers_autoprobe").read_text().strip() == "1"


def test_no_card_is_unbound_while_a_virtual_function_is_open_through_vfio(bench):
    bench.tree.bind(ADDRESS)
    group = bench.tree.root / "sys/kernel/iommu_groups/12"
    group.mkdir(parents=True)
    function = bench.fme.parents[2] / "virtfn0"
    function.mkdir()
    (function / "iommu_group").symlink_to(group)
    result = bench.run("reset", "--device", ADDRESS, status=1, vfio_errno=errno.EBUSY)
    assert "/dev/vfio/12 is in use" in result.stderr
    assert steps(result) == [("open", "12")]


def test_no_card_is_unbound_if_openers_cannot_be_kept_from_a_virtual_functions_port(bench):
    bench.tree.bind(ADDRESS)
    port = bench.tree.add_port(bench.tree.add_function("0000:3b:00.1", physical=ADDRESS), 1)
    result = bench.run("reset", "--device", ADDRESS, status=1)
    assert f"keep processes from opening {port.name}" in result.stderr
    assert {call[0] for call in result.calls} == {"open", "close"}


def test_a_reset_that_could_not_bind_the_card_again_does_not_begin(bench):
    result = bench.run("reset", "--device", ADDRESS, status=1)
    assert "a writable /sys" in result.stderr and result.calls == []


def test_an_attribute_that_fails_to_read_affects_its_port_alone(bench):
    bench.tree.add_card("0000:af:00.0")
    write(bench.port / "afu_id", failing(errno.EIO))
    assert [(row["healthy"], row["reason"]) for row in bench.scan()] == [
        (False, f"the AFU ID is unreadable: {os.strerror(errno.EIO)}"), (True, "")]
