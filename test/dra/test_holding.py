"""A port goes to the next claim only once nothing is left of the last one's pods."""

from support.cards import NLB0, NLB3
from support.claiming import request, resource_claim
from support.outstayer import Outstayer
from support.rig import PRINT_FUNCTIONS
from support.waiting import wait_for


def test_after_a_forced_deletion_the_next_pod_waits_and_outlives_the_late_unprepare(rig, team):
    (card,) = rig.start()
    old = Outstayer(rig, team, NLB0)
    (old_claim,) = rig.api.list("ResourceClaim", team)
    old.delete_by_force()

    pod = rig.run_lasting(rig.make_team(), NLB3)
    old.hold_up_and_end(pod)
    assert wait_for(pod.wait_phase("Running").output) == [NLB3]
    before = rig.wait_status(card.port, afuId=NLB3)["status"]["claim"]

    rig.unprepare(old_claim["metadata"]["uid"])
    rig.wait_surveys()
    assert rig.device(card.port)["status"]["claim"] == before
    assert [before["resourceClaim"]["uid"] in file.name for file in rig.cdi_files()] == [True]


def test_a_shared_claim_keeps_its_port_until_its_last_pod_has_ended(rig, team):
    (card,) = rig.start()
    wait_for(lambda: rig.api.create(resource_claim(request("nlb0")), team))
    first = rig.run_claiming(team, "own").wait_phase("Running")
    second = Outstayer(rig, team, claim="own")

    first.remove()
    wait_for(lambda: rig.device(card.port)["spec"]["grant"]["uid"] == second.pod.uid)
    assert rig.cdi_files() and len(card.loads) == 1

    second.delete_by_force()
    pod = rig.run_once(rig.make_team(), NLB3)
    second.hold_up_and_end(pod)
    assert pod.result() == [NLB3]


def test_a_claim_that_is_deleted_under_its_pod_gives_nobody_the_port(rig, team):
    (card,) = rig.start()
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    (claim,) = rig.api.list("ResourceClaim", team)
    rig.api.delete("ResourceClaim", claim["metadata"]["name"], team)
    rig.api.patch("ResourceClaim", claim["metadata"]["name"], {"metadata": {"finalizers": None}},
                  team)

    pod = rig.run_once(rig.make_team(), NLB3)
    wait_for(lambda: pod.events("WaitingForPort"))
    assert len(card.loads) == 1
    running.remove()
    assert pod.result() == [NLB3]


def test_a_container_restarts_only_on_its_function(rig, team):
    _, changed = rig.start(2)
    signals = rig.root.with_name("signals")
    signals.mkdir()

    def run_until_signal(afu_id):
        script = (f"{PRINT_FUNCTIONS}; trap exit TERM; "
                  f"until rm /test/{afu_id} 2>/dev/null; do sleep 0.1; done")
        container = rig.container("main", afu_id, script=script,
                                  volumeMounts=[{"name": "test", "mountPath": "/test"}])
        volumes = [{"name": "test", "hostPath": {"path": str(signals)}}]
        pod = rig.run(team, container, restartPolicy="Always", volumes=volumes)
        return pod.wait_phase("Running")

    sound = run_until_signal(NLB3)
    (file,) = rig.cdi_files()
    file.unlink()
    wait_for(file.exists, "a lost file to be written again")
    harmed = run_until_signal(NLB0)
    changed.port.reset(NLB3)
    rig.wait_condition(changed.port, "Intact", "WrongFunction")
    wait_for(lambda: rig.cdi_files() == [file])

    for afu_id in (NLB0, NLB3):
        (signals / afu_id).touch()
    wait_for(lambda: sound.container_status()["restartCount"] == 1)
    harmed.wait_blocked("unresolvable CDI devices")
    assert harmed.container_status()["restartCount"] == 0
