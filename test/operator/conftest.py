"""A one-node cluster of this suite's own, since its tests stop the daemons and uninstall them.

The files run in order of name, and the last one uninstalls. KUBEFPGA_CLUSTER works as in
test/cluster. Cards that fail stay so, for there to be something to explain.
"""

import pytest

from support import operating
from support.cluster import running_cluster
from support.commands import make


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        make("image")
        cluster.deploy("--set=webhook.replicaCount=1,controller.replicaCount=1",
                       "--set=webhook.shutdownDelay=2s,agent.autoReset=false")
        yield cluster


@pytest.fixture(scope="session")
def api(cluster):
    return cluster.api


@pytest.fixture
def namespace(cluster):
    """A new namespace. Its pods are gone before the next test starts."""
    name = cluster.create_namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="session")
def report(cluster):
    """Runs `explain` or `check`, as the administrator or with another kubeconfig."""
    def run(*args, kubeconfig=cluster.kubeconfig):
        with cluster.network():
            return operating.Report(kubeconfig, *args)

    return run


@pytest.fixture
def member(cluster, namespace, tmp_path):
    """The kubeconfig of someone who may read only `namespace`."""
    return operating.member_kubeconfig(cluster.api, cluster.kubeconfig, namespace,
                                       tmp_path / "member", connect=cluster.connect)
