"""Taking a card out, under a real kubelet and scheduler."""

import concurrent.futures
import json
import shutil

import pytest

from support import binary, operating, workloads
from support.cards import NLB0, NLB3
from support.replacing import Replicas, is_leaving
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.waiting import wait_for
from support.workloads import REGION, af_resource

LASTING = workloads.admitted_container("main", NLB0, script=KEEP_RUNNING)


@pytest.fixture
def verb(rig):
    return lambda *args, **options: binary.run(
        *args, "--kubeconfig", rig.cluster.kubeconfig, **options)


def card_of(rig, pod):
    port = rig.held_port(pod)
    return next(card for card in rig.cards if port in card.ports)


def wait_untainted(rig):
    wait_for(lambda: not rig.api.get("Node", rig.node)["spec"].get("taints"))


def test_a_cordoned_card_keeps_its_pod_and_gets_no_other(rig, team, verb):
    (card,) = rig.start(ports=2)
    until_told = workloads.admitted_container(
        "main", NLB0, script="until [ -e /run/kubefpga/ports/*/end ]; do sleep 0.1; done; exit 1")
    running = rig.run(team, until_told, restartPolicy="OnFailure").wait_phase("Running")
    names = [rig.device_name(port) for port in card.ports]

    assert verb("cordon", card.ports[1].id).stdout.split() == [
        names[1], "cordoned", names[0], "cordoned"]
    rig.wait_allocatable(0)
    wait_untainted(rig)
    waiting = rig.run_once(team, NLB3)
    wait_for(lambda: waiting.events("FailedScheduling"))
    wait_for(lambda: condition(rig.api.get("AcceleratorFunction", "nlb3", team),
                               "Available")["status"] == "False")

    listed = rig.cluster.kubectl("get", "fpgadevices").stdout.splitlines()
    assert [line[listed[0].index("CORDONED"):].split()[0] for line in listed[1:]] == ["true"] * 2
    assert verb("devices").stdout.count("Cordoned") == 2
    assert rig.agent.metric("kubefpga_device_cordoned") == 2
    kubeconfig = rig.cluster.kubeconfig
    operating.Report(kubeconfig, "explain", waiting.name, "-n", team).says(
        "devices", "failed", f"cordoned: {names[0]}", "uncordon")
    operating.Report(kubeconfig, "check").says("devices", "failed", f"cordoned: {names[0]}")
    assert operating.Report(kubeconfig, "explain", running.name, "-n", team).ok

    end = rig.held_port(running).path / "end"
    end.touch()
    wait_for(lambda: running.container_status().get("lastState"))
    end.unlink()
    wait_for(lambda: (status := running.container_status())["restartCount"] and status["ready"])

    verb("uncordon", names[0])
    assert waiting.result() == [NLB3]


def test_a_cordon_outlasts_the_daemons_the_state_and_the_object(rig, verb):
    card, _ = rig.start(2)
    verb("cordon", card.port.id)
    rig.wait_allocatable(1)

    def is_still_cordoned():
        rig.wait_surveys()
        rig.wait_condition(card.port, "Offered", "Cordoned")
        rig.wait_allocatable(1)
        return rig.device(card.port)["spec"]["cordoned"]

    rig.api.delete("FpgaDevice", rig.device_name(card.port))
    assert is_still_cordoned()

    # Its state file alone knows now.
    rig.agent.kill()
    rig.controller.kill()
    rig.api.delete("FpgaDevice", rig.device_name(card.port))
    rig.start_controller()
    rig.start_agent().wait_ready()
    assert is_still_cordoned()

    # As after a reboot, its FpgaDevice alone does. A pool is the test of whether it is heeded.
    rig.agent.kill()
    shutil.rmtree(rig.state)
    rig.api.create(workloads.pool("warm", NLB0, 2))
    rig.start_agent().wait_ready()
    try:
        wait_for(lambda: rig.load_count() == 1)
        assert is_still_cordoned() and not card.loads
        assert "pool" not in rig.device(card.port)["spec"]
        verb("uncordon", card.port.id)
        wait_for(lambda: card.loads)
    finally:
        rig.remove_pools()


@pytest.mark.parametrize("mode", ["region", "af", "regiondevel"])
def test_no_pod_fails_while_a_card_is_cordoned_under_a_stream_of_them(rig, team, verb, mode):
    resource = af_resource(NLB0) if mode == "af" else REGION
    container = {
        "region": workloads.admitted_container("main", NLB0, script=PRINT_FUNCTIONS),
        "af": workloads.container("main", {resource.split("/")[1]: 1}, PRINT_FUNCTIONS),
        "regiondevel": workloads.admitted_container("main", script=PRINT_FUNCTIONS)}[mode]
    rig.api.create(workloads.function_mapping("fixed", NLB0, mode="af"), team)
    rig.api.create(workloads.region_mapping("card"), team)
    rig.set_mode(mode)
    card, _ = rig.add_cards(2, afu_id=NLB0)
    rig.fill_store()
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.wait_allocatable(2, resource)

    pods = [rig.run(team, container) for _ in range(5)]
    pods[0].wait_phase("Succeeded")
    verb("drain", card.port.id, "--force", "--timeout", "1m")
    pods += [rig.run(team, container) for _ in range(2)]

    def all_have_ended():
        if "holder" in rig.device(card.port)["status"]:
            pytest.fail("the drained card has been given a pod")
        phases = {pod["status"]["phase"] for pod in rig.api.list("Pod", team)
                  if "deletionTimestamp" not in pod["metadata"]}
        return phases <= {"Succeeded", "Failed"} and phases

    assert wait_for(all_have_ended) == {"Succeeded"}
    assert rig.controller.logs("tainted node")
    assert not rig.api.list("Event", team, fieldSelector="reason=UnexpectedAdmissionError")
    rig.wait_allocatable(1, resource)
    wait_untainted(rig)


def test_drain_keeps_to_a_budget_and_moves_the_pod_to_another_card(rig, team, verb):
    rig.start(2)
    with Replicas(rig.api, team, "server", LASTING) as server:
        first = server.pod().wait_phase("Running")
        card = card_of(rig, first)
        with concurrent.futures.ThreadPoolExecutor() as threads:
            with server.guarded():
                refused = verb("drain", card.port.id, "--timeout", "6s", status=1).stderr
                assert "disruption budget" in refused and f"still held by pod {team}/" in refused
                assert not is_leaving(first)
                patient = threads.submit(verb, "drain", card.port.id)
            printed = patient.result().stdout
        assert f"pod {team}/{first.name} evicted" in printed
        assert printed.endswith(f"{rig.device_name(card.port)} drained\n")
        assert "holder" not in rig.device(card.port)["status"]
        assert card_of(rig, server.pod(after=first).wait_phase("Running")) is not card
    rows = json.loads(verb("devices", "-o", "json").stdout)
    assert [row["id"] for row in rows if row.get("cordoned")] == [card.port.id]
