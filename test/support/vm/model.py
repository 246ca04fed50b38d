"""The registers of a DFL card, as far as Linux's driver uses them. A test sets fields for faults.

A card is PCI functions, a function is BARs, and a BAR is a list of blocks. For a new feature, write
a Block and put it in a list. For a further function, give it a list of its own.
"""

import struct
import zlib
from dataclasses import dataclass

from support import bitstreams
from support.cards import BLANK, CRC, INCOMPATIBLE, INTERFACE
from support.vm.pci import Bar, Function
from support.vm.plls import FractionalPll

INTEL, PAC, PAC_VIRTUAL_FUNCTION = 0x8086, 0x09c4, 0x09c5
AFU, FEATURE, UNIT = 1, 3, 4
BLOCK_SIZE = 0x1000
FME_SIZE, PORT_BAR, PORT_SIZE, AFU_OFFSET = 0x10000, 2, 0x80000, 0x40000

# What the model takes for a bitstream: interface ID, AFU ID, the filler's size and CRC, the filler.
IMAGE = struct.Struct("<16s16sII")


def image(afu_id, interface_id=INTERFACE, filler=bytes(range(251))):
    """A payload for the model. Each four bytes of it cost two calls from QEMU, so it is small."""
    ids = bytes.fromhex(interface_id), bytes.fromhex(afu_id)
    return IMAGE.pack(*ids, len(filler), zlib.crc32(filler)) + filler


def write_bitstream(path, afu_id, interface_id=INTERFACE, damaged=False, clocks=(0, 0)):
    """A GBS file. A damaged one passes every check before a load, and then fails the card's CRC."""
    payload = image(afu_id, interface_id)
    if damaged:
        payload = payload[:-1] + bytes([payload[-1] ^ 1])
    metadata = bitstreams.metadata(interface_id, afu_id, clock_frequency_low=clocks[0],
                                   clock_frequency_high=clocks[1])
    path.write_bytes(bitstreams.gbs(metadata, payload))
    return path


def _halves(identifier, offset):
    """A 128-bit ID as two registers."""
    return {offset: int(identifier[16:], 16), offset + 8: int(identifier[:16], 16)}


class Block:
    """Registers behind a feature header. Those that registers() does not list read as 0."""

    kind, id, revision = FEATURE, None, 0

    def registers(self):
        return {}

    def write(self, offset, value):
        pass


def lay_out(lists):
    """{offset: [blocks]} as {offset: (header, block)}. Each list is chained by its headers."""
    placed = {}
    for start, blocks in lists.items():
        for index, block in enumerate(blocks):
            is_last = block is blocks[-1]
            size = getattr(block, "size", BLOCK_SIZE)
            header = block.kind << 60 | is_last << 40 | size << 16 | block.revision << 12 | block.id
            placed[start + index * BLOCK_SIZE] = header, block
    return placed


def bar_of(size, lists):
    """lists() gives the blocks afresh, so that a card can change what it shows."""
    def find(offset):
        return lay_out(lists()).get(offset - offset % BLOCK_SIZE, (0, Block()))

    def read(offset):
        header, block = find(offset)
        return {0: header, **block.registers()}.get(offset % BLOCK_SIZE, 0)

    return Bar(size, read, lambda offset, value: find(offset)[1].write(offset % BLOCK_SIZE, value))


# ---- A port ----

class Afu(Block):
    kind, id, size = AFU, 0, PORT_SIZE - AFU_OFFSET

    def __init__(self):
        self.afu_id = BLANK

    def registers(self):
        return _halves(self.afu_id, 0x08)


class PortErrors(Block):
    id = 0x10

    def __init__(self):
        self.bits = 0

    def registers(self):
        return {0x10: self.bits}

    def write(self, offset, value):
        if offset == 0x10:
            self.bits &= ~value


class ClockFeature(Block):
    """Where a card after the Arria 10 has its PLL."""

    id, START = 0x14, 0x08

    def __init__(self, pll):
        self.pll, self.revision = pll, pll.revision

    def registers(self):
        return self.pll.registers(self.START)

    def write(self, offset, value):
        self.pll.write(offset - self.START, value)


class Port(Block):
    kind, id = UNIT, 1
    CONTROL, RESET, ACKNOWLEDGED = 0x38, 1 << 0, 1 << 4
    PLL = 0x50

    def __init__(self, number):
        self.number = number
        self.afu = Afu()
        self.errors = PortErrors()
        self.pll = FractionalPll()
        self.features = []  # beside its errors
        self.power_state = 0
        self.in_reset = False
        self.resets = 0
        # Faults. Each counts the resets to come that it spoils.
        self.missed_acknowledgements = 0
        self.kept_acknowledgements = 0
        self._acknowledged = False

    def lists(self, start):
        return {start: [self, self.errors, *self.features], start + AFU_OFFSET: [self.afu]}

    def registers(self):
        return {
            0x18: AFU_OFFSET,
            0x30: self.afu.size // 1024 << 8 | self.number,
            self.CONTROL: self.in_reset * self.RESET | self._acknowledged * self.ACKNOWLEDGED,
            0x40: self.power_state << 8,
            **self.pll.registers(self.PLL)}

    def write(self, offset, value):
        if offset != self.CONTROL:
            self.pll.write(offset - self.PLL, value)
            return
        self.in_reset = bool(value & self.RESET)
        self.resets += self.in_reset
        if self.in_reset and self.missed_acknowledgements:
            self.missed_acknowledgements -= 1
        elif not self.in_reset and self.kept_acknowledgements:
            self.kept_acknowledgements -= 1
        else:
            self._acknowledged = self.in_reset


# ---- The management engine ----

class Fme(Block):
    kind, id = UNIT, 0

    def __init__(self, port_count):
        self._port_count = port_count

    def registers(self):
        present = 1 << 60
        ports = {0x38 + 8 * number: present | PORT_BAR << 32 | number * PORT_SIZE
                 for number in range(self._port_count)}
        return {0x30: self._port_count << 17, 0x60: 0x0123_0002_0000_0a10, **ports}


class Thermal(Block):
    id, celsius = 1, 45

    def registers(self):
        return {0x10: self.celsius}


class Power(Block):
    id, watts = 2, 30

    def registers(self):
        return {0x08: self.watts}


class FmeErrors(Block):
    id = 4
    OFFSETS = {"fme": 0x10, "pcie0": 0x20, "pcie1": 0x30, "nonfatal": 0x50, "catfatal": 0x60}

    def __init__(self):
        self.bits = dict.fromkeys(self.OFFSETS, 0)

    def registers(self):
        return {self.OFFSETS[source]: bits for source, bits in self.bits.items()}

    def write(self, offset, value):
        for source in ("fme", "pcie0", "pcie1"):
            if offset == self.OFFSETS[source]:
                self.bits[source] &= ~value


class Memory(Block):
    """Two banks. A test says that a function has used one by setting its bit in `used`."""

    id = 9
    BANKS = 0b11

    def __init__(self):
        self.used = 0
        self.failed_calibration = 0

    def registers(self):
        return {0x08: self.failed_calibration << 8 | self.BANKS, 0x10: self.BANKS}

    def write(self, offset, value):
        if offset == 0x10:
            self.used &= ~value


@dataclass
class Load:
    port: int
    port_was_in_reset: bool
    data: bytes = b""  # the driver pads it to a multiple of four bytes
    errors: int = 0


class Reconfiguration(Block):
    id = 5
    CONTROL, STATUS, DATA, ERRORS = 0x08, 0x10, 0x18, 0x20
    RESET, RESET_ACKNOWLEDGED, START, COMPLETE = 1 << 0, 1 << 4, 1 << 12, 1 << 13
    CREDIT, FAILED = 0x1ff, 1 << 16

    def __init__(self, ports, interface_id):
        self.loads = []
        # Faults. The first two spoil the next load only.
        self.next_errors = 0
        self.never_finishes = False
        self.gives_credit = True
        self._ports = ports
        self._interface_id = interface_id
        self._control = 0
        self._errors = 0

    def registers(self):
        return {
            self.CONTROL: self._control,
            self.STATUS: self.gives_credit * self.CREDIT | bool(self._errors) * self.FAILED,
            self.ERRORS: self._errors,
            **_halves(self._interface_id, 0xa8)}

    def write(self, offset, value):
        if offset == self.DATA:
            self.loads[-1].data += struct.pack("<I", value & 0xffffffff)
        elif offset == self.ERRORS:
            self._errors &= ~value
        elif offset == self.CONTROL:
            self._write_control(value)

    def _write_control(self, value):
        raised = value & ~self._control
        self._control = value & ~self.RESET_ACKNOWLEDGED
        if value & self.RESET:
            self._control, self._errors = self.RESET | self.RESET_ACKNOWLEDGED, 0
        elif raised & self.START:
            port = self._ports[value >> 7 & 7]
            port.afu.afu_id = BLANK
            self.loads.append(Load(port.number, port.in_reset))
        elif raised & self.COMPLETE and self.never_finishes:
            self.never_finishes = False
        elif raised & self.COMPLETE:
            self._finish(self.loads[-1])

    def _finish(self, load):
        interface, afu, size, crc = IMAGE.unpack_from(load.data.ljust(IMAGE.size, b"\0"))
        if self.next_errors:
            load.errors, self.next_errors = self.next_errors, 0
        elif interface.hex() != self._interface_id:
            load.errors = INCOMPATIBLE
        elif zlib.crc32(load.data[IMAGE.size:][:size]) != crc:
            load.errors = CRC
        else:
            self._ports[load.port].afu.afu_id = afu.hex()
        self._errors = load.errors
        self._control &= ~(self.START | self.COMPLETE)


class Pac:
    """An Arria 10 PAC in a slot such as "05", with a second function that stands in for SR-IOV.

    That one is empty, and no driver takes it, until `virtual_port` is set to one of `ports`.
    """

    def __init__(self, slot, port_count=1, interface_id=INTERFACE):
        self._port_count = port_count
        self._interface_id = interface_id
        self.power_on()

        def function(number, device, bars):
            return Function(f"{slot}.{number}", INTEL, device, bars, lambda: not self.dead)

        most_ports = 4
        self.physical = function(0, PAC, {
            0: bar_of(FME_SIZE, self._fme_lists),
            PORT_BAR: bar_of(most_ports * PORT_SIZE, self._port_lists)})
        self.virtual = function(1, PAC_VIRTUAL_FUNCTION, {
            0: bar_of(PORT_SIZE, lambda: self.virtual_port.lists(0) if self.virtual_port else {})})
        self.functions = [self.physical, self.virtual]

    def power_on(self):
        """Makes it as new. No driver may be bound."""
        self.dead = False
        self.virtual_port = None
        self.ports = [Port(number) for number in range(self._port_count)]
        self.fme = Fme(self._port_count)
        self.thermal = Thermal()
        self.power = Power()
        self.errors = FmeErrors()
        self.memory = Memory()
        self.reconfiguration = Reconfiguration(self.ports, self._interface_id)

    def _fme_lists(self):
        return {0: [self.fme, self.thermal, self.power, self.errors, self.memory,
                    self.reconfiguration]}

    def _port_lists(self):
        return {start: blocks for port in self.ports
                for start, blocks in port.lists(port.number * PORT_SIZE).items()}
