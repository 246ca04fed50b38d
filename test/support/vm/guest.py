"""A guest in QEMU that has the host's /usr, the binary under test, and no way out."""

import contextlib
import itertools
import os
import platform
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support import binary
from support.commands import command
from support.paths import BINARY, REPO, tool
from support.waiting import wait_for

SERIES = os.environ.get("KUBEFPGA_KERNEL") or "6.1"
DRIVER_MODULES = ("dfl-afu", "dfl-fme", "dfl-fme-mgr", "dfl-fme-br", "dfl-fme-region", "dfl-emif",
                  "dfl-pci")
# Every instruction is emulated, perhaps on a core that other suites share.
GUEST_SECONDS = 240
BOOT_ATTEMPTS = 10
KERNEL_FAULT = re.compile(
    r"\b(Oops|BUG|WARNING|Kernel panic|general protection fault|refcount_t)\b|Call Trace:")
# The driver waits for credit without yielding, so the one CPU must be preemptible.
KERNEL_FLAGS = ("console=ttyS0 loglevel=7 panic=-1 cryptomgr.notests preempt=full intel_iommu=on "
                "mitigations=off nosoftlockup no_timer_check rcupdate.rcu_cpu_stall_suppress=1 "
                "tsc=reliable kubefpga.guest")
# QEMU 7.2's cmpxchg16b can put garbage in the flags, and the kernel's allocator then panics.
CPU = "qemu64,-cx16"


class GuestCrashed(Exception):
    """It is no AssertionError, so that wait_for() gives up at once."""


def checked_result(args, returncode, stdout, stderr, status):
    """A CompletedProcess. The exit status must be `status`, unless that is None."""
    __tracebackhide__ = True
    binary.fail_on_sanitizer_report(returncode, stderr)
    assert status in (None, returncode), f"{args} ended with {returncode}:\n{stdout}{stderr}"
    return subprocess.CompletedProcess(args, returncode, stdout, stderr)


class Job:
    """A program in the guest."""

    def __init__(self, guest, stem, args):
        self._guest = guest
        self._stem = stem
        self._args = args

    def _read(self, suffix):
        with contextlib.suppress(FileNotFoundError):
            return self._stem.with_suffix(suffix).read_text(errors="surrogateescape")
        return ""

    @property
    def stdout(self):
        return self._read(".out")

    @property
    def stderr(self):
        return self._read(".err")

    @property
    def has_ended(self):
        self._guest.check_running()
        return self._read(".status").endswith("\n")

    @property
    def pid(self):
        return int(wait_for(lambda: self._read(".pid"), timeout=GUEST_SECONDS))

    def signal(self, name):
        self._guest.run("kill", f"-{name}", self.pid, status=None)

    def wait(self, status=0):
        __tracebackhide__ = True
        wait_for(lambda: self.has_ended, f"{self._args} to end", GUEST_SECONDS)
        return checked_result(
            self._args, int(self._read(".status")), self.stdout, self.stderr, status)


class Guest:
    """A context manager. `folder` is shared, and has the same path on both sides.

    `functions` are those of support.vm.pci. `read_only` names further folders of the host.
    """

    def __init__(self, functions, memory_mib=512, read_only=(), qemu_flags=()):
        if platform.machine() != "x86_64":
            pytest.skip("the guest runs this machine's programs, and is an x86-64")
        # Now, since it may be started in a network that leads nowhere.
        script = REPO / "hack/vm/kernel.sh"
        self._kernel = Path(command(script, SERIES, timeout=None).stdout.strip())
        self._functions = functions
        self._memory = f"{memory_mib}M"
        self._read_only = ["/usr", *(each for each in read_only
                                     if not Path(each).is_relative_to("/usr"))]
        self._qemu_flags = list(qemu_flags)
        self._job_numbers = itertools.count()
        self._log_checked = 0

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._private = Path(stack.enter_context(
                tempfile.TemporaryDirectory(prefix="kubefpga-guest-", dir="/tmp")))
            self.folder = self._private / "shared"
            (self.folder / "jobs").mkdir(parents=True)
            self._boot(stack, self._pack_root())
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self, *args):
        """Starts a program, in `folder`. Busybox's applets, kubefpga and /usr/bin are on PATH."""
        args = list(map(str, args))
        stem = self.folder / "jobs" / str(next(self._job_numbers))
        variables = [f"{name}={value}" for name, value in binary.environment().items()
                     if name.endswith("SAN_OPTIONS")]
        stem.with_suffix(".sh").write_text(
            f"echo $$ >{stem}.pid\ncd {self.folder}\nexport {shlex.join(variables)}\n"
            f"exec {shlex.join(args)}\n")
        self._serial.sendall(f"{stem}\n".encode())
        return Job(self, stem, args)

    def run(self, *args, status=0):
        __tracebackhide__ = True
        return self.start(*args).wait(status)

    def sh(self, script, status=0):
        """Runs a script, which stops at the first failure, and returns what it printed."""
        __tracebackhide__ = True
        return self.run("sh", "-ec", script, status=status).stdout.strip()

    def kernel_log(self):
        """All that dmesg has had. It is read from the console, so also after a panic."""
        return (self._private / "console").read_text(errors="replace")

    def check_kernel_log(self):
        """Fails on an oops or a warning since the last call."""
        __tracebackhide__ = True
        # The console may lag behind the log, so wait for a line of our own.
        mark = f"checked {next(self._job_numbers)}."
        self.sh(f"echo {mark} >/dev/kmsg")
        log = wait_for(lambda: mark in self.kernel_log() and self.kernel_log())
        news, self._log_checked = log[self._log_checked:], len(log)
        assert not KERNEL_FAULT.search(news), f"the guest's kernel reported a fault:\n{news}"

    def check_running(self):
        """After an oops, a process may never end."""
        news = self.kernel_log()[self._log_checked:]
        if "---[ end trace" in news or self._qemu.poll() is not None:
            raise GuestCrashed(news[-8000:])

    def _shares(self):
        """(tag, folder, QEMU's options, mount's options) of each."""
        shares = [(folder, ",readonly=on", "ro,cache=loose") for folder in self._read_only]
        shares.append((self.folder, "", "cache=none"))
        return [(f"share{number}", *share) for number, share in enumerate(shares)]

    def _pack_root(self):
        root = self._private / "root"
        shutil.copytree(self._kernel / "modules", root / "modules")
        tools = root / "tools"
        tools.mkdir()
        busybox = shutil.copy(self._kernel / "busybox", tools)
        for applet in set(command(busybox, "--list").stdout.split()) - {"busybox"}:
            (tools / applet).symlink_to("busybox")
        command("strip", "--strip-debug", "-o", tools / "kubefpga", BINARY)
        shutil.copy(REPO / "hack/vm/load-modules.sh", tools / "load-modules")
        shutil.copy(REPO / "hack/vm/init.sh", root / "init")
        (root / "shares").write_text("".join(
            f"{tag} {options} {folder}\n" for tag, folder, _, options in self._shares()))
        archive = self._private / "root.cpio"
        command("sh", "-c", 'find . | "$0" cpio -o -H newc -R 0:0 >"$1"', busybox, archive,
                cwd=root)
        return archive

    def _boot(self, stack, root_archive):
        # QEMU 7.2 now and then crashes, on freed memory, as the kernel turns the IOMMU on. Nothing
        # of ours has run by then.
        for _ in range(BOOT_ATTEMPTS):
            self._start_qemu(stack, root_archive)
            if self._is_greeted():
                self._log_checked = len(self.kernel_log())
                return
            self._qemu.kill()
            if self._qemu.wait() != -signal.SIGSEGV:
                break
        raise GuestCrashed(f"QEMU ended with {self._qemu.returncode} before the guest had started:"
                           f"\n{self.kernel_log()[-6000:]}")

    def _is_greeted(self):
        self._serial.settimeout(GUEST_SECONDS)
        with contextlib.suppress(TimeoutError):
            return bool(self._serial.recv(1))
        return False

    def _start_qemu(self, stack, root_archive):
        self._serial, guest_serial = socket.socketpair()
        stack.enter_context(self._serial)
        passed = [guest_serial]
        flags = [
            "-accel", "tcg", "-cpu", CPU, "-smp", "1", "-m", self._memory,
            "-machine", "q35,memory-backend=ram",
            "-object", f"memory-backend-memfd,id=ram,size={self._memory},share=on",
            "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-device", "intel-iommu,intremap=on",
            "-kernel", self._kernel / "vmlinuz", "-initrd", root_archive,
            "-append", KERNEL_FLAGS,
            "-chardev", f"file,id=console,path={self._private}/console,append=on",
            "-chardev", f"socket,id=jobs,fd={guest_serial.fileno()}",
            "-serial", "chardev:console", "-serial", "chardev:jobs"]
        for function in self._functions:
            ours, theirs = socket.socketpair()
            passed.append(theirs)
            threading.Thread(target=function.serve, args=[ours], daemon=True).start()
            flags += ["-device", f"x-pci-proxy-dev,addr={function.slot},multifunction=on,"
                                 f"fd={theirs.fileno()}"]
        # After the functions, so that these take the slots that are left.
        for tag, folder, options, _ in self._shares():
            flags += ["-fsdev", f"local,id={tag},path={folder},security_model=none,"
                                f"multidevs=remap{options}",
                      "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]

        with open(self._private / "console", "a") as console:
            # It must not outlive a test run that is killed. Linux shares the cores out by session,
            # so in ours it would split one share with whatever runs beside it.
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", tool("qemu-system-x86_64"), *flags,
                 *self._qemu_flags],
                stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                pass_fds=[each.fileno() for each in passed], start_new_session=True)
        stack.callback(self._qemu.wait)
        stack.callback(self._qemu.kill)
        for each in passed:
            each.close()
