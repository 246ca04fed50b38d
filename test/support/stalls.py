"""Has a daemon's calls hang; test/shim/stall_shim.c says which."""

import contextlib

from support.binary import preloading
from support.paths import REPO
from support.waiting import wait_for


class Stalls:
    """Start the daemon with `env`."""

    def __init__(self, folder):
        self._folder = folder
        source = "#define _GNU_SOURCE\n" + (REPO / "test/shim/stall_shim.c").read_text()
        self.env = {**preloading(folder / "stall.so", source), "STALLS": folder}

    @contextlib.contextmanager
    def hanging(self, call, subject):
        (self._folder / "stalled").unlink(missing_ok=True)
        (self._folder / call).write_text(str(subject))
        try:
            yield
        finally:
            (self._folder / call).unlink()

    def wait_stalled(self):
        wait_for((self._folder / "stalled").exists, "a call to hang")
