"""Trees as the two kernel drivers lay them out, and the shim that answers for those drivers."""

import itertools
import os
from pathlib import Path

from support import binary
from support.cards import INTERFACE, NLB0
from support.commands import command
from support.paths import REPO

DRIVERS = ("dfl", "intel-fpga")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def failing(errno):
    """The contents of an attribute whose read fails under the shim."""
    return f"errno:{errno}"


class Tree:
    def __init__(self, root, driver):
        self.root, self.driver = Path(root).resolve(), driver
        self.is_dfl = driver == "dfl"
        self._class = "fpga_region" if self.is_dfl else "fpga"
        # The kernel's counters say nothing about port numbers, so these never agree with them.
        self._suffixes = itertools.count(7)

    def _link_from_class(self, path):
        link = self.root / "sys/class" / self._class / path.name
        link.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(parents=True)
        link.symlink_to(os.path.relpath(path, link.parent))
        return path

    def _add_device(self, container, kind):
        name = f"{self.driver}-{kind}.{next(self._suffixes)}"
        write(self.root / "dev" / name, "")
        return container / name

    def add_function(self, address, physical=None, **attributes):
        """Returns the container of the function's FME and ports."""
        function = self.root / "sys/devices/pci0000:00" / address
        for name, value in {"vendor": "0x8086", "device": "0x09c4", **attributes}.items():
            write(function / name, value)
        if physical:
            (function / "physfn").symlink_to(f"../{physical}")
            number = len(list((function / "physfn").glob("virtfn*")))
            (function.parent / physical / f"virtfn{number}").symlink_to(f"../{address}")
        name = "region" if self.is_dfl else "intel-fpga-dev."
        return self._link_from_class(function / self._class / f"{name}{next(self._suffixes)}")

    def add_fme(self, container, interface_id=INTERFACE, ports=1):
        fme = self._add_device(container, "fme")
        write(fme / "ports_num", ports)
        if not self.is_dfl:
            write(fme / "pr/interface_id", interface_id)
            return fme
        write(self.manager(fme) / "state", "operating")
        for _ in range(ports):
            n = next(self._suffixes)
            inner = self._link_from_class(fme / f"dfl-fme-region.{n}/fpga_region/region{n}")
            write(inner / "compat_id", interface_id)
        return fme

    def add_port(self, container, number=0, afu_id=NLB0):
        port = self._add_device(container, "port")
        for name, value in {"id": number, "afu_id": afu_id, "errors/errors": "0x0"}.items():
            write(port / name, value)
        if not self.is_dfl:
            write(port / "errors/clear", "")
        return port

    def add_card(self, address, number=0, **attributes):
        """Returns the folders of its FME and of its one port."""
        container = self.add_function(address, **attributes)
        return self.add_fme(container), self.add_port(container, number)

    def bind(self, address, driver=None):
        """Returns the folder of the PCI driver, whose files only take what is written."""
        function = self.root / "sys/devices/pci0000:00" / address
        driver = self.root / "sys/bus/pci/drivers" / (driver or f"{self.driver}-pci")
        for name in ("bind", "unbind"):
            write(driver / name, "")
        (function / "driver").symlink_to(driver)
        (self.root / "sys/bus/pci/devices").mkdir(exist_ok=True)
        (self.root / "sys/bus/pci/devices" / address).symlink_to(function)
        return driver

    @staticmethod
    def manager(fme):
        return fme / "dfl-fme-mgr.0/fpga_manager/fpga0"


class Shim:
    """test/shim/fpga_shim.c, which says what its orders mean."""

    def __init__(self, folder):
        self._library = folder / "fpga_shim.so"
        command("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror",
                "-o", self._library, REPO / "test/shim/fpga_shim.c", "-ldl")

    def run(self, tree, *args, status=0, **orders):
        """Runs a verb on the tree. The result's `calls` has the words of each logged call."""
        log = tree.root / "calls"
        log.write_text("")
        result = binary.run(*args, "--root", tree.root, status=status, env={
            "LD_PRELOAD": self._library,
            "ASAN_OPTIONS": f"exitcode={binary.SANITIZER_STATUS}:verify_asan_link_order=0",
            "SHIM_ROOT": tree.root,
            **{f"SHIM_{name.upper()}": value for name, value in orders.items()}})
        result.calls = [line.split() for line in log.read_text().splitlines()]
        return result
