"""The four verbs in mode dra, beside the real webhook, controller and scheduler."""

import json

import pytest

from support import operating, workloads
from support.api import ApiError
from support.cards import INTERFACE, NLB0, NLB3
from support.claiming import (DRA, OTHER_INTERFACE, DraNode, Team, allocating, asking, class_of,
                              quota_key, request, resource_claim)
from support.operating import condition, labels_of, set_container, set_status, workload
from support.shells import U55C, U55C_MAPPING, U55C_SHELL
from support.waiting import wait_for
from support.workloads import function_mapping

OTHER = {"interfaceId": OTHER_INTERFACE}


@pytest.fixture(scope="module", autouse=True)
def daemons(control_plane, tmp_path_factory):
    with allocating(control_plane, tmp_path_factory.mktemp("daemons"),
                    amd={"pluginNames": True}) as started:
        yield started


@pytest.fixture
def team(api):
    team = Team(api)
    yield team
    for kind in ("Pod", "Deployment", "FpgaFunction", "AcceleratorFunction"):
        api.delete(kind, None, team.namespace, gracePeriodSeconds=0)
    for kind in ("ResourceSlice", "FpgaDevice", "Node", "Bitstream"):
        api.delete(kind, None)


@pytest.fixture
def namespace(team):
    return team.namespace


def fails(report, pod, step, *phrases, **who):
    """Kubernetes' own Events and conditions come a moment after the pod."""
    return wait_for(lambda: report("explain", pod, **who).fails_at(step, *phrases))


def test_a_quota_holds_back_the_third_pod(team, report, member):
    team.node({}, {}, {})
    team.map("compress", team.declare(NLB0))
    team.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "two"},
                 "spec": {"hard": {quota_key("compress"): "2"}}})
    wait_for(lambda: team.find("ResourceQuota", "two")["status"].get("used"))
    for _ in range(2):
        team.node_of(team.run({"compress": 1}))

    third = team.run({"compress": 1})
    for who in ({}, {"kubeconfig": member()}):
        fails(report, third, "devices", "a quota holds it back", "exceeded quota: two", **who)


def test_each_build_of_a_function_counts(api, team, report, member):
    team.node({"interfaceId": "0" * 32})
    builds = [team.declare(NLB0), team.declare(NLB3, OTHER_INTERFACE)]
    team.map("compress", *builds)
    first = team.run({"compress": 1})
    fails(report, first, "nodes", INTERFACE, OTHER_INTERFACE, "add a Bitstream")
    fails(report, first, "nodes", "the status of compress says", kubeconfig=member())
    fails(report, first, "nodes", "cannot read Bitstreams", kubeconfig=member(devices=True))

    node = team.node(OTHER)
    claim = team.allocated(first)
    uid = team.find("Pod", first)["metadata"]["uid"]
    node.simulated.set_status(0, holder={"namespace": team.namespace, "pod": first, "uid": uid})
    node.simulated.answer(*node.prepare(claim))
    found = report("explain", first)
    found.says("mapping", "ok", *(build["metadata"]["name"] for build in builds))
    assert found.ok and found.says("grant", "ok")

    second = team.run({"compress": 1})
    fails(report, second, "devices", f"busy with {team.namespace}/{first}")
    fails(report, second, "devices", "the cards are busy", kubeconfig=member())

    api.delete("FpgaFunction", "compress", team.namespace)
    report("explain", first).says("mapping", "warning", "no mapping of that name")
    for who in ({}, {"kubeconfig": member()}):
        report("explain", second, **who).fails_at("mapping", "no mapping of that name")
    report("explain", second, kubeconfig=member(mappings=False)).says("mapping", "unknown")


def test_a_free_port_on_a_node_without_the_file_does_not_count(api, team, report):
    stranded, served = DraNode(api, {}, {}), team.node()
    build = team.declare(NLB0)
    team.map("compress", build)
    stranded.simulated.report_file(build, "DownloadFailed")
    served.simulated.report_file(build, "Ready")
    # The pod goes by the label for the Bitstream's name, which may follow the one for its IDs.
    wait_for(lambda: any("/bitstream-" in key and value == "barred"
                         for key, value in stranded.simulated.labels().items()))
    # Only now, so that a scheduler whose cache lags never has the node without that label.
    api.patch("Node", stranded.name, {"metadata": {"labels": team.selector}})
    assert team.node_of(team.run({"compress": 1})) == served.name
    served.simulated.set_status(0, holder={"namespace": team.namespace, "pod": "hog", "uid": "1"})

    found = report("explain", team.run({"compress": 1}))
    found.fails_at("devices", "/hog")
    found.says("devices", "warning", "for want of the file", stranded.name)


def test_a_function_that_has_lost_its_builds(api, team, report, member):
    build = team.declare(NLB0)
    team.map("compress", build)
    pod = team.run({"compress": 1})
    api.delete("Bitstream", build["metadata"]["name"])
    for who in ({}, {"kubeconfig": member()}):
        fails(report, pod, "mapping", f"no Bitstream named {build['metadata']['name']}", **who)


def test_a_node_of_the_other_front_end_is_in_the_wrong_mode(api, team, report):
    operating.add_node(api, "plugin", team.selector)
    device = operating.add_device(api, "plugin", 1)
    team.create(function_mapping("nlb3", NLB3))
    pod = team.run({f"{workloads.PREFIX}nlb3": 1})
    fails(report, pod, "nodes", "needs a node in mode dra, but plugin is in mode region")

    # Its pods would pass the webhook, so a template fits either.
    template = workload("Deployment", "later", workloads.container("main", {"nlb3": 1}))
    team.create(template)
    for mode in ("region", "dra"):
        operating.set_device(api, device, mode=mode)
        report("explain", "deployment/later").says("nodes", "ok", "plugin can serve nlb3")


def test_a_template_that_asks_for_a_function(team, report):
    team.node({}, {})
    team.map("compress", team.declare(NLB0))
    sidecar = {**asking("side", {"compress": 1}), "restartPolicy": "Always"}
    deployment = workload("Deployment", "three", asking("main", {"compress": 2}))
    deployment["spec"]["template"]["spec"]["initContainers"] = [sidecar]
    team.create(deployment)
    report("explain", "deployment/three").fails_at("devices", "needs 3 on one node")


def test_the_agents_answer_is_taken_from_kubelets_event(api, team, report, member):
    def refuse(text):
        api.delete("Event", None, team.namespace)
        team.create({"apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "event-"},
                     "type": "Warning", "reason": "FailedPrepareDynamicResources",
                     "message": f"Failed to prepare dynamic resources: {text}",
                     "involvedObject": {"kind": "Pod", **{
                         key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}})

    team.node()
    team.map("compress", team.declare(NLB0))
    name = team.run({"compress": 1})
    team.node_of(name)
    pod, who = team.find("Pod", name), {"kubeconfig": member()}
    # As after a reboot: its container has run before.
    set_container(api, pod, "Running",
                  terminated={"exitCode": 255, "startedAt": "2020-01-01T00:00:00Z"})
    set_status(api, pod, conditions=[condition("PodReadyToStartContainers", False)])

    refuse("NodePrepareResources failed for ResourceClaim c: [BitstreamInvalid] it is cut short")
    report("explain", name, **who).fails_at("bitstream", "it is cut short")
    refuse("prepare dynamic resources: DRA driver kubefpga.io is not registered")
    report("explain", name, **who).fails_at("nodes", "did not answer kubelet")

    set_status(api, pod, conditions=[condition("PodReadyToStartContainers", True)])
    assert report("explain", name, **who).says("load", "ok")


def test_claims_that_a_pods_author_has_written(team, report):
    node = team.node({}, {})
    team.map("compress", team.declare(NLB0))
    early = team.run_with(resourceClaimName="own")
    fails(report, early, "mapping", "there is no ResourceClaim own")

    team.create(resource_claim(request("compress", count=3)))
    fails(report, early, "devices", "compress needs 3 on one node")

    picky = request("compress", selectors=[{"cel": {"expression": "false"}}])
    team.create({"apiVersion": DRA, "kind": "ResourceClaimTemplate", "metadata": {"name": "picky"},
                 "spec": {"spec": resource_claim(picky)["spec"]}})
    fails(report, team.run_with(resourceClaimTemplateName="picky"), "devices",
          "cannot allocate all claims", "selectors")

    team.create(resource_claim(request("compress"), name="placed"))
    pod = team.pod({**workloads.container("main", {}), "resources": {"claims": [{"name": "own"}]}},
                   resourceClaims=[{"name": "own", "resourceClaimName": "placed"}],
                   name="placed", nodeName=node.name)
    team.create(pod)
    fails(report, "placed", "devices", "created with spec.nodeName")


def test_devices_names_an_idle_port_by_its_bitstream(team, run):
    node = team.node({"afuId": NLB0})
    old, new = team.declare(NLB0), team.declare(NLB0)
    team.map("compress-v1", old)
    team.map("compress-v2", new)
    node.simulated.set_status(0, bitstream={"name": new["metadata"]["name"]})
    [row] = json.loads(run("devices", "-o", "json").stdout)
    assert (row["mode"], row["function"]) == ("dra", "compress-v2")


def test_check_follows_a_move_to_claims(api, team, report):
    def set_flags(*args):
        webhook = workloads.container("main", {}, args=list(args))
        api.apply(workload("Deployment", "hook", webhook, labels=labels_of("webhook")),
                  team.namespace)

    report("check").says("claims", "skipped")
    operating.add_node(api, "plugin")
    device = operating.add_device(api, "plugin", 1)
    set_flags("--claims")
    report("check").says("claims", "warning", "webhook.claims is on, but no node is in mode dra")

    node = team.node()
    report("check").says("claims", "ok", "1 node(s)")
    api.delete("FpgaDevice", device)
    team.create(function_mapping("nlb3", NLB3))
    set_flags()
    report("check").says("claims", "warning", "webhook.claims=true")

    api.delete("ResourceSlice", None)
    report("check").says("claims", "failed", "no ResourceSlice", node.name)


def test_check_fails_for_one_node_without_cdi(team, report):
    team.node()
    lacking = team.node()
    lacking.simulated.set_status(
        0, conditions=[condition("Offered", False, "CdiOff", "set enable_cdi = true")])
    report("check").says("claims", "failed", lacking.name, "enable_cdi = true")


def add_alveo(team, name, timestamp, attribute):
    node = team.node({**OTHER, "shell": attribute})
    node.simulated.set_status(0, vendor="amd", shell=name, shellTimestamp=timestamp)
    return node


def test_a_pod_for_amds_plugin_gets_a_card_with_its_shell_and_no_function(api, team, report):
    team.node()
    other = add_alveo(team, "xilinx_u200_xdma_201830_1", 1542252769,
                      "xilinx-u200-xdma-201830-1-1542252769")
    written = team.pod(asking("main", {U55C: 1}), name="job")
    team.create(written)
    fails(report, "job", "nodes", f"no node has a card with shell {U55C_SHELL}", "u200")
    assert not api.find("DeviceClass", class_of(U55C_MAPPING))

    node = add_alveo(team, "xilinx_u55c_gen3x16_xdma_base_3", None, U55C_SHELL)
    claim = team.allocated("job")
    assert team.node_of("job") == node.name
    assert node.simulated.answer(*node.prepare(claim)).keys() == {"nodeName", "grant"}
    report("explain", "job").says("mapping", "ok", "a whole Alveo card")
    admitted = team.find("Pod", "job")["spec"]
    assert api.apply(written, team.namespace)["spec"] == admitted

    old = team.run({"amd.com/xilinx_u200_xdma_201830_1-1542252769": 1})
    claim = team.allocated(old)
    # As when the card has been flashed since it was allocated.
    other.simulated.set_status(0, shellTimestamp=1)
    assert "another shell" in other.simulated.answer(*other.prepare(claim))["refusal"]["reason"]
    fails(report, team.run({U55C: 2}), "devices", "needs 2 on one node")


def test_amds_other_names_never_reach_the_webhook(team, report, daemons):
    others = ["gpu", "cpx_nps4", "MA35", "ama_u30", "xilinx_u30_gen3x4_base_2-0", "xilinx_mine",
              "xilinx_aws-vu9p-f1_shell-v04261818_201920_3-43981"]
    limits = {f"amd.com/{name}": "1" for name in others}
    with daemons.webhook_down():
        with pytest.raises(ApiError, match="pods.kubefpga.io"):
            team.run({U55C: 1})
        pod = team.run(limits)
    assert team.find("Pod", pod)["spec"]["containers"][0]["resources"]["limits"] == limits

    # Nor are they touched beside one that does.
    both = team.find("Pod", team.run({**limits, U55C: 1}))
    assert both["spec"]["containers"][0]["resources"]["limits"] == limits
