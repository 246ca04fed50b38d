"""Emulated cards and their bitstreams, and every way in which a test steers them."""

import contextlib
import fcntl
import json
import os
from pathlib import Path

from support import binary

INTERFACE = "69528db6eb31577a8c3668f9faa081f6"
OTHER_INTERFACE = "bfac4d851ee856fe8c95865ce1bbaa2d"
NLB0 = "d8424dc4a4a3c413f89e433683f9040b"
NLB3 = "f7df405cbd7acf7222f144b0b93acd18"
BLANK = "0" * 32
DEAD = "f" * 32

# The status bits of a failed load.
OPERATION, CRC, INCOMPATIBLE, PROTOCOL, OVERFLOW, TIMEOUT, SECURE_LOAD = (1 << n for n in range(7))


def _flags(options):
    """load_time="1s" becomes --load-time 1s."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def _write(path, text):
    """Replaces the file whole, since a scan may read it at any moment."""
    temporary = path.with_name(path.name + ".new")
    temporary.write_text(f"{text}\n")
    temporary.replace(path)


def scan(root):
    return json.loads(binary.run("scan", "--root", root, "-o", "json").stdout)


def make_bitstream(path, afu_id, interface_id=INTERFACE, **options):
    """Options: size, build, clock_high, clock_low."""
    options.update(interface_id=interface_id, afu_id=afu_id, out=path)
    binary.run("emulate", "bitstream", *_flags(options))
    return Path(path)


def store_bitstream(store, afu_id, interface_id=INTERFACE, **options):
    """Makes or replaces the function's file in a store, and returns its path."""
    folder = Path(store) / interface_id
    folder.mkdir(parents=True, exist_ok=True)
    return make_bitstream(folder / f"{afu_id}.gbs", afu_id, interface_id, **options)


def damage(path):
    """Leaves a file that passes every check before a load, and then fails the card's CRC."""
    path.write_bytes(path.read_bytes()[:-1])


def save_as_held(state_directory, port_id, boot_id=None, **more):
    """Leaves the state of an agent whose pod team/job has the port."""
    boot_id = boot_id or Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    record = {"held": True, "holderNamespace": "team", "holderPod": "job", **more}
    _write(state_directory / "state.json",
           json.dumps({"version": 1, "bootId": boot_id, "ports": {port_id: record}}))


@contextlib.contextmanager
def _opened(device, name="lock"):
    with open(device / name) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


class Port:
    def __init__(self, row):
        self.id = row["id"]
        self.name = row["name"]
        self.path = Path(row["sysfsPath"])

    @property
    def afu_id(self):
        """As a container reads it: empty while the port is being loaded or disabled."""
        return (self.path / "afu_id").read_text().strip()

    def reset(self, afu_id=BLANK):
        """Revives a disabled or dead port; or stands for a load by another program."""
        _write(self.path / "afu_id", afu_id)

    def disable(self):
        """As after a job whose last close the port did not acknowledge."""
        _write(self.path / "afu_id.kept", self.afu_id)
        self.reset("")

    def die(self):
        self.reset(DEAD)

    def set_errors(self, bits):
        _write(self.path / "errors/errors", hex(bits))

    @property
    def clocks(self):
        """Low and high, in MHz."""
        kilohertz = (self.path / "dfl_dev.1/userclk/frequency").read_text().split()
        return tuple(int(each) / 1000 for each in kilohertz)

    def set_clocks(self, low, high):
        """As with OPAE's userclk."""
        _write(self.path / "dfl_dev.1/userclk/frequency", f"{low * 1000} {high * 1000}")

    def fix_clocks(self):
        """As an Agilex 5's, which are measured but not set."""
        _write(self.path / "dfl_dev.1/feature_rev", 2)

    def set_throttled(self, throttled=True):
        _write(self.path / "power_state", hex(int(throttled)))

    def opened(self):
        """As a process that has the port open. A container does this with `flock -s lock`."""
        return _opened(self.path)


class Card:
    """A card that is under `root` already, by its PCI address."""

    def __init__(self, root, pci_address):
        self.pci_address = pci_address
        self.ports = [Port(row) for row in scan(root) if row["card"] == pci_address]
        self.port = self.ports[0]
        self.region = self.port.path.parent
        self.fme = next(self.region.glob("dfl-fme.*"))
        self._link = Path(root) / "sys/class/fpga_region" / self.region.name
        self._link_target = os.readlink(self._link)

    def set_load_time(self, seconds):
        _write(self.region / "emulated/load_time_ms", round(seconds * 1000))

    def fail_next(self, errno="EIO", status=0):
        """EIO and ETIMEDOUT leave the port disabled until Port.reset(); others leave it alone."""
        _write(self.region / "emulated/fail_next", f"{errno} {status:#x}")

    def fail_always(self, errno="EIO", status=0):
        _write(self.region / "emulated/fail_always", f"{errno} {status:#x}")

    def miss_acknowledgement(self, moment):
        """Once, at kubefpga's next "load", "loaded", "close" or "clear"."""
        _write(self.region / "emulated/miss_ack", moment)

    def die(self):
        _write(self.region / "emulated/dead", 1)

    def set_reset_time(self, seconds):
        _write(self.region / "emulated/reset_time_ms", round(seconds * 1000))

    def fail_resets(self):
        _write(self.region / "emulated/fail_reset", 1)

    def stop_failing(self):
        for name in ("fail_next", "fail_always", "miss_ack", "dead", "fail_reset", "fail_setup"):
            _write(self.region / "emulated" / name, "")

    def fail_setups(self):
        _write(self.region / "emulated/fail_setup", 1)

    @property
    def reads(self):
        """Of an OFS card: how often its function has been read, and so reset."""
        return len((self.region / "emulated/reads").read_text().splitlines())

    @property
    def groups(self):
        """Of an OFS card: the IOMMU groups of its virtual functions."""
        links = sorted(self.region.parent.parent.glob("virtfn*/iommu_group"))
        return [link.resolve().name for link in links]

    def group_opened(self):
        """As a process that uses a virtual function of an OFS card, and not its port."""
        return _opened(self.port.path, "vf1")

    def fme_opened(self):
        return _opened(self.fme)

    @property
    def manager_state(self):
        return (self.fme / "dfl-fme-mgr.0/fpga_manager/fpga0/state").read_text().strip()

    @property
    def resets(self):
        """The time of every reset that has begun."""
        return (self.region / "emulated/resets").read_text().split()

    def set_temperature(self, celsius):
        _write(self.fme / "hwmon/hwmon0/temp1_input", round(celsius * 1e3))

    def set_power(self, watts):
        _write(self.fme / "hwmon/hwmon1/power1_input", round(watts * 1e6))

    def set_errors(self, source, bits):
        """The source is fme, pcie0, pcie1, nonfatal or catfatal."""
        _write(self.fme / f"errors/{source}_errors", hex(bits))

    def set_iommu(self, group_type):
        """Puts the card in an IOMMU group: "identity" passes all through, "DMA" translates."""
        group = self.region.parent.parent / "iommu_group"
        staged = group if group.exists() else group.with_name("new_group")
        staged.mkdir(exist_ok=True)
        _write(staged / "type", group_type)
        staged.rename(group)

    def add_memory(self, clearable):
        """Two banks, as the kernel's dfl-emif shows them."""
        staged = self.region / "new_feature"
        staged.mkdir()
        _write(staged / "feature_id", "0x9")
        for bank in ("inf0", "inf1"):
            _write(staged / f"{bank}_init_done", 1)
            if clearable:
                (staged / f"{bank}_clear").touch()
        staged.rename(self.fme / "dfl_dev.0")

    def use_memory(self):
        """As a function that leaves data there. It also ends fail_clearing()."""
        for bank in self.fme.glob("dfl_dev.0/inf*_clear"):
            _write(bank, "")

    @property
    def memory_is_clear(self):
        """Whether both banks were cleared since add_memory() or use_memory()."""
        banks = [self.fme / f"dfl_dev.0/inf{number}_clear" for number in (0, 1)]
        return all(bank.is_file() and bank.read_text().strip() == "1" for bank in banks)

    def fail_clearing(self):
        staged = self.fme / "dfl_dev.0/new_bank"
        staged.symlink_to("/dev/full")
        staged.replace(self.fme / "dfl_dev.0/inf1_clear")

    def vanish(self):
        self._link.unlink()

    def come_back(self):
        self._link.symlink_to(self._link_target)

    @property
    def loads(self):
        """Every load that has begun, as texts under time, port, afu, build and result."""
        lines = (self.region / "emulated/loads").read_text().splitlines()
        return [dict(field.split("=") for field in f"time={line}".split()) for line in lines]

    @property
    def builds(self):
        return [load["build"] for load in self.loads]


def add_card(root, interface_id=INTERFACE, load_time="0", **options):
    """Options: afu_id, index, ofs, ports, pci_path, numa_node."""
    options.update(root=root, interface_id=interface_id, load_time=load_time)
    first_id = binary.run("emulate", "card", *_flags(options)).stdout.split()[0]
    return Card(root, first_id.rpartition("-")[0])


def find_cards(root):
    """The cards that something else has made under `root`, in order of PCI address."""
    from support.alveos import Alveo  # which builds on this module

    kinds = {row["card"]: Alveo if row["vendor"] == "amd" else Card for row in scan(root)}
    return [kinds[address](root, address) for address in sorted(kinds)]
