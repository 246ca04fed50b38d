"""A change of leader between controllers on two nodes."""

from support.cards import NLB0, NLB3
from support.cluster import SYSTEM_NAMESPACE
from support.multinode import RECOVERY_SECONDS
from support.waiting import wait_for


def leader(cluster):
    """The pod that the Lease names, if it is one of today's."""
    lease = cluster.api.get("Lease", "kubefpga-controller", SYSTEM_NAMESPACE)
    name = lease["spec"].get("holderIdentity", "").partition("_")[0]
    pods = [pod for pod in cluster.pods("controller") if pod["metadata"]["name"] == name]
    assert pods, lease
    return pods[0]


def make_leader_of(cluster, node):
    """Ends every leader on another node. Returns the pod that then leads."""
    def leads():
        pod = leader(cluster)
        if pod["spec"]["nodeName"] == node.name:
            return pod
        cluster.api.delete("Pod", pod["metadata"]["name"], SYSTEM_NAMESPACE)

    return wait_for(leads, f"a leader on {node.name}", RECOVERY_SECONDS)


def test_a_leader_that_is_cut_off_gives_up_before_another_takes_over(
        cluster, team, node1, node2, node3):
    old = make_leader_of(cluster, node2)["metadata"]["name"]
    # On the node's disk, since the API server will not reach it.
    logs = node2.machine.dir.glob(f"node-var/log/pods/{SYSTEM_NAMESPACE}_{old}_*/*/*.log")
    old_log = max(logs, key=lambda log: int(log.stem))
    # Admitted now, since a webhook is lost too and its Service takes a while to leave it out.
    pod = team.run("nlb0", on=node3, schedulingGates=[{"name": "test"}])

    node2.cut()
    cluster.api.patch("Pod", pod.name, {"spec": {"schedulingGates": None}}, pod.namespace)

    wait_for(lambda: leader(cluster)["spec"]["nodeName"] == node1.name)
    assert "lost the lease" in old_log.read_text()
    assert pod.result() == [NLB0]
    node2.wait_lost()
    assert wait_for(lambda: team.run("nlb3")).result() == [NLB3]

    node2.come_back()

    wait_for(lambda: "standing by" in cluster.logs(old, SYSTEM_NAMESPACE), timeout=RECOVERY_SECONDS)
    assert team.run("nlb0", on=node2).result() == [NLB0]
    assert leader(cluster)["spec"]["nodeName"] == node1.name
