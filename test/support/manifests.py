"""The example mappings, and small objects that use them."""

from support.paths import REPO

EXAMPLE_MAPPINGS = REPO / "docs/examples/mappings.yaml"
EXAMPLE_WHOLE_CARDS = REPO / "docs/examples/whole-cards.yaml"
INTERFACE = "69528db6eb31577a8c3668f9faa081f6"
NLB0 = "d8424dc4a4a3c413f89e433683f9040b"
NLB0_MAPPING = "arria10.dcp1.2-nlb0-orchestrated"


def pod_spec(mapping=NLB0_MAPPING):
    resources = {"limits": {f"fpga.intel.com/{mapping}": 1}}
    return {"containers": [{"name": "main", "image": "app", "resources": resources}]}


def pod(mapping=NLB0_MAPPING, **metadata):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job", **metadata},
            "spec": pod_spec(mapping)}


def function(name="f", **spec):
    return {"apiVersion": "fpga.intel.com/v2", "kind": "AcceleratorFunction",
            "metadata": {"name": name},
            "spec": {"mode": "region", "interfaceId": INTERFACE, "afuId": NLB0, **spec}}


def region(name="r", **spec):
    return {"apiVersion": "fpga.intel.com/v2", "kind": "FpgaRegion", "metadata": {"name": name},
            "spec": {"interfaceId": INTERFACE, **spec}}


def workloads():
    """A valid object of each kind that holds a pod, with the path to that pod."""
    labels = {"app": "job"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec()}
    replicated = {"selector": {"matchLabels": labels}, "template": template}
    job = {"template": {"spec": {**pod_spec(), "restartPolicy": "Never"}}}
    bodies = [
        ("v1", "Pod", {"spec": pod_spec()}, ""),
        ("v1", "PodTemplate", {"template": template}, "template"),
        ("v1", "ReplicationController", {"spec": {"template": template}}, "spec template"),
        ("apps/v1", "DaemonSet", {"spec": replicated}, "spec template"),
        ("apps/v1", "Deployment", {"spec": replicated}, "spec template"),
        ("apps/v1", "ReplicaSet", {"spec": replicated}, "spec template"),
        ("apps/v1", "StatefulSet", {"spec": replicated}, "spec template"),
        ("batch/v1", "Job", {"spec": job}, "spec template"),
        ("batch/v1", "CronJob", {"spec": {"schedule": "0 * * * *", "jobTemplate": {"spec": job}}},
         "spec jobTemplate spec template"),
    ]
    return [({"apiVersion": version, "kind": kind, "metadata": {"name": "job"}, **body},
             path.split()) for version, kind, body, path in bodies]
