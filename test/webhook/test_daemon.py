"""Starting, being watched, and stopping."""

import contextlib
import json
import signal
import ssl

import pytest

from support.admission import ARRIA, container, pairs, pod, review
from support.binary import preloading
from support.commands import command
from support.manifests import EXAMPLE_MAPPINGS
from support.paths import tool
from support.waiting import wait_for

GOOD = review(pod(container({"nlb0": 1})))


def test_metrics_count_each_result_and_satisfy_promtool(start_webhook):
    with start_webhook() as webhook:
        admitted = webhook.admit(pod(container({"nlb0": 1})))
        for _ in range(2):
            webhook.admit(admitted)
        for _ in range(3):
            webhook.denial(pod(container({"unknown": 1})), 'odd"\nnamespace')
        for _ in range(4):
            webhook.post(b"{")
        text = webhook.get("/metrics")[1]

        assert [webhook.metric("kubefpga_admissions_total", result=result)
                for result in ("patched", "unchanged", "denied", "refused")] == [1, 2, 3, 4]
        assert webhook.metric("kubefpga_admission_duration_seconds_count") == 10
        assert webhook.metric("kubefpga_admission_duration_seconds_sum") > 0
        assert "odd" not in text
        command(tool("promtool"), "check", "metrics", stdin=text)


def test_logs_hold_users_text_as_text_and_no_env_value(start_webhook):
    forged = 'x"}\n{"level":"error","msg":"forged"}'
    secret = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
    env = [{"name": "TOKEN", "value": secret}, *pairs((ARRIA, secret))]

    with start_webhook("--log-level", "debug") as webhook:
        webhook.denial(pod(container({forged: 1}, env=env)), forged)
        webhook.denial(pod(container({f"region-{ARRIA}": 1}, env=env)))
        webhook.admit(pod(container({"nlb0": 1}, env=env)))
        body = json.dumps(review(pod(container({"nlb0": 1}, env=env))))
        webhook.post(body.replace(secret, secret + "\\q").encode())

        assert [record["namespace"] for record in webhook.logs("denied a pod")] == [
            forged, "default"]
        assert webhook.logs("allowed a request") and webhook.logs("refused a request", status=400)
        assert not webhook.logs("forged") and secret not in webhook.log_text()


def test_admitting_logs_nothing_by_default(webhook):
    before = webhook.log_text()
    webhook.answer(GOOD)

    assert webhook.log_text() == before


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_versions(start_webhook, version):
    with start_webhook() as webhook:
        webhook.tls.minimum_version = webhook.tls.maximum_version = version

        assert webhook.answer(GOOD)["allowed"]


def test_during_the_shutdown_delay_it_is_unready_but_serves(start_webhook):
    with start_webhook("--shutdown-delay", "1h") as webhook:
        with contextlib.closing(webhook.connect()) as kept:
            assert not webhook.post(GOOD, kept).will_close

            webhook.process.send_signal(signal.SIGTERM)
            webhook.wait_log("draining")
            try:
                assert webhook.get("/readyz") == (503, "shutting down\n")
                assert webhook.get("/healthz")[0] == 200
                for response in (webhook.post(GOOD, kept), webhook.post(GOOD)):
                    assert response.status == 200 and response.will_close
            finally:
                webhook.kill()


def test_a_request_under_way_is_finished_and_idle_connections_are_not_waited_for(start_webhook):
    def refuses_connections():
        try:
            webhook.socket(handshake=False).close()
        except ConnectionError:
            return True

    def body():
        text = json.dumps(GOOD).encode()
        yield text[:20]
        wait_for(lambda: webhook.unread_bytes() == 0)
        webhook.process.send_signal(signal.SIGTERM)
        wait_for(refuses_connections)
        yield text[20:]

    with start_webhook("--read-timeout", "5m") as webhook:
        with contextlib.closing(webhook.connect()) as idle, webhook.socket():
            webhook.answer(GOOD, idle)

            assert webhook.answer(body())["patch"]
            webhook.wait_exit()


LATE_WORKERS = """
#define _GNU_SOURCE
#include <poll.h>
#include <unistd.h>

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
    int ready = ppoll(fds, count, timeout_ms < 0 ? NULL : &timeout, NULL);

    if (ready > 0 && gettid() != getpid())
        usleep(200000);
    return ready;
}
"""


def test_a_request_that_has_arrived_but_is_unread_is_answered(start_webhook, tmp_path):
    env = preloading(tmp_path / "late-workers.so", LATE_WORKERS)

    with start_webhook(env=env) as webhook, contextlib.closing(webhook.connect()) as kept:
        webhook.answer(GOOD, kept)
        kept.request("POST", "/pods", json.dumps(GOOD), {"Content-Type": "application/json"})
        webhook.stop()

        assert json.load(kept.getresponse())["response"]["patch"]


def test_it_says_why_it_cannot_start(kubefpga, certificate, webhook, tmp_path):
    tls = ["--tls-cert", certificate[0], "--tls-key", certificate[1]]
    (tmp_path / "card.yaml").write_text(json.dumps({
        "apiVersion": "fpga.intel.com/v2", "kind": "FpgaRegion", "metadata": {"name": "card"},
        "spec": {"interfaceId": ARRIA}}))
    taken = f"127.0.0.1:{webhook.port}"

    assert "--tls-cert" in kubefpga("webhook", status=2).stderr
    assert "--read-timeout" in kubefpga("webhook", *tls, "--read-timeout", "0s", status=2).stderr
    assert "absent.yaml" in kubefpga(
        "webhook", *tls, "--mappings", tmp_path / "absent.yaml", status=1).stderr
    assert "in use" in kubefpga(
        "webhook", *tls, "--mappings", tmp_path / "card.yaml", "--listen", taken, status=1).stderr


ALLOCATOR_SPY = r"""
#include <stdio.h>

void json_set_alloc_funcs(void *allocate, void *release)
{
    fputs("allocator replaced\n", stderr);
}
"""


def test_no_other_verb_replaces_janssons_allocator(kubefpga, certificate, tmp_path):
    env = preloading(tmp_path / "spy.so", ALLOCATOR_SPY)
    cert, key = certificate
    no_cluster = ["--kubeconfig", tmp_path / "absent"]

    def replaces(*args, status):
        return "allocator replaced" in kubefpga(*args, env=env, status=status).stderr

    assert replaces("webhook", "--tls-cert", cert, "--tls-key", key, *no_cluster, status=1)
    assert not replaces("controller", *no_cluster, status=1)
    assert not replaces("agent", "--node-name", "here", *no_cluster, status=1)
    assert not replaces("mutate", "-f", EXAMPLE_MAPPINGS, "--mappings", EXAMPLE_MAPPINGS, status=0)
