"""Reading and writing NCCL's and RCCL's topology files."""

import collections
import itertools
import json

import pytest

from support import binary, nccl, pci
from support.pci import Function, address

SERVER = pci.xml(pci.two_socket_server())


def run(text, *args, status=0):
    return binary.run("topology", "--file", "-", *args, stdin=text, status=status)


def model(text):
    return json.loads(run(text, "-o", "json").stdout)


def in_cpu(inside):
    return f'<system version="1">\n<cpu numaid="0">\n{inside}\n</cpu>\n</system>\n'


def leaves(count, first=0):
    return "".join(f'<pci busid="{n:04x}:00:00.0"/>' for n in range(first, first + count))


@pytest.mark.parametrize("name, counts, gpu_to_nic, links", [
    ("aws-g5.48xl-topo.xml", {"other": 9}, {}, 0),
    ("aws-p4d-24xl-topo.xml", {"gpu": 8, "nic": 4}, {"PIX": 8, "PHB": 8, "SYS": 16}, 0),
    ("azure-ncv4-topo.xml", {"gpu": 4}, {}, 0),
    ("rccl-topo_8p1h.xml", {"gpu": 8, "nic": 4}, {"PXB": 16, "SYS": 16}, 12),
    ("rccl-topo_8p_940.xml", {"gpu": 8, "nic": 8}, {"PXB": 8, "PHB": 24, "SYS": 32}, 28),
])
def test_real_files(samples, name, counts, gpu_to_nic, links):
    text = (samples / "topology" / name).read_text()
    found = model(text)
    assert collections.Counter(device["kind"] for device in found["devices"]) == counts
    assert gpu_to_nic == collections.Counter(
        found["paths"][a["busId"]][b["busId"]]
        for a, b in itertools.product(found["devices"], repeat=2)
        if (a["kind"], b["kind"]) == ("gpu", "nic"))
    assert found["paths"] == nccl.paths(text)
    assert len(found["links"]) == links
    for version in (1, 2):
        written = run(text, "-o", "xml", "--xml-version", version)
        nccl.check_limits(written.stdout, version)
        assert (model(written.stdout), written.stderr) == (found, "")


def test_a_card_in_the_real_reference_server(samples):
    text = (samples / "topology/rccl-topo_8p1h.xml").read_text()
    bridge = '<pci busid="0000:27:00.0"'
    paths = model(text.replace(bridge, Function(0x40, pci.FPGA).xml() + bridge))["paths"]
    assert [paths[address(0x40)][address(bus)] for bus in (0x1d, 0x29, 0xa1)] == [
        "PIX", "PXB", "SYS"]


def test_a_real_graph_file_is_refused(samples):
    text = (samples / "topology/azure-ncv4-graph.xml").read_text()
    assert "this is a graph file" in run(text, status=1).stderr


SAME = {
    "a comment with a row of dashes": "<!---------\n - notes -- more\n --------->\n" + SERVER,
    "a comment in Latin-1": ("<!-- \xa9 -->" + SERVER).encode("latin-1"),
    "a tag in a comment": SERVER.replace("</cpu>", '<!-- <pci busid="x"> --></cpu>'),
    "a prolog": '<?xml version="1.0" encoding="UTF-8"?>\n' + SERVER,
    "Windows text": "\ufeff" + SERVER.replace("\n", "\r\n\t"),
    "UTF-16": SERVER.encode("utf-16"),
    "single quotes": SERVER.replace('"', "'"),
    "upper case": SERVER.replace("0000:1c", "0000:1C").replace("0xc010", "0xC010"),
    "the long domain of nvidia-smi": SERVER.replace('busid="', 'busid="0000'),
    "unknown elements": SERVER.replace("</cpu>", '<fan><pci busid="0000:ee:00.0"/></fan></cpu>'),
    "an empty switch": SERVER.replace("</cpu>", Function(0xee, pci.SWITCH).xml() + "</cpu>"),
    "a NIC listed again": SERVER.replace(
        "</cpu>\n</system>", Function(0x14, pci.INFINIBAND).xml() + "</cpu></system>"),
    "a NIC with no bus ID": SERVER.replace("</cpu>", '<nic><net name="eth0"/></nic></cpu>'),
}


@pytest.mark.parametrize("variant", SAME)
def test_spellings_of_one_machine(variant):
    assert model(SAME[variant]) == model(SERVER)


@pytest.mark.parametrize("element, kind", [
    ('class="0x120000" vendor="0x8086"/>', "fpga"),
    ('class="0x120000" vendor="0x1002"/>', "gpu"),
    ('class="0x120000"><gpu dev="0"/></pci>', "gpu"),
    ('class="0x120000" vendor="0x1da3"/>', "other"),
    ('fpga="1"/>', "fpga"),
    ('class="0x030200"/>', "gpu"),
    ('class="0x020700"/>', "nic"),
    ("><nic/></pci>", "nic"),
    ('class="0x068000" vendor="0x10de"/>', "other"),
    ("/>", "other"),
])
def test_kinds(element, kind):
    assert model(in_cpu(f'<pci busid="{address(1)}" {element}'))["devices"][0]["kind"] == kind


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
REFUSED = {
    "empty": ("", "the file is empty"),
    "graphs": ('<graphs version="1"/>', ":1: this is a graph file"),
    "hwloc": ("<topology/>", "its root is <topology>, not <system>"),
    "JSON": ('{"devices": []}', ":1: broken XML"),
    "cut short": (SERVER.removesuffix("</system>\n"), "broken XML: the file ends inside <system>"),
    "mismatched": (in_cpu("<nic>"), ":4: broken XML: mismatched tag"),
    "open comment": (in_cpu("<!-- never closed"), ":3: broken XML"),
    "two roots": (SERVER + SERVER, "broken XML: junk after document element"),
    "expansion": (f'<!DOCTYPE system [<!ENTITY e0 "ha">{LAUGHS}]><system name="&e9;"/>',
                  "no DOCTYPE and no entity declarations"),
    "external entity": ('<!DOCTYPE system [<!ENTITY e SYSTEM "other.xml">]><system>&e;</system>',
                        "no DOCTYPE and no entity declarations"),
    "large": (SERVER + " " * 2**20, "too large for a topology file: the limit is 1048576 bytes"),
    "deep": (in_cpu(f'<pci busid="{address(1)}">' * 31 + "</pci>" * 31), "nested too deeply"),
    "deep and unknown": (in_cpu("<a>" * 100000), "nested too deeply: the limit is 32 levels"),
    "many elements": (in_cpu("<a/>" * 8191), "too many elements: the limit is 8192"),
    "many devices": (in_cpu(leaves(513)), "too many devices: the limit is 512"),
    "version": ('<system version="3"/>', 'version "3": it must be 1 (NCCL) or 2 (RCCL)'),
    "no version": ("<system/>", "it must be 1 (NCCL) or 2 (RCCL)"),
    "numaid": ('<system version="1"><cpu numaid="one"/></system>', 'numaid "one"'),
    "busid": (in_cpu('<pci busid="3b:00.0"/>'), ':3: <pci> has busid "3b:00.0": it must look like'),
    "class": (in_cpu(f'<pci busid="{address(1)}" class="gpu"/>'), 'has class "gpu"'),
    "no cpu": (f'<system version="1">{leaves(1)}</system>', "<pci> must be inside a <cpu>"),
    "twice": (in_cpu(leaves(1) * 2), "device 0000:00:00.0 is listed twice"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    text, message = REFUSED[case]
    result = run(text, status=1)
    assert result.stdout == ""
    assert result.stderr.startswith("kubefpga: standard input") and message in result.stderr


def test_writing_keeps_the_version_and_all_that_the_libraries_read():
    text = """\
<system version="2" name="ours">
  <cpu numaid="0" host_hash="0x1f" arch="x86_64">
    <pci busid="0000:01:00.0" class="0x060400" link_speed="" link_width="0">
      <pcilink target="0000:05:00.0"/>
      <pci busid="0000:03:00.0" class="0x030200">
        <gpu dev="0" sm="90">
          <c2c count="10" bw="44712"/>
        </gpu>
      </pci>
    </pci>
    <nic>
      <net name="eth0" speed="100000"/>
    </nic>
  </cpu>
</system>
"""
    assert run(text, "-o", "xml").stdout == text


def test_writing_leaves_out_what_the_libraries_cannot_read_and_says_so():
    extras = " ".join(f'extra{n}="{n}"' for n in range(15))
    mask = "00000000," * 255 + "000000ff"
    text = (f'<system version="1" name="R&amp;D"><cpu numaid="0" affinity="{mask}" '
            f'note="{"x" * 254}"><pci {extras} busid="{address(1)}" class="0x030200"/>'
            "</cpu></system>")
    written = run(text, "-o", "xml")
    nccl.check_limits(written.stdout, 1)
    assert run(written.stdout).stdout == run(text).stdout
    assert [line.split()[2] for line in written.stderr.splitlines()] == ["name", "note", "extra14"]


def test_writing_refuses_what_would_change_the_model():
    text = pci.xml({0: [Function(1, pci.ETHERNET, interface="a&amp;b")]})
    result = run(text, "-o", "xml", status=1)
    assert (result.stdout, "could not read the name of a <net>" in result.stderr) == ("", True)


def test_writing_knows_how_much_each_library_holds():
    def machine(*counts):
        cpus = (f'<cpu numaid="{n}">{leaves(count, n * 256)}</cpu>'
                for n, count in enumerate(counts))
        return f'<system version="1">{"".join(cpus)}</system>'

    assert "older releases of NCCL read 32" in run(machine(33), "-o", "xml").stderr
    assert "at most 128 children" in run(machine(129), "-o", "xml", status=1).stderr
    nccl.check_limits(run(machine(128, 124), "-o", "xml").stdout, 1)
    assert "NCCL reads at most 255" in run(machine(128, 125), "-o", "xml", status=1).stderr
    nccl.check_limits(run(machine(128, 125), "-o", "xml", "--xml-version", 2).stdout, 2)
