"""A node that runs on while it can reach no other."""

from support.cards import NLB0, NLB3
from support.multinode import RECOVERY_SECONDS
from support.rig import until_changed
from support.waiting import wait_for


def test_pods_keep_their_cards_and_waiting_ones_start_when_the_link_is_mended(team, node3):
    steady = team.keep_running("rare")
    undisturbed = steady.container_status()
    restarting = team.run("nlb0", until_changed(NLB0), on=node3, restartPolicy="Always")
    wait_for(lambda: restarting.output() == [NLB0])
    (card,) = (card for card in node3.cards if card.port.afu_id == NLB0)
    loads = node3.load_count()

    node3.cut()
    waiting = team.run("nlb3", on=node3)
    node3.wait_lost()

    # The container ends with its function, and the agent loads that again without asking anyone.
    card.port.reset()
    wait_for(lambda: card.port.afu_id == NLB0)
    assert team.run("nlb3").result() == [NLB3]
    assert waiting.get()["status"]["phase"] == "Pending"

    node3.come_back()

    assert waiting.wait_phase("Succeeded", timeout=RECOVERY_SECONDS).output() == [NLB3]
    wait_for(lambda: restarting.container_status()["restartCount"] == 1)
    wait_for(lambda: restarting.output() == [NLB0])
    assert steady.container_status() == undisturbed
    assert node3.load_count() == loads + 2
