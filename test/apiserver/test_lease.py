"""Leader election when the API server or the Lease goes away."""

import pytest

from support.binary import preloading
from support.fault_proxy import FaultProxy
from support.replicas import Installation
from support.waiting import wait_for

LEASE = "kubefpga-controller"

# Every name is loopback's, and no answer comes while the file exists.
STALLING_RESOLVER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");

    while (access(getenv("STALL_FILE"), F_OK) == 0)
        usleep(100000);
    return real("127.0.0.1", port, hints, found);
}
"""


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
    name, stall = "apiserver.test", tmp_path / "stall"
    site.proxy.present(site.authority.issue(names=f"DNS:{name}"))
    leader, candidate = start_pair(
        **preloading(tmp_path / "resolver.so", STALLING_RESOLVER), STALL_FILE=stall,
        KUBERNETES_SERVICE_HOST=name)
    stall.touch()
    site.proxy.rule = lambda request: FaultProxy.SILENCE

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
