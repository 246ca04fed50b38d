"""Alveo cards beside Intel's, and the move from AMD's device plugin."""

import contextlib
import re
import subprocess

from support import alveos, binary, operating, workloads
from support.alveos import VADD
from support.api import load_yaml
from support.cards import INTERFACE, OTHER_INTERFACE
from support.claiming import asking, device_name, fpga_function, quota_key
from support.commands import make
from support.delivery import Build, Declaration
from support.paths import REPO
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, condition
from support.shells import U55C, U55C_MAPPING, U55C_SHELL
from support.waiting import wait_for

PRINT_NODES = "find /dev -type c | grep -E 'dri|xfpga|mgmt|dfl|vfio' | sort"


def add_alveo(rig, **options):
    rig.cards.append(alveos.add_alveo(rig.root, **options))
    return rig.cards[-1]


def declare(rig, server, build):
    declared = Declaration(rig.api, build, server.serve(f"/{build.sha256}", build.data))
    declared.wait_proven()
    return declared.name


def test_one_function_runs_on_the_alveo_while_it_is_free_and_else_on_intels_card(rig, team, server):
    alveo = add_alveo(rig, index=8, shell="xilinx_u200_qdma_201920_1")
    (intel,) = rig.start()
    xclbin, gbs = Build(alveos.U55C, format="xclbin"), Build(INTERFACE)
    rig.api.create(fpga_function("compress", *(declare(rig, server, each)
                                               for each in (xclbin, gbs))), team)
    # The trials have left the function on both, so neither is preferred for needing no load.
    wait_for(lambda: all(each["afuId"] for each in rig.sliced().values()))
    script = (f"echo $KUBEFPGA_VENDOR; {PRINT_FUNCTIONS}; sha256sum <$KUBEFPGA_BITSTREAM; "
              f"touch $KUBEFPGA_BITSTREAM 2>&1 | grep -o Read-only; {PRINT_NODES}; echo end; "
              f"{KEEP_RUNNING}")

    def start():
        pod = rig.run(team, asking("main", {"compress": 1}, script=script)).wait_phase("Running")
        return pod, wait_for(lambda: "end" in pod.output() and pod.output()[:-1])

    instance = int(alveo.pci_address[5:7], 16) * 256 + int(alveo.pci_address[-1])
    first, printed = start()
    assert printed == ["amd", xclbin.afu_id, xclbin.sha256, "-", "Read-only",
                       f"/dev/dri/{alveo.port.name}", f"/dev/xfpga/dma.qdma.u{instance}.0"]
    _, printed = start()
    assert printed == ["intel", gbs.afu_id, gbs.sha256, "-", "Read-only",
                       f"/dev/{intel.port.name}"]

    assert re.search(f"{rig.device_name(alveo.port)} .*{xclbin.afu_id} .*{first.name} ",
                     rig.cluster.kubectl("get", "fpgadevices").stdout)
    assert re.search(f"{alveo.port.id} .* dra +compress +{team}/{first.name} +Healthy +\\d+C",
                     binary.run("devices", "--kubeconfig", rig.cluster.kubeconfig).stdout)
    for gauge in "healthy", "held", "temperature_celsius", "power_watts":
        assert rig.agent.metric(f"kubefpga_device_{gauge}", device=alveo.port.id) > 0


def test_the_example_of_each_family_opens_nodes_that_are_its_users(rig, team, server):
    alveo = add_alveo(rig, index=8)
    (ofs,) = rig.add_cards(index=1, ofs="true", interface_id=OTHER_INTERFACE)
    (pac,) = rig.start(index=2)
    rig.api.create(fpga_function("compress", declare(rig, server, Build(INTERFACE))), team)

    def start(family, namespace):
        (pod,) = load_yaml(REPO / f"docs/examples/{family}-pod.yaml")
        (container,) = pod["spec"].pop("containers")
        # This node has none; that of test/driver has.
        container["resources"]["limits"].pop("hugepages-2Mi", None)
        container["command"][-1] += f"\necho; {PRINT_NODES} | xargs stat -c %u:%g | uniq"
        return rig.run(namespace, container, **pod["spec"])

    def restricted_team(build):
        namespace = rig.make_team([])
        rig.api.patch("Namespace", namespace, {"metadata": {"labels": {
            "pod-security.kubernetes.io/enforce": "restricted"}}})
        rig.api.create(fpga_function("compress", declare(rig, server, build)), namespace)
        return namespace

    pods = [start("pac", team), start("ofs", restricted_team(Build(OTHER_INTERFACE))),
            start("alveo", restricted_team(Build(alveos.U55C, format="xclbin")))]
    assert [sorted(set(pod.result()) - {"opened"}) for pod in pods] == [
        [f"/dev/{pac.port.name}", "0:0"],
        [f"/dev/{ofs.port.name}", *(f"/dev/vfio/{group}" for group in ofs.groups), "/dev/vfio/vfio",
         "1000:1000"],
        [f"/dev/dri/{alveo.port.name}", "1000:1000", "xclbin2"]]


def test_a_pod_for_amds_plugin_gets_a_whole_card_that_is_cleaned_after_it(rig, team, server):
    add_alveo(rig, index=8, interface_id="0" * 31 + "1", shell="xilinx_u250_gen3x16_xdma_shell_4_1")
    card = add_alveo(rig, index=9, afu_id=VADD)
    rig.start()
    assert rig.sliced()[device_name(card.port.id)]["shell"] == U55C_SHELL
    rig.api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one"},
                    "spec": {"hard": {quota_key(U55C_MAPPING): "1"}}}, team)
    script = f"echo $KUBEFPGA_VENDOR $KUBEFPGA_BITSTREAM; {PRINT_NODES}; {KEEP_RUNNING}"

    pod = rig.run(team, asking("main", {U55C: 1}, script=script)).wait_phase("Running")
    wait_for(lambda: pod.output() == ["amd", f"/dev/dri/{card.port.name}"])
    assert card.loads == [] and "function" not in rig.device(card.port)["spec"]
    assert operating.Report(rig.cluster.kubeconfig, "explain", "-n", team, pod.name).ok
    over = rig.run(team, asking("main", {U55C: 1}))
    wait_for(lambda: "exceeded quota" in "".join(over.events("FailedResourceClaimCreation")))
    over.remove()

    # It loads a file of its own, under the UUID of another team's function, and fills the memory.
    xclbin = Build(alveos.U55C, format="xclbin")
    card.port.reset(xclbin.afu_id)
    card.use_memory()
    rig.wait_status(card.port, afuId=xclbin.afu_id)
    assert condition(rig.device(card.port), "Intact").get("status") != "False"

    other = rig.make_team()
    name = Declaration(rig.api, xclbin, server.serve("/own", xclbin.data)).name
    rig.api.create(fpga_function("compress", name), other)
    waiting = rig.run(other, asking("main", {"compress": 1}, script=PRINT_FUNCTIONS))
    pod.remove()
    assert waiting.result() == [xclbin.afu_id]
    assert card.memory_is_clear and card.loads[-1]["afu"] == xclbin.afu_id

    card.use_memory()
    rig.run(team, asking("main", {U55C: 1})).result()
    assert card.memory_is_clear


@contextlib.contextmanager
def amds_plugin(rig, resource, card):
    """A stand-in that has its ID for the card, and a socket of its name."""
    make("build/dra/idle_plugin")
    folder = rig.kubelet_dir / "device-plugins"
    socket = folder / "my_u55c-fpga.sock"
    args = [REPO / "build/dra/idle_plugin", folder, resource, card.pci_address]
    with subprocess.Popen(args, stdin=subprocess.PIPE):
        rig.wait_allocatable(1, resource)
        socket.unlink(missing_ok=True)
        socket.hardlink_to(*folder.glob("idle-*.sock"))
        yield socket.name


def test_alveos_are_withheld_beside_amds_plugin_and_then_only_those_of_its_pods(rig, team):
    taken, spare = add_alveo(rig, index=8), add_alveo(rig, index=9)
    (intel,) = rig.start()
    with amds_plugin(rig, "amd.com/my_u55c", taken) as socket:
        assert socket in rig.wait_condition(spare.port, "Offered", "ForeignDevices")["message"]
        rig.wait_sliced(intel.port)
        operating.Report(rig.cluster.kubeconfig, "check").says("amd", "warning", rig.node)
        old = rig.run(team, asking("main", {"amd.com/my_u55c": 1}, script=KEEP_RUNNING))
        old.wait_phase("Running")
    rig.wait_sliced(intel.port, spare.port)
    assert old.name in rig.wait_condition(taken.port, "Offered", "ForeignDevices")["message"]
    old.remove()
    rig.wait_sliced(intel.port, spare.port, taken.port)

    # Its pod is enough, as while it starts.
    sockets = {"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}
    rig.run(team, workloads.container("main", {}, KEEP_RUNNING), labels={"name": "device-plugin"},
            volumes=[sockets])
    rig.wait_sliced(intel.port)
