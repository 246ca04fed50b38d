"""`explain` and `check` on pods that are really stuck. Each test sets up several at once."""

import contextlib
import json
import re
import shutil

import pytest

from support import cards, operating, workloads
from support.cards import INTERFACE, NLB0, NLB3, OTHER_INTERFACE
from support.cluster import CARD_COUNT, NODE, SYSTEM_NAMESPACE
from support.delivery import Build, Declaration
from support.file_server import FileServer, whole
from support.waiting import wait_for
from support.workloads import MATRIX, container, function_mapping, region_mapping


@pytest.fixture(scope="module", autouse=True)
def store(cluster):
    cards.store_bitstream(cluster.store, NLB3)


@pytest.fixture
def start(api, namespace):
    """Creates a pod that asks for a mapping, by default the one of its own name."""
    def create(name, mapping=None, count=1, **spec):
        asking = container("main", {mapping or name: count}, "sleep 3600")
        api.create(workloads.pod(asking, name=name, **spec), namespace)

    return create


@pytest.fixture
def explain(report, namespace):
    return lambda name, **options: report("explain", name, "-n", namespace, **options)


@pytest.fixture
def stuck(explain):
    """Waits until `explain` fails at this step with these phrases."""
    def wait(name, step, *phrases, **options):
        wait_for(lambda: explain(name, **options).fails_at(step, *phrases), name)

    return wait


def wait_running(api, namespace, name):
    wait_for(lambda: api.get("Pod", name, namespace)["status"]["phase"] == "Running", timeout=120)


@contextlib.contextmanager
def failing_cards(cluster, namespace, victim, status):
    """Every load fails. Afterwards the pod `victim` is deleted, and its card is mended."""
    api, fleet = cluster.api, cards.find_cards(cluster.cards)
    for card in fleet:
        card.fail_always(status=status)
    try:
        yield
    finally:
        for card in fleet:
            card.stop_failing()
            card.port.reset()
        api.delete("Pod", victim, namespace, gracePeriodSeconds=1)
        for device in api.list("FpgaDevice"):
            if "failedBitstream" in device["status"] or not device["status"]["healthy"]:
                api.delete("FpgaDevice", device["metadata"]["name"])
    wait_for(lambda: [device.get("status", {}).get("healthy") for device in api.list("FpgaDevice")]
             == [True] * CARD_COUNT)


def test_no_node_can_serve_the_mapping(api, namespace, start, explain, stuck, member):
    for mapping in (function_mapping("other", NLB3, interface_id=OTHER_INTERFACE),
                    function_mapping("preloaded", NLB3, mode="af"), region_mapping("card"),
                    function_mapping("nlb3", NLB3)):
        api.create(mapping, namespace)
    for name in ("other", "preloaded", "card"):
        start(name)
    start("greedy", "nlb3", CARD_COUNT + 1)
    start("picky", "nlb3", nodeSelector={"rack": "7"})

    stuck("other", "nodes", f"no node has a card with interface {OTHER_INTERFACE}", INTERFACE)
    stuck("preloaded", "nodes", "needs a node in mode af", f"{NODE} is in mode region",
          f"node {NODE} fpga.intel.com/device-plugin-mode=af")
    stuck("card", "nodes", "needs a node in mode regiondevel", "nodeSelector kubefpga.io/mode")
    stuck("greedy", "devices", f"none has more than {CARD_COUNT}")
    stuck("picky", "nodes", f"{NODE} lacks the label rack=7")
    assert explain("other").steps("skipped") == ["devices", "grant", "bitstream", "load"]

    stuck("other", "nodes", "cannot read FpgaDevices (forbidden)", "no node has a card",
          kubeconfig=member)
    stuck("preloaded", "nodes", "in another mode", kubeconfig=member)
    stuck("card", "grant", "refused", "container main asks for a whole card", kubeconfig=member)


def test_the_pods_of_a_workload_are_denied(api, namespace, explain, stuck, member):
    workloads.map_functions(api, namespace, ["nlb3"])
    for kind in ("Deployment", "Job"):
        api.create(operating.workload(kind, "typo", container("main", {"nlb4": 1})), namespace)

    for name in ("deployment/typo", "job/typo"):
        stuck(name, "admission", "denied the request", "nlb4", "nlb3", "add the mapping")
        stuck(name, "admission", "denied the request", kubeconfig=member)

    api.create(function_mapping("nlb4", NLB3), namespace)
    for name in ("deploy/typo", "job/typo"):
        wait_for(lambda: explain(name).says("admission", "ok", "its pod typo-"), timeout=120)
    for kind in ("Deployment", "Job"):
        api.delete(kind, "typo", namespace)


def test_a_bitstream_is_missing_or_corrupt(cluster, api, namespace, start, stuck, member):
    cards.store_bitstream(cluster.store, MATRIX).write_bytes(b"not a bitstream\n" * 20)
    api.create(function_mapping("missing", NLB0), namespace)
    api.create(function_mapping("corrupt", MATRIX), namespace)
    start("missing")
    start("corrupt")

    for options in ({}, {"kubeconfig": member}):
        stuck("missing", "bitstream", NODE, f"{NLB0}.gbs", "is missing", "install FILE", **options)
        stuck("corrupt", "bitstream", NODE, f"{MATRIX}.gbs", "install --force", **options)


@pytest.fixture
def server(cluster, api):
    """One that the agent can download from."""
    addresses = api.get("Node", NODE)["status"]["addresses"]
    node_ip = next(each["address"] for each in addresses if each["type"] == "InternalIP")
    with cluster.network():
        files = FileServer(listen=node_ip)
    with files:
        yield files
    api.delete("Bitstream", None)


def test_a_download_fails(api, namespace, server, start, stuck, member, report):
    build = Build(INTERFACE)
    api.create(function_mapping("absent", build.afu_id), namespace)
    # Its name has a word of another failure.
    declaration = Declaration(api, build, f"{server.origin}/absent", "ecdsa-signature")
    start("absent")
    stuck("absent", "bitstream", "404", "correct the Bitstream's url")
    stuck("absent", "bitstream", "404", "describe bitstreams", kubeconfig=member)
    wait_for(lambda: report("check").fails_at("bitstreams", f"ecdsa-signature on {NODE}", "404"))

    declaration.change(url=server.serve("/present", whole(build.data)))
    wait_running(api, namespace, "absent")
    assert report("check").ok


def test_the_advice_on_a_delivered_file_that_is_bad_works(
        cluster, api, namespace, server, start, stuck):
    bad = Build(INTERFACE)
    good = bad.rebuilt()
    api.create(function_mapping("built", bad.afu_id), namespace)
    with failing_cards(cluster, namespace, "built", cards.CRC):
        # A blank card tries it before any pod does.
        cards.find_cards(cluster.cards)[0].port.reset()
        declaration = Declaration(api, bad, server.serve("/bad", whole(bad.data)))
        advice = f"url and sha256 into Bitstream {declaration.name}"
        declaration.wait("Rejected", "CRC")
        start("built")
        stuck("built", "bitstream", "has made a card fail", advice)

        for card in cards.find_cards(cluster.cards):
            card.stop_failing()
        declaration.change(url=server.serve("/good", whole(good.data)), sha256=good.sha256)
        wait_running(api, namespace, "built")


def test_cards_are_busy_or_unhealthy_and_mappings_change(
        cluster, api, namespace, start, explain, stuck, member, kubefpga):
    def devices():
        with cluster.network():
            return json.loads(
                kubefpga("devices", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)

    workloads.map_functions(api, namespace, ["nlb3"])
    start("hog", "nlb3", CARD_COUNT - 1)
    wait_running(api, namespace, "hog")
    running = explain("hog")
    assert running.ok and len(set(running.steps("ok"))) == 6
    running.says("devices", "ok", "(emulated)")

    start("late", "nlb3", 2)
    stuck("late", "devices", "more than 1 free", f"busy with {namespace}/hog")
    stuck("late", "devices", "Insufficient fpga.intel.com/", "the cards are busy",
          kubeconfig=member)
    explain("late", kubeconfig=member).says("devices", "unknown", "FpgaDevices (forbidden)")

    held = [row for row in devices() if "holder" in row]
    assert [(row["function"], row["holder"]["pod"], row["emulated"]) for row in held] == [
        ("nlb3", "hog", True)] * (CARD_COUNT - 1)
    idle, = (card.port for card in cards.find_cards(cluster.cards)
             if card.port.id not in [row["id"] for row in held])
    idle.die()
    try:
        start("all", "nlb3", CARD_COUNT)
        stuck("all", "devices", "unhealthy", idle.id.replace(":", "-"), "power-cycle")
        wait_for(lambda: api.get("AcceleratorFunction", "nlb3", namespace)["status"]["devices"]
                 == CARD_COUNT - 1)
    finally:
        idle.reset()
    api.delete("Pod", "all", namespace)

    api.patch("AcceleratorFunction", "nlb3", {"spec": {"afuId": NLB0}}, namespace)
    stuck("late", "mapping", "edited since", f"AFU {NLB3}), and is now", NLB0, "restore")
    api.delete("AcceleratorFunction", "nlb3", namespace)
    stuck("late", "mapping", "AcceleratorFunction nlb3", "deleted since")
    assert explain("hog").ok and explain("hog").says("mapping", "warning", "deleted since")

    # What explain has foretold comes true.
    api.delete("Pod", "hog", namespace, gracePeriodSeconds=1)
    wait_for(lambda: any("refusal" in device["spec"] for device in api.list("FpgaDevice")))
    stuck("late", "mapping", "deleted since", kubeconfig=member)


def test_a_load_fails(cluster, api, namespace, start, stuck, member):
    afu_id = "10ad" * 8
    cards.store_bitstream(cluster.store, afu_id)
    api.create(function_mapping("doomed", afu_id), namespace)
    with failing_cards(cluster, namespace, "doomed", cards.PROTOCOL):
        start("doomed")
        stuck("doomed", "load", "the card reported", "another card")
        stuck("doomed", "load", "the card reported", "another card", kubeconfig=member)


def test_the_advice_on_a_reserved_card_works(
        cluster, api, namespace, start, explain, stuck, member, kubefpga):
    def release(*devices):
        with cluster.network():
            return kubefpga("release", *devices, "--kubeconfig", cluster.kubeconfig)

    fleet, other = cards.find_cards(cluster.cards), cluster.create_namespace()
    for name in (namespace, other):
        workloads.map_functions(api, name, ["nlb3"])
    for card in fleet:
        card.add_memory(clearable=False)
    try:
        api.create(workloads.pod(container("main", {"nlb3": CARD_COUNT}), name="first"), other)
        wait_for(lambda: api.get("Pod", "first", other)["status"]["phase"] == "Succeeded")
        wait_for(lambda: not any("holder" in each["status"] for each in api.list("FpgaDevice")))
        wait_for(lambda: any(label.startswith(f"{other}.room.")
                             for label in api.get("Node", NODE)["metadata"]["labels"]))
        start("nlb3")
        stuck("nlb3", "devices", f"(for {other})", "fpga release", "agent.shareCardMemory")
        stuck("nlb3", "nodes", "fpga release", "agent.shareCardMemory", kubeconfig=member)

        release(re.search(r"fpga release (\S+)`", str(explain("nlb3")))[1])
        wait_running(api, namespace, "nlb3")
    finally:
        cluster.delete_namespace(other)
        api.delete("Pod", None, namespace, gracePeriodSeconds=1)
        wait_for(lambda: release("--node", NODE))
        for card in fleet:
            shutil.rmtree(card.fme / "dfl_dev.0")


@contextlib.contextmanager
def patched(api, kind, name, patch, undo, namespace=SYSTEM_NAMESPACE):
    api.patch(kind, name, patch, namespace)
    try:
        yield
    finally:
        api.patch(kind, name, undo, namespace)


def test_the_controller_is_down(api, namespace, start, stuck, report):
    workloads.map_functions(api, namespace, ["nlb3"])
    with patched(api, "Deployment", "kubefpga-controller",
                 {"spec": {"replicas": 0}}, {"spec": {"replicas": 1}}):
        wait_for(lambda: not api.list("Pod", SYSTEM_NAMESPACE,
                                      labelSelector="app.kubernetes.io/component=controller"))
        start("nlb3")
        wait_for(lambda: any(device["status"].get("claim", {}).get("pod") == "nlb3"
                             for device in api.list("FpgaDevice")))
        stuck("nlb3", "grant", "the controller is not running", SYSTEM_NAMESPACE)
        report("check").fails_at("controller", "0 of 0 replicas")
    wait_running(api, namespace, "nlb3")


def test_the_agent_is_down_since_pod_security_blocks_it(
        cluster, api, namespace, start, stuck, report):
    def level(name):
        return {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": name}}}

    workloads.map_functions(api, namespace, ["nlb3"])
    with patched(api, "Namespace", SYSTEM_NAMESPACE, level("restricted"), level("privileged")):
        report("check").says("agents", "warning", "will block any new pod")
        api.delete("Pod", cluster.pods("agent")[0]["metadata"]["name"], SYSTEM_NAMESPACE)
        wait_for(lambda: report("check").fails_at(
            "agents", "Pod Security blocks", f"namespace {SYSTEM_NAMESPACE} pod-security"))
        wait_for(lambda: api.get("Node", NODE)["status"]["allocatable"][workloads.REGION] == "0")
        start("nlb3")
        stuck("nlb3", "nodes", f"the agent is not running on {NODE}", SYSTEM_NAMESPACE)

        # The hook's own pod passes the level.
        failed = cluster.helm("test", "kubefpga", "-n", SYSTEM_NAMESPACE, check=False)
        assert failed.returncode != 0
        assert "Pod Security blocks" in cluster.logs("kubefpga-check", SYSTEM_NAMESPACE)
        assert not api.find("RoleBinding", "kubefpga-check", SYSTEM_NAMESPACE)

    # A change to the DaemonSet spares the wait for its controller's next attempt.
    api.patch("DaemonSet", "kubefpga-agent", {"metadata": {"annotations": {"retry": namespace}}},
              SYSTEM_NAMESPACE)
    wait_running(api, namespace, "nlb3")
