"""FpgaFunctions get the very builds that they name, and those roll out as in every mode."""

from support.cards import INTERFACE
from support.claiming import asking, fpga_function
from support.delivery import Build, Declaration
from support.operating import Report, workload
from support.rig import KEEP_RUNNING, Pod
from support.waiting import wait_for

COMPRESS = "c0de" * 8
PRINT_DIGEST = f"sha256sum <$KUBEFPGA_BITSTREAM; {KEEP_RUNNING}"


def declare_function(rig, team, server, name, build):
    declaration = Declaration(rig.api, build, server.serve(f"/{build.sha256}", build.data), name)
    rig.api.create(fpga_function(name, name), team)
    return declaration


def user_of(function):
    return asking("main", {function: 1}, script=PRINT_DIGEST)


def build_of(rig, pod):
    """By the card's own log, and by the file that the container is shown."""
    port = rig.held_port(pod.wait_phase("Running"))
    card = next(card for card in rig.cards if card.port is port)
    return card.loads[-1]["build"], wait_for(pod.output)[0]


def test_two_versions_serve_side_by_side_and_rollout_undo_brings_back_the_old_logic(
        cluster, rig, team, server):
    v1, v2 = (Build(INTERFACE, COMPRESS, build=number) for number in (1, 2))
    declarations = [declare_function(rig, team, server, "compress-v1", v1),
                    declare_function(rig, team, server, "compress-v2", v2)]
    rig.start(2)
    for declaration in declarations:
        declaration.wait()

    pods = [rig.run(team, user_of(name)) for name in ("compress-v2", "compress-v1")]

    assert [build_of(rig, pod) for pod in pods] == [("2", v2.sha256), ("1", v1.sha256)]
    report = Report(cluster.kubeconfig, "explain", "pod", pods[0].name, "-n", team)
    report.says("bitstream", "ok", "device", f"Bitstream compress-v2, sha256 {v2.sha256}")
    assert "bitstream" not in report.steps("warning")
    for pod in pods:
        pod.remove()

    def deployed():
        cluster.kubectl("rollout", "status", "deployment/app", "-n", team, "--timeout=60s")
        (pod,) = (each for each in rig.api.list("Pod", team)
                  if "deletionTimestamp" not in each["metadata"])
        return build_of(rig, Pod(rig.api, pod))

    rig.api.create(workload("Deployment", "app", user_of("compress-v1")), team)
    assert deployed() == ("1", v1.sha256)
    template = {"spec": {"containers": [user_of("compress-v2")]}}
    rig.api.patch("Deployment", "app", {"spec": {"template": template}}, team)
    assert deployed() == ("2", v2.sha256)
    cluster.kubectl("rollout", "undo", "deployment/app", "-n", team)
    assert deployed() == ("1", v1.sha256)
    rig.api.delete("Deployment", "app", team, propagationPolicy="Foreground")


def test_claims_keep_getting_the_good_build_and_a_running_pod_keeps_its_file(rig, team, server):
    good, bad, better = (Build(INTERFACE, COMPRESS, build=number) for number in (1, 2, 3))
    declaration = declare_function(rig, team, server, "compress", good)
    rig.start(2)
    declaration.wait()
    steady = rig.run(team, user_of("compress"))
    assert build_of(rig, steady) == ("1", good.sha256)

    declaration.redeclare(server, bad.damaged())
    pod = rig.run(team, user_of("compress"))

    assert build_of(rig, pod) == ("1", good.sha256)
    assert good.sha256[:12] in wait_for(lambda: pod.events("EarlierBuild"))[0]
    pod.remove()
    declaration.wait("Rejected", "CRC")
    declaration.redeclare(server, better)
    declaration.wait()
    assert build_of(rig, rig.run(team, user_of("compress"))) == ("3", better.sha256)
    assert [load["result"] for card in rig.cards for load in card.loads].count("EIO") == 1

    declaration.delete()
    wait_for(lambda: not better.path_in(rig.store).exists())
    assert (rig.store / good.kept_name).read_bytes() == good.data
