"""The webhook's watch of KernelTunings, and pods that it patches for a real API server."""

import pytest

from support.admission import (
    ARRIA, NLB0, PREFERRED, Webhook, container, file_term, function, make_certificate, pod, review,
    warm_terms)
from support.control_plane import ControlPlane
from support.fault_proxy import refusal
from support.paths import REPO
from support.replicas import Installation
from support.tuning import delivered, entry, kernel_tuning, registered_for
from support.waiting import wait_for

POD = pod(container({"f": 1}))


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def start(control_plane, api, namespace, certificate):
    api.create(function("f"), namespace)
    return lambda *flags: Webhook(certificate, "--kubeconfig", control_plane.kubeconfig, *flags)


def entries(webhook, namespace):
    return delivered(webhook.admit(POD, namespace)["spec"]["containers"][0])


def test_the_webhook_follows_a_tuning_from_ready_to_deletion(api, namespace, start):
    api.create(kernel_tuning("t", ["f"], [entry()]), namespace)
    with start() as webhook:
        assert entries(webhook.wait_ready(), namespace) == [entry()]
        for functions, wanted in ((["other"], None), (["f"], [entry(WGS1=8)])):
            api.apply(kernel_tuning("t", functions, [entry(WGS1=8)]), namespace)
            wait_for(lambda: entries(webhook, namespace) == wanted)
        api.delete("KernelTuning", "t", namespace)
        wait_for(lambda: entries(webhook, namespace) is None)


def test_tuning_can_be_switched_off(api, namespace, start):
    api.create(kernel_tuning("t", ["f"], [entry()]), namespace)
    with start("--tuning=false") as webhook:
        assert entries(webhook.wait_ready(), namespace) is None


def test_an_object_that_only_the_crd_takes_is_ignored_with_a_warning(api, namespace, start):
    same_vendor = [entry(vendor=vendor, type="CPU") for vendor in ("Intel", "GenuineIntel")]
    api.create(kernel_tuning("bad", ["f"], same_vendor), namespace)
    with start() as webhook:
        assert entries(webhook.wait_ready(), namespace) is None
        api.create(kernel_tuning("good", ["f"], [entry()]), namespace)
        wait_for(lambda: entries(webhook, namespace) == [entry()])
        [warning] = webhook.answer(review(POD, namespace))["warnings"]
        assert '"bad" is ignored: spec.entries[1] has the same keys as [0]' in warning


def test_the_api_server_takes_both_parts_and_then_the_same_pod_again(api, namespace, start):
    api.create(kernel_tuning("t", ["f"], [entry(device="$(A)")]), namespace)
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    own = {"weight": 7, "preference": zone}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}
    asked = pod(container({"f": 1}), affinity={"nodeAffinity": {**required, PREFERRED: [own]}})

    with start("--warm-placement") as webhook, registered_for(api, webhook, namespace):
        created = api.create(asked, namespace, dryRun="All")
        assert created["spec"]["affinity"]["nodeAffinity"][PREFERRED] == [
            own, file_term(ARRIA, NLB0), *warm_terms(ARRIA, NLB0, namespace)]
        assert delivered(created["spec"]["containers"][0]) == [entry(device="$(A)")]
        assert api.create(created, namespace, dryRun="All")["spec"] == created["spec"]
        assert api.warnings == []


def test_readiness_waits_for_the_list_but_not_for_the_right_to_it(api, tmp_path):
    with Installation(api, tmp_path) as site:
        site.proxy.rule = lambda request: (
            refusal(503, "not yet") if request.resource == "kerneltunings" else None)
        webhook = site.start("--tuning")
        wait_for(lambda: webhook.get("/readyz") == (503, "list kerneltunings: not yet\n"))
        site.proxy.heal()
        webhook.wait_ready()
        wait_for(lambda: "kerneltunings.kubefpga.io is forbidden" in webhook.log_text())


def test_the_webhook_is_ready_without_the_crd_and_notices_its_arrival(certificate):
    with ControlPlane() as plane:
        plane.api.apply_crds(
            REPO / "crds/acceleratorfunctions.yaml", REPO / "crds/fpgaregions.yaml")
        plane.api.create(function("f"))
        with Webhook(certificate, "--kubeconfig", plane.kubeconfig) as webhook:
            assert entries(webhook.wait_ready(), "default") is None
            plane.api.apply_crds(REPO / "crds/kerneltunings.yaml")
            plane.api.create(kernel_tuning("t", ["f"], [entry()]))
            wait_for(lambda: entries(webhook, "default") == [entry()])
