"""The PLLs of a port's user clocks, behind the four registers that every Intel card has for one.

Their clocks follow from the counters that were written, once the steps that apply those are made.
"""

from collections import defaultdict
from fractions import Fraction

REFERENCE_MHZ = 100
WRITE, OUT_OF_RESET, PLL_RESET, LOCKED = 1 << 44, 1 << 52, 1 << 57, 1 << 60
SEQUENCE, COUNT_HIGH_CLOCK = 3 << 48, 1 << 32


class Pll:
    """`mhz` is the low and the high clock, or None while it is not locked."""

    version = None

    def __init__(self):
        self.mhz = (156.25, 312.5)
        self.history = []  # each `mhz` that it has locked at since
        # Faults.
        self.locks_up_to_mhz = float("inf")
        self.answers = True
        self._bytes = defaultdict(int)
        self._status = 0
        self._counts_high = False

    def registers(self, start):
        clock = self.mhz[self._counts_high] if self.mhz else 0
        return {start + 0x10: self._status | bool(self.mhz) * LOCKED,
                start + 0x18: self.version << 60 | round(clock * 100)}

    def write(self, offset, value):
        """The offset is from the first of the four."""
        if offset == 0x08:
            self._counts_high = bool(value & COUNT_HIGH_CLOCK)
        elif offset == 0 and self.answers:
            self._command(value)

    def _command(self, value):
        address = value >> 32 & 0x3ff
        if not value & OUT_OF_RESET:
            self._status = 0
        elif value & SEQUENCE != self._status & SEQUENCE:
            if value & WRITE:
                self._store(address, value & 0xff)
            self._status = value & SEQUENCE | self._bytes[address]

    def _store(self, address, byte):
        self._bytes[address] = byte

    def _lock(self, low, high):
        if high <= self.locks_up_to_mhz:
            self.mhz = (float(low), float(high))
            self.history.append(self.mhz)


class FractionalPll(Pll):
    """An Arria 10's. It must be calibrated while it is powered down, and locks as it powers up."""

    version = 3
    ID, BUS, CALIBRATION, POWER = 0x200, 0x000, 0x100, 0x2e0

    def __init__(self, kind=6):
        super().__init__()
        self._bytes[self.ID] = kind
        self._calibrated = None

    def _store(self, address, byte):
        super()._store(address, byte)
        if address == self.POWER and byte & 3 == 3:
            self.mhz = self._calibrated = None
        elif address == self.BUS and byte == 1 and self._bytes[self.CALIBRATION] & 2:
            self._bytes[self.CALIBRATION] = 0
            self._calibrated = self._read_counters()
        elif address == self.POWER and byte & 3 == 2 and self._calibrated:
            self._lock(*self._calibrated)

    def _read_counters(self):
        fraction = int.from_bytes(bytes(self._bytes[0x12d + i] for i in range(4)), "little")
        oscillator = REFERENCE_MHZ * (self._bytes[0x12b] + Fraction(fraction, 1 << 32))
        high = round(oscillator / self._bytes[0x110], 3)
        return high / 2, high


class IoPll(Pll):
    """A Stratix 10's, or by its feature's revision an Agilex's. It locks as it leaves its reset."""

    version = 4
    OSCILLATOR_MHZ = {0: (600, 1600), 1: (600, 1434)}

    def __init__(self, revision):
        super().__init__()
        self.revision = revision
        self.is_calibrated = True
        self._in_reset = False

    def _command(self, value):
        super()._command(value)
        if value & PLL_RESET:
            self.mhz, self.is_calibrated = None, False
        elif self._in_reset:
            self._start()
        self._in_reset = bool(value & PLL_RESET)

    def _store(self, address, byte):
        super()._store(address, byte)
        if address == 0x14a and byte == 3 and self._bytes[0x149] & 0x40:
            self._bytes[0x149], self.is_calibrated = 0, True

    @property
    def loop(self):
        """The charge pump, the loop filter and the ripple capacitor, as in OPAE's tables."""
        pump = self._bytes[0x10d] >> 5 << 3 | self._bytes[0x101] >> 4 & 7
        return pump, self._bytes[0x10a] >> 3 << 6, self._bytes[0x10a] >> 1 & 3

    def _count(self, high, low, bypass, odd):
        if self._bytes[bypass] & 1:
            return 1
        count = self._bytes[high] + self._bytes[low]
        return count if count % 2 == self._bytes[odd] >> 7 else 0

    def _start(self):
        counts = [self._count(*addresses) for addresses in [
            (0x104, 0x107, 0x105, 0x106), (0x100, 0x102, 0x101, 0x101),
            (0x11f, 0x122, 0x120, 0x121), (0x11b, 0x11e, 0x11c, 0x11d)]]
        if not all(counts):
            return
        multiplier, predivider, low, high = counts
        oscillator = Fraction(REFERENCE_MHZ * multiplier, predivider)
        slowest, fastest = self.OSCILLATOR_MHZ[self.revision]
        if slowest <= oscillator <= fastest:
            self._lock(oscillator / low, oscillator / high)
