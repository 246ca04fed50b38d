"""Kubelet tries a failed Prepare again only after a minute. No pod waits for that."""

from support import cards
from support.cards import INTERFACE, NLB0, NLB3
from support.delivery import Build, Declaration
from support.dra_rig import RETRIED_AT
from support.file_server import Paused
from support.waiting import wait_for
from support.workloads import MATRIX


def test_a_pod_whose_download_or_load_outlasts_kubelets_patience_is_nudged(rig, team, server):
    rig.agent_flags += ["--download-stall-timeout", "1h"]
    slow, _ = rig.start(2)
    slow.set_load_time(44)
    (rig.store / INTERFACE / f"{NLB3}.gbs").unlink()
    build = Build(INTERFACE, NLB3)
    paused = Paused(build.data)
    Declaration(rig.api, build, server.serve("/file", paused))
    loading = rig.run_once(team, NLB0)
    wait_for(lambda: slow.loads)
    downloading = rig.run_once(team, NLB3)

    wait_for(lambda: downloading.events("WaitingForBitstream"))
    loading.wait_unprepared("[Loading]", timeout=90)
    downloading.wait_unprepared("[BitstreamAwaited]")
    for pod in (loading, downloading):
        wait_for(lambda: RETRIED_AT in pod.get()["metadata"].get("annotations", {}))
    paused.resume()

    assert (loading.result(), downloading.result()) == ([NLB0], [NLB3])
    assert rig.load_count() == 2


def test_a_pod_waits_while_its_loaded_function_is_clocked_too_fast(rig, team):
    (card,) = rig.start()
    cards.store_bitstream(rig.store, NLB0, clock_low=100, clock_high=200)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    card.port.fix_clocks()
    card.port.set_clocks(200, 400)

    pod = rig.run_once(team, NLB0)
    pod.wait_unprepared("[ClocksUnfit]")
    rig.wait_status(card.port, healthy=True, userClocks={"lowKhz": 200000, "highKhz": 400000})
    assert not rig.cdi_files()
    card.port.set_clocks(100, 200)
    assert (pod.result(), len(card.loads)) == ([NLB0], 1)


def test_a_pod_that_lacks_its_file_is_told_so_and_can_be_deleted_while_it_waits(rig, team):
    rig.start(3)
    (rig.store / INTERFACE / f"{MATRIX}.gbs").unlink()
    # Kubelet repeats the claim that lacks nothing along with the other.
    staying, leaving = rig.run_once(team, MATRIX, NLB0), rig.run_once(team, MATRIX)
    for pod in (staying, leaving):
        assert f"{MATRIX}.gbs" in pod.wait_unprepared("[BitstreamMissing]")
        wait_for(lambda: RETRIED_AT in pod.get()["metadata"].get("annotations", {}))

    leaving.remove()
    # So its call was ended for it: the other pod's, which began as early, is still waiting.
    assert len(rig.agent.logs("container cannot start", pod=staying.name)) == 1
    cards.store_bitstream(rig.store, MATRIX)
    assert sorted(staying.result()) == [MATRIX, NLB0]
    assert len(rig.agent.logs("container cannot start", pod=staying.name)) == 1
