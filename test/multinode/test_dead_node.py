"""A dead node's FpgaDevices keep their last status, and nothing may take that for the truth."""

from support import binary
from support.cards import INTERFACE
from support.delivery import Build, Declaration
from support.rig import condition
from support.waiting import wait_for


def wait_supply(team, function, devices):
    """Waits until the mapping counts these, and says DevicesFound just when there are any."""
    def counted():
        mapping = team.api.get("AcceleratorFunction", function, team.namespace)
        available = condition(mapping, "Available")
        assert available and mapping["status"]["devices"] == devices, mapping.get("status")
        assert available["status"] == str(devices > 0), available
        return (available["reason"] == "DevicesFound") == (devices > 0)

    wait_for(counted, f"{function} to count {devices} devices")


def healthy_nodes(cluster):
    """The node of each row that `devices` calls Healthy."""
    with cluster.network():
        table = binary.run("devices", "--kubeconfig", cluster.kubeconfig).stdout
    return [row[0] for row in map(str.split, table.splitlines()) if "Healthy" in row]


def test_the_cards_of_a_dead_node_count_for_nothing_until_it_returns(
        cluster, api, team, files, report, node3):
    survivors = ["node1", "node1", "node2", "node2"]

    def explain(pod):
        return report("explain", pod.name, "-n", team.namespace)

    def wait_all_counted():
        wait_supply(team, "nlb0", 6)
        wait_supply(team, "rare", 1)
        wait_for(lambda: healthy_nodes(cluster) == survivors + ["node3"] * 3)

    stranded = team.keep_running("rare")
    wait_all_counted()
    assert explain(stranded).ok

    node3.power_off()
    node3.wait_lost()

    wait_supply(team, "nlb0", 4)
    wait_supply(team, "rare", 0)
    assert healthy_nodes(cluster) == survivors
    assert explain(stranded).fails_at("nodes", node3.name)
    build = Build(INTERFACE)
    declaration = Declaration(api, build, files.serve("/new", build.data))
    cluster.kubectl("wait", "--for=condition=Ready", f"bitstream/{declaration.name}",
                    "--timeout=60s")
    declaration.wait(ready="2/2")

    node3.come_back()

    wait_all_counted()
    declaration.wait(ready="3/3")
    build.wait_in(node3.store)
    stranded.remove()
    assert explain(team.keep_running("rare")).ok
