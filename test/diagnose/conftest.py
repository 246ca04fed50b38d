"""The verbs that read a cluster, on a control plane. The tests play the rest."""

import itertools

import pytest

from support import binary, operating, workloads
from support.cards import NLB3
from support.control_plane import CRDS, ControlPlane
from support.operating import add_node
from support.workloads import admitted_container


@pytest.fixture(scope="module")
def control_plane():
    """One for each file, since these verbs read, and `cleanup` changes, the whole cluster."""
    with ControlPlane(crds=CRDS) as plane:
        yield plane


@pytest.fixture
def namespace(api):
    name = api.create_namespace()
    yield name
    for kind in ("Deployment", "DaemonSet", "Pod", "AcceleratorFunction", "FpgaRegion",
                 "ResourceQuota", "KernelTuning"):
        api.delete(kind, None, name, gracePeriodSeconds=0)
    for kind in ("FpgaDevice", "Node", "MutatingWebhookConfiguration", "Bitstream", "FpgaPool"):
        api.delete(kind, None)


@pytest.fixture
def run(control_plane):
    return lambda *args, **options: binary.run(
        *args, env={"KUBECONFIG": control_plane.kubeconfig}, **options)


@pytest.fixture
def report(control_plane, namespace):
    return lambda *args, kubeconfig=control_plane.kubeconfig: operating.Report(
        kubeconfig, *args, "-n", namespace)


@pytest.fixture
def member(control_plane, api, namespace, tmp_path):
    """Makes the kubeconfig of someone who may not read Nodes."""
    names = (f"member-{number}" for number in itertools.count())
    return lambda **rights: operating.member_kubeconfig(
        api, control_plane.kubeconfig, namespace, tmp_path / next(names), **rights)


@pytest.fixture
def placed(api, namespace):
    """Makes a pod that asks for nlb3, by default on node n."""
    workloads.map_functions(api, namespace, ["nlb3"])
    add_node(api, "n")

    def create(name, node="n", owner=None, **fields):
        pod = workloads.pod(admitted_container("main", NLB3), name=name, nodeName=node, **fields)
        pod["metadata"]["ownerReferences"] = owner and [{**owner, "controller": True}]
        return api.create(pod, namespace)

    return create
