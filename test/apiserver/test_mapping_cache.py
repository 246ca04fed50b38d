"""The webhook's cache of mappings, and its second look before a denial."""

import contextlib
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import workloads
from support.admission import Webhook, container, headers, pod, review
from support.cards import NLB0, NLB3
from support.claiming import asking, build, fpga_function
from support.fault_proxy import FaultProxy, refusal
from support.replicas import WATCHES, Installation, afu_of, fpga_pod
from support.waiting import DEADLINE_SECONDS, wait_for
from support.workloads import function_mapping

KIND = "AcceleratorFunction"
MIB = 1 << 20
READERS = 4


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        api.create(function_mapping("known", NLB0), installation.namespace)
        yield installation


@pytest.fixture
def webhook(site):
    replica = site.start().wait_ready()
    wait_for(lambda: len(site.proxy.watches()) == WATCHES)
    return replica


def is_live_read(request, namespace):
    return request.path.endswith(f"/namespaces/{namespace}/acceleratorfunctions")


def live_reads(site):
    return [request for request in site.proxy.requests if is_live_read(request, site.namespace)]


def test_it_is_not_ready_until_both_kinds_are_cached(site):
    site.proxy.rule = lambda request: (
        refusal(503, "not yet") if request.resource == "fpgaregions" else None)
    webhook = site.start()

    wait_for(lambda: webhook.get("/readyz") == (503, "list fpgaregions: not yet\n"))
    assert webhook.get("/healthz")[0] == 200
    site.proxy.heal()
    webhook.wait_ready()


def test_edits_and_deletions_come_by_the_watch(api, site, webhook):
    assert webhook.resolve(site.namespace, "known") == NLB0
    requests_before = len(site.proxy.requests)

    api.patch(KIND, "known", {"spec": {"afuId": NLB3}}, site.namespace)
    wait_for(lambda: webhook.resolve(site.namespace, "known") == NLB3)
    assert len(site.proxy.requests) == requests_before

    api.delete(KIND, "known", site.namespace)
    wait_for(lambda: webhook.resolve(site.namespace, "known") is None)


def test_a_mapping_and_its_pod_in_one_apply_work_with_the_watch_stalled(
        api, control_plane, site, webhook):
    site.register(webhook.port, site.authority.cert)
    site.wait_admitting("known")
    site.proxy.drop_events = True
    objects = [made for n in range(10) for made in (
        function_mapping(f"new-{n}", NLB3), fpga_pod(f"new-{n}", name=f"pod-{n}"))]

    control_plane.kubectl("apply", "--validate=false", "-n", site.namespace, "-f", "-",
                          stdin="\n".join(map(json.dumps, objects)))

    assert [afu_of(pod) for pod in api.list("Pod", site.namespace)] == [NLB3] * 10


def answer_for_function(site, webhook):
    asked = review(workloads.pod(asking("main", {"compress": 1})), site.namespace)
    return json.loads(webhook.post(asked)[1])["response"]


def test_a_function_and_its_new_bitstream_work_with_the_watch_stalled(api, site, webhook):
    site.proxy.drop_events = True
    api.create(build(site.namespace, NLB3))
    api.create(fpga_function("compress", site.namespace), site.namespace)

    assert answer_for_function(site, webhook)["allowed"]


@pytest.mark.parametrize("lacking, code, cause", [
    ("/fpgafunctions", 404, "list fpgafunctions"),
    ("/bitstreams", 403, "list bitstreams"),
    ("/resource.k8s.io/v1", 404, "came with Kubernetes 1.34")])
def test_what_only_a_function_needs_holds_up_no_other_pod(api, site, lacking, code, cause):
    api.create(build(site.namespace, NLB3))
    api.create(fpga_function("compress", site.namespace), site.namespace)
    site.proxy.rule = lambda request: refusal(code, "no") if lacking in request.path else None
    webhook = site.start().wait_ready()

    assert webhook.resolve(site.namespace, "known") == NLB0
    wait_for(lambda: cause in str(answer_for_function(site, webhook).get("status")))


def test_a_flood_of_unknown_names_is_rate_limited_and_denies_no_new_mapping(api, site, webhook):
    site.proxy.drop_events = True
    done = threading.Event()

    def flood(namespaces):
        for namespace in itertools.takewhile(lambda _: not done.is_set(), namespaces):
            assert webhook.resolve(namespace, "unknown") is None

    started = time.monotonic()
    with ThreadPoolExecutor(12) as pool:
        floods = [pool.submit(flood, itertools.repeat(site.namespace)) for _ in range(8)]
        floods += [pool.submit(flood, (f"other-{n}" for n in itertools.count())) for _ in range(4)]
        try:
            for n in range(10):
                api.create(function_mapping(f"new-{n}", NLB3), site.namespace)
                assert webhook.resolve(site.namespace, f"new-{n}") == NLB3
        finally:
            done.set()
    for finished in floods:
        finished.result()
    assert len(live_reads(site)) <= 1 + 10 * (time.monotonic() - started)
    connections = {request.connection for request in site.proxy.requests}
    assert len(connections) <= WATCHES + READERS + 1, "the last is for discovery"


def test_the_watch_rescues_a_pod_whose_read_hangs(api, site, webhook):
    site.proxy.rule = lambda request: FaultProxy.SILENCE
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(webhook.resolve, site.namespace, "late")
        wait_for(lambda: live_reads(site))
        api.create(function_mapping("late", NLB3), site.namespace)
        assert answer.result() == NLB3


def hold_first_read(site):
    """Returns events: the server has answered the read; the answer may go on."""
    answered, release = threading.Event(), threading.Event()

    def hold(request):
        if is_live_read(request, site.namespace) and not answered.is_set():
            answered.set()
            release.wait(DEADLINE_SECONDS)

    site.proxy.before_answer = hold
    return answered, release


def test_a_slow_read_undoes_nothing_that_the_watch_has_seen(api, site, webhook):
    api.create(function_mapping("edited", NLB0), site.namespace)
    wait_for(lambda: webhook.metric("kubefpga_cache_objects", resource="acceleratorfunctions")
             == len(api.list(KIND)))
    answered, release = hold_first_read(site)

    with ThreadPoolExecutor() as pool:
        denial = pool.submit(webhook.resolve, site.namespace, "unknown")
        assert answered.wait(DEADLINE_SECONDS)
        api.delete(KIND, "known", site.namespace)
        api.patch(KIND, "edited", {"spec": {"afuId": NLB3}}, site.namespace)
        wait_for(lambda: webhook.resolve(site.namespace, "edited") == NLB3)
        release.set()
        assert denial.result() is None

    assert webhook.resolve(site.namespace, "known") is None
    assert webhook.resolve(site.namespace, "edited") == NLB3


def test_a_read_that_began_before_the_pod_came_does_not_judge_it(api, site, webhook):
    site.proxy.drop_events = True
    answered, release = hold_first_read(site)

    with ThreadPoolExecutor() as pool:
        pool.submit(webhook.resolve, site.namespace, "unknown")
        assert answered.wait(DEADLINE_SECONDS)
        api.create(function_mapping("new", NLB3), site.namespace)
        threading.Timer(0.5, release.set).start()
        assert webhook.resolve(site.namespace, "new") == NLB3


def test_it_stops_cleanly_while_a_read_hangs(site, webhook):
    site.proxy.rule = lambda request: FaultProxy.SILENCE
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(webhook.resolve, site.namespace, "unknown")
        wait_for(lambda: live_reads(site))
        webhook.stop()
        assert answer.result() is None


def test_a_pod_that_comes_later_does_not_prolong_the_wait_of_an_earlier_one(site, webhook):
    site.proxy.rule = lambda request: FaultProxy.SILENCE
    numbers = itertools.count()

    def time_of_denial(namespace):
        assert webhook.resolve(namespace, "unknown") is None
        return time.monotonic()

    def are_answered_apart():
        """Both queue behind busy readers, and then share a read. A stall spoils one attempt."""
        site.proxy.requests.clear()
        with ThreadPoolExecutor(READERS + 2) as pool:
            for _ in range(READERS):
                pool.submit(time_of_denial, f"busy-{next(numbers)}")
            wait_for(lambda: len(site.proxy.requests) >= READERS)
            namespace = f"shared-{next(numbers)}"
            earlier = pool.submit(time_of_denial, namespace)
            time.sleep(1.5)
            later = pool.submit(time_of_denial, namespace)
            return later.result() - earlier.result() > 1

    wait_for(are_answered_apart, "the earlier pod to be answered first")


@pytest.fixture
def stalled_webhook(site):
    """One whose reads hang."""
    env = {**site.env, "ASAN_OPTIONS": "quarantine_size_mb=0"}  # or ASan keeps what is freed
    with Webhook((site.pair.cert, site.pair.key), "--tuning=false", "--read-timeout", "5m",
                 env=env) as started:
        started.tls.load_verify_locations(site.authority.cert)
        started.wait_ready()
        wait_for(lambda: len(site.proxy.watches()) == WATCHES)
        site.proxy.rule = lambda request: FaultProxy.SILENCE
        yield started


def test_pods_that_wait_do_not_keep_their_parsed_form(stalled_webhook):
    """That of this pod takes 5 MiB."""
    asking = review(pod(container({"unknown": 1}, env=[{"name": "FPGA_"}] * 15000)))
    body = json.dumps(asking, separators=(",", ":")).encode()
    before = stalled_webhook.peak_memory()

    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(stalled_webhook.answer, [body] * 40))

    assert all("try again" in answer["status"]["message"] for answer in answers)
    assert stalled_webhook.peak_memory() - before < 80 * MIB


def test_what_a_waiting_pod_keeps_counts_as_body(stalled_webhook):
    """Half a MiB of body fits the room that is left, but not the MiB that its variables take."""
    env = [{"name": "FPGA_AFU_1"}] * 512
    asking = review(pod(*(container({"unknown": 1}, f"c{n}", env=env) for n in range(40))))

    with contextlib.ExitStack() as stack:
        for _ in range(3):
            client = stack.enter_context(stalled_webhook.socket())
            client.sendall(headers(7 * MIB) + b" " * 5 * MIB)
        wait_for(lambda: stalled_webhook.unread_bytes() == 0)

        # Once the others have had their second, one of them gives way instead.
        assert stalled_webhook.post(asking).status == 503 or stalled_webhook.metric(
            "kubefpga_webhook_dropped_connections_total", reason="crowded") == 1
    wait_for(lambda: stalled_webhook.post(asking).status == 200)
