"""What an agent costs at rest, on a real kubelet, with few Bitstreams and with many."""

import contextlib
import json
import time

from bench.processes import cpu_seconds
from support import bitstreams
from support.cards import INTERFACE, NLB3
from support.delivery import Build, Declaration, new_id
from support.dra_rig import DraRig, claiming_cluster
from support.file_server import FileServer
from support.node_rig import running_node
from support.waiting import wait_for

CARDS = 4
PODS = 2
BITSTREAMS = 1000
SECONDS = 40  # longer than the slowest of its regular looks at the store
CALM_SECONDS = 5
HEATING_SECONDS = 25


def size_kb(device):
    return len(json.dumps(device["status"], separators=",:")) / 1000


def wait_calm(rig):
    """Until neither the store nor an FpgaDevice has changed for a while."""
    def state():
        return ([path.stat().st_mtime_ns for path in rig.store.glob("**/")],
                [device["metadata"]["resourceVersion"] for device in rig.api.list("FpgaDevice")])

    before = None
    while before != (before := state()):
        time.sleep(CALM_SECONDS)


def written_while_heating(rig):
    """How many KB of statuses the agent writes while every card grows warmer all the time."""
    def versions():
        return {device["metadata"]["resourceVersion"]: size_kb(device)
                for device in rig.api.list("FpgaDevice")}

    before, seen = versions(), {}
    for second in range(HEATING_SECONDS):
        for card in rig.cards:
            card.set_temperature(50 + second)
        time.sleep(1)
        seen.update(versions())
    return sum(size for version, size in seen.items() if version not in before)


def measure(rig, mode, count):
    wait_calm(rig)
    before = cpu_seconds(rig.agent)
    time.sleep(SECONDS)
    millicores = (cpu_seconds(rig.agent) - before) / SECONDS * 1000
    sizes = sorted(map(size_kb, rig.api.list("FpgaDevice")), reverse=True)
    print(f"|`{mode}`|{count:,}|{millicores:.1f}|{', '.join(f'{size:.1f}' for size in sizes)}|"
          f"{written_while_heating(rig):.0f}|", flush=True)


def declare_many(rig, server):
    """Each is recorded as tried, so that no card is kept busy with trials."""
    for _ in range(BITSTREAMS):
        afu_id = new_id()
        build = Build(INTERFACE, afu_id, bitstreams.gbs(bitstreams.metadata(INTERFACE, afu_id)))
        declared = Declaration(rig.api, build, server.serve(f"/{build.sha256}", build.data))
        rig.api.patch("Bitstream", declared.name, {"status": {
            "rollout": {"sha256": build.sha256, "state": "Proven"}}}, subresource="status")


def count_ready(rig):
    return sum(each.get("status", {}).get("readyNodes", 0) for each in rig.api.list("Bitstream"))


def bench_mode(rig, mode):
    rig.start(CARDS)
    team = rig.make_team()
    for _ in range(PODS):
        rig.run_lasting(team, NLB3).wait_phase("Running")
    measure(rig, mode, 0)
    rig.agent.stop()
    with FileServer() as server:
        declare_many(rig, server)
        rig.start_agent()
        wait_for(lambda: time.sleep(2) or count_ready(rig) == BITSTREAMS, timeout=600)
    measure(rig, mode, BITSTREAMS)


def bench():
    print("|Mode|Bitstreams|Millicores at rest|Each FpgaDevice's status, KB|"
          f"KB written in {HEATING_SECONDS} s of rising temperatures|\n|-|-|-|-|-|")
    with running_node() as rig:
        bench_mode(rig, "region")
    with claiming_cluster() as cluster, cluster.network():
        (cluster.dir / "rig").mkdir()
        with contextlib.closing(DraRig(cluster, cluster.dir / "rig")) as rig:
            bench_mode(rig, "dra")
