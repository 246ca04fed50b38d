"""How fast the agent reacts on a real kubelet, and what a large load costs it."""

import time

from bench.fleet_scale import memory_mib
from support import cards
from support.cards import NLB0, NLB3
from support.node_rig import running_node

LARGE_FILE_BYTES = 50_000_000
KUBELET_RESTARTS = 20
VANISHINGS = 5


def measure_memory(rig):
    team = rig.make_team()
    assert rig.run_once(team, NLB3).result() == [NLB3]
    before = memory_mib(rig.agent, "VmRSS")
    cards.store_bitstream(rig.store, NLB0, size=LARGE_FILE_BYTES)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    peak, after = (memory_mib(rig.agent, field) for field in ("VmHWM", "VmRSS"))
    print(f"| RSS before, during and after the load of a {LARGE_FILE_BYTES / 2**20:.1f} MiB file "
          f"| {before:.1f}, {peak:.1f} and {after:.1f} MiB |")


def measure_vanishing(rig, card):
    def seconds(change, count):
        began = time.monotonic()
        change()
        rig.wait_allocatable(count)
        return time.monotonic() - began

    times = [seconds(*step) for step in [(card.vanish, 0), (card.come_back, 1)] * VANISHINGS]
    print(f"| From a card's vanishing or return to the Node's count, worst of {len(times)} "
          f"| {max(times):.1f} s |")


def measure_registration(rig):
    lags = sorted(rig.restart_kubelet() * 1000 for _ in range(KUBELET_RESTARTS))
    print(f"| From kubelet's new socket to being registered, median and worst of {len(lags)} "
          f"| {lags[len(lags) // 2]:.0f} and {lags[-1]:.0f} ms |")


def bench():
    print("| The agent | |\n|-|-|")
    with running_node() as rig:
        (card,) = rig.start()
        measure_memory(rig)
        measure_vanishing(rig, card)
        measure_registration(rig)
