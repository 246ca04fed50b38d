"""What a small change costs the controller, in counts. The tests play the agents."""

import collections
import re

import pytest

from support import workloads
from support.binary import parse_metrics
from support.cards import BLANK, NLB0, NLB3
from support.simulated_node import SimulatedNode
from support.waiting import wait_for

WHOLE_CLUSTER_JOBS = "pools", "bitstreams", "files", "device-classes"


@pytest.fixture
def controller(daemon, control_plane, api, namespace):
    workloads.map_functions(api, namespace)
    yield daemon("controller", "--kubeconfig", control_plane.kubeconfig).wait_ready()
    api.delete("FpgaPool", None)
    api.delete("FpgaDevice", None)
    api.delete("AcceleratorFunction", None, namespace)


def count_watches(api):
    watches = collections.Counter()
    for series, count in parse_metrics(api.request("GET", "/metrics")).items():
        if series.startswith("apiserver_longrunning_requests{") and 'verb="WATCH"' in series:
            watches[re.search(r'[{,]resource="(\w+)"', series)[1]] += int(count)
    return watches


def test_each_resource_has_one_watch(api, controller):
    """The API server itself watches none of these."""
    ours = ("acceleratorfunctions", "bitstreams", "fpgadevices", "fpgafunctions", "fpgapools",
            "fpgaregions", "kerneltunings")
    wait_for(lambda: all(controller.metric("kubefpga_reconciles_total", queue=job)
                         for job in WHOLE_CLUSTER_JOBS))
    wait_for(lambda: [count_watches(api)[resource] for resource in ours] == [1] * len(ours))


def test_a_pod_sets_off_a_pass_over_the_cluster_only_if_a_pool_minds(api, namespace, controller):
    def passes():
        """Putting a mapping's status right is the slowest job, and sets off no other."""
        api.patch("AcceleratorFunction", "nlb0", {"status": {"conditions": None}}, namespace,
                  "status")
        wait_for(lambda: "Available" in str(api.get("AcceleratorFunction", "nlb0", namespace)))
        return [controller.metric("kubefpga_reconciles_total", queue=job)
                for job in WHOLE_CLUSTER_JOBS]

    def run(index, afu_id):
        node.set_status(index, holder={"pod": "p"})
        node.claim(node.run(namespace, workloads.admitted_container("main", afu_id)), [index])
        assert node.granted(index) == afu_id

    def end(index):
        node.set_status(index, holder=None, claim=None)
        wait_for(lambda: "grant" not in node.spec(index))

    def pool_says(text):
        wait_for(lambda: text in str(api.get("FpgaPool", "warm").get("status")))

    node = SimulatedNode(api, [NLB0, BLANK], "region")
    node.set_all(storedFunctions=[NLB0, NLB3])
    api.create(workloads.pool("warm", NLB0, 1))
    pool_says("Filled")
    at_rest = wait_for(lambda: (counts := passes()) == passes() and counts)

    node.set_all(temperatureCelsius=70)
    run(0, NLB0)
    run(1, NLB3)
    node.set_status(1, afuId=NLB3, programCount=1)
    end(0)
    assert passes() == at_rest

    # The member goes to another function. A pool that is short follows every device.
    run(0, NLB3)
    pool_says("2 held by pods")
    end(1)
    wait_for(lambda: "pool" in node.spec(1))
    node.set_status(1, afuId=NLB0)
    pool_says("Filled")
