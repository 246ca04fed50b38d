"""The agent, from inside its container, sees the processes of a pod that is gone."""

from support import cards, workloads
from support.cards import NLB0, NLB3
from support.cluster import NODE
from support.outstayer import Outstayer
from support.rig import PRINT_FUNCTIONS, Rig


def test_a_force_deleted_pod_holds_its_ports_until_its_containers_have_ended(cluster):
    rig = Rig(cluster.api, NODE, cluster.cards, cluster.store)
    rig.cards = cards.find_cards(rig.root)
    rig.fill_store()
    rig.wait_allocatable(len(rig.cards))
    try:
        old = Outstayer(rig, rig.make_team(), *[NLB0] * len(rig.cards))
        old.delete_by_force()
        pod = rig.run(rig.make_team(), workloads.container("main", {"nlb3": 1}, PRINT_FUNCTIONS))
        old.hold_up_and_end(pod)
        assert pod.result() == [NLB3]
    finally:
        rig.remove_teams()
    rig.wait_released()
