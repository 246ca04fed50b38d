"""The CA that the webhook keeps for itself."""

import base64
import copy
import ssl
import threading
import time

import pytest

from support.authority import RSA, new_authority
from support.balancer import Balancer
from support.cards import NLB0
from support.fault_proxy import refusal
from support.replicas import CONFIGURATION, SECRET, Installation, PodStream
from support.waiting import DEADLINE_SECONDS, wait_for
from support.wall_clock import WallClock
from support.workloads import function_mapping

DAY = 86400
SETTLE_SECONDS = 10
BUNDLE_PATH = "/webhooks/0/clientConfig/caBundle"


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        api.create(function_mapping("nlb0", NLB0), installation.namespace)
        installation.balancer = installation.enter_context(Balancer())
        installation.register(installation.balancer.port)
        yield installation


def start(site, count, *flags):
    replicas = [site.start_self_managed(*flags) for _ in range(count)]
    for replica in replicas:
        site.balancer.add(replica.wait_ready())
    wait_for(lambda: len(site.balancer.ready_ports) == count)
    site.wait_admitting("nlb0")
    return replicas


def bundle(site):
    client = site.api.get(CONFIGURATION, site.namespace)["webhooks"][0]["clientConfig"]
    return base64.b64decode(client.get("caBundle", "")).decode()


def stored(site):
    secret = site.api.get("Secret", SECRET, site.namespace)
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def store(site, data):
    site.api.create({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": data,
    }, site.namespace)


def is_signed_by(replica, ca_pem):
    try:
        return bool(replica.certificate(ca_pem))
    except ssl.SSLCertVerificationError:
        return False


def stop_clock(site, ahead=0):
    """For the replicas that start from now on."""
    clock = WallClock(site.folder, time.time() + ahead)
    site.env.update(clock.env)
    return clock


def stop_clock_ahead(site):
    """Certificates are backdated an hour, so even the briefest is then valid for the whole test."""
    return stop_clock(site, ahead=20 * 60)


def reconcile(site, replicas):
    """Returns once each has gone through its work from start to end."""
    def rounds(replica):
        return replica.metric("kubefpga_reconciles_total", queue="certificates")

    def nudged_twice():
        note = {"metadata": {"annotations": {"nudge": f"{time.monotonic_ns()}"}}}
        site.api.patch("Secret", SECRET, note, site.namespace)
        return all(rounds(replica) >= count + 2 for replica, count in zip(replicas, before))

    before = list(map(rounds, replicas))
    wait_for(nudged_twice)


def wait_signed_by(site, clock, replicas, ca_pem):
    """Lets a new CA settle, in small steps since a replica may be late to see it."""
    def signed():
        clock.advance(SETTLE_SECONDS // 2)
        reconcile(site, replicas)
        return all(is_signed_by(replica, ca_pem) for replica in replicas)

    wait_for(signed)


def test_it_makes_a_ca_and_a_restart_keeps_it(site):
    [first] = start(site, 1)
    secret = stored(site)

    assert sorted(secret) == ["ca.crt", "ca.key"]
    assert bundle(site) == secret["ca.crt"]
    assert first.certificate(secret["ca.crt"], name=f"webhook.{site.namespace}.svc")
    for metric, days in ("certificate", 7), ("ca", 365):
        expiry = first.metric(f"kubefpga_{metric}_expiry_timestamp_seconds")
        assert expiry == pytest.approx(time.time() + days * DAY, abs=600)

    first.stop()
    site.proxy.requests.clear()
    second = site.start_self_managed().wait_ready()
    assert is_signed_by(second, secret["ca.crt"])
    assert {request.method for request in site.proxy.requests} == {"GET"}


def test_replicas_that_race_agree_on_one_ca(site):
    all_creating = threading.Barrier(3, timeout=DEADLINE_SECONDS)

    def race(request):
        if request.method == "POST" and not all_creating.broken:
            all_creating.wait()
            site.proxy.heal()

    site.proxy.rule = race
    replicas = start(site, 3)

    created = [request.status for request in site.proxy.requests if request.method == "POST"]
    assert created.count(201) == 1 and created.count(409) >= 2
    assert bundle(site) == stored(site)["ca.crt"]
    assert all(is_signed_by(replica, bundle(site)) for replica in replicas)


def test_it_is_not_ready_until_the_bundle_trusts_it(api, site):
    api.delete(CONFIGURATION, site.namespace)
    site.proxy.rule = lambda request: (
        refusal(403, "no updates") if request.method == "PUT" else None)
    webhook = site.start_self_managed()
    wait_for(lambda: "there is no MutatingWebhookConfiguration" in webhook.get("/readyz")[1])
    assert not api.find("Secret", SECRET, site.namespace)

    site.register(webhook.port)
    wait_for(lambda: "no updates" in webhook.get("/readyz")[1])
    site.proxy.heal()
    webhook.wait_ready()
    site.wait_admitting("nlb0")


def test_certificates_and_the_ca_renew_with_no_failed_request(site):
    clock = stop_clock_ahead(site)
    replicas = start(site, 2, "--tls-ca-lifetime", "9m", "--tls-lifetime", "4m")
    authorities = [stored(site)["ca.crt"]]

    def leaves():
        # The API server keeps its connections, so also shake hands anew, trusting what it would.
        return {replica.certificate(bundle(site)) for replica in replicas}

    with PodStream(site, "nlb0", NLB0, threads=1) as stream:
        for _ in range(2):
            before = leaves()
            clock.advance(3 * 60)
            reconcile(site, replicas)
            assert leaves().isdisjoint(before)
            assert stored(site)["ca.crt"] == authorities[-1]

            clock.advance(3 * 60)
            reconcile(site, replicas)
            wait_for(lambda: stored(site)["ca.crt"] not in authorities)
            authorities.append(stored(site)["ca.crt"])
            wait_for(lambda: authorities[-1] in bundle(site))
            stream.wait_for_more()
            wait_signed_by(site, clock, replicas, authorities[-1])
        stream.wait_for_more()
    assert bundle(site) == "".join(authorities[1:]), "what has expired is dropped"


def test_certificates_renew_while_the_api_server_is_away(site):
    clock = stop_clock_ahead(site)
    [webhook] = start(site, 1, "--tls-lifetime", "6s")
    site.proxy.rule = lambda request: refusal(503, "away")
    site.proxy.cut()

    before = webhook.certificate()
    clock.advance(4)
    wait_for(lambda: webhook.certificate() != before)
    assert is_signed_by(webhook, bundle(site))
    assert webhook.ready()


def test_a_new_ca_settles_before_it_signs_even_for_a_replica_that_starts_meanwhile(api, site):
    clock = stop_clock(site)
    [first] = start(site, 1)
    old = stored(site)["ca.crt"]
    api.delete("Secret", SECRET, site.namespace)
    new = wait_for(lambda: stored(site))["ca.crt"]
    wait_for(lambda: new in bundle(site))

    second = site.start_self_managed()
    wait_for(lambda: "every API server to see the new CA" in second.get("/readyz")[1])
    clock.advance(SETTLE_SECONDS - 1)
    reconcile(site, [first, second])
    assert is_signed_by(first, old)
    assert not second.ready()

    wait_signed_by(site, clock, [first, second], new)
    second.wait_ready()

    # With the clock stopped, one that waited for a CA that has long settled would wait for ever.
    clock.advance(20 * 60)
    assert is_signed_by(site.start_self_managed().wait_ready(), new)


@pytest.mark.parametrize("change", [
    {"op": "remove", "path": BUNDLE_PATH},
    {"op": "replace", "path": BUNDLE_PATH, "value": base64.b64encode(b"\n").decode()},
], ids=["removed", "placeholder"])
def test_a_wiped_bundle_is_mended(api, site, change):
    start(site, 2)
    api.patch(CONFIGURATION, site.namespace, [change])

    wait_for(lambda: bundle(site) == stored(site)["ca.crt"])
    site.wait_admitting("nlb0")


def test_a_deleted_secret_gives_a_new_ca_with_no_failed_request(api, site):
    clock = stop_clock(site)
    replicas = start(site, 2)
    old = stored(site)["ca.crt"]

    with PodStream(site, "nlb0", NLB0, threads=1) as stream:
        api.delete("Secret", SECRET, site.namespace)
        new = wait_for(lambda: stored(site))["ca.crt"]
        wait_for(lambda: new in bundle(site))
        stream.wait_for_more()
        wait_signed_by(site, clock, replicas, new)
        stream.wait_for_more()
    assert new != old
    assert bundle(site).startswith(old + new)

    api.patch(CONFIGURATION, site.namespace, [{"op": "remove", "path": BUNDLE_PATH}])
    assert old not in wait_for(lambda: bundle(site)), "that is how a leaked CA is revoked"


def test_a_new_ca_signs_nothing_until_the_bundle_has_it(api, site):
    [webhook] = start(site, 1)
    old = stored(site)["ca.crt"]
    site.proxy.rule = lambda request: (
        refusal(403, "no updates") if request.method == "PUT" else None)

    api.delete("Secret", SECRET, site.namespace)
    wait_for(lambda: webhook.metric("kubefpga_api_requests_total", method="PUT", code=403) >= 3)
    assert stored(site)["ca.crt"] != old
    assert is_signed_by(webhook, old)
    assert webhook.ready()


def test_a_ca_that_is_already_there_is_used_and_others_stay_trusted(site):
    ours, other = new_authority(site.folder, RSA), new_authority(site.folder)
    data = {"ca.crt": ours.cert.read_text(), "ca.key": ours.key.read_text()}
    store(site, data)
    site.register(site.balancer.port, other.cert)

    start(site, 1, "--tls-ca-lifetime", "12s")  # which shortens the wait for the CA to settle
    assert stored(site) == data
    assert bundle(site) == other.cert.read_text() + data["ca.crt"]


def test_a_secret_without_a_ca_gets_one_and_keeps_its_other_keys(site):
    store(site, {"note": "kept"})
    [webhook] = start(site, 1)

    assert stored(site)["note"] == "kept"
    assert is_signed_by(webhook, stored(site)["ca.crt"])


def test_a_users_ca_is_never_renewed_or_replaced(api, site):
    clock = stop_clock(site)
    theirs = new_authority(site.folder)
    data = {"ca.crt": theirs.cert.read_text(), "ca.key": theirs.key.read_text()}
    [webhook] = start(site, 1)
    api.patch("Secret", SECRET, {"stringData": data}, site.namespace)
    wait_signed_by(site, clock, [webhook], data["ca.crt"])

    clock.advance(3640 * DAY)
    reconcile(site, [webhook])
    assert stored(site) == data and webhook.ready()
    assert len(webhook.logs("your CA expires soon, and is yours to renew")) == 1

    clock.advance(20 * DAY)
    reconcile(site, [webhook])
    assert stored(site) == data
    assert f"your CA in Secret {site.namespace}/{SECRET} expired" in webhook.get("/readyz")[1]


@pytest.mark.parametrize("key", ["ca.crt", "ca.key"])
def test_half_of_a_users_ca_is_left_alone_and_named(api, site, key):
    theirs = new_authority(site.folder)
    half = {key: (theirs.cert if key == "ca.crt" else theirs.key).read_text()}
    [first] = start(site, 1)
    expected = {**stored(site), **half}
    api.patch("Secret", SECRET, {"stringData": half}, site.namespace)

    second = site.start_self_managed()
    wait_for(lambda: "the key is not the certificate's" in second.get("/readyz")[1])
    reconcile(site, [first, second])
    assert stored(site) == expected
    assert first.ready() and site.admit("nlb0") == NLB0


def test_a_renewal_keeps_all_that_is_the_users(api, site):
    clock = stop_clock(site)
    theirs = "# ours\n" + new_authority(site.folder).cert.read_text()
    [webhook] = start(site, 1)
    old = stored(site)["ca.crt"]
    api.patch("Secret", SECRET, {"stringData": {"ca.crt": old + theirs}}, site.namespace)
    foreign = copy.deepcopy(api.get(CONFIGURATION, site.namespace)["webhooks"][0])
    foreign.update(name="other.example.com", clientConfig={"url": "https://other.invalid/"},
                   rules=[{**foreign["rules"][0], "resources": ["nothing"]}])
    api.patch(CONFIGURATION, site.namespace, [
        {"op": "add", "path": "/webhooks/-", "value": foreign},
        {"op": "add", "path": BUNDLE_PATH,
         "value": base64.b64encode((old + theirs).encode()).decode()}])
    reconcile(site, [webhook])

    clock.advance(3660 * DAY)  # by when theirs has expired too
    reconcile(site, [webhook])
    wait_for(lambda: old not in bundle(site))
    new = stored(site)["ca.crt"].removesuffix(theirs)
    assert new != old and stored(site)["ca.crt"] == new + theirs
    assert bundle(site) == theirs + new
    assert api.get(CONFIGURATION, site.namespace)["webhooks"][1] == foreign
