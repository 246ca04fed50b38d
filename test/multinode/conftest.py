"""Three real nodes, with the chart installed by Helm.

    node1   two cards; the control plane; a webhook and a controller
    node2   two cards; a webhook and a controller
    node3   two cards, and the only one of OTHER_INTERFACE

So the loss of node3 takes only cards away, and that of node2 a replica of each daemon too.
Every test finds all nodes up, no pool and all cards blank, whatever the one before it did.
KUBEFPGA_CLUSTER works as in test/cluster.
"""

import pytest

from support import cards, operating
from support.cards import OTHER_INTERFACE
from support.cluster import NODE_IP, running_cluster
from support.commands import make
from support.file_server import FileServer
from support.multinode import NOTICE_SOONER, RECOVERY_SECONDS, VALUES, Team, Worker
from support.rig import condition
from support.waiting import wait_for

REPLICAS = {"webhook": 2, "controller": 2, "agent": 3}


@pytest.fixture(scope="session")
def cluster():
    with running_cluster(env={"CONTROLLER_MANAGER_FLAGS": NOTICE_SOONER}) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def api(cluster):
    return cluster.api


@pytest.fixture(scope="session")
def deploy(cluster):
    """As cluster.deploy(), on top of this suite's values."""
    return lambda *helm_flags: cluster.deploy("--values", VALUES, *helm_flags)


@pytest.fixture(scope="session")
def installed(cluster, deploy):
    machines = [cluster, cluster.add_node("node2"), cluster.add_node("node3")]
    cards.add_card(machines[2].cards, OTHER_INTERFACE, index=2)
    make("image")
    deploy()
    workers = [Worker(cluster.api, machine) for machine in machines]
    for worker in workers:
        worker.fill_store()
    return workers


def wait_for_daemons(cluster):
    def all_ready():
        for component, replicas in REPLICAS.items():
            ready = [condition(pod, "Ready").get("status") for pod in cluster.pods(component)]
            assert ready == ["True"] * replicas, component
        return True

    wait_for(all_ready, "every daemon to be ready", RECOVERY_SECONDS)


@pytest.fixture
def nodes(cluster, installed):
    """The three Workers."""
    wait_for_daemons(cluster)
    installed[0].wait_released()
    installed[0].remove_pools()
    for node in installed:
        node.blank_cards()
    for node in installed:
        node.wait_blank()
        node.wait_usable()
    namespaces = {each["metadata"]["name"] for each in cluster.api.list("Namespace")}

    yield installed

    for node in installed[1:]:
        node.come_back()
    cluster.api.delete("Bitstream", None)
    # Only now, since a pod on a node that is away cannot end.
    for name in {each["metadata"]["name"] for each in cluster.api.list("Namespace")} - namespaces:
        cluster.delete_namespace(name)


@pytest.fixture
def node1(nodes):
    return nodes[0]


@pytest.fixture
def node2(nodes):
    return nodes[1]


@pytest.fixture
def node3(nodes):
    return nodes[2]


@pytest.fixture
def namespace(cluster, nodes):
    return cluster.create_namespace()


@pytest.fixture
def team(api, namespace):
    return Team(api, namespace)


@pytest.fixture
def files(cluster):
    """A FileServer on node1, which every node can reach."""
    with cluster.network():
        server = FileServer(listen=NODE_IP)
    with server:
        yield server


@pytest.fixture(scope="session")
def report(cluster):
    """Runs `explain` or `check`."""
    def run(*args):
        with cluster.network():
            return operating.Report(cluster.kubeconfig, *args)

    return run
