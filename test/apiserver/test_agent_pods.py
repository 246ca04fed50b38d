"""What the agent keeps of its node's pods, which any team can write."""

from support import cards, workloads
from support.binary import Daemon
from support.cards import NLB0

MIB = 1 << 20
NODE = "with-huge-pods"


def test_the_agent_keeps_only_what_it_uses_of_a_pod(control_plane, api, namespace, tmp_path):
    cards.add_card(tmp_path)
    no_quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=0"}  # or ASan keeps what is freed
    terms = {"nodeSelectorTerms": [{}] * 200_000}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    container = workloads.admitted_container("main", NLB0)
    sockets = {"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}

    with Daemon("agent", "--kubeconfig", control_plane.kubeconfig, "--node-name", NODE,
                "--root", tmp_path, "--store", tmp_path, "--state-dir", tmp_path,
                "--device-plugin-dir", tmp_path, "--pod-resources-dir", tmp_path,
                env=no_quarantine) as agent:
        agent.wait_log("found port")
        before = agent.peak_memory()
        for _ in range(3):
            api.create(workloads.pod(container, nodeName=NODE, affinity=affinity), namespace)
        # The last is one that the agent reacts to, which shows that it has read them.
        api.create(workloads.pod(container, nodeName=NODE, affinity=affinity, volumes=[sockets],
                                 labels={"app": "intel-fpga-plugin"}), namespace)
        agent.wait_log("withholding port")
        assert agent.peak_memory() - before < 32 * MIB
    api.delete("Pod", None, namespace, gracePeriodSeconds=0)
    api.delete("FpgaDevice", None)
