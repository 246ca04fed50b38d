"""The agent resets a card that needs it, and a pod that waits on that card goes on."""

import json
import shutil

from support import bitstreams, cards
from support.cards import INTERFACE, NLB0, NLB3
from support.rig import condition
from support.waiting import wait_for


def health(rig, port):
    return condition(rig.device(port), "Healthy")


def wait_health(rig, port, phrase):
    wait_for(lambda: phrase in health(rig, port).get("message", ""), f"the phrase {phrase!r}")


def device_events(rig, port, reason):
    uid = rig.device(port)["metadata"]["uid"]
    selector = f"involvedObject.uid={uid},reason={reason}"
    return rig.api.list("Event", "default", fieldSelector=selector)


def wait_reset(rig, card, count):
    wait_for(lambda: len(card.resets) == count, f"reset {count}")
    return rig.wait_status(card.port, healthy=True)["status"]


def test_a_bad_file_needs_no_person_and_is_not_loaded_again(rig, team):
    (card,) = rig.start()
    cards.damage(rig.store / INTERFACE / f"{NLB0}.gbs")
    pod = rig.run_once(team, NLB0)
    pod.wait_blocked("CRC")
    assert wait_reset(rig, card, 1)["failedBitstream"]["likelyCause"]
    wait_for(lambda: device_events(rig, card.port, "CardReset") and pod.events("CardReset"))
    assert rig.agent.metric("kubefpga_resets_total", result="ok") == 1

    pod.nudge()
    pod.wait_blocked("[BitstreamRejected]")
    cards.store_bitstream(rig.store, NLB0)
    pod.nudge()
    assert pod.result() == [NLB0]
    assert [load["result"] for load in card.loads] == ["EIO", "ok"]


def test_a_pod_starts_once_its_card_is_back(rig, team):
    (card,) = rig.start()
    card.fail_next("EIO", cards.TIMEOUT)
    pod = rig.run_once(team, NLB0)
    pod.wait_blocked("gives no reason")
    assert not rig.device(card.port)["status"]["failedBitstream"].get("likelyCause")
    pod.nudge()
    assert pod.result() == [NLB0]
    assert len(card.resets) == 1
    rig.wait_status(card.port, healthy=True, failedBitstream=None)


def test_no_container_starts_on_a_port_that_our_own_close_has_disabled(rig, team):
    (card,) = rig.start()
    card.miss_acknowledgement("close")
    pod = rig.run_once(team, NLB0)
    pod.wait_blocked("on closing the port")
    pod.nudge()
    assert pod.result() == [NLB0]


def test_a_waiting_pod_is_told_if_its_card_comes_back_under_other_names(rig, team):
    place = "pci0000:00/0000:00:02.0/0000:40:00.0"
    (card,) = rig.start(index=0, pci_path=place)
    card.fail_next("ETIMEDOUT")
    card.set_reset_time(3600)
    pod = rig.run_once(team, NLB0)
    wait_for(lambda: card.resets)
    rig.agent.kill()
    shutil.rmtree(rig.root / "sys")
    (rebound,) = rig.add_cards(index=1, pci_path=place)
    rig.start_agent().wait_ready()
    pod.nudge()
    assert rebound.port.name in pod.wait_blocked("[Renamed]")
    assert not rebound.loads


def test_a_reset_waits_for_containers_and_processes(rig, team):
    (card,) = rig.start(ports=2)
    pod = rig.run_lasting(team, NLB3).wait_phase("Running")
    (idle,) = (port for port in card.ports if port is not rig.held_port(pod))
    idle.disable()
    wait_health(rig, idle, "once no container runs on it")
    with card.fme_opened():
        pod.remove()
        wait_health(rig, idle, f"{card.fme.name} is in use")
        assert not card.resets
    rig.wait_status(idle, healthy=True)
    rig.wait_allocatable(2)
    assert len(card.resets) == 1


def test_a_pod_on_the_cards_other_port_waits_rather_than_put_the_reset_off(rig, team):
    (card,) = rig.start(ports=2)
    card.port.disable()
    wait_reset(rig, card, 1)
    rig.wait_allocatable(2)
    # The second pause is the longer, and so the pod comes within it.
    card.port.disable()
    rig.wait_allocatable(1)
    rig.run_lasting(team, NLB3).wait_phase("Running")
    assert len(card.resets) == 2


def test_a_fatal_error_withholds_the_card_until_it_is_reset_by_hand(rig):
    rig.agent_flags = ["--auto-reset=false"]
    card, _ = rig.start(2, ports=2)
    card.set_errors("catfatal", 0x40)
    rig.wait_allocatable(2)
    assert "fatal error" in health(rig, card.ports[1])["message"]
    card.set_errors("catfatal", 0)
    wait_health(rig, card.ports[1], "has reported a fatal error")
    assert not card.resets
    rig.by_hand("reset", card.pci_address)
    rig.wait_allocatable(4)


def test_the_agent_learns_of_a_reset_by_hand_that_it_did_not_see(rig, team):
    rig.agent_flags = ["--auto-reset=false"]
    (card,) = rig.start()
    # The port answers throughout, so sysfs shows nothing of the failure or of the reset.
    payload = bitstreams.payload_of((rig.store / INTERFACE / f"{NLB3}.gbs").read_bytes())
    mislabelled = bitstreams.gbs(bitstreams.metadata(afu_id=NLB0), payload)
    (rig.store / INTERFACE / f"{NLB0}.gbs").write_bytes(mislabelled)
    rig.run_once(team, NLB0)
    rig.wait_condition(card.port, "Healthy", "LoadFailed")
    rig.agent.stop()
    rig.by_hand("reset", card.pci_address)
    rig.start_agent()
    rig.wait_status(card.port, healthy=True)


def test_the_agent_gives_up_after_three_resets_though_it_restarts(rig, kubefpga):
    (card,) = rig.start()
    card.fail_resets()
    card.set_reset_time(3600)
    card.port.disable()

    # Killed while the card is away, which the next agent must mend.
    wait_for(lambda: card.resets)
    rig.agent.kill()
    card.set_reset_time(0)
    rig.start_agent()
    wait_health(rig, card.port, "no better")

    message = rig.wait_condition(card.port, "Healthy", "ResetsExhausted")["message"]
    assert "given up" in message and f"kubefpga reset --device {card.pci_address}" in message
    assert len(card.resets) == 3
    wait_for(lambda: device_events(rig, card.port, "ResetsExhausted"))
    assert rig.agent.metric("kubefpga_device_resets_exhausted") == 1
    assert rig.agent.metric("kubefpga_resets_total", result="error") == 2
    shown = kubefpga("devices", "--kubeconfig", rig.cluster.kubeconfig, "-o", "json").stdout
    assert "given up" in json.loads(shown)[0]["reason"]

    card.stop_failing()
    rig.by_hand("reset", card.pci_address)
    rig.wait_status(card.port, healthy=True)
    assert rig.agent.metric("kubefpga_device_resets_exhausted") == 0
    card.port.disable()
    wait_reset(rig, card, 5)
