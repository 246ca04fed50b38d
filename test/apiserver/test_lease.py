"""Leader election when the API server or the Lease goes away."""

import pytest

from support.fault_proxy import FaultProxy
from support.replicas import Installation
from support.stalls import Stalls
from support.waiting import wait_for

LEASE = "kubefpga-controller"


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        installation.grant_all_rights()
        yield installation


@pytest.fixture
def start_pair(daemon, control_plane, site):
    """Starts a leader behind the fault proxy, and a candidate with a way of its own."""
    def start(**env):
        flags = ("--leader-elect", "--namespace", site.namespace, "--lease-duration", "9s")
        leader = daemon("controller", *flags, env={**site.env, **env})
        leader.wait_log("elected leader")
        return leader, daemon("controller", *flags, "--kubeconfig", control_plane.kubeconfig)

    return start


def spec(site):
    return site.api.get("Lease", LEASE, site.namespace)["spec"]


def test_a_leader_that_is_cut_off_gives_up_in_time_though_dns_stalls(site, start_pair, tmp_path):
    name, stalls = "apiserver.test", Stalls(tmp_path)
    site.proxy.present(site.authority.issue(names=f"DNS:{name}"))
    leader, candidate = start_pair(**stalls.env, KUBERNETES_SERVICE_HOST=name)

    with stalls.hanging("getaddrinfo", name):
        site.proxy.rule = lambda request: FaultProxy.SILENCE
        stalls.wait_stalled()
        elected = candidate.wait_log("elected leader")
        [loss] = leader.logs("lost the lease")
        assert "not renewed in time" in loss["error"]
        leader.wait_exit(status=1)
    assert spec(site)["holderIdentity"] == elected["identity"]
    assert spec(site)["leaseTransitions"] == 1


def test_a_deleted_lease_makes_no_second_leader(api, site, start_pair):
    leader, candidate = start_pair()
    holder = spec(site)["holderIdentity"]
    candidate.wait_log("standing by", leader=holder)

    api.delete("Lease", LEASE, site.namespace)
    assert wait_for(lambda: spec(site))["holderIdentity"] == holder
    assert (leader.metric("kubefpga_leader"), candidate.metric("kubefpga_leader")) == (1, 0)


def test_a_restarted_leader_takes_its_own_lease_up_and_no_other_pod_does(daemon, site):
    def start(pod_uid):
        return daemon("controller", "--leader-elect", "--namespace", site.namespace,
                      "--lease-duration", "3600s", "--pod-uid", pod_uid, env=site.env)

    leader = start("first")
    identity = leader.wait_log("elected leader")["identity"]
    leader.kill()
    start("second").wait_log("standing by", leader=identity)
    start("first").wait_log("elected leader", identity=identity)
    assert spec(site)["leaseTransitions"] == 0
