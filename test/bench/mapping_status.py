"""What mappings' statuses cost in a large cluster. Every mapping counts every device."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench.fleet_scale import DEVICES, Connection, count_writes, cpu_seconds, memory_mib
from support import workloads
from support.binary import Daemon
from support.cards import INTERFACE, NLB3
from support.control_plane import CRDS, ControlPlane
from support.waiting import wait_for

DEVICE_COUNT = 4000
NAMESPACES = 100
MAPPINGS_PER_NAMESPACE = 100
REST_SECONDS = 10


def add_device(connection, number):
    connection.send("POST", DEVICES, {
        "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
        "metadata": {"name": f"d{number}"}, "spec": {"nodeName": f"node-{number // 4}"}})
    connection.send("PATCH", f"{DEVICES}/d{number}/status", {"status": {
        "interfaceId": INTERFACE, "mode": "region", "healthy": True}})


def add_mappings(connection, namespace):
    path = f"/apis/fpga.intel.com/v2/namespaces/{namespace}/acceleratorfunctions"
    for number in range(MAPPINGS_PER_NAMESPACE):
        connection.send("POST", path, workloads.function_mapping(f"f{number}", NLB3))


def main():
    with ControlPlane(crds=CRDS) as plane:
        api = plane.api
        connection = Connection(plane)
        namespaces = sorted(api.create_namespace() for _ in range(NAMESPACES))
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda number: add_device(connection, number), range(DEVICE_COUNT)))
            list(threads.map(lambda name: add_mappings(connection, name), namespaces))

        def has_status(name, namespace):
            return "status" in api.get("AcceleratorFunction", name, namespace)

        def change_temperatures():
            for number in range(DEVICE_COUNT // 4):
                connection.send("PATCH", f"{DEVICES}/d{number}/status",
                                {"status": {"temperatureCelsius": 60}})
            return DEVICE_COUNT // 4

        def add_mapping_behind_a_fault():
            connection.send("PATCH", f"{DEVICES}/d0/status", {"status": {"healthy": False}})
            api.create(workloads.function_mapping("new", NLB3), namespaces[-1])
            wait_for(lambda: has_status("new", namespaces[-1]))
            return 2

        def fill():
            wait_for(lambda: has_status("f99", namespaces[-1]), timeout=1200)

        def measure(title, action):
            """The action returns how many writes it has made itself."""
            began, cpu, writes = time.monotonic(), cpu_seconds(controller), count_writes(api)
            own_writes = action() or 0
            peak = memory_mib(controller, "VmHWM")
            print(f"|{title}|{time.monotonic() - began:.1f} s|{cpu_seconds(controller) - cpu:.2f} s"
                  f"|{count_writes(api) - writes - own_writes:.0f}|{peak:.0f} MiB|", flush=True)

        print("|Phase|Time|Controller CPU|Status writes|Peak RSS|\n|-|-|-|-|-|")
        with Daemon("controller", "--kubeconfig", plane.kubeconfig) as controller:
            measure("First statuses", fill)
            measure("At rest", lambda: time.sleep(REST_SECONDS))
            # The connections have idled for too long.
            connection = Connection(plane)
            measure("1,000 temperatures change", change_temperatures)
            measure("A card fails, until a new mapping has its status", add_mapping_behind_a_fault)


if __name__ == "__main__":
    main()
