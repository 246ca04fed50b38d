"""How soon after the API server's return a pod starts, with the chart on a real node."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from support import workloads
from support.cluster import CARD_COUNT, NODE, running_cluster
from support.commands import make
from support.rig import PRINT_FUNCTIONS, Rig
from support.waiting import wait_for

OUTAGE_SECONDS = 60
PATIENCE_SECONDS = 300


def seconds_until_run(rig, team, limits, script):
    began = time.monotonic()
    pod = wait_for(lambda: rig.run(team, workloads.container("main", limits, script)))
    wait_for(lambda: pod.container_status().get("state", {}).keys() & {"running", "terminated"},
             "the pod to start", PATIENCE_SECONDS)
    seconds = time.monotonic() - began
    return seconds, pod.result()


def measure(cluster, rig, team, function, pause_kubelet):
    """Returns the seconds for a pod with an FPGA and for one without, both made at the return."""
    if pause_kubelet:
        cluster.signal_daemon("kubelet", signal.SIGSTOP)
    cluster.stop_apiserver()
    time.sleep(OUTAGE_SECONDS)
    cluster.start_apiserver()
    if pause_kubelet:
        cluster.signal_daemon("kubelet", signal.SIGCONT)
    with ThreadPoolExecutor() as threads:
        plain = threads.submit(seconds_until_run, rig, team, {}, "true")
        seconds, output = seconds_until_run(rig, team, {function: 1}, PRINT_FUNCTIONS)
    assert output == [workloads.FUNCTIONS[function]]
    return seconds, plain.result()[0]


def bench():
    make("image")
    print("|Mode|Kubelet during the outage|A pod with an FPGA|One without|\n|-|-|-|-|")
    for mode in "dra", "region":
        with running_cluster(fresh=True) as cluster:
            cluster.deploy("--set", f"agent.mode={mode}")
            rig = Rig(cluster.api, NODE, cluster.cards, cluster.store)
            rig.fill_store()
            team = rig.make_team()
            seconds_until_run(rig, team, {"matrix": CARD_COUNT}, "true")
            for function, kubelet in ("nlb0", "Paused"), ("nlb3", "Running"):
                ours, plain = measure(cluster, rig, team, function, kubelet == "Paused")
                print(f"|`{mode}`|{kubelet}|{ours:.0f} s|{plain:.0f} s|", flush=True)
