"""Measures the webhook, and prints the figures of docs/performance.md."""

import argparse
import contextlib
import http.client
import json
import os
import re
import shlex
import ssl
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from bench import workload
from bench.servers import (
    TOOLS, Server, cpu_ratio, interleave, load, median, memory_kib, poll_closely)
from support.admission import Webhook, make_certificate, write_mappings
from support.api import load_yaml
from support.commands import command
from support.control_plane import CRDS, ControlPlane
from support.paths import BINARY

PARTS = ["speed", "soak", "scale"]
SOAK_STEPS = 10
WRITERS = 8
KUBEFPGA = [BINARY, "webhook", "--listen", "127.0.0.1:{port}", "--health-listen", "127.0.0.1:0",
            "--tls-cert", "{cert}", "--tls-key", "{key}", "--mappings", "{mappings}",
            "--warm-placement", "--tuning"]


def parse_options():
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=9, help="interleaved rounds (9)")
    parser.add_argument("--seconds", type=float, default=0.25, help="of each run (0.25)")
    parser.add_argument("--soak", type=int, default=1000000, help="requests (1000000)")
    parser.add_argument(
        "--row", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"),
        help="a further webhook, which serves /pods on 127.0.0.1:{port} with {cert} and {key}; "
             "{mappings} is a YAML file")
    return parser.parse_args()


def progress(text):
    print(f"bench: {text}", file=sys.stderr)


def print_table(heading, rows):
    print()
    for row in (heading, ["-"] * len(heading), *rows):
        print("|" + "|".join(row) + "|", flush=True)


def mib(kib):
    return f"{kib / 1024:.1f}"


def describe_machine(api):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    library = command("pkg-config", "--modversion", "libmicrohttpd").stdout.strip()
    return (f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores, "
            f"load average {os.getloadavg()[0]:.1f} at the start; libmicrohttpd {library}; "
            f"kube-apiserver {api.request('GET', '/version')['gitVersion']}.")


def create_all(plane, objects):
    """Over kept-alive connections, since Api makes a handshake for each request."""
    user = load_yaml(plane.kubeconfig)[0]["users"][0]["user"]
    tls = ssl.create_default_context(cafile=plane.api.ca_file)
    tls.load_cert_chain(user["client-certificate"], user["client-key"])

    def create_share(share):
        connection = http.client.HTTPSConnection(urlsplit(plane.api.server).netloc, context=tls)
        for obj in objects[share::WRITERS]:
            path = plane.api.path(obj["kind"], None, obj["metadata"].get("namespace", "default"))
            connection.request("POST", path, json.dumps(obj), {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 201, answer
        connection.close()

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(create_share, range(WRITERS)))


class Benchmark:
    def __init__(self, options, folder):
        self.options = options
        self.folder = folder
        self.certificate = make_certificate(folder)
        self.few = write_mappings(folder / "few.yaml", workload.few_objects())
        self.bodies = {}

    def server(self, words, mappings=None):
        cert, key = self.certificate
        return Server(words, cert=cert, key=key, mappings=mappings or self.few)

    def speed(self):
        commands = {
            "floor": [TOOLS / "baseline", "floor"], "whole-body jansson": [
                TOOLS / "baseline", "jansson"]}
        for words in commands.values():
            words += ["127.0.0.1:{port}", "{cert}", "{key}", "{mappings}"]
        commands["kubefpga"] = KUBEFPGA
        commands.update((name, shlex.split(line)) for name, line in self.options.row)

        rows = []
        with contextlib.ExitStack() as stack:
            servers = {name: stack.enter_context(self.server(words))
                       for name, words in commands.items()}
            for size, body in self.bodies.items():
                progress(f"speed, {size} body")
                runs = interleave(servers, body, self.options.rounds, self.options.seconds)
                rows += [[
                    f"{body.stat().st_size / 1000:.1f} KB", name, f"{median(own, 'cpu_us'):,.1f}",
                    f"{cpu_ratio(own, runs['floor']):.2f}", f"{median(own, 'rate'):,.0f}",
                    f"{median(own, 'p50_us') / 1000:.2f}", f"{median(own, 'p99_us') / 1000:.2f}",
                    mib(memory_kib(servers[name].pid, "VmHWM")),
                ] for name, own in runs.items()]
        print_table(["Body", "Server", "CPU a request, µs", "Times the floor", "Requests a second",
                     "p50, ms", "p99, ms", "Peak RSS, MiB"], rows)

    def soak(self):
        progress(f"{self.options.soak:,} requests")
        step = self.options.soak // SOAK_STEPS
        with self.server(KUBEFPGA) as server:
            sizes = []
            for _ in range(SOAK_STEPS):
                load(server, self.bodies["small"], step)
                sizes.append(f"{memory_kib(server.pid):,}")
        shown = (1, SOAK_STEPS // 2, SOAK_STEPS)
        print_table(["Requests so far", *(f"{step * n:,}" for n in shown)],
                    [["RSS, KiB", *(sizes[n - 1] for n in shown)]])

    def start_in_cluster(self, plane):
        """Returns the seconds until it is ready, and its RSS in KiB at rest and at its peak."""
        start = time.monotonic()
        with Webhook(self.certificate, "--kubeconfig", plane.kubeconfig,
                     "--warm-placement") as webhook:
            poll_closely(webhook.ready)
            seconds, at_rest = time.monotonic() - start, memory_kib(webhook.pid)
            for body in self.bodies.values():
                load(webhook, body, 2000)
            return seconds, at_rest, memory_kib(webhook.pid, "VmHWM")

    def measure_starts(self, plane):
        create_all(plane, workload.few_objects())
        with_few = self.start_in_cluster(plane)

        progress(f"creating {workload.MANY:,} mappings")
        more = workload.more_mappings()
        create_all(plane, [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
                           for name in {each["metadata"]["namespace"] for each in more}])
        create_all(plane, more)
        return with_few, self.start_in_cluster(plane)

    def scale(self, starts):
        progress("few mappings against many")
        many = write_mappings(self.folder / "many.yaml",
                              workload.few_objects() + workload.more_mappings())
        with self.server(KUBEFPGA) as with_few, self.server(KUBEFPGA, many) as with_many:
            # More and shorter rounds, since the difference is smaller than the noise in one.
            runs = interleave({"few": with_few, "many": with_many}, self.bodies["small"],
                              5 * self.options.rounds, self.options.seconds / 4)
        ready, at_rest, peak = zip(*starts)
        each = (at_rest[1] - at_rest[0]) * 1024 / (workload.MANY - workload.FEW)
        print_table(
            ["", f"{workload.FEW} mappings",
             f"{workload.MANY:,} in {workload.NAMESPACES:,} namespaces", "Difference"],
            [["CPU a request, µs", *(f"{median(own, 'cpu_us'):.1f}" for own in runs.values()),
              f"{cpu_ratio(runs['many'], runs['few']) - 1:+.1%}"],
             ["Start to ready, s", *(f"{seconds:.2f}" for seconds in ready), ""],
             ["RSS at rest, MiB", *map(mib, at_rest), f"{each:,.0f} bytes a mapping"],
             ["Peak RSS under load, MiB", *map(mib, peak), ""]])

    def run(self):
        parts = self.options.parts
        progress("capturing bodies from an API server")
        with ControlPlane(crds=CRDS) as plane:
            print(describe_machine(plane.api))
            self.bodies = workload.capture_bodies(plane.api, self.certificate, self.folder)
            starts = self.measure_starts(plane) if "scale" in parts else None
        if "speed" in parts:
            self.speed()
        if "soak" in parts:
            self.soak()
        if starts:
            self.scale(starts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="kubefpga-bench-") as temporary:
        Benchmark(parse_options(), Path(temporary)).run()
