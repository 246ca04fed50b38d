"""What the soak does to the cluster, and what it reads of the daemons' processes."""

import collections
import signal
import time
from pathlib import Path

from support.cluster import SYSTEM_NAMESPACE

COMPONENTS = ("agent", "controller", "webhook")
# The longer ones outlast the controller's Lease, and some the node's grace period.
CUT_SECONDS = (2, 5, 10, 20, 30)

Footprint = collections.namedtuple("Footprint", "pid kib peak_kib threads descriptors")


def find_daemon(cluster, node, component):
    """Its pod and its PID on the node; or two Nones while it does not run."""
    tasks = node.run_dir / "containerd/io.containerd.runtime.v2.task/k8s.io"
    for pod in cluster.pods(component):
        for status in pod["status"].get("containerStatuses", []):
            try:
                container = status["containerID"].rpartition("/")[2]
                return pod, int((tasks / container / "init.pid").read_text())
            except (KeyError, FileNotFoundError):
                continue
    return None, None


def footprint(node, pid):
    process = Path(node.run_dir.parent, "proc", str(pid))
    status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
    kib, peak_kib, threads = (int(status[key].split()[0]) for key in ("VmRSS", "VmHWM", "Threads"))
    return Footprint(pid, kib, peak_kib, threads, len(list((process / "fd").iterdir())))


class Faults:
    """The first node has the control plane, so its link is never cut."""

    def __init__(self, cluster, nodes, chance):
        self.cluster = cluster
        self.nodes = nodes
        self.chance = chance
        self.counts = collections.Counter()
        self._mend_at = {}

    def strike(self, spare_first):
        """`spare_first` leaves our daemons on the first node alive."""
        kind = self.chance.choice([*COMPONENTS, "kubelet", "link"])
        if kind == "link":
            done = self._cut(self.chance.choice(self.nodes[1:]))
        elif kind == "kubelet":
            self.chance.choice(self.nodes).signal_daemon("kubelet", signal.SIGKILL, check=False)
            done = True
        else:
            places = self.nodes if kind == "agent" else self.nodes[:2]
            done = self.kill(self.chance.choice(places[spare_first:]), kind)
        self.counts[kind] += done

    def kill(self, node, component):
        pod, pid = find_daemon(self.cluster, node, component)
        if not pod:
            return False
        node.run("kill", "-KILL", str(pid), check=False)
        # Kubelet would put off each further restart for longer, up to five minutes.
        self.cluster.api.delete("Pod", pod["metadata"]["name"], SYSTEM_NAMESPACE)
        return True

    def _cut(self, node):
        if node in self._mend_at:
            return False
        node.cut()
        self._mend_at[node] = time.monotonic() + self.chance.choice(CUT_SECONDS)
        return True

    def mend_due_links(self):
        """Returns whether all are whole."""
        for node, due in list(self._mend_at.items()):
            if time.monotonic() >= due:
                node.mend()
                del self._mend_at[node]
        return not self._mend_at
