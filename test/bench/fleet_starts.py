"""How many loads 100 pods cause on a real kubelet, and what we add to each start."""

import contextlib
import random
import statistics
from concurrent.futures import ThreadPoolExecutor

from support import cards, workloads
from support.claiming import asking, fpga_function
from support.delivery import Build, Declaration
from support.dra_rig import DraRig, claiming_cluster
from support.file_server import FileServer
from support.node_rig import running_node
from support.rig import PRINT_FUNCTIONS

POD_COUNT = 100
CARD_COUNT = 4
FUNCTIONS = {f"function-{digit}": str(digit) * 32 for digit in range(1, 5)}


def overheads_ms(agent):
    """Of each start, the agent's time less the card's."""
    card_time = {load.get("pod"): load["microseconds"] for load in agent.logs("loaded bitstream")}
    return [(start["microseconds"] - card_time.get(start["pod"], 0)) / 1000
            for start in agent.logs("container may start")]


def run_pods(rig, run):
    """Returns the number of loads, and the overheads. `run` makes a pod of a function's name."""
    sequence = list(FUNCTIONS) * (POD_COUNT // len(FUNCTIONS))
    random.Random(1).shuffle(sequence)
    for name in sequence:
        assert run(name).result() == [FUNCTIONS[name]]
    return rig.load_count(), overheads_ms(rig.agent)


def with_device_plugin(warm_placement):
    with running_node() as rig:
        rig.agent_flags = [f"--warm-placement={str(warm_placement).lower()}"]
        team = rig.make_team([])
        for name, afu_id in FUNCTIONS.items():
            rig.api.create(workloads.function_mapping(name, afu_id), team)
            cards.store_bitstream(rig.store, afu_id)
        rig.start(CARD_COUNT, load_time="100ms")
        labels = {"kubefpga.io/fpga": "true"}
        return run_pods(rig, lambda name: rig.run_once(team, FUNCTIONS[name], labels=labels))


def with_claims():
    """The loads include those by which each new Bitstream is tried."""
    with claiming_cluster() as cluster, cluster.network(), FileServer() as server, \
            contextlib.closing(DraRig(cluster, cluster.dir)) as rig:
        team = rig.make_team([])
        rig.start(CARD_COUNT, load_time="100ms")
        for name, afu_id in FUNCTIONS.items():
            build = Build(cards.INTERFACE, afu_id)
            declaration = Declaration(rig.api, build, server.serve(f"/{name}", build.data), name)
            rig.api.create(fpga_function(name, name), team)
            declaration.wait()
        return run_pods(
            rig, lambda name: rig.run(team, asking("main", {name: 1}, script=PRINT_FUNCTIONS)))


def bench():
    # A run mostly waits for kubelet, so two can share the time. A third would crowd two cores.
    rows = {"`dra` | on": with_claims()}
    with ThreadPoolExecutor() as threads:
        rows.update(zip(["`region` | on", "`region` | off"],
                        threads.map(with_device_plugin, [True, False])))
    print("| Mode | Warm placement | Loads for 100 pods | Start less load, p50 | p99 |")
    print("|-|-|-|-|-|")
    for row, (loads, overheads) in rows.items():
        centiles = statistics.quantiles(overheads, n=100, method="inclusive")
        print(f"| {row} | {loads} | {centiles[49]:.0f} ms | {centiles[98]:.0f} ms |")
