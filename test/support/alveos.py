"""Emulated Alveo cards, with the steering of support.cards where that makes sense for them."""

import os
from pathlib import Path

from support import binary, cards
from support.cards import _flags, _write

U55C = "b7ac1abe1e3e1cb686d5a81232452676"
U55C_SHELL = "xilinx_u55c_gen3x16_xdma_base_3"
VADD = "1a2b3c4d5e6f40718293a4b5c6d7e8f9"
VMUL = "9f8e7d6c5b4a43928170f6e5d4c3b2a1"
CLEARING = "c1ea4c1ea4c1ea4c1ea4c1ea4c1ea400"
MEMORY_SIZE = 2 << 20  # two banks, of which `emulate bitstream` uses the first


def make_xclbin(path, afu_id, interface_id=U55C, **options):
    return cards.make_bitstream(path, afu_id, interface_id, format="xclbin", **options)


def store_xclbin(store, afu_id, interface_id=U55C, **options):
    folder = Path(store) / interface_id
    folder.mkdir(parents=True, exist_ok=True)
    return make_xclbin(folder / f"{afu_id}.xclbin", afu_id, interface_id, **options)


def damage(path):
    """Leaves a file that passes every check before a load, and then fails it with EIO."""
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")


class Alveo(cards.Card):
    """Card's fail_next(), set_load_time(), fail_resets() and the like work as they do there."""

    def __init__(self, root, pci_address):
        [row] = [row for row in cards.scan(root) if row["card"] == pci_address]
        self.pci_address = pci_address
        self.function = Path(row["sysfsPath"])
        self.port = cards.Port({**row, "sysfsPath": self.function / "drm" / row["name"]})
        self.ports = [self.port]
        self.region = (self.function / "emulated").resolve().parent
        self._link = Path(root) / "sys/bus/pci/devices" / pci_address
        self._link_target = os.readlink(self._link)

    def set(self, attribute, value):
        """Such as "ready", "link_width" or "firewall.u.2/detected_status"."""
        _write(self.function / attribute, value)

    def hang(self):
        """Until the card is reset."""
        self.set("device_bad_state", 1)

    def die(self):
        self.set("ready", "0x0")

    def set_temperature(self, celsius):
        self.set("xmc.u.1/xmc_fpga_temp", round(celsius))

    def set_power(self, watts):
        self.set("xmc.u.1/xmc_power", round(watts * 1e6))

    def use_memory(self):
        """As a pod that fills every bank, through a file of its own. It ends fail_clearing()."""
        (self.region / "emulated/memory").write_bytes(b"\xa5" * MEMORY_SIZE)
        self.set("emulated/fail_clear", "")

    @property
    def memory_is_clear(self):
        memory = self.region / "emulated/memory"
        return memory.exists() and memory.read_bytes() == bytes(MEMORY_SIZE)

    def fail_clearing(self):
        self.set("emulated/fail_clear", 1)

    @property
    def all_loads(self):
        """The UUID of every load that has begun, CLEARING too."""
        return [load["afu"] for load in super().loads]

    @property
    def loads(self):
        """As Card's, without those that only serve to clear the memory."""
        return [load for load in super().loads if load["afu"] != CLEARING]


def add_alveo(root, interface_id=U55C, load_time="0", **options):
    """Options: afu_id, index, shell, pci_path, numa_node."""
    options.update(root=root, vendor="amd", interface_id=interface_id, load_time=load_time)
    port_id = binary.run("emulate", "card", *_flags(options)).stdout.strip()
    return Alveo(root, port_id.rpartition("-")[0])
