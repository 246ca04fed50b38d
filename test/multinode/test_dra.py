"""Mode dra as the chart installs it: node by node, then everywhere, upgraded and rebooted."""

import uuid

import pytest

from support.cards import INTERFACE, NLB0, NLB3
from support.chart import CHART
from support.claiming import DRIVER, asking, fpga_function
from support.cluster import SYSTEM_NAMESPACE
from support.delivery import Build, Declaration
from support.multinode import RECOVERY_SECONDS, node_of
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.waiting import wait_for


def sliced(node):
    found = node.api.find("ResourceSlice", f"{node.name}-{DRIVER}")
    return found and len(found["spec"].get("devices") or [])


def modes(node):
    return sorted(node.device(card.port)["status"].get("mode") for card in node.cards)


@pytest.fixture
def claim(api, team, files):
    """Runs a pod that asks for an FpgaFunction, and so has a claim in any mode."""
    build = Build(INTERFACE, uuid.uuid4().hex)
    Declaration(api, build, files.serve("/file", build.data), name="claimed")
    api.create(fpga_function("claimed", "claimed"), team.namespace)

    def run(node):
        container = asking("main", {"claimed": 1}, script=f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}")
        return wait_for(lambda: node.run(
            team.namespace, container, nodeSelector={"kubernetes.io/hostname": node.name}))

    run.afu_id = build.afu_id
    return run


def test_a_node_moves_to_dra_and_back_under_running_pods(team, node2, claim):
    old = team.keep_running("nlb0", on=node2)
    try:
        node2.set_mode("dra")
        wait_for(lambda: (sliced(node2), node2.allocatable()) == (1, 1))
        first = claim(node2).wait_phase("Running")
        second = claim(node2)
        second.wait_unallocatable()
        assert not node_of(second) and modes(node2) == ["dra", "region"]
        assert sorted(node2.functions()) == sorted([NLB0, claim.afu_id])

        old.remove()
        assert wait_for(second.wait_phase("Running").output) == [claim.afu_id]
        started = first.running_id()
    finally:
        node2.set_mode(None)

    back = [team.run("nlb3", f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}", on=node2) for _ in range(2)]
    second.remove()
    wait_for(lambda: NLB3 in node2.functions())
    wait_for(lambda: (sliced(node2), node2.allocatable()) == (1, 1))
    assert sorted(node2.functions()) == sorted([NLB3, claim.afu_id])
    assert first.running_id() == started

    first.remove()
    for pod in back:
        assert wait_for(pod.wait_phase("Running").output) == [NLB3]
    wait_for(lambda: sliced(node2) is None)


def test_no_pod_is_lost_to_an_upgrade_or_a_reboot_and_helm_test_finds_cdi_off(
        cluster, deploy, team, nodes, node3):
    try:
        deploy("--set=agent.mode=dra")
        for node in nodes:
            wait_for(lambda: (sliced(node), node.allocatable()) == (len(node.cards), 0))
        script = f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}"
        steady = [team.run("nlb0", script, on=node, restartPolicy="Always") for node in nodes]
        started = [pod.wait_phase("Running").running_id() for pod in steady]
        agents = {pod["metadata"]["uid"] for pod in cluster.pods("agent")}

        cluster.helm("upgrade", "kubefpga", CHART, "-n", SYSTEM_NAMESPACE, "--reuse-values",
                     f"--set-string=agent.podAnnotations.upgrade={uuid.uuid4()}")

        # Pods keep coming, until a round of them has begun after the last old agent had gone.
        while True:
            is_last = not agents & {pod["metadata"]["uid"] for pod in cluster.pods("agent")}
            for pod in [team.run("nlb3", on=node) for node in nodes]:
                assert pod.result() == [NLB3]
            if is_last:
                break
        assert [pod.running_id() for pod in steady] == started
        assert [modes(node)[0] for node in nodes] == ["dra"] * len(nodes)

        node3.power_off()
        node3.machine.power_on({"ENABLE_CDI": "false"})
        try:
            wait_for(lambda: condition(node3.device(node3.cards[0].port), "Offered")["reason"]
                     == "CdiOff", timeout=RECOVERY_SECONDS)
            assert cluster.helm("test", "kubefpga", "-n", SYSTEM_NAMESPACE, check=False).returncode
            assert "enable_cdi = true" in cluster.logs("kubefpga-check", SYSTEM_NAMESPACE)
        finally:
            node3.machine.turn_cdi_on()
        wait_for(lambda: steady[2].running_id() not in (False, started[2]),
                 timeout=RECOVERY_SECONDS)
        assert wait_for(steady[2].output) == [NLB0]
    finally:
        cluster.delete_namespace(team.namespace)
        deploy()
