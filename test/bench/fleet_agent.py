"""How fast the agent reacts on a real kubelet."""

import time

from support.node_rig import running_node

KUBELET_RESTARTS = 20
VANISHINGS = 5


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
        measure_vanishing(rig, card)
        measure_registration(rig)
