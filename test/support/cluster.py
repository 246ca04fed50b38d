"""The cluster of hack/cluster/node.sh, driven from outside its namespaces."""

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from support.api import Api, ApiError
from support.commands import command
from support.paths import REPO
from support.waiting import wait_for

NODE = "node1"
NODE_IP = "10.244.0.1"
SYSTEM_NAMESPACE = "kubefpga-system"
# The only image for test pods. It is already on the node.
BUSYBOX = "localhost/busybox:test"
# As in hack/cluster/values.yaml.
INTERFACE_ID = "69528db6eb31577a8c3668f9faa081f6"
CARD_COUNT = 4

NODE_SCRIPT = REPO / "hack/cluster/node.sh"
CLONE_NEWNET = 0x40000000


def enter_network(handle):
    if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), f"cannot enter {handle.name}")


@contextlib.contextmanager
def running_cluster(fresh=False, env=None):
    """One node, without the chart. Unless `fresh`, one in $KUBEFPGA_CLUSTER is reused and kept.

    `env` is for node.sh.
    """
    if os.geteuid() != 0:
        pytest.skip("the cluster needs root")
    kept = not fresh and os.environ.get("KUBEFPGA_CLUSTER")
    cluster = Cluster(kept or tempfile.mkdtemp(prefix="kubefpga-cluster-", dir="/tmp"))
    try:
        cluster.up(env)
        yield cluster
    finally:
        if not kept:
            cluster.down()
            shutil.rmtree(cluster.dir)


class Node:
    """What the first node and the further ones have in common."""

    def __init__(self, name, folder):
        self.name = name
        self.dir = Path(folder).resolve()
        self.store = self.dir / "store"
        self.cards = self.dir / "cards"  # the agent's --root

    def is_up(self):
        return command(NODE_SCRIPT, "pid", self.dir, check=False).returncode == 0

    def up(self, env=None):
        """Starts it, unless it is up."""
        self._start("up", env)

    def _start(self, verb, env=None):
        if not self.is_up():
            command(NODE_SCRIPT, verb, self.dir, env=env)
        self._init_pid = int(command(NODE_SCRIPT, "pid", self.dir).stdout)

    def down(self):
        command(NODE_SCRIPT, "down", self.dir)

    @property
    def run_dir(self):
        """The node's own /run."""
        return Path(f"/proc/{self._init_pid}/root/run")

    def turn_cdi_on(self):
        """As an administrator does, after a start with ENABLE_CDI=false."""
        settings = self.dir / "containerd.toml"
        settings.write_text(settings.read_text().replace("enable_cdi = false", "enable_cdi = true"))
        self.signal_daemon("containerd")

    def reboot(self, env=None):
        """Its pods and /run go, and its cards keep what they hold. `env` is for node.sh."""
        command(NODE_SCRIPT, "reboot", self.dir, env=env)

    def run(self, *args, **options):
        """Runs a program on the node. Takes the options of command()."""
        return command(NODE_SCRIPT, "exec", self.dir, *args, **options)

    @contextlib.contextmanager
    def network(self):
        """Moves this thread, and the processes that it starts, to the node's network."""
        path = f"/proc/{self._init_pid}/ns/net"
        with open("/proc/thread-self/ns/net") as ours, open(path) as theirs:
            enter_network(theirs)
            try:
                yield
            finally:
                enter_network(ours)

    def connect(self, *args):
        """As socket.create_connection(), to a pod, a Service or the node."""
        with self.network():
            return socket.create_connection(*args)

    def signal_daemon(self, name, number=signal.SIGTERM, **options):
        """Signals kubelet, containerd or kube-scheduler. One that ends is started again."""
        pid = (self.dir / f"{name}.pid").read_text().strip()
        self.run("kill", f"-{int(number)}", pid, **options)


class FurtherNode(Node):
    """It sees its `store` and `cards` at the paths of the first node's. down() is a power cut."""

    def cut(self):
        command(NODE_SCRIPT, "cut", self.dir)

    def mend(self):
        command(NODE_SCRIPT, "mend", self.dir)

    def power_on(self, env=None):
        """As up(), with the disk that it had."""
        self._start("power-on", env)


class Cluster(Node):
    """Is also its first node. Files under `dir` have the same path there, in the agent and here."""

    def __init__(self, folder):
        super().__init__(NODE, folder)
        self.kubeconfig = self.dir / "cp/kubeconfig"

    def up(self, env=None):
        super().up(env)
        self.api = Api(self.kubeconfig, connect=self.connect)

    def add_node(self, name):
        """Starts one of node2 to node9, unless it is up. deploy() then gives it our image."""
        node = FurtherNode(name, self.dir / name)
        node.up()
        return node

    def deploy(self, *helm_flags):
        """Installs or upgrades the chart, and waits. With no flags, restores the usual values."""
        try:
            return command(REPO / "hack/cluster/deploy.sh", self.dir, *helm_flags, timeout=400)
        except AssertionError:
            print(self.describe())
            raise

    def kubectl(self, *args, **options):
        return self.run("kubectl", *args, **options)

    def helm(self, *args, **options):
        return self.run("helm", *args, **options)

    def stop_apiserver(self):
        self.run(REPO / "hack/cluster/control-plane.sh", "stop-apiserver", self.dir / "cp")

    def start_apiserver(self):
        """On the same port and etcd. Returns once it is ready."""
        self.run(REPO / "hack/cluster/control-plane.sh", "start-apiserver", self.dir / "cp")
        # Left running, they would back off for up to a minute, and hold up the next test.
        for name in ("kube-scheduler", "kube-controller-manager"):
            self.signal_daemon(name, signal.SIGKILL, check=False)  # it may have just ended

    def pods(self, component):
        """The pods of the webhook, the controller or the agent, without those being deleted."""
        selector = f"app.kubernetes.io/component={component}"
        pods = self.api.list("Pod", SYSTEM_NAMESPACE, labelSelector=selector)
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def logs(self, name, namespace, **query):
        """A pod's log. The query may have container=, previous= and tailLines=."""
        return self.api.request("GET", self.api.path("Pod", name, namespace, "log"), **query)

    def scrape(self, pod):
        """The /metrics page of one of our pods."""
        name = f"{pod['metadata']['name']}:8081"
        path = self.api.path("Pod", name, SYSTEM_NAMESPACE, "proxy/metrics")
        return self.api.request("GET", path)

    def create_namespace(self):
        """Returns its name once it can take pods."""
        name = self.api.create_namespace()
        wait_for(lambda: self.api.find("ServiceAccount", "default", name)
                 and self.api.find("ConfigMap", "kube-root-ca.crt", name))
        return name

    def delete_namespace(self, name):
        """Returns once its pods are gone, so that their cards are free."""
        self.api.delete("Pod", None, name, gracePeriodSeconds=1)
        self.api.delete("Namespace", name)
        wait_for(lambda: not self.api.list("Pod", name), f"the pods of {name} to end", timeout=120)

    def describe(self):
        """What helps to explain a failed test."""
        overview = self.kubectl("get", "nodes,pods,fpgadevices", "-A", "-o", "wide", check=False)
        events = self.kubectl("get", "events", "-A", "--sort-by=.lastTimestamp", check=False)
        parts = [overview.stdout + overview.stderr, *events.stdout.splitlines()[-30:]]
        for pod in self.api.list("Pod", SYSTEM_NAMESPACE):
            name = pod["metadata"]["name"]
            try:
                parts += [f"---- {name} ----", self.logs(name, SYSTEM_NAMESPACE, tailLines=60)]
            except ApiError as error:
                parts += [f"---- {name}: {error}"]
        return "\n".join(parts)
