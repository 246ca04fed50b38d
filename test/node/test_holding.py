"""A port that a pod or a process has is not loaded, renamed or handed on."""

import json

import pytest

from support import workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.outstayer import Outstayer
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS
from support.waiting import wait_for
from support.workloads import PREFIX, REGION, admitted_container, af_resource


def test_a_force_deleted_pods_process_keeps_its_function(rig, team):
    (card,) = rig.start()
    # The image has no flock, so the node's locks the shell's descriptor. As PID 1 the process
    # ignores SIGTERM, and so outlives its pod.
    script = ("exec 9</run/kubefpga/ports/$(ls /run/kubefpga/ports)/lock; "
              "chroot /node /usr/bin/flock -s 9 && echo open; "
              "while :; do cat /run/kubefpga/ports/*/afu_id; sleep 0.05; done >/node$SEEN")
    seen = rig.root / "seen"
    lingering = admitted_container(
        "main", NLB0, script=script, volumeMounts=[{"name": "node", "mountPath": "/node"}])
    lingering["env"].append({"name": "SEEN", "value": str(seen)})
    old = rig.run(team, lingering, terminationGracePeriodSeconds=30,
                  volumes=[{"name": "node", "hostPath": {"path": "/"}}])
    wait_for(lambda: old.output() == ["open"])

    old.delete(gracePeriodSeconds=0)
    assert rig.run_once(team, NLB3).result() == [NLB3]
    assert set(seen.read_text().splitlines()) == {NLB0}


@pytest.mark.parametrize("forgets", [False, True])
def test_a_whole_cards_init_container_holds_on_though_the_agent_was_down(rig, team, forgets):
    rig.api.create(workloads.region_mapping("card"), team)
    rig.set_mode("regiondevel")
    rig.add_cards(ports=2, afu_id=NLB0)
    rig.start_controller()
    rig.start_agent()
    old = Outstayer(rig, team, as_init_container=True)
    rig.agent.kill()
    if forgets:
        (rig.state / "state.json").unlink()
    old.delete_by_force()
    rig.wait_allocatable(0)

    rig.start_agent().wait_ready()
    rig.wait_surveys()
    pod = rig.run_once(team)
    # An agent that cannot tell how much of the card the pod has does not offer it.
    old.hold_up_and_end(pod, "FailedScheduling" if forgets else "WaitingForPort")
    assert pod.result() == [NLB0, NLB0]


def test_no_container_starts_on_a_device_that_kubelet_has_given_to_two_pods(rig, team):
    (card,) = rig.start()
    second = rig.run(team, workloads.container("main", {}, KEEP_RUNNING)).wait_phase("Running")

    def wait_refused(text):
        # The pod's status would show it only at kubelet's next attempt.
        wait_for(lambda: any(text in event for event in first.events("Failed")),
                 f"a start to be refused with {text!r}")

    with card.port.opened():
        first = rig.run_once(team, NLB0)
        wait_refused("another process still has the port open")

        # What kubelet's race leaves behind. Kubelet itself reads the file only when it starts.
        checkpoint = rig.kubelet_dir / "device-plugins/kubelet_internal_checkpoint"
        records = json.loads(checkpoint.read_text())
        entries = records["Data"]["PodDeviceEntries"]
        entries += [{**each, "PodUID": second.uid} for each in entries
                    if each["PodUID"] == first.uid]
        checkpoint.write_text(json.dumps(records))
        first.nudge()
        wait_refused(f"given FPGA device {card.port.id} to two pods at once")
    assert rig.device(card.port)["status"]["holder"]["uid"] == first.uid
    assert not card.loads

    second.remove()
    first.nudge()
    assert first.result() == [NLB0]


def test_no_container_starts_while_a_process_has_the_port_open(rig, team):
    (card,) = rig.start(afu_id=NLB0)
    # So that the port needs no load, which would have to open it anyway.
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    with card.port.opened():
        pod = rig.run_once(team, NLB0)
        pod.wait_blocked("another process still has the port open")
    assert pod.result() == [NLB0]
    assert not card.loads


def test_a_new_mode_applies_only_to_idle_ports(rig, team):
    rig.start(4, afu_id=NLB0)
    # Or the function that is found would be loaded once.
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    absent_image = admitted_container("main", NLB3, image="localhost/absent:test")
    waiting = rig.run(team, workloads.container("app", {}), initContainers=[absent_image])
    waiting.wait_blocked("absent")
    held = [rig.held_port(running), rig.held_port(waiting)]
    opened, idle = (card.port for card in rig.cards if card.port not in held)

    with opened.opened():
        rig.set_mode("af")
        rig.wait_status(idle, mode="af", resource=af_resource(NLB0))
        rig.wait_surveys()
        for port in (*held, opened):
            rig.wait_condition(port, "Offered", "InUse")
            rig.wait_status(port, mode="region", resource=REGION)

    running.delete()
    waiting.delete()
    rig.wait_allocatable(4, af_resource(NLB0))
    rig.wait_allocatable(0)
    assert rig.load_count() == 0


def test_af_mode_follows_the_function(rig, team):
    (card,) = rig.start(afu_id=NLB0)
    rig.set_mode("af")
    rig.wait_status(card.port, mode="af", moveRequestedAt=None)
    wait_for(lambda: not rig.api.get("Node", rig.node)["spec"].get("taints"))
    for afu_id in (NLB0, NLB3):
        rig.api.create(workloads.function_mapping(afu_id, afu_id, mode="af"), team)
        card.port.reset(afu_id)
        limits = {af_resource(afu_id).removeprefix(PREFIX): 1}
        assert rig.run(team, workloads.container("main", limits, PRINT_FUNCTIONS)).result() == [
            afu_id]
    rig.wait_allocatable(0, af_resource(NLB0))

    rig.set_mode("afx")
    rig.agent.wait_log("ignoring the node's mode annotation")
    rig.wait_surveys()
    assert rig.device(card.port)["status"]["mode"] == "af"


def test_a_whole_card_is_one_device_and_is_reloaded_afterwards(rig, team):
    (card,) = rig.start(ports=2, afu_id=NLB0)
    rig.api.create(workloads.region_mapping("card"), team)
    rig.set_mode("regiondevel")
    rig.wait_allocatable(1)

    developer = rig.run_lasting(team).wait_phase("Running")
    assert wait_for(developer.output) == [NLB0, NLB0]
    rig.set_mode("region")
    rig.wait_surveys()
    for port in card.ports:
        assert rig.wait_status(port, mode="regiondevel")["status"]["holder"]["uid"] == developer.uid

    # The developer could have loaded anything under this AFU ID.
    developer.delete()
    assert rig.run_once(team, NLB0, NLB0).result() == [NLB0, NLB0]
    assert len(card.loads) == 2
