"""`kubefpga topology` on sysfs trees, and what it prints."""

import collections
import itertools
import json
import random
import re

import pytest
import yaml

from support import binary, nccl, pci
from support.pci import Function, address
from support.sysfs import write


def model(*args, stdin=""):
    return json.loads(binary.run("topology", "-o", "json", *args, stdin=stdin).stdout)


def kinds(found):
    return {device["busId"]: device["kind"] for device in found["devices"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("server")
    pci.lay_out(root, pci.two_socket_server())
    write(root / "sys/devices/system/node/node0/cpumap", "00ff,000000ff")
    write(root / "sys/devices/system/node/node1/cpumap", "8000,00000300")
    return root


def test_the_server_has_its_devices_and_paths(server):
    found = model("--root", server)
    assert collections.Counter(kinds(found).values()) == {"fpga": 8, "gpu": 8, "nic": 4}
    assert {"busId": "0000:84:00.0", "kind": "nic", "numaNode": 1, "name": "mlx5_2"} in (
        found["devices"])
    expected = {0x18: "LOC", 0x14: "PIX", 0x1c: "PXB", 0x26: "PHB", 0x30: "PHB", 0x84: "SYS"}
    assert {bus: found["paths"][address(0x18)][address(bus)] for bus in expected} == expected


def test_sysfs_and_a_file_give_one_model(server):
    assert model("--root", server) == model("-f", "-", stdin=pci.xml(pci.two_socket_server()))


def test_yaml_holds_the_same(kubefpga, server):
    printed = kubefpga("topology", "--root", server, "-o", "yaml").stdout
    assert yaml.safe_load(printed) == model("--root", server)


def random_machine(rng):
    buses = itertools.count(1)
    switches = [pci.SWITCH, pci.BROADCOM_GEN4, pci.BROADCOM_GEN4, pci.BROADCOM_GEN5_TOP,
                pci.BROADCOM_GEN5_LOWER]

    def functions(depth):
        return [
            Function(next(buses), rng.choice(switches), functions(depth + 1))
            if depth < 4 and rng.random() < 0.6
            else Function(next(buses), rng.choice([pci.A100, pci.MI300, pci.ETHERNET]))
            for _ in range(rng.randint(1, 2))]

    return {node: functions(0) for node in rng.sample(range(8), rng.randint(1, 3))}


@pytest.mark.parametrize("seed", range(40))
def test_paths_agree_with_a_search_by_the_rules_of_nccl(tmp_path, seed):
    machine = random_machine(random.Random(seed))
    pci.lay_out(tmp_path, machine)
    expected = nccl.paths(pci.xml(machine))
    assert model("--root", tmp_path)["paths"] == expected
    assert model("-f", "-", stdin=pci.xml(machine))["paths"] == expected


@pytest.mark.parametrize("switches, path", [
    ([pci.BROADCOM_GEN4, pci.BROADCOM_GEN4], "PIX"),
    ([pci.BROADCOM_GEN5_TOP, pci.BROADCOM_GEN5_LOWER], "PIX"),
    ([pci.BROADCOM_GEN5_TOP, pci.BROADCOM_GEN5_TOP], "PXB"),
    ([pci.BROADCOM_GEN4, pci.BROADCOM_GEN5_LOWER], "PXB"),
    ([pci.BROADCOM_GEN4] * 3, "PXB"),
    ([pci.SWITCH, pci.SWITCH], "PXB"),
])
def test_only_the_two_levels_of_a_broadcom_switch_merge(switches, path):
    branch = Function(0x20, pci.FPGA)
    for bus, ids in enumerate(reversed(switches[1:]), 2):
        branch = Function(bus, ids, [branch])
    machine = {0: [Function(1, switches[0], [Function(0x10, pci.ETHERNET), branch])]}
    assert model("-f", "-", stdin=pci.xml(machine))["paths"][address(0x10)][address(0x20)] == path


def test_only_fpgas_gpus_and_nics_are_found(kubefpga, tmp_path):
    ids = [pci.FPGA, pci.MI300, pci.ETHERNET, pci.CONSOLE, pci.NVME]
    pci.lay_out(tmp_path, {0: [Function(bus, each) for bus, each in enumerate(ids, 1)]})
    ethernet = Function(0, pci.ETHERNET).attributes
    virtual = pci.add_function(tmp_path, "pci0000:00/0000:06:00.0", **ethernet)
    (virtual / "physfn").symlink_to(tmp_path / "sys/bus/pci/devices/0000:03:00.0")
    driven = pci.add_function(tmp_path, "pci0000:00/0000:07:00.0", **ethernet)
    (driven / "fpga_region").mkdir()

    expected = {address(1): "fpga", address(2): "gpu", address(3): "nic", address(7): "fpga"}
    assert kinds(model("--root", tmp_path)) == expected
    written = kubefpga("topology", "--root", tmp_path, "-o", "xml").stdout
    assert kinds(model("-f", "-", stdin=written)) == expected


def test_a_virtual_machine_may_have_no_numa_node_and_a_domain_for_each_device(tmp_path):
    nic = pci.add_function(tmp_path, "VMBUS:01/pci0001:00/0001:00:00.0", numa_node=-1,
                           **Function(0, pci.ETHERNET).attributes)
    (nic / "virtio2/net/eth0").mkdir(parents=True)
    pci.add_function(tmp_path, "pci10000:00/10000:00:00.0", **Function(0, pci.A100).attributes)
    found = model("--root", tmp_path)
    assert found["devices"] == [
        {"busId": "10000:00:00.0", "kind": "gpu", "numaNode": -1},
        {"busId": "0001:00:00.0", "kind": "nic", "numaNode": -1, "name": "eth0"}]
    assert found["paths"]["0001:00:00.0"]["10000:00:00.0"] == "PHB"


def test_a_link_is_the_lesser_of_its_ends(kubefpga, tmp_path):
    port = "pci0000:00/0000:00:01.0"
    pci.add_function(tmp_path, port, max_link_speed="8.0 GT/s PCIe", max_link_width=16)
    pci.add_function(tmp_path, f"{port}/0000:01:00.0", max_link_speed="16.0 GT/s PCIe",
                     max_link_width=8, **Function(0, pci.A100).attributes)
    assert 'link_speed="8.0 GT/s PCIe" link_width="8"' in (
        kubefpga("topology", "--root", tmp_path, "-o", "xml").stdout)


def test_xgmi_links_come_from_the_amd_driver(kubefpga, tmp_path):
    pci.lay_out(tmp_path, {0: [Function(bus, pci.MI210) for bus in (1, 2, 3)]})
    nodes = tmp_path / "sys/class/kfd/kfd/topology/nodes"
    for node in range(4):
        write(nodes / f"{node}/properties", f"simd_count 8\nlocation_id {node << 8}\ndomain 0")
    links = [(1, 0, 2, 20), (1, 2, 11, 15), (2, 1, 11, 15), (1, 3, 11, 30)]
    for number, (start, end, kind, weight) in enumerate(links):
        write(nodes / f"{start}/io_links/{number}/properties",
              f"type {kind}\nnode_from {start}\nnode_to {end}\nweight {weight}\n"
              "min_bandwidth 50000\nmax_bandwidth 200000")

    found = model("--root", tmp_path)
    assert found["links"] == [{"type": "xgmi", "from": address(1), "to": address(2), "count": 4}]
    assert found["paths"][address(1)][address(2)] == "PHB"
    written = kubefpga("topology", "--root", tmp_path, "-o", "xml").stdout
    nccl.check_limits(written, 2)
    assert model("-f", "-", stdin=written) == found


def test_sysfs_completes_a_partial_file(tmp_path):
    pci.lay_out(tmp_path, {0: [
        Function(1, pci.FPGA), Function(2, pci.ETHERNET, interface="eth0"), Function(3, pci.FPGA),
        Function(4, pci.SWITCH, [Function(6, pci.FPGA)])]})
    skeleton = f"""<system version="1"><cpu numaid="1">
        <pci busid="ffff:ff:01.0">
          <pci busid="{address(1)}"/><pci busid="{address(2)}"/><pci busid="{address(4)}"/>
          <pci busid="{address(9)}" class="0x030200"/>
        </pci></cpu></system>"""
    assert set(kinds(model("-f", "-", stdin=skeleton)).values()) == {"other", "gpu"}

    found = model("-f", "-", "--root", tmp_path, stdin=skeleton)
    assert [tuple(device.values()) for device in found["devices"]] == [
        (address(1), "fpga", 1), (address(3), "fpga", 0), (address(6), "fpga", 1),
        (address(9), "gpu", 1), (address(2), "nic", 1, "eth0")]
    to_nic = found["paths"][address(2)]
    assert [to_nic[address(bus)] for bus in (1, 3, 6)] == ["PIX", "SYS", "PXB"]


def read_matrix(text):
    heading, *rows = (re.split(r"\s{2,}", line) for line in text.split("\n\n")[0].splitlines())
    return {row[0]: dict(zip(heading[1:], row[1:], strict=True)) for row in rows}


def test_the_matrix_shows_every_path_and_the_affinities(kubefpga, server):
    text = kubefpga("topology", "--root", server).stdout
    matrix = read_matrix(text)
    labels = dict(re.findall(r"^  (\w+) += (0000:\S+)", text, re.MULTILINE))
    paths = model("--root", server)["paths"]
    assert len(labels) == 20
    for a, b in itertools.product(labels, repeat=2):
        assert matrix[a][b] == ("X" if a == b else paths[labels[a]][labels[b]])
    assert [(matrix[row]["CPU Affinity"], matrix[row]["NUMA Affinity"])
            for row in ("FPGA0", "NIC3")] == [("0-7,32-39", "0"), ("8-9,47", "1")]
    assert "NIC3  = 0000:85:00.0 mlx5_3" in text


def test_gpu_links_show_in_the_matrix_and_stand_apart_in_the_data(kubefpga):
    def gpu(bus, tag, target, count, tclass="0x030200"):
        return (f'<pci busid="{address(bus)}"><gpu>'
                f'<{tag} target="{target}" count="{count}" tclass="{tclass}"/></gpu></pci>')

    hidden_switch = "fffffff:ffff:ff"
    gpus = [gpu(1, "xgmi", address(2), 4), gpu(2, "xgmi", address(1), 4),
            gpu(3, "nvlink", address(3), 12), gpu(4, "nvlink", "00000000:03:00.0", 2),
            gpu(5, "nvlink", hidden_switch, 18, "0x068000"),
            gpu(6, "nvlink", hidden_switch, 12, "0x068000")]
    text = f'<system version="1"><cpu numaid="0">{"".join(gpus)}</cpu></system>'

    matrix = read_matrix(kubefpga("topology", "-f", "-", stdin=text).stdout)
    pairs = {(0, 1): "XGMI4", (2, 3): "NV2", (4, 5): "NV12", (0, 2): "PHB", (3, 4): "PHB"}
    for (a, b), shown in pairs.items():
        assert matrix[f"GPU{a}"][f"GPU{b}"] == matrix[f"GPU{b}"][f"GPU{a}"] == shown
    found = model("-f", "-", stdin=text)
    assert {path for row in found["paths"].values() for path in row.values()} == {"LOC", "PHB"}
    assert [tuple(link.values()) for link in found["links"]] == [
        ("xgmi", address(1), address(2), 4), ("nvlink", address(3), address(4), 2),
        ("nvswitch", address(5), hidden_switch, 18), ("nvswitch", address(6), hidden_switch, 12)]


def test_dot_draws_the_tree_with_merged_switches(kubefpga, server):
    text = kubefpga("topology", "--root", server, "-o", "dot").stdout
    labels = dict(re.findall(r'^  "(\S+)" \[.*label="(.*)"\];$', text, re.MULTILINE))
    parents = {child: parent for parent, child in re.findall(r'"(\S+)" -- "([^"]+)"', text)}
    switch = parents[address(0x18)]
    assert parents.keys() == labels.keys()
    assert labels[address(0x14)] == r"NIC\n0000:14:00.0\nmlx5_0"
    assert parents[address(0x14)] == switch
    assert labels[switch] == r"switch\n0000:10:00.0\n+ 0000:12:00.0\n+ 0000:16:00.0"
    assert labels[parents[switch]] == labels[parents[address(0x30)]] == "NUMA 0"


def test_dot_escapes_names(kubefpga):
    text = pci.xml({0: [Function(1, pci.ETHERNET, interface="a&quot;b\\")]})
    assert r'\na\"b\\"];' in kubefpga("topology", "-f", "-", "-o", "dot", stdin=text).stdout


@pytest.mark.parametrize("version", [1, 2])
def test_xml_keeps_to_the_limits_and_reads_back(kubefpga, server, version):
    written = kubefpga("topology", "--root", server, "-o", "xml", "--xml-version", version)
    nccl.check_limits(written.stdout, version)
    assert written.stderr == ""
    for output in ([], ["-o", "json"], ["-o", "dot"]):
        assert kubefpga("topology", "-f", "-", *output, stdin=written.stdout).stdout == (
            kubefpga("topology", "--root", server, *output).stdout)


def test_a_machine_may_have_nothing(kubefpga, tmp_path):
    result = kubefpga("topology", "--root", tmp_path)
    assert (result.stdout, result.stderr) == ("", "No FPGA, GPU or NIC found.\n")
    written = kubefpga("topology", "--root", tmp_path, "-o", "xml").stdout
    assert model("-f", "-", stdin=written) == {"devices": [], "paths": {}, "links": []}


@pytest.mark.parametrize("args, status, message", [
    (["-o", "wide"], 2, "use json, yaml, dot or xml"),
    (["--xml-version", "1"], 2, "--xml-version needs -o xml"),
    (["-o", "xml", "--xml-version", "3"], 2, "must be 1 (NCCL) or 2 (RCCL)"),
    (["--root", "absent"], 1, "absent: No such file or directory"),
    (["--file", "absent"], 1, "absent: No such file or directory"),
    (["--file", "."], 1, "Is a directory"),
])
def test_wrong_arguments(kubefpga, tmp_path, args, status, message):
    assert message in kubefpga("topology", *args, status=status, cwd=tmp_path).stderr
