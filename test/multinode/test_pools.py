"""A pool whose devices are on several nodes."""

from support import workloads
from support.cards import NLB3
from support.rig import condition
from support.waiting import wait_for


def test_a_pool_spreads_over_the_nodes_and_leaves_one_that_dies(api, nodes, node3):
    def spread(size):
        """The cards of each node that hold the function, once the pool says that it is full."""
        pool = api.get("FpgaPool", "nlb3")
        assert condition(pool, "Ready").get("reason") == "Filled", pool
        assert pool["status"]["replicas"] == pool["status"]["readyReplicas"] == size, pool
        return [node.functions().count(NLB3) for node in nodes]

    api.create(workloads.pool("nlb3", NLB3, 3))
    wait_for(lambda: spread(3) == [1, 1, 1])

    node3.power_off()
    node3.wait_lost()
    wait_for(lambda: spread(3) in ([2, 1, 0], [1, 2, 0]))

    # Only with both cards of the node that has returned can the pool be this large.
    node3.come_back()
    api.patch("FpgaPool", "nlb3", {"spec": {"replicas": 6}})
    wait_for(lambda: spread(6) == [2, 2, 2])
