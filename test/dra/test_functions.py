"""What pods ask for, from the manifest to the card."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import workloads
from support.cards import INTERFACE, NLB0, NLB3, OTHER_INTERFACE
from support.claiming import (GPU, GPU_DRIVER, ROOT, add_gpu, asking, fpga_function, quota_key,
                              request, resource_claim)
from support.commands import make
from support.delivery import Build, Declaration
from support.dra_rig import DraRig
from support.file_server import whole
from support.paths import REPO
from support.replacing import Replicas
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS
from support.tuning import entry, kernel_tuning
from support.waiting import wait_for
from support.workloads import PREFIX, function_mapping, region_mapping

PRINT_PORTS = "ls /dev | grep dfl"


def declare(rig, server, interface_id=INTERFACE):
    build = Build(interface_id)
    url = server.serve(f"/{build.sha256}", whole(build.data))
    return build, Declaration(rig.api, build, url).name


def add_function(rig, team, server):
    """The FpgaFunction compress, with one build. Returns its AFU ID."""
    build, name = declare(rig, server)
    rig.api.create(fpga_function("compress", name), team)
    return build.afu_id


def printed(pod, count, container="main"):
    return wait_for(lambda: len(pod.output(container)) >= count and pod.output(container))


def test_each_container_gets_the_ports_and_functions_that_it_asked_for(rig, team, server):
    rig.start(4)
    compress = add_function(rig, team, server)
    script = f"{PRINT_PORTS}; {PRINT_FUNCTIONS}"
    inits = [asking("first", {"compress": 2}, script=script),
             asking("sidecar", {"compress": 1}, script=f"{script}; {KEEP_RUNNING}",
                    restartPolicy="Always")]
    main = asking("main", {"compress": 1, PREFIX + "nlb3": 2}, script=f"{script}; echo $FPGA_AFU_2")
    pod = rig.run(team, main, asking("plain", {}, script=f"{PRINT_PORTS}; true"),
                  initContainers=inits).wait_phase("Succeeded")

    first, sidecar, main = (pod.output(name) for name in ("first", "sidecar", "main"))
    assert (first[2:], sidecar[1:]) == ([compress] * 2, [compress])
    assert sorted(main[3:6]) == sorted([compress, NLB3, NLB3]) and main[6:] == [NLB3]
    assert len({sidecar[0], *main[:3]}) == 4 and sidecar[0] in first
    assert pod.output("plain") == [] and rig.load_count() == 4


def test_a_pool_serves_mode_af_and_an_fpga_region_gets_its_whole_card(rig, team):
    rig.agent_flags += ["--pool-idle-time", "0s"]
    rig.add_cards(interface_id=OTHER_INTERFACE, ports=2)
    (card,) = rig.start()
    rig.api.create(function_mapping("ready", NLB3, "af"), team)
    rig.api.create(region_mapping("card", OTHER_INTERFACE), team)
    waiting = rig.run(team, asking("main", {PREFIX + "ready": 1}, script=PRINT_FUNCTIONS))
    whole_card = rig.run(team, asking("main", {PREFIX + "card": 1}, script=PRINT_PORTS))

    assert whole_card.result() == ["dfl-fme.0", "dfl-port.0", "dfl-port.1"]
    assert wait_for(lambda: waiting.events("FailedScheduling")) and not rig.load_count()
    rig.api.create(workloads.pool("nlb3", NLB3, 1))
    try:
        assert waiting.result() == [NLB3] and len(card.loads) == 1
    finally:
        rig.remove_pools()


def test_a_pool_spares_a_functions_card_and_warms_another_for_a_tuned_pod(rig, team, server):
    rig.agent_flags += ["--pool-idle-time", "0s"]
    (used,) = rig.start()
    compress = add_function(rig, team, server)
    rig.api.create(kernel_tuning("fast", ["compress"], [entry()]), team)
    tuned = asking("main", {"compress": 1}, script="echo $KUBEFPGA_TUNING")
    wait_for(lambda: "env" in rig.api.create(workloads.pod(tuned), team,
                                             dryRun="All")["spec"]["containers"][0])
    assert "Xgemv" in rig.run(team, tuned).result()[0] and used.port.afu_id == compress
    rig.wait_released()
    # Only now, or the build's trial might have gone to it.
    (spare,) = rig.add_cards()
    rig.wait_sliced(used.port, spare.port)
    rig.wait_status(spare.port, mode="dra", healthy=True)

    rig.api.create(workloads.pool("nlb3", NLB3, 1))
    try:
        wait_for(lambda: rig.api.get("FpgaPool", "nlb3").get("status", {}).get("readyReplicas"))
        wait_for(lambda: NLB3 in [device["afuId"] for device in rig.sliced().values()])
        assert rig.run_once(team, NLB3).result() == [NLB3]
        assert (len(used.loads), len(spare.loads)) == (1, 1)
    finally:
        rig.remove_pools()


def test_a_quota_of_two_runs_two_pods_and_holds_back_the_third(rig, team, server):
    rig.start(3)
    compress = add_function(rig, team, server)
    rig.api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                    "spec": {"hard": {quota_key("compress"): 2}}}, team)
    wait_for(lambda: rig.api.get("ResourceQuota", "cards", team)["status"].get("used"))
    lasting = asking("main", {"compress": 1}, script=f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}")
    first, _ = (rig.run(team, lasting).wait_phase("Running") for _ in range(2))

    third = rig.run(team, lasting)
    wait_for(lambda: "exceeded quota" in str(third.events("FailedResourceClaimCreation")))
    assert "nodeName" not in third.get()["spec"]
    first.remove()
    assert printed(third.wait_phase("Running"), 1) == [compress]


def test_of_two_teams_that_are_sent_to_one_card_the_loser_moves_to_another(rig, team):
    def evictions():
        return [event["message"] for each in (team, other) for event in rig.api.list(
            "Event", each, fieldSelector="reason=FpgaPodEvicted")]

    other = rig.make_team()
    container = rig.container("main", NLB0, script=KEEP_RUNNING)
    with Replicas(rig.api, team, "a", container) as ours, \
            Replicas(rig.api, other, "b", container) as theirs:
        wait_for(lambda: all(each.pod().events("FailedScheduling") for each in (ours, theirs)))
        (shared,) = rig.add_cards(ports=2, load_time="2s")
        shared.add_memory(clearable=False)
        rig.start(0)

        assert "reserved FPGA device" in wait_for(evictions)[0]
        (free,) = rig.add_cards()
        assert ours.running(1) and theirs.running(1)
        assert free.port.afu_id == NLB0


@pytest.fixture
def gpu_driver(rig):
    """Kubelet starts no pod until the driver of each of its devices has answered."""
    make("build/dra/idle_driver")
    args = [REPO / "build/dra/idle_driver", rig.kubelet_dir / "plugins_registry", GPU_DRIVER]
    with subprocess.Popen(args, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        assert driver.stdout.readline() == b"registered\n"
        yield
        rig.remove_teams()
        driver.stdin.close()
        driver.wait()


def test_a_claim_by_hand_gets_the_fpga_under_its_gpus_root(rig, team, gpu_driver):
    (far,) = rig.add_cards(afu_id=NLB0)
    (near,) = rig.start(pci_path="pci0000:80/0000:80:01.0/0000:81:00.0")
    add_gpu(rig.api, rig.node, "pci0000:80")
    config = [{"opaque": {"driver": "kubefpga.io", "parameters": {"afuId": NLB3}}}]
    claim = resource_claim(request("nlb0"), GPU, constraints=[{"matchAttribute": ROOT}],
                           config=config)
    wait_for(lambda: rig.api.create(claim, team))

    assert rig.run_claiming(team, "own", PRINT_FUNCTIONS).result() == [NLB0]
    assert (len(far.loads), len(near.loads)) == (0, 1)


@pytest.fixture
def second(cluster, rig):
    """Another node's rig."""
    machine = cluster.add_node("node2")
    try:
        folder = Path(tempfile.mkdtemp(prefix="rig-", dir=machine.dir))
        with contextlib.closing(DraRig(cluster, folder, machine)) as second:
            yield second
            rig.remove_teams()
    finally:
        machine.down()
        rig.api.delete("Node", machine.name)


def test_the_same_pod_gets_either_cards_build_and_prefers_the_warm_node(
        rig, second, team, server):
    rig.start()
    second.start(interface_id=OTHER_INTERFACE)
    builds = {rig.node: declare(rig, server),
              second.node: declare(rig, server, interface_id=OTHER_INTERFACE)}
    rig.api.create(fpga_function("compress", *(name for _, name in builds.values())), team)
    wait_for(lambda: rig.api.get("FpgaFunction", "compress", team).get("status", {})
             .get("devices") == 2)

    def run():
        script = f"{PRINT_FUNCTIONS}; sha256sum <$KUBEFPGA_BITSTREAM; {KEEP_RUNNING}"
        pod = rig.run(team, asking("main", {"compress": 1}, script=script), nodeSelector={})
        node = pod.wait_phase("Running").get()["spec"]["nodeName"]
        build, _ = builds[node]
        assert printed(pod, 2)[:2] == [build.afu_id, build.sha256]
        return node, pod

    def is_warm(node):
        labels = rig.api.get("Node", node)["metadata"]["labels"]
        return any(key.startswith("warm.") for key in labels)

    assert rig.run_once(team, NLB0).result() == [NLB0]  # which leaves the first node cold
    loads = rig.load_count()
    for last in (False, False, False, True):
        wait_for(lambda: is_warm(second.node))
        node, pod = run()
        assert node == second.node
        if not last:
            pod.remove()
    assert run()[0] == rig.node
    assert (rig.load_count(), second.load_count()) == (loads + 1, 1)
