"""`cordon`, `uncordon` and `drain`, with no agent but the test."""

import concurrent.futures

import pytest

from support.operating import add_device, condition, give_device, set_device, workload
from support.replacing import allocated_claim, is_leaving, job_pod_metadata, reserve
from support.rig import Pod
from support.waiting import wait_for

OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "1"}
CONFIRMED = {"conditions": [condition("Offered", False, "Cordoned")]}


def cordoned(api):
    return {device["metadata"]["name"] for device in api.list("FpgaDevice")
            if device["spec"].get("cordoned")}


@pytest.mark.usefixtures("namespace")
def test_a_card_is_named_by_any_port_and_all_of_it_is_cordoned(api, run):
    card = {add_device(api, "a", 5), add_device(api, "a", 5, port=1)}
    functions = {add_device(api, "a", bus, cardId="0000:06:00.0") for bus in (7, 8)}
    twin = add_device(api, "b", 5)

    assert "add --node" in run("cordon", "0000:05:00.0-0", status=1).stderr
    assert "there is no device typo" in run("cordon", twin, "typo", status=1).stderr
    assert "name a device" in run("drain", status=2).stderr
    assert run("cordon", "--node=a", "--dry-run").stdout.count("would be cordoned") == 4
    assert not cordoned(api)

    run("cordon", "0000:05:00.0-1", "--wait=0s")
    assert cordoned(api) == card
    assert "has not confirmed" in run("cordon", min(functions), "--wait=300ms", status=1).stderr
    assert cordoned(api) == card | functions
    run("uncordon", "--node=a")
    assert not cordoned(api)


def test_drain_loses_no_pod_and_no_data_unless_told_to(api, run, placed):
    pods = [placed("managed", owner=OWNER), placed("bare"),
            placed("scratch", owner=OWNER, volumes=[{"name": "tmp", "emptyDir": {}}])]
    devices = [give_device(api, pod, bus, **CONFIRMED) for bus, pod in enumerate(pods)]
    pods = [Pod(api, pod) for pod in pods]
    told = ["--force", "--delete-emptydir-data"]

    assert run("drain", "--node=n", "--dry-run", *told).stdout.count("would be evicted") == 3
    assert not cordoned(api)
    refusal = run("drain", "--node=n", status=1).stderr
    assert "/bare: no controller would replace it; use --force" in refusal
    assert "/scratch: its emptyDir" in refusal
    assert cordoned(api) == set(devices) and not any(map(is_leaving, pods))

    late = run("drain", "--node=n", *told, "--grace-period=77", "--timeout=1s", status=1)
    assert late.stdout.count(" evicted\n") == 3 and "is still held by pod" in late.stderr
    assert {pod.get()["metadata"]["deletionGracePeriodSeconds"] for pod in pods} == {77}
    for device in devices:
        set_device(api, device, holder=None)
    assert run("drain", "--node=n").stdout.count(" drained\n") == 3


def test_drain_evicts_no_pod_that_only_seems_to_hold_the_card(api, run, placed):
    successor, elsewhere = placed("successor", owner=OWNER), placed("elsewhere", "m", OWNER)
    set_device(api, give_device(api, successor, 1, **CONFIRMED), holder={"uid": "earlier"})
    give_device(api, {**elsewhere, "spec": {"nodeName": "n"}}, 2, **CONFIRMED)
    assert "evicted" not in run("drain", "--node=n", "--timeout=1s", status=1).stdout
    assert not is_leaving(Pod(api, successor)) and not is_leaving(Pod(api, elsewhere))


def test_drain_ends_when_someone_uncordons_the_card(api, run, placed):
    pod = placed("slow", owner=OWNER)
    device = give_device(api, pod, 1, **CONFIRMED)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        drain = threads.submit(run, "drain", device, status=1)
        wait_for(lambda: is_leaving(Pod(api, pod)))
        run("uncordon", device, "--wait=0s")
    assert "uncordoned meanwhile" in drain.result().stderr


def test_drain_evicts_no_more_of_a_jobs_pods_than_it_has_retries(api, run, placed, namespace):
    job = workload("Job", "job")
    job["spec"].update(backoffLimit=1, parallelism=2)
    metadata = job_pod_metadata(api.create(job, namespace))
    pods = [placed(name) for name in ("first", "second")]
    for bus, pod in enumerate(pods):
        api.patch("Pod", pod["metadata"]["name"], {"metadata": metadata}, namespace)
        give_device(api, pod, bus, **CONFIRMED)
    assert "/second: its Job has no retry left" in run("drain", "--node=n", status=1).stderr
    assert [is_leaving(Pod(api, pod)) for pod in pods] == [True, False]


def test_drain_goes_by_the_claim_that_has_the_port(api, run, placed, namespace):
    """Its pods may be several, and the agent may have heard of none."""
    device = add_device(api, "n", 1, mode="dra", **CONFIRMED)
    pods = [placed(name, owner=OWNER) for name in ("first", "second", "neighbour")]
    reserve(api, allocated_claim(api, namespace, "shared", "n", "0000:01:00.0-0"), *pods[:2])
    reserve(api, allocated_claim(api, namespace, "other", "n", "0000:02:00.0-0"), pods[2])

    late = run("drain", device, "--timeout=1s", status=1)
    assert f"is still allocated to ResourceClaim {namespace}/shared" in late.stderr
    assert [is_leaving(Pod(api, pod)) for pod in pods] == [True, True, False]
    api.patch("ResourceClaim", "shared", {"status": {"allocation": None, "reservedFor": None}},
              namespace, "status")
    assert run("drain", device).stdout.endswith(" drained\n")
