"""A PCI function that this process serves to QEMU's x-pci-proxy-dev. It knows nothing of FPGAs."""

import os
import socket
import struct
from dataclasses import dataclass
from typing import Callable

# QEMU's messages, as in its include/hw/remote/mpqemu-link.h.
REPLY, CONFIG_WRITE, CONFIG_READ, BAR_WRITE, BAR_READ, RESET = 1, 2, 3, 4, 5, 7
HEADER = struct.Struct("<I4xQ")
CONFIG_ACCESS = struct.Struct("<III")
BAR_ACCESS = struct.Struct("<QQI")
MOST_DESCRIPTORS = 8

COMMAND, FIRST_BAR, EXPRESS_CAPABILITY = 0x04, 0x10, 0x40
ACCELERATOR_CLASS = 0x120000
MULTIFUNCTION = 0x80


def ones(size):
    return (1 << 8 * size) - 1


@dataclass
class Bar:
    """32-bit memory. read(offset) and write(offset, value) get whole, aligned 64-bit registers."""

    size: int
    read: Callable[[int], int]
    write: Callable[[int, int], None]


class Function:
    """`slot` is as "05.0". While answers() is false it reads as all ones, as with no link."""

    def __init__(self, slot, vendor, device, bars, answers, subsystem=0):
        self.slot = slot
        self.address = f"0000:00:{slot}"
        self._bars = bars
        self._answers = answers
        self._config = bytearray(256)
        self._writable = bytearray(256)

        has_capabilities = 0x10
        struct.pack_into("<HHHHIxxB", self._config, 0, vendor, device, 0, has_capabilities,
                         ACCELERATOR_CLASS << 8, MULTIFUNCTION)
        struct.pack_into("<HHxxxxB", self._config, 0x2c, vendor, subsystem, EXPRESS_CAPABILITY)
        # As an integrated PCI Express endpoint, it gets an IOMMU group of its own.
        struct.pack_into("<BBH", self._config, EXPRESS_CAPABILITY, 0x10, 0, 0x92)
        struct.pack_into("<H", self._writable, COMMAND, 0xffff)
        # A BAR tells its size by the bits that cannot be set.
        for number, bar in bars.items():
            struct.pack_into("<I", self._writable, FIRST_BAR + 4 * number, -bar.size & ones(4))

    def serve(self, connection):
        """Answers QEMU until it has ended."""
        with connection:
            while message := _receive(connection):
                reply = self._handle(*message)
                if reply is not None:
                    connection.sendall(HEADER.pack(REPLY, 8) + struct.pack("<Q", reply))

    def _handle(self, command, body):
        if command in (CONFIG_READ, CONFIG_WRITE):
            offset, value, size = CONFIG_ACCESS.unpack_from(body)
            if not self._answers():
                return ones(size)
            if command == CONFIG_WRITE:
                self._write_config(offset, value.to_bytes(4, "little")[:size])
            return int.from_bytes(self._config[offset:offset + size], "little")
        if command in (BAR_READ, BAR_WRITE):
            address, value, size = BAR_ACCESS.unpack_from(body)
            if not self._answers():
                return ones(size)
            return self._access_bar(address, size, value if command == BAR_WRITE else None)
        # QEMU expects no reply to the map of the guest's memory, or to its interrupt descriptors.
        return 0 if command == RESET else None

    def _write_config(self, offset, data):
        for at, byte in enumerate(data[:len(self._config) - offset], offset):
            self._config[at] = self._config[at] & ~self._writable[at] | byte & self._writable[at]

    def _access_bar(self, address, size, value):
        for number, bar in self._bars.items():
            offset = address - struct.unpack_from("<I", self._config, FIRST_BAR + 4 * number)[0]
            if 0 <= offset < bar.size:
                register, shift = offset & ~7, offset % 8 * 8
                if value is None:
                    return bar.read(register) >> shift & ones(size)
                assert size == 8, f"the model takes no write of {size} bytes, at {offset:#x}"
                bar.write(register, value)
                return 0
        return ones(size)


def _receive(connection):
    """The next (command, body), or None at the end."""
    try:
        header, descriptors, _, _ = socket.recv_fds(connection, HEADER.size, MOST_DESCRIPTORS)
        for descriptor in descriptors:
            os.close(descriptor)
        if not header:
            return None
        command, size = HEADER.unpack(header)
        return command, connection.recv(size, socket.MSG_WAITALL) if size else b""
    except ConnectionError:
        return None
