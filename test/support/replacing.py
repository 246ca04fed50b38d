"""Pods that a controller replaces, and the disruption budgets that guard them."""

import contextlib

from support import claiming, operating
from support.rig import Pod
from support.waiting import wait_for

BUDGET = "policy/v1/PodDisruptionBudget"


class Replicas:
    """A ReplicaSet. As a context manager it is deleted at the end."""

    def __init__(self, api, namespace, name, container, annotations=None, count=1, **spec):
        self.api, self.namespace, self.name = api, namespace, name
        replica_set = operating.workload("ReplicaSet", name, container)
        replica_set["spec"]["template"]["metadata"]["annotations"] = annotations
        replica_set["spec"]["template"]["spec"].update(spec)
        replica_set["spec"]["replicas"] = count
        api.create(replica_set, namespace)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api.delete("ReplicaSet", self.name, self.namespace)

    def pod(self, after=None):
        """Its pod; or the one that takes the place of `after`."""
        def find():
            pods = self.api.list("Pod", self.namespace, labelSelector=f"app={self.name}")
            return [pod for pod in pods if not after or pod["metadata"]["uid"] != after.uid]

        return Pod(self.api, wait_for(find, f"a pod of {self.name}")[0])

    def running(self, count, after=()):
        """Waits until that many of its pods run, none of which is among `after`."""
        def find():
            pods = self.api.list("Pod", self.namespace, labelSelector=f"app={self.name}",
                                 fieldSelector="status.phase=Running")
            new = [Pod(self.api, pod) for pod in pods
                   if pod["metadata"]["uid"] not in {old.uid for old in after}]
            return len(new) == count and new

        return wait_for(find, f"{count} pods of {self.name}")

    @contextlib.contextmanager
    def guarded(self):
        """By a budget that allows no eviction."""
        self.api.create({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": self.name},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": self.name}}}},
            self.namespace)
        wait_for(
            lambda: self.api.get(BUDGET, self.name, self.namespace)["status"]["currentHealthy"])
        yield
        self.api.delete(BUDGET, self.name, self.namespace)


def is_leaving(pod):
    found = pod.api.find("Pod", pod.name, pod.namespace)
    return not found or "deletionTimestamp" in found["metadata"]


def job_pod_metadata(job):
    """What a Job gives its pods."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    return {"labels": {"batch.kubernetes.io/controller-uid": uid},
            "finalizers": ["batch.kubernetes.io/job-tracking"],
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid,
                                 "controller": True}]}


def allocated_claim(api, namespace, name, node, port_id):
    """A ResourceClaim to which a scheduler has given that port."""
    result = {"request": "fpga", "driver": claiming.DRIVER, "pool": node,
              "device": claiming.device_name(port_id)}
    api.create(claiming.resource_claim(claiming.request("nlb0"), name=name), namespace)
    return api.patch("ResourceClaim", name,
                     {"status": {"allocation": {"devices": {"results": [result]}}}}, namespace,
                     "status")


def reserve(api, claim, *pods, **query):
    consumers = [{"resource": "pods", "name": pod["metadata"]["name"],
                  "uid": pod["metadata"]["uid"]} for pod in pods]
    return api.patch("ResourceClaim", claim["metadata"]["name"],
                     {"status": {"reservedFor": consumers}},
                     claim["metadata"]["namespace"], "status", **query)
