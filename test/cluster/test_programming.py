"""From a pod that names a function to a container on a card that holds it, through the chart."""

import contextlib

import pytest

from support import cards, workloads
from support.api import ApiError
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.cluster import NODE, SYSTEM_NAMESPACE
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, Rig, until_changed
from support.waiting import wait_for
from support.workloads import MATRIX, admitted_container

WEBHOOK = "kubefpga-webhook"


def container(name="main", script=PRINT_FUNCTIONS, fields=None, **limits):
    return workloads.container(name, limits, script, **(fields or {}))


@pytest.fixture
def rig(cluster):
    rig = Rig(cluster.api, NODE, cluster.cards, cluster.store)
    rig.cards = cards.find_cards(rig.root)
    rig.fill_store()
    for card in rig.cards:
        card.set_load_time(0.05)
        card.port.reset()
    for card in rig.cards:
        rig.wait_status(card.port, afuId=BLANK, healthy=True, mode="region")
    rig.wait_allocatable(len(rig.cards))
    yield rig
    rig.remove_teams()
    rig.wait_released()


@contextlib.contextmanager
def only_cards(rig, count):
    """Leaves kubelet no choice of card."""
    for card in rig.cards[count:]:
        card.vanish()
    try:
        rig.wait_allocatable(count)
        yield rig.cards[:count]
    finally:
        for card in rig.cards[count:]:
            card.come_back()


def test_only_a_change_of_function_causes_a_load(rig, team):
    with only_cards(rig, 1) as (card,):
        loads = rig.load_count()
        counted = rig.device(card.port)["status"]["programCount"]

        first = rig.run(team, container(nlb0=1))
        assert first.result() == [NLB0]
        assert rig.load_count() == loads + 1
        assert workloads.warm_label(NLB0) in str(first.get()["spec"]["affinity"])
        (event,) = wait_for(lambda: first.events("Programmed"))
        assert "nlb0" in event and f"emulated device {card.port.id}" in event

        assert rig.run(team, container(nlb0=1)).result() == [NLB0]
        assert rig.load_count() == loads + 1

        assert rig.run(team, container(nlb3=1)).result() == [NLB3]
        assert rig.load_count() == loads + 2
        rig.wait_status(card.port, afuId=NLB3, programCount=counted + 2)


def test_two_functions_of_one_container_each_get_a_port(rig, team):
    with only_cards(rig, 2) as (first, second):
        loads = rig.load_count()
        assert sorted(rig.run(team, container(nlb0=1, nlb3=1)).result()) == sorted([NLB0, NLB3])
        assert rig.load_count() == loads + 2

        # Whichever card it is that holds nlb3 keeps it.
        keeper = first if first.port.afu_id == NLB3 else second
        kept_loads = len(keeper.loads)
        assert sorted(rig.run(team, container(matrix=1, nlb3=1)).result()) == sorted([MATRIX, NLB3])
        assert rig.load_count() == loads + 3
        assert len(keeper.loads) == kept_loads


def test_a_container_is_told_its_device_node(rig, team):
    with only_cards(rig, 1) as (card,):
        variable = "KUBEFPGA_DEVICE_" + card.port.id.translate(str.maketrans(":.-", "___"))
        pod = rig.run(team, container(script=f"test -c ${variable} && echo ${variable}", nlb0=1))
        assert pod.result() == [f"/dev/{card.port.name}"]


def test_init_containers_and_sidecars_get_their_functions(rig, team):
    sidecar = container("sidecar", f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}",
                        {"restartPolicy": "Always"}, nlb3=1)
    with_sidecar = rig.run(team, container(nlb0=1), initContainers=[sidecar])
    init_only = rig.run(team, container(script="true"),
                        initContainers=[container("init", matrix=1)])
    handed_on = rig.run(team, container(nlb3=2), initContainers=[container("init", nlb3=1)])

    assert with_sidecar.result() == [NLB0]
    assert with_sidecar.output("sidecar") == [NLB3]
    assert init_only.result("init") == [MATRIX]
    assert handed_on.result("init") == [NLB3]
    assert handed_on.result() == [NLB3, NLB3]


def test_a_restarted_container_gets_its_function_back(rig, team):
    pod = rig.run(team, container(script=until_changed(NLB0), nlb0=1), restartPolicy="Always")
    wait_for(lambda: pod.output() == [NLB0])
    (card,) = (card for card in rig.cards if card.port.afu_id == NLB0)

    # The grant stands although the mapping has gone. The container ends when its function does.
    rig.api.delete("AcceleratorFunction", "nlb0", team)
    card.port.reset(NLB3)
    wait_for(lambda: pod.container_status()["restartCount"] == 1)
    wait_for(lambda: pod.output() == [NLB0])
    assert card.port.afu_id == NLB0


def test_a_missing_bitstream_is_named_and_waited_for(cluster, rig, team):
    (rig.store / INTERFACE / f"{MATRIX}.gbs").unlink()
    loads = rig.load_count()
    pod = rig.run(team, container(matrix=1))
    pod.wait_blocked(f"{MATRIX}.gbs")
    wait_for(lambda: pod.events("Failed"))
    described = cluster.kubectl("describe", "pod", pod.name, "-n", team).stdout
    assert f"{rig.store}/{INTERFACE}/{MATRIX}.gbs" in described
    assert pod.get()["status"]["phase"] == "Pending" and rig.load_count() == loads

    cards.store_bitstream(rig.store, MATRIX)
    assert pod.result() == [MATRIX]


@contextlib.contextmanager
def without_webhook_configuration(api):
    configurations = [api.get("MutatingWebhookConfiguration", name)
                      for name in (WEBHOOK, f"zzz-{WEBHOOK}")]
    for configuration in configurations:
        api.delete("MutatingWebhookConfiguration", configuration["metadata"]["name"])
    try:
        yield
    finally:
        for configuration in configurations:
            for key in ("resourceVersion", "uid"):
                del configuration["metadata"][key]
            api.create(configuration)


def wait_for_admission(rig, team):
    probe = workloads.pod(container(nlb0=1))
    wait_for(lambda: "labels" in rig.api.create(probe, team, dryRun="All")["metadata"])


def test_a_namespace_cannot_have_a_function_that_it_does_not_map(rig, team):
    outsider = rig.make_team(["nlb0"])
    hand_written = admitted_container("main", NLB3, script=PRINT_FUNCTIONS)
    with pytest.raises(ApiError, match="nlb3"):
        rig.run(rig.make_team([]), container(nlb3=1))
    with pytest.raises(ApiError, match="FPGA_AFU_1"):
        rig.run(outsider, hand_written)

    loads = rig.load_count()
    with without_webhook_configuration(rig.api):
        pod = wait_for(lambda: rig.run(outsider, hand_written))
        assert "refused" in pod.wait_blocked("FPGA_AFU_1")
    assert rig.load_count() == loads
    wait_for_admission(rig, team)


def test_with_the_webhook_down_only_fpga_pods_are_refused(rig, team):
    def scale(replicas):
        rig.api.patch("Deployment", WEBHOOK, {"spec": {"replicas": replicas}}, SYSTEM_NAMESPACE)

    def fpga_pod_is_refused():
        try:
            rig.api.create(workloads.pod(container(nlb0=1)), team, dryRun="All")
        except ApiError as error:
            return "failed calling webhook" in error.message

    scale(0)
    try:
        wait_for(fpga_pod_is_refused)
        assert rig.run(team, container(script="echo started")).result() == ["started"]
    finally:
        scale(2)
    wait_for_admission(rig, team)


def test_the_mode_decides_what_a_pod_can_ask_for(rig, team):
    card = rig.cards[0]
    rig.api.create(workloads.function_mapping("ready-made", NLB3, mode="af"), team)
    rig.api.create(workloads.region_mapping("whole-card"), team)
    card.port.reset(NLB3)
    loads = rig.load_count()
    try:
        rig.set_mode("af")
        assert rig.run(team, container(**{"ready-made": 1})).result() == [NLB3]
        assert rig.load_count() == loads + 1  # what was found there is not taken for the file

        rig.set_mode("regiondevel")
        selector = {"nodeSelector": {"kubefpga.io/mode": "regiondevel"}}
        whole = rig.run(team, container(script="ls /dev/dfl-*", **{"whole-card": 1}), **selector)
        assert [node.partition(".")[0] for node in whole.result()] == [
            "/dev/dfl-fme", "/dev/dfl-port"]
        assert rig.run(team, container(nlb0=1), **selector).result() == [NLB0]
        rig.run(rig.make_team(), container(nlb0=1), **selector).wait_blocked("needs an FpgaRegion")
    finally:
        rig.set_mode(None)
