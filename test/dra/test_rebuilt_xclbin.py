"""Each build of an xclbin has a new UUID, which only its Bitstream has to hear of."""

from support import binary
from support.alveos import add_alveo
from support.claiming import asking
from support.delivery import Build
from support.operating import Report
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.waiting import wait_for

OLD_SHELL = "000000005d1211e8"
BITSTREAM = f"vadd-{OLD_SHELL}"
SCRIPT = f"{PRINT_FUNCTIONS} /run/kubefpga/devices/*/function; {KEEP_RUNNING}"


def test_a_function_its_pool_and_its_pods_follow_a_bitstream(cluster, rig, team, server, tmp_path):
    first, bad, second = (Build(OLD_SHELL, format="xclbin") for _ in range(3))

    def ship(build, outcome):
        (tmp_path / "vadd.xclbin").write_bytes(build.data)
        cluster.kubectl("apply", "-n", team, "-f", "-", stdin=binary.run(
            "bitstream", "manifest", tmp_path / "vadd.xclbin",
            "--url", server.serve(f"/{build.sha256}", build.data)).stdout)

        def ended():
            status = rig.api.get("Bitstream", BITSTREAM).get("status", {})
            assert {"sha256": build.sha256, "state": outcome}.items() <= status.get(
                "rollout", {}).items(), status
            return True

        wait_for(ended, f"the build to be {outcome}")

    def wait_pool(reason):
        wait_for(lambda: reason in condition(rig.api.get("FpgaPool", "vadd"), "Ready").values())
        return [card.port for card in rig.cards if "pool" in rig.device(card.port)["spec"]]

    def start_pod(build):
        pod = rig.run(team, asking("main", {"vadd": 1}, script=SCRIPT)).wait_phase("Running")
        assert wait_for(lambda: pod.output()[1:] and pod.output()) == [build.afu_id] * 2
        return pod

    rig.cards += [add_alveo(rig.root, OLD_SHELL) for _ in range(5)]
    rig.agent_flags += ["--pool-idle-time", "0s"]
    rig.start(0)
    rig.api.create({"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaPool",
                    "metadata": {"name": "vadd"}, "spec": {"bitstream": BITSTREAM, "replicas": 2}})
    assert wait_pool("BitstreamMissing") == []
    ship(first, "Proven")
    members = wait_pool("Filled")
    steady = start_pod(first)

    # Two blank cards try it. The earlier build stays in service, on the cards that hold it.
    ship(bad.damaged(), "Rejected")
    warm = [card.port for card in rig.cards if card.port.afu_id == first.afu_id]
    pod = start_pod(first)
    assert rig.held_port(pod) in warm and wait_pool("Filled") == members
    report = Report(cluster.kubeconfig, "explain", "pod", pod.name, "-n", team)
    report.says("bitstream", "warning", "earlier build", first.sha256)

    # A restarted agent goes on watching a pod whose build has not the granted ID.
    port = rig.held_port(pod)
    rig.agent.stop()
    rig.start_agent().wait_ready()
    rig.wait_surveys()
    port.reset()
    assert first.afu_id in rig.wait_condition(port, "Intact", "WrongFunction")["message"]
    pod.remove()

    ship(second, "Proven")
    # The pool may have replaced the member that failed.
    wait_for(lambda: {port.afu_id for port in wait_pool("Filled")} == {first.afu_id, second.afu_id},
             "the idle member to get the new build")
    members = wait_pool("Filled")
    assert rig.held_port(steady) in members and rig.held_port(steady).afu_id == first.afu_id
    start_pod(second).remove()

    # Back, with no download.
    server.requests.clear()
    ship(first, "Proven")
    assert wait_pool("Filled") == members
    start_pod(first)
    assert server.requests == [] and steady.container_status()["restartCount"] == 0
    for kind, namespace in ("FpgaFunction", team), ("FpgaPool", None):
        assert rig.api.get(kind, "vadd", namespace)["metadata"]["generation"] == 1
