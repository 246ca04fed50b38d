"""`make soak`: pods of two teams on three nodes, while daemons die and links are cut at random.

A process that is killed shows no leak. So after the first tenth of the pods the first node's agent,
webhook and controller are left alive and measured, and that controller leads.
"""

import argparse
import collections
import random
import statistics
import sys
import time

from soak.faults import COMPONENTS, Faults, find_daemon, footprint
from support import cards, workloads
from support.alveos import U55C, add_alveo
from support.api import ApiError
from support.claiming import asking, fpga_function
from support.cluster import NODE_IP, SYSTEM_NAMESPACE, running_cluster
from support.delivery import Build, Declaration, new_id
from support.file_server import FileServer
from support.multinode import NOTICE_SOONER, RECOVERY_SECONDS, VALUES
from support.rig import Rig
from support.waiting import wait_for

# Each function's builds, best first. Every node has two Intel cards, and in mode dra an Alveo.
FUNCTIONS = {
    "either": [U55C, cards.INTERFACE],
    "other": [cards.INTERFACE, U55C],
    "intel": [cards.INTERFACE],
    "alveo": [U55C],
}
IN_FLIGHT = 10  # one more than there are cards
FAULT_CHANCE = 0.1
EARLY_FAULT_CHANCE = 0.3
# Between the lows of the first and the last quarter, since jobs and requests come and go. A heap
# takes some minutes to settle, and the API client keeps up to eight idle connections.
ALLOWED_GROWTH = {"kib": 1024, "threads": 1, "descriptors": 8}


def declare_functions(api, files, teams, mode):
    """Returns the AFU IDs that each resource name may give a pod."""
    allowed = {}
    for name, interfaces in FUNCTIONS.items():
        builds = [Build(each, new_id(), **({"format": "xclbin"} if each == U55C else {}))
                  for each in interfaces if mode == "dra" or each == cards.INTERFACE]
        names = [Declaration(api, build, files.serve(f"/{build.sha256}", build.data)).name
                 for build in builds]
        for team in teams:
            if mode == "dra":
                api.create(fpga_function(name, *names), team)
                allowed[name] = [build.afu_id for build in builds]
            elif builds:
                api.create(workloads.function_mapping(name, builds[0].afu_id), team)
                allowed[workloads.PREFIX + name] = [builds[0].afu_id]
    return allowed


def checking_container(name, resource, count, afu_ids):
    """Fails unless its ports hold that function, at its start and again before its end."""
    matches = f"grep -cxE '{'|'.join(afu_ids)}'"
    check = f'[ "$(cat /run/kubefpga/ports/*/afu_id | {matches})" = {count} ]'
    return asking(name, {resource: count}, script=f"{check} && sleep 0.3 && {check}")


def draw_container(chance, allowed):
    resource = chance.choice(sorted(allowed))
    count = 1 if resource == "alveo" else chance.choice([1, 1, 1, 2])
    return checking_container("main", resource, count, allowed[resource])


def was_cut_short(status):
    """Kubelet was killed while it started the container, which fails any pod."""
    ends = [each["state"].get("terminated", {}) for each in status.get("containerStatuses", [])]
    return any(end.get("reason") == "StartError" and "context canceled" in end.get("message", "")
               for end in ends)


class Stream:
    def __init__(self, cluster, faults):
        self.api = cluster.api
        self.rig = Rig(cluster.api, None, None, None)
        self.faults = faults
        self.pending = {}
        self.counts = collections.Counter()

    def submit(self, team, container):
        def create():
            self.faults.mend_due_links()
            try:
                return self.rig.run(team, container, labels={"soak": "pod"})
            except ApiError as error:
                # A Service goes on sending to a replica for a while after it is lost.
                if "failed calling webhook" not in error.message:
                    raise RuntimeError(error.message) from error
                self.counts["creations repeated"] += 1

        pod = wait_for(create, "a webhook to answer", RECOVERY_SECONDS)
        self.pending[pod.uid] = (pod, container)

    def collect(self):
        self.faults.mend_due_links()
        for shown in self.api.list("Pod", labelSelector="soak"):
            status = shown["status"]
            if status["phase"] not in ("Succeeded", "Failed"):
                continue
            pod, container = self.pending.pop(shown["metadata"]["uid"], (None, None))
            if not pod:
                continue
            if status["phase"] == "Succeeded":
                self.counts["succeeded"] += 1
            # While a device plugin is away kubelet turns pods away, and a Job would make another.
            elif status.get("reason", "").startswith(("UnexpectedAdmission", "OutOf")):
                self.counts["turned away"] += 1
                self.submit(pod.namespace, container)
            elif was_cut_short(status):
                self.counts["starts that died with kubelet"] += 1
                self.submit(pod.namespace, container)
            else:
                self.counts["failed"] += 1
                print(f"{pod.name} failed on {shown['spec']['nodeName']}: {status}", flush=True)
            pod.delete()

    def wait_fewer_than(self, count):
        wait_for(lambda: self.collect() or len(self.pending) < count, "pods to end",
                 2 * RECOVERY_SECONDS)


def hand_lease_to_first_node(cluster, faults):
    def leads():
        faults.mend_due_links()
        lease = cluster.api.get("Lease", "kubefpga-controller", SYSTEM_NAMESPACE)
        holder = lease["spec"].get("holderIdentity", "").partition("_")[0]
        pods = {node: find_daemon(cluster, node, "controller")[0] for node in faults.nodes[:2]}
        leader = next((node for node, pod in pods.items()
                       if pod and pod["metadata"]["name"] == holder), None)
        if leader not in (None, cluster):
            faults.kill(leader, "controller")
        return leader is cluster

    wait_for(leads, "a leader on the first node", RECOVERY_SECONDS)


def running_pid(cluster, component):
    return wait_for(lambda: find_daemon(cluster, cluster, component)[1], timeout=RECOVERY_SECONDS)


def churn(cluster, stream, draw_pod, options):
    """Returns each measured daemon's footprints."""
    faults, chance = stream.faults, stream.faults.chance
    samples = {component: [] for component in COMPONENTS}
    # Before the first sample, so that what is measured has done some work by then.
    spared_from, measured_from = options.pods * 7 // 100, options.pods // 10
    pids = {}

    for number in range(options.pods):
        stream.wait_fewer_than(IN_FLIGHT)
        stream.submit(*draw_pod())
        if number == spared_from:
            hand_lease_to_first_node(cluster, faults)
        if chance.random() < (FAULT_CHANCE if number >= spared_from else EARLY_FAULT_CHANCE):
            faults.strike(spare_first=number >= spared_from)
        if number == measured_from:
            pids = {component: running_pid(cluster, component) for component in COMPONENTS}
        for component, pid in pids.items():
            samples[component].append(footprint(cluster, pid))
        if pids and number % 100 == 0:
            sizes = [f"{name} {series[-1].kib:,}" for name, series in samples.items()]
            print(f"{number} pods made; RSS in KiB: {', '.join(sizes)}", flush=True)
    stream.wait_fewer_than(1)
    return samples


def wait_all_freed(stream):
    wait_for(stream.faults.mend_due_links, timeout=RECOVERY_SECONDS)
    wait_for(lambda: not stream.api.list("ResourceClaim"), timeout=RECOVERY_SECONDS)
    stream.rig.wait_released()
    for node in stream.faults.nodes:
        wait_for(lambda: not list(node.run_dir.glob("cdi/*")), f"{node.name}'s CDI files to go")


def report_footprints(samples):
    """Returns what has grown."""
    grown = []
    print("\n|Daemon|RSS, KiB|Threads|Descriptors|Peak RSS, KiB|\n|-|-|-|-|-|")
    for component, series in samples.items():
        quarter = len(series) // 4
        cells = []
        for field, allowance in ALLOWED_GROWTH.items():
            first, last = (
                statistics.quantiles([getattr(each, field) for each in part], method="inclusive")[0]
                for part in (series[:quarter], series[-quarter:]))
            cells.append(f"{first:,.0f} → {last:,.0f}")
            if last - first > allowance:
                grown.append(f"the {component}'s {field} grew")
        print(f"|{component}|{'|'.join(cells)}|{series[-1].peak_kib:,}|")
    return grown


def soak(cluster, files, options):
    """Returns what was wrong."""
    chance = random.Random(options.seed)
    nodes = [cluster, cluster.add_node("node2"), cluster.add_node("node3")]
    for node in nodes if options.mode == "dra" else []:
        add_alveo(node.cards, load_time="200ms", index=2)
    cluster.deploy("--values", VALUES, f"--set=agent.mode={options.mode}")
    teams = [cluster.create_namespace(), cluster.create_namespace()]
    allowed = declare_functions(cluster.api, files, teams, options.mode)
    stream = Stream(cluster, Faults(cluster, nodes, chance))
    began = time.monotonic()

    samples = churn(cluster, stream,
                    lambda: (chance.choice(teams), draw_container(chance, allowed)), options)
    wait_all_freed(stream)

    loads = sum(len(card.loads) for node in nodes for card in cards.find_cards(node.cards))
    print(f"Mode {options.mode}, seed {options.seed}: {time.monotonic() - began:.0f} s, "
          f"{loads} loads, every claim freed\nPods: {dict(stream.counts)}\n"
          f"Faults: {dict(stream.faults.counts)}")
    forbidden = ["failed", "turned away"] if options.mode == "dra" else ["failed"]
    return report_footprints(samples) + [
        f"{stream.counts[fate]} pods {fate}" for fate in forbidden if stream.counts[fate]]


def main():
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--pods", type=int, required=True)
    parser.add_argument("--mode", choices=["dra", "region"], required=True)
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    if options.pods < 20:
        parser.error("it takes at least 20 pods")

    with running_cluster(env={"CONTROLLER_MANAGER_FLAGS": NOTICE_SOONER}) as cluster:
        with cluster.network():
            files = FileServer(listen=NODE_IP)
        with files:
            try:
                problems = soak(cluster, files, options)
            except (AssertionError, RuntimeError, OSError):
                print(cluster.describe())
                raise
    sys.exit("; ".join(problems) or None)


if __name__ == "__main__":
    main()
