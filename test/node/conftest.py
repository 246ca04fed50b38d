"""A real one-node cluster without the chart."""

import tempfile
from pathlib import Path

import pytest

from support.cluster import running_cluster
from support.control_plane import CRDS
from support.node_rig import NodeRig


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        cluster.api.apply_crds(*CRDS)
        yield cluster


@pytest.fixture
def rig(cluster):
    """With no card and no daemon yet."""
    with cluster.network():
        rig = NodeRig(cluster, Path(tempfile.mkdtemp(prefix="rig-", dir=cluster.dir)))
        yield rig
        rig.close()
