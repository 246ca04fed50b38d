"""Whose word has the controller evict a pod. The tests play the agents."""

import time

import pytest

from support import operating, workloads
from support.cards import BLANK, NLB0
from support.replacing import allocated_claim, is_leaving, job_pod_metadata, reserve
from support.rig import Pod
from support.simulated_node import SimulatedNode
from support.waiting import wait_for

FAILED = [operating.condition("Intact", False, "Faulty", "it is dead")]
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "1", "controller": True}
FPGA = workloads.admitted_container("main", NLB0)


@pytest.fixture
def node(api, daemon, control_plane, namespace):
    workloads.map_functions(api, namespace, ["nlb0"])
    daemon("controller", "--kubeconfig", control_plane.kubeconfig).wait_ready()
    yield SimulatedNode(api, [BLANK] * 4, "region")
    api.delete("FpgaDevice", None)
    api.delete("AcceleratorFunction", None, namespace)


@pytest.fixture
def run(api, node, namespace):
    def create(container=FPGA, metadata=None, **fields):
        pod = workloads.pod(container, **{"nodeName": node.name, **fields})
        pod["metadata"].update(metadata or {"ownerReferences": [OWNER]})
        return api.create(pod, namespace)

    return create


def test_an_agents_word_reaches_only_the_pod_that_was_granted_its_device(api, node, run):
    elsewhere, plain = run(nodeName="other"), run(workloads.container("main", {}))
    for index, pod in enumerate([elsewhere, plain]):
        node.claim(pod, [index])
        node.refused(index)
    holder, borrower, bystander = run(), run(), run()
    node.claim(borrower, [2])
    node.granted(2)
    # Under the grant of another pod.
    node.claim(borrower, [2], pod=bystander["metadata"]["name"])
    node.claim(holder, [3])
    node.granted(3)

    node.set_all(conditions=FAILED)
    wait_for(lambda: Pod(api, holder).events("FpgaPodEvicted"))
    leaving = [is_leaving(Pod(api, pod)) for pod in (holder, elsewhere, plain, borrower, bystander)]
    assert leaving == [True, False, False, False, False]


def test_a_jobs_pod_stays_until_the_job_has_a_retry_for_it(api, node, run, namespace):
    """No Job controller runs, so the first eviction is never in the Job's status."""
    job = operating.workload("Job", "job", FPGA)
    job["spec"].update(backoffLimit=1, parallelism=2)
    metadata = job_pod_metadata(api.create(job, namespace))
    created = [run(metadata=metadata) for _ in range(2)]
    first, second = (Pod(api, pod) for pod in created)
    for index, pod in enumerate(created):
        node.claim(pod, [index])
        node.granted(index)
    node.set_status(0, conditions=FAILED)
    wait_for(lambda: is_leaving(first))
    node.set_status(1, conditions=FAILED)
    assert "no retry left" in wait_for(lambda: second.events("FpgaPodNotEvicted"))[0]
    assert not is_leaving(second)

    api.patch("Job", "job", {"spec": {"backoffLimit": 2}}, namespace)
    node.set_status(0, programCount=1)  # which saves waiting for the next look
    wait_for(lambda: is_leaving(second))


def test_in_mode_dra_its_word_reaches_the_pods_of_the_claim_that_has_the_device(
        api, node, run, namespace):
    def run_with(claim):
        return run({**workloads.container("main", {}), "resources": {"claims": [{"name": "own"}]}},
                   resourceClaims=[{"name": "own", "resourceClaimName": claim}])

    def naming(claim):
        return {"container": "", "resourceClaim": {key: claim["metadata"][key]
                                                   for key in ("name", "uid")}}

    def closed():
        return [device["metadata"]["name"]
                for device in api.list("FpgaDevice", labelSelector="kubefpga.io/closed")]

    node.set_all(mode="dra")
    holder, bystander, first, second = map(run_with, ["own", "other", "shared", "shared"])
    own, other, shared = (
        reserve(api, allocated_claim(api, namespace, name, node.name, node.ids[index]), *pods)
        for index, (name, *pods) in enumerate(
            [("own", holder), ("other", bystander), ("shared", first, second)]))
    for index, pod, claim in (0, holder, own), (2, first, shared):
        node.claim(pod, [index], **naming(claim))
        node.granted(index)
    # Under the grant of another claim.
    node.claim(holder, [0], **naming(other))
    assert not closed()

    for index in 0, 2:
        node.set_status(index, conditions=FAILED)
    wait_for(lambda: is_leaving(Pod(api, first)) and is_leaving(Pod(api, second)))
    assert not is_leaving(Pod(api, bystander))
    assert node.device_name(2) in closed()
    node.set_all(conditions=None)
    wait_for(lambda: not closed())


def test_a_port_that_stays_out_of_order_loses_only_the_pod_that_has_not_started(
        api, node, run, namespace):
    def allocate(index, since, has_sandbox):
        name = f"claim-{index}"
        container = {**workloads.container("main", {}), "resources": {"claims": [{"name": "own"}]}}
        pod = run(container, resourceClaims=[{"name": "own", "resourceClaimName": name}])
        reserve(api, allocated_claim(api, namespace, name, node.name, node.ids[index]), pod)
        operating.set_status(
            api, pod, conditions=[operating.condition("PodReadyToStartContainers", has_sandbox)])
        missing = {**operating.condition("Healthy", False, "Missing"), "lastTransitionTime": since}
        node.set_status(index, mode="dra", healthy=False, conditions=[missing], holder={
            "namespace": namespace, "pod": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]})
        return Pod(api, pod)

    long_ago, now = "2020-01-01T00:00:00Z", time.strftime("%FT%TZ", time.gmtime())
    running, recent = allocate(0, long_ago, True), allocate(1, now, False)
    stranded = allocate(2, long_ago, False)

    assert "has not come back" in wait_for(lambda: stranded.events("FpgaPodEvicted"))[0]
    assert not is_leaving(running) and not is_leaving(recent)
