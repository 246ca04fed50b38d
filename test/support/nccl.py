"""What NCCL and RCCL make of a topology file, worked out apart from the product's code."""

import re
from xml.etree import ElementTree

CLASSES = ("LOC", "PIX", "PXB", "PHB", "SYS")
MAX_ELEMENTS = {1: 255, 2: 1023}
TAG = re.compile(r' *(?:</\w+>|<\w+(?: \w+="[^"&<\t]{0,253}"){0,16}/?>)')


def check_limits(text, version):
    """Fails on anything that their parser refuses, cuts short or misreads."""
    for line in text.splitlines():
        assert TAG.fullmatch(line), line
    system = ElementTree.fromstring(text)
    assert (system.tag, system.get("version")) == ("system", str(version))
    assert len(list(system.iter())) <= MAX_ELEMENTS[version]
    assert max(len(element) for element in system.iter()) <= 128


def _broadcom_generation(pci, level):
    names = ("vendor", "device", "subsystem_vendor", "subsystem_device")
    ids = "".join(pci.get(name, "0x0000")[2:] for name in names)
    return {"1000c0101000a": 4, f"1000c0301000{level}": 5}.get(ids[:13])


def _merge_switches(parent):
    generation = _broadcom_generation(parent, 0)
    for child in parent.findall("pci"):
        if generation and _broadcom_generation(child, 1) == generation:
            parent.remove(child)
            parent.extend(child)
    for child in parent.findall("pci"):
        _merge_switches(child)


def paths(text):
    """{bus ID: {bus ID: class}}, by a search that gives each path the class of its worst hop."""
    cpus = ElementTree.fromstring(text).findall("cpu")
    hops = {cpu: [(other, "SYS") for other in cpus if other is not cpu] for cpu in cpus}
    devices = []

    def connect(parent):
        for child in parent.findall("pci"):
            is_switch = child.find("pci") is not None
            hop = "PHB" if parent.tag == "cpu" else "PXB" if is_switch else "PIX"
            hops[parent].append((child, hop))
            hops[child] = [(parent, hop)]
            if is_switch:
                connect(child)
            else:
                devices.append(child)

    def search(start):
        found = {start: "LOC"}
        queue = [start]
        for node in queue:
            for neighbour, hop in hops[node]:
                if neighbour not in found:
                    found[neighbour] = max(found[node], hop, key=CLASSES.index)
                    queue.append(neighbour)
        return {device.get("busid"): found[device] for device in devices}

    for cpu in cpus:
        _merge_switches(cpu)
        connect(cpu)
    return {device.get("busid"): search(device) for device in devices}
