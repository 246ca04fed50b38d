"""When the agent loads, and what it does when a card or a file is bad."""

import shutil

import pytest

from support import bitstreams, cards, workloads
from support.cards import NLB0, NLB3
from support.commands import command
from support.paths import tool
from support.waiting import wait_for


def test_a_load_longer_than_kubelets_deadline_is_joined(rig, team):
    (card,) = rig.start(load_time="31s")
    pod = rig.run_once(team, NLB0)
    wait_for(lambda: card.loads)
    rig.wait_surveys()
    assert rig.device(card.port)["status"]["healthy"] and rig.allocatable() == 1

    assert "still being loaded" in rig.agent.wait_log("container cannot start")["error"]
    assert pod.result() == [NLB0]
    assert len(card.loads) == 1


def test_cards_load_in_parallel(rig, team):
    both = rig.start(2, load_time="3s")
    pod = rig.run_once(team, NLB0, NLB3)
    wait_for(lambda: all(card.loads and card.port.afu_id == "" for card in both))
    assert sorted(pod.result()) == [NLB0, NLB3]


@pytest.mark.parametrize("reload, loads", [("true", 2), ("false", 1)])
def test_a_port_that_passes_to_another_namespace(rig, team, reload, loads):
    rig.agent_flags = [f"--reload-between-namespaces={reload}"]
    rig.start()
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert rig.run_once(rig.make_team(), NLB0).result() == [NLB0]
    assert rig.load_count() == loads
    assert rig.agent.metric("kubefpga_loads_avoided_total") == 2 - loads


def test_a_rebuilt_file_is_loaded_again_and_runs_at_its_own_clocks(rig, team):
    (card,) = rig.start()
    assert rig.run_once(team, NLB0).result() == [NLB0]

    cards.store_bitstream(rig.store, NLB0, build=2, clock_high=400, clock_low=200)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert [load["build"] for load in card.loads[1:]] == ["2"]
    rig.wait_status(card.port, userClocks={"lowKhz": 200000, "highKhz": 400000})
    assert rig.agent.metric("kubefpga_device_user_clock_hertz", clock="high") == 400e6

    # The function is there, but somebody has changed its clocks.
    card.port.set_clocks(300, 600)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert (card.port.clocks, len(card.loads)) == ((200, 400), 2)

    card.port.fix_clocks()
    cards.store_bitstream(rig.store, NLB0, build=3, clock_high=300, clock_low=150)
    pod = rig.run_once(team, NLB0)
    assert "(low 200 MHz, high 400 MHz) are faster" in pod.wait_blocked("[ClocksUnfit]")
    status = rig.device(card.port)["status"]
    assert status["healthy"] and "failedBitstream" not in status and len(card.loads) == 2

    card.port.set_clocks(100, 200)
    assert pod.result() == [NLB0]
    assert "stay at low 100 MHz" in wait_for(lambda: pod.events("UserClocksNotSet"))[0]
    rig.wait_status(card.port, userClocks={"lowKhz": 100000, "highKhz": 200000})


def test_an_aocx_is_named_by_its_hash_and_remembered(rig, team):
    rig.start()
    inner = cards.make_bitstream(rig.store / "inner.gbs", NLB3).read_bytes()
    (rig.store / cards.INTERFACE / f"{bitstreams.HASH}.aocx").write_bytes(bitstreams.aocx(inner))
    rig.api.create(workloads.function_mapping("kernel", bitstreams.HASH), team)
    for _ in range(2):
        assert rig.run_once(team, bitstreams.HASH).result() == [NLB3]
    assert rig.load_count() == 1

    # As after another one was loaded by hand.
    rig.api.delete("FpgaDevice", None)
    rig.wait_status(rig.cards[0].port, healthy=True, bitstream=None)
    assert rig.run_once(team, bitstreams.HASH).result() == [NLB3]
    assert rig.load_count() == 2


def test_a_file_under_the_wrong_name_touches_no_card(rig, team):
    (card,) = rig.start()
    cards.make_bitstream(rig.store / cards.INTERFACE / f"{NLB0}.gbs", NLB3)
    rig.run_once(team, NLB0).wait_blocked(f"{NLB0}.gbs")
    rig.wait_condition(card.port, "Prepared", "BitstreamInvalid")
    assert not card.loads and rig.device(card.port)["status"]["healthy"]


def test_a_bad_file_takes_out_one_card_only(rig, team):
    rig.agent_flags = ["--auto-reset=false"]
    both = rig.start(2)
    cards.damage(rig.store / cards.INTERFACE / f"{NLB0}.gbs")
    first = rig.run_once(team, NLB0)
    first.wait_blocked("CRC")
    (failed,) = (card for card in both if card.loads)
    assert "CRC" in rig.wait_condition(failed.port, "Healthy", "LoadFailed")["message"]
    first.remove()
    rig.wait_allocatable(1)

    second = rig.run_once(team, NLB0)
    second.wait_blocked("not tried on another")
    assert rig.load_count() == 1

    # A reset mends the card, but not the file.
    failed.port.reset()
    assert rig.wait_status(failed.port, healthy=True)["status"]["failedBitstream"]["likelyCause"]
    refusals = len(rig.agent.logs("container cannot start"))
    second.nudge()
    wait_for(lambda: len(rig.agent.logs("container cannot start")) > refusals)
    assert rig.load_count() == 1

    cards.store_bitstream(rig.store, NLB0)
    second.nudge()
    assert second.result() == [NLB0]
    rig.api.delete("FpgaDevice", rig.device_name(failed.port))
    rig.wait_status(failed.port, healthy=True, failedBitstream=None)


def test_a_bad_card_does_not_take_out_the_file(rig, team):
    rig.agent_flags = ["--auto-reset=false"]
    both = rig.start(2)
    for card in both:
        card.fail_next("EIO", cards.TIMEOUT)
    first = rig.run_once(team, NLB0)
    first.wait_blocked("FPGA device")
    (failed,) = (card for card in both if card.loads)
    rig.wait_status(failed.port, healthy=False)
    first.remove()
    rig.wait_allocatable(1)

    for card in both:
        card.stop_failing()
    assert rig.run_once(team, NLB0).result() == [NLB0]


def test_a_pod_does_not_start_on_a_device_node_that_is_no_longer_its_cards(rig, team):
    place = "pci0000:00/0000:00:02.0/0000:40:00.0"
    (card,) = rig.start(index=0, pci_path=place)
    (rig.store / cards.INTERFACE / f"{NLB0}.gbs").unlink()
    pod = rig.run_once(team, NLB0)
    pod.wait_blocked(f"{NLB0}.gbs")

    # As when the driver is bound again, and gives the card other numbers.
    shutil.rmtree(rig.root / "sys")
    rig.wait_condition(card.port, "Healthy", "Missing")
    (rebound,) = rig.add_cards(index=1, pci_path=place)
    rig.wait_status(card.port, healthy=True)
    rig.fill_store()
    pod.nudge()
    assert rebound.port.name in pod.wait_blocked("create the pod again")
    assert not rebound.loads


def test_a_whole_card_is_loaded_once_though_its_start_is_retried(rig, team):
    rig.agent_flags = ["--mode", "regiondevel"]
    rig.api.create(workloads.region_mapping("card"), team)
    rig.start(2)
    (rig.store / cards.INTERFACE / f"{NLB3}.gbs").unlink()
    pod = rig.run_once(team, NLB0, NLB3)
    pod.wait_blocked(f"{NLB3}.gbs")
    wait_for(rig.load_count)
    cards.store_bitstream(rig.store, NLB3)
    pod.nudge()
    assert sorted(pod.result()) == [NLB0, NLB3]
    assert rig.load_count() == 2


def test_what_kubelet_is_offered_follows_the_cards(rig):
    vanishing, dying, steady = rig.start(3)
    vanishing.vanish()
    dying.port.die()
    rig.wait_allocatable(1)
    rig.wait_condition(vanishing.port, "Healthy", "Missing")
    rig.wait_condition(dying.port, "Healthy", "Faulty")
    assert rig.device(steady.port)["status"]["healthy"]

    vanishing.come_back()
    dying.port.reset()
    rig.add_cards()
    rig.wait_allocatable(4)

    rig.api.delete("FpgaDevice", rig.device_name(steady.port))
    recreated = rig.wait_status(steady.port, healthy=True)
    assert recreated["metadata"]["ownerReferences"][0]["name"] == rig.node


def test_an_agent_watches_only_its_own_nodes_devices(rig):
    rig.api.create({"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                    "metadata": {"name": "other-0000-05-00.0-0"}, "spec": {"nodeName": "other"}})
    (card,) = rig.start()
    rig.wait_status(card.port, healthy=True)
    assert rig.agent.metric("kubefpga_cache_objects", resource="fpgadevices") == 1


def test_sensors_reach_status_and_metrics_without_a_write_at_every_scan(rig):
    (card,) = rig.add_cards()
    card.set_temperature(50)
    card.set_power(30)
    rig.start(0)
    rig.wait_condition(card.port, "Offered", "Offered")
    version = rig.wait_status(
        card.port, temperatureCelsius=50, powerWatts=30,
        temperatureWarningCelsius=90, temperatureCriticalCelsius=100,
        storedFunctions=sorted(workloads.FUNCTIONS.values()))["metadata"]["resourceVersion"]

    card.set_temperature(51)
    wait_for(lambda: rig.agent.metric("kubefpga_device_temperature_celsius") == 51)
    rig.wait_surveys()
    assert rig.device(card.port)["metadata"]["resourceVersion"] == version

    card.set_errors("nonfatal", 0x50)
    card.set_temperature(80)
    rig.wait_status(card.port, errors={"nonfatal": "0x50"}, temperatureCelsius=80)
    assert rig.agent.metric("kubefpga_device_errors", register="nonfatal") == 2
    assert [rig.agent.metric("kubefpga_device_temperature_threshold_celsius", level=level)
            for level in ("warning", "critical")] == [90, 100]
    for daemon in (rig.agent, rig.controller):
        command(tool("promtool"), "check", "metrics", stdin=daemon.get("/metrics")[1])
        assert daemon.get("/healthz")[0] == 200
