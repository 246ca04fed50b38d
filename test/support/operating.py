"""Running the verbs that work against a cluster, and playing the agents' part for them."""

import json
import uuid

from support import binary, workloads
from support.api import Api, load_yaml
from support.cards import BLANK, INTERFACE, NLB3
from support.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"
OUR_WEBHOOK = "pods.kubefpga.io"
INTEL_WEBHOOK = "fpga.mutator.webhooks.intel.com"
NOFILE = f"{INTERFACE}.nofile.kubefpga.io/{NLB3}"
RESERVED = {"reservedFor": "other", "reservedAt": "2020-01-01T00:00:00.000000Z"}


class Report:
    """What `explain` or `check` prints with -o json."""

    def __init__(self, kubeconfig, *args):
        result = binary.run(*args, "--kubeconfig", kubeconfig, "-o", "json", status=None)
        assert result.stdout, result.stderr
        printed = json.loads(result.stdout)
        self.ok, self.findings = printed["ok"], printed["findings"]
        assert result.returncode == (0 if self.ok else 1)

    def __repr__(self):
        return json.dumps(self.findings, indent=1)

    def steps(self, status):
        return [finding["step"] for finding in self.findings if finding["status"] == status]

    def says(self, step, status, *phrases):
        """Asserts that such a finding has every phrase in its message or its fix."""
        __tracebackhide__ = True
        texts = [f"{finding['message']}\n{finding.get('fix', '')}" for finding in self.findings
                 if (finding["step"], finding["status"]) == (step, status)]
        assert any(all(phrase in text for phrase in phrases) for text in texts), str(self)
        return True

    def fails_at(self, step, *phrases):
        """Asserts that this step alone fails, and that it comes with a fix."""
        __tracebackhide__ = True
        assert set(self.steps("failed")) == {step} and not self.ok, str(self)
        assert all("fix" in found for found in self.findings if found["status"] == "failed")
        return self.says(step, "failed", *phrases)


def member_kubeconfig(api, admin_kubeconfig, namespace, path, mappings=True, devices=False,
                      connect=None):
    """Writes the kubeconfig of someone who may read one namespace, and at most FpgaDevices too."""
    name = f"member-{uuid.uuid4().hex[:8]}"
    rules = [{"apiGroups": ["", "apps", "batch", "resource.k8s.io",
                            *["fpga.intel.com", "kubefpga.io"] * mappings],
              "resources": ["*"], "verbs": ["get", "list"]}]
    device_rules = [{"apiGroups": ["kubefpga.io"], "resources": ["fpgadevices"], "verbs": ["list"]}]
    metadata = {"name": name}
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, namespace)
    for kind, granted in [("Role", rules), *[("ClusterRole", device_rules)] * devices]:
        common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
        api.create({**common, "kind": kind, "rules": granted}, namespace)
        api.create({**common, "kind": f"{kind}Binding",
                    "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]},
                   namespace)
    token = api.token(name, namespace)
    member = Api(admin_kubeconfig, token, connect)
    wait_for(lambda: member.list("Pod", namespace) is not None)
    if devices:
        wait_for(lambda: member.list("FpgaDevice") is not None)

    config = load_yaml(admin_kubeconfig)[0]
    config["users"][0]["user"] = {"token": token}
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(json.dumps(config))
    return path


def condition(kind, holds, reason="Test", message=""):
    return {"type": kind, "status": str(holds), "reason": reason, "message": message,
            "lastTransitionTime": "2020-01-01T00:00:00Z"}


def set_device(api, name, **status):
    return api.patch("FpgaDevice", name, {"status": status}, subresource="status")


def add_device(api, node, bus, port=0, **status):
    """Makes a healthy, blank FpgaDevice in region mode, and returns its name."""
    address = f"0000:{bus:02x}:00.0"
    name = f"{node}-{address.replace(':', '-')}-{port}"
    api.create({"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                "metadata": {"name": name}, "spec": {"nodeName": node}})
    set_device(api, name, **{
        "id": f"{address}-{port}", "pciAddress": address, "driver": "dfl", "healthy": True,
        "interfaceId": INTERFACE, "afuId": BLANK, "mode": "region", "resource": workloads.REGION,
        "programCount": 0, **status})
    return name


def labels_of(component):
    """As the chart labels a daemon's objects."""
    return {"app.kubernetes.io/name": "kubefpga", "app.kubernetes.io/component": component}


def workload(kind, name, *containers, labels=None):
    """A Deployment, a DaemonSet or a Job."""
    labels = labels or {"app": name}
    spec = workloads.pod(*containers or [workloads.container("main", {})])["spec"]
    metadata = {"name": name, "labels": labels}
    if kind == "Job":
        return {"apiVersion": "batch/v1", "kind": kind, "metadata": metadata,
                "spec": {"template": {"spec": spec}}}
    template = {"metadata": {"labels": labels}, "spec": {**spec, "restartPolicy": "Always"}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata,
            "spec": {"selector": {"matchLabels": labels}, "template": template}}


def webhook_configuration(name, *webhook_names):
    """Its webhooks have no rules, so they are never called."""
    return {
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{"name": webhook, "admissionReviewVersions": ["v1"], "sideEffects": "None",
                      "clientConfig": {"service": {"name": "none", "namespace": "default"}}}
                     for webhook in webhook_names]}


def add_node(api, name, labels=None, **spec):
    api.create({"apiVersion": "v1", "kind": "Node", "spec": spec,
                "metadata": {"name": name, "labels": labels or {}}})
    # The API server taints a new node as not ready.
    api.patch("Node", name, {"spec": {"taints": spec.get("taints")}})
    api.patch("Node", name, {"status": {"allocatable": {workloads.REGION: "4"}}},
              subresource="status")


def lose_node(api, name):
    """As Kubernetes marks a node that has stopped reporting."""
    api.patch("Node", name, {"status": {"conditions": [condition("Ready", "Unknown")]}},
              subresource="status")
    api.patch("Node", name, {"spec": {"taints": [
        {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}})


def set_status(api, obj, **status):
    metadata = obj["metadata"]
    api.patch(obj["kind"], metadata["name"], {"status": status}, metadata.get("namespace"),
              "status")


def set_container(api, pod, phase="Pending", **state):
    set_status(api, pod, phase=phase, containerStatuses=[{"name": "main", "state": state}],
               conditions=[condition("Ready", "running" in state)])


def give_device(api, pod, bus, **status):
    """Adds a device that the pod's container has claimed, and has been granted for nlb3."""
    metadata = pod["metadata"]
    holder = {"namespace": metadata["namespace"], "pod": metadata["name"], "uid": metadata["uid"]}
    claim = {**holder, "container": "main", "devices": [f"0000:{bus:02x}:00.0-0"],
             "claimedAt": "now"}
    device = add_device(api, pod["spec"]["nodeName"], bus, holder=holder, claim=claim, **status)
    api.patch("FpgaDevice", device, {"spec": {
        "grant": {"uid": holder["uid"], "container": "main"},
        "function": {"name": "nlb3", "interfaceId": INTERFACE, "afuId": NLB3}}})
    return device


def daemon_pod(api, namespace, component, name, node="n", **state):
    pod = api.create(workloads.pod(workloads.container("main", {}), name=name,
                                   labels=labels_of(component), nodeName=node), namespace)
    set_container(api, pod, **state)
    return pod
