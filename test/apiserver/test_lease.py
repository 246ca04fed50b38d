"""Leader election when the API server or the Lease goes away."""

import pytest

from support.fault_proxy import FaultProxy
from support.replicas import Installation
from support.waiting import wait_for

LEASE = "kubefpga-controller"


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        installation.grant_all_rights()
        yield installation


@pytest.fixture
def pair(daemon, control_plane, site):
    """A leader behind the fault proxy, and a candidate with a way of its own."""
    flags = ("--leader-elect", "--namespace", site.namespace, "--lease-duration", "9s")
    leader = daemon("controller", *flags, env=site.env)
    leader.wait_log("elected leader")
    return leader, daemon("controller", *flags, "--kubeconfig", control_plane.kubeconfig)


def spec(site):
    return site.api.get("Lease", LEASE, site.namespace)["spec"]


def test_a_leader_that_is_cut_off_gives_up_before_another_takes_over(site, pair):
    leader, candidate = pair
    site.proxy.rule = lambda request: FaultProxy.SILENCE

    elected = candidate.wait_log("elected leader")
    [loss] = leader.logs("lost the lease")
    assert "not renewed in time" in loss["error"]
    leader.wait_exit(status=1)
    assert spec(site)["holderIdentity"] == elected["identity"]
    assert spec(site)["leaseTransitions"] == 1


def test_a_deleted_lease_makes_no_second_leader(api, site, pair):
    leader, candidate = pair
    holder = spec(site)["holderIdentity"]
    candidate.wait_log("standing by", leader=holder)

    api.delete("Lease", LEASE, site.namespace)
    assert wait_for(lambda: spec(site))["holderIdentity"] == holder
    assert (leader.metric("kubefpga_leader"), candidate.metric("kubefpga_leader")) == (1, 0)
