"""What hack/cluster/node.sh promises about further nodes. It is tried on a cluster of its own."""

import ipaddress
import json
from pathlib import Path

from support.cluster import NODE_SCRIPT, running_cluster
from support.commands import command
from support.waiting import wait_for

CLUSTER_NETWORKS = [ipaddress.ip_network(each) for each in ("10.244.0.0/16", "10.96.0.0/24")]


def assert_no_route_leads_outside(node):
    for route in json.loads(node.run("ip", "-json", "route").stdout):
        assert route["dev"] == "cni0" and "gateway" not in route
        assert any(map(ipaddress.ip_network(route["dst"]).subnet_of, CLUSTER_NETWORKS)), route


def reaches_the_apiserver(node):
    return node.run("kubectl", "get", "--raw=/readyz", "--request-timeout=3s",
                    check=False).returncode == 0


def test_a_further_node_is_sealed_in_and_goes_down_with_the_first():
    with running_cluster(fresh=True) as cluster:
        node = cluster.add_node("node2")
        for each in (cluster, node):
            assert_no_route_leads_outside(each)

        node.run("touch", cluster.store / "file", "/var/lib/kept", "/run/lost")
        assert (node.store / "file").exists() and not (cluster.store / "file").exists()

        node.cut()
        assert not reaches_the_apiserver(node)
        node.mend()
        wait_for(lambda: reaches_the_apiserver(node))
        assert "for a further node" in command(NODE_SCRIPT, "cut", cluster.dir, check=False).stderr

        node.down()
        node.power_on()
        node.run("test", "-e", "/var/lib/kept", "-a", "!", "-e", "/run/lost")

        groups = [Path(group) for each in (cluster, node)
                  for group in (each.dir / "cgroups").read_text().split()]
        cluster.down()
        assert not node.is_up()
        wait_for(lambda: str(cluster.dir) not in command("ps", "-eww", "-o", "args").stdout)
        assert groups and not [group for group in groups if group.exists()]
        assert "is not up" in command(NODE_SCRIPT, "up", node.dir, check=False).stderr
