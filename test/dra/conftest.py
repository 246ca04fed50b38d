"""A real node in mode dra. Its daemons are plain processes, with the chart's rights."""

import tempfile
from pathlib import Path

import pytest

from support.dra_rig import DraRig, claiming_cluster


@pytest.fixture(scope="session")
def cluster():
    with claiming_cluster() as cluster:
        yield cluster


@pytest.fixture
def rig(cluster):
    """With no card and no agent yet."""
    with cluster.network():
        rig = DraRig(cluster, Path(tempfile.mkdtemp(prefix="rig-", dir=cluster.dir)))
        yield rig
        rig.close()
