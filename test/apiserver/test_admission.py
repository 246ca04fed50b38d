"""Pods that are created through a real API server, which calls the webhook."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.admission import (
    ANNOTATION, ARRIA, LABEL, NLB0, NLB3, PREFIX, Webhook, af_name, container, fpgas, function,
    make_certificate, pairs, pod, region, registration, review)
from support.api import ApiError, load_yaml
from support.control_plane import ControlPlane
from support.waiting import wait_for

SELECTOR = {"admission-test": "true"}


def create(api, namespace, *containers, **spec):
    return api.create(pod(*containers, **spec), namespace, dryRun="All")


def denial(api, namespace, *containers):
    """The message, or None if the pod is admitted."""
    try:
        create(api, namespace, *containers)
    except ApiError as error:
        assert "denied the request" in error.message
        return error.message


def selected_namespace(api):
    name = api.create_namespace()
    api.patch("Namespace", name, {"metadata": {"labels": SELECTOR}})
    wait_for(lambda: denial(api, name, container({"unknown": 1})))
    return name


@contextlib.contextmanager
def registered_webhook(plane, certificate):
    with Webhook(certificate, "--kubeconfig", plane.kubeconfig) as webhook:
        webhook.wait_ready()
        plane.api.create(registration("admission-test", webhook.port, webhook.cert,
                                      namespaceSelector={"matchLabels": SELECTOR}))
        yield webhook
        plane.api.delete("MutatingWebhookConfiguration", "admission-test")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def webhook(control_plane, certificate):
    with registered_webhook(control_plane, certificate) as started:
        yield started


@pytest.fixture
def team(api, webhook):
    """A new namespace whose pods reach the webhook."""
    return selected_namespace(api)


def test_intels_names_give_what_intels_webhook_gave(control_plane, api, team, samples):
    control_plane.kubectl("apply", "-n", team, "-f", samples / "mappings/mappings-collection.yaml")
    cases = json.loads((samples / "mappings/expected.json").read_text())
    assert len(cases) == 21

    for case in cases:
        admitted = create(api, team, container({case["requested"].removeprefix(PREFIX): 1}))
        main = admitted["spec"]["containers"][0]

        assert main["resources"] == {section: {case["resource"]: "1"}
                                     for section in ("limits", "requests")}
        assert {entry["name"]: entry["value"] for entry in main.get("env", [])} == case["env"]


def test_intels_obsolete_job_is_told_what_to_ask_for(api, team, samples):
    api.create(function("loopback", afu=NLB0), team)
    job = load_yaml(samples / "legacy/v0.32.1-job.yaml")[0]

    with pytest.raises(ApiError, match="obsolete form of name, replaced by"):
        create(api, team, **job["spec"]["template"]["spec"])


def test_a_stored_pod_can_be_created_again_and_updated(api, team):
    api.create(function("nlb0"), team)
    env = [{"name": "POD", "valueFrom": {"fieldRef": {"apiVersion": "v1",
                                                      "fieldPath": "metadata.name"}}},
           {"name": "TEXT", "value": '"\\\n\0$(POD)'}]
    main = {"name": "main", "image": "example", "env": env,
            "resources": {"limits": fpgas({"nlb0": "2000m"})}}
    stored = api.create(pod(main, initContainers=[container({"nlb0": 1}, "init")]), team)

    assert stored["spec"]["containers"][0]["env"] == pairs((ARRIA, NLB0), (ARRIA, NLB0)) + env
    assert stored["spec"]["containers"][0]["resources"]["requests"] == fpgas({f"region-{ARRIA}": 2})
    assert stored["spec"]["initContainers"][0]["env"] == pairs((ARRIA, NLB0))
    assert api.list("Pod", team, labelSelector=f"{LABEL}=true")

    again = create(api, team, **stored["spec"])
    assert again["spec"] == stored["spec"] and not api.warnings
    assert again["metadata"]["annotations"] == {
        ANNOTATION: stored["metadata"]["annotations"][ANNOTATION]}
    api.patch("Pod", stored["metadata"]["name"], {"metadata": {"labels": {"a": "b"}}}, team)


def test_a_warning_reaches_the_client(api, team):
    api.create(function("nlb0"), team)
    create(api, team, container({"nlb0": 1}, env=pairs((ARRIA, NLB3))))

    assert "were replaced" in api.warnings[0]


def test_a_mapping_can_be_used_at_once(api, team):
    def map_and_use(number):
        api.create(function(f"f{number}", afu=f"{number:032x}"), team)
        return create(api, team, container({f"f{number}": 1}))["spec"]["containers"][0]["env"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(map_and_use, range(40))) == [
            pairs((ARRIA, f"{number:032x}")) for number in range(40)]


def test_an_edited_or_deleted_mapping_takes_its_node_level_name_along(api, team):
    old, new = container({af_name(ARRIA, NLB0): 1}), container({af_name(ARRIA, NLB3): 1})
    api.create(function("ready", mode="af"), team)
    assert not denial(api, team, old) and denial(api, team, new)

    api.patch("AcceleratorFunction", "ready", {"spec": {"afuId": NLB3}}, team)
    wait_for(lambda: denial(api, team, old) and not denial(api, team, new))

    api.delete("AcceleratorFunction", "ready", team)
    wait_for(lambda: denial(api, team, new))


def test_a_name_of_both_kinds_is_ambiguous(api, team):
    api.create(function("twin"), team)
    api.create(region("twin"), team)

    wait_for(lambda: "is ambiguous" in (denial(api, team, container({"twin": 1})) or ""))


def loose_crd(kind, plural):
    """Checks even less than Intel's, whose patterns let `afx` and odd lengths in."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.fpga.intel.com"},
            "spec": {"group": "fpga.intel.com", "scope": "Namespaced",
                     "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": "v2", "served": True, "storage": True,
                                   "schema": {"openAPIV3Schema": schema}}]}}


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    """A control plane with other CRDs than ours, which a test may also pause."""
    crds = tmp_path_factory.mktemp("crds") / "loose.yaml"
    crds.write_text("\n---\n".join(json.dumps(loose_crd(kind, kind.lower() + "s"))
                                   for kind in ("AcceleratorFunction", "FpgaRegion")))
    with ControlPlane(crds=[crds]) as plane:
        yield plane


@pytest.mark.parametrize("crds", ["loose", "intel"])
def test_an_invalid_mapping_denies_only_its_own_pods(own_plane, certificate, crds, request):
    api = own_plane.api
    if crds == "intel":
        api.apply_crds(*request.getfixturevalue("samples").glob("legacy/crd-*.yaml"))
    problems = {
        'spec.mode is "afx"': function("bad-mode", mode="afx"),
        "spec.afuId has 31 hex digits": function("odd", afu=NLB0[:-1]),
        "spec.interfaceId has 9 hex digits": region("odd-card", ARRIA[:9]),
        "use mode: region": function("long", afu=NLB0 + "0123", mode="af"),
    }

    with registered_webhook(own_plane, certificate):
        team = selected_namespace(api)
        for mapping in [*problems.values(), function("good")]:
            api.create(mapping, team)

        for problem, mapping in problems.items():
            assert problem in denial(api, team, container({mapping["metadata"]["name"]: 1}))
        assert not denial(api, team, container({"good": 1}))


def test_a_check_of_a_mute_api_server_holds_up_no_other_request(own_plane, certificate):
    known, unknown = (review(pod(container({name: 1}))) for name in ("known", "unknown"))
    own_plane.api.create(function("known"))

    with Webhook(certificate, "--kubeconfig", own_plane.kubeconfig) as webhook:
        webhook.wait_ready()
        with paused_apiserver(own_plane), contextlib.ExitStack() as stack:
            waiting = [stack.enter_context(contextlib.closing(webhook.connect())) for _ in range(8)]
            for connection in waiting:
                connection.request("POST", "/pods", json.dumps(unknown).encode(),
                                   {"Content-Type": "application/json"})
            wait_for(lambda: webhook.unread_bytes() == 0)
            waiting.pop().close()

            assert webhook.answer(known)["patch"]
            assert webhook.metric("kubefpga_admissions_total", result="denied") == 0

            webhook.process.send_signal(signal.SIGTERM)
            for connection in waiting:
                assert b"could not be asked" in connection.getresponse().read()
            webhook.wait_exit()


@contextlib.contextmanager
def paused_apiserver(plane):
    pid = int((plane.dir / "kube-apiserver.pid").read_text())
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
