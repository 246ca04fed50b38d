"""One way to steer a card, for scenarios that run on the real driver and on the emulated card.

A bench has a card with two ports, which the faults strike, and a bystander with one.
"""

import contextlib
import fcntl
import json
import shutil
import signal
import subprocess
from pathlib import Path

from support import binary, cards
from support.cards import INTERFACE
from support.paths import BINARY
from support.vm import model
from support.vm.guest import DRIVER_MODULES, GUEST_SECONDS, checked_result
from support.waiting import wait_for

PCI_DRIVER = "/sys/bus/pci/drivers/dfl-pci"

# Stops its process before the first write to a file whose path ends with $STOP_BEFORE.
STOPPER = r"""
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *bytes, size_t size)
{
    const char *ending = getenv("STOP_BEFORE");
    char link[32], path[4096] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);

    ssize_t length = readlink(link, path, sizeof path - 1);

    if (ending && length >= (ssize_t)strlen(ending) &&
        strcmp(path + length - strlen(ending), ending) == 0) {
        unsetenv("STOP_BEFORE");
        raise(SIGSTOP);
    }
    return syscall(SYS_write, fd, bytes, size);
}
"""


class Bench:
    """What a person does at the command line. A port is named by its number on the card."""

    def scan(self):
        return {row["id"]: row for row in json.loads(self.kubefpga("scan", "-o", "json").stdout)}

    def port_id(self, number=0):
        return f"{self.card_id}-{number}"

    def port(self, number=0):
        return self.scan()[self.port_id(number)]

    def program_args(self, afu_id, number=0, **options):
        """Options: interface_id, clocks (low, high), and damaged to fail only the card's CRC."""
        return "program", "--device", self.port_id(number), self.bitstream(afu_id, **options)

    def program(self, afu_id, number=0, status=0, **options):
        __tracebackhide__ = True
        return self.kubefpga(*self.program_args(afu_id, number, **options), status=status)

    def reset(self, status=0):
        __tracebackhide__ = True
        return self.kubefpga("reset", "--device", self.card_id, status=status)

    def kubefpga(self, *args, status=0):
        __tracebackhide__ = True
        return self.start(*args).wait(status)

    def stopped_reset(self):
        """Gives a reset that has made its checks, and is stopped as it takes the card away."""
        return self.stopped_before(self.point_of_no_return, "reset", "--device", self.card_id)

    @contextlib.contextmanager
    def stopped_before(self, file, *args):
        """Gives a verb that is stopped before it writes to the file, and ends after the block."""
        variables = binary.preloading(self.folder / "stopper.so", STOPPER)
        job = self.start(*args, env={**variables, "STOP_BEFORE": file})

        def is_stopped():
            if job.has_ended:
                raise RuntimeError(f"it never wrote to {file}: {job.wait(None)}")
            return self.read(f"/proc/{job.pid}/stat").split()[2] == "T"

        wait_for(is_stopped, timeout=GUEST_SECONDS)
        try:
            yield job
        finally:
            job.signal("CONT")
            job.wait(None)


class DriverBench(Bench):
    """`card` and `bystander` are the models behind the guest's driver."""

    point_of_no_return = "dfl-pci/unbind"

    def __init__(self, guest, card, bystander):
        self.guest = guest
        self.card = card
        self.card_id = card.physical.address
        self.bystander_port_id = f"{bystander.physical.address}-0"
        self.folder = guest.folder / "bench"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        renew_cards(guest, [card, bystander])

    def start(self, *args, env=None):
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        return self.guest.start("env", *settings, "kubefpga", *args)

    def read(self, pattern):
        return self.guest.sh(f"cat {pattern}")

    def bitstream(self, afu_id, **options):
        return model.write_bitstream(self.folder / "function.gbs", afu_id, **options)

    @property
    def manager_state(self):
        fme = f"/sys/bus/pci/devices/{self.card_id}/fpga_region/*/dfl-fme.*"
        return self.read(f"{fme}/dfl-fme-mgr.*/fpga_manager/*/state")

    @property
    def load_count(self):
        return len(self.card.reconfiguration.loads)

    def clocks(self, number=0):
        return self.card.ports[number].pll.mhz

    def can_open(self, node):
        return self.guest.run("sh", "-c", f"exec 3<{node}", status=None).returncode == 0

    @contextlib.contextmanager
    def opened(self, node):
        holder = self.guest.start("sh", "-c", f"exec 3<{node}; echo open; exec sleep 3600")
        wait_for(lambda: holder.stdout or holder.has_ended, timeout=GUEST_SECONDS)
        assert holder.stdout, holder.stderr
        try:
            yield
        finally:
            holder.signal("KILL")
            holder.wait(None)

    def reject_next_load(self, bits):
        self.card.reconfiguration.next_errors = bits

    def never_finish_next_load(self):
        self.card.reconfiguration.never_finishes = True

    @contextlib.contextmanager
    def slow_load(self, afu_id, **options):
        """Gives a `program` of port 0 that has reached the card, and ends after the block."""
        before = self.load_count
        self.card.reconfiguration.gives_credit = False
        program = self.start(*self.program_args(afu_id, **options))
        try:
            wait_for(lambda: self.load_count > before, timeout=GUEST_SECONDS)
            yield program
        finally:
            self.card.reconfiguration.gives_credit = True
            program.wait(None)

    def miss_acknowledgement_as_load_begins(self):
        self.card.ports[0].missed_acknowledgements = 1

    def keep_acknowledgement_after_load(self):
        self.card.ports[0].kept_acknowledgements = 1

    def end_job_without_acknowledgement(self):
        with self.opened(self.port()["devicePath"]):
            self.card.ports[0].missed_acknowledgements = 1

    def die(self):
        self.card.dead = True

    def set_sensors(self, celsius, watts):
        self.card.thermal.celsius, self.card.power.watts = celsius, watts

    def set_power_state(self, state):
        self.card.ports[0].power_state = state

    def set_errors(self, source, bits):
        if source == "port":
            self.card.ports[0].errors.bits = bits
        else:
            self.card.errors.bits[source] = bits


class VirtualPort:
    """Port 0 of the bench's card, as the card's second function shows it."""

    def __init__(self, driver):
        self._driver = driver
        address = driver.card.virtual.address
        self.id = f"{address}-0"
        driver.kubefpga("fpga_tool", "-d", "dfl-fme.0", "-p", 0, "release")
        driver.card.virtual_port = driver.card.ports[0]
        driver.guest.sh(f"load-modules physfn; echo {address} >{PCI_DRIVER}/bind")

    def row(self):
        return self._driver.scan()[self.id]

    def program(self, afu_id, status=0, **options):
        file = self._driver.bitstream(afu_id, **options)
        return self._driver.kubefpga("program", "--device", self.id, file, status=status)


def renew_cards(guest, models):
    """As after a power cycle of each card, with every module loaded and nothing open."""
    for card in models:
        card.dead = False
    guest.sh("""
        [ ! -d /sys/module/physfn ] || rmmod physfn
        [ ! -d /sys/module/dfl_pci ] || rmmod dfl_pci
        rm -rf /run/kubefpga-agent""")
    for card in models:
        card.power_on()
    guest.run("load-modules", *DRIVER_MODULES)


class HostJob:
    """As the guest's Job."""

    def __init__(self, args, env):
        self._process = subprocess.Popen(
            [BINARY, *map(str, args)], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, text=True, env=binary.environment(env))
        self._output = None
        self.pid = self._process.pid

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def signal(self, name):
        self._process.send_signal(signal.Signals[f"SIG{name}"])

    def wait(self, status=0):
        __tracebackhide__ = True
        self._output = self._output or self._process.communicate(timeout=GUEST_SECONDS)
        return checked_result(self._process.args, self._process.returncode, *self._output, status)


class EmulatedBench(Bench):
    point_of_no_return = "emulated/resets"

    def __init__(self, folder):
        self.folder = folder
        self._root = folder / "root"
        self.card = cards.add_card(self._root, ports=2)
        self.card_id = self.card.pci_address
        self.bystander_port_id = cards.add_card(self._root).port.id
        self._devices = {}
        for row in self.scan().values():
            port = Path(row["sysfsPath"])
            self._devices[row["devicePath"]] = port
            self._devices[row["fmeDevicePath"]] = next(port.parent.glob("dfl-fme.*"))

    def start(self, verb, *args, env=None):
        state = [] if verb == "scan" else ["--state-dir", self.folder / "state"]
        return HostJob([verb, "--root", self._root, *state, *args], env)

    def read(self, path):
        return Path(path).read_text().strip()

    def bitstream(self, afu_id, interface_id=INTERFACE, damaged=False, clocks=(0, 0)):
        path = cards.make_bitstream(self.folder / "function.gbs", afu_id, interface_id,
                                    clock_low=clocks[0], clock_high=clocks[1])
        if damaged:
            cards.damage(path)
        return path

    @property
    def manager_state(self):
        return self.card.manager_state

    @property
    def load_count(self):
        return len(self.card.loads)

    def clocks(self, number=0):
        return self.card.ports[number].clocks

    def can_open(self, node):
        with contextlib.suppress(BlockingIOError), self.opened(node):
            return True
        return False

    @contextlib.contextmanager
    def opened(self, node):
        with open(self._devices[node] / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            yield

    def reject_next_load(self, bits):
        self.card.fail_next("EIO", bits)

    def never_finish_next_load(self):
        self.card.fail_next("ETIMEDOUT")

    def slow_load(self, afu_id):
        return self.stopped_before("emulated/loads", *self.program_args(afu_id))

    def miss_acknowledgement_as_load_begins(self):
        self.card.miss_acknowledgement("load")

    def keep_acknowledgement_after_load(self):
        self.card.miss_acknowledgement("loaded")

    def end_job_without_acknowledgement(self):
        self.card.port.disable()

    def die(self):
        self.card.die()

    def set_sensors(self, celsius, watts):
        self.card.set_temperature(celsius)
        self.card.set_power(watts)

    def set_power_state(self, state):
        (self.card.port.path / "power_state").write_text(f"{state:#x}\n")

    def set_errors(self, source, bits):
        if source == "port":
            self.card.port.set_errors(bits)
        else:
            self.card.set_errors(source, bits)
