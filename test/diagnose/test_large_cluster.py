"""`explain` reads a few nodes of a large cluster, and claims no more than they show."""

import pytest

from support import operating, workloads
from support.admission import af_name
from support.cards import INTERFACE, NLB0, NLB3
from support.operating import (
    RESERVED, add_device, condition, daemon_pod, labels_of, set_container, set_device, set_status,
    workload)
from support.reading import reads_of
from support.waiting import wait_for
from support.workloads import admitted_container, container, function_mapping

BUSY = {"holder": {"namespace": "others", "pod": "hog", "uid": "1"}}
FULL = "0/150 nodes are available: 150 Insufficient " + workloads.REGION
RARE_INTERFACE = "1" * 32


def add_nodes(api, numbers, **status):
    """With a card each, if there is a status for it."""
    for number in numbers:
        operating.add_node(api, f"n{number:03}", {"name": f"n{number:03}", "zone": "z"})
        if status:
            add_device(api, f"n{number:03}", 1, **status)


def device_of(number):
    return f"n{number:03}-0000-01-00.0-0"


@pytest.fixture
def report(api, report):
    """A sample comes from the API server's cache, which is first given time to catch up."""
    def versions(kind, **query):
        return {each["metadata"]["resourceVersion"] for each in api.list(kind, **query)}

    def caught_up(*args, **options):
        for kind in ("FpgaDevice", "Pod"):
            current = versions(kind)
            wait_for(lambda: versions(kind, resourceVersion="0") == current)
        return report(*args, **options)

    return caught_up


@pytest.fixture
def pending(api, placed):
    def create(name, **fields):
        pod = placed(name, node=None, **fields)
        set_status(api, pod, conditions=[condition("PodScheduled", False, "Unschedulable", FULL)])
        return name

    return create


def test_it_reads_no_more_as_the_cluster_grows_and_still_finds_the_one_free_card(
        api, namespace, report, run, placed, pending, member):
    def reads():
        report("explain", "late")
        return [reads_of(api, lambda: run("explain", "-n", namespace, pod, status=None))
                for pod in ("settled", "late")]

    def agrees(pod):
        """With what every node shows."""
        found, whole = report("explain", pod), report("explain", pod, "--every-node")
        for status in ("failed", "warning"):
            assert found.steps(status) == whole.steps(status), f"{found}\n{whole}"
        assert "likeliest" not in str(whole)
        return found

    add_nodes(api, range(70), **BUSY)
    add_nodes(api, range(70, 101))
    set_container(api, placed("settled", node="n001"), "Running", running={})
    pending("late")
    before = reads()
    add_nodes(api, range(101, 150), **BUSY)
    for (requests, size), (requests_before, size_before) in zip(reads(), before):
        # Versions and counts have gained digits.
        assert 0 < requests == requests_before and size < size_before + 100

    # That no card is free is the API server's word for all of them.
    found = agrees("late")
    found.says("nodes", "ok", "only the 4 likeliest nodes were read")
    found.fails_at("devices", "no node has more than 0 free", "others/hog")
    found = report("explain", "late", kubeconfig=member(devices=True))
    found.fails_at("devices", "no node has more than 0 free")
    found.says("nodes", "unknown", "cannot read the nodes' health")

    set_device(api, device_of(148), holder=None, **RESERVED)
    set_device(api, device_of(146), healthy=False)
    found = agrees("late")
    found.says("devices", "warning", "reserved", device_of(148))
    found.says("devices", "warning", "unhealthy", device_of(146))
    set_device(api, device_of(146), healthy=True)
    for status in (RESERVED | {"reservedFor": namespace}, dict.fromkeys(RESERVED)):
        set_device(api, device_of(148), **status)
        agrees("late").says("devices", "ok", "a node has 1 free")

    # A narrow nodeSelector has all of its nodes read.
    agrees(pending("pinned", nodeSelector={"name": "n140"})).fails_at("devices", "0 free")
    agrees(pending("astray", nodeSelector={"name": "n080"})).fails_at("nodes", "lacks the label")

    # So has a rare card, also for a workload that has no pod.
    api.create(function_mapping("rare", NLB0, interface_id=RARE_INTERFACE), namespace)
    api.create(workload("Deployment", "rare", container("main", {"rare": 1})), namespace)
    agrees("deployment/rare").fails_at("nodes", "no node has a card", f"cards have {INTERFACE}")
    add_device(api, "n149", 2, interfaceId=RARE_INTERFACE, mode="af")
    agrees("deployment/rare").fails_at("nodes", "n149 is in mode af")

    api.create(function_mapping("loaded", NLB3, "af", RARE_INTERFACE), namespace)
    api.create(workload("Deployment", "loaded", container("main", {"loaded": 1})), namespace)
    agrees("deployment/loaded").fails_at("nodes", f"no port in mode af holds AFU {NLB3}")

    # The one port that does is faulty, so it shows another ID, and many others come before it.
    others = [add_device(api, f"n{number:03}", 3, interfaceId=RARE_INTERFACE, mode="af")
              for number in range(20)]
    others.append(add_device(api, "n145", 3, interfaceId=RARE_INTERFACE, mode="af", healthy=False,
                             resource=workloads.PREFIX + af_name(RARE_INTERFACE, NLB3)))
    found = agrees("deployment/loaded")
    assert others[-1] in str(found) and "no port in mode af" not in str(found)
    for name in others:
        api.delete("FpgaDevice", name)

    # Only one node has two cards, and nothing picks it out. So the sample must not deny it.
    add_device(api, "n147", 2, **BUSY)
    pair = api.create(workloads.pod(admitted_container("main", NLB3, NLB3), name="pair"), namespace)
    set_status(api, pair, conditions=[condition("PodScheduled", False, "Unschedulable", FULL)])
    found = report("explain", "pair")
    found.says("devices", "warning", "as far as those 5 nodes show", "none has more than 1")
    found.fails_at("devices", "the scheduler says", "--every-node")
    report("explain", "pair", "--every-node").fails_at("devices", "busy with others/hog")

    # The agents of the sample are down, which says nothing of the others'.
    agents = api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    daemon_pod(api, namespace, "agent", "far", "n140", phase="Running", running={})
    found = report("explain", "late")
    found.says("nodes", "warning", "as far as those 5 nodes show, the agent is not running")
    found.fails_at("devices", "the scheduler says")

    # The controller's word is of all nodes, as is the DaemonSet's.
    mapping = api.get("AcceleratorFunction", "nlb3", namespace)
    set_status(api, mapping, devices=0, observedGeneration=1,
               conditions=[condition("Available", False, "Unhealthy", "all are unhealthy")])
    found = report("explain", "late")
    found.fails_at("nodes", "of all nodes: all are unhealthy")
    found.says("nodes", "ok", "at the controller's last count, 0 device(s) could serve nlb3")
    api.delete("FpgaDevice", "n149-0000-02-00.0-0")
    set_status(api, agents, desiredNumberScheduled=150, numberReady=1)
    report("explain", "deployment/rare").fails_at("nodes", "not running on 149 node(s)")
