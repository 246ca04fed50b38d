"""`make bench-fleet`: placement and start latency on a real kubelet, and the controller at scale.

Prints Markdown for docs/performance.md. Arguments choose among the PARTS below.
"""

import random
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import fleet_agent, fleet_scale, fleet_steering
from support import cards, workloads
from support.binary import Daemon
from support.control_plane import CRDS, ControlPlane
from support.node_rig import running_node
from support.scheduling import count_warm_placements

POD_COUNT = 100
CARD_COUNT = 4
FUNCTIONS = {f"function-{digit}": str(digit) * 32 for digit in range(1, 5)}
SCHEDULED_PODS = 30


def overheads_ms(agent):
    """Of each start, the agent's time less the card's."""
    card_time = {load["pod"]: load["microseconds"] for load in agent.logs("loaded bitstream")}
    return [(start["microseconds"] - card_time.get(start["pod"], 0)) / 1000
            for start in agent.logs("container may start")]


def run_pods(warm_placement):
    """Returns the number of loads, and the overheads."""
    with running_node() as rig:
        rig.agent_flags = [f"--warm-placement={str(warm_placement).lower()}"]
        team = rig.make_team([])
        for name, afu_id in FUNCTIONS.items():
            rig.api.create(workloads.function_mapping(name, afu_id), team)
            cards.store_bitstream(rig.store, afu_id)
        sequence = list(FUNCTIONS.values()) * (POD_COUNT // len(FUNCTIONS))
        random.Random(1).shuffle(sequence)
        rig.start(CARD_COUNT, load_time="100ms")
        for afu_id in sequence:
            pod = rig.run_once(team, afu_id, labels={"kubefpga.io/fpga": "true"})
            assert pod.result() == [afu_id]
        return rig.load_count(), overheads_ms(rig.agent)


def bench_kubelet():
    # Each run mostly waits for kubelet, so the two share the time, on a cluster each.
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(run_pods, [True, False]))
    print("| Warm placement | Loads for 100 pods | Start less load, p50 | p99 |\n|-|-|-|-|")
    for setting, (loads, overheads) in zip(["on", "off"], results):
        centiles = statistics.quantiles(overheads, n=100, method="inclusive")
        print(f"| {setting} | {loads} | {centiles[49]:.0f} ms | {centiles[98]:.0f} ms |")


def bench_scheduler():
    with ControlPlane(crds=CRDS) as plane, tempfile.TemporaryDirectory() as folder:
        with Daemon("controller", "--kubeconfig", plane.kubeconfig):
            namespace = plane.api.create_namespace()
            hits = count_warm_placements(plane, namespace, SCHEDULED_PODS, Path(folder))
    print(f"Among 6 nodes, {hits} of {SCHEDULED_PODS} pods went to the one that was warm for them.")


PARTS = {"kubelet": bench_kubelet, "agent": fleet_agent.bench, "scheduler": bench_scheduler,
         "steering": fleet_steering.bench, "scale": fleet_scale.bench}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print(flush=True)
