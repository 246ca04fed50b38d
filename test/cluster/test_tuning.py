"""KUBEFPGA_TUNING through the chart's webhook and kubelet, into a running container."""

import json

from support import cards, workloads
from support.rig import Pod
from support.tuning import VARIABLE, delivered, entry, kernel_tuning
from support.waiting import wait_for


def test_kubelet_expands_nothing_in_the_entries(cluster, api, namespace):
    entries = [entry(device="$(FPGA_AFU_1)$$")]
    cards.store_bitstream(cluster.store, cards.NLB3)
    workloads.map_functions(api, namespace, ["nlb3"])
    api.create(kernel_tuning("t", ["nlb3"], entries), namespace)
    asked = workloads.pod(workloads.container("main", {"nlb3": 1}, f'echo "${VARIABLE}"'))

    def tuned_pod():
        admitted = api.create(asked, namespace, dryRun="All")
        assert delivered(admitted["spec"]["containers"][0])
        return admitted

    # The next request may reach a replica whose watch is behind, so this very pod is created.
    [printed] = Pod(api, api.create(wait_for(tuned_pod), namespace)).result()
    assert json.loads(printed) == entries
