"""Starts the servers under measurement, and puts load on them."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import statistics
import subprocess
import time
from pathlib import Path

from support.binary import environment
from support.commands import command
from support.paths import BINARY, REPO
from support.waiting import DEADLINE_SECONDS

TOOLS = BINARY.parent / "bench"
WARM_UP_REQUESTS = 320
# The image tunes malloc, which costs a request a little.
IMAGE_VARIABLES = dict(
    re.findall(r"--config\.env=(GLIBC_TUNABLES)=(\S+)", (REPO / "hack/image.sh").read_text()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def poll_closely(condition):
    """As wait_for(), but often enough to time a start with."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the server did not start"
        time.sleep(0.01)


def memory_kib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def load(server, body, requests):
    """{"cpu_us", "rate", "p50_us", "p99_us"} of one run."""
    result = command(TOOLS / "load", server.port, server.pid, body, requests, timeout=900)
    return json.loads(result.stdout)


def post(server, cert, body):
    """Returns the answer."""
    tls = ssl.create_default_context(cafile=cert)
    with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", server.port, context=tls)) as connection:
        connection.request("POST", "/pods", body.read_bytes(), {"Content-Type": "application/json"})
        return connection.getresponse().read()


class Server:
    """A context manager. In `words`, {port} and the names of `files` stand for their values."""

    def __init__(self, words, **files):
        self.port = free_port()
        for name, value in {"port": self.port, **files}.items():
            words = [str(word).replace(f"{{{name}}}", str(value)) for word in words]
        self._words = words

    def __enter__(self):
        self._process = subprocess.Popen(
            self._words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env=environment(IMAGE_VARIABLES))
        self.pid = self._process.pid
        try:
            poll_closely(self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, f"this has ended: {' '.join(self._words)}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def interleave(servers, body, rounds, seconds):
    """Gives each of the named servers a run of about `seconds` in each round. Returns the runs."""
    rates = {name: load(server, body, WARM_UP_REQUESTS)["rate"] for name, server in servers.items()}
    counts = {name: max(WARM_UP_REQUESTS, int(rate * seconds)) for name, rate in rates.items()}
    runs = {name: [] for name in servers}
    for number in range(rounds):
        for name in list(servers)[::-1 if number % 2 else 1]:
            runs[name].append(load(servers[name], body, counts[name]))
    return runs


def median(runs, figure):
    return statistics.median(run[figure] for run in runs)


def cpu_ratio(runs, reference_runs):
    """Taken within each round, so that a change in the machine's speed cancels out."""
    return statistics.median(
        run["cpu_us"] / reference["cpu_us"] for run, reference in zip(runs, reference_runs))
