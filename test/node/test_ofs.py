"""An emulated OFS card under the device plugin. test/dra has the rest."""

from support import cards, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.rig import PRINT_FUNCTIONS
from support.waiting import wait_for


def test_a_card_is_named_by_its_function_and_no_mode_gives_its_fme(rig, team):
    rig.agent_flags = ["--mode", "af", "--region", f"{INTERFACE}=vf1,vf2"]
    (card,) = rig.add_cards(ofs="true", afu_id=NLB0)
    rig.fill_store()
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.wait_allocatable(1, workloads.af_resource(NLB0))

    rig.by_hand("program", card.port.id, cards.store_bitstream(rig.store, NLB3))
    rig.wait_allocatable(1, workloads.af_resource(NLB3))

    rig.api.create(workloads.region_mapping("card"), team)
    script = f"ls /dev /dev/vfio | grep -E '^(dfl|vfio|[0-9])'; {PRINT_FUNCTIONS}"
    for mode, afu_ids in (("region", [NLB0]), ("regiondevel", [])):
        rig.set_mode(mode)
        rig.wait_status(card.port, mode=mode)
        rig.wait_allocatable(1)
        wait_for(lambda: not rig.api.get("Node", rig.node)["spec"].get("taints"))
        pod = rig.run(team, rig.container("main", *afu_ids, script=script))
        assert set(pod.result()) == {"dfl-port.0", "vfio", *card.groups[1:], NLB0}
