"""Machines described once, and then laid out as a sysfs tree or written as a topology file."""

import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path

from support import cards
from support.sysfs import write

IDS = ("class", "vendor", "device", "subsystem_vendor", "subsystem_device")

FPGA = (0x120000, 0x8086, 0x09c4, 0x8086, 0)
MI210 = (0x038000, 0x1002, 0x740f, 0x1002, 0x0c34)
MI300 = (0x120000, 0x1002, 0x74a1, 0x1002, 0x74a1)
A100 = (0x030200, 0x10de, 0x20b0, 0x10de, 0x134f)
INFINIBAND = (0x020700, 0x15b3, 0x101b, 0x15b3, 0x0007)
ETHERNET = (0x020000, 0x8086, 0x1572, 0x8086, 0)
CONSOLE = (0x030000, 0x1a03, 0x2000, 0x1a03, 0x2000)
NVME = (0x010802, 0x144d, 0xa80a, 0x144d, 0xa801)
SWITCH = (0x060400, 0x10b5, 0x8796, 0x10b5, 0x8796)
BROADCOM_GEN4 = (0x060400, 0x1000, 0xc010, 0x1000, 0xa096)
BROADCOM_GEN5_TOP = (0x060400, 0x1000, 0xc030, 0x1000, 0x0072)
BROADCOM_GEN5_LOWER = (0x060400, 0x1000, 0xc030, 0x1000, 0x100b)


def address(bus):
    return f"0000:{bus:02x}:00.0"


@dataclass
class Function:
    """A device, or a switch by its upstream port."""

    bus: int
    ids: tuple
    children: list = field(default_factory=list)
    interface: str = ""

    @property
    def attributes(self):
        return {name: f"0x{value:0{6 if name == 'class' else 4}x}"
                for name, value in zip(IDS, self.ids)}

    def xml(self):
        attributes = " ".join(f'{name}="{value}"' for name, value in self.attributes.items())
        inside = "".join(child.xml() for child in self.children)
        if self.interface:
            inside = f'<nic><net name="{self.interface}"/></nic>'
        return f'<pci busid="{address(self.bus)}" {attributes}>\n{inside}</pci>\n'


def xml(machine, version=1):
    """A machine is a dictionary of lists of functions, by NUMA node."""
    cpus = "".join(f'<cpu numaid="{node}">\n{"".join(each.xml() for each in functions)}</cpu>\n'
                   for node, functions in machine.items())
    return f'<system version="{version}">\n{cpus}</system>\n'


def add_function(root, path, **attributes):
    """`path` is below sys/devices. Returns the function's folder."""
    folder = Path(root) / "sys/devices" / path
    for name, value in attributes.items():
        write(folder / name, value)
    link = Path(root) / "sys/bus/pci/devices" / folder.name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(folder, link.parent))
    return folder


def lay_out(root, machine):
    """Writes the tree, with an emulated card for each FPGA. Returns the cards by bus."""
    port_numbers = itertools.count()
    made = {}

    def add(above, function, node):
        number = next(port_numbers)
        port = f"{above}/0000:{0xf0 + number // 31:02x}:{1 + number % 31:02x}.0"
        path = f"{port}/{address(function.bus)}"
        add_function(root, port, numa_node=node, **Function(0, SWITCH).attributes)
        if function.ids == FPGA:
            made[function.bus] = cards.add_card(root, pci_path=path, numa_node=node)
            return
        folder = add_function(root, path, numa_node=node, **function.attributes)
        if function.interface:
            subsystem = "infiniband" if function.ids == INFINIBAND else "net"
            (folder / subsystem / function.interface).mkdir(parents=True)
        for child in function.children:
            add(path, child, node)

    for node, functions in machine.items():
        for function in functions:
            add(f"pci0000:{node:02x}", function, node)
    return made


def flatten(machine):
    """As a virtual machine shows it: no switch, and one NUMA node."""
    def leaves(functions):
        for function in functions:
            yield from leaves(function.children) if function.children else [function]

    return {0: list(leaves(itertools.chain(*machine.values())))}


def two_socket_server():
    """8 GPUs, 4 NICs and 8 FPGAs. Each socket has the same, at buses 0x10 and 0x80 onwards:

    - a two-level Broadcom switch, with two NICs in one half, and in the other an FPGA (+0x08) and
      two GPUs that each have a bridge of their own;
    - a plain switch with two GPUs and two FPGAs (+0x1a, +0x1c);
    - an FPGA on a root port (+0x20).
    """
    def socket(base, first_nic):
        def at(offset, ids, *children, interface=""):
            return Function(base + offset, ids, list(children), interface)

        nics = [at(0x04 + n, INFINIBAND, interface=f"mlx5_{first_nic + n}") for n in range(2)]
        return [
            at(0x00, BROADCOM_GEN4,
               at(0x02, BROADCOM_GEN4, *nics),
               at(0x06, BROADCOM_GEN4, at(0x08, FPGA),
                  at(0x0a, SWITCH, at(0x0c, MI210)), at(0x0e, SWITCH, at(0x10, MI210)))),
            at(0x14, SWITCH, at(0x16, MI210), at(0x18, MI210), at(0x1a, FPGA), at(0x1c, FPGA)),
            at(0x20, FPGA)]

    return {0: socket(0x10, 0), 1: socket(0x80, 2)}
