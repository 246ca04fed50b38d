"""The agent, kubelet, the runtime and the machine come and go, and no pod is lost to it."""

import shutil
import signal

import pytest

from support.cards import NLB0, NLB3
from support.dra_rig import RETRIED_AT
from support.replacing import Replicas, is_leaving
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS
from support.waiting import wait_for


def wait_restarted(pod, afu_id):
    wait_for(lambda: pod.container_status()["restartCount"] == 1 and pod.running_id())
    assert wait_for(pod.output) == [afu_id]


def reboot(rig, **env):
    """Leaves no agent running."""
    rig.agent.kill()
    rig.machine.reboot(env)
    shutil.rmtree(rig.state)
    for card in rig.cards:
        card.port.reset()


def test_after_a_reboot_pods_wait_for_the_agent_and_start_on_their_functions(rig, team):
    rig.start(3)
    lasting = {afu_id: rig.run_lasting(team, afu_id, restartPolicy="Always")
               for afu_id in (NLB0, NLB3)}
    once = rig.run_lasting(team, NLB0)
    for pod in (*lasting.values(), once):
        pod.wait_phase("Running")

    # They keep their ports, though the node is due another mode.
    rig.set_mode("region")
    reboot(rig)
    for pod in lasting.values():
        pod.wait_unprepared("not registered")
    rig.start_agent()

    for afu_id, pod in lasting.items():
        wait_restarted(pod, afu_id)
    assert "reason" not in once.wait_phase("Failed").get()["status"]
    rig.wait_allocatable(1)
    assert rig.load_count() == 5


def test_a_replica_moves_on_from_a_card_that_does_not_come_back(rig, team):
    def is_evicted_once_overdue():
        conditions = [{**each, "lastTransitionTime": "2020-01-01T00:00:00Z"}
                      for each in rig.device(lost.port)["status"]["conditions"]]
        rig.api.patch("FpgaDevice", rig.device_name(lost.port),
                      {"status": {"conditions": conditions}}, subresource="status")
        return is_leaving(first)

    rig.start(2)
    container = rig.container("main", NLB0, script=f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}")
    with Replicas(rig.api, team, "server", container) as server:
        [first] = server.running(1)
        port = rig.held_port(first)
        lost = next(card for card in rig.cards if card.port is port)
        reboot(rig)
        lost.vanish()
        rig.start_agent()
        first.wait_unprepared("[Missing]")
        assert not is_leaving(first)

        wait_for(is_evicted_once_overdue)
        [second] = server.running(1, after=[first])
        assert wait_for(second.output) == [NLB0]


@pytest.mark.parametrize("keeps_state", [True, False], ids=["state-kept", "state-lost"])
def test_a_new_agent_leaves_a_running_pod_alone_and_starts_one_that_came_meanwhile(
        rig, team, keeps_state):
    busy, _ = rig.start(2)
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    started, files = running.running_id(), rig.cdi_files()
    before = rig.wait_status(busy.port, programCount=1)

    rig.agent.kill()
    if not keeps_state:
        (rig.state / "state.json").unlink()
    late = rig.run_once(team, NLB3)
    late.wait_unprepared("kubefpga.io")
    rig.start_agent()

    assert late.result() == [NLB3]
    wait_for(lambda: rig.cdi_files() == files)
    after = rig.device(busy.port)
    assert after["spec"] == before["spec"]
    for field in ("claim", "holder", "mode", "resource", "programCount"):
        assert after["status"][field] == before["status"][field]
    # Kubelet may have dropped the answer to any call, and no pod's status shows that.
    wait_for(lambda: RETRIED_AT in running.get()["metadata"]["annotations"])
    assert running.running_id() == started and len(busy.loads) == 1


def test_pods_outlast_the_death_of_kubelet_and_of_the_agent_in_their_loads(rig, team):
    _, second, third = rig.start(3)
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    started = running.running_id()

    second.set_load_time(2)
    pod = rig.run_lasting(team, NLB3)
    wait_for(lambda: second.loads)
    rig.cluster.signal_daemon("kubelet", signal.SIGKILL)
    assert wait_for(pod.wait_phase("Running").output) == [NLB3] and len(second.loads) == 1

    third.set_load_time(2)
    pod = rig.run_once(team, NLB3)
    wait_for(lambda: third.loads)
    rig.agent.kill()
    third.set_load_time(0)
    rig.start_agent()
    assert pod.result() == [NLB3] and len(third.loads) == 2
    assert running.running_id() == started


def test_with_cdi_off_no_port_is_offered_and_no_pod_starts_without_its_own(rig, team):
    card, idle = rig.start(2)
    pod = rig.run_lasting(team, NLB0, restartPolicy="Always").wait_phase("Running")
    try:
        reboot(rig, ENABLE_CDI="false")
        rig.start_agent()
        for port in (card.port, idle.port):
            assert "enable_cdi = true" in rig.wait_condition(port, "Offered", "CdiOff")["message"]
        assert "enable_cdi = true" in pod.wait_unprepared("[NotOffered]")
        wait_for(rig.slice)
        assert not rig.sliced() and not pod.running_id() and rig.agent.ready()
    finally:
        rig.machine.turn_cdi_on()

    rig.wait_offering(2)
    wait_restarted(pod, NLB0)
