"""The controller's rows of fleet_scale.py."""

import statistics
import time

from bench import simulated
from bench.processes import cpu_seconds
from support import workloads
from support.binary import parse_metrics

REST_SECONDS = 10
# Counts that a fault outdates are written in batches, the first after 25 s.
FAULT_SECONDS = 60
TEMPERATURE_CHANGES = 50
CLAIMS = 200
# So that both sizes see the same rate, and a job's passes cannot hide behind one burst.
CHANGE_INTERVAL_SECONDS = 0.1
WRITES = "POST", "PUT", "PATCH", "APPLY", "DELETE"


def count_writes(controller):
    return sum(controller.metric("kubefpga_api_requests_total", method=verb) for verb in WRITES)


def last_nodes(fleet, count):
    """Pools take the first."""
    return range(max(fleet.nodes - count, 0), fleet.nodes)


def start(fleet):
    fleet.stop_controller()
    controller = fleet.controller()
    cpu, writes = cpu_seconds(controller), count_writes(controller)
    time.sleep(REST_SECONDS)
    return {"Controller's CPU from start to rest": f"{cpu:.1f} s",
            f"Writes in {REST_SECONDS} s at rest": f"{count_writes(controller) - writes:.0f}"}


def temperatures(fleet):
    controller = fleet.controller()
    before = cpu_seconds(controller)
    for change in range(TEMPERATURE_CHANGES):
        fleet.set_status(fleet.nodes - 1, 2, temperatureCelsius=51 + change)
        time.sleep(CHANGE_INTERVAL_SECONDS)
    fleet.wait_for_rest()
    return {f"CPU for {TEMPERATURE_CHANGES} temperature changes":
            f"{cpu_seconds(controller) - before:.3f} s"}


def grant_of(fleet, node):
    return fleet.api.get("FpgaDevice", simulated.device_name(node, 1))["spec"].get("grant")


def in_turns(nodes, change):
    """Returns how long each change took, in milliseconds."""
    times = []
    for node in nodes:
        began = time.monotonic()
        change(node)
        times.append((time.monotonic() - began) * 1000)
        time.sleep(max(began + CHANGE_INTERVAL_SECONDS - time.monotonic(), 0))
    return times


def grants(fleet):
    controller = fleet.controller()
    pods = {node: fleet.api.get("Pod", simulated.pod_name(node, 1), simulated.namespace_of(node))
            for node in last_nodes(fleet, CLAIMS)}

    def claim(node):
        fleet.set_status(node, 1, **simulated.holding(pods[node], 1))
        deadline = time.monotonic() + simulated.PATIENCE_SECONDS
        while not grant_of(fleet, node):
            assert time.monotonic() < deadline

    def load_and_end(node):
        fleet.set_status(node, 1, **simulated.loaded(simulated.WANTED_FUNCTION))
        fleet.set_status(node, 1, holder=None, claim=None,
                         **simulated.loaded(simulated.function_on(node, 1)))

    def measure(change):
        before = cpu_seconds(controller)
        times = in_turns(pods, change)
        fleet.wait_for_rest()
        return times, f"{(cpu_seconds(controller) - before) / len(pods) * 1000:.2f} ms"

    times, cpu = measure(claim)
    centiles = statistics.quantiles(times, n=100, method="inclusive")
    return {"CPU a grant": cpu,
            "From claim to grant, p50 and p99": f"{centiles[49]:.0f} and {centiles[98]:.0f} ms",
            "CPU for its load and its end": measure(load_and_end)[1]}


def short_pool(fleet):
    """Any device's change may help such a pool, so each sets off a pass."""
    fleet.controller()
    fleet.api.create(workloads.pool("short", simulated.afu_id(0), 1, nodeSelector={"no": "node"}))
    fleet.wait_for_rest()
    cpu = grants(fleet)["CPU a grant"]
    fleet.api.delete("FpgaPool", "short")
    fleet.wait_for_rest()
    return {"CPU a grant while a pool is short": cpu}


def fault(fleet):
    controller = fleet.controller()
    cpu, writes = cpu_seconds(controller), count_writes(controller)
    fleet.set_status(fleet.nodes - 1, 3, healthy=False)
    time.sleep(REST_SECONDS)
    at_once = count_writes(controller) - writes
    time.sleep(FAULT_SECONDS - REST_SECONDS)
    cells = {
        f"A card fails: writes at once, in {REST_SECONDS} s": f"{at_once:.0f}",
        "A card fails: writes in the first minute": f"{count_writes(controller) - writes:.0f}",
        "A card fails: CPU in the first minute": f"{cpu_seconds(controller) - cpu:.2f} s"}
    fleet.set_status(fleet.nodes - 1, 3, healthy=True)
    fleet.wait_for_rest()
    return cells


def count_watches(fleet):
    samples = parse_metrics(fleet.api.request("GET", "/metrics"))
    return {series: count for series, count in samples.items()
            if series.startswith("apiserver_longrunning_requests{") and 'verb="WATCH"' in series}


def footprint(fleet):
    """Ends the controller, whose watches are those that go with it."""
    peak = fleet.controller().peak_memory()
    watches = count_watches(fleet)
    fleet.stop_controller()
    time.sleep(2)
    left = count_watches(fleet)
    ended = [count - left.get(series, 0) for series, count in watches.items()]
    return {"Controller's peak RSS": f"{peak / 2**20:.0f} MiB",
            "Most watches of one resource": f"{max(ended):.0f}"}
