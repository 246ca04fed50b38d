"""The controller against a real API server that holds many simulated nodes."""

import http.client
import json
import os
import queue
import re
import ssl
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from support import workloads
from support.binary import Daemon, parse_metrics
from support.cards import INTERFACE, NLB0, NLB3
from support.control_plane import CRDS, ControlPlane
from support.waiting import wait_for

SIZES = (100, 1000)
DEVICES_PER_NODE = 4
PODS_PER_NODE = 2
CLAIMS = 200
REST_SECONDS = 10
DEVICES = "/apis/kubefpga.io/v1alpha1/fpgadevices"
OUR_WRITES = re.compile(
    r'apiserver_request_total\{.*resource="(nodes|pods|fpga\w+|accelerator\w+|bitstreams)"'
    r'.*verb="(POST|PUT|PATCH|APPLY|DELETE)"')


class Connection(threading.local):
    """One for each thread, kept alive: a handshake would cost more than the request."""

    def __init__(self, plane):
        tls = ssl.create_default_context(cafile=plane.api.ca_file)
        tls.load_cert_chain(plane.dir / "pki/admin.crt", plane.dir / "pki/admin.key")
        self.http = http.client.HTTPSConnection(urlsplit(plane.api.server).netloc, context=tls)

    def send(self, method, path, body):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.http.request(method, path, json.dumps(body).encode(), {"Content-Type": kind})
        response = self.http.getresponse()
        answer = json.load(response)
        assert response.status < 300, answer
        return answer

    def watch(self, path):
        self.http.request("GET", path)
        for line in self.http.getresponse():
            yield json.loads(line)["object"]


def device_id(index):
    return f"0000:{index:02x}:00.0-0"


def device_path(node, index):
    return f"{DEVICES}/{node}-{device_id(index).replace(':', '-')}"


def holding(pod, index):
    metadata = pod["metadata"]
    holder = {"namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"]}
    claim = {**holder, "container": "main", "devices": [device_id(index)], "claimedAt": "now"}
    return {"holder": holder, "claim": claim}


def add_node(connection, namespace, number):
    """Its first pod runs and has its grant; the second, which is returned, has yet to claim."""
    node = f"node-{number}"
    labels = {f"example.com/feature-{label}": "true" for label in range(30)}
    connection.send("POST", "/api/v1/nodes", {"metadata": {"name": node, "labels": labels}})
    pod = workloads.pod(workloads.admitted_container("main", NLB0), nodeName=node,
                        labels={"kubefpga.io/fpga": "true"})
    pods = [connection.send("POST", f"/api/v1/namespaces/{namespace}/pods", pod)
            for _ in range(PODS_PER_NODE)]
    for index in range(DEVICES_PER_NODE):
        path = device_path(node, index)
        connection.send("POST", DEVICES, {
            "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
            "metadata": {"name": path.rpartition("/")[2]}, "spec": {"nodeName": node}})
        connection.send("PATCH", f"{path}/status", {"status": {
            "id": device_id(index), "interfaceId": INTERFACE, "afuId": NLB3 if index else NLB0,
            "mode": "region", "healthy": True, **({} if index else holding(pods[0], 0))}})
    return pods[1]


def count_writes(api):
    samples = parse_metrics(api.request("GET", "/metrics"))
    return sum(count for series, count in samples.items() if OUR_WRITES.match(series))


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(daemon, field):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def wait_for_rest(api):
    def at_rest():
        before = count_writes(api)
        time.sleep(2)
        return count_writes(api) == before

    wait_for(at_rest, timeout=600)


def time_grants(plane, connection, pods):
    """From sending each claim to seeing its grant on a watch, in milliseconds."""
    version = plane.api.request("GET", DEVICES, limit=1)["metadata"]["resourceVersion"]
    grants = queue.Queue()

    def watch():
        for device in connection.watch(f"{DEVICES}?watch=1&resourceVersion={version}"):
            grants.put((device["spec"].get("grant", {}).get("uid"), time.monotonic()))
            if device["spec"].get("grant", {}).get("uid") == pods[-1]["metadata"]["uid"]:
                return

    threading.Thread(target=watch, daemon=True).start()
    times = []
    for pod in pods:
        sent = time.monotonic()
        connection.send("PATCH", device_path(pod["spec"]["nodeName"], 1) + "/status",
                        {"status": holding(pod, 1)})
        uid = None
        while uid != pod["metadata"]["uid"]:
            uid, seen = grants.get(timeout=60)
        times.append((seen - sent) * 1000)
    return times


def measure(node_count):
    with ControlPlane(crds=CRDS) as plane:
        api = plane.api
        namespace = api.create_namespace()
        workloads.map_functions(api, namespace)
        api.create(workloads.pool("warm", NLB3, node_count // 10))
        connection = Connection(plane)
        with ThreadPoolExecutor(4) as threads:
            pods = list(threads.map(partial(add_node, connection, namespace), range(node_count)))

        with Daemon("controller", "--kubeconfig", plane.kubeconfig) as controller:
            controller.wait_ready()
            wait_for_rest(api)
            start_cpu, writes = cpu_seconds(controller), count_writes(api)
            time.sleep(REST_SECONDS)
            writes_at_rest = count_writes(api) - writes
            times = time_grants(plane, connection, pods[:CLAIMS])
            claim_cpu = (cpu_seconds(controller) - start_cpu) / len(times) * 1000
            centiles = statistics.quantiles(times, n=100, method="inclusive")
            peak = memory_mib(controller, "VmHWM")
            return [f"{node_count}", f"{peak:.0f} MiB", f"{start_cpu:.1f} s",
                    f"{writes_at_rest:.0f}", f"{centiles[49]:.0f} ms", f"{centiles[98]:.0f} ms",
                    f"{claim_cpu:.1f} ms"]


def bench():
    print("| Nodes | Peak RSS | CPU to first rest | Writes at rest | Grant p50 | Grant p99 "
          "| CPU a grant |\n|-|-|-|-|-|-|-|")
    for node_count in SIZES:
        print("|", " | ".join(measure(node_count)), "|", flush=True)
