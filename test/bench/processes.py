"""What a running process has used."""

import time


def cpu_seconds(process):
    """Of all its threads. /proc counts only hundredths, so this reads the process's CPU clock."""
    return time.clock_gettime(~process.pid << 3 | 2)  # as clock_getcpuclockid() makes it on Linux
