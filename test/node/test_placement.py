"""Pools, and the choice of a warm port, on a real kubelet and scheduler."""

import time

import pytest

from support import cards, workloads
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.replicas import Installation
from support.rig import PRINT_FUNCTIONS, condition
from support.waiting import wait_for
from support.workloads import FUNCTIONS, MATRIX, PREFIX, af_resource

TAINT = "kubefpga.io/reprogramming"


@pytest.fixture
def rig(rig):
    rig.agent_flags = ["--pool-idle-time", "0"]
    yield rig
    rig.api.delete("FpgaPool", None)


def pool_state(rig, name):
    return condition(rig.api.get("FpgaPool", name), "Ready")


def is_tainted(rig):
    taints = rig.api.get("Node", rig.node)["spec"].get("taints", [])
    return any(taint["key"] == TAINT for taint in taints)


def test_pods_go_to_the_port_that_holds_their_function(rig, team):
    rig.start(3)
    for afu_id in [*FUNCTIONS.values(), NLB3, MATRIX, NLB0]:
        assert rig.run_once(team, afu_id).result() == [afu_id]
    assert rig.load_count() == 3

    # With none that holds it, the port that has been idle longest.
    fourth = "4444" * 8
    rig.api.create(workloads.function_mapping("fourth", fourth), team)
    cards.store_bitstream(rig.store, fourth)
    assert rig.run_once(team, fourth).result() == [fourth]
    assert {card.port.afu_id for card in rig.cards} == {fourth, MATRIX, NLB0}


def test_a_pod_gets_its_warm_port_though_kubelet_hears_of_it_first(rig, team, tmp_path):
    def lag(event):
        if event.startswith(b'{"type":"ADDED","object":{"kind":"Pod"'):
            time.sleep(0.5)

    with Installation(rig.api, tmp_path) as site:
        site.grant_all_rights()
        site.proxy.before_event = lag
        rig.agent_env = site.env
        rig.agent_flags = ["--kubeconfig="]
        rig.start(2)
        for _ in range(2):
            assert rig.run_once(team, NLB0).result() == [NLB0]
    assert rig.load_count() == 1


def test_a_pool_warms_a_card_and_yields_it_to_a_claim(rig, team):
    (card,) = rig.start()
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    rig.api.create(workloads.pool("warm", NLB0, 1))
    wait_for(lambda: pool_state(rig, "warm").get("reason") == "CannotLoad")
    assert f"{NLB0}.gbs" in pool_state(rig, "warm")["message"]

    cards.store_bitstream(rig.store, NLB0)
    wait_for(lambda: pool_state(rig, "warm").get("status") == "True")
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert len(card.loads) == 1

    other = rig.run_lasting(team, NLB3).wait_phase("Running")
    wait_for(lambda: "1 held by pods" in pool_state(rig, "warm").get("message", ""))
    rig.wait_surveys()
    assert card.port.afu_id == NLB3
    other.delete()
    wait_for(lambda: pool_state(rig, "warm").get("status") == "True")
    assert [load["afu"] for load in card.loads] == [NLB0, NLB3, NLB0]


def test_a_bad_file_costs_a_pool_one_card(rig):
    rig.start(4, load_time="300ms")
    rig.api.create(workloads.pool("warm", NLB0, 3))
    wait_for(lambda: pool_state(rig, "warm").get("status") == "True")

    # Made elsewhere, so that no agent sees it before it is damaged.
    rebuilt = cards.make_bitstream(rig.store / "rebuilt", NLB0, build=2)
    cards.damage(rebuilt)
    rebuilt.replace(rig.store / INTERFACE / f"{NLB0}.gbs")
    wait_for(lambda: "made a card fail" in pool_state(rig, "warm").get("message", ""))
    rig.wait_surveys()
    assert rig.load_count() == 4
    wait_for(lambda: sorted(card.port.afu_id for card in rig.cards) == [BLANK, BLANK, NLB0, NLB0],
             "the card's reset")
    rig.wait_surveys()
    assert rig.load_count() == 4


def test_a_pool_moves_af_devices_under_a_stream_of_pods_and_fails_none(rig, team):
    rig.agent_flags += ["--mode", "af"]
    rig.add_cards(4, afu_id=NLB0, load_time="200ms")
    cards.store_bitstream(rig.store, NLB3)
    rig.api.create(workloads.function_mapping("preloaded", NLB0, mode="af"), team)
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.wait_allocatable(4, af_resource(NLB0))
    limits = {af_resource(NLB0).removeprefix(PREFIX): 1}
    pods = []
    tainted = False

    def feed():
        """Keeps one more pod in flight than will fit once the pool has its devices."""
        nonlocal tainted
        tainted |= is_tainted(rig)
        phases = [pod["status"]["phase"] for pod in rig.api.list("Pod", team)]
        assert "Failed" not in phases
        for _ in range(2 - phases.count("Pending") - phases.count("Running")):
            pods.append(rig.run(team, workloads.container("main", limits, PRINT_FUNCTIONS)))
        return True

    feed()
    for replicas in (1, 3):
        rig.api.apply(workloads.pool("moved", NLB3, replicas))
        wait_for(lambda: feed() and rig.allocatable(af_resource(NLB3)) == replicas
                 and not is_tainted(rig), timeout=120)
    wait_for(lambda: feed() and len(pods) >= 10)

    assert all(pod.result() == [NLB0] for pod in pods)
    assert tainted and rig.load_count() == 3
