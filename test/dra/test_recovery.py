"""A pod whose claim has a card that needs a reset."""

import shutil

from support import cards
from support.cards import INTERFACE, NLB0, NLB3
from support.rig import condition, until_changed
from support.waiting import wait_for


def test_a_pod_starts_once_its_card_is_back_even_under_other_names(rig, team):
    place = "pci0000:00/0000:00:02.0/0000:40:00.0"
    (card,) = rig.start(index=0, pci_path=place)
    card.fail_next("ETIMEDOUT")
    card.set_reset_time(3600)
    pod = rig.run_once(team, NLB0)
    pod.wait_unprepared("[LoadFailed]")
    wait_for(lambda: card.resets)
    rig.agent.kill()
    shutil.rmtree(rig.root / "sys")
    (rebound,) = rig.add_cards(index=1, pci_path=place)
    rig.start_agent().wait_ready()
    pod.nudge()
    assert pod.result() == [NLB0]
    assert [load["result"] for load in rebound.loads] == ["ok"]


def test_a_bad_file_needs_no_person_though_the_pods_other_claim_is_prepared(rig, team):
    (card,) = rig.start(ports=2)
    stored = rig.store / INTERFACE / f"{NLB0}.gbs"
    damaged = stored.replace(rig.root / "damaged.gbs")
    cards.damage(damaged)
    pod = rig.run_once(team, NLB3, NLB0)
    wait_for(rig.cdi_files)
    damaged.replace(stored)
    pod.nudge()
    assert "CRC" in pod.wait_unprepared("[LoadFailed]")
    wait_for(lambda: pod.events("CardReset"))
    rig.wait_sliced(*card.ports)
    pod.nudge()
    pod.wait_unprepared("[BitstreamRejected]")
    cards.store_bitstream(rig.store, NLB0)
    pod.nudge()
    assert sorted(pod.result()) == sorted([NLB0, NLB3])
    assert len(card.resets) == 1


def test_only_a_container_that_runs_holds_up_a_reset_and_one_that_crashed_starts_again(rig, team):
    (card,) = rig.start(ports=3)
    script = f"test -f ${{KUBEFPGA_BITSTREAM:-none}} && echo has-file; {until_changed(NLB0)}"
    crashing = rig.run(team, rig.container("main", NLB0, script=script), restartPolicy="Always")
    neighbour = rig.run_lasting(team, NLB3)
    unprepared = rig.run_once(team, NLB3, volumes=[{"name": "v", "secret": {"secretName": "none"}}])
    for pod in (crashing, neighbour):
        pod.wait_phase("Running")
    rig.held_port(unprepared)
    port, first_id = rig.held_port(crashing), crashing.running_id()

    port.disable()
    wait_for(lambda: condition(rig.device(port), "Intact").get("reason") == "Faulty")
    rig.wait_surveys()
    assert not card.resets
    neighbour.remove()
    wait_for(lambda: crashing.running_id() not in (False, first_id)
             and crashing.output() == ["has-file", NLB0])
    assert len(card.resets) == 1


def test_a_pod_is_told_of_a_reset_that_is_left_to_a_person_and_starts_after_it(rig, team):
    rig.agent_flags += ["--auto-reset=false"]
    (card,) = rig.start()
    card.fail_next("EIO", cards.TIMEOUT)
    pod = rig.run_once(team, NLB0)
    pod.wait_unprepared("[LoadFailed]")
    rig.wait_sliced()
    pod.nudge()
    assert f"kubefpga reset --device {card.pci_address}" in pod.wait_unprepared("[Unhealthy]")
    rig.by_hand("reset", card.port.id)
    rig.wait_sliced(card.port)
    pod.nudge()
    assert pod.result() == [NLB0]
