"""A wall clock for daemons that moves only when the test says so. Their timers still run."""

import os

from support.binary import preloading

SHIM = """
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    struct stat file;

    if (clock != CLOCK_REALTIME)
        return syscall(SYS_clock_gettime, clock, now);
    if (stat(getenv("WALL_CLOCK_FILE"), &file) < 0)
        abort();
    *now = file.st_mtim;
    return 0;
}
"""


class WallClock:
    """Daemons that are started with `env` see `now`, in Unix seconds."""

    def __init__(self, folder, now):
        self._file = folder / "wall-clock"
        self._file.touch()
        self.env = {**preloading(folder / "wall-clock.so", SHIM), "WALL_CLOCK_FILE": self._file}
        self.now = int(now)
        self.advance(0)

    def advance(self, seconds):
        self.now += seconds
        os.utime(self._file, (self.now, self.now))
