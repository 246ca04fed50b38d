"""The control plane's side of mode dra, over simulated nodes. Tests play the agents."""

import base64
import contextlib
import json
import time
import uuid

from support import workloads
from support.api import Api
from support.authority import new_authority
from support.binary import Daemon
from support.cards import BLANK, INTERFACE
from support.chart import render
from support.cluster import SYSTEM_NAMESPACE
from support.replicas import CONFIGURATION
from support.scheduling import add_schedulable_node, running_component, running_scheduler
from support.waiting import wait_for

DRIVER = "kubefpga.io"
DRA = "resource.k8s.io/v1"
OTHER_INTERFACE = "bfac4d851ee856fe8c95865ce1bbaa2d"
ROOT = "resource.kubernetes.io/pcieRoot"
GPU_DRIVER = "gpu.example.com"
GPU = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
ACCESS_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


def fpga_function(name, *bitstreams):
    return {"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaFunction",
            "metadata": {"name": name}, "spec": {"bitstreams": list(bitstreams)}}


def build(name, afu_id, interface_id=INTERFACE):
    """A Bitstream that nothing fetches."""
    declared = workloads.bitstream(name, afu_id, (afu_id + interface_id)[:64])
    declared["spec"]["interfaceId"] = interface_id
    return declared


def asking(name, limits, **fields):
    """A container. A name in `limits` is an FpgaFunction's, unless it has a prefix."""
    limits = {key if "/" in key else f"{DRIVER}/{key}": count for key, count in limits.items()}
    return {**workloads.container(name, {}, **fields), "resources": {"limits": limits}}


def class_of(mapping):
    return f"{mapping}.{DRIVER}"


def quota_key(mapping):
    return f"{class_of(mapping)}.deviceclass.resource.k8s.io/devices"


def request(mapping, name="fpga", **fields):
    return {"name": name, "exactly": {"deviceClassName": class_of(mapping), **fields}}


def resource_claim(*requests, name="own", **devices):
    return {"apiVersion": DRA, "kind": "ResourceClaim", "metadata": {"name": name},
            "spec": {"devices": {"requests": list(requests), **devices}}}


def publish_slice(api, node, driver, devices):
    """`devices` has each one's attributes by its name."""
    def typed(attributes):
        return {key: {"int" if isinstance(value, int) else "string": value}
                for key, value in attributes.items()}

    api.apply({
        "apiVersion": DRA, "kind": "ResourceSlice", "metadata": {"name": f"{node}-{driver}"},
        "spec": {"driver": driver, "nodeName": node,
                 "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
                 "devices": [{"name": name, "attributes": typed(attributes)}
                             for name, attributes in devices.items()]}})


def add_gpu(api, node, root):
    """A stand-in, which the request GPU asks for."""
    publish_slice(api, node, GPU_DRIVER, {"gpu-0": {ROOT: root}})
    api.apply({"apiVersion": DRA, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {
        "selectors": [{"cel": {"expression": f"device.driver == '{GPU_DRIVER}'"}}]}})


def device_name(port_id):
    return "pci-" + port_id.replace(":", "-").replace(".", "-")


class DraNode:
    """A schedulable node in mode dra, with FpgaDevices and the slice that its agent would have."""

    def __init__(self, api, selector, *ports):
        """Each port is a dict of the attributes that differ from a blank card of its own."""
        self.api = api
        self.simulated = add_schedulable_node(api, [BLANK] * len(ports), selector, "dra")
        self.name = self.simulated.name
        self.ports = [{"interfaceId": INTERFACE, "afuId": "", "usedBy": "", "reservedFor": "",
                       "cardPorts": 1, "card": self.simulated.ids[index][:-2], **port}
                      for index, port in enumerate(ports)]
        self.names = [device_name(port_id) for port_id in self.simulated.ids]
        for index, port in enumerate(self.ports):
            self.simulated.set_status(
                index, interfaceId=port["interfaceId"], afuId=port["afuId"] or BLANK,
                pciAddress=port["card"], reservedFor=port["reservedFor"] or None)
        self.publish()

    def publish(self):
        publish_slice(self.api, self.name, DRIVER, dict(zip(self.names, self.ports)))

    def indexes(self, claim):
        """Of the ports that the claim was allocated, in the order of its requests."""
        return [self.names.index(result["device"])
                for result in claim["status"]["allocation"]["devices"]["results"]
                if result["driver"] == DRIVER]

    def prepare(self, claim, indexes=None, **overrides):
        """Claims the ports as Prepare does, and returns their indexes."""
        indexes = self.indexes(claim) if indexes is None else indexes
        metadata, [pod, *_] = claim["metadata"], claim["status"]["reservedFor"]
        written = {
            "namespace": metadata["namespace"], "pod": pod["name"], "uid": pod["uid"],
            "container": "", "devices": [self.simulated.ids[index] for index in sorted(indexes)],
            "claimedAt": str(time.time_ns()),
            "resourceClaim": {"name": metadata["name"], "uid": metadata["uid"]}, **overrides}
        for index in indexes:
            self.simulated.set_status(index, claim=written)
        return indexes


def write_kubeconfig(path, api, token, server=None, ca_file=None):
    path.write_text(json.dumps({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {
            "server": server or api.server,
            "certificate-authority": str(ca_file or api.ca_file)}}],
        "users": [{"name": "it", "user": {"token": token}}]}))
    return path


class Daemons(contextlib.ExitStack):
    """The webhook and the controller, with the flags, rights and policies that the chart gives."""

    def __init__(self, plane, folder, values):
        super().__init__()
        self.plane, self.api, self.folder = plane, plane.api, folder
        self.objects = render(values)
        self.webhook = None
        self.api.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})
        for name, obj in self.objects.items():
            # The webhook's policy would have it behind its Service.
            is_policy = name.startswith("ValidatingAdmissionPolicy") and "webhook" not in name
            if is_policy or obj["kind"] in ACCESS_KINDS:
                self.api.apply(obj)

    def client(self, component):
        return Api(self.plane.kubeconfig, self.api.token(f"kubefpga-{component}", SYSTEM_NAMESPACE))

    def _start(self, component, *flags):
        kubeconfig = write_kubeconfig(self.folder / f"{component}.kubeconfig", self.api,
                                      self.api.token(f"kubefpga-{component}", SYSTEM_NAMESPACE))
        pod = self.objects[f"Deployment/kubefpga-{component}"]["spec"]["template"]["spec"]
        chosen = [flag for flag in pod["containers"][0]["args"]
                  if flag.startswith(("--claims", "--amd-", "--warm-placement",
                                      "--webhook-configuration"))]
        return self.enter_context(Daemon(component, "--kubeconfig", kubeconfig, *chosen, *flags))

    def start_controller(self, *flags):
        return self._start("controller", *flags).wait_ready()

    def start_webhook(self):
        authority = new_authority(self.folder)
        pair = authority.issue()
        webhook = self._start("webhook", "--listen", "127.0.0.1:0", "--shutdown-delay", "0s",
                              "--tls-cert", pair.cert, "--tls-key", pair.key)
        url = f"https://127.0.0.1:{webhook.wait_log('serving admission')['port']}"
        bundle = base64.b64encode(authority.cert.read_bytes()).decode()

        def aimed(hook):
            path = hook["clientConfig"]["service"].get("path", "")
            return {**hook, "clientConfig": {"url": url + path, "caBundle": bundle}}

        for obj in self.objects.values():
            if obj["kind"] == CONFIGURATION:
                self.api.apply({**obj, "webhooks": list(map(aimed, obj["webhooks"]))})
        webhook.wait_ready()
        wait_for(self._denies, "the API server to call the webhook")
        self.webhook = webhook

    @contextlib.contextmanager
    def webhook_down(self):
        self.webhook.stop()
        try:
            yield
        finally:
            self.start_webhook()

    def remove_webhook(self):
        """Until it is started again. The policy on pods stays."""
        self.api.delete(CONFIGURATION, None)
        wait_for(lambda: self.api.create(resource_claim(request("nothing")), "default",
                                         dryRun="All"), "the API server to forget the webhook")

    def _denies(self):
        pod = workloads.pod(asking("main", {"nothing": 1}))
        try:
            self.api.create(pod, "default", dryRun="All")
        except AssertionError as refusal:
            return "private.pods.kubefpga.io\" denied" in str(refusal)
        return False


@contextlib.contextmanager
def allocating(plane, folder, controller_flags=(), **values):
    """Runs all that a pod meets until it has a node, and yields the Daemons."""
    controllers = "--controllers=resourceclaim-controller,resourcequota-controller"
    with running_scheduler(plane), \
            running_component(plane, "kube-controller-manager", controllers), \
            Daemons(plane, folder, {"webhook": {"claims": True}, **values}) as daemons:
        daemons.start_controller(*controller_flags)
        daemons.start_webhook()
        yield daemons


class Team:
    """A namespace whose pods go only to the nodes that it has added."""

    def __init__(self, api, selector=None):
        self.api, self.namespace = api, api.create_namespace()
        self.selector = selector or {"test": uuid.uuid4().hex}

    def node(self, *ports):
        return DraNode(self.api, self.selector, *(ports or [{}]))

    def create(self, obj, **query):
        return self.api.create(obj, self.namespace, **query)

    def find(self, kind, name):
        return self.api.find(kind, name, self.namespace)

    def declare(self, afu_id, interface_id=INTERFACE):
        """Returns a new Bitstream."""
        return self.api.create(build(f"build-{uuid.uuid4().hex[:8]}", afu_id, interface_id))

    def map(self, name, *bitstreams):
        names = [bitstream["metadata"]["name"] for bitstream in bitstreams]
        return self.api.apply(fpga_function(name, *names), self.namespace)

    def pod(self, *containers, **spec):
        return workloads.pod(*containers, nodeSelector=self.selector, **spec)

    def run(self, limits, **spec):
        """Returns the pod's name."""
        return self.create(self.pod(asking("main", limits), **spec))["metadata"]["name"]

    def run_own(self, *requests, **devices):
        """Returns the name of a pod with a new claim, and that claim's."""
        name = f"own-{uuid.uuid4().hex[:8]}"
        self.create(resource_claim(*requests, name=name, **devices))
        return self.run_with(resourceClaimName=name), name

    def run_with(self, **source):
        """A pod with a claim of its author's: resourceClaimName=, or resourceClaimTemplateName=."""
        container = {**workloads.container("main", {}), "resources": {"claims": [{"name": "own"}]}}
        pod = self.pod(container, resourceClaims=[{"name": "own", **source}])
        return self.create(pod)["metadata"]["name"]

    def end(self, pod):
        self.api.patch("Pod", pod, {"status": {"phase": "Succeeded"}}, self.namespace, "status")

    def node_of(self, pod):
        return wait_for(lambda: self.find("Pod", pod)["spec"].get("nodeName"), f"{pod}'s node")

    def claims_of(self, pod):
        """Those that Kubernetes has made from templates, in the order of the pod's spec."""
        def made():
            found = self.find("Pod", pod)
            names = {each["name"]: each["resourceClaimName"]
                     for each in found["status"].get("resourceClaimStatuses", [])}
            claims = [each["name"] in names and self.find("ResourceClaim", names[each["name"]])
                      for each in found["spec"]["resourceClaims"]]
            return all(claims) and claims

        return wait_for(made, f"{pod}'s claims")

    def allocated(self, pod):
        """The pod's one claim, once the pod has a node."""
        self.node_of(pod)
        [claim] = self.claims_of(pod)
        return claim

    def wait_event(self, pod, text):
        """Also checks that the pod has no node."""
        wait_for(lambda: any(text in event["message"] for event in self.api.list(
            "Event", self.namespace, fieldSelector=f"involvedObject.name={pod}")), text)
        assert "nodeName" not in self.find("Pod", pod)["spec"]

    def wait_unschedulable(self, pod):
        self.wait_event(pod, "cannot allocate all claims")
