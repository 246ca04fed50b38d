"""What the webhook changes and denies, and that it has none of the faults of Intel's."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.admission import (
    ANNOTATION, ARRIA, LABEL, NLB0, NLB3, PREFIX, STRATIX, Webhook, af_name, container, fpgas,
    function, pairs, pod, review, write_mappings)

REGION = f"region-{ARRIA}"


def main_of(admitted):
    return admitted["spec"]["containers"][0]


def names_of(admitted):
    entries = json.loads(admitted["metadata"]["annotations"][ANNOTATION])["main"]
    return {entry["name"]: entry["count"] for entry in entries}


@pytest.mark.parametrize("name, resource, env, described", [
    ("nlb3", REGION, pairs((ARRIA, NLB3)), {"mode": "region", "afuId": NLB3}),
    ("nlb3-ready", af_name(ARRIA, NLB3), None, {"mode": "af", "afuId": NLB3}),
    ("card", REGION, None, {"mode": "regiondevel"}),
])
def test_each_mode(webhook, name, resource, env, described):
    admitted = webhook.admit(pod(container({name: 1})))

    assert main_of(admitted) == container({resource: 1}, **({"env": env} if env else {}))
    uses = [resource, NLB3] if "afuId" in described else [resource]
    assert admitted["metadata"]["labels"] == {
        LABEL: "true", **{f"uses.kubefpga.io/{each}": "1" for each in uses}}
    assert json.loads(admitted["metadata"]["annotations"][ANNOTATION]) == {
        "main": [{"name": name, "count": 1, "interfaceId": ARRIA, **described}]}


def test_response_echoes_the_uid_as_text(webhook):
    uid = 'a"b\\c\né'
    response = webhook.post(review(pod(container({"nlb0": 1})), uid=uid))
    answer = json.loads(response.text)

    assert response.headers["Content-Type"] == "application/json"
    assert (answer["apiVersion"], answer["kind"]) == ("admission.k8s.io/v1", "AdmissionReview")
    assert (answer["response"]["uid"], answer["response"]["patchType"]) == (uid, "JSONPatch")


def test_env_keeps_value_from_references_and_order(webhook):
    env = [{"name": "Z", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
           {"name": "A", "value": "$(Z)-$(FPGA_AFU_1)"}, {"name": "EMPTY"}]
    admitted = webhook.admit(pod(container({"nlb0": 1}, env=env)))

    assert main_of(admitted)["env"] == pairs((ARRIA, NLB0)) + env


@pytest.mark.parametrize("value", ['say "hi"', "back\\slash", "two\nlines", "nul\0", '"}],{"op":'])
def test_env_values_stay_as_they_are(webhook, value):
    env = [{"name": "TEXT", "value": value}, {"name": "FPGA_NOTE", "value": value}]

    assert main_of(webhook.admit(pod(container({"nlb0": 1}, env=env))))["env"][2:] == env


def test_init_containers_and_sidecars_are_translated(webhook):
    admitted = webhook.admit(pod(container({}), initContainers=[
        container({"stratix-nlb0": 1}, "init"),
        container({"nlb3": 1}, "sidecar", restartPolicy="Always")]))

    assert admitted["spec"]["initContainers"] == [
        container({f"region-{STRATIX}": 1}, "init", env=pairs((STRATIX, NLB0))),
        container({REGION: 1}, "sidecar", restartPolicy="Always", env=pairs((ARRIA, NLB3)))]


@pytest.mark.parametrize("namespace", ["limited", "developers"])
def test_a_hand_set_function_must_be_mapped(webhook, namespace):
    asked = pod(container({REGION: 1}, env=pairs((ARRIA, NLB3))))

    assert "FPGA_AFU_1 names a function for which" in webhook.denial(asked, namespace)


def test_a_function_from_elsewhere_than_a_literal_grants_nothing(webhook):
    env = [{"name": "FPGA_REGION_1", "value": ARRIA},
           {"name": "FPGA_AFU_1", "value": NLB0, "valueFrom": {"secretKeyRef": {"name": "x"}}}]

    assert "no FpgaRegion" in webhook.denial(pod(container({REGION: 1}, env=env)), "limited")


def test_node_level_and_mapping_names_meet(webhook):
    ready = af_name(ARRIA, NLB0)
    in_af = webhook.admit(pod(container({ready: 1, "nlb0-ready": 2})))
    in_region = webhook.admit(pod(container({REGION: 1, "nlb0": 1}, env=pairs((ARRIA, NLB3)))))

    assert main_of(in_af) == container({ready: 3})
    assert main_of(in_region) == container({REGION: 2}, env=pairs((ARRIA, NLB0), (ARRIA, NLB3)))


@pytest.mark.parametrize("order", [1, -1])
def test_functions_are_numbered_by_their_ids(webhook, order):
    counts = dict([("stratix-nlb0", 1), ("nlb3", 1), ("nlb0", 2)][::order])

    assert main_of(webhook.admit(pod(container(counts))))["env"] == pairs(
        (ARRIA, NLB0), (ARRIA, NLB0), (ARRIA, NLB3), (STRATIX, NLB0))


def test_variables_that_only_look_like_ours_stay(webhook):
    names = ["FPGA_REGIONAL_X", "FPGA_REGION_", "FPGA_AFU_1X", "FPGA_AFU_01", "FPGA_AFU_1\0"]
    env = [{"name": name, "value": "kept"} for name in names]

    assert main_of(webhook.admit(pod(container({"nlb0": 1}, env=env))))["env"][2:] == env


def test_other_prefixes_and_counts_of_zero_are_left_alone(webhook):
    main = container({"unknown": 0}, env=pairs((ARRIA, NLB3)))
    main["resources"]["limits"].update({"fpga.intel.community/x": "1", "x.fpga.intel.com/y": "1"})

    assert webhook.admit(pod(main)) == pod(main)


@pytest.mark.parametrize("count", [65, 1000000, "1M", "9" * 40, "1e300", "8Ei"])
def test_huge_counts_are_denied(webhook, count):
    assert "at most 64" in webhook.denial(pod(container({"nlb0": count})))


def test_the_largest_count_is_admitted(webhook):
    admitted = webhook.admit(pod(container({"nlb0": 64})))

    assert main_of(admitted) == container({REGION: 64}, env=pairs(*[(ARRIA, NLB0)] * 64))


def test_a_pod_has_a_limit_too(webhook):
    containers = [container({"nlb0": 64}, f"c{i}") for i in range(17)]

    assert webhook.admit(pod(*containers[:16]))
    assert "at most 1024" in webhook.denial(pod(*containers))


def test_first_requests_from_many_namespaces_at_once(certificate, tmp_path):
    afus = {f"team-{i}": f"{i:032x}" for i in range(200)}
    mappings = [function("f", afu=afu, namespace=name) for name, afu in afus.items()]

    with Webhook(certificate, "--mappings", write_mappings(tmp_path / "m.yaml", mappings)) as own:
        with ThreadPoolExecutor(32) as pool:
            admitted = list(pool.map(lambda name: own.admit(pod(container({"f": 1})), name), afus))

    assert [main_of(each)["env"] for each in admitted] == [
        pairs((ARRIA, afu)) for afu in afus.values()]


def test_unknown_fields_survive(webhook):
    future = {"flag": False, "zero": 0, "nothing": None, "list": [{}, 1.5]}
    asked = pod(container({"nlb0": 1}, future=future, env=[{"name": "A", "future": future}]),
                future=future)
    asked["metadata"].update(future=future, labels={"a": "b"}, annotations={"c": "d"})
    main_of(asked)["resources"]["claims"] = [future]

    admitted = webhook.admit(asked)

    assert admitted["spec"]["future"] == admitted["metadata"]["future"] == future
    assert main_of(admitted)["future"] == main_of(admitted)["env"][2]["future"] == future
    assert main_of(admitted)["resources"]["claims"] == [future]
    assert admitted["metadata"]["labels"]["a"] == "b"
    assert admitted["metadata"]["annotations"]["c"] == "d"


def test_surplus_pairs_are_replaced_with_a_warning(webhook):
    asked = pod(container({REGION: 1}, env=pairs((ARRIA, NLB3), (ARRIA, NLB0))))

    assert main_of(webhook.admit(asked))["env"] == pairs((ARRIA, NLB3))
    assert "were replaced" in webhook.answer(review(asked))["warnings"][0]


def test_intels_output_is_admitted_without_a_warning(webhook):
    env = sorted(pairs((ARRIA, NLB3), (ARRIA, NLB0)) + [{"name": "A"}], key=lambda e: e["name"])
    asked = pod(container({REGION: 2}, env=env))

    assert main_of(webhook.admit(asked))["env"] == [
        *pairs((ARRIA, NLB0), (ARRIA, NLB3)), {"name": "A"}]
    assert "warnings" not in webhook.answer(review(asked))


@pytest.mark.parametrize("claimed, recomputed", [
    ("nlb0-alias", "nlb0-alias"), ("nlb3", "nlb0"), ("nlb0-ready", "nlb0"), ("gone", "nlb0")])
def test_the_annotation_keeps_only_a_name_for_the_same_thing(webhook, claimed, recomputed):
    asked = pod(container({REGION: 1}, env=pairs((ARRIA, NLB0))))
    asked["metadata"]["annotations"] = {
        ANNOTATION: json.dumps({"main": [{"name": claimed, "count": 9, "afuId": NLB3}]})}

    assert names_of(webhook.admit(asked)) == {recomputed: 1}


def test_a_container_name_stays_text(webhook):
    name = 'a"},"b\\\n'
    admitted = webhook.admit(pod(container({"nlb0": 1}, name)))

    assert list(json.loads(admitted["metadata"]["annotations"][ANNOTATION])) == [name]


def test_an_unknown_name_is_told_the_nearest_and_the_usable(webhook):
    message = webhook.denial(pod(container({"nlb3-redy": 1})))

    assert 'container "main"' in message and 'namespace "default"' in message
    assert f"did you mean {PREFIX}nlb3-ready?" in message and "card, nlb0, nlb0-alias" in message


def test_another_namespace_has_none_of_them(webhook):
    for name in ("nlb0", REGION, af_name(ARRIA, NLB0)):
        assert 'namespace "other"' in webhook.denial(pod(container({name: 1})), "other")


def test_request_and_limit_must_agree(webhook):
    main = container({"nlb0": 1})
    main["resources"]["requests"] = fpgas({"nlb0": 2})

    assert "limit that equals its request" in webhook.denial(pod(main))


@pytest.mark.parametrize("request_fields", [
    {"operation": "UPDATE"}, {"operation": "DELETE", "object": None}, {"operation": "CONNECT"},
    {"subResource": "binding"}, {"kind": {"group": "apps", "kind": "Deployment"}},
    {"kind": {"group": "example.com", "kind": "Pod"}, "object": {"spec": {"containers": 5}}},
    {"resource": {"resource": "nodes"}, "namespace": None},
])
def test_anything_but_creating_a_pod_is_allowed_unchanged(webhook, request_fields):
    asked = review(pod(container({"unknown": 1})), **request_fields)

    assert webhook.answer(asked) == {"uid": asked["request"]["uid"], "allowed": True}


def test_captured_reviews(certificate, samples):
    with Webhook(certificate, "--mappings", samples / "mappings/mappings-collection.yaml") as own:
        for size in ("small", "typical", "large"):
            body = (samples / f"reviews/{size}.json").read_bytes()
            captured = json.loads(body)["request"]["object"]

            assert own.answer(body)["patch"] == own.answer(review(captured))["patch"]
            assert main_of(own.admit(captured))["env"][:2] == pairs((ARRIA, NLB0))
