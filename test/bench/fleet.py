"""`make bench-fleet`: placement and start latency on a real kubelet, and the controller at scale.

Prints Markdown for docs/performance.md. Arguments choose among the PARTS below.
"""

import sys
import tempfile
from pathlib import Path

from bench import (
    fleet_agent, fleet_claims, fleet_memory, fleet_outage, fleet_rest, fleet_scale, fleet_starts,
    fleet_steering, main, scale_verbs)
from support.binary import Daemon
from support.commands import make
from support.control_plane import CRDS, ControlPlane
from support.scheduling import count_warm_placements

SCHEDULED_PODS = 30


def bench_scheduler():
    with ControlPlane(crds=CRDS) as plane, tempfile.TemporaryDirectory() as folder:
        with Daemon("controller", "--kubeconfig", plane.kubeconfig):
            namespace = plane.api.create_namespace()
            hits = count_warm_placements(plane, namespace, SCHEDULED_PODS, Path(folder))
    print(f"Among 6 nodes, {hits} of {SCHEDULED_PODS} pods went to the one that was warm for them.")


def bench_admission():
    make("bench-tools")
    main.bench(["--parts", "speed"])


PARTS = {"kubelet": fleet_starts.bench, "agent": fleet_agent.bench, "memory": fleet_memory.bench,
         "scheduler": bench_scheduler, "steering": fleet_steering.bench, "rest": fleet_rest.bench,
         "devices": scale_verbs.bench_devices, "scale": fleet_scale.bench,
         "admission": bench_admission, "outage": fleet_outage.bench, "claims": fleet_claims.bench}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print(flush=True)
