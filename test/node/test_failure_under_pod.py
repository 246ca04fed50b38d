"""A card fails, or loses its function, while a pod runs on it."""

import time

import pytest

from support import binary, operating, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.replacing import Replicas, is_leaving
from support.rig import KEEP_RUNNING, condition
from support.waiting import wait_for

LASTING = workloads.admitted_container("main", NLB0, script=KEEP_RUNNING)
GRACE_SECONDS = 3


def program(rig, port, afu_id):
    binary.run("program", "--root", rig.root, "--state-dir", rig.state, "--force",
               "--device", port.id, rig.store / INTERFACE / f"{afu_id}.gbs")


def outwait_grace(rig):
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:
        rig.wait_surveys()


def test_every_kind_of_failure_is_told_and_a_bare_pod_stays(rig, team, tmp_path):
    def come_back_blank(card):
        card.vanish()
        card.port.reset()
        card.come_back()

    failures = [
        ("Missing", "gone from sysfs", lambda card: card.vanish()),
        ("Faulty", "", lambda card: card.die()),
        ("Faulty", "disabled", lambda card: card.port.disable()),
        ("WrongFunction", "is blank, and no longer function nlb0", come_back_blank),
        ("LoadedByHand", "by hand", lambda card: program(rig, card.port, NLB0))]
    rig.start(len(failures))
    pods = [rig.run(team, LASTING) for _ in failures]
    ports = [rig.held_port(pod.wait_phase("Running")) for pod in pods]
    kubeconfig = rig.cluster.kubeconfig
    member = operating.member_kubeconfig(
        rig.api, kubeconfig, team, tmp_path / "member", connect=rig.cluster.connect)
    assert not operating.Report(kubeconfig, "check").steps("failed").count("devices")

    for port, (_, _, fail) in zip(ports, failures):
        fail(next(card for card in rig.cards if card.port is port))
    for pod, port, (reason, text, _) in zip(pods, ports, failures):
        message = rig.wait_condition(port, "Intact", reason)["message"]
        assert text in message
        assert port.id in wait_for(lambda: pod.events("FpgaFailed"))[0]
        assert "no controller" in wait_for(lambda: pod.events("FpgaPodNotEvicted"))[0]
        selector = f"involvedObject.name={rig.device_name(port)},reason=FpgaFailed"
        told = wait_for(lambda: [
            event["message"] for event in rig.api.list("Event", "default", fieldSelector=selector)
            if event["involvedObject"]["uid"] == rig.device(port)["metadata"]["uid"]])[0]
        assert text in told and team not in told and pod.name not in told
        for reader in kubeconfig, member:
            operating.Report(reader, "explain", pod.name, "-n", team).fails_at(
                "load", "distrust", "no controller")
        assert not is_leaving(pod)
    operating.Report(kubeconfig, "check").says("devices", "failed", "has failed under its pod")
    assert rig.agent.metric("kubefpga_device_holder_failed") == len(failures)
    assert rig.agent.metric("kubefpga_holder_failures_total") == len(failures)

    rig.agent.kill()
    rig.start_agent().wait_ready()
    rig.wait_surveys()
    assert condition(rig.device(ports[-1]), "Intact")["reason"] == "LoadedByHand"
    pods[-1].remove()
    wait_for(lambda: not condition(rig.device(ports[-1]), "Intact"))


def test_a_pod_is_evicted_within_its_budget_unless_it_opts_out(rig, team):
    rig.start(2)
    opt_out = {"kubefpga.io/evict-on-failure": "false"}
    with Replicas(rig.api, team, "moves", LASTING) as moves, \
            Replicas(rig.api, team, "stays", LASTING, opt_out) as stays:
        mover, stayer = (each.pod().wait_phase("Running") for each in (moves, stays))
        port = rig.held_port(mover)
        with moves.guarded():
            for pod in mover, stayer:
                rig.held_port(pod).reset(NLB3)
            assert "disruption budget" in wait_for(lambda: mover.events("FpgaPodNotEvicted"))[0]
            assert "opts out" in wait_for(lambda: stayer.events("FpgaPodNotEvicted"))[0]
            assert not is_leaving(mover)

        moves.pod(after=mover).wait_phase("Running")
        assert port.afu_id == NLB0 and not condition(rig.device(port), "Intact")
        assert f"holds {NLB3}" in wait_for(lambda: mover.events("FpgaPodEvicted"))[0]
        assert rig.controller.metric("kubefpga_evictions_total") == 1
        assert not is_leaving(stayer)


def test_a_job_goes_on_with_a_new_pod(rig, team):
    (card,) = rig.start()
    job = operating.workload("Job", "job", LASTING)
    ignored = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job["spec"].update(backoffLimit=0, podFailurePolicy={"rules": [ignored]})
    rig.api.create(job, team)

    def running():
        pods = rig.api.list("Pod", team, fieldSelector="status.phase=Running")
        return {pod["metadata"]["uid"] for pod in pods}

    try:
        first = wait_for(running)
        card.port.reset()
        wait_for(lambda: running() - first)
        assert card.port.afu_id == NLB0
    finally:
        rig.api.delete("Job", "job", team)


def test_no_alarm_for_a_neighbours_load_a_passing_error_or_a_restart(rig, team):
    (card,) = rig.start(ports=2)
    port = rig.held_port(rig.run(team, LASTING).wait_phase("Running"))

    card.set_load_time(GRACE_SECONDS + 1)
    assert rig.run_once(team, NLB3).result()
    port.die()
    wait_for(lambda: rig.agent.metric("kubefpga_device_healthy", device=port.id) == 0)
    port.reset(NLB0)
    rig.api.delete("FpgaDevice", rig.device_name(port))
    outwait_grace(rig)
    assert rig.agent.metric("kubefpga_holder_failures_total") == 0

    rig.agent.kill()
    rig.start_agent().wait_ready()
    outwait_grace(rig)
    assert rig.agent.metric("kubefpga_holder_failures_total") == 0
    # It is watching all the same.
    port.reset(NLB3)
    rig.wait_condition(port, "Intact", "WrongFunction")


@pytest.mark.parametrize("fail, reason", [("vanish", "Missing"), ("die", "Faulty")])
def test_a_pod_with_the_whole_card_loads_what_it_likes_but_needs_the_card(rig, team, fail, reason):
    rig.api.create(workloads.region_mapping("card"), team)
    rig.set_mode("regiondevel")
    (card,) = rig.start(afu_id=NLB0)
    rig.run_lasting(team).wait_phase("Running")
    card.port.reset(NLB3)
    rig.wait_status(card.port, afuId=NLB3)
    assert rig.agent.metric("kubefpga_holder_failures_total") == 0
    getattr(card, fail)()
    rig.wait_condition(card.port, "Intact", reason)
