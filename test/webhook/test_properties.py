"""Generated pods, judged by a model of the rules and an independent JSON Patch library."""

import base64
import collections
import contextlib
import copy
import json
import random
import re

import jsonpatch
import pytest

from support.admission import (
    ANNOTATION, ARRIA, LABEL, NLB0, NLB3, PREFERRED, PREFIX, REQUIRED, STRATIX, af_name, file_term,
    anti_affinity_terms, fpgas, pairs, review, steering_terms, uses_labels, warm_term, warm_terms)
from support.tuning import VARIABLE, key_of, variables

PODS_A_SEED = 250
NAMES = {
    "region": {"nlb0": (ARRIA, NLB0), "nlb0-alias": (ARRIA, NLB0), "nlb3": (ARRIA, NLB3),
               "stratix-nlb0": (STRATIX, NLB0)},
    "af": {"nlb0-ready": (ARRIA, NLB0), "nlb0-ready-alias": (ARRIA, NLB0),
           "nlb3-ready": (ARRIA, NLB3)},
    "regiondevel": {"card": (ARRIA, ""), "stratix-card": (STRATIX, "")},
}
TEXTS = ["", "plain", 'q"uote', "back\\slash", "new\nline", "nul\0", "$(FPGA_AFU_1)", "~0/~1",
         "é\U0001f600", PREFIX + "nlb0", '"resources":{']
OUR_VARIABLE = re.compile(r"FPGA_(REGION|AFU)_[1-9][0-9]*")

# `units` has an (interface, afu) for each device that the container should get.
Planned = collections.namedtuple("Planned", "container mode units")


def resource_of(mode, ids):
    return af_name(*ids) if mode == "af" else f"region-{ids[0]}"


def noise(rng, depth=3):
    choice = rng.randrange(4 if depth else 2)
    if choice == 0:
        return rng.choice(TEXTS)
    if choice == 1:
        return rng.choice([None, True, False, 0, -1.5e-7, 2**70])
    if choice == 2:
        return [noise(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {rng.choice(TEXTS): noise(rng, depth - 1) for _ in range(rng.randrange(3))}


def shuffled(rng, entries):
    return dict(rng.sample(list(entries.items()), len(entries)))


def plan_container(rng, name):
    mode = rng.choice(["region", "region", "af", "regiondevel"])
    chosen = [rng.choice(list(NAMES[mode])) for _ in range(rng.choice([0, 1, 1, 2, 5]))]
    counts, covering = collections.Counter(), []
    for mapping in chosen:
        by_node_level_name = rng.random() < 0.3
        counts[resource_of(mode, NAMES[mode][mapping]) if by_node_level_name else mapping] += 1
        if by_node_level_name and mode == "region":
            covering.append(NAMES[mode][mapping])
    surplus = [(ARRIA, NLB3)] * rng.randrange(2) if mode != "regiondevel" else []
    env = pairs(*covering, *surplus) + [
        {"name": rng.choice(["A", "FPGA_X", "FPGA_AFU_0", VARIABLE, VARIABLE + "_X"]),
         rng.choice(["value", "valueFrom"]): rng.choice(TEXTS)} for _ in range(rng.randrange(4))]
    rng.shuffle(env)

    others = dict(rng.sample([("cpu", "1"), (PREFIX + "none", "0"), ("x/y", "2")], 2))
    resources = {section: shuffled(rng, {**fpgas(counts), **others})
                 for section in rng.choice([["limits"], ["limits", "requests"]])}
    container = {"name": name, "resources": resources, "unknown": noise(rng)}
    if env or rng.random() < 0.5:
        container["env"] = env or rng.choice([[], None])
    return Planned(shuffled(rng, container), mode, sorted(NAMES[mode][each] for each in chosen))


def plan_term(rng):
    """One of ours, or one that is nearly so."""
    term = warm_term(*rng.choice(list(NAMES["region"].values())))
    expressions = term["preference"]["matchExpressions"]
    rng.choice([
        lambda: None, lambda: None, lambda: term.update(weight=rng.choice([1, 99])),
        lambda: expressions[0].update(operator="DoesNotExist"),
        lambda: expressions[0].update(key=rng.choice(TEXTS)),
        lambda: expressions.insert(rng.randrange(2), {"key": "zone", "operator": "Exists"}),
        lambda: term["preference"].update(matchFields=[{"key": "metadata.name"}]),
        lambda: term.update(preference={})])()
    return shuffled(rng, term)


def plan_nesting(rng, keys, innermost):
    """A path of objects that may end early, in nothing or null, beside other members."""
    if not keys:
        return innermost
    members = {"other": noise(rng)} if rng.random() < 0.5 else {}
    if rng.random() < 0.85:
        members[keys[0]] = plan_nesting(rng, keys[1:], innermost) if rng.random() < 0.9 else None
    return shuffled(rng, members)


def plan_pod(rng):
    apps = [plan_container(rng, f"app{i}") for i in range(rng.randint(1, 3))]
    inits = [plan_container(rng, f"init{i}") for i in range(rng.choice([0, 0, 1, 2]))]
    for init in inits:
        if rng.random() < 0.6:
            init.container["restartPolicy"] = "Always"
    metadata = {"unknown": noise(rng)}
    for section, key in (("labels", LABEL), ("annotations", ANNOTATION)):
        if rng.random() < 0.7:
            metadata[section] = rng.choice([None, {}, {"a/b": "c"}, {key: rng.choice(TEXTS)}])
    spec = {"containers": [each.container for each in apps], "unknown": noise(rng),
            "initContainers": [each.container for each in inits]}
    terms = [plan_term(rng) for _ in range(rng.randrange(4))]
    spec.update(plan_nesting(rng, ["affinity", "nodeAffinity", PREFERRED], terms))
    return {"metadata": metadata, "spec": shuffled(rng, spec)}, inits, apps


def shares_a_port_between_functions(inits, apps):
    asked = {ids for planned in inits + apps for ids in planned.units}
    return any(
        ids[0] == other[0] and ids != other
        for init in inits if init.mode != "af" and "restartPolicy" not in init.container
        for ids in init.units for other in asked)


def expected_container(planned):
    container = copy.deepcopy(planned.container)
    if not planned.units:
        return container
    counts = collections.Counter(resource_of(planned.mode, ids) for ids in planned.units)
    for section, entries in container["resources"].items():
        kept = {key: count for key, count in entries.items()
                if not key.startswith(PREFIX) or count == "0"}
        container["resources"][section] = {**kept, **fpgas(counts)}
    ours = pairs(*planned.units) if planned.mode == "region" else []
    if ours or container.get("env"):
        container["env"] = ours + [entry for entry in container.get("env") or []
                                   if not OUR_VARIABLE.fullmatch(entry["name"])]
    return container


def check_annotation(text, with_fpgas):
    described = json.loads(text)
    assert list(described) == [planned.container["name"] for planned in with_fpgas]
    for planned, entries in zip(with_fpgas, described.values()):
        units = []
        for entry in entries:
            ids = (entry["interfaceId"], entry.get("afuId", ""))
            assert entry["mode"] == planned.mode and NAMES[planned.mode][entry["name"]] == ids
            units += [ids] * entry["count"]
        assert units == planned.units


def count_needs(inits, apps):
    """As the scheduler does: an init container runs beside the sidecars before it."""
    needs, lasting = collections.Counter(), collections.Counter()
    for planned in inits + apps:
        own = collections.Counter(resource_of(planned.mode, ids) for ids in planned.units)
        needs |= lasting + own
        if "restartPolicy" in planned.container or any(planned is app for app in apps):
            lasting += own
    return needs


def functions_of(inits, apps):
    return list(dict.fromkeys(ids for each in inits + apps for ids in each.units if ids[1]))


def prefer(pod, term):
    at = pod["spec"]
    for key, empty in (("affinity", {}), ("nodeAffinity", {}), (PREFERRED, [])):
        at[key] = at.get(key) or empty
        at = at[key]
    if term not in at:
        at.append(term)


def steer(pod, inits, apps):
    needs, functions = count_needs(inits, apps), functions_of(inits, apps)
    affinity = pod["spec"]["affinity"] = pod["spec"].get("affinity") or {}
    affinity["nodeAffinity"] = {**(affinity.get("nodeAffinity") or {}),
                                REQUIRED: {"nodeSelectorTerms": steering_terms(needs, functions)}}
    affinity["podAntiAffinity"] = {REQUIRED: anti_affinity_terms(needs, functions)}
    pod["metadata"]["labels"].update(uses_labels(needs, functions))
    for ids in functions:
        prefer(pod, file_term(*ids))


def check_patched(asked, patched, inits, apps):
    expected = copy.deepcopy(asked)
    expected["spec"]["initContainers"] = list(map(expected_container, inits))
    expected["spec"]["containers"] = list(map(expected_container, apps))
    if with_fpgas := [planned for planned in inits + apps if planned.units]:
        text = patched["metadata"]["annotations"][ANNOTATION]
        check_annotation(text, with_fpgas)
        for section, entry in (("labels", {LABEL: "true"}), ("annotations", {ANNOTATION: text})):
            expected["metadata"][section] = {**(asked["metadata"].get(section) or {}), **entry}
        steer(expected, inits, apps)
    assert patched == expected


def with_affinity(admitted, inits, apps):
    expected = copy.deepcopy(admitted)
    for ids in functions_of(inits, apps):
        if any(each.mode == "region" and ids in each.units for each in inits + apps):
            for term in warm_terms(*ids):
                prefer(expected, term)
    return expected


def expected_entries(tunings, functions):
    """In the order of their keys. Of two objects, the first name wins."""
    by_key = {}
    for tuning in sorted(tunings, key=lambda each: each["metadata"]["name"], reverse=True):
        if functions & set(tuning["spec"]["functions"]):
            by_key.update((key_of(entry), entry) for entry in tuning["spec"]["entries"])
    return [by_key[key] for key in sorted(by_key)]


def check_optional_parts(admitted, full, tunings, inits, apps):
    """`full` must be `admitted` with the affinity and the variables, and nothing else."""
    expected = with_affinity(admitted, inits, apps)
    described = json.loads(admitted["metadata"]["annotations"][ANNOTATION])
    for section, plans in (("initContainers", inits), ("containers", apps)):
        for planned, wanted, got in zip(plans, expected["spec"][section], full["spec"][section]):
            functions = {each["name"] for each in described.get(wanted["name"], [])}
            if (entries := expected_entries(tunings, functions)) and not variables(wanted):
                [text] = variables(got)
                assert json.loads(text) == entries and "$" not in text
                wanted["env"] = wanted.get("env") or []
                wanted["env"].insert(2 * len(planned.units) * (planned.mode == "region"),
                                     {"name": VARIABLE, "value": text})
    assert full == expected


def apply_answer(asked, answer):
    return jsonpatch.apply_patch(asked, json.loads(base64.b64decode(answer.get("patch", "W10="))))


@pytest.mark.parametrize("seed", range(4))
def test_the_patch_changes_only_what_it_should_and_only_once(webhook, full_webhook, seed):
    rng = random.Random(seed)
    outcomes = collections.Counter()

    with contextlib.closing(webhook.connect()) as connection, \
            contextlib.closing(full_webhook.connect()) as full_connection:
        for _ in range(PODS_A_SEED):
            asked, inits, apps = plan_pod(rng)
            body = json.dumps(review(asked), ensure_ascii=rng.random() < 0.5,
                              indent=rng.choice([None, 1])).encode()
            answer = webhook.answer(body, connection)
            full_answer = full_webhook.answer(body, full_connection)
            outcomes[answer["allowed"], "patch" in answer] += 1

            assert answer["allowed"] != shares_a_port_between_functions(inits, apps), answer
            if answer["allowed"]:
                patched = apply_answer(asked, answer)
                check_patched(asked, patched, inits, apps)
                assert webhook.answer(review(patched), connection) == {
                    "uid": answer["uid"], "allowed": True}
            if "patch" in answer:
                full = apply_answer(asked, full_answer)
                check_optional_parts(patched, full, full_webhook.tunings, inits, apps)
                again = full_webhook.answer(review(full), full_connection)
                assert again["allowed"] and "patch" not in again
            else:
                assert full_answer == answer

    assert len(outcomes) == 3 and outcomes[True, True] > PODS_A_SEED / 2
