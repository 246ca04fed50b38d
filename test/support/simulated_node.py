"""Nodes that exist only in the API server. Tests play their agents."""

import time
import uuid

from support import workloads
from support.cards import INTERFACE
from support.waiting import wait_for

MODE_LABEL = "kubefpga.io/mode"


class SimulatedNode:
    """A Node with FpgaDevices, whose status is written as an agent would."""

    def __init__(self, api, afu_ids, mode):
        self.api = api
        self.name = f"node-{uuid.uuid4().hex[:8]}"
        self.ids = [f"0000:{number:02x}:00.0-0" for number in range(len(afu_ids))]
        api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.name}})
        for index, afu_id in enumerate(afu_ids):
            api.create({
                "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                "metadata": {"name": self.device_name(index)}, "spec": {"nodeName": self.name}})
            self.set_status(index, id=self.ids[index], interfaceId=INTERFACE, afuId=afu_id,
                            pciAddress=self.ids[index][:-2], mode=mode, healthy=True)

    def device_name(self, index):
        return f"{self.name}-{self.ids[index].replace(':', '-')}"

    def set_status(self, index, **status):
        self.api.patch("FpgaDevice", self.device_name(index), {"status": status},
                       subresource="status")

    def set_all(self, **status):
        for index in range(len(self.ids)):
            self.set_status(index, **status)

    def report_file(self, bitstream, state):
        """What has become of a Bitstream's download here, such as "Ready".

        One port of the interface says it for all: the last, since a reader may try just the first.
        """
        devices = self.api.list("FpgaDevice", fieldSelector=f"spec.nodeName={self.name}")
        index = max((index for index, device in enumerate(devices)
                     if device["status"]["interfaceId"] == bitstream["spec"]["interfaceId"]),
                    default=0)
        self.set_status(index, bitstreams=[{
            "name": bitstream["metadata"]["name"], "sha256": bitstream["spec"]["sha256"],
            "state": state, "message": f"the download is {state}"}])

    def reserve(self, index, namespace):
        self.set_status(index, reservedFor=namespace,
                        reservedAt=namespace and str(time.time_ns()))

    def set_ready(self, status):
        """As kubelet or the node controller would: "True", "False" or "Unknown"."""
        self.api.patch("Node", self.name, {"status": {"conditions": [
            {"type": "Ready", "status": status}]}}, subresource="status")

    def spec(self, index=0):
        return self.api.get("FpgaDevice", self.device_name(index))["spec"]

    def run(self, namespace, *containers, **fields):
        pod = workloads.pod(*containers, **{
            "nodeName": self.name, "labels": {"kubefpga.io/fpga": "true"}, **fields})
        return self.api.create(pod, namespace)

    def claim(self, pod, /, indexes=(0,), written=None, **overrides):
        """Claims these devices for the first container, on all of them or only on `written`."""
        metadata = pod["metadata"]
        claim = {
            "namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"],
            "container": pod["spec"]["containers"][0]["name"],
            "devices": [self.ids[index] for index in indexes],
            "claimedAt": str(time.time_ns()), **overrides}
        for index in indexes if written is None else written:
            self.set_status(index, claim=claim)

    def answer(self, index=0):
        """Waits for the answer to the current claim, and returns the spec."""
        def answered():
            device = self.api.get("FpgaDevice", self.device_name(index))
            spec, claim = device["spec"], device["status"]["claim"]
            granted = spec.get("grant", {}).get("uid") == claim["uid"]
            refused = spec.get("refusal", {}).get("claimedAt") == claim["claimedAt"]
            return (granted or refused) and spec

        return wait_for(answered)

    def granted(self, index=0):
        spec = self.answer(index)
        assert "refusal" not in spec
        return spec.get("function", {}).get("afuId")

    def refused(self, index=0):
        spec = self.answer(index)
        assert spec.keys() == {"nodeName", "refusal"}
        return spec["refusal"]["reason"]

    def labels(self):
        return self.api.get("Node", self.name)["metadata"].get("labels", {})

    def mode_label(self):
        return self.labels().get(MODE_LABEL)

    def taints(self):
        return [taint["key"] for taint in self.api.get("Node", self.name)["spec"].get("taints", [])]
