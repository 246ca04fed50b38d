"""A real one-node cluster with the chart installed, on emulated cards.

With KUBEFPGA_CLUSTER=DIR, the cluster in DIR is used, or started, and left up. Each run brings its
image and chart up to date. `hack/cluster/node.sh down DIR` stops it.
"""

import pytest

from support.cluster import running_cluster
from support.commands import make


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        make("image")
        cluster.deploy()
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
