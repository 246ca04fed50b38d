"""The controller against a real API server. The tests play the agents."""

import itertools
import signal
import time
import uuid

import pytest

from support import workloads
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.waiting import wait_for
from support.workloads import MATRIX, admitted_container

MODE_LABEL = "kubefpga.io/mode"


class Node:
    """A Node with FpgaDevices, whose status is written as an agent would."""

    def __init__(self, api, afu_ids, mode):
        self.api = api
        self.name = f"node-{uuid.uuid4().hex[:8]}"
        self.ids = [f"0000:{number:02x}:00.0-0" for number in range(len(afu_ids))]
        api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name}})
        for index, afu_id in enumerate(afu_ids):
            api.create({
                "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                "metadata": {"name": self.device_name(index)}, "spec": {"nodeName": self.name}})
            self.set_status(index, id=self.ids[index], interfaceId=INTERFACE, afuId=afu_id,
                            mode=mode, healthy=True)

    def device_name(self, index):
        return f"{self.name}-{self.ids[index].replace(':', '-')}"

    def set_status(self, index, **status):
        self.api.patch("FpgaDevice", self.device_name(index), {"status": status},
                       subresource="status")

    def spec(self, index=0):
        return self.api.get("FpgaDevice", self.device_name(index))["spec"]

    def run(self, namespace, *containers, **fields):
        pod = workloads.pod(*containers, **{
            "nodeName": self.name, "labels": {"kubefpga.io/fpga": "true"}, **fields})
        return self.api.create(pod, namespace)

    def claim(self, pod, /, indexes=(0,), written=None, **overrides):
        """Claims these devices for the first container, on all of them or only on `written`."""
        metadata = pod["metadata"]
        claim = {
            "namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"],
            "container": pod["spec"]["containers"][0]["name"],
            "devices": [self.ids[index] for index in indexes],
            "claimedAt": str(time.time_ns()), **overrides}
        for index in indexes if written is None else written:
            self.set_status(index, claim=claim)

    def answer(self, index=0):
        """Waits for the answer to the current claim, and returns the spec."""
        def answered():
            device = self.api.get("FpgaDevice", self.device_name(index))
            spec, claim = device["spec"], device["status"]["claim"]
            granted = spec.get("grant", {}).get("uid") == claim["uid"]
            refused = spec.get("refusal", {}).get("claimedAt") == claim["claimedAt"]
            return (granted or refused) and spec

        return wait_for(answered)

    def granted(self, index=0):
        spec = self.answer(index)
        assert "refusal" not in spec
        return spec.get("function", {}).get("afuId")

    def refused(self, index=0):
        spec = self.answer(index)
        assert spec.keys() == {"nodeName", "refusal"}
        return spec["refusal"]["reason"]

    def mode_label(self):
        return self.api.get("Node", self.name)["metadata"].get("labels", {}).get(MODE_LABEL)


@pytest.fixture
def make_node(api):
    yield lambda *afu_ids, mode="region": Node(api, afu_ids or [BLANK], mode)
    api.delete("FpgaDevice", None)


@pytest.fixture
def team(api, namespace):
    workloads.map_functions(api, namespace, ["nlb0", "nlb3"])
    return namespace


@pytest.fixture
def controller(daemon, control_plane, team):
    return daemon("controller", "--kubeconfig", control_plane.kubeconfig).wait_ready()


def test_a_grant_stands_until_its_claim_is_cleared(api, controller, make_node, team):
    node = make_node(BLANK, BLANK)
    pod = node.run(team, admitted_container("main", NLB0))
    node.claim(pod)
    granted = node.answer()
    assert granted["grant"] == {"uid": pod["metadata"]["uid"], "container": "main"}
    assert granted["function"] == {"name": "nlb0", "interfaceId": INTERFACE, "afuId": NLB0}

    api.delete("AcceleratorFunction", "nlb0", team)
    api.patch("Pod", pod["metadata"]["name"], {"metadata": {"labels": None}}, team)

    def next_pod_is_refused():
        node.claim(node.run(team, admitted_container("main", NLB0)), [1])
        return "refusal" in node.answer(1)

    wait_for(next_pod_is_refused)
    assert node.spec() == granted

    node.set_status(0, claim=None)
    wait_for(lambda: node.spec() == {"nodeName": node.name})


def test_a_pod_without_the_label_is_fetched(controller, make_node, team):
    node = make_node()
    node.claim(node.run(team, admitted_container("main", NLB3), labels={}))
    assert node.granted() == NLB3


def test_a_refused_claim_is_judged_again_when_renewed(api, controller, make_node, team):
    node = make_node()
    pod = node.run(team, admitted_container("main", MATRIX))
    node.claim(pod)
    reason = node.refused()
    assert "FPGA_AFU_1" in reason and team in reason

    workloads.map_functions(api, team, ["matrix"])
    node.claim(pod)
    assert node.granted() == MATRIX
    assert controller.metric("kubefpga_claims_total", result="refused") == 1


@pytest.mark.parametrize("forgery, complaint", [
    ({"uid": "00000000-0000-0000-0000-000000000000"}, "no pod"),
    ({"pod": "absent"}, "no pod"),
    ({"container": "other"}, "asks for 0 devices"),
])
def test_a_claim_that_the_pod_does_not_bear_out_is_refused(
        controller, make_node, team, forgery, complaint):
    node = make_node()
    node.claim(node.run(team, admitted_container("main", NLB0)), **forgery)
    assert complaint in node.refused()


def test_a_pod_of_another_node_is_refused(controller, make_node, team):
    node, other = make_node(), make_node()
    node.claim(other.run(team, admitted_container("main", NLB0)))
    assert f"is on node {node.name}" in node.refused()


@pytest.mark.parametrize("loaded", [(NLB0, BLANK), (NLB3, BLANK), (BLANK, NLB0), (NLB3, NLB0)])
def test_functions_go_where_they_are_already(controller, make_node, team, loaded):
    node = make_node(*loaded)
    node.claim(node.run(team, admitted_container("main", NLB0, NLB3)), [0, 1])
    granted = [node.granted(0), node.granted(1)]
    assert sorted(granted) == [NLB0, NLB3]
    assert all(before in (BLANK, after) for before, after in zip(loaded, granted))


def test_a_whole_card_needs_the_namespaces_region(api, controller, make_node, team):
    node = make_node(BLANK, BLANK, mode="regiondevel")
    pod = node.run(team, admitted_container("main", NLB0))
    node.claim(pod, [0], written=[0, 1])
    assert "needs an FpgaRegion" in node.refused(0)
    assert "needs an FpgaRegion" in node.refused(1)

    api.create(workloads.region_mapping("card"), team)
    node.claim(pod, [0], written=[0, 1])
    assert [node.granted(0), node.granted(1)] == [NLB0, None]


def test_a_whole_card_is_refused_on_a_region_node(api, controller, make_node, team):
    api.create(workloads.region_mapping("card"), team)
    node = make_node()
    node.claim(node.run(team, admitted_container("main")))
    assert f"{MODE_LABEL}: regiondevel" in node.refused()


def test_the_label_follows_the_devices_mode(api, controller, make_node):
    node = make_node(BLANK, BLANK)
    wait_for(lambda: node.mode_label() == "region")
    api.patch("Node", node.name, {"metadata": {"labels": {MODE_LABEL: "af"}}})
    wait_for(lambda: node.mode_label() == "region")
    node.set_status(0, mode="af")
    wait_for(lambda: node.mode_label() is None)
    node.set_status(1, mode="af")
    wait_for(lambda: node.mode_label() == "af")
    api.delete("FpgaDevice", None)
    wait_for(lambda: node.mode_label() is None)


def test_a_build_that_failed_elsewhere_is_rejected_unless_a_card_holds_it(
        controller, make_node, team):
    build = {"storeId": NLB0, "payloadSha256": "ab" * 32}
    node, elsewhere = make_node(), make_node(BLANK, BLANK, BLANK)

    def rejected():
        return node.spec()["function"].get("rejectedDigests")

    elsewhere.set_status(0, failedBitstream=build)
    node.claim(node.run(team, admitted_container("main", NLB0)))
    assert node.granted() == NLB0 and not rejected()

    elsewhere.set_status(1, failedBitstream=build)
    wait_for(lambda: rejected() == [build["payloadSha256"]])
    elsewhere.set_status(2, bitstream=build)
    wait_for(lambda: not rejected())
    elsewhere.set_status(2, bitstream=None)
    wait_for(rejected)
    elsewhere.set_status(1, failedBitstream=None)
    wait_for(lambda: not rejected())
    elsewhere.set_status(0, failedBitstream={"likelyCause": True})
    wait_for(rejected)


@pytest.fixture
def start_replica(daemon, control_plane, team):
    return lambda: daemon(
        "controller", "--kubeconfig", control_plane.kubeconfig, "--leader-elect",
        "--namespace", team, "--lease-duration", "4s").wait_ready()


def test_killing_the_leader_in_the_middle_of_a_grant_loses_nothing(
        api, start_replica, make_node, team):
    leader = start_replica()
    leader.wait_log("answering claims")
    standby = start_replica()
    functions = list(itertools.islice(itertools.cycle([NLB0, NLB3]), 32))
    node = make_node(*[BLANK] * len(functions))
    indexes = range(len(functions))

    # Nothing is granted before the last claim, and then one write follows another. The leader
    # runs in slices until a slice ends between the first write and the last.
    pod = node.run(team, admitted_container("main", *functions))
    node.claim(pod, indexes, written=indexes[:-1])
    leader.process.send_signal(signal.SIGSTOP)
    node.claim(pod, indexes, written=indexes[-1:])
    deadline = time.monotonic() + 60
    while not leader.logs("granted claim", namespace=team):
        assert time.monotonic() < deadline
        leader.process.send_signal(signal.SIGCONT)
        time.sleep(0.001)
        leader.process.send_signal(signal.SIGSTOP)
    leader.kill()
    assert not standby.logs("answering claims")
    early = {index: node.spec(index).get("function") for index in indexes}
    assert early[0] and not early[indexes[-1]]

    assert sorted(node.granted(index) for index in indexes) == sorted(functions)
    assert all(node.spec(index)["function"] == early[index] for index in indexes if early[index])


def test_a_leader_that_stops_hands_over_and_one_that_is_deposed_exits(api, start_replica, team):
    first = start_replica()
    first.wait_log("answering claims")
    second = start_replica()
    first.stop()
    second.wait_log("answering claims")

    api.patch("Lease", "kubefpga-controller",
              {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}, team)
    second.wait_exit(status=1)
    assert "lost the Lease" in second.log_text()
