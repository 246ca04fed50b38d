"""An Alveo trusts no pod: whoever has had it may have loaded anything, and filled any bank."""

from support import alveos, workloads
from support.alveos import CLEARING, U55C, VADD, VMUL
from support.cards import BLANK
from support.claiming import asking
from support.rig import PRINT_FUNCTIONS, condition
from support.waiting import wait_for
from support.workloads import PREFIX


def test_an_alveo_passes_between_teams_and_through_a_reset(rig):
    card = alveos.add_alveo(rig.root, shell="xilinx_v70_gen5x8_qdma_base_2")
    port = card.port
    rig.cards.append(card)
    alveos.store_xclbin(rig.store, VADD)
    rig.start(0)
    rig.wait_status(port, vendor="amd", serial="EMULATED0000", linkWidth=16, maxLinkWidth=16)
    first, second = rig.make_team(), rig.make_team()
    for team in (first, second):
        rig.api.create(workloads.function_mapping("vadd", VADD, interface_id=U55C), team)
        rig.api.create(workloads.region_mapping("card", U55C), team)

    def run(team, name="vadd", script=PRINT_FUNCTIONS, **fields):
        return rig.run(team, asking("main", {PREFIX + name: 1}, script=script), **fields)

    # A pod's own load does it no harm. Afterwards the same UUID proves nothing, even to its team.
    nodes = "ls -d /dev/dri/* /dev/xfpga/* /dev/xclmgmt* 2>/dev/null"
    script = (f"{nodes}; test -s $KUBEFPGA_BITSTREAM && echo has-file; trap exit TERM; "
              "until test -e /run/kubefpga/ports/*/crash; do sleep 0.1; done; echo crashed; "
              "while test -e /run/kubefpga/ports/*/crash; do sleep 0.1; done")
    given = ["/dev/dri/renderD128", "/dev/xfpga/dma.qdma.u1281.0", "has-file"]
    pod = run(first, script=script, restartPolicy="Always").wait_phase("Running")
    wait_for(lambda: pod.output() == given)
    assert card.all_loads == [CLEARING, VADD]
    port.reset(VMUL)
    rig.wait_status(port, afuId=VMUL)
    rig.wait_surveys()
    assert not condition(rig.device(port), "Intact") and rig.cdi_files()
    crash = card.function / "drm/renderD128/crash"
    crash.touch()
    wait_for(lambda: "crashed" in pod.output())
    crash.unlink()
    wait_for(lambda: pod.container_status()["restartCount"] == 1 and pod.output() == given)
    port.reset(VADD)
    pod.remove()
    assert run(first).result() == [VADD]
    card.use_memory()
    assert run(first).result() == [VADD]
    assert card.all_loads[2:] == [VADD, VADD] and not card.memory_is_clear

    # The other team starts only on zeros, also in the bank that its file leaves out.
    card.fail_clearing()
    pod = run(second)
    pod.wait_unprepared("[MemoryNotCleared]")
    card.use_memory()
    wait_for(lambda: pod.events("CardReset"))
    rig.wait_sliced(port)
    pod.nudge()
    assert pod.result() == [VADD] and card.memory_is_clear
    assert card.all_loads[-2:] == [CLEARING, VADD] and len(card.resets) == 1

    # A hung card is reset only when nothing has it open, and is healthy though blank.
    with port.opened():
        card.hang()
        wait_for(lambda: "as soon as it can"
                 in condition(rig.device(port), "Healthy").get("message", ""))
        assert len(card.resets) == 1
    rig.wait_status(port, healthy=True, afuId=BLANK)

    # A whole card needs no file of the last team's, whose own the store does not have.
    port.reset(VMUL)
    card.use_memory()
    assert run(first, "card").result() == [CLEARING] and card.memory_is_clear

    # Without a clearing file that loads, the card stays with its team.
    card.set("emulated/fail_clearing_file", 1)
    card.fail_next("EKEYREJECTED")
    pod = run(second, "card")
    pod.wait_unprepared("not tried again")
    status = rig.wait_status(port, reservedFor=first, afuId=BLANK)["status"]
    pod.remove()

    # That card only seems blank, so after a release the next team gets it through a reset.
    rig.wait_released()
    rig.api.patch("FpgaDevice", rig.device_name(port),
                  {"metadata": {"annotations": {"kubefpga.io/release": status["reservedAt"]}}})
    assert run(second, "card").result() == [BLANK] and len(card.resets) == 3
    rig.wait_status(port, reservedFor=second)
    rig.wait_released()
    rig.set_mode("region")
    assert "to dra" in rig.wait_condition(port, "Offered", "NeedsDra")["message"]
    assert "resource" not in rig.device(port)["status"]
