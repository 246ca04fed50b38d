"""How steering joins a pod's own affinity. test/apiserver/test_steering.py has the scheduler."""

import pytest

from support.admission import (
    ARRIA, NLB0, REQUIRED, anti_affinity_terms, container, pod, review, steering_terms)

REGION = f"region-{ARRIA}"
ZONE = {"key": "zone", "operator": "In", "values": ["a", 'b"\\']}
NAME = {"key": "metadata.name", "operator": "In", "values": ["worker"]}


def requiring(*terms):
    return pod(container({"nlb0": 2}),
               affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}})


def terms_of(admitted):
    return admitted["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]


def doubled(term, namespace="default"):
    own = term.get("matchExpressions") or []
    return [{**term, "matchExpressions": own + ours["matchExpressions"]}
            for ours in steering_terms({REGION: 2}, [(ARRIA, NLB0)], namespace)]


@pytest.mark.parametrize("terms", [
    [{"matchExpressions": [ZONE]}],
    [{"matchFields": [NAME]}],
    [{"matchFields": [NAME], "matchExpressions": None}, {"matchExpressions": [ZONE, ZONE]}]])
def test_each_of_the_pods_terms_is_narrowed_and_only_once(webhook, terms):
    admitted = webhook.admit(requiring(*terms))
    assert terms_of(admitted) == [each for term in terms for each in doubled(term)]
    assert "patch" not in webhook.answer(review(admitted))


@pytest.mark.parametrize("terms", [
    [], [{}], [{"matchExpressions": []}], [None, 1], [{"matchExpressions": "text"}]])
def test_terms_that_match_no_node_stay_as_they_are(webhook, terms):
    assert terms_of(webhook.admit(requiring(*terms))) == terms


def test_a_copy_from_another_namespace_gets_its_own_terms(webhook):
    own = {"matchExpressions": [ZONE]}
    copied = webhook.admit(webhook.admit(requiring(own)), "limited")
    assert terms_of(copied) == doubled(own, "limited")
    assert [term["topologyKey"] for term in copied["spec"]["affinity"]["podAntiAffinity"][REQUIRED]
            if ".full." in term["topologyKey"]] == [f"2.limited.full.kubefpga.io/{REGION}"]


def test_the_pods_own_anti_affinity_stays(webhook):
    own = {"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "zone"}
    admitted = webhook.admit(
        pod(container({"nlb0": 2}), affinity={"podAntiAffinity": {REQUIRED: [own]}}))
    assert admitted["spec"]["affinity"]["podAntiAffinity"] == {
        REQUIRED: [own, *anti_affinity_terms({REGION: 2}, [(ARRIA, NLB0)])]}


def test_a_pod_that_names_its_node_gets_none_but_counts_there(full_webhook):
    admitted = full_webhook.admit(pod(container({"nlb0": 1}), nodeName="worker"))
    assert "affinity" not in admitted["spec"]
    assert admitted["metadata"]["labels"][f"uses.kubefpga.io/{REGION}"] == "1"


def test_too_many_terms_are_left_with_a_warning(webhook):
    terms = [{"matchFields": [{**NAME, "values": [f"node{n}"]}]} for n in range(1000)]
    [warning] = webhook.answer(review(requiring(*terms)))["warnings"]
    assert "too many required node affinity terms" in warning
    assert terms_of(webhook.admit(requiring(*terms))) == terms
