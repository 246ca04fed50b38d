"""A namespace's share of KernelTunings, as the webhook applies it and the controller reports it."""

import pytest

from support.admission import Webhook, container, function, make_certificate, pod, review
from support.binary import Daemon
from support.rig import condition
from support.tuning import delivered, entry, kernel_tuning
from support.waiting import wait_for


@pytest.fixture
def controller(control_plane):
    with Daemon("controller", "--kubeconfig", control_plane.kubeconfig,
                "--leader-elect=false") as daemon:
        yield daemon.wait_ready()


def await_reason(api, namespace, name, reason):
    def accepted():
        found = condition(api.get("KernelTuning", name, namespace), "Accepted")
        return found if found and found["reason"] == reason else None

    return wait_for(accepted, f"{name} to be {reason}")


def fill_share(api, namespace):
    for number in range(4):
        entries = [entry(device=f"d{device}") for device in range(256)]
        api.create(kernel_tuning(f"full-{number}", ["other"], entries), namespace)


def test_one_that_is_left_out_reaches_pods_once_there_is_room(
        control_plane, api, namespace, tmp_path):
    neighbour = api.create_namespace()
    fill_share(api, namespace)
    for each in (namespace, neighbour):
        api.create(function("f"), each)
        api.create(kernel_tuning("late", ["f"], [entry()]), each)
    asking = pod(container({"f": 1}))

    def entries(where):
        return delivered(webhook.admit(asking, where)["spec"]["containers"][0])

    with Webhook(make_certificate(tmp_path), "--kubeconfig", control_plane.kubeconfig) as webhook:
        webhook.wait_ready()
        assert entries(namespace) is None and entries(neighbour) == [entry()]
        [warning] = webhook.answer(review(asking, namespace))["warnings"]
        assert "past its share of KernelTunings by 1" in warning

        api.delete("KernelTuning", "full-0", namespace)
        wait_for(lambda: entries(namespace) == [entry()])
        assert "warnings" not in webhook.answer(review(asking, namespace))


def test_the_status_says_what_is_left_out(api, namespace, controller):
    for name in ("f", "other"):
        api.create(function(name), namespace)
    fill_share(api, namespace)
    api.create(kernel_tuning("late", ["f"], [entry()]), namespace)
    left_out = await_reason(api, namespace, "late", "OverShare")
    assert left_out["status"] == "False" and "1024 entries" in left_out["message"]
    assert await_reason(api, namespace, "full-3", "Accepted")["status"] == "True"

    api.delete("KernelTuning", "full-0", namespace)
    assert "message" not in await_reason(api, namespace, "late", "Accepted")


def test_the_status_names_an_unknown_function_and_an_invalid_entry(
        control_plane, api, namespace, controller):
    api.create(function("gemm"), namespace)
    api.create(kernel_tuning("typo", ["gemm", "gemn"], [entry()]), namespace)
    same_vendor = [entry(vendor=vendor, type="CPU") for vendor in ("Intel", "GenuineIntel")]
    api.create(kernel_tuning("bad", ["gemm"], same_vendor), namespace)

    message = await_reason(api, namespace, "typo", "UnknownFunction")["message"]
    assert "function gemn" in message and "the nearest is gemm" in message
    assert "has the same keys" in await_reason(api, namespace, "bad", "Invalid")["message"]
    assert "UnknownFunction" in control_plane.kubectl(
        "get", "kerneltunings", "-n", namespace).stdout

    api.create(function("gemn"), namespace)
    await_reason(api, namespace, "typo", "Accepted")
