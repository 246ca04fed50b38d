"""A real node whose agent and controller are plain processes, which tests can kill at will."""

import contextlib
import signal
from datetime import datetime

from support import binary, cards, workloads
from support.binary import Daemon
from support.cluster import running_cluster
from support.control_plane import CRDS
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, Rig
from support.waiting import wait_for


class NodeRig(Rig):
    """No webhook runs, so pods are written as it would have left them."""

    def __init__(self, cluster, folder, machine=None):
        self.machine = machine or cluster
        super().__init__(cluster.api, self.machine.name, folder / "cards", folder / "store")
        self.cluster = cluster
        self.state = folder / "state"
        self.kubelet_dir = self.machine.dir / "node-var/lib/kubelet"
        self.cdi_dir = self.machine.run_dir / "cdi"
        self.agent = None
        self.controller = None
        self.agent_flags = []
        self.agent_env = None

    def add_cards(self, count=1, **options):
        added = [cards.add_card(self.root, **options) for _ in range(count)]
        self.cards += added
        return added

    def start_agent(self):
        self.agent = Daemon(
            "agent", "--kubeconfig", self.cluster.kubeconfig, "--node-name", self.node,
            "--mode", "region", "--root", self.root, "--store", self.store,
            "--state-dir", self.state, "--device-plugin-dir", self.kubelet_dir / "device-plugins",
            "--pod-resources-dir", self.kubelet_dir / "pod-resources",
            "--plugin-registry-dir", self.kubelet_dir / "plugins_registry",
            "--cdi-dir", self.cdi_dir,
            "--runtime-socket", self.machine.run_dir / "containerd/containerd.sock",
            *self.agent_flags, env=self.agent_env)
        return self.agent

    def start_controller(self, *flags):
        self.controller = Daemon("controller", "--kubeconfig", self.cluster.kubeconfig, *flags)
        return self.controller

    def start(self, card_count=1, **options):
        """Returns the cards, once the scheduler may count on them."""
        added = self.add_cards(card_count, **options)
        self.fill_store()
        self.start_controller()
        self.start_agent().wait_ready()
        self.wait_offering(sum(len(card.ports) for card in self.cards))
        return added

    def wait_offering(self, count):
        self.wait_allocatable(count)

    def run_once(self, namespace, *afu_ids, **fields):
        """A pod that prints its functions and ends."""
        container = self.container("main", *afu_ids, script=PRINT_FUNCTIONS)
        return self.run(namespace, container, **fields)

    def run_lasting(self, namespace, *afu_ids, **fields):
        """A pod that prints its functions and stays."""
        script = f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}"
        container = self.container("main", *afu_ids, script=script)
        return self.run(namespace, container, **fields)

    def by_hand(self, verb, device, *args, status=0):
        """Runs `program` or `reset` beside the agent."""
        return binary.run(verb, "--root", self.root, "--state-dir", self.state, "--device", device,
                          *args, status=status)

    def wait_saved_as_free(self):
        wait_for(lambda: '"held"' not in (self.state / "state.json").read_text())

    def restart_kubelet(self):
        """Returns how many seconds after kubelet's new socket the agent had registered."""
        def socket_made():
            with contextlib.suppress(FileNotFoundError):
                return (self.kubelet_dir / "device-plugins/kubelet.sock").stat().st_mtime

        def lags():
            records = self.agent.logs("registered with kubelet", resource=workloads.REGION)
            times = (datetime.fromisoformat(record["time"]).timestamp() for record in records)
            return [time - made for time in times if time > made]

        old = socket_made()
        self.cluster.signal_daemon("kubelet", signal.SIGKILL)
        made = wait_for(lambda: socket_made() != old and socket_made())
        return wait_for(lags, "the agent to register again")[0]

    def wait_surveys(self):
        """Returns once the agent has looked at its cards and at kubelet twice more."""
        for _ in range(2):
            before = self.agent.metric("kubefpga_surveys_total")
            wait_for(lambda: self.agent.metric("kubefpga_surveys_total") > before)

    def close(self):
        try:
            self.remove_teams()
        finally:
            for daemon in filter(None, [self.agent, self.controller]):
                daemon.stop()
        self.api.delete("FpgaDevice", None)
        self.set_mode(None)
        self.wait_allocatable(0)


@contextlib.contextmanager
def running_node():
    """A rig on a cluster of its own, for benchmarks."""
    with running_cluster(fresh=True) as cluster, cluster.network():
        cluster.api.apply_crds(*CRDS)
        with contextlib.closing(NodeRig(cluster, cluster.dir / "rig")) as rig:
            yield rig
