"""The webhook through restarts, and through an API server that fails in every way."""

import signal
import socket
import time

import pytest

from support.authority import new_authority
from support.balancer import Balancer
from support.binary import preloading
from support.cards import NLB0, NLB3
from support.control_plane import CRDS, ControlPlane
from support.fault_proxy import Answer, FaultProxy, error_event, refusal
from support.replicas import WATCHES, Installation, PodStream, Replica, replace_file
from support.waiting import DEADLINE_SECONDS, wait_for
from support.workloads import function_mapping

KIND = "AcceleratorFunction"
TROUBLE = "cannot follow the API server; retrying"


def add_mappings(api, namespace):
    for name in "kept", "edited", "deleted":
        api.create(function_mapping(name, NLB0), namespace)


def change_mappings(api, namespace):
    api.delete(KIND, "deleted", namespace)
    api.patch(KIND, "edited", {"spec": {"afuId": NLB3}}, namespace)


def answers(webhook, namespace):
    return [webhook.resolve(namespace, name) for name in ("kept", "edited", "deleted")]


BEFORE = [NLB0, NLB0, NLB0]
AFTER = [NLB0, NLB3, None]


def wait_converged(webhook, namespace):
    wait_for(lambda: answers(webhook, namespace) == AFTER, "the cache to converge")


def start_watching(site, *flags, env=None):
    webhook = site.start(*flags, env=env).wait_ready()
    wait_for(lambda: len(site.proxy.watches()) == WATCHES)
    site.proxy.requests.clear()
    return webhook


def seen(site):
    return [each for each in site.proxy.requests if each.resource == "acceleratorfunctions"]


def lists(site):
    return [request for request in seen(site) if request.is_cluster_list]


def lose_changes(site):
    """Changes the mappings so that only a new list or watch can learn of it."""
    site.proxy.mute_watches()
    change_mappings(site.api, site.namespace)


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        add_mappings(api, installation.namespace)
        yield installation


def test_ten_rolling_restarts_fail_no_pod(site):
    balancer = site.enter_context(Balancer())
    site.register(balancer.port)

    def add_replica():
        replica = site.start_self_managed("--shutdown-delay", "2s")
        balancer.add(replica)
        wait_for(lambda: replica.port in balancer.ready_ports)
        return replica

    replicas = [add_replica(), add_replica()]
    site.wait_admitting("kept")
    with PodStream(site, "kept", NLB0) as stream:
        for _ in range(10):
            stream.wait_for_more()
            old, replicas = replicas, []
            # As a Deployment does: one more is ready before each goes, and exits are not awaited.
            for leaving in old:
                replicas.append(add_replica())
                leaving.process.send_signal(signal.SIGTERM)
            for leaving in old:
                leaving.wait_exit()
        stream.wait_for_more()


def test_it_waits_for_the_server_and_the_crds_and_outlives_a_restart(tmp_path):
    pair = new_authority(tmp_path).issue()
    with ControlPlane() as plane, Replica(
            "--tls-cert", pair.cert, "--tls-key", pair.key, "--kubeconfig", plane.kubeconfig
    ) as webhook:
        wait_for(lambda: "CRD for acceleratorfunctions is not" in webhook.get("/readyz")[1])
        plane.api.apply_crds(*CRDS)
        add_mappings(plane.api, "default")
        webhook.wait_ready()
        wait_for(lambda: len(webhook.logs("following the API server again")) == WATCHES - 1)

        plane.stop_apiserver()
        wait_for(lambda: "cannot reach the API server" in webhook.log_text())
        assert answers(webhook, "default") == BEFORE
        assert webhook.resolve("default", "unknown") is None
        assert webhook.ready()

        # Stopped, it cannot be back on its watch before the changes are made.
        webhook.process.send_signal(signal.SIGSTOP)
        plane.start_apiserver()
        wait_for(lambda: plane.api.list(KIND))
        change_mappings(plane.api, "default")
        webhook.process.send_signal(signal.SIGCONT)
        wait_converged(webhook, "default")


def test_a_server_that_is_down_at_the_start_is_waited_for_with_one_warning_a_kind(site):
    site.proxy.rule = lambda request: refusal(503, "starting")
    webhook = site.start()
    wait_for(lambda: len(lists(site)) >= 2)
    assert not webhook.ready()

    site.proxy.heal()
    webhook.wait_ready()
    assert len(webhook.logs(TROUBLE)) == WATCHES


def test_a_mute_server_is_noticed(site):
    webhook = start_watching(site, env={"KUBEFPGA_WATCH_IDLE_SECONDS": 2})
    site.proxy.rule = lambda request: FaultProxy.SILENCE
    lose_changes(site)

    assert "did not answer in time" in webhook.wait_log(TROUBLE)["error"]
    assert answers(webhook, site.namespace) == BEFORE
    assert webhook.ready()
    wait_for(lambda: webhook.metric("kubefpga_cache_age_seconds", resource="fpgaregions") > 3)

    site.proxy.heal()
    wait_converged(webhook, site.namespace)


def test_watches_that_are_accepted_but_silent_lead_to_a_list(site):
    site.proxy.drop_events = True
    webhook = site.start(env={"KUBEFPGA_WATCH_IDLE_SECONDS": 1}).wait_ready()
    change_mappings(site.api, site.namespace)

    wait_converged(webhook, site.namespace)


def test_an_accepted_watch_does_not_confirm_the_cache(site):
    webhook = site.start(env={"KUBEFPGA_WATCH_IDLE_SECONDS": 1}).wait_ready()
    site.proxy.drop_events = True
    site.proxy.rule = lambda request: None if request.is_watch else refusal(503, "away")

    wait_for(lambda: webhook.metric("kubefpga_cache_age_seconds", resource="fpgaregions") > 5)


def test_a_server_with_nothing_to_tell_confirms_the_cache_without_sending_it_again(site):
    webhook = site.start(env={"KUBEFPGA_WATCH_IDLE_SECONDS": 2}).wait_ready()
    site.proxy.requests.clear()
    started = time.monotonic()

    wait_for(lambda: sum("labelSelector" in request.query for request in lists(site)) >= 3)
    elapsed = time.monotonic() - started
    wait_for(lambda: webhook.metric(
        "kubefpga_cache_age_seconds", resource="acceleratorfunctions") < elapsed / 2)
    whole_lists = [request for request in lists(site) if "labelSelector" not in request.query]
    assert len(whole_lists) <= 1, "etcd moves the version on every ten minutes"


def test_a_broken_watch_resumes_where_it_was_without_a_list(api, site):
    webhook = start_watching(site)
    version = api.patch(KIND, "kept", {"spec": {"afuId": NLB3}}, site.namespace)
    wait_for(lambda: webhook.resolve(site.namespace, "kept") == NLB3)
    lose_changes(site)

    site.proxy.cut()
    wait_for(lambda: answers(webhook, site.namespace) == [NLB3, NLB3, None])
    assert not lists(site)
    query = seen(site)[0].query
    assert int(query["resourceVersion"]) >= int(version["metadata"]["resourceVersion"])
    assert query["allowWatchBookmarks"] == "true"
    assert 300 <= int(query["timeoutSeconds"]) <= 600


@pytest.mark.parametrize("line", [
    error_event(410, "too old resource version"), error_event(500, "etcd is away"),
    b'{"type": "ADDED", "obj\n', b"x" * (17 << 20),
], ids=["410", "500", "broken JSON", "endless line"])
def test_a_fault_inside_a_watch_leads_to_a_list(site, line):
    webhook = start_watching(site)
    lose_changes(site)
    assert answers(webhook, site.namespace) == BEFORE

    site.proxy.inject(line)
    wait_converged(webhook, site.namespace)
    assert lists(site)[0].query["resourceVersion"] != "0", "that could go back in time"


@pytest.mark.parametrize("answer", [
    refusal(410, "too old resource version"),
    refusal(504, "Too large resource version", Retry_After=1),
], ids=["expired", "too new"])
def test_a_version_that_is_refused_is_given_up(site, answer):
    webhook = start_watching(site)
    lose_changes(site)
    site.proxy.rule = lambda request: answer if "resourceVersion" in request.query else None

    site.proxy.cut()
    wait_converged(webhook, site.namespace)
    assert [request.status for request in lists(site)[:2]] == [answer.status, 200]


@pytest.mark.parametrize("headers", [{"Retry_After": 1}, {}], ids=["Retry-After", "bare"])
def test_too_many_requests_are_waited_out(api, site, headers):
    webhook = start_watching(site)
    api.patch(KIND, "kept", {"spec": {"afuId": NLB3}}, site.namespace)
    wait_for(lambda: webhook.resolve(site.namespace, "kept") == NLB3)
    lose_changes(site)
    site.proxy.rule = lambda request: refusal(429, "slow down", **headers)

    site.proxy.cut()
    wait_for(lambda: len(seen(site)) >= 2)
    assert answers(webhook, site.namespace) == [NLB3, NLB0, NLB0]
    assert webhook.metric("kubefpga_api_requests_total", code=429) > 0

    site.proxy.heal()
    wait_for(lambda: answers(webhook, site.namespace) == [NLB3, NLB3, None])
    assert not lists(site), "a list would add to the server's load"


def make_pages(request, api):
    """Has the real server cut every list of the cluster into about three pages."""
    if request.is_cluster_list:
        request.query.pop("resourceVersion", None)
        request.query["limit"] = max(len(api.list(KIND)) // 3, 1)


def test_pages_count_only_when_the_last_has_come(api, site):
    site.proxy.rule = lambda request: make_pages(request, api)
    webhook = start_watching(site)
    assert answers(webhook, site.namespace) == BEFORE
    lose_changes(site)

    def fail_later_pages(request):
        make_pages(request, api)
        return refusal(500, "page lost") if "continue" in request.query else None

    site.proxy.rule = fail_later_pages
    site.proxy.inject(error_event(410, "too old resource version"))
    wait_for(lambda: "page lost" in webhook.log_text())
    assert answers(webhook, site.namespace) == BEFORE

    site.proxy.rule = lambda request: make_pages(request, api)
    wait_converged(webhook, site.namespace)


def test_an_expired_continuation_leads_to_a_list_without_pages(api, site):
    def expire_later_pages(request):
        if "limit" in request.query:
            make_pages(request, api)
        return refusal(410, "continue is too old") if "continue" in request.query else None

    site.proxy.rule = expire_later_pages
    webhook = site.start().wait_ready()

    assert [(request.status, bool(request.query)) for request in lists(site)] == [
        (200, True), (410, True), (200, False)]
    assert webhook.metric("kubefpga_cache_objects", resource="acceleratorfunctions") == len(
        api.list(KIND))


@pytest.mark.parametrize("body", [b'{"items": [{"metadata": {"na', b"{}", b"<html>"])
def test_an_answer_that_is_no_whole_list_empties_nothing(site, body):
    webhook = start_watching(site)
    site.proxy.rule = lambda request: Answer(200, body)

    site.proxy.inject(error_event(410, "too old resource version"))
    wait_for(lambda: len(webhook.logs(TROUBLE)) == WATCHES)
    assert answers(webhook, site.namespace) == BEFORE


def test_a_replaced_token_is_used_once_the_old_one_is_refused(api, site):
    webhook = start_watching(site)
    old = (site.folder / "token").read_text()
    new = api.token("webhook", site.namespace, expirationSeconds=7200)
    lose_changes(site)
    replace_file(site.folder / "token", new + "\n")

    # The server believes a revoked token for ten more seconds, so it is shown a spoilt one.
    def revoke(request):
        request.headers["Authorization"] = request.headers["Authorization"].replace(old, "revoked")

    site.proxy.rule = revoke
    site.proxy.cut()
    wait_converged(webhook, site.namespace)
    assert 401 in [request.status for request in site.proxy.requests]
    assert not webhook.logs(TROUBLE)


def test_a_replaced_ca_file_is_used(site):
    webhook = start_watching(site)
    authority = new_authority(site.folder)
    lose_changes(site)

    site.proxy.present(authority.issue())
    site.proxy.cut()
    assert "certificate" in webhook.wait_log(TROUBLE)["error"]
    assert answers(webhook, site.namespace) == BEFORE

    replace_file(site.folder / "ca.crt", authority.cert.read_text())
    wait_converged(webhook, site.namespace)


def test_https_proxy_is_ignored_in_a_cluster_and_honoured_outside(site):
    with socket.create_server(("127.0.0.1", 0)) as outward:
        # A name, since no proxy is ever used for a loopback address.
        env = {"KUBERNETES_SERVICE_HOST": "api.localhost", "NO_PROXY": None, "no_proxy": None,
               "https_proxy": None, "HTTPS_PROXY": f"http://127.0.0.1:{outward.getsockname()[1]}"}
        site.start(env=env).wait_ready()
        outward.setblocking(False)
        with pytest.raises(BlockingIOError):
            outward.accept()

        kubeconfig = site.folder / "kubeconfig"
        kubeconfig.write_text(f"""
            current-context: c
            contexts: [{{name: c, context: {{cluster: c, user: u}}}}]
            users: [{{name: u, user: {{token: t}}}}]
            clusters: [{{name: c, cluster: {{server: "https://api.localhost:{site.proxy.port}"}}}}]
        """)
        site.start("--kubeconfig", kubeconfig, env=env)
        outward.settimeout(DEADLINE_SECONDS)
        with outward.accept()[0] as tunnel:
            assert tunnel.recv(100).startswith(b"CONNECT api.localhost:")


def test_an_ipv6_host_works(api, tmp_path):
    with Installation(api, tmp_path, proxy_host="::1") as site:
        add_mappings(api, site.namespace)
        webhook = site.start("--listen", ":0").wait_ready()

        assert webhook.resolve(site.namespace, "kept", host="::1") == NLB0
        assert webhook.resolve(site.namespace, "kept", host="127.0.0.1") == NLB0


WITHOUT_IPV6 = """
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int family, int type, int protocol)
{
    if (family != AF_INET6)
        return syscall(SYS_socket, family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}
"""


def test_a_kernel_without_ipv6_works(site):
    env = preloading(site.folder / "without-ipv6.so", WITHOUT_IPV6)
    webhook = site.start("--listen", ":0", "--health-listen", ":0", env={
        **env, "KUBERNETES_SERVICE_HOST": "api.localhost"}).wait_ready()

    assert webhook.resolve(site.namespace, "kept") == NLB0
    with pytest.raises(ConnectionRefusedError):
        webhook.resolve(site.namespace, "kept", host="::1")
