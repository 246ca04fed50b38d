"""Cordons, drains, a card that fails under its pods, and who used what, with claims."""

import shutil

import pytest

from support import binary, operating, usage, workloads
from support.cards import NLB0, NLB3
from support.claiming import asking, request, resource_claim
from support.replacing import Replicas, is_leaving
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS
from support.waiting import wait_for

LASTING = f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}"
# So that its successor is there while it still has the claim.
SLOW_TO_END = f"{PRINT_FUNCTIONS}; trap 'sleep 2; exit' TERM; sleep 3600 & wait"


@pytest.fixture
def verb(rig):
    return lambda *args, **options: binary.run(
        *args, "--kubeconfig", rig.cluster.kubeconfig, **options)


def write_claim(rig, team):
    wait_for(lambda: rig.api.create(resource_claim(request("nlb0"), name="shared"), team),
             "the webhook to know the mappings")


def sharing_replicas(rig, team, count):
    write_claim(rig, team)
    container = {**workloads.container("main", {}, SLOW_TO_END),
                 "resources": {"claims": [{"name": "own"}]}}
    return Replicas(rig.api, team, "server", container, count=count,
                    terminationGracePeriodSeconds=30,
                    resourceClaims=[{"name": "own", "resourceClaimName": "shared"}])


def held_card(rig):
    def find():
        return [card for card in rig.cards if "claim" in rig.device(card.port)["status"]]

    (card,) = wait_for(find)
    return card


def explain(rig, pod):
    return operating.Report(rig.cluster.kubeconfig, "explain", pod.name, "-n", pod.namespace)


def test_a_cordoned_card_keeps_its_pod_and_gets_no_other_even_after_a_reboot(rig, team, verb):
    (card,) = rig.start(ports=2)
    running = rig.run_lasting(team, NLB0, restartPolicy="Always").wait_phase("Running")
    verb("cordon", card.port.id)
    rig.wait_sliced()
    waiting = rig.run_once(team, NLB3)
    waiting.wait_unallocatable()
    explain(rig, waiting).says("devices", "failed", "cordoned", "uncordon")
    assert explain(rig, running).ok

    rig.agent.kill()
    rig.machine.reboot()
    shutil.rmtree(rig.state)
    for port in card.ports:
        port.reset()
    rig.start_agent()
    wait_for(lambda: (status := running.container_status())["restartCount"] and status["ready"])
    assert wait_for(running.output) == [NLB0]
    wait_for(rig.slice)
    assert not rig.sliced() and "nodeName" not in waiting.get()["spec"]

    verb("uncordon", card.port.id)
    assert waiting.result() == [NLB3]


def test_drain_moves_all_pods_of_a_claim_and_lets_no_successor_join_them(rig, team, verb):
    rig.start(2)
    with sharing_replicas(rig, team, 2) as server:
        before = server.running(2)
        card = held_card(rig)
        printed = verb("drain", card.port.id, "--timeout=1m").stdout
        assert {line for line in printed.splitlines() if line.endswith("evicted")} == {
            f"pod {team}/{pod.name} evicted" for pod in before}

        after = server.running(2, after=before)
        assert held_card(rig) is not card
        assert [wait_for(pod.output) for pod in after] == [[NLB0]] * 2
        assert any("is cordoned" in each for pod in after
                   for each in pod.events("FailedScheduling"))


def test_a_pod_whose_card_comes_back_blank_is_replaced_and_its_team_is_charged(rig, team):
    usage.add_account(rig.api, team, "scraper")
    # The chart grants TokenReviews only with a scraper; test/cluster covers that.
    rig.agent_flags += ["--kubeconfig", rig.cluster.kubeconfig,
                        "--usage-scraper", f"{team}/scraper", "--usage-listen", "127.0.0.1:0"]
    token = rig.api.token("scraper", team, audiences=[usage.AUDIENCE])
    (card,) = rig.start()

    def scrape():
        return binary.parse_metrics(
            usage.scrape(rig.agent.wait_log("serving usage")["port"], token)[1])

    def holders():
        return [name for name in scrape() if name.startswith("kubefpga_device_holder")]

    def holding(pod):
        return [f'kubefpga_device_holder{{device="{card.port.id}",namespace="{team}",'
                f'pod="{pod.name}",function="nlb0"}}']

    series = f'kubefpga_device_held_seconds_total{{namespace="{team}",function="nlb0"}}'
    with Replicas(rig.api, team, "server", rig.container("main", NLB0, script=LASTING)) as server:
        (first,) = server.running(1)
        wait_for(lambda: holders() == holding(first))
        charged = scrape()[series]
        card.port.reset()
        (second,) = server.running(1, after=[first])
        assert wait_for(second.output) == [NLB0]
        assert "is blank" in wait_for(lambda: first.events("FpgaFailed"))[0]
        assert wait_for(lambda: first.events("FpgaPodEvicted"))
        wait_for(lambda: holders() == holding(second))
        assert scrape()[series] > charged and team not in rig.agent.get("/metrics")[1]


def test_all_pods_of_a_claim_leave_a_dead_card(rig, team):
    rig.start(2)
    evictions = rig.cluster.controller.metric("kubefpga_evictions_total")
    with sharing_replicas(rig, team, 2) as server:
        before = server.running(2)
        card = held_card(rig)
        card.die()
        after = server.running(2, after=before)
        assert [wait_for(pod.output) for pod in after] == [[NLB0]] * 2
        assert held_card(rig) is not card
        assert rig.cluster.controller.metric("kubefpga_evictions_total") == evictions + 2


def test_bare_pods_that_share_a_claim_stay_are_told_and_are_not_joined(rig, team):
    (card,) = rig.start()
    write_claim(rig, team)
    pods = [rig.run_claiming(team, "shared").wait_phase("Running") for _ in range(3)]
    # The port passes to another of them, and a new agent takes it up. Neither is a failure.
    pods.pop(0).remove()
    rig.agent.kill()
    rig.start_agent().wait_ready()
    rig.wait_surveys()
    assert rig.agent.metric("kubefpga_holder_failures_total") == 0

    card.port.reset(NLB3)
    for pod in pods:
        assert "no controller" in wait_for(lambda: pod.events("FpgaPodNotEvicted"))[0]
        explain(rig, pod).fails_at("load", "has failed under it", "distrust")
        assert not is_leaving(pod)
    operating.Report(rig.cluster.kubeconfig, "check").says("devices", "failed", "under its pod")

    late = rig.run_claiming(team, "shared")
    wait_for(lambda: any("has failed" in each for each in late.events("FailedScheduling")))
    assert not explain(rig, late).ok
    for pod in pods:
        pod.remove()
    assert wait_for(late.wait_phase("Running").output) == [NLB0]


def test_a_pod_with_the_whole_card_loads_what_it_likes_but_needs_the_card(rig, team):
    rig.api.create(workloads.region_mapping("card"), team)
    (card,) = rig.start(afu_id=NLB0)
    whole = asking("main", {workloads.PREFIX + "card": 1}, script=KEEP_RUNNING)
    rig.run(team, whole).wait_phase("Running")
    card.port.reset(NLB3)
    rig.wait_status(card.port, afuId=NLB3)
    assert rig.agent.metric("kubefpga_holder_failures_total") == 0
    card.vanish()
    rig.wait_condition(card.port, "Intact", "Missing")
