"""The controller against a real API server. The tests play the agents."""

import contextlib

import pytest

from support import chart, workloads
from support.api import ApiError
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.fault_proxy import FaultProxy
from support.operating import condition
from support.policies import refusing
from support.replicas import Installation
from support.scheduling import count_warm_placements
from support.simulated_node import MODE_LABEL, SimulatedNode
from support.waiting import wait_for
from support.workloads import MATRIX, admitted_container, bitstream, pool, warm_label

TAINT = "kubefpga.io/reprogramming"
DIGEST = "ab" * 32


@pytest.fixture
def make_node(api):
    yield lambda *afu_ids, mode="region": SimulatedNode(api, afu_ids or [BLANK], mode)
    api.delete("Bitstream", None)
    api.delete("FpgaPool", None)
    api.delete("FpgaDevice", None)


@pytest.fixture
def team(api, namespace):
    workloads.map_functions(api, namespace, ["nlb0", "nlb3"])
    yield namespace
    api.delete("AcceleratorFunction", None, namespace)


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


def test_a_pod_that_runs_or_has_no_label_is_fetched(api, controller, make_node, team):
    node = make_node(BLANK, BLANK)
    running = node.run(team, admitted_container("main", NLB0))
    api.patch("Pod", running["metadata"]["name"], {"status": {"phase": "Running"}}, team, "status")
    node.claim(running, [1])
    assert node.granted(1) == NLB0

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


def test_mode_af_grants_each_port_the_mapped_function_of_its_name(
        api, controller, make_node, team):
    node = make_node(NLB0, NLB3, MATRIX, mode="af")
    for afu_id in (NLB0, NLB3):
        api.create(workloads.function_mapping(afu_id, afu_id, mode="af"), team)

    def run(*afu_ids):
        names = (workloads.af_resource(each).removeprefix(workloads.PREFIX) for each in afu_ids)
        return node.run(team, workloads.container("main", dict.fromkeys(names, 1)))

    pod = run(NLB0, NLB3)
    for index, afu_id in enumerate((NLB0, NLB3)):
        node.claim(pod, [index])
        assert node.granted(index) == afu_id
    node.claim(run(MATRIX), [2])
    assert "no AcceleratorFunction with mode: af" in node.refused(2)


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


def test_a_node_is_labelled_with_the_functions_of_its_idle_ports(api, controller, make_node):
    node = make_node(NLB0, NLB3, BLANK)
    api.patch("Node", node.name, {"metadata": {"labels": {"warm.kubefpga.io/theirs": "kept"}}})

    def labelled(*afu_ids):
        return node.labels() == {
            MODE_LABEL: "region", "warm.kubefpga.io/theirs": "kept",
            **{warm_label(afu_id): "true" for afu_id in afu_ids}}

    wait_for(lambda: labelled(NLB0, NLB3))
    node.set_status(0, holder={})
    wait_for(lambda: labelled(NLB3))
    node.set_status(1, healthy=False)
    node.set_status(2, afuId=MATRIX)
    wait_for(lambda: labelled(MATRIX))


def test_the_scheduler_sends_a_pod_to_the_node_that_is_warm_for_it(
        control_plane, controller, make_node, team, tmp_path):
    assert count_warm_placements(control_plane, team, 9, tmp_path) == 9


def test_a_node_is_tainted_for_as_long_as_a_device_moves(api, controller, make_node):
    node = make_node(NLB0, NLB0, mode="af")
    theirs = node.taints()
    for index in (0, 1):
        node.set_status(index, moveRequestedAt=f"request-{index}")
        wait_for(lambda: node.spec(index).get("fence", {}).get("request") == f"request-{index}")
        assert node.taints() == [*theirs, TAINT]

    node.set_status(0, moveRequestedAt=None)
    wait_for(lambda: "fence" not in node.spec(0))
    assert TAINT in node.taints()

    # As when the other's agent has died, and its time is up.
    api.patch("FpgaDevice", node.device_name(1),
              {"spec": {"fence": {"expiresAt": "2001-01-01T00:00:00Z"}}})
    wait_for(lambda: node.taints() == theirs)


def members(api):
    """The pool of every device that has one, by the device's name."""
    return {device["metadata"]["name"]: device["spec"]["pool"]["name"]
            for device in api.list("FpgaDevice") if "pool" in device["spec"]}


def wait_pool(api, name, reason):
    def state():
        (ready,) = api.get("FpgaPool", name).get("status", {}).get("conditions", [{}])
        assert ready.get("reason") == reason, ready
        return ready

    return wait_for(state).get("message")


def test_a_pool_adopts_what_is_loaded_and_spreads_the_rest(api, controller, make_node):
    loaded, blank, other = make_node(BLANK, NLB0), make_node(BLANK, BLANK), make_node(NLB0)
    for node in (loaded, blank):
        api.patch("Node", node.name, {"metadata": {"labels": {"rack": "a"}}})
    wait_for(lambda: blank.mode_label())
    api.create(pool("nlb0", NLB0, 2, nodeSelector={"rack": "a"}))
    wait_pool(api, "nlb0", "Loading")
    assert members(api) == {loaded.device_name(1): "nlb0", blank.device_name(0): "nlb0"}
    assert "pool" not in other.spec()

    blank.set_status(0, afuId=NLB0)
    wait_pool(api, "nlb0", "Filled")
    api.patch("FpgaPool", "nlb0", {"spec": {"replicas": 1}}, subresource="scale")
    wait_for(lambda: len(members(api)) == 1)
    api.delete("FpgaPool", "nlb0")
    wait_for(lambda: not members(api))


def test_a_pool_leaves_a_node_that_is_down(api, controller, make_node):
    dying, spare = make_node(NLB0), make_node(BLANK)
    api.create(pool("nlb0", NLB0, 1))
    wait_for(lambda: members(api) == {dying.device_name(0): "nlb0"})
    dying.set_ready("Unknown")
    wait_for(lambda: members(api) == {spare.device_name(0): "nlb0"})


def test_pools_do_not_fight_and_say_what_they_lack(api, controller, make_node):
    node = make_node(BLANK, BLANK, BLANK, BLANK)
    node.set_status(2, holder={})
    node.set_status(3, healthy=False)
    wait_for(lambda: node.mode_label())
    api.create(pool("first", NLB0, 2))
    wait_pool(api, "first", "Loading")
    api.create(pool("second", NLB3, 2))
    api.create(pool("nowhere", NLB3, 1, nodeSelector={"rack": "none"}))

    assert "no selected node" in wait_pool(api, "nowhere", "NoDevices")
    assert "1 held by pods, 2 in other pools, and 1 unhealthy" in wait_pool(
        api, "second", "TooFewDevices")

    # The older pool does not take back the device that the younger got, though it loses one.
    node.set_status(2, holder=None)
    wait_for(lambda: members(api).get(node.device_name(2)) == "second")
    node.set_status(0, healthy=False)
    wait_pool(api, "first", "TooFewDevices")
    assert members(api) == {node.device_name(1): "first", node.device_name(2): "second"}


def test_a_refused_write_holds_up_no_other_device_or_pool(api, controller, make_node):
    node = make_node(NLB0, NLB0, NLB3)
    frozen = node.device_name(0)

    def is_refused():
        with contextlib.suppress(ApiError):
            api.patch("FpgaDevice", frozen, {"metadata": {"labels": {"a": "b"}}}, dryRun="All")
            return False
        return True

    with refusing(api, "kubefpga.io", "fpgadevices", frozen):
        wait_for(is_refused)
        api.create(pool("first", NLB0, 2))
        api.create(pool("second", NLB3, 1))
        wait_pool(api, "second", "Filled")
        assert frozen in wait_pool(api, "first", "CannotAssign")
        assert api.get("FpgaPool", "first")["status"]["replicas"] == 1
        assert members(api) == {node.device_name(1): "first", node.device_name(2): "second"}
    wait_pool(api, "first", "Filled")


def report(node, state, **details):
    """A file that is Ready is on the card too, and so needs no trial."""
    held = {"storeId": NLB0, "payloadSha256": DIGEST, "sha256": DIGEST}
    node.set_status(0, bitstream=held if state == "Ready" else None,
                    bitstreams=[{"name": "fft", "sha256": DIGEST, "state": state, **details}])


def wait_bitstream(api, ready, reason):
    def current():
        status = api.get("Bitstream", "fft").get("status", {})
        reasons = {entry["type"]: entry["reason"] for entry in status.get("conditions", [])}
        assert (status.get("ready"), reasons.get("Ready")) == (ready, reason)
        return status

    return wait_for(current)


def test_a_bitstream_does_not_wait_for_a_node_that_is_down(api, controller, make_node):
    living, dying = make_node(), make_node()
    api.create(bitstream("fft", NLB0, DIGEST))
    report(living, "Ready")
    wait_bitstream(api, "1/2", "Downloading")
    dying.set_ready("Unknown")
    wait_bitstream(api, "1/1", "Staged")
    dying.set_ready("True")
    wait_bitstream(api, "1/2", "Downloading")


def test_a_status_that_was_not_applied_is_taken_over_whole(api, daemon, make_node, team, tmp_path):
    """The first release wrote by update and by merge patch, whose fields an apply leaves.

    The controller has only the rights that the chart gives it.
    """
    report(make_node(NLB0), "Ready")
    stale = [condition("Ready", False, "Stale", "no longer so")]
    failures = [{"node": "gone", "reason": "DiskFull", "message": "no longer so"}]
    declared = api.create(bitstream("fft", NLB0, DIGEST))
    api.update({**declared, "status": {"failures": failures, "conditions": stale}}, "status",
               fieldManager="kubefpga-controller")
    api.create(pool("nlb0", NLB0, 1))
    api.patch("FpgaPool", "nlb0", {"status": {"conditions": stale}}, subresource="status",
              fieldManager="kubefpga-controller")
    api.patch("AcceleratorFunction", "nlb0",
              {"status": {"conditions": [condition("Available", False, "Stale", "no longer so")]}},
              team, "status", fieldManager="kubefpga-controller")

    with Installation(api, tmp_path) as site:
        rules = chart.render()["ClusterRole/kubefpga-controller"]["rules"]
        api.patch("ClusterRole", site.namespace, {"rules": rules})
        daemon("controller", env=site.env)
        wait_for(lambda: "no longer so" not in str(wait_bitstream(api, "1/1", "Staged")))
        wait_for(lambda: wait_pool(api, "nlb0", "Filled") is None)
        wait_for(lambda: "no longer so" not in str(api.get("AcceleratorFunction", "nlb0", team)))


def test_a_status_that_may_not_be_written_holds_nothing_up(api, daemon, make_node, team, tmp_path):
    """As in an upgrade or a rollback, where the rights change before the replicas do."""
    node = make_node(NLB0, BLANK)
    report(node, "Downloading")
    api.create(bitstream("fft", NLB0, DIGEST))
    rules = chart.render()["ClusterRole/kubefpga-controller"]["rules"]
    fewer = [{**rule, "resources": sorted(set(rule["resources"]) - {"bitstreams/status"})}
             for rule in rules]

    with Installation(api, tmp_path) as site:
        api.patch("ClusterRole", site.namespace, {"rules": fewer})
        controller = daemon("controller", env=site.env)
        controller.wait_log("cannot reconcile; retrying", queue="bitstreams")
        controller.wait_ready()
        api.create(pool("nlb0", NLB0, 1))
        wait_pool(api, "nlb0", "Filled")
        node.claim(node.run(team, admitted_container("main", NLB3)), [1])
        assert "grant" in node.answer(1)

        site.grant_all_rights()
        report(node, "Ready")
        wait_bitstream(api, "1/1", "Staged")


def test_a_status_is_applied_and_keeps_the_conditions_of_others(api, controller, make_node):
    node = make_node()
    api.create(bitstream("fft", NLB0, DIGEST))
    report(node, "DiskFull", message="no room")
    status = wait_bitstream(api, "0/1", "DiskFull")
    assert status["failures"]
    theirs = condition("Scanned", True)
    api.patch("Bitstream", "fft", [{"op": "add", "path": "/status/conditions/0", "value": theirs}],
              subresource="status")

    report(node, "Ready")
    status = wait_bitstream(api, "1/1", "Staged")
    assert "no room" not in str(status) and theirs in status["conditions"]
    assert [entry["operation"] for entry in api.get("Bitstream", "fft")["metadata"]["managedFields"]
            if entry["manager"] == "kubefpga-controller"] == ["Apply"]

    def passes():
        return controller.metric("kubefpga_reconciles_total", queue="bitstreams")

    def writes_after_a_pass(card):
        before = passes()
        node.set_status(0, cardId=card)
        wait_for(lambda: passes() > before)
        return api.count_requests("PATCH", "APPLY", resource="bitstreams")

    assert writes_after_a_pass("a") == writes_after_a_pass("b")


@pytest.fixture
def start_replica(daemon, control_plane, team):
    def start(env=None):
        access = [] if env else ["--kubeconfig", control_plane.kubeconfig]
        return daemon("controller", *access, "--leader-elect", "--namespace", team,
                      "--lease-duration", "9s", env=env).wait_ready()

    return start


def test_killing_the_leader_in_the_middle_of_a_grant_loses_nothing(
        api, start_replica, make_node, team, tmp_path):
    node = make_node(BLANK, BLANK)
    with Installation(api, tmp_path) as site:
        site.grant_all_rights()
        site.proxy.rule = lambda request: (
            FaultProxy.SILENCE if request.resource == node.device_name(1) else None)
        leader = start_replica(site.env)
        leader.wait_log("answering claims")
        start_replica().wait_log("standing by")

        node.claim(node.run(team, admitted_container("main", NLB0, NLB3)), [0, 1])
        assert node.granted(0) == NLB0
        # Starting afresh, a leader would now put NLB0 on the second device.
        node.set_status(1, afuId=NLB0)
        leader.kill()
        assert "grant" not in node.spec(1)

    assert [node.granted(0), node.granted(1)] == [NLB0, NLB3]


def test_a_standby_queues_nothing_and_catches_up_when_it_leads(api, start_replica, make_node, team):
    api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": "kubefpga-controller"},
                "spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}, team)
    standby = start_replica()
    standby.wait_log("standing by")

    gone, bare, claimed = make_node(), make_node(), make_node()
    api.patch("Node", bare.name, {"metadata": {"labels": {MODE_LABEL: "af"}}})
    api.delete("FpgaDevice", bare.device_name(0))
    gone.set_status(0, moveRequestedAt="request")
    api.delete("Node", gone.name)
    claimed.claim(claimed.run(team, admitted_container("main", NLB0)))
    for kind, resource in (("Node", "nodes"), ("FpgaDevice", "fpgadevices")):
        count = len(api.list(kind))
        wait_for(lambda: standby.metric("kubefpga_cache_objects", resource=resource) == count)
    assert standby.metric("kubefpga_queue_depth") == 0

    api.patch("Lease", "kubefpga-controller", {"spec": {"holderIdentity": ""}}, team)
    assert claimed.granted() == NLB0
    wait_for(lambda: bare.mode_label() is None and "fence" in gone.spec())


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
