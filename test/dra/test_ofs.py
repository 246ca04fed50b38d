"""An emulated OFS card, whose function is read through VFIO, which resets it."""

from support.cards import BLANK, NLB0, NLB3
from support.claiming import device_name
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.waiting import wait_for


def test_a_card_is_set_up_and_a_pod_gets_its_region_undisturbed(rig, team):
    (card,) = rig.add_cards(ofs="true")
    card.fail_setups()
    rig.fill_store()
    rig.start_agent().wait_ready()
    assert "refuses to create" in rig.wait_condition(card.port, "Healthy", "Faulty")["message"]

    card.stop_failing()
    rig.wait_status(card.port, healthy=True, afuId=BLANK)
    rig.wait_sliced(card.port)
    rig.wait_surveys()
    assert card.reads == 1

    script = f"ls /dev /dev/vfio | grep -E '^(dfl|vfio|[0-9])'; {PRINT_FUNCTIONS}; {KEEP_RUNNING}"
    pod = rig.run(team, rig.container("main", NLB0, script=script)).wait_phase("Running")
    wait_for(lambda: NLB0 in pod.output())
    assert set(pod.output()) == {"dfl-port.0", "vfio", *card.groups, NLB0} and len(card.groups) == 3
    reads = card.reads

    rig.agent.kill()
    rig.start_agent().wait_ready()
    rig.wait_surveys()
    assert rig.sliced()[device_name(card.port.id)]["afuId"] == NLB0
    assert condition(rig.device(card.port), "Intact").get("status") != "False"
    assert card.reads == reads

    with card.group_opened():
        pod.remove()
        waiting = rig.run_once(team, NLB3)
        assert "has the port open" in wait_for(lambda: waiting.events("WaitingForPort"))[0]
        assert (card.reads, len(card.loads)) == (reads, 1)
    assert waiting.result() == [NLB3]
    rig.wait_status(card.port, afuId=NLB3, reservedFor=team)

    # Making up for a missing function replaces the others, which this pod has but has not opened.
    waiting.remove()
    pod = rig.run(team, rig.container("main", NLB3, script=KEEP_RUNNING)).wait_phase("Running")
    (card.port.path / "../../../virtfn2").unlink()
    assert "once no pod has" in rig.wait_condition(card.port, "Healthy", "Faulty")["message"]
    pod.remove()
    rig.wait_status(card.port, healthy=True)


def test_a_card_is_reset_and_set_up_again_after_a_failed_load_or_a_silent_function(rig, team):
    (card,) = rig.start(ofs="true")
    card.fail_next("ETIMEDOUT")
    pod = rig.run_once(team, NLB0)
    pod.wait_unprepared("[LoadFailed]")
    wait_for(lambda: pod.events("CardReset"))
    pod.nudge()
    assert pod.result() == [NLB0]
    rig.wait_released()

    # Sysfs shows nothing of this.
    rig.agent.stop()
    card.port.disable()
    rig.start_agent()
    wait_for(lambda: len(card.resets) == 2)
    rig.wait_status(card.port, healthy=True, afuId=NLB0)
    assert len(card.groups) == 3

    # No reset cures this, and reading the function again would block the load.
    rig.agent.stop()
    card.port.die()
    rig.start_agent()
    wait_for(lambda: len(card.resets) == 3)
    rig.wait_status(card.port, healthy=True, afuId=BLANK)
    rig.wait_sliced(card.port)
    reads = card.reads
    assert rig.run_once(team, NLB3).result() == [NLB3]
    assert (len(card.resets), card.reads) == (3, reads + 1)
