"""What the affinity that admission adds costs the real scheduler."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.processes import cpu_seconds
from support import binary, workloads
from support.cards import NLB0
from support.control_plane import ControlPlane
from support.scheduling import running_scheduler
from support.waiting import wait_for

NODES = 1000
RUNNING_PER_NODE = 2
NEW_PODS = 300
ROOM = {"cpu": "8", "memory": "8Gi", "pods": "100", workloads.REGION: "4"}


def admitted_pod(namespace):
    with tempfile.TemporaryDirectory() as folder:
        mappings = Path(folder) / "mappings.json"
        mappings.write_text(json.dumps(workloads.function_mapping("nlb0", NLB0)))
        pod = workloads.pod(workloads.container("main", {"nlb0": 1}))
        return json.loads(binary.run("mutate", "-f", "-", "--mappings", mappings, "-n", namespace,
                                     "-o", "json", stdin=json.dumps(pod)).stdout)


def add_node(api, name, namespace, pod):
    api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
                "status": {"capacity": ROOM, "allocatable": ROOM}})
    api.patch("Node", name, {"spec": {"taints": None}})
    for _ in range(RUNNING_PER_NODE):
        api.create({**pod, "spec": {**pod["spec"], "nodeName": name}}, namespace)


def milliseconds_a_pod(api, scheduler, namespace, pod, count):
    before = cpu_seconds(scheduler)
    for _ in range(count):
        api.create(pod, namespace)
    wait_for(lambda: not api.list("Pod", namespace, fieldSelector="spec.nodeName="))
    return (cpu_seconds(scheduler) - before) / count * 1000


def measure(steered):
    """For a pod without an FPGA, and for one with."""
    with ControlPlane() as plane:
        api = plane.api
        namespace = api.create_namespace()
        plain, asking = workloads.pod(workloads.container("main", {})), admitted_pod(namespace)
        if not steered:
            del asking["spec"]["affinity"]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda number: add_node(api, f"node{number}", namespace, asking),
                             range(NODES)))
        with running_scheduler(plane) as scheduler:
            milliseconds_a_pod(api, scheduler, namespace, plain, 10)  # while it fills its caches
            return [milliseconds_a_pod(api, scheduler, namespace, pod, NEW_PODS)
                    for pod in (plain, asking)]


def bench():
    print("|The scheduler's CPU|A pod without an FPGA|With one|\n|-|-|-|")
    for name, steered in ("Without our affinity", False), ("With it", True):
        plain, asking = measure(steered)
        print(f"|{name}|{plain:.1f} ms|{asking:.1f} ms|")
