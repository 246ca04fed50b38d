"""Kubelet, the agent, the controller and the API server come and go under running pods."""

import pytest

from support.cards import NLB0, NLB3
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, until_changed
from support.waiting import wait_for
from support.workloads import admitted_container, container


def test_pods_survive_twenty_kubelet_restarts(rig, team):
    rig.start(2)
    plain = rig.run_lasting(team, NLB0)
    after_init = rig.run(
        team, container("main", {}, f"echo started; {KEEP_RUNNING}"),
        initContainers=[admitted_container("init", NLB3, script=PRINT_FUNCTIONS)])
    running = {pod: pod.wait_phase("Running").running_id() for pod in (plain, after_init)}

    rig.cluster.stop_apiserver()
    try:
        for _ in range(8):
            rig.restart_kubelet()
    finally:
        rig.cluster.start_apiserver()
    for _ in range(12):
        rig.restart_kubelet()
        # Kubelet serves a pod's log once it has taken the pod up again.
        assert wait_for(plain.output) == [NLB0]
        assert wait_for(after_init.output) == ["started"]

    # This one is admitted after the others, and finds that they still have both cards.
    late = rig.run_once(team, NLB0, nodeName=rig.node)
    late.wait_phase("Failed")
    assert {pod: pod.running_id() for pod in running} == running
    assert rig.load_count() == 2


def test_a_granted_container_restarts_with_no_controller_and_no_api_server(rig, team):
    (card,) = rig.start()
    script = until_changed(NLB0)
    pod = rig.run(team, admitted_container("main", NLB0, script=script), restartPolicy="Always")
    pod.wait_phase("Running")

    rig.controller.stop()
    rig.cluster.stop_apiserver()
    try:
        rig.agent.kill()
        rig.start_agent().wait_log("registered with kubelet")
        card.port.reset(NLB3)
        rig.agent.wait_log("container may start", pod=pod.name)
        assert card.port.afu_id == NLB0
    finally:
        rig.cluster.start_apiserver()
    wait_for(lambda: pod.container_status()["restartCount"] == 1)


def test_killing_the_agent_before_a_load(rig, team):
    (card,) = rig.start()
    rig.controller.stop()
    pod = rig.run_once(team, NLB0)
    wait_for(lambda: "claim" in rig.device(card.port)["status"])

    rig.agent.kill()
    rig.start_controller()
    wait_for(lambda: "grant" in rig.device(card.port)["spec"])
    assert pod.get()["status"]["phase"] == "Pending" and not card.loads
    rig.start_agent().wait_ready()
    pod.nudge()
    assert pod.result() == [NLB0]


def test_a_load_that_a_killed_agent_began_is_not_trusted(rig, team):
    (card,) = rig.start(load_time="2s")
    pod = rig.run_once(team, NLB0)
    wait_for(lambda: card.loads)

    rig.agent.kill()
    card.set_load_time(0)
    rig.start_agent().wait_ready()
    pod.nudge()
    assert pod.result() == [NLB0]
    assert len(card.loads) == 2
    rig.wait_status(card.port, healthy=True)


def test_an_agent_that_is_stopped_finishes_its_load(rig, team):
    (card,) = rig.start(load_time="2s")
    pod = rig.run_once(team, NLB0)
    wait_for(lambda: card.loads)

    rig.agent.stop()
    assert card.port.afu_id == NLB0
    rig.start_agent().wait_ready()
    pod.nudge()
    assert pod.result() == [NLB0]
    assert len(card.loads) == 1


@pytest.mark.parametrize("keeps_state", [True, False], ids=["state-kept", "state-lost"])
def test_a_new_agent_leaves_a_running_pod_alone(rig, team, keeps_state):
    (card,) = rig.start()
    pod = rig.run_lasting(team, NLB0).wait_phase("Running")
    started = pod.running_id()
    before = rig.wait_status(card.port, programCount=1)

    rig.agent.kill()
    if not keeps_state:
        (rig.state / "state.json").unlink()
    rig.set_mode("af")
    rig.start_agent().wait_ready()
    rig.wait_surveys()

    after = rig.device(card.port)
    assert after["spec"] == before["spec"]
    for field in ("claim", "holder", "mode", "resource", "programCount"):
        assert after["status"][field] == before["status"][field]
    assert pod.running_id() == started and len(card.loads) == 1
