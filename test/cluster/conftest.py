"""A real one-node cluster with the chart installed, on emulated cards.

With KUBEFPGA_CLUSTER=DIR, the cluster in DIR is used, or started, and left up. Each run brings its
image and chart up to date. `hack/cluster/node.sh down DIR` stops it.
"""

import os
import shutil
import tempfile

import pytest

from support.cluster import Cluster
from support.commands import command
from support.paths import REPO


@pytest.fixture(scope="session")
def cluster():
    if os.geteuid() != 0:
        pytest.skip("the one-node cluster needs root")
    command("make", "image", cwd=REPO, env={"MAKEFLAGS": None})
    kept = os.environ.get("KUBEFPGA_CLUSTER")
    cluster = Cluster(kept or tempfile.mkdtemp(prefix="kubefpga-cluster-", dir="/tmp"))
    try:
        cluster.up()
        try:
            cluster.deploy()
        except AssertionError:
            print(cluster.describe())
            raise
        yield cluster
    finally:
        if not kept:
            cluster.down()
            shutil.rmtree(cluster.dir)


@pytest.fixture(scope="session")
def api(cluster):
    return cluster.api


@pytest.fixture
def namespace(cluster):
    """A new namespace. Its pods are gone before the next test starts."""
    name = cluster.create_namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.when == "call" and report.failed and "cluster" in item.funcargs:
        try:
            state = item.funcargs["cluster"].describe()
        except (AssertionError, OSError) as error:
            state = f"cannot be read: {error}"
        report.sections.append(("the cluster", state))
