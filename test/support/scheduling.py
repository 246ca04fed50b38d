"""The real scheduler over simulated nodes."""

import collections
import contextlib
import json
import subprocess

from support import binary, workloads
from support.cards import BLANK
from support.paths import tool
from support.simulated_node import SimulatedNode
from support.waiting import wait_for
from support.workloads import FUNCTIONS, REGION, af_resource


@contextlib.contextmanager
def running_component(plane, name, *flags):
    with open(plane.dir / f"{name}.log", "w") as log:
        process = subprocess.Popen(
            [tool(name), f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false",
             "--secure-port=0", *flags], stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def running_scheduler(plane):
    return running_component(plane, "kube-scheduler")


def add_schedulable_node(api, afu_ids, selector, mode="region"):
    node = SimulatedNode(api, afu_ids, mode)
    offered = collections.Counter(af_resource(each) if mode == "af" else REGION for each in afu_ids)
    room = {"cpu": "8", "memory": "8Gi", "pods": "100",
            **{name: str(count) for name, count in offered.items()}}
    api.patch("Node", node.name, {"status": {"capacity": room, "allocatable": room}},
              subresource="status")
    api.patch("Node", node.name, {"metadata": {"labels": selector}, "spec": {"taints": None}})
    return node


def count_warm_placements(plane, namespace, pod_count, folder):
    """Of pods among six nodes, one of them warm for each function, how many go to theirs.

    A controller must be running. The pods are translated as the webhook would.
    """
    api = plane.api
    selector = {"test": namespace}
    warm = {name: add_schedulable_node(api, [afu_id], selector)
            for name, afu_id in FUNCTIONS.items()}
    for _ in range(3):
        add_schedulable_node(api, [BLANK], selector)
    for name, node in warm.items():
        wait_for(lambda: workloads.warm_label(FUNCTIONS[name]) in node.labels())
    mappings = folder / "mappings.json"
    mappings.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [
        workloads.function_mapping(*function) for function in FUNCTIONS.items()]}))

    hits = 0
    with running_scheduler(plane):
        for number in range(pod_count):
            function = list(FUNCTIONS)[number % len(FUNCTIONS)]
            pod = workloads.pod(workloads.container("main", {function: 1}), nodeSelector=selector)
            mutated = binary.run("mutate", "-f", "-", "--mappings", mappings, "--warm-placement",
                                 "-o", "json", stdin=json.dumps(pod)).stdout
            name = api.create(json.loads(mutated), namespace)["metadata"]["name"]
            placed = wait_for(lambda: api.get("Pod", name, namespace)["spec"].get("nodeName"))
            hits += placed == warm[function].name
            api.delete("Pod", name, namespace, gracePeriodSeconds=0)
    return hits
