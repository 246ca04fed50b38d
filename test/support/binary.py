"""Runs the binary under test, to completion or as a daemon."""

import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.commands import command
from support.paths import BINARY
from support.waiting import DEADLINE_SECONDS, wait_for

# The sanitizers' own default is 1, which a test of a failure would accept.
SANITIZER_STATUS = 86
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+:\d+: runtime error: ")


def environment(overrides=None):
    """Ours without any way to the developer's cluster. An override of None unsets a variable."""
    variables = {
        **os.environ,
        "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
        "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:print_stacktrace=1",
        "TSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
        "HOME": "/nonexistent",
        "KUBECONFIG": None,
        "KUBERNETES_SERVICE_HOST": None,
        **(overrides or {}),
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def preloading(library, source):
    """Builds `library`, and returns the variables that make a daemon load it."""
    command("cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-", stdin=source)
    return {"LD_PRELOAD": library,
            "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:verify_asan_link_order=0"}


def fail_on_sanitizer_report(status, stderr):
    __tracebackhide__ = True
    if status == SANITIZER_STATUS or SANITIZER_REPORT.search(stderr):
        pytest.fail(f"a sanitizer found a fault:\n{stderr}")


def run(*args, status=0, stdin="", env=None, cwd=None, timeout=DEADLINE_SECONDS):
    """Runs a verb and returns its CompletedProcess, with text output.

    The exit status must be `status`; None accepts any but a crash. `stdin` is text or bytes.
    """
    __tracebackhide__ = True
    result = subprocess.run(
        [BINARY, *map(str, args)], input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True, env=environment(env), cwd=cwd, timeout=timeout)
    result.stdout = result.stdout.decode(errors="surrogateescape")
    result.stderr = result.stderr.decode(errors="surrogateescape")
    fail_on_sanitizer_report(result.returncode, result.stderr)
    as_expected = result.returncode >= 0 if status is None else result.returncode == status
    assert as_expected, f"{args} ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def parse_metrics(text):
    """Prometheus' text format as {'name{label="value"}': number}."""
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if line and line[0] != "#")
    return {series: float(value) for series, value in samples}


class Daemon:
    """A running webhook, controller or agent. As a context manager it is stopped at the end."""

    # The `daemon_logs` fixture in conftest.py prints these, which pytest shows on failure.
    started = []

    def __init__(self, verb, *args, env=None):
        self.verb = verb
        self._stopped = False
        self._log = tempfile.NamedTemporaryFile("ab", prefix=f"kubefpga-{verb}-")
        self.process = subprocess.Popen(
            [BINARY, verb, "--health-listen", "127.0.0.1:0", "--log-format", "json",
             *map(str, args)],
            stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, env=environment(env))
        self.pid = self.process.pid
        Daemon.started.append(self)
        try:
            self.health_port = self.wait_log("serving health")["port"]
        except BaseException:
            self.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def log_text(self):
        with open(self._log.name, errors="replace") as log:
            return log.read()

    def logs(self, message=None, **fields):
        """The log's records, or those with this `msg` and these fields."""
        wanted = {**fields, "msg": message} if message else fields
        whole_lines = self.log_text().split("\n")[:-1]
        records = [json.loads(line) for line in whole_lines if line.startswith("{")]
        return [record for record in records if wanted.items() <= record.items()]

    def wait_log(self, message, **fields):
        """Waits for such a record, and returns the first."""
        def found():
            ended = self.process.poll() is not None
            records = self.logs(message, **fields)
            if ended and not records:
                self._fail_as_ended()
            return records

        return wait_for(found, f"the {self.verb} to log {message!r} {fields or ''}")[0]

    def get(self, path):
        """The health server's (status, text)."""
        if self.process.poll() is not None:
            self._fail_as_ended()
        connection = http.client.HTTPConnection("127.0.0.1", self.health_port, DEADLINE_SECONDS)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def ready(self):
        return self.get("/readyz")[0] == 200

    def wait_ready(self):
        def answers_ok():
            status, reason = self.get("/readyz")
            assert status == 200, reason
            return self

        return wait_for(answers_ok, f"the {self.verb} to be ready")

    def metrics(self):
        return parse_metrics(self.get("/metrics")[1])

    def metric(self, name, **labels):
        """The sum of the metric's series that have these labels; 0 when there is none."""
        pairs = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            value for series, value in self.metrics().items()
            if series.partition("{")[0] == name
            and all(f"{{{pair}" in series or f",{pair}" in series for pair in pairs))

    def peak_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def wait_exit(self, status=0):
        """Waits until it ends by itself, with this status."""
        __tracebackhide__ = True
        try:
            self.process.wait(DEADLINE_SECONDS)
        finally:
            self.kill()
        assert self.process.returncode == status, (
            f"the {self.verb} ended with {self.process.returncode}:\n{self.log_text()}")

    def stop(self):
        """Sends SIGTERM and expects status 0. Does nothing after stop, kill or wait_exit."""
        if not self._stopped:
            # In this order: SIGCONT during LeakSanitizer's check at exit would hang the process.
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGTERM)
            self.wait_exit()

    def kill(self):
        self._stopped = True
        self.process.kill()
        fail_on_sanitizer_report(self.process.wait(), self.log_text())

    def _fail_as_ended(self):
        pytest.fail(f"the {self.verb} ended with {self.process.returncode}:\n{self.log_text()}")
