"""`devices`, and running as a plugin of kubectl."""

import json
import os

import pytest
import yaml

from support import workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.operating import (
    add_device, add_node, condition, daemon_pod, give_device, labels_of, lose_node, set_container,
    workload)
from support.paths import BINARY
from support.workloads import container, function_mapping


def test_devices(api, namespace, run):
    api.create(function_mapping("a-preloaded", NLB3, "af"), namespace)
    api.create(function_mapping("nlb3", NLB3), namespace)
    add_device(api, "b", 1, afuId=NLB0, healthy=False,
               conditions=[condition("Healthy", False, message="too\x1b[31m hot")])
    add_device(api, "a", 2, driver="emulated")
    add_device(api, "a", 1, afuId=NLB3, programCount=7, temperatureCelsius=61, powerWatts=30,
               holder={"namespace": namespace, "pod": "trainer", "uid": "u"},
               conditions=[condition("Prepared", True)])

    assert [line.split() for line in run("devices").stdout.splitlines()] == [
        "NODE DEVICE MODE FUNCTION HOLDER HEALTH TEMP LOADS".split(),
        f"a 0000:01:00.0-0 region nlb3 {namespace}/trainer Healthy 61C 7".split(),
        "a 0000:02:00.0-0 (emulated) region <none> <none> Healthy <none> 0".split(),
        f"b 0000:01:00.0-0 region {NLB0} <none> Unhealthy <none> 0".split()]
    wide = run("devices", "-A", "-owide").stdout
    assert INTERFACE in wide and "30W" in wide and "too [31m hot" in wide and "\x1b" not in wide

    rows = json.loads(run("devices", "-o", "json").stdout)
    assert rows == yaml.safe_load(run("devices", "-o=yaml").stdout)
    assert [(row.get("function"), row["emulated"], row["healthy"]) for row in rows] == [
        ("nlb3", False, True), (None, True, True), (None, False, False)]
    assert json.loads(run("devices", "--node", "b", "-o", "json").stdout) == rows[2:]
    assert "nlb3" not in run("devices", "-n", "default").stdout


def test_devices_shows_what_a_waiting_pod_will_get(api, namespace, run, placed):
    workloads.map_functions(api, namespace, ["nlb0"])
    give_device(api, placed("loading"), 1, afuId=NLB0)
    give_device(api, placed("no-file"), 2, afuId=NLB3,
                conditions=[condition("Prepared", False, "BitstreamMissing", "no such file")])
    add_device(api, "n", 3, afuId=NLB0, holder={"namespace": namespace, "pod": "pulling"})
    # As after a restart of the agent, which leaves no Prepared condition.
    give_device(api, placed("running"), 4, afuId=NLB3)

    table = run("devices").stdout
    assert "nlb0" not in table and table.count("nlb3 (waiting)") == 2 and "<waiting>" in table
    assert [(row.get("function"), row["waiting"], row["afuId"], row.get("reason"))
            for row in json.loads(run("devices", "-o", "json").stdout)] == [
        ("nlb3", True, NLB0, None), ("nlb3", True, NLB3, "no such file"),
        (None, True, NLB0, None), ("nlb3", False, NLB3, None)]


def test_a_card_whose_agent_is_down_is_not_vouched_for(api, namespace, run, report, placed):
    pod = placed("p")
    give_device(api, pod, 1, afuId=NLB3)
    set_container(api, pod, "Running", running={})
    api.create(workload("DaemonSet", "agent", labels=labels_of("agent")), namespace)
    agent = daemon_pod(api, namespace, "agent", "agent", running={})
    assert "Healthy" in run("devices").stdout
    assert "nodes" not in report("explain", "p").steps("warning")

    set_container(api, agent, waiting={"reason": "CrashLoopBackOff"})
    assert "AgentDown" in run("devices").stdout
    row, = json.loads(run("devices", "-o", "json").stdout)
    assert row["agentDown"] and not row["offered"]
    report("explain", "p").says("nodes", "warning", "the agent is not running on n")


def test_a_card_on_a_dead_node_is_not_healthy(api, namespace, run, report, member):
    def health(result):
        return [line.split()[5] for line in result.stdout.splitlines()[1:]]

    for name in ("alive", "dead"):
        add_node(api, name)
        add_device(api, name, 1)
    lose_node(api, "dead")

    assert health(run("devices")) == ["Healthy", "NodeDown"]
    assert health(run("devices", "--node", "dead")) == ["NodeDown"]
    assert [(row["healthy"], row["offered"], row["nodeDown"], row.get("reason"))
            for row in json.loads(run("devices", "-o", "json").stdout)] == [
        (True, True, False, None), (False, False, True, "its node is not ready")]
    report("check").says("devices", "warning", "nodes that are not ready: dead\n")

    without_nodes = member(devices=True)
    unsure = run("devices", "--kubeconfig", without_nodes)
    assert health(unsure) == ["Healthy"] * 2 and "cannot read Nodes (forbidden)" in unsure.stderr
    checked = report("check", kubeconfig=without_nodes)
    checked.says("devices", "warning", "cannot read whether their nodes are ready (forbidden)")
    assert "devices" not in checked.steps("unknown")


def test_no_devices(namespace, run):
    result = run("devices", "-n", namespace)
    assert result.stdout == "" and "No FPGA devices found" in result.stderr
    assert json.loads(run("devices", "-o", "json").stdout) == []


def test_kubectl_runs_it_as_a_plugin(control_plane, api, namespace, tmp_path):
    (tmp_path / "kubectl-fpga").symlink_to(BINARY)
    api.create(workloads.pod(container("main", {}), name="plain"), namespace)
    context = yaml.safe_load(control_plane.kubeconfig.read_text())["current-context"]

    def fpga(*args):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
            return control_plane.kubectl("fpga", *args, check=False)

    for args in (["explain", "plain", "-n", namespace], ["explain", "-A", "pod/plain"],
                 ["--context", context, "-n", namespace, "explain", "po", "plain", "-o", "wide"]):
        assert "no container asks for" in fpga(*args).stdout
    assert "  kubectl fpga explain [flags]" in fpga("explain", "--help").stdout
    assert fpga("explain").stderr.startswith("kubectl fpga explain: ")
    assert fpga("devices", "--context=none").stderr.startswith("kubectl fpga: ")
