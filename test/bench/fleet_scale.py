"""What things cost as one simulated fleet grows. NODES and ROWS in the environment pick a part.

A row is a function that takes the fleet, and returns its cells by their titles.
"""

import os
import sys
import time

from bench import scale_controller, scale_verbs
from bench.simulated import Fleet

SIZES = "500 5000"
ROWS = {
    "start": scale_controller.start,
    "temperatures": scale_controller.temperatures,
    "grants": scale_controller.grants,
    "short-pool": scale_controller.short_pool,
    "fault": scale_controller.fault,
    "footprint": scale_controller.footprint,
    "devices": scale_verbs.devices,
    "explain": scale_verbs.explain,
}


def bench():
    sizes = sorted(map(int, (os.environ.get("NODES") or SIZES).split()))
    rows = {name: ROWS[name] for name in os.environ.get("ROWS", "").split() or ROWS}
    table = {}
    began = time.monotonic()

    def report(news):
        print(f"{time.monotonic() - began:4.0f} s: {news}", file=sys.stderr, flush=True)

    with Fleet() as fleet:
        for size in sizes:
            fleet.grow(size)
            report(f"{fleet.nodes} nodes")
            for name, row in rows.items():
                cells = row(fleet)
                report(f"{name}: {cells}")
                for title, cell in cells.items():
                    table.setdefault(title, []).append(cell)
    print("|Nodes|" + "".join(f"{size:,}|" for size in sizes) + "\n|-|" + "-|" * len(sizes))
    for title, cells in table.items():
        print(f"|{title}|{'|'.join(cells)}|")
