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
    TOOLS, Server, cpu_ratio, interleave, load, median, memory_kib, poll_closely, post)
from support.admission import Webhook, make_certificate, write_mappings
from support.api import load_yaml
from support.commands import command
from support.control_plane import CRDS, ControlPlane
from support.paths import BINARY

PARTS = ["speed", "soak", "scale"]
SOAK_STEPS = 10
WRITERS = 8
FLOORS = ("floor", "same size")
SHORTEST_ANSWER = b'{"response":{"allowed":true}}'
KUBEFPGA = [BINARY, "webhook", "--listen", "127.0.0.1:{port}", "--health-listen", "127.0.0.1:0",
            "--tls-cert", "{cert}", "--tls-key", "{key}", "--mappings", "{mappings}",
            "--warm-placement", "--tuning"]


def parse_options(words):
    parser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=25, help="interleaved rounds (25)")
    parser.add_argument("--seconds", type=float, default=0.15, help="of each run (0.15)")
    parser.add_argument("--soak", type=int, default=1000000, help="requests (1000000)")
    parser.add_argument(
        "--row", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"),
        help="a further webhook, which serves /pods on 127.0.0.1:{port} with {cert} and {key}; "
             "{mappings} is a YAML file")
    return parser.parse_args(words)


def progress(text):
    print(f"bench: {text}", file=sys.stderr)


def print_table(heading, rows):
    print()
    for row in (heading, ["-"] * len(heading), *rows):
        print("|" + "|".join(row) + "|", flush=True)


def mib(kib):
    return f"{kib / 1024:.1f}"


def kilobytes(size):
    return f"{size / 1000:.1f} KB"


def baseline(kind):
    return [TOOLS / "baseline", kind, "127.0.0.1:{port}", "{cert}", "{key}"]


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
        self.with_function = write_mappings(folder / "function.yaml",
                                            workload.few_objects() + workload.function_objects())
        self.bodies = {}
        self.claim_bodies = {}

    def server(self, words, mappings=None):
        cert, key = self.certificate
        return Server(words, cert=cert, key=key, mappings=mappings or self.few)

    def floor(self, answer):
        path = self.folder / f"answer-{len(answer)}"
        path.write_bytes(answer)
        return self.server([*baseline("floor"), path])

    def compare(self, body, flags, others=None):
        """Returns the answer's size, and each server's runs and peak RSS by its name."""
        progress(f"speed, {body.stem} body {' '.join(flags)}")
        with contextlib.ExitStack() as stack:
            ours = stack.enter_context(self.server(KUBEFPGA + flags, self.with_function))
            answer = post(ours, self.certificate[0], body)
            servers = {"floor": self.floor(SHORTEST_ANSWER), "same size": self.floor(answer),
                       **{name: self.server(words) for name, words in (others or {}).items()}}
            servers = {name: stack.enter_context(server) for name, server in servers.items()}
            servers["kubefpga"] = ours
            runs = interleave(servers, body, self.options.rounds, self.options.seconds)
            return len(answer), runs, {
                name: memory_kib(server.pid, "VmHWM") for name, server in servers.items()}

    def speed(self):
        others = {"whole-body jansson": [*baseline("jansson"), "{mappings}"],
                  **{name: shlex.split(line) for name, line in self.options.row}}
        cases = [
            *(("A pod, by Intel's names", body, [], others) for body in self.bodies.values()),
            *(("A pod, as claims", body, ["--claims"], {}) for body in self.bodies.values()),
            ("A pod, by an FpgaFunction", workload.ask_for_function(self.bodies["small"]), [], {}),
            ("A pod's claim", self.claim_bodies["claim"], ["--claims"], {}),
            ("That claim's allocation", self.claim_bodies["allocation"], ["--claims"], {})]
        over_floors, beside_others = [], []
        for subject, body, flags, rivals in cases:
            answer_size, runs, peaks = self.compare(body, flags, rivals)
            size = kilobytes(body.stat().st_size)
            over_floors.append([
                subject, size, kilobytes(answer_size),
                *(f"{median(runs[name], 'cpu_us'):.1f}" for name in (*FLOORS, "kubefpga")),
                *(f"{cpu_ratio(runs['kubefpga'], runs[name]):.2f}" for name in FLOORS)])
            beside_others += [[
                size, name, f"{median(own, 'cpu_us'):,.1f}", f"{median(own, 'rate'):,.0f}",
                f"{median(own, 'p50_us') / 1000:.2f}", f"{median(own, 'p99_us') / 1000:.2f}",
                mib(peaks[name]),
            ] for name, own in runs.items() if rivals and name not in FLOORS]
        print_table(["Review of", "Body", "Answer", "Bare floor, µs", "Same-size floor, µs",
                     "kubefpga, µs", "Times the bare floor", "Times the same-size floor"],
                    over_floors)
        print_table(["Body", "Server", "CPU a request, µs", "Requests a second", "p50, ms",
                     "p99, ms", "Peak RSS, MiB"], beside_others)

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
                              2 * self.options.rounds, self.options.seconds / 2)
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
            with ControlPlane(crds=CRDS) as plane:
                self.claim_bodies = workload.capture_claim_bodies(
                    plane, self.certificate, self.folder)
            self.speed()
        if "soak" in parts:
            self.soak()
        if starts:
            self.scale(starts)


def bench(words):
    with tempfile.TemporaryDirectory(prefix="kubefpga-bench-") as temporary:
        Benchmark(parse_options(words), Path(temporary)).run()


if __name__ == "__main__":
    bench(sys.argv[1:])
