"""Real Alveo cards as sysfs shows them, and test/shim/xocl_shim.c in their driver's place."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from support import binary, cards, pci
from support.alveos import U55C, U55C_SHELL
from support.commands import command
from support.paths import REPO
from support.sysfs import write
from support.waiting import DEADLINE_SECONDS, wait_for

OLD_DRIVER, NEW_DRIVER = "2.13.466,f5505e40", "2.16.204,fa4c0045"


class XoclCard:
    """Its management function, and as a rule its user function."""

    def __init__(self, root, bus=0x81, version=NEW_DRIVER, driven=True, user=True, node=128):
        self.root = root
        self.id, self.address = f"0000:{bus:02x}:00.1-0", f"0000:{bus:02x}:00.1"
        self.node = root / f"dev/dri/renderD{node}"
        self.management = self._add_function(f"0000:{bus:02x}:00.0", "0x505c")
        self.function = self._add_function(self.address, "0x505d") if user else None
        if driven:
            write(root / "sys/module/xocl/version", version)
            self._drive(bus)

    def _add_function(self, address, device):
        return pci.add_function(self.root, f"pci0000:80/0000:80:01.0/{address}", vendor="0x10ee",
                                device=device, numa_node=1, **{"class": "0x120000"})

    def _drive(self, bus):
        for name, value in {"mgmt_pf": "", "ready": 1, "mfg": 0, "instance": bus << 8}.items():
            write(self.management / name, value)
        write(self.root / f"dev/xclmgmt{bus << 8}", "")
        write(self.node, "")
        self.bind(self.management, "xclmgmt")
        self.bind(self.function, "xocl")
        for name in ("kds_custat_raw", "kds_scustat_raw"):
            (self.function / name).touch()
        self.set({
            "user_pf": "", "ready": "0x1", "dev_offline": 0, "device_bad_state": 0, "nodma": 0,
            "xclbinuuid": "00000000-0000-0000-0000-000000000000", "interface_uuids": U55C,
            "kdsstat": "outstanding execs:\t0\ntotal execs:\t\t0\ncontexts:\t\t0\nclient pid:",
            "kds_numcdmas": 0, "link_width": 16, "link_width_max": 16,
            f"drm/{self.node.name}/dev": "226:128", "rom.u.7/VBNV": U55C_SHELL,
            "rom.u.7/timestamp": 0, "xmc.u.9/serial_num": "XFL1ABCD", "xmc.u.9/xmc_fpga_temp": 52,
            "xmc.u.9/xmc_power": 17500000, "firewall.u.3/detected_status": 0})

    def bind(self, function, driver):
        folder = self.root / "sys/bus/pci/drivers" / driver
        folder.mkdir(parents=True, exist_ok=True)
        for link, target in ((function / "driver", folder), (folder / function.name, function)):
            link.symlink_to(os.path.relpath(target, link.parent))

    def set(self, attributes):
        """None removes one."""
        for name, value in attributes.items():
            if value is None:
                (self.function / name).unlink()
            else:
                write(self.function / name, value)

    def go_offline(self):
        """As in the middle of a reset, when the driver has taken its files away."""
        for path in self.function.iterdir():
            if ".u." in path.name:
                shutil.rmtree(path)
        self.set(dict.fromkeys(("dev_offline", "ready", "xclbinuuid", "interface_uuids")))

    @contextlib.contextmanager
    def coming_back(self):
        """Ends a reset once its caller has closed the card, which the driver waits for."""
        def bring_back():
            wait_for(lambda: (self.function / "dev_offline").read_text() == "1\n"
                     and self.calls[-1] == ["close"])
            self.set({"xclbinuuid": "", "device_bad_state": 0, "dev_offline": 0})

        with ThreadPoolExecutor() as pool:
            driver = pool.submit(bring_back)
            yield
            driver.result()

    def scan(self):
        [row] = [row for row in cards.scan(self.root) if row["id"] == self.id]
        return row

    @property
    def calls(self):
        """The words of each call that the shim has logged."""
        return [line.split() for line in (self.root / "calls").read_text().splitlines()]


class XoclShim:
    def __init__(self, folder):
        self._library, self._program = folder / "xocl_shim.so", folder / "xrt_program"
        flags = "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"
        command("cc", "-shared", "-fPIC", *flags, "-o", self._library,
                REPO / "test/shim/xocl_shim.c", "-ldl")
        command("cc", *flags, "-o", self._program,
                REPO / "test/shim/xrt_program.c", "-lxrt_core", "-lxrt_coreutil")

    def environment(self, card, **orders):
        """It begins a new log."""
        (card.root / "calls").write_text("")
        return {"LD_PRELOAD": self._library, "SHIM_ROOT": card.root, "SHIM_FUNCTION": card.function,
                "ASAN_OPTIONS": f"exitcode={binary.SANITIZER_STATUS}:verify_asan_link_order=0",
                **{f"SHIM_{name.upper()}": value for name, value in orders.items()}}

    def run(self, card, verb, *args, status=0, **orders):
        return binary.run(verb, "--root", card.root, "--state-dir", card.root / "none", "--device",
                          card.id, *args, status=status, env=self.environment(card, **orders))

    def run_libxrt(self, card, *args):
        """In a mount namespace where the tree is the machine's /sys and /dev."""
        script = 'mount --bind "$0/sys" /sys && mount --bind "$0/dev" /dev && exec env "$@"'
        variables = [f"{name}={value}" for name, value in self.environment(card).items()]
        command("unshare", "--map-root-user", "--mount", "sh", "-c", script, card.root, *variables,
                self._program, *args, timeout=DEADLINE_SECONDS)
