"""Every kind of object changes at once under the webhook and two controllers.

It is here to give ThreadSanitizer work. Without that, it shows that the daemons settle.
"""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import workloads
from support.admission import Webhook, container, make_certificate, pod, review
from support.cards import BLANK, NLB0, NLB3
from support.simulated_node import SimulatedNode
from support.tuning import delivered, entry, kernel_tuning
from support.waiting import wait_for

PASSES = 6  # of each job, under each leader
JOBS = ("grants", "node-labels", "node-taints", "pools", "bitstreams", "mapping-status")
DIGESTS = ("ab" * 32, "cd" * 32)


class Churn:
    """Each step takes a number, and leaves the same objects whenever that is a multiple of 6."""

    def __init__(self, api, namespace, webhook):
        self.api, self.namespace, self.webhook = api, namespace, webhook
        workloads.map_functions(api, namespace, ["nlb0"])
        self.node = SimulatedNode(api, [BLANK, NLB3], "region")
        self.pod = self.node.run(namespace, workloads.admitted_container("main", NLB0))
        # Or the pool may take this device while the other is unhealthy, and would then keep it.
        self.node.set_status(0, holder={"uid": self.pod["metadata"]["uid"]})
        self.steps = (self.mappings, self.tunings, self.bitstreams, self.pools, self.devices,
                      self.nodes, self.admissions, self.admissions)

    def rewrite(self, number, obj):
        if number % 3 == 2:
            self.api.delete(obj["kind"], obj["metadata"]["name"], self.namespace)
        else:
            self.api.apply(obj, self.namespace)

    def mappings(self, number):
        self.rewrite(number, workloads.function_mapping("f", (NLB3, NLB0)[number % 2]))

    def tunings(self, number):
        self.rewrite(number, kernel_tuning("t", ["nlb0", "f"], [entry(WGS1=8 << number % 2)]))

    def bitstreams(self, number):
        for name, afu_id in (("nlb0", NLB0), ("nlb3", NLB3)):
            self.rewrite(number, workloads.bitstream(name, afu_id, DIGESTS[number % 2]))

    def pools(self, number):
        self.rewrite(number, workloads.pool("warm", NLB3, 1 + number % 2))

    def devices(self, number):
        odd = number % 2 == 1
        failed = {"storeId": NLB0, "payloadSha256": DIGESTS[0], "likelyCause": True}
        self.node.set_status(
            1, healthy=not odd, failedBitstream=failed if odd else None,
            moveRequestedAt=str(number) if odd else None,
            bitstreams=[{"name": "nlb3", "sha256": DIGESTS[0], "state": "Ready"}])
        if number % 3 == 2:
            self.node.set_status(0, claim=None)
        else:
            self.node.claim(self.pod)

    def nodes(self, number):
        self.node.set_ready(("True", "Unknown")[number % 2])
        passing = SimulatedNode(self.api, [NLB0], "af")
        self.api.delete("FpgaDevice", passing.device_name(0))
        self.api.delete("Node", passing.name)

    def admissions(self, _):
        self.webhook.admit(pod(container({"nlb0": 1})), self.namespace)
        # Allowed or not, as the mapping comes and goes.
        self.webhook.answer(review(pod(container({"f": 1})), self.namespace))

    @contextlib.contextmanager
    def running(self):
        done = threading.Event()

        def repeat(step):
            for number in itertools.count():
                step(number)
                if done.wait(0.02) and number % 6 == 0:
                    return

        with ThreadPoolExecutor(len(self.steps)) as threads:
            futures = [threads.submit(repeat, step) for step in self.steps]
            try:
                yield
            finally:
                done.set()
                for future in futures:
                    future.result()


@pytest.fixture
def churn(api, control_plane, namespace, tmp_path):
    # Other tests' mappings count the same devices, so each pass would rewrite their statuses too.
    for kind in ("AcceleratorFunction", "FpgaRegion"):
        for other in {mapping["metadata"]["namespace"] for mapping in api.list(kind)}:
            api.delete(kind, None, other)
    flags = ("--kubeconfig", control_plane.kubeconfig, "--warm-placement")
    with Webhook(make_certificate(tmp_path), *flags) as webhook:
        yield Churn(api, namespace, webhook.wait_ready())
    for kind in ("Bitstream", "FpgaPool", "FpgaDevice"):
        api.delete(kind, None)


def wait_for_passes(controller):
    for job in JOBS:
        wait_for(lambda: controller.metric("kubefpga_reconciles_total", queue=job) >= PASSES, job)


def test_the_daemons_settle_after_a_churn(api, control_plane, daemon, namespace, churn):
    flags = ("--kubeconfig", control_plane.kubeconfig, "--leader-elect", "--namespace", namespace)
    first = daemon("controller", *flags)
    first.wait_log("answering claims")
    second = daemon("controller", *flags).wait_ready()

    with churn.running():
        wait_for_passes(first)
        first.stop()
        wait_for_passes(second)

    def status(kind, name):
        return api.get(kind, name, namespace).get("status", {})

    def tuning():
        return delivered(
            churn.webhook.admit(pod(container({"f": 1})), namespace)["spec"]["containers"][0])

    node = churn.node
    assert node.granted() == NLB0
    wait_for(lambda: "rejectedDigests" not in node.spec()["function"])
    wait_for(lambda: node.spec(1).keys() == {"nodeName", "pool"})
    wait_for(lambda: "kubefpga.io/reprogramming" not in node.taints())
    wait_for(lambda: workloads.warm_label(NLB3) in node.labels())
    wait_for(lambda: status("AcceleratorFunction", "f").get("devices") == 2)
    wait_for(lambda: status("FpgaPool", "warm").get("readyReplicas") == 1)
    wait_for(lambda: [status("Bitstream", name).get("ready") for name in ("nlb0", "nlb3")] == [
        "0/1", "1/1"])
    wait_for(lambda: tuning() == [entry(WGS1=8)])
