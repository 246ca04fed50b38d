"""Pods and pools keep away from another team's cards, and from a node that cannot get the file."""

import shutil
import signal

import pytest

from support import binary, workloads
from support.cards import INTERFACE, NLB0
from support.delivery import Build, Declaration
from support.file_server import status, whole
from support.multinode import Team, node_of
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.waiting import wait_for

NODE2_NETWORK = "10.244.2."


def labels(node):
    return node.get()["metadata"]["labels"]


def wait_unschedulable(pod):
    wait_for(lambda: condition(pod.get(), "PodScheduled").get("reason") == "Unschedulable")


@pytest.fixture
def release(cluster):
    def run(*args, **options):
        with cluster.network():
            return binary.run("release", *args, "--kubeconfig", cluster.kubeconfig, **options)

    return run


@pytest.fixture
def node_with_memory(api, node2, release):
    for card in node2.cards:
        card.add_memory(clearable=False)
    yield node2
    for pod in api.list("Pod", labelSelector="kubefpga.io/fpga"):
        api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    node2.wait_released()
    release("--node", node2.name)
    for card in node2.cards:
        shutil.rmtree(card.fme / "dfl_dev.0")


def test_two_teams_share_a_node_whose_cards_cannot_be_cleared(
        api, cluster, team, node_with_memory, release):
    node, second = node_with_memory, Team(api, cluster.create_namespace())

    def cards_of(tenant):
        return [node.device_name(card.port) for card in node.cards
                if node.device(card.port)["status"].get("reservedFor") == tenant.namespace]

    assert team.run("nlb0", on=node).result() == [NLB0]
    [first_card] = wait_for(lambda: cards_of(team))
    node.wait_released()
    running = second.keep_running("nlb0", on=node)
    [second_card] = wait_for(lambda: cards_of(second))
    wait_for(lambda: any(f"{second.namespace}.full." in key for key in labels(node)))

    waiting = second.run("nlb0", on=node)
    wait_unschedulable(waiting)
    assert running.name in release(second_card, status=1).stderr

    # A kubelet that starts again ends every pod whose node affinity no longer holds.
    node.machine.signal_daemon("kubelet", signal.SIGKILL)
    plain = node.run(team.namespace, workloads.container("main", {}), nodeName=node.name)
    plain.wait_phase("Succeeded")
    assert running.get()["status"]["phase"] == "Running" and not node_of(waiting)

    assert f"what namespace {team.namespace} left" in release(first_card).stdout
    assert waiting.result() == [NLB0]


def test_a_new_build_goes_where_it_can_be_downloaded(api, team, files, node2):
    old = Build(INTERFACE)
    new = old.rebuilt()
    declaration = Declaration(api, old, files.serve("/old", old.data))
    api.create(workloads.function_mapping("fresh", old.afu_id), team.namespace)
    declaration.wait(ready="3/3")
    assert team.run("fresh", on=node2).result() == [old.afu_id]
    api.create(workloads.pool("fresh", old.afu_id, 1))
    wait_for(lambda: workloads.warm_label(old.afu_id) in labels(node2))

    def not_to_node2(handler):
        refused = handler.client_address[0].startswith(NODE2_NETWORK)
        (status(503) if refused else whole(new.data))(handler)

    declaration.change(url=files.serve("/new", not_to_node2), sha256=new.sha256)
    declaration.wait("DownloadFailed", ready="2/3")
    pod = team.run("fresh", on=node2)
    assert pod.result() == [old.afu_id]
    assert old.sha256 in wait_for(lambda: pod.events("EarlierBuild"))[0]

    # A new object has no earlier build.
    declaration.delete()
    Declaration(api, new, f"{files.origin}/new").wait("DownloadFailed", ready="2/3")
    wait_for(lambda: "barred" in labels(node2).values())

    pods = [team.run("fresh", f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}") for _ in range(3)]
    assert node2.name not in {node_of(pod.wait_phase("Running")) for pod in pods}
    wait_for(lambda: [device["spec"]["nodeName"] != node2.name
                      for device in api.list("FpgaDevice") if "pool" in device["spec"]] == [True])
    wait_for(lambda: condition(api.get("FpgaPool", "fresh"), "Ready")["reason"] == "Filled")
