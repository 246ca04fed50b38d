"""A real API server that holds thousands of simulated nodes.

One block of five nodes and a namespace is made through the API, and settled by the controller. The
others are its copies, written straight to etcd, which takes seconds where the API takes minutes.
"""

import base64
import contextlib
import hashlib
import json
import re
import time
import urllib.request

from support import operating, workloads
from support.binary import Daemon
from support.cards import INTERFACE
from support.control_plane import CRDS, ControlPlane
from support.waiting import wait_for

NODES_PER_BLOCK = 5
DEVICES_PER_NODE = 4
MAPPINGS_PER_BLOCK = 10
BITSTREAMS = 20
WANTED_FUNCTION = 0  # by the pods that have yet to claim
POOLS = 10
POOL_REPLICAS = 5
LABELS_PER_NODE = 30
PATIENCE_SECONDS = 900
ETCD_MAX_OPERATIONS = 128
LONG_AGO = "2026-01-01T00:00:00Z"
ETCD_FOLDERS = {
    "Namespace": "namespaces", "Node": "minions", "Pod": "pods",
    "FpgaDevice": "kubefpga.io/fpgadevices",
    "AcceleratorFunction": "fpga.intel.com/acceleratorfunctions"}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def afu_id(function):
    return digest(f"function {function}")[:32]


def build(function):
    return {"name": f"build-{function}", "sha256": digest(f"file {function}")}


def block_tag(block):
    return f"b{block:04}x"


def namespace_of(node):
    return f"team-{block_tag(node // NODES_PER_BLOCK)}"


def node_name(node):
    return f"node-{block_tag(node // NODES_PER_BLOCK)}{node % NODES_PER_BLOCK}"


def device_id(index):
    return f"0000:{index:02x}:00.0-0"


def device_name(node, index):
    return f"{node_name(node)}-{device_id(index).replace(':', '-')}"


def pod_name(node, index):
    """Each node has two. The first runs on the first device, and the second has yet to claim."""
    return f"pod-{node_name(node)}-{index}"


def function_on(node, index):
    return (node * DEVICES_PER_NODE + index) % BITSTREAMS


def holding(pod, index):
    """What an agent adds to a device's status to claim it."""
    metadata = pod["metadata"]
    holder = {"namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"]}
    claim = {**holder, "container": "main", "devices": [device_id(index)], "claimedAt": LONG_AGO}
    return {"holder": holder, "claim": claim}


def condition(kind, reason):
    return {"type": kind, "status": "True", "reason": reason, "message": "",
            "lastTransitionTime": LONG_AGO}


def loaded(function):
    return {"afuId": afu_id(function),
            "bitstream": {**build(function), "storeId": afu_id(function),
                          "payloadSha256": digest(f"payload {function}")}}


def device_status(node, index):
    address = device_id(index).partition("-")[0]
    return {
        "id": device_id(index), "pciAddress": address, "cardId": address, "driver": "dfl",
        "numaNode": 0, "interfaceId": INTERFACE, **loaded(function_on(node, index)),
        "mode": "region", "resource": workloads.REGION, "healthy": True, "programCount": 1,
        "temperatureCelsius": 50, "powerWatts": 30, "storedFunctions": [],
        "bitstreams": [{**build(each), "state": "Ready"}
                       for each in range(BITSTREAMS)] if index == 0 else None,
        "conditions": [condition("Healthy", "Healthy"), condition("Offered", "Offered")]}


def add_node(api, node):
    name = node_name(node)
    labels = {f"example.com/feature-{label}": "true" for label in range(LABELS_PER_NODE)}
    room = {"cpu": "8", "memory": "8Gi", "pods": "100", workloads.REGION: f"{DEVICES_PER_NODE}"}
    api.create({"apiVersion": "v1", "kind": "Node",
                "metadata": {"name": name, "labels": {**labels, "kubernetes.io/hostname": name}},
                "status": {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}})
    api.patch("Node", name, {"spec": {"taints": None}})
    containers = [workloads.admitted_container("main", afu_id(function))
                  for function in (function_on(node, 0), WANTED_FUNCTION)]
    pods = [api.create(workloads.pod(container, name=pod_name(node, index), nodeName=name,
                                     labels={"kubefpga.io/fpga": "true"}), namespace_of(node))
            for index, container in enumerate(containers)]
    api.patch("Pod", pod_name(node, 0), {"status": {"phase": "Running"}}, namespace_of(node),
              "status")
    operating.daemon_pod(api, namespace_of(node), "agent", f"agent-{name}", name, phase="Running",
                         running={})
    for index in range(DEVICES_PER_NODE):
        api.create({"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                    "metadata": {"name": device_name(node, index)}, "spec": {"nodeName": name}})
        status = {**device_status(node, index), **({} if index else holding(pods[0], 0))}
        api.patch("FpgaDevice", device_name(node, index), {"status": status}, subresource="status")


def add_first_block(api):
    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace_of(0)}})
    for function in range(BITSTREAMS):
        api.create(workloads.bitstream(afu_id=afu_id(function), **build(function)))
    for function in range(0, BITSTREAMS, BITSTREAMS // MAPPINGS_PER_BLOCK):
        api.create(workloads.function_mapping(f"f{function}", afu_id(function)), namespace_of(0))
    for node in range(NODES_PER_BLOCK):
        add_node(api, node)


def read_first_block(api):
    objects = [api.get("Namespace", namespace_of(0))]
    for kind in ETCD_FOLDERS.keys() - {"Namespace"}:
        listed = api.request("GET", api.path(kind))
        objects += [{"apiVersion": listed["apiVersion"], "kind": kind, **item}
                    for item in listed["items"]]
    for each in objects:
        del each["metadata"]["resourceVersion"]
    return objects


def etcd_entry(obj, block):
    """The key and the value of an object's copy in another block."""
    metadata = obj["metadata"]
    key = "/".join(filter(None, ["/registry", ETCD_FOLDERS[obj["kind"]], metadata.get("namespace"),
                                 metadata["name"]]))
    value = re.sub(r'("uid": ")[0-9a-f]{8}', rf"\g<1>{block:08x}", json.dumps(obj))
    return [text.replace(block_tag(0), block_tag(block)) for text in (key, value)]


class Fleet(contextlib.ExitStack):
    """A context manager. Whoever changes an object puts it back, since all rows share the fleet."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.plane = stack.enter_context(ControlPlane(crds=CRDS))
            self.api = self.plane.api
            self.nodes = 0
            self._controller = None
            stack.callback(self.stop_controller)
            add_first_block(self.api)
            self.controller()
            self.stop_controller()
            self._first_block = read_first_block(self.api)
            for function in range(POOLS):
                self.api.create(workloads.pool(f"pool-{function}", afu_id(function), POOL_REPLICAS))
            self.push(stack.pop_all())
        return self

    def grow(self, nodes):
        """Every mapping counts every device, so those that are there already are written again."""
        self.stop_controller()
        old_blocks, blocks = self.nodes // NODES_PER_BLOCK, nodes // NODES_PER_BLOCK
        self.nodes = blocks * NODES_PER_BLOCK
        entries = []
        for obj in self._first_block:
            is_mapping = obj["kind"] == "AcceleratorFunction"
            if is_mapping:
                obj["status"]["devices"] = self.nodes * DEVICES_PER_NODE
            entries += [etcd_entry(obj, block)
                        for block in range(0 if is_mapping else old_blocks, blocks)]
        for start in range(0, len(entries), ETCD_MAX_OPERATIONS):
            self._put_in_etcd(entries[start:start + ETCD_MAX_OPERATIONS])
        # The server's cache takes a revision for whole at its first key, so each kind ends with
        # a revision of one key.
        for kind, obj in {obj["kind"]: obj for obj in self._first_block}.items():
            self._put_in_etcd([etcd_entry(obj, blocks - 1)])
            # The answer comes once the server's cache has caught up with etcd.
            wait_for(lambda: self.api.list(kind, fieldSelector="metadata.name=none") == [],
                     timeout=PATIENCE_SECONDS)

    def set_mapping_count(self, count):
        """For a fleet that grows no further. Those beyond its own have no Namespace."""
        mappings = [obj for obj in self._first_block if obj["kind"] == "AcceleratorFunction"]
        blocks = count // MAPPINGS_PER_BLOCK
        for block in range(blocks):
            self._put_in_etcd([etcd_entry(obj, block) for obj in mappings])
        for node in range(blocks * NODES_PER_BLOCK, self.nodes, NODES_PER_BLOCK):
            self.api.delete("AcceleratorFunction", None, namespace_of(node))
        wait_for(lambda: len(self.api.list("AcceleratorFunction")) == count,
                 timeout=PATIENCE_SECONDS)

    def _put_in_etcd(self, entries):
        port = (self.plane.dir / "ports").read_text().split()[0]
        puts = [{"requestPut": {"key": base64.b64encode(key.encode()).decode(),
                                "value": base64.b64encode(value.encode()).decode()}}
                for key, value in entries]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"http://127.0.0.1:{port}/v3/kv/txn",
                    json.dumps({"success": puts}).encode()).close()

    def controller(self):
        """The one that runs, or else a new one that has come to rest."""
        if not self._controller:
            self._controller = Daemon("controller", "--kubeconfig", self.plane.kubeconfig)
            wait_for(self._controller.ready, timeout=PATIENCE_SECONDS)
            self.wait_for_rest()
        return self._controller

    def stop_controller(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def wait_for_rest(self):
        """Until none of the controller's jobs has run for two seconds."""
        def at_rest():
            before = self._controller.metric("kubefpga_reconciles_total")
            time.sleep(2)
            return (self._controller.metric("kubefpga_reconciles_total") == before
                    and self._controller.metric("kubefpga_queue_depth") == 0)

        wait_for(at_rest, timeout=PATIENCE_SECONDS)

    def set_status(self, node, index, **status):
        self.api.patch("FpgaDevice", device_name(node, index), {"status": status},
                       subresource="status")
