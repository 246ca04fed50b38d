"""A model of an OFS card, and its bench. Physical functions stand in for the virtual ones."""

import struct

from support.cards import INTERFACE
from support.vm import model
from support.vm.benches import DriverBench
from support.vm.pci import EXPRESS_CAPABILITY, Bar, Function, ones

OFS, N6001 = 0xbcce, 0x1771
VFIO_MODULES = "vfio-pci", "vfio_iommu_type1"
UNUSED = "d15ab1ed000000000000000000000000"
DEVICE_CAPABILITIES, DEVICE_CONTROL = EXPRESS_CAPABILITY + 4, EXPRESS_CAPABILITY + 8
CAN_RESET, RESET = 1 << 28, 1 << 15


class ResettableFunction(Function):
    """It counts its function level resets, which vfio-pci does as it is opened and closed."""

    def __init__(self, *args):
        super().__init__(*args)
        struct.pack_into("<I", self._config, DEVICE_CAPABILITIES, CAN_RESET)
        self.resets = 0

    def _write_config(self, offset, data):
        self.resets += offset == DEVICE_CONTROL and bool(int.from_bytes(data, "little") & RESET)
        super()._write_config(offset, data)


class OfsPort(model.Port):
    def registers(self):
        """It points to no AFU."""
        return {**super().registers(), 0x18: 0}


class OfsCard(model.Pac):
    """PF0 has the FME and the port, PF1 and PF2 are the region, and PF3 is static.

    The accelerator is on the function that `accelerator_on` numbers, and leaves the other unused.
    With `is_reference`, it has only PF0 and PF1, as the reference image of that kind.
    """

    def __init__(self, slot, is_reference=False):
        super().__init__(slot)

        def answers():
            return not self.dead

        def further(number):
            bar = Bar(model.BLOCK_SIZE, lambda offset: self._read(number, offset), lambda *_: None)
            return ResettableFunction(
                f"{slot}.{number}", model.INTEL, OFS, {0: bar}, answers, N6001)

        self.physical = Function(f"{slot}.0", model.INTEL, OFS, {
            0: model.bar_of(model.FME_SIZE, self._fme_lists),
            model.PORT_BAR: model.bar_of(model.PORT_SIZE, self._port_lists)}, answers, N6001)
        self.region, self.static = [further(1), further(2)], further(3)
        self.functions = [self.physical, *self.region, self.static]
        if is_reference:
            del self.region[1:], self.functions[2:]

    def power_on(self):
        super().power_on()
        self.ports[:] = [OfsPort(0)]
        self.accelerator_on = 1

    def _read(self, number, offset):
        port = self.ports[0]
        if port.in_reset:
            return ones(8)
        afu_id = port.afu.afu_id if number == self.accelerator_on else UNUSED
        header = model.AFU << 60 | 1 << 40
        return {0x00: header, 0x08: int(afu_id[16:], 16), 0x10: int(afu_id[:16], 16)}.get(offset, 0)


class OfsBench(DriverBench):
    """Each verb is given `region`, since the card is no reference image."""

    def __init__(self, guest, card, bystander):
        guest.sh("""
            [ ! -d /sys/module/vfio_pci ] || rmmod vfio_pci
            for function in /sys/bus/pci/devices/*; do echo >$function/driver_override; done""")
        super().__init__(guest, card, bystander)
        self.region = "pf1,pf2"

    def start(self, *args, env=None):
        region = ["--region", f"{INTERFACE}={self.region}"] if self.region else []
        return super().start(*args, *region, env=env)

    def set_up(self, status=0):
        __tracebackhide__ = True
        return self.kubefpga("setup", "--device", self.card_id, status=status)

    def group_node(self, function):
        link = self.guest.sh(f"readlink /sys/bus/pci/devices/{function.address}/iommu_group")
        return f"/dev/vfio/{link.rpartition('/')[2]}"

    @property
    def resets(self):
        """How often the port and each further function have been reset."""
        return [each.resets for each in (*self.card.ports, *self.card.region, self.card.static)]
