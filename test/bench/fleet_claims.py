"""How fast the real scheduler places pods with our claims, beside other ways to ask."""

import collections
import contextlib
import http.client
import json
import signal
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from bench.go_profile import read_stacks
from bench.processes import cpu_seconds
from bench.servers import free_port
from support import claiming, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.claiming import DRA, OTHER_INTERFACE, asking
from support.control_plane import CRDS, ControlPlane
from support.dra_rig import DraRig, claiming_cluster
from support.replicas import trusting
from support.scheduling import running_component
from support.waiting import wait_for

NODES = 1000
PODS = 100
ROUNDS = 3
CARDS = 4
PLAIN_RESOURCE = "example.com/device"
ROOM = {"cpu": "8", "memory": "8Gi", "pods": "100", PLAIN_RESOURCE: str(CARDS)}
PLAIN = "An extended resource"
PATIENCE_SECONDS = 900
# By default they may send 20 to 50 requests a second, and that is all that would be measured.
REQUESTS_A_SECOND = 5000
# A sample counts for the first of these that its stack has.
SHARES = {"Selectors": ".selectorsMatch", "Finding slices": ".GatherPools",
          "Other DRA": "/dynamicresources.", "GC": "runtime.gcBgMarkWorker"}


def real_devices():
    """What a real agent has in its slice, once pods have loaded NLB0 onto half of its cards."""
    with claiming_cluster() as cluster, cluster.network(), \
            contextlib.closing(DraRig(cluster, cluster.dir)) as rig:
        team = rig.make_team()
        rig.start(CARDS)
        assert rig.run_once(team, NLB0, NLB0).result() == [NLB0, NLB0]
        rig.wait_released()
        wait_for(lambda: [port["afuId"] for port in rig.sliced().values()] == ["", "", NLB0, NLB0])
        return team, rig.slice()["spec"]["devices"]


def add_node(api, name, devices):
    api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
                "status": {"capacity": ROOM, "allocatable": ROOM}})
    api.patch("Node", name, {"spec": {"taints": None}})
    api.create({"apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": name},
                "spec": {"driver": claiming.DRIVER, "nodeName": name, "devices": devices,
                         "pool": {"name": name, "generation": 1, "resourceSliceCount": 1}}})


@contextlib.contextmanager
def running_scheduler(plane, namespace, percentage=0):
    """It scores this percentage of the nodes, where 0 is Kubernetes' default."""
    port, config = free_port(), plane.dir / "scheduler.json"
    config.write_text(json.dumps({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": REQUESTS_A_SECOND,
                             "burst": REQUESTS_A_SECOND},
        "percentageOfNodesToScore": percentage, "enableContentionProfiling": False}))
    with running_component(
            plane, "kube-scheduler", f"--config={config}", "--bind-address=127.0.0.1",
            "--authorization-always-allow-paths=/debug/pprof/*",
            f"--secure-port={port}") as process:
        plane.api.create(pod_with({}), namespace)
        wait_for(lambda: not plane.api.list("Pod", namespace, fieldSelector="spec.nodeName="),
                 "the scheduler to fill its caches", PATIENCE_SECONDS)
        yield Scheduler(plane, namespace, process, port)


class Scheduler:
    def __init__(self, plane, namespace, process, port):
        self.api, self.namespace, self.process, self.port = plane.api, namespace, process, port
        self.apiserver = SimpleNamespace(pid=int((plane.dir / "kube-apiserver.pid").read_text()))

    def _profile(self, stacks, is_done):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=trusting(None))
        with contextlib.closing(connection):
            while not is_done.is_set():
                connection.request("GET", "/debug/pprof/profile?seconds=1")
                stacks.update(read_stacks(connection.getresponse().read()))

    def _queue(self, pod, count):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: self.api.create(pod, self.namespace), range(count)))
        wait_for(lambda: all(
            "resourceClaims" not in each["spec"] or "resourceClaimStatuses" in each["status"]
            for each in self.api.list("Pod", self.namespace)), "the claims", PATIENCE_SECONDS)

    def _await_bindings(self, since, count):
        """By a watch, since lists would take the API server's time."""
        with contextlib.closing(self.api._take_connection()) as connection:
            connection.request("GET", f"{self.api.path('Pod', None, self.namespace)}?watch=true&"
                               f"resourceVersion={since}&fieldSelector=spec.nodeName%3D")
            connection.sock.settimeout(PATIENCE_SECONDS)
            for line in connection.getresponse():
                count -= line.startswith(b'{"type":"DELETED"')
                if count == 0:
                    return
        raise AssertionError("the watch has ended")

    def place(self, pod, count, stacks):
        """Returns pods a second, and the scheduler's and the API server's CPU a pod, in ms."""
        daemons, is_done = (self.process, self.apiserver), threading.Event()
        self.process.send_signal(signal.SIGSTOP)
        self._queue(pod, count)
        pods = self.api.request("GET", self.api.path("Pod", None, self.namespace), limit=1)
        since = pods["metadata"]["resourceVersion"]
        before, began = list(map(cpu_seconds, daemons)), time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        with ThreadPoolExecutor() as threads:
            profile = threads.submit(self._profile, stacks, is_done)
            try:
                self._await_bindings(since, count)
                rate = count / (time.monotonic() - began)
                cpu = [(cpu_seconds(daemon) - was) / count * 1000
                       for daemon, was in zip(daemons, before)]
            finally:
                is_done.set()
            profile.result()
        self.api.delete("Pod", None, self.namespace, gracePeriodSeconds=0)
        self.api.delete("ResourceClaim", None, self.namespace)
        wait_for(lambda: not self.api.list("ResourceClaim", self.namespace, limit=1),
                 "the claims to go", PATIENCE_SECONDS)
        return rate, *cpu


def pod_with(limits):
    return workloads.pod(asking("main", limits))


def pod_of_class(api, namespace, name, *expressions):
    """With a claim that says no more than the class, which is not ours."""
    api.create({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": name}, "spec": {
        "selectors": [{"cel": {"expression": each}} for each in expressions]}})
    api.create({"apiVersion": DRA, "kind": "ResourceClaimTemplate", "metadata": {"name": name},
                "spec": {"spec": {"devices": {"requests": [
                    {"name": "one", "exactly": {"deviceClassName": name}}]}}}}, namespace)
    container = {**workloads.container("main", {}), "resources": {"claims": [{"name": "own"}]}}
    return workloads.pod(container,
                         resourceClaims=[{"name": "own", "resourceClaimTemplateName": name}])


def declare_functions(api, namespace):
    workloads.map_functions(api, namespace, ["nlb0", "nlb3"])
    api.create(claiming.build("elsewhere", NLB3, OTHER_INTERFACE))
    api.create(claiming.build("here", NLB3, INTERFACE))
    api.create(claiming.fpga_function("either", "elsewhere", "here"), namespace)


def print_rows(scheduler, pods, remark=""):
    """In each round every kind of pod has a turn, and is compared with the plain one's."""
    pods = {PLAIN: pod_with({PLAIN_RESOURCE: 1}), **pods}
    runs, stacks = collections.defaultdict(list), collections.defaultdict(collections.Counter)
    for _ in range(ROUNDS):
        for name, pod in pods.items():
            runs[name].append(scheduler.place(pod, PODS, stacks[name]))
    for name, own in runs.items():
        rate, scheduler_ms, apiserver_ms = map(statistics.median, zip(*own))
        ratio = statistics.median(run[0] / plain[0] for run, plain in zip(own, runs[PLAIN]))
        counts = collections.Counter()
        for stack, count in stacks[name].items():
            text = " ".join(stack)
            counts[next((share for share in SHARES if SHARES[share] in text), None)] += count
        shares = "|".join(f"{counts[share] / (counts.total() or 1):.0%}" for share in SHARES)
        print(f"|{name}{remark}|{rate:.0f}|{ratio:.2f}|{apiserver_ms:.1f}|{scheduler_ms:.1f}"
              f"|{shares}|", flush=True)


def bench():
    namespace, devices = real_devices()
    with ControlPlane(crds=CRDS) as plane, contextlib.ExitStack() as stack:
        api = plane.api
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda number: add_node(api, f"node{number}", devices), range(NODES)))
        stack.enter_context(running_component(
            plane, "kube-controller-manager", "--controllers=resourceclaim-controller",
            f"--kube-api-qps={REQUESTS_A_SECOND}", f"--kube-api-burst={REQUESTS_A_SECOND}"))

        print("|A pod asks for|Pods a second|Times the extended resource|API server's CPU a pod, ms"
              f"|Scheduler's, ms|{'|'.join(SHARES)}|\n{'|-' * (5 + len(SHARES))}|")
        held, cold = (pod_with({workloads.PREFIX + name: 1}) for name in ("nlb0", "nlb3"))
        with running_scheduler(plane, namespace) as scheduler:
            print_rows(scheduler, {
                "Any device, with no selector": pod_of_class(api, namespace, "any"),
                "Any device of one driver": pod_of_class(
                    api, namespace, "driver", f"device.driver == '{claiming.DRIVER}'")})

            # Only now, since the webhook gives a port to no class but ours.
            declare_functions(api, namespace)
            daemons = stack.enter_context(
                claiming.Daemons(plane, plane.dir, {"agent": {"mode": "dra"}}))
            daemons.start_controller()
            daemons.start_webhook()
            print_rows(scheduler, {
                "A function that each node holds": held, "One that no node holds": cold,
                "The same, by its second build": pod_with({"either": 1})})
        with running_scheduler(plane, namespace, percentage=10) as scheduler:
            print_rows(scheduler, {"A function that no node holds": cold}, ", scoring 10%")
