"""The agent loses its state, its descriptors, its store or a card, and does no harm."""

import os
import resource
import shutil

import pytest

from support import cards, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.delivery import Build, Declaration, new_id
from support.rig import PRINT_FUNCTIONS
from support.stalls import Stalls
from support.waiting import wait_for
from support.workloads import PREFIX, af_resource


@pytest.fixture
def stalls(rig, tmp_path):
    stalls = Stalls(tmp_path)
    rig.agent_env = stalls.env
    return stalls


@pytest.fixture
def rig(rig):
    yield rig
    rig.api.delete("FpgaPool", None)
    rig.api.delete("Bitstream", None)


def test_a_bitstream_may_be_declared_at_any_point_of_a_check(rig, stalls):
    rig.api.create(workloads.pool("warm", NLB0, 1))
    (card,) = rig.start(afu_id=NLB0)
    rig.wait_condition(card.port, "Prepared", "Prepared")
    # It is never staged, so the store's own file goes on serving.
    other_build = Build(INTERFACE, NLB0, build=2)

    def wait_cached(count):
        wait_for(lambda: rig.agent.metric("kubefpga_cache_objects", resource="bitstreams") == count)

    for locks_taken in (1, 2):
        # A new agent checks its pools' ports at once.
        rig.agent.stop()
        with stalls.hanging("lock", locks_taken):
            rig.start_agent()
            stalls.wait_stalled()
            declaration = Declaration(rig.api, other_build, "http://127.0.0.1:1/absent")
            wait_cached(1)
        rig.agent.wait_ready().wait_log("cannot stage bitstream")
        rig.wait_surveys()
        declaration.delete()
        wait_cached(0)
    assert len(card.loads) == 1


def test_a_bad_build_stays_refused_after_a_reboot(rig, team):
    rig.agent_flags = ["--auto-reset=false"]
    (card,) = rig.start()
    cards.damage(rig.store / INTERFACE / f"{NLB0}.gbs")
    first = rig.run_once(team, NLB0)
    first.wait_blocked("CRC")
    failed = rig.wait_status(card.port, healthy=False)["status"]["failedBitstream"]
    first.remove()

    rig.agent.kill()
    shutil.rmtree(rig.state)
    card.port.reset()
    rig.start_agent().wait_ready()
    assert rig.wait_status(card.port, healthy=True)["status"].get("failedBitstream") == failed

    rig.run_once(team, NLB0).wait_blocked("not tried on another")
    assert len(card.loads) == 1


def declare_stored_file(rig, afu_id):
    build = Build(INTERFACE, afu_id, data=(rig.store / INTERFACE / f"{afu_id}.gbs").read_bytes())
    Declaration(rig.api, build, "http://127.0.0.1:1/absent").wait()


def test_a_scan_that_fails_says_nothing_of_the_cards(rig, team):
    (card,) = rig.start()
    assert rig.run_once(team, NLB0).result() == [NLB0]
    rig.wait_released()
    rig.wait_surveys()
    state = (rig.state / "state.json").read_text()

    # Fewer than it has open, but enough for poll().
    limits = resource.prlimit(rig.agent.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(rig.agent.pid, resource.RLIMIT_NOFILE, (6, limits[1]))
    try:
        assert "Too many open files" in rig.agent.wait_log("cannot look for cards")["error"]
    finally:
        resource.prlimit(rig.agent.pid, resource.RLIMIT_NOFILE, limits)

    rig.wait_surveys()
    assert not rig.agent.logs("port has vanished")
    assert (rig.state / "state.json").read_text() == state
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert len(card.loads) == 1


def test_a_state_file_that_is_cut_short_loses_no_last_namespace(rig, team):
    (card,) = rig.start()
    assert rig.run_once(team, NLB0).result() == [NLB0]
    rig.wait_released()

    rig.agent.kill()
    os.truncate(rig.state / "state.json", 100)
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    # With no state the port is withheld at first, and kubelet would turn away a pod that came then.
    rig.wait_offering(0)
    rig.start_agent().wait_ready()
    rig.wait_offering(1)

    assert f"{NLB0}.gbs" in rig.run_once(rig.make_team(), NLB0).wait_blocked("another namespace")
    assert len(card.loads) == 1


@pytest.mark.parametrize("mode, devices", [("region", 2), ("regiondevel", 1)])
def test_an_agent_without_its_state_finds_out_how_a_pod_has_its_card(rig, team, mode, devices):
    rig.agent_flags = ["--mode", mode]
    rig.api.create(workloads.region_mapping("card"), team)
    (card,) = rig.add_cards(ports=2)
    rig.fill_store()
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.run_lasting(team, NLB0).wait_phase("Running")

    def shown():
        statuses = [rig.device(port)["status"] for port in card.ports]
        return [(each.get("mode"), each.get("resource"), each.get("holder")) for each in statuses]

    rig.wait_surveys()
    before = shown()
    assert [each[0] for each in before] == [mode, mode]
    rig.agent.kill()
    shutil.rmtree(rig.state)
    rig.start_agent().wait_ready()
    rig.wait_surveys()
    wait_for(lambda: shown() == before)
    rig.wait_allocatable(devices)


def test_a_name_that_no_port_has_keeps_no_socket_or_thread(rig, team):
    rig.agent_flags = ["--mode", "af"]
    (card,) = rig.add_cards(afu_id=NLB0)
    folder = rig.kubelet_dir / "device-plugins"
    left_by_others = set(folder.glob("kubefpga-*.sock"))
    rig.api.create(workloads.function_mapping("preloaded", NLB0, mode="af"), team)
    rig.start_controller()
    rig.start_agent().wait_log("registered with kubelet")

    def servers():
        tasks = f"/proc/{rig.agent.pid}/task"
        return len(set(folder.glob("kubefpga-*.sock")) - left_by_others), len(os.listdir(tasks))

    before = servers()
    for afu_id in [new_id(), new_id(), new_id(), new_id(), NLB0]:
        card.port.reset(afu_id)
        rig.wait_allocatable(1, af_resource(afu_id))
    wait_for(lambda: all(now <= then for now, then in zip(servers(), before)))

    limits = {af_resource(NLB0).removeprefix(PREFIX): 1}
    assert rig.run(team, workloads.container("main", limits, PRINT_FUNCTIONS)).result() == [NLB0]


def assert_agent_answers(rig):
    assert rig.agent.ready()
    assert rig.agent.metric("kubefpga_device_healthy") == len(rig.cards)


def test_a_hung_store_holds_up_only_those_who_need_its_file(rig, team, stalls):
    rig.start(2)
    declare_stored_file(rig, NLB0)

    with stalls.hanging("stat", NLB0):
        waiting = rig.run_once(team, NLB0)
        wait_for(lambda: any("grant" in rig.device(card.port)["spec"] for card in rig.cards))
        stalls.wait_stalled()
        assert rig.run_once(team, NLB3).result() == [NLB3]
        assert_agent_answers(rig)
    assert waiting.result() == [NLB0]


def test_a_hung_card_holds_up_no_other(rig, team, stalls):
    hung, sound = rig.start(2, afu_id=NLB0)
    rig.api.create(workloads.function_mapping("preloaded", NLB0, mode="af"), team)
    with stalls.hanging("open", hung.port.path / "lock"):
        rig.set_mode("af")
        stalls.wait_stalled()
        rig.wait_status(sound.port, mode="af")
        limits = {af_resource(NLB0).removeprefix(PREFIX): 1}
        pod = rig.run(team, workloads.container("main", limits, PRINT_FUNCTIONS))
        assert pod.result() == [NLB0]
        assert_agent_answers(rig)
    rig.wait_status(hung.port, mode="af")


def test_a_hung_disk_holds_up_the_load_but_not_the_allocation(rig, team, stalls):
    with stalls.hanging("fsync", rig.state):
        (card,) = rig.start()
        pod = rig.run_once(team, NLB0)
        stalls.wait_stalled()
        assert_agent_answers(rig)
        wait_for(lambda: "grant" in rig.device(card.port)["spec"])
        rig.wait_surveys()
        assert not card.loads
    assert pod.result() == [NLB0]
