"""What the operator's verbs cost: rows of fleet_scale.py, and `devices` as mappings grow."""

import contextlib
import subprocess
import sys

from bench import simulated
from support import claiming, operating, workloads
from support.binary import environment
from support.paths import BINARY
from support.reading import reads_of

RUNS = 3
DRA_NODES = 20
DEVICES_NODES = 1000
DEVICES_MAPPINGS = (1000, 10000)
# A child's peak memory includes that of the process which started it, so a small one does that.
LAUNCHER = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ,
                                          file_actions=quiet), 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def run_once(fleet, *args, status=0):
    """Its CPU seconds and its peak MiB."""
    printed = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, BINARY, *args], check=True, stdout=subprocess.PIPE,
        env=environment({"KUBECONFIG": fleet.plane.kubeconfig})).stdout.split()
    assert int(printed[0]) == status, f"{args} ended with {printed[0]}"
    return float(printed[1]), float(printed[2])


def cost(fleet, *args, **options):
    cpu, peak = sorted(run_once(fleet, *args, **options) for _ in range(RUNS))[RUNS // 2]
    return f"{cpu:.2f} s, {peak:.0f} MiB"


def devices(fleet):
    fleet.stop_controller()
    idle = simulated.device_name(fleet.nodes - 1, 3)
    return {"`devices`: CPU and peak RSS": cost(fleet, "devices"),
            # It fails for want of the daemons, once it has judged all else.
            "`check`": cost(fleet, "check", status=1),
            "`drain --dry-run` of a card": cost(fleet, "drain", "--dry-run", idle)}


def set_mode(fleet, mode, resource):
    for node in range(max(fleet.nodes - DRA_NODES, 0), fleet.nodes):
        for index in range(simulated.DEVICES_PER_NODE):
            fleet.set_status(node, index, mode=mode, resource=resource)


@contextlib.contextmanager
def pods_to_explain(fleet):
    """Some nodes are in mode dra meanwhile. Gives each pod's namespace and name by its title."""
    api, last = fleet.api, fleet.nodes - 1
    with contextlib.ExitStack() as stack:
        def create(obj, namespace=simulated.namespace_of(last)):
            name = api.create(obj, namespace)["metadata"]["name"]
            stack.callback(api.delete, obj["kind"], name, namespace, gracePeriodSeconds=0)
            return namespace, name

        def claiming_pod(name, **fields):
            create(claiming.resource_claim(claiming.request("f0"), name=name))
            container = {**workloads.container("main", {}),
                         "resources": {"claims": [{"name": "a"}]}}
            return create(workloads.pod(container, name=name, **fields,
                                        resourceClaims=[{"name": "a", "resourceClaimName": name}]))

        create(operating.workload("DaemonSet", "agent", labels=operating.labels_of("agent")))
        set_mode(fleet, "dra", claiming.DRIVER)
        stack.callback(set_mode, fleet, "region", workloads.REGION)
        container = workloads.admitted_container("main", simulated.afu_id(0))
        running = claiming_pod("running", nodeName=simulated.node_name(last))
        operating.set_container(api, api.get("Pod", running[1], running[0]), "Running", running={})
        yield {"on a node": (simulated.namespace_of(0), simulated.pod_name(0, 0)),
               "pending": create(workloads.pod(container, name="pending")),
               "on a node in mode `dra`": running,
               "pending in mode `dra`": claiming_pod("claiming")}


def explain(fleet):
    cells = {}
    fleet.stop_controller()
    with pods_to_explain(fleet) as pods:
        for title, (namespace, name) in pods.items():
            args = "explain", "-n", namespace, name
            operating.Report(fleet.plane.kubeconfig, *args).says("nodes", "ok")
            requests, size = reads_of(fleet.api, lambda: run_once(fleet, *args))
            cells[f"`explain` of a pod {title}"] = (
                f"{cost(fleet, *args)}, {requests} requests, {size / 1000:.0f} KB")
    return cells


def bench_devices():
    print(f"|Mappings, with {DEVICES_NODES * simulated.DEVICES_PER_NODE:,} devices"
          "|`devices`|`check`|`drain --dry-run`|\n|-|-|-|-|")
    with simulated.Fleet() as fleet:
        fleet.grow(DEVICES_NODES)
        for count in DEVICES_MAPPINGS:
            fleet.set_mapping_count(count)
            print(f"|{count:,}|{'|'.join(devices(fleet).values())}|", flush=True)
