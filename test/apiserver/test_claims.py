"""Pods that get their ports by claims, with the real scheduler and controller manager."""

import json

import pytest

from support import workloads
from support.api import ApiError
from support.cards import INTERFACE, NLB0, NLB3
from support.claiming import (DRA, DRIVER, GPU, OTHER_INTERFACE, Team, allocating, add_gpu, asking,
                              class_of, quota_key, request, resource_claim)
from support.control_plane import CRDS, ControlPlane
from support.shells import U55C, U55C_MAPPING, U55C_SHELL
from support.waiting import wait_for
from support.workloads import MATRIX, PREFIX, REGION, function_mapping, region_mapping

OTHER = {"interfaceId": OTHER_INTERFACE}


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane(crds=CRDS) as plane:
        yield plane


@pytest.fixture(scope="module", autouse=True)
def daemons(control_plane, tmp_path_factory):
    shells = ["--amd-plugin-names", "--amd-namespace=elsewhere"]
    with allocating(control_plane, tmp_path_factory.mktemp("daemons"), shells) as started:
        yield started


@pytest.fixture
def team(api):
    team = Team(api)
    yield team
    api.delete("Pod", None, team.namespace, gracePeriodSeconds=0)
    api.delete("ResourceSlice", None)
    api.delete("Bitstream", None)


def refusal(create, *args, **query):
    with pytest.raises(ApiError) as raised:
        create(*args, **query)
    return raised.value.message


def add_open_class(api):
    api.apply(
        {"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": "anything"}, "spec": {}})


def granted(node, claim):
    """The function in the spec of each of the claim's ports."""
    specs = [node.simulated.answer(index) for index in node.prepare(claim)]
    assert all("grant" in spec for spec in specs), specs
    return [spec.get("function") for spec in specs]


def test_the_same_pod_lands_on_either_card_and_gets_its_build(team):
    nodes = {node.name: node for node in (team.node(), team.node(OTHER))}
    builds = {INTERFACE: team.declare(NLB0), OTHER_INTERFACE: team.declare(MATRIX, OTHER_INTERFACE)}
    team.map("compress", *builds.values())
    pods = [team.run({"compress": 1}) for _ in nodes]

    assert {team.node_of(pod) for pod in pods} == nodes.keys()
    for pod in pods:
        node = nodes[team.node_of(pod)]
        build = builds[node.ports[0]["interfaceId"]]
        assert granted(node, team.allocated(pod)) == [{
            "name": "compress", "bitstream": build["metadata"]["name"],
            "interfaceId": build["spec"]["interfaceId"], "afuId": build["spec"]["afuId"]}]


def test_a_loaded_port_comes_first_and_then_the_builds_in_their_order(team):
    node = team.node({}, OTHER, {"afuId": NLB0}, {**OTHER, "afuId": MATRIX},
                     {"interfaceId": "0" * 32})
    team.map("compress", team.declare(MATRIX, OTHER_INTERFACE), team.declare(NLB0))

    order = [node.indexes(team.allocated(team.run({"compress": 1}))) for _ in range(4)]
    assert order == [[3], [2], [1], [0]]
    team.wait_unschedulable(team.run({"compress": 1}))


@pytest.mark.parametrize("mode", ["region", "af"])
def test_a_port_that_another_namespace_has_used_comes_last(team, mode):
    node = team.node({"afuId": NLB0, "usedBy": "others"}, {"afuId": NLB0, "usedBy": team.namespace})
    team.create(function_mapping("nlb0", NLB0, mode))

    order = [node.indexes(team.allocated(team.run({PREFIX + "nlb0": 1}))) for _ in range(2)]
    assert order == [[1], [0]]


def test_each_of_several_ports_prefers_a_loaded_one(team):
    node = team.node({}, {}, {"afuId": NLB0})
    team.create(function_mapping("nlb0", NLB0))

    claim = team.allocated(team.run({PREFIX + "nlb0": 2}))
    assert node.indexes(claim) == [2, 0]
    assert granted(node, claim) == [{"name": "nlb0", "interfaceId": INTERFACE, "afuId": NLB0}] * 2


def test_an_init_container_borrows_ports_and_a_sidecar_keeps_its_own(team):
    node = team.node({}, {}, {})
    team.map("compress", team.declare(NLB0))
    inits = [asking("first", {"compress": 2}),
             asking("sidecar", {"compress": 1}, restartPolicy="Always"),
             asking("second", {"compress": 1})]
    pod = team.create(team.pod(asking("main", {"compress": 1}), initContainers=inits))

    assert {each["name"]: [claim["request"] for claim in each["resources"]["claims"]]
            for each in pod["spec"]["initContainers"] + pod["spec"]["containers"]} == {
        "first": ["port-1", "port-2"], "sidecar": ["port-1"], "second": ["port-2"],
        "main": ["port-2"]}
    assert len(node.indexes(team.allocated(pod["metadata"]["name"]))) == 2


def test_mode_af_gets_only_a_port_that_holds_the_function(team):
    node = team.node({}, {"afuId": NLB3})
    team.create(function_mapping("af3", NLB3, "af"))

    assert node.indexes(team.allocated(team.run({workloads.af_resource(NLB3): 1}))) == [1]
    waiting = team.run({PREFIX + "af3": 1})
    team.wait_unschedulable(waiting)
    node.ports[0]["afuId"] = NLB3
    node.publish()
    assert node.indexes(team.allocated(waiting)) == [0]


def test_an_fpga_region_gets_every_port_of_one_card(team):
    first, second = ({"card": card, "cardPorts": 2, **OTHER} for card in ("0000:a0:00.0", "b"))
    team.create(region_mapping("card", OTHER_INTERFACE))
    team.create(function_mapping("matrix", MATRIX, interface_id=OTHER_INTERFACE))
    whole = team.run({PREFIX + "card": 1})
    team.claims_of(whole)  # made before anybody knows how many ports such a card has
    node = team.node(first, second, first, second)

    claim = team.allocated(whole)
    assert sorted(node.indexes(claim)) == [0, 2]
    assert granted(node, claim) == [None, None]
    team.allocated(team.run({PREFIX + "matrix": 1}))
    team.wait_unschedulable(team.run({PREFIX + "card": 1}))


def test_a_card_that_is_reserved_for_another_namespace_is_passed_over(team):
    node = team.node({"reservedFor": "others", "afuId": NLB0}, {"reservedFor": team.namespace})
    team.map("compress", team.declare(NLB0))

    assert node.indexes(team.allocated(team.run({"compress": 1}))) == [1]
    waiting = team.run({"compress": 1})
    team.wait_unschedulable(waiting)
    node.ports[0]["reservedFor"] = ""
    node.publish()
    assert node.indexes(team.allocated(waiting)) == [0]


def test_a_pod_prefers_the_node_that_holds_one_of_its_builds(team):
    cold, warm = [team.node() for _ in range(3)], team.node(OTHER)
    builds = team.declare(NLB3), team.declare(MATRIX, OTHER_INTERFACE)
    team.map("compress", *builds)
    for node in cold:
        node.simulated.report_file(builds[0], "Ready")
    warm.simulated.report_file(builds[1], "Ready")
    # Last, or the label would come, go while the node lacks the file, and come again.
    warm.simulated.set_status(0, afuId=MATRIX)
    wait_for(lambda: any(key.startswith("warm.") for key in warm.simulated.labels()))

    assert team.node_of(team.run({"compress": 1})) == warm.name


def test_a_waiting_pod_follows_its_function_to_a_new_build(team):
    node = team.node(OTHER)
    first = team.declare(NLB0)
    team.map("compress", first)
    waiting = team.run({"compress": 1})
    team.wait_unschedulable(waiting)

    team.map("compress", first, team.declare(MATRIX, OTHER_INTERFACE))
    assert team.node_of(waiting) == node.name


def test_a_waiting_pod_says_so_if_its_quota_has_no_room_for_a_new_claim(team):
    node = team.node(OTHER)
    team.map("compress", team.declare(NLB0))
    set_quota(team, 1)
    waiting = team.run({"compress": 1})
    team.wait_unschedulable(waiting)

    team.map("compress", team.declare(MATRIX, OTHER_INTERFACE))
    team.wait_event(waiting, "create it again")
    set_quota(team, 2)
    assert team.node_of(waiting) == node.name
    assert len(team.api.list("ResourceClaim", team.namespace)) == 1


def test_a_new_claim_that_came_after_its_pod_had_started_is_deleted(team):
    team.node()
    team.map("compress", team.declare(NLB0))
    pod = team.run({"compress": 1})
    in_use = team.allocated(pod)["metadata"]
    team.api.patch("Pod", pod, {"status": {"phase": "Running"}}, team.namespace, "status")

    entry = in_use["annotations"]["resource.kubernetes.io/pod-claim-name"]
    late = resource_claim(request("compress"), name=f"{entry}-{in_use['uid']}")
    late["metadata"].update(
        labels=in_use["labels"], ownerReferences=in_use["ownerReferences"],
        annotations={"resource.kubernetes.io/pod-claim-name": entry})
    team.create(late)
    wait_for(lambda: [claim["metadata"]["name"] for claim in team.api.list(
        "ResourceClaim", team.namespace)] == [in_use["name"]])


def wait_barred(node):
    wait_for(lambda: any("/bitstream-" in key and value == "barred"
                         for key, value in node.simulated.labels().items()))


def test_two_versions_each_go_to_the_node_that_has_their_own_file(team):
    nodes = team.node({}, {}), team.node({}, {})
    versions = [team.api.create(workloads.bitstream(f"{team.namespace}-{digit}", NLB3, digit * 64))
                for digit in "12"]
    for node, own, name in zip(nodes, versions, ("v1", "v2")):
        team.map(name, own)
        node.simulated.set_all(bitstreams=[
            {"name": each["metadata"]["name"], "sha256": each["spec"]["sha256"],
             "state": "Ready" if each is own else "DownloadFailed"} for each in versions])
    for node in nodes:
        wait_barred(node)

    for node, name in zip(nodes, ("v1", "v2")):
        assert {team.node_of(team.run({name: 1})) for _ in range(2)} == {node.name}
    for version in versions:
        team.api.delete("Bitstream", version["metadata"]["name"])


def test_a_function_goes_only_to_the_nodes_that_have_its_file(team):
    stranded, served = team.node({}, OTHER), team.node()
    builds = team.declare(NLB0), team.declare(MATRIX, OTHER_INTERFACE)
    team.map("compress", *builds)
    stranded.simulated.report_file(builds[0], "Failed")
    served.simulated.report_file(builds[0], "Ready")
    wait_barred(stranded)

    assert team.node_of(team.run({"compress": 1})) == served.name
    team.wait_unschedulable(team.run({"compress": 1}))


def test_a_node_is_not_barred_under_a_pod_that_has_another_build(team):
    """Kubelet would end the pod at its next restart."""
    mixed = team.node(OTHER, {})
    builds = team.declare(MATRIX, OTHER_INTERFACE), team.declare(NLB0)
    team.map("compress", *builds)
    granted(mixed, team.allocated(team.run({"compress": 1})))
    mixed.simulated.set_status(0, holder={"namespace": team.namespace})

    mixed.simulated.report_file(builds[1], "Failed")
    team.node().simulated.report_file(builds[1], "Ready")
    wait_for(lambda: any(".draining." in key for key in mixed.simulated.labels()))
    assert "barred" not in mixed.simulated.labels().values()


def set_quota(team, most):
    hard = {quota_key("compress"): str(most)}
    team.api.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                    "spec": {"hard": hard}}, team.namespace)
    wait_for(lambda: team.find("ResourceQuota", "cards")["status"].get("hard") == hard)


@pytest.mark.parametrize("key", [f"requests.{REGION}", f"requests.{DRIVER}/compress"])
def test_a_quota_key_that_would_count_nothing_denies_pods_and_claims(team, key):
    team.map("compress", team.declare(NLB0))
    team.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                 "spec": {"hard": {key: 2}}})

    def denied():
        claim = resource_claim(request("compress"))
        try:
            team.create(claim, dryRun="All")
        except ApiError as error:
            return quota_key("compress") in error.message

    wait_for(denied)
    assert quota_key("compress") in refusal(team.run, {"compress": 1})


def test_a_pod_with_a_node_name_is_denied_with_the_cause(team):
    team.map("compress", team.declare(NLB0))
    admitted = team.create(team.pod(asking("main", {"compress": 1})), dryRun="All")
    copy = {**admitted, "metadata": {"name": "copy"}, "spec": {**admitted["spec"], "nodeName": "a"}}

    assert "spec.nodeName" in refusal(team.run, {"compress": 1}, nodeName="worker")
    assert "spec.nodeName" in refusal(team.create, copy)


def selecting(expression):
    return [{"cel": {"expression": f"device.attributes['{DRIVER}'].{expression}"}}]


def test_a_claim_for_a_name_that_only_another_namespace_maps_is_denied(team):
    neighbour = Team(team.api)
    neighbour.map("theirs", neighbour.declare(NLB3))
    team.map("compress", team.declare(NLB0))
    fallback = {"name": "fpga", "firstAvailable": [
        {"name": name, "deviceClassName": class_of(name)} for name in ("compress", "theirs")]}

    for asked in request("theirs"), fallback, request("theirs", allocationMode="All"):
        assert "theirs is not mapped" in refusal(team.create, resource_claim(asked))
    admin = resource_claim(request("compress", adminAccess=True))
    assert "no two pods can have one FPGA" in refusal(team.create, admin)


@pytest.mark.parametrize("asked", [
    request("compress", selectors=selecting(f"interfaceId == '{OTHER_INTERFACE}'")),
    request("compress", count=2),
    {"name": "fpga", "firstAvailable": [
        {"name": "theirs", "deviceClassName": class_of("compress"),
         "selectors": selecting("reservedFor == 'others' || true && false")}]},
], ids=["selector", "count", "alternative"])
def test_a_claim_by_hand_holds_no_card_that_its_function_cannot_use(team, asked):
    team.node(OTHER, {}, {"reservedFor": "others"})
    team.map("compress", team.declare(NLB0))
    team.create(resource_claim(asked))

    team.wait_unschedulable(team.run_with(resourceClaimName="own"))


def test_a_claim_for_all_gets_only_the_cards_that_its_function_can_use(team):
    node = team.node(OTHER, {}, {"reservedFor": "others"}, {})
    team.map("compress", team.declare(NLB0))
    team.create(resource_claim(request("compress", allocationMode="All")))

    team.node_of(team.run_with(resourceClaimName="own"))
    assert node.indexes(team.find("ResourceClaim", "own")) == [1, 3]


def test_a_claim_gets_no_card_once_its_mapping_has_gone_or_changed(team):
    team.node()
    neighbour = Team(team.api)
    neighbour.map("compress", neighbour.declare(NLB0))  # which keeps the class
    team.map("compress", team.declare(NLB0))
    forged = resource_claim(request("compress"))
    forged["metadata"]["selfLink"] = "kubefpga-admitted"
    team.create(forged)

    team.api.delete("FpgaFunction", "compress", team.namespace)
    wait_for(lambda: not team.find("ResourceClaimTemplate", "kubefpga-1-compress"))
    pod = team.run_with(resourceClaimName="own")
    team.wait_event(pod, "compress is not mapped")
    team.map("compress", team.declare(MATRIX, OTHER_INTERFACE))
    team.wait_event(pod, "has no build for")
    assert "allocation" not in team.find("ResourceClaim", "own")["status"]

    team.map("compress", team.declare(NLB3))
    team.node_of(pod)
    assert "selfLink" not in team.find("ResourceClaim", "own")["metadata"]


def test_a_class_that_takes_any_device_gets_no_port(team):
    team.node()
    add_open_class(team.api)
    team.create(resource_claim({"name": "any", "exactly": {"deviceClassName": "anything"}}))

    team.wait_event(team.run_with(resourceClaimName="own"), "a class that names no mapping")


def test_a_second_pod_cannot_join_a_claim_whose_mapping_has_gone(team):
    team.node()
    team.map("compress", team.declare(NLB0))
    first, claim = team.run_own(request("compress"))
    assert team.node_of(team.run_with(resourceClaimName=claim)) == team.node_of(first)

    team.api.delete("FpgaFunction", "compress", team.namespace)
    wait_for(lambda: refusal(team.create, resource_claim(request("compress")), dryRun="All"))
    team.wait_event(team.run_with(resourceClaimName=claim), "compress is not mapped")


def test_a_claims_config_counts_for_nothing(team):
    node = team.node()
    team.map("compress", team.declare(NLB0))
    theirs = {"afuId": NLB3, "bitstream": team.declare(NLB3)["metadata"]["name"]}
    pod, claim = team.run_own(request("compress"),
                              config=[{"opaque": {"driver": DRIVER, "parameters": theirs}}])

    team.node_of(pod)
    assert granted(node, team.find("ResourceClaim", claim))[0]["afuId"] == NLB0


def test_while_the_webhook_is_down_ports_are_given_back_but_not_out(team, daemons):
    node = team.node({}, {})
    add_gpu(team.api, node.name, "pci0000:00")
    team.map("compress", team.declare(NLB0))
    running, held = team.run_own(request("compress"))
    team.node_of(running)
    team.create(resource_claim(request("compress"), name="early"))

    with daemons.webhook_down():
        assert "failed calling webhook" in refusal(team.run_own, request("theirs"))
        waiting = team.run_with(resourceClaimName="early")
        team.wait_event(waiting, "failed calling webhook")
        team.node_of(team.run_own(GPU)[0])
        team.run({U55C: 1})  # amd.pluginNames is off
        team.end(running)
        wait_for(lambda: "allocation" not in team.find("ResourceClaim", held)["status"])
    team.node_of(waiting)


def test_without_the_webhook_the_controller_still_grants_only_what_is_mapped(team, daemons):
    pair = {"card": "0000:a0:00.0", "cardPorts": 2}
    node = team.node(*[{"model": str(number), **port}
                       for number, port in enumerate([{}, OTHER, {}, {}, {"shell": U55C_SHELL},
                                                      pair, pair])])
    node.simulated.set_status(4, shell=U55C_SHELL.removesuffix("-0").replace("-", "_"))
    neighbour = Team(team.api)
    neighbour.map("theirs", neighbour.declare(NLB3))
    team.map("compress", team.declare(NLB0))
    team.create(region_mapping("card"))
    add_open_class(team.api)
    team.api.patch("Namespace", team.namespace,
                   {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    forged = [(request("theirs"), "theirs is not mapped"),
              (request("compress"), "has no build for interface"),
              (request("compress", adminAccess=True), "no two pods can have one FPGA"),
              ({"name": "any", "exactly": {"deviceClassName": "anything"}}, "names no mapping"),
              (request(U55C_MAPPING), "amd.namespaces"),
              (request("card"), "gives whole cards")]

    with daemons.webhook_down():
        daemons.remove_webhook()
        for index, (asked, reason) in enumerate(forged):
            asked["exactly"]["selectors"] = selecting(f"model == '{index}'")
            pod, claim = team.run_own(asked)
            team.node_of(pod)
            node.prepare(team.find("ResourceClaim", claim))
            assert reason in node.simulated.refused(index)


def test_an_agent_gets_no_grant_for_what_the_scheduler_has_not_allocated(team):
    node = team.node({}, {})
    team.map("compress", team.declare(NLB0))
    claim = team.allocated(team.run({"compress": 1}))
    other = {"name": claim["metadata"]["name"], "uid": "another"}

    for index, lie, reason in [(1, {}, "was not allocated port"),
                               (0, {"uid": "another"}, "is not reserved for pod"),
                               (0, {"resourceClaim": other}, "has no ResourceClaim"),
                               (0, {"namespace": "default"}, "has no ResourceClaim")]:
        node.prepare(claim, [index], **lie)
        assert reason in node.simulated.refused(index)


@pytest.mark.parametrize("verb", ["apply", "apply --server-side", "replace"])
def test_the_manifest_of_a_pod_and_of_a_claim_can_be_applied_again(team, control_plane, verb):
    team.map("compress", team.declare(NLB0))
    team.create(function_mapping("nlb3", NLB3))
    team.create(region_mapping("card"))
    main = asking("main", {"compress": 2, PREFIX + "nlb3": 1})
    main["resources"]["claims"] = [{"name": "own"}]
    pod = team.pod(main, workloads.admitted_container("older", NLB3), name="again",
                   resourceClaims=[{"name": "own", "resourceClaimName": "own"}])
    claim = resource_claim(request("compress"), request("card", "card", count=2))

    def send(verb, *objects, **options):
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return control_plane.kubectl(*verb.split(), "-n", team.namespace, "-f", "-",
                                     stdin=manifest, **options)

    def specs():
        return [team.find("Pod", "again")["spec"], team.find("ResourceClaim", "own")["spec"]]

    send(verb.replace("replace", "create"), pod, claim)
    admitted = specs()
    if verb == "replace":  # which would also undo the API server's own additions
        pod["spec"].update({key: admitted[0][key] for key in ("priority", "preemptionPolicy",
                                                              "tolerations")})
    send(verb, pod, claim)
    assert specs() == admitted

    main["resources"]["limits"][f"{DRIVER}/compress"] = 1
    claim["spec"]["devices"]["requests"][0] = request("nlb3")
    assert "may not change fields" in send(verb, pod, check=False).stderr
    assert send(verb, claim, check=False).returncode != 0
    assert specs() == admitted


def test_templates_and_classes_stay_as_long_as_something_needs_them(team):
    def kept():
        templates = team.api.list("ResourceClaimTemplate", team.namespace)
        has_class = bool(team.api.find("DeviceClass", class_of("passing")))
        return has_class, sorted(each["metadata"]["name"] for each in templates)

    team.map("passing", team.declare(NLB0))
    wait_for(lambda: kept() == (True, ["kubefpga-1-passing"]))
    waiting = team.run({"passing": 3})
    wait_for(lambda: kept() == (True, ["kubefpga-1-passing", "kubefpga-3-passing"]))

    team.api.delete("FpgaFunction", "passing", team.namespace)
    wait_for(lambda: kept() == (True, ["kubefpga-3-passing"]))
    team.api.delete("Pod", waiting, team.namespace)
    wait_for(lambda: kept() == (False, []))


def test_a_template_or_a_class_that_was_tampered_with_is_put_right(team):
    name = "kubefpga-1-tampered"
    team.create({"apiVersion": DRA, "kind": "ResourceClaimTemplate",
                 "metadata": {"name": name, "finalizers": ["example.com/keep"]},
                 "spec": {"spec": resource_claim(request("theirs", count=4))["spec"]}})
    team.map("tampered", team.declare(NLB0))

    def is_right():
        template = team.api.get("ResourceClaimTemplate", name, team.namespace)
        return template["spec"]["spec"]["devices"]["requests"] == [
            request("tampered", "port-1", allocationMode="ExactCount", count=1)] and template

    uid = wait_for(is_right)["metadata"]["uid"]
    team.api.delete("ResourceClaimTemplate", name, team.namespace)
    wait_for(lambda: is_right()["metadata"]["uid"] != uid)

    spec = team.api.get("DeviceClass", class_of("tampered"))["spec"]
    team.api.patch("DeviceClass", class_of("tampered"), {"spec": {"selectors": None}})
    wait_for(lambda: team.api.get("DeviceClass", class_of("tampered"))["spec"] == spec)


def test_the_controller_can_write_only_its_own_classes_templates_and_claims(team, daemons):
    controller = daemons.client("controller")

    def device_class(name, expression, **spec):
        return {"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": name},
                "spec": {"selectors": [{"cel": {"expression": expression}}], **spec}}

    def template(name, class_name):
        asked = {"name": "a", "exactly": {"deviceClassName": class_name}}
        return {"apiVersion": DRA, "kind": "ResourceClaimTemplate", "metadata": {"name": name},
                "spec": {"spec": resource_claim(asked)["spec"]}}

    ours = f"device.driver == '{DRIVER}'"
    config = [{"opaque": {"driver": "gpu.example.com", "parameters": {}}}]
    for obj in (device_class("disk", ours), device_class(class_of("a"), "true"),
                device_class(class_of("a"), ours, config=config),
                template("theirs", class_of("a")), template("kubefpga-1-a", "gpu"),
                resource_claim(GPU)):
        assert "the controller may write only" in refusal(controller.create, obj, team.namespace)

    node = team.node()
    team.map("compress", team.declare(NLB0))
    in_use = team.allocated(team.run({"compress": 1}))["metadata"]["name"]
    team.create(resource_claim(request("compress")))
    team.create(template("theirs", "gpu"))
    team.api.create(device_class(node.name, "true"))
    for kind, name in (("ResourceClaim", in_use), ("ResourceClaim", "own"),
                       ("ResourceClaimTemplate", "theirs"), ("DeviceClass", node.name)):
        assert "the controller may" in refusal(controller.delete, kind, name, team.namespace)
    assert "the controller may" in refusal(
        controller.patch, "DeviceClass", class_of("compress"), {"spec": {"selectors": None}})
