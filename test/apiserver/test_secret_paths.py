"""Only the API server is answered: the chart's webhook configuration, aimed at plain processes."""

import base64
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support.admission import review
from support.api import ApiError
from support.authority import new_authority
from support.balancer import Balancer
from support.cards import NLB0
from support.fault_proxy import refusal
from support.replicas import CONFIGURATION, SECRET, Installation, PodStream, fpga_pod
from support.waiting import DEADLINE_SECONDS, wait_for
from support.wall_clock import WallClock
from support.workloads import container, function_mapping, pod

PRIVATE, GATE = "private.pods.kubefpga.io", "pods.kubefpga.io"
STAMP = "kubefpga-admitted"
SETTLE_SECONDS = 10


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        api.create(function_mapping("nlb0", NLB0), installation.namespace)
        installation.balancer = installation.enter_context(Balancer())
        installation.clock = WallClock(tmp_path, time.time())
        installation.env.update(installation.clock.env)
        yield installation


def join(site, replica):
    site.balancer.add(replica.wait_ready())
    wait_for(lambda: replica.port in site.balancer.ready_ports)
    return replica


def start(site, *flags):
    return join(site, site.start(*site.configuration_flags, "--log-level=debug",
                                 "--namespace", site.namespace, "--older-replicas=older", *flags))


@pytest.fixture
def replica(site):
    site.register_chart(site.balancer.port)
    started = start(site)
    site.wait_admitting("nlb0")
    return started


def private_entry(site):
    webhooks = site.api.get(CONFIGURATION, site.namespace)["webhooks"]
    return next((number, each) for number, each in enumerate(webhooks) if each["name"] == PRIVATE)


def secret_path(site):
    return urlsplit(private_entry(site)[1]["clientConfig"]["url"]).path


def set_client(site, field, value):
    path = f"/webhooks/{private_entry(site)[0]}/clientConfig/{field}"
    site.api.patch(CONFIGURATION, site.namespace, [{"op": "add", "path": path, "value": value}])


def choose_path(site):
    path = f"/pods/{secrets.token_hex(16)}"
    set_client(site, "url", f"https://127.0.0.1:{site.balancer.port}{path}")
    return path


def status_at(site, replica, path):
    return replica.post(review(fpga_pod("nlb0"), site.namespace), path)[0]


def wait_closed(site, replica, path):
    def closed():
        site.clock.advance(SETTLE_SECONDS)
        return status_at(site, replica, path) != 200

    wait_for(closed)


def test_the_api_server_is_answered_with_one_call_and_nobody_else_at_all(api, site, replica):
    before = replica.metric("kubefpga_admissions_total")
    created = api.create(fpga_pod("nlb0"), site.namespace)
    assert STAMP not in str(created)
    assert replica.metric("kubefpga_admissions_total") == before + 1
    with pytest.raises(ApiError, match=f'{PRIVATE}" denied.*nlb0'):
        site.admit("nlb1")

    path = secret_path(site)
    for other, status in ("/pods", 403), ("/", 404), (path[:-1], 429), (path + "0", 429):
        assert status_at(site, replica, other) == status
    for shown in replica.log_text(), replica.get("/metrics")[1]:
        assert path[-32:] not in shown


def test_a_failed_call_refuses_the_pod_and_does_not_show_the_path(api, site, replica):
    admitted = api.create(fpga_pod("nlb0"), site.namespace, dryRun="All")
    again = {**admitted, "metadata": {**admitted["metadata"], "uid": STAMP}}
    replica.stop()

    for attempt in fpga_pod("nlb0"), again:
        with pytest.raises(ApiError, match=f'failed calling webhook "{GATE}".*/pods[?]') as error:
            api.create(attempt, site.namespace)
        assert secret_path(site)[-32:] not in error.value.message + str(api.warnings)
    del again["metadata"]["managedFields"]
    with pytest.raises(ApiError, match="uid mismatch"):
        api.apply(again)


def test_the_path_changes_with_the_bundle_or_by_hand_and_no_request_fails(site, replica):
    replicas = replica, start(site)
    bundle = site.authority.cert.read_bytes() + new_authority(site.folder).cert.read_bytes()
    paths = [secret_path(site)]

    with PodStream(site, "nlb0", NLB0, threads=2) as stream:
        set_client(site, "caBundle", base64.b64encode(bundle).decode())
        wait_for(lambda: secret_path(site) not in paths)
        paths.append(secret_path(site))
        stream.wait_for_more()
        paths.append(choose_path(site))
        wait_for(lambda: secret_path(site) not in paths)
        stream.wait_for_more()
        for path in paths:
            assert [status_at(site, each, path) for each in replicas] == [200, 200]
        for path in paths:
            for each in replicas:
                wait_closed(site, each, path)
        stream.wait_for_more()


def test_a_replica_that_is_late_to_see_a_path_fails_no_request(site, replica):
    refused = replica.metric("kubefpga_admissions_total", result="refused")
    site.proxy.rule = lambda request: refusal(503, "away")
    site.proxy.cut()
    choose_path(site)

    def admit_until_turned_away():
        while replica.metric("kubefpga_admissions_total", result="refused") == refused:
            assert site.admit("nlb0") == NLB0

    with ThreadPoolExecutor() as pool:
        admitting = pool.submit(admit_until_turned_away)
        wait_for(lambda: replica.metric("kubefpga_admissions_total", result="refused") > refused)
        site.proxy.heal()
        admitting.result()


def test_an_upgrade_from_replicas_that_know_only_pods_loses_no_request(api, site):
    site.register(site.balancer.port, site.authority.cert)
    older = join(site, site.start("--shutdown-delay", "1s"))
    its_pod = pod(container("webhook", {}), name="older")
    its_pod["metadata"]["labels"] = {"older": "true"}
    api.create(its_pod, site.namespace)
    api.patch("Pod", "older", {"status": {"phase": "Running"}}, site.namespace, "status")
    site.wait_admitting("nlb0")

    with PodStream(site, "nlb0", NLB0, threads=2) as stream:
        site.register_chart(site.balancer.port)
        stream.wait_for_more()
        newer = start(site)
        site.clock.advance(100 * SETTLE_SECONDS)
        stream.wait_for_more(20)
        assert status_at(site, newer, "/pods") == 200

        older.stop()
        api.delete("Pod", "older", site.namespace)
        wait_closed(site, newer, "/pods")
        stream.wait_for_more()


def test_pods_opens_again_for_a_configuration_without_private_webhooks(api, site, replica):
    path = secret_path(site)
    api.delete(CONFIGURATION, site.namespace)
    assert status_at(site, replica, "/pods") == 403

    site.register(site.balancer.port, site.authority.cert)
    wait_closed(site, replica, path)
    assert status_at(site, replica, "/pods") == 200
    site.wait_admitting("nlb0")


def test_it_is_not_ready_while_the_api_server_cannot_make_the_private_call(site):
    site.register_chart(site.balancer.port)
    set_client(site, "caBundle", "")
    site.proxy.rule = lambda request: (
        refusal(403, "no updates") if request.method == "PUT" else None)
    replica = site.start("--webhook-configuration", site.namespace)
    wait_for(lambda: "no updates" in replica.get("/readyz")[1])
    assert status_at(site, replica, "/pods") == 403

    site.proxy.heal()
    wait_for(lambda: f"{PRIVATE} to have a caBundle" in replica.get("/readyz")[1])


def test_its_own_ca_and_a_path_reach_every_webhook_of_both_configurations(api, site):
    site.register_chart(site.balancer.port, with_bundle=False)
    replica = join(site, site.start_self_managed())
    site.wait_admitting("nlb0")
    authority = api.get("Secret", SECRET, site.namespace)["data"]["ca.crt"]

    for name in site.configurations:
        for webhook in api.get(CONFIGURATION, name)["webhooks"]:
            assert webhook["clientConfig"]["caBundle"] == authority
            status = status_at(site, replica, urlsplit(webhook["clientConfig"]["url"]).path)
            assert status == (200 if webhook["name"].startswith("private.") else 403)


def test_a_crowd_of_strangers_displaces_no_connection_of_the_api_server(site, replica):
    kept = site.enter_context(replica.connect())
    body = review(fpga_pod("nlb0"), site.namespace)
    assert replica.post(body, secret_path(site), kept)[0] == 200
    for _ in range(700):
        site.enter_context(socket.create_connection(("127.0.0.1", replica.port), DEADLINE_SECONDS))
    wait_for(lambda: replica.metric("kubefpga_webhook_dropped_connections_total") > 100)

    assert replica.post(body, secret_path(site), kept)[0] == 200
