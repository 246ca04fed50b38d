#!/usr/bin/python3 -IS
"""Does to a tree what Linux's PCI core does on a write: pci_kernel.py ATTRIBUTE TEXT.

The virtual functions that a card can have wait in the tree's `virtual`, in the order of their
addresses. An errno in the tree's `refusal` is what the card's driver answers when asked for them.
"""

import errno
import os
import sys
from pathlib import Path

attribute, text = Path(sys.argv[1]), sys.argv[2]
root = next(folder for folder in attribute.parents if folder.name == "sys").parent
devices, drivers = root / "sys/bus/pci/devices", root / "sys/bus/pci/drivers"


def read(path):
    return path.read_text().strip() if path.exists() else ""


def group_of(function):
    return (function / "iommu_group").resolve()


def bind(function, driver):
    if (function / "driver").exists():
        sys.exit(errno.EBUSY)
    matches = read(function / "driver_override").replace("(null)", "dfl-pci")
    if driver != matches:
        sys.exit(errno.ENODEV)
    (function / "driver").symlink_to(drivers / driver)
    if driver == "vfio-pci":
        (root / "dev/vfio" / group_of(function).name).touch()


def unbind(function):
    if (function / "sriov_numvfs").exists():
        remove_virtual_functions(function)
    (function / "driver").unlink(missing_ok=True)
    (root / "dev/vfio" / group_of(function).name).unlink(missing_ok=True)


def remove_virtual_functions(card):
    for link in card.glob("virtfn*"):
        function = link.resolve()
        unbind(function)
        (function / "driver_override").write_text("(null)\n")
        function.rename(root / "virtual" / function.name)
        (devices / function.name).unlink()
        link.unlink()
    (card / "sriov_numvfs").write_text("0\n")


def add_virtual_functions(card, count):
    if read(card / "sriov_numvfs") != "0":
        sys.exit(errno.EBUSY)
    if read(root / "refusal"):
        sys.exit(int(read(root / "refusal")))
    for number, address in enumerate(sorted(os.listdir(root / "virtual"))[:count]):
        function = (root / "virtual" / address).rename(card.parent / address)
        (devices / address).symlink_to(function)
        (card / f"virtfn{number}").symlink_to(function)
        if read(card / "sriov_drivers_autoprobe") == "1":
            bind(function, "dfl-pci")
    (card / "sriov_numvfs").write_text(f"{count}\n")


if attribute.name == "bind":
    bind(devices / text, attribute.parent.name)
elif attribute.name == "unbind" and (devices / text).exists():
    unbind((devices / text).resolve())
elif attribute.name == "sriov_numvfs" and text == "0":
    remove_virtual_functions(attribute.parent.resolve())
elif attribute.name == "sriov_numvfs":
    add_virtual_functions(attribute.parent.resolve(), int(text))
else:
    attribute.write_text(f"{text}\n")
