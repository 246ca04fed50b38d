"""kubefpga scan, on captures of real machines and on trees for what those lack."""

import shutil
import tarfile

import pytest

from support.cards import DEAD, INTERFACE, NLB0, NLB3, OTHER_INTERFACE, scan
from support.sysfs import DRIVERS, Tree, write

FIRST, SECOND = "0000:3b:00.0", "0000:af:00.0"

CAPTURES = {
    "dfl_d5005_nlb0": {
        "id": "0000:05:00.0-0", "card": "0000:05:00.0", "driver": "dfl", "name": "dfl-port.0",
        "interfaceId": "9346116da52d5ca8b06aa9a389ef7c8d", "afuId": NLB3, "healthy": True,
        "temperatureCelsius": 43.5, "powerWatts": None, "memory": "unclearable"},
    "tmp-dcp-rc-nlb3": {
        "id": "0000:05:00.0-0", "driver": "intel-fpga",
        "interfaceId": "f64e598bea11517fa28e7bc65d885104", "afuId": NLB0, "healthy": True,
        "temperatureCelsius": 38, "powerWatts": None, "memory": "unclearable"},
    "tmp-1socket-nlb0-vf": {
        "id": "0000:5e:00.1-0", "pciAddress": "0000:5e:00.1", "card": "0000:5e:00.0",
        "driver": "intel-fpga", "name": "intel-fpga-port.1",
        "interfaceId": "1a4222186dba448eb302425cbcde1406", "afuId": NLB0, "healthy": True,
        "temperatureCelsius": 37, "powerWatts": 23, "memory": "none"},
    "dfl_n6000_sku0_nlb0": {
        "id": "0000:01:00.0-0", "driver": "dfl", "numaNode": -1, "iommu": "missing",
        "memory": "unclearable",
        "interfaceId": "98b4d5bc98ba5f4b98d9a2841ccf11b0", "afuId": "", "healthy": False},
}


@pytest.fixture(params=DRIVERS)
def tree(request, tmp_path):
    # Characters that mean something in a pattern.
    return Tree(tmp_path / "a [b]*", request.param)


def columns(root, *keys):
    return [tuple(row[key] for key in keys) for row in scan(root)]


@pytest.mark.parametrize("name", CAPTURES)
def test_captures(samples, tmp_path, name):
    with tarfile.open(samples / f"sysfs/mock_sys_{name}.tar.gz") as archive:
        archive.extractall(tmp_path)
    [row] = scan(tmp_path / "tmp")
    assert {key: row[key] for key in CAPTURES[name]} == CAPTURES[name]


def test_every_field(tree):
    fme, port = tree.add_card(FIRST, number=1, numa_node=1)
    own_files = {
        "hwmon/hwmon3/power1_input": 61000000, "hwmon/hwmon4/temp1_input": 57000,
        "errors/fme_errors": "0x2",
    } if tree.is_dfl else {
        "power_mgmt/consumed": "0x3d", "thermal_mgmt/temperature": 57,
        "errors/fme-errors/errors": "0x2",
    }
    for name, value in own_files.items():
        write(fme / name, value)
    for bit, source in enumerate(["pcie0", "pcie1", "nonfatal"], start=2):
        write(fme / f"errors/{source}_errors", hex(1 << bit))
    write(port / "errors/errors", "0x8000000000000001")
    write(port / "power_state", "0x6")

    assert scan(f"{tree.root}/") == [{
        "id": f"{FIRST}-1", "pciAddress": FIRST, "port": 1, "card": FIRST, "driver": tree.driver,
        "vendor": "intel", "name": port.name, "devicePath": f"{tree.root}/dev/{port.name}",
        "fmeDevicePath": f"{tree.root}/dev/{fme.name}", "sysfsPath": str(port),
        "interfaceId": INTERFACE, "afuId": NLB0, "healthy": True, "busy": False, "reason": "",
        "hidesFunction": False, "functions": [], "needsSetup": False,
        "needsReset": False, "iommu": "missing", "memory": "unclearable",
        "numaNode": 1, "temperatureCelsius": 57, "powerWatts": 61, "throttled": True,
        "temperatureWarningCelsius": None, "temperatureCriticalCelsius": None,
        "errors": {"port": "0x8000000000000001", "fme": "0x2", "pcie0": "0x4", "pcie1": "0x8",
                   "nonfatal": "0x10"}}]


def test_a_fatal_error_makes_every_port_of_its_card_need_a_reset(tree):
    fme, port = tree.add_card(FIRST)
    tree.add_port(port.parent, 1)
    tree.add_card(SECOND)
    write(fme / "errors/catfatal_errors", "0x20")
    assert columns(tree.root, "healthy", "needsReset", "errors") == [
        *[(False, True, {"catfatal": "0x20"})] * 2, (True, False, {})]
    assert "fatal error (catfatal 0x20)" in scan(tree.root)[0]["reason"]


def test_several_cards_and_ports_come_in_order(tree):
    container = tree.add_function(SECOND)
    tree.add_fme(container, OTHER_INTERFACE, ports=2)
    tree.add_port(container, 1, NLB3)
    tree.add_port(container, 0, NLB0)
    tree.add_card(FIRST)
    tree.add_function("0000:af:00.2")
    assert columns(tree.root, "id", "interfaceId", "afuId") == [
        (f"{FIRST}-0", INTERFACE, NLB0),
        (f"{SECOND}-0", OTHER_INTERFACE, NLB0), (f"{SECOND}-1", OTHER_INTERFACE, NLB3)]


def test_both_drivers_on_one_machine(tmp_path):
    Tree(tmp_path, "dfl").add_card(SECOND)
    Tree(tmp_path, "intel-fpga").add_card(FIRST)
    assert columns(tmp_path, "card", "driver") == [(FIRST, "intel-fpga"), (SECOND, "dfl")]


def test_a_virtual_functions_port_belongs_to_the_physical_functions_card(tree):
    tree.add_fme(tree.add_function(FIRST))
    tree.add_port(tree.add_function("0000:3b:00.1", physical=FIRST))
    assert columns(tree.root, "id", "card", "interfaceId", "healthy") == [
        ("0000:3b:00.1-0", FIRST, INTERFACE, True)]


def test_a_virtual_functions_port_is_busy_while_its_card_loads(tmp_path):
    tree = Tree(tmp_path, "dfl")
    fme = tree.add_fme(tree.add_function(FIRST))
    tree.add_port(tree.add_function("0000:3b:00.1", physical=FIRST))
    write(fme / "errors/pcie0_errors", "0x1")
    for state, expected in [("write", (True, {})), ("operating", (False, {"pcie0": "0x1"}))]:
        write(tree.manager(fme) / "state", state)
        assert columns(tmp_path, "busy", "errors") == [expected]


def test_a_failed_load_behind_a_virtual_function_leaves_its_port_unhealthy(tmp_path):
    tree = Tree(tmp_path, "dfl")
    fme = tree.add_fme(tree.add_function(FIRST))
    tree.add_port(tree.add_function("0000:3b:00.1", physical=FIRST))
    write(tree.manager(fme) / "state", "write complete error")
    assert columns(tmp_path, "healthy", "needsReset") == [(False, True)]
    assert f"kubefpga reset --device {FIRST}" in scan(tmp_path)[0]["reason"]


def test_a_released_port_is_no_reason_to_load_the_driver(kubefpga, tree):
    container = tree.add_function(FIRST)
    fme = tree.add_fme(container, ports=2)
    message = kubefpga("scan", "--root", tree.root).stderr
    assert "2 of 2 port(s) released" in message and "dfl-pci" not in message
    tree.add_port(container, 0)
    assert f"-d {fme.name} -p 1 assign" in kubefpga("scan", "--root", tree.root).stderr


def take_driver(device):
    """Leaves what the kernel shows of a device that no driver has."""
    shutil.rmtree(device)
    write(device / "driver_override", "(null)")


@pytest.mark.parametrize("pattern, module", [
    ("dfl-port.*", "dfl-afu"), ("dfl-fme.*", "dfl-fme"), ("*/dfl-fme-mgr.*", "dfl-fme-mgr"),
    ("*/dfl-fme-bridge.*", "dfl-fme-br"), ("*/dfl-fme-region.*", "dfl-fme-region")])
def test_a_missing_module_is_named(tmp_path, pattern, module):
    fme, _ = Tree(tmp_path, "dfl").add_card(FIRST)
    write(fme / "dfl-fme-bridge.0.auto/fpga_bridge/br0/state", "enabled")
    assert columns(tmp_path, "healthy") == [(True,)]
    take_driver(next(fme.parent.glob(pattern)))
    [row] = scan(tmp_path)
    assert (row["id"], row["healthy"], row["needsReset"]) == (f"{FIRST}-0", False, False)
    assert f"`modprobe {module}`" in row["reason"]


def test_a_port_that_its_loaded_driver_has_not_taken_needs_a_reset(tree):
    take_driver(tree.add_card(FIRST)[1])
    (tree.root / f"sys/bus/platform/drivers/{tree.driver}-port").mkdir(parents=True)
    assert columns(tree.root, "id", "needsReset") == [(f"{FIRST}-0", True)]


def join_group(tree, address, group_type):
    """Kernels before 4.19 give a group no type."""
    group = tree.root / "sys/kernel/iommu_groups" / address[-1]
    write(group / ("type" if group_type else "reserved_regions"), group_type)
    (tree.root / "sys/devices/pci0000:00" / address / "iommu_group").symlink_to(group)


@pytest.mark.parametrize("group_type, iommu, remedy", [
    ("DMA", "translating", None), ("DMA-FQ", "translating", None),
    (None, "missing", "intel_iommu=on"), ("identity", "identity", "without iommu=pt"),
    ("unknown", "unknown", "Linux 5.3"), ("", "unknown", "Linux 5.3")])
def test_the_iommu_is_shown_and_leaves_the_port_healthy(kubefpga, tree, group_type, iommu, remedy):
    tree.add_card(FIRST)
    if group_type is not None:
        join_group(tree, FIRST, group_type)
    assert columns(tree.root, "iommu", "healthy", "reason") == [(iommu, True, "")]
    result = kubefpga("scan", "--root", tree.root)
    assert result.stdout.split()[-1] == "Healthy"
    if remedy:
        assert remedy in result.stderr and "agent.allowWithoutIommu" in result.stderr
    else:
        assert result.stderr == ""


def test_a_virtual_function_has_its_own_group_and_its_cards_memory(tmp_path):
    tree = Tree(tmp_path, "dfl")
    fme = tree.add_fme(tree.add_function(FIRST))
    tree.add_port(tree.add_function("0000:3b:00.1", physical=FIRST))
    join_group(tree, FIRST, "DMA")
    join_group(tree, "0000:3b:00.1", "identity")
    for name in ("inf0_init_done", "inf0_clear"):
        write(fme / "dfl_dev.3" / name, "")
    assert columns(tmp_path, "iommu", "memory") == [("identity", "clearable")]


@pytest.mark.parametrize("files, memory", [
    (["inf0_init_done", "inf0_clear", "inf3_init_done", "inf3_clear"], "clearable"),
    (["inf0_init_done", "inf0_clear", "inf3_init_done"], "unclearable"),
    (["inf0_init_done"], "unclearable"),
    ([], "unclearable"),
], ids=["all banks", "one bank of two", "a later revision", "no dfl-emif"])
def test_memory_is_clearable_only_where_every_bank_is(tmp_path, files, memory):
    fme, _ = Tree(tmp_path, "dfl").add_card(FIRST)
    write(fme / "dfl_dev.3/feature_id", "0x9")
    for name in files:
        write(fme / "dfl_dev.3" / name, "")
    assert columns(tmp_path, "memory", "healthy") == [(memory, True)]


def test_a_dead_card_keeps_its_id(tree):
    _, port = tree.add_card(FIRST)
    write(port / "afu_id", DEAD)
    write(port / "id", 3)
    assert columns(tree.root, "id", "healthy") == [(f"{FIRST}-0", False)]


def test_a_dead_cards_registers_are_no_readings(tree):
    fme, port = tree.add_card(FIRST)
    for name, ones in {"hwmon/hwmon0/temp1_input": 127000, "thermal_mgmt/temperature": 127,
                       "hwmon/hwmon1/power1_input": 262143000000, "power_mgmt/consumed": "0x3ffff",
                       "errors/catfatal_errors": hex(2**64 - 1)}.items():
        write(fme / name, ones)
    write(port / "afu_id", DEAD)
    write(port / "power_state", "0xf")
    assert columns(tree.root, "temperatureCelsius", "powerWatts", "throttled", "errors",
                   "needsReset") == [(None, None, False, {}, False)]


def interface_file(fme):
    return next(path for path in fme.rglob("*_id") if path.name in ("compat_id", "interface_id"))


FAULTS = {
    "AFU ID reads as all f": lambda fme, port: write(port / "afu_id", DEAD),
    "interface ID reads as all f": lambda fme, port: write(interface_file(fme), DEAD),
    "has no AFU ID": lambda fme, port: (port / "afu_id").unlink(),
    "is not hex": lambda fme, port: (port / "afu_id").write_bytes(b"\xff\xfe" * 9000),
    "has 0 hex digits": lambda fme, port: write(port / "afu_id", ""),
    "has 4 hex digits": lambda fme, port: write(interface_file(fme), "abcd"),
    "shows no interface ID": lambda fme, port: interface_file(fme).unlink(),
    "has no FME": lambda fme, port: shutil.rmtree(fme),
    "number is unreadable": lambda fme, port: write(port / "id", "first"),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_faulty_port_has_its_reason_and_disturbs_no_other(tree, reason):
    FAULTS[reason](*tree.add_card(FIRST))
    tree.add_card(SECOND)
    faulty, sound = scan(tree.root)
    assert not faulty["healthy"] and reason in faulty["reason"]
    assert (sound["healthy"], sound["interfaceId"], sound["afuId"]) == (True, INTERFACE, NLB0)


def test_padding_and_stray_links_do_no_harm(tree):
    fme, port = tree.add_card(FIRST)
    (port / "afu_id").write_bytes(NLB3.upper().encode().ljust(4097, b"\0"))
    (fme / "up").symlink_to("..")
    folder = next((tree.root / "sys/class").iterdir())
    for name, target in {"loop": "loop", "here": ".", "gone": "gone/x", "top": "/"}.items():
        (folder / name).symlink_to(target)
    assert columns(tree.root, "afuId", "healthy", "temperatureCelsius") == [(NLB3, True, None)]


def test_a_root_too_long_for_a_path_is_a_reason(tmp_path):
    tree = Tree(tmp_path.joinpath(*["x" * 200] * 3), "dfl")
    tree.add_card(FIRST)
    assert columns(tree.root, "healthy", "reason") == [
        (False, "the port's path is too long; use a shorter root")]


def test_a_machine_without_a_driver_has_no_ports(kubefpga, tmp_path):
    assert scan(tmp_path) == []
    result = kubefpga("scan", "--root", tmp_path)
    assert result.stdout == "" and "No FPGA ports" in result.stderr


def test_a_root_that_does_not_exist_is_an_error(kubefpga, tmp_path):
    assert "No such file" in kubefpga("scan", "--root", tmp_path / "typo", status=1).stderr


def test_the_table(kubefpga, tree):
    _, port = tree.add_card(FIRST, numa_node=0)
    write(port / "errors/errors", "0x10")
    write(tree.add_card(SECOND)[1] / "afu_id", DEAD)
    result = kubefpga("scan", "--root", tree.root)
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["ID", "DRIVER", "INTERFACE", "AFU", "STATE"],
        [f"{FIRST}-0", tree.driver, INTERFACE, NLB0, "Healthy"],
        [f"{SECOND}-0", tree.driver, INTERFACE, DEAD, "Unhealthy"]]
    assert f"{SECOND}-0: the AFU ID reads as all f" in result.stderr
    wide = kubefpga("scan", "--root", tree.root, "-o", "wide").stdout.splitlines()[1].split()
    assert wide[5:] == [
        port.name, FIRST, "0", "<none>", "<none>", "port=0x10", "missing", "unclearable"]
