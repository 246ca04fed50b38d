"""A pod gets the build that was meant, and nothing that another team has left on its card."""

import shutil

from support import bitstreams, cards, workloads
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.rig import PRINT_FUNCTIONS
from support.waiting import wait_for
from support.workloads import PREFIX, af_resource


def start_af(rig, afu_id, count=1):
    """With cards that hold that function, and an empty store."""
    rig.agent_flags += ["--mode", "af"]
    added = rig.add_cards(count, afu_id=afu_id)
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.wait_allocatable(count, af_resource(afu_id))
    return added


def af_team(rig, afu_id=NLB0):
    namespace = rig.make_team(functions=())
    rig.api.create(workloads.function_mapping("preloaded", afu_id, mode="af"), namespace)
    return namespace


def run_af(rig, namespace, afu_id=NLB0):
    limits = {af_resource(afu_id).removeprefix(PREFIX): 1}
    return rig.run(namespace, workloads.container("main", limits, PRINT_FUNCTIONS))


def reboot(rig):
    """As far as the agent can tell."""
    rig.wait_released()
    rig.agent.kill()
    shutil.rmtree(rig.state)
    rig.start_agent().wait_ready()
    rig.agent.wait_log("registered with kubelet")
    rig.wait_surveys()


def test_mode_af_needs_no_file_for_one_team_and_loads_for_another_or_a_new_build(rig):
    (card,) = start_af(rig, NLB0)
    first, second = af_team(rig), af_team(rig)
    assert run_af(rig, first).result() == [NLB0]
    reboot(rig)
    assert run_af(rig, first).result() == [NLB0]

    refused = run_af(rig, second)
    message = refused.wait_blocked(f"{INTERFACE}/{NLB0}.gbs")
    assert "[BitstreamMissing]" in message and "another namespace" in message
    assert not card.loads

    cards.store_bitstream(rig.store, NLB0, build=1)
    refused.nudge()
    assert refused.result() == [NLB0]
    assert run_af(rig, first).result() == [NLB0]
    cards.store_bitstream(rig.store, NLB0, build=2)
    assert run_af(rig, first).result() == [NLB0]
    assert card.builds == ["1", "1", "2"]


def test_a_whole_card_is_wiped_for_another_namespace_and_not_trusted_afterwards(rig):
    rig.agent_flags = ["--mode", "regiondevel"]
    (card,) = rig.start(afu_id=NLB0)
    for loads in (0, 1):
        team = af_team(rig)
        rig.api.create(workloads.region_mapping("card"), team)
        assert rig.run_once(team).result() == [NLB0]
        assert len(card.loads) == loads
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    third = af_team(rig)
    rig.api.create(workloads.region_mapping("card"), third)
    refused = rig.run_once(third)
    assert f"{NLB0}.gbs" in refused.wait_blocked("[BitstreamMissing]")
    refused.remove()

    rig.set_mode("af")
    pod = run_af(rig, team)
    assert "contents were not known" in pod.wait_blocked(f"{NLB0}.gbs")
    cards.store_bitstream(rig.store, NLB0, build=7)
    pod.nudge()
    assert pod.result() == [NLB0] and card.builds[1:] == ["7"]


def test_two_pools_of_two_aocx_files_have_a_resource_each(rig):
    start_af(rig, BLANK, 2)
    hashes = {"1": "1" * 40, "2": "f" * 40}
    for build, name in hashes.items():
        inner = cards.make_bitstream(rig.root / "inner.gbs", NLB3, build=build).read_bytes()
        (rig.store / INTERFACE).mkdir(parents=True, exist_ok=True)
        (rig.store / INTERFACE / f"{name}.aocx").write_bytes(bitstreams.aocx(inner, name))
        rig.api.create(workloads.pool(f"kernel-{build}", name, 1))
    try:
        for build, name in hashes.items():
            team = af_team(rig, name)
            assert run_af(rig, team, name).result() == [NLB3]
            (used,) = (card for card in rig.cards
                       if rig.device(card.port)["status"].get("lastNamespace") == team)
            assert used.builds == [build]
        assert rig.allocatable(af_resource(NLB3)) == 0
    finally:
        rig.remove_pools()


def test_a_found_function_is_loaded_once_and_a_file_that_is_cut_short_stops_pods(rig, team):
    rig.agent_flags = ["--reload-between-namespaces=false"]
    (card,) = rig.start(afu_id=NLB0)
    for _ in range(2):
        assert rig.run_once(team, NLB0).result() == [NLB0]
    assert len(card.loads) == 1

    path = cards.store_bitstream(rig.store, NLB0, build=2)
    whole = path.read_bytes()
    path.write_bytes(whole[:30])
    pod = rig.run_once(team, NLB0)
    assert path.name in pod.wait_blocked("[BitstreamInvalid]")
    path.write_bytes(whole)
    pod.nudge()
    assert pod.result() == [NLB0] and card.builds[1:] == ["2"]


def test_the_agent_hears_of_a_load_by_hand(rig, team):
    (card,) = rig.start()
    program = "program", card.port.id, cards.make_bitstream(rig.root / "debug.gbs", NLB0, build=9)
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    assert f"{team}/{running.name}" in rig.by_hand(*program, status=1).stderr
    running.remove()
    rig.wait_saved_as_free()

    rig.by_hand(*program)
    rig.wait_status(card.port, bitstream=None)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert card.builds[1:] == ["9", card.builds[0]]

    # With no file, such a load is how the card passes to another team.
    rig.wait_saved_as_free()
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    rig.by_hand(*program)
    assert rig.run_once(rig.make_team(), NLB0).result() == [NLB0]
    assert len(card.loads) == 4


def test_memory_is_cleared_for_another_namespace_or_the_card_does_not_pass(rig, team):
    (card,) = rig.add_cards(ports=2)
    card.add_memory(clearable=True)
    rig.start(0)
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    card.use_memory()
    assert rig.run_once(team, NLB0).result() == [NLB0]
    for port in card.ports:
        rig.wait_status(port, reservedFor=team, reservedAt=None)
    assert not card.memory_is_clear

    running.remove()
    for port in card.ports:
        rig.wait_status(port, reservedFor=None)
    card.fail_clearing()
    pod = rig.run_once(rig.make_team(), NLB0, NLB3)
    pod.wait_blocked("[MemoryNotCleared]")
    card.use_memory()
    pod.nudge()
    assert sorted(pod.result()) == [NLB0, NLB3]
    assert card.memory_is_clear and wait_for(lambda: pod.events("MemoryCleared"))


def is_turned_away(pod):
    """Either kubelet has failed it, or its container waits."""
    return "CardReserved" in str(pod.get()["status"])


def test_a_card_that_can_no_longer_be_cleared_after_a_reboot_is_reserved(rig, team):
    (card,) = rig.add_cards()
    card.add_memory(clearable=True)
    rig.start(0)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    rig.wait_released()
    rig.wait_status(card.port, memoryUsedBy=team, reservedFor=None)

    rig.agent.kill()
    shutil.rmtree(rig.state)
    for file in card.fme.glob("dfl_dev.0/inf*_clear"):
        file.unlink()
    rig.start_agent()
    assert rig.wait_status(card.port, reservedFor=team)["status"]["reservedAt"]


def test_memory_that_cannot_be_cleared_stays_with_its_namespace_until_released(rig, team):
    (card,) = rig.add_cards()
    card.add_memory(clearable=False)
    rig.start(0)
    other = rig.make_team()

    def use(namespace):
        assert rig.run_once(namespace, NLB0).result() == [NLB0]
        return rig.wait_status(card.port, reservedFor=namespace)["status"]["reservedAt"]

    def release(reserved_at):
        rig.api.patch("FpgaDevice", rig.device_name(card.port),
                      {"metadata": {"annotations": {"kubefpga.io/release": reserved_at}}})

    earlier, later = use(team), use(team)
    rig.api.delete("FpgaDevice", rig.device_name(card.port))
    rig.wait_status(card.port, reservedFor=team, reservedAt=later)
    release(earlier)
    reboot(rig)
    refused = rig.run_once(other, NLB0, nodeName=rig.node)
    wait_for(lambda: is_turned_away(refused))
    refused.remove()

    release(later)
    rig.wait_status(card.port, reservedFor=None)
    use(other)

    rig.agent.stop()
    rig.agent_flags = ["--share-card-memory"]
    rig.start_agent().wait_ready()
    rig.wait_status(card.port, reservedFor=None)
    rig.wait_condition(card.port, "Offered", "Offered")
    assert rig.run_once(team, NLB0).result() == [NLB0]


def test_a_port_without_an_iommu_is_withheld_but_healthy(rig):
    exposed, confined = rig.add_cards(2)
    exposed.set_iommu("identity")
    confined.set_iommu("DMA")
    rig.start_agent().wait_ready()
    message = rig.wait_condition(exposed.port, "Offered", "NoIommu")["message"]
    assert "iommu.passthrough=0" in message and "agent.allowWithoutIommu" in message
    rig.wait_allocatable(1)
    assert rig.device(exposed.port)["status"]["healthy"]

    rig.agent.stop()
    rig.agent_flags = ["--allow-without-iommu"]
    rig.start_agent()
    rig.wait_allocatable(2)
