"""Where pods and pools go, with the real scheduler. The tests play the agents."""

import json
import uuid

import pytest

from support import binary, workloads
from support.cards import BLANK, INTERFACE, NLB0, NLB3
from support.control_plane import CRDS, ControlPlane
from support.operating import condition
from support.scheduling import add_schedulable_node, running_scheduler
from support.simulated_node import MODE_LABEL
from support.waiting import wait_for
from support.workloads import MATRIX, REGION, af_resource, bitstream, function_mapping, pool

MAPPINGS = [function_mapping("nlb0", NLB0), function_mapping("nlb3", NLB3),
            function_mapping("af0", NLB0, "af"), function_mapping("af3", NLB3, "af"),
            workloads.region_mapping("card")]
NOFILE = f"{INTERFACE}.nofile.kubefpga.io/{NLB0}"


@pytest.fixture(scope="module")
def control_plane():
    """Other tests' pods would be scheduled too, and their mappings would count."""
    with ControlPlane(crds=CRDS) as plane:
        yield plane


@pytest.fixture(scope="module", autouse=True)
def running(control_plane):
    with running_scheduler(control_plane), \
            binary.Daemon("controller", "--kubeconfig", control_plane.kubeconfig) as controller:
        controller.wait_ready()
        yield


class Site:
    """Nodes of its own, and a namespace whose pods go only to those."""

    def __init__(self, api, namespace, folder):
        self.api, self.namespace = api, namespace
        self.selector = {"test": uuid.uuid4().hex}
        self.mappings = folder / "mappings.json"
        self.mappings.write_text("\n---\n".join(map(json.dumps, MAPPINGS)))

    def node(self, *afu_ids, mode="region"):
        return add_schedulable_node(self.api, afu_ids or [BLANK], self.selector, mode)

    def run(self, limits, *flags, **spec):
        """Translates a pod as the webhook would, creates it and returns its name."""
        pod = workloads.pod(workloads.container("main", limits), nodeSelector=self.selector, **spec)
        mutated = binary.run("mutate", "-f", "-", "--mappings", self.mappings, "-n", self.namespace,
                             "-o", "json", *flags, stdin=json.dumps(pod)).stdout
        return self.api.create(json.loads(mutated), self.namespace)["metadata"]["name"]

    def node_of(self, pod):
        return wait_for(lambda: self.api.get("Pod", pod, self.namespace)["spec"].get("nodeName"))

    def start(self, node, limits, *indexes):
        """Runs a pod on these devices, which are then reserved for the namespace."""
        name = self.run(limits)
        assert self.node_of(name) == node.name
        for index in indexes:
            node.reserve(index, self.namespace)
            node.set_status(index, holder={"namespace": self.namespace})
        node.claim(self.api.get("Pod", name, self.namespace), indexes)
        return name

    def refusal(self, pod):
        """Why the scheduler has found no node."""
        def judged():
            conditions = self.api.get("Pod", pod, self.namespace)["status"].get("conditions", [])
            return next((each for each in conditions if each["type"] == "PodScheduled"), None)

        scheduled = wait_for(judged)
        assert scheduled["status"] == "False"
        return scheduled["message"]

    def state(self, kind, name):
        """The reason and the message of a mapping's or a pool's condition."""
        found = self.api.get(kind, name, None if kind == "FpgaPool" else self.namespace)
        [only] = found.get("status", {}).get("conditions", [{}])
        return only.get("reason"), only.get("message")

    def wait_state(self, kind, name, reason):
        def reached():
            state = self.state(kind, name)
            assert state[0] == reason
            return state

        return wait_for(reached)[1]

    def wait_members(self, *devices):
        wait_for(lambda: {each["metadata"]["name"] for each in self.api.list("FpgaDevice")
                          if "pool" in each["spec"]} == set(devices))


@pytest.fixture
def site(api, namespace, tmp_path):
    yield Site(api, namespace, tmp_path)
    for kind in ("FpgaPool", "Bitstream", "FpgaDevice"):
        api.delete(kind, None)
    api.delete("AcceleratorFunction", None, namespace)


def wait_label(node, key, value):
    wait_for(lambda: node.labels().get(key) == value, f"{key}={value}")


def room(resource=REGION, namespace=None):
    label = resource.replace(workloads.PREFIX, "room.kubefpga.io/")
    return f"{namespace}.{label}" if namespace else label


def full(count, namespace):
    return REGION.replace(workloads.PREFIX, f"{count}.{namespace}.full.kubefpga.io/")


@pytest.mark.parametrize("mode, name, resource", [
    ("af", "af0", af_resource(NLB0)), ("region", "nlb0", REGION), ("regiondevel", "card", REGION)])
def test_a_pod_waits_until_another_teams_card_is_released(site, mode, name, resource):
    theirs, free = site.node(NLB0, mode=mode), site.node(NLB0, mode=mode)
    theirs.reserve(0, "others")
    wait_label(theirs, room(resource), "0")

    assert site.node_of(site.run({name: 1})) == free.name
    waiting = site.run({name: 1})
    assert "node affinity" in site.refusal(waiting)
    theirs.reserve(0, None)
    assert site.node_of(waiting) == theirs.name


def test_a_team_gets_its_own_card_of_a_shared_node_and_no_more(api, site):
    node = site.node(NLB0, NLB0)
    node.reserve(0, "others")
    node.reserve(1, site.namespace)
    wait_label(node, room(namespace=site.namespace), "1")

    assert "node affinity" in site.refusal(site.run({"nlb0": 2}))
    first, second = site.run({"nlb0": 1}), site.run({"nlb3": 1})
    assert site.node_of(first) == node.name
    assert "anti-affinity" in site.refusal(second)
    idle = node.labels()[full(1, site.namespace)]
    node.set_status(1, holder={"namespace": site.namespace})
    wait_for(lambda: node.labels()[full(1, site.namespace)] != idle)
    api.delete("Pod", first, site.namespace, gracePeriodSeconds=0)
    node.set_status(1, holder=None)
    assert site.node_of(second) == node.name


def test_a_team_that_holds_all_its_cards_waits_and_keeps_its_room(site):
    node = site.node(NLB0, NLB0, NLB0)
    node.reserve(0, "others")
    wait_label(node, room(), "2")
    for index in (1, 2):
        assert site.node_of(site.run({"nlb0": 1})) == node.name
        node.reserve(index, site.namespace)
        node.set_status(index, holder={"namespace": site.namespace})
    node.set_status(2, healthy=False)
    node.set_status(0, conditions=[condition("Offered", False, "KubeletUnaware")])
    # The last change, whose label shows that the controller has seen the others.
    node.set_status(1, mode="regiondevel")
    wait_label(node, MODE_LABEL, None)

    assert node.labels()[room(namespace=site.namespace)] == "2"
    waiting = site.run({"nlb0": 1})
    assert "anti-affinity" in site.refusal(waiting)
    node.reserve(0, None)
    assert site.node_of(waiting) == node.name


def test_a_large_pod_keeps_another_off_its_node_but_not_a_small_one(site):
    node = site.node(*[NLB0] * 4)
    node.reserve(0, "others")
    wait_label(node, room(), "3")
    site.start(node, {"nlb0": 2}, 1, 2)
    wait_for(lambda: full(2, site.namespace) in node.labels())
    wait_label(node, room(namespace=site.namespace), "2")

    assert "anti-affinity" in site.refusal(site.run({"nlb0": 2}))
    assert site.node_of(site.run({"nlb0": 1})) == node.name


def test_small_pods_keep_a_large_one_off_their_node_until_they_end(api, site):
    node = site.node(*[NLB0] * 3)
    node.reserve(0, "others")
    wait_label(node, room(), "2")
    small = site.start(node, {"nlb0": 1}, 1)
    wait_label(node, room(namespace=site.namespace), "1")

    large = site.run({"nlb0": 2})
    assert "node affinity" in site.refusal(large)
    api.delete("Pod", small, site.namespace, gracePeriodSeconds=0)
    node.set_status(1, holder=None, claim=None)
    assert site.node_of(large) == node.name


def test_a_pod_keeps_its_room_on_a_card_that_teams_no_longer_share(site):
    """Kubelet would end it at its next start."""
    node = site.node(NLB0)
    site.start(node, {"nlb0": 1}, 0)
    node.reserve(0, "others")
    node.set_status(0, mode="regiondevel")
    wait_label(node, MODE_LABEL, "regiondevel")
    assert node.labels()[room(namespace=site.namespace)] == "1"


def test_a_reserved_card_closes_only_its_own_resource(site):
    node = site.node(NLB0, NLB3, mode="af")
    node.reserve(0, "others")
    wait_label(node, room(af_resource(NLB0)), "0")
    assert site.node_of(site.run({"af3": 1})) == node.name
    assert "node affinity" in site.refusal(site.run({"af0": 1}))


def test_a_reserved_card_is_warm_only_for_its_team(site):
    theirs, ours = site.node(NLB0, BLANK), site.node(NLB0)
    site.node()
    theirs.reserve(0, "others")
    ours.reserve(0, site.namespace)
    wait_label(theirs, room(), "1")
    assert workloads.warm_label(NLB0) not in theirs.labels()
    wait_label(ours, f"{site.namespace}.{workloads.warm_label(NLB0)}", "true")
    assert site.node_of(site.run({"nlb0": 1}, "--warm-placement")) == ours.name


def test_a_withheld_card_is_no_room(site):
    node = site.node(NLB0, NLB0)
    node.reserve(0, "others")
    wait_label(node, room(), "1")
    node.set_status(1, conditions=[condition("Offered", False, "NoIommu")])
    wait_label(node, room(), "0")


def test_a_pods_own_affinity_keeps_its_meaning(site):
    wanted, other = site.node(), site.node()
    wanted.reserve(0, "others")
    wait_label(wanted, room(), "0")
    as_a_daemon_set = {"matchFields": [
        {"key": "metadata.name", "operator": "In", "values": [wanted.name]}]}
    pod = site.run({"nlb0": 1}, affinity={"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{}, as_a_daemon_set]}}})

    assert "node affinity" in site.refusal(pod)
    wanted.reserve(0, site.namespace)
    assert site.node_of(pod) == wanted.name != other.name


@pytest.mark.parametrize("state, label", [("Downloading", "avoided"), ("DownloadFailed", "barred")])
def test_pods_go_where_the_new_build_is_and_not_where_the_old_one_is_warm(api, site, state, label):
    warm, cold = site.node(NLB0, NLB0, NLB0), site.node(BLANK, BLANK, BLANK)
    wait_label(warm, workloads.warm_label(NLB0), "true")
    declared = api.create(bitstream("nlb0", NLB0, "ab" * 32))
    warm.report_file(declared, state)
    cold.report_file(declared, "Ready")
    wait_label(warm, NOFILE, label)

    pods = [site.run({"nlb0": 1}, "--warm-placement") for _ in range(3)]
    assert {site.node_of(pod) for pod in pods} == {cold.name}
    warm.report_file(declared, "Ready")
    wait_label(warm, NOFILE, None)
    assert workloads.warm_label(NLB0) in warm.labels()


def test_a_file_that_was_placed_by_hand_draws_pods_too(site):
    without, having = site.node(BLANK, BLANK), site.node()
    without.set_all(storedFunctions=[NLB3])
    having.set_all(storedFunctions=[NLB0])
    wait_label(without, NOFILE, "barred")

    assert site.node_of(site.run({"nlb0": 1})) == having.name
    waiting = site.run({"nlb0": 1})
    assert "node affinity" in site.refusal(waiting)
    without.set_all(storedFunctions=[NLB0, NLB3])
    assert site.node_of(waiting) == without.name


def test_a_node_is_not_barred_under_a_running_pod_nor_when_all_lack_the_file(api, site):
    failing, having = site.node(NLB0), site.node()
    declared = api.create(bitstream("nlb0", NLB0, "ab" * 32))
    failing.report_file(declared, "DownloadFailed")
    having.report_file(declared, "Ready")
    wait_label(failing, NOFILE, "barred")
    failing.set_status(0, holder={})
    wait_label(failing, NOFILE, "avoided")
    failing.set_status(0, conditions=[condition("Prepared", False, "BitstreamUndelivered")])
    wait_label(failing, NOFILE, "barred")
    having.set_ready("Unknown")
    wait_label(failing, NOFILE, "avoided")
    failing.report_file(declared, "Downloading")
    wait_label(failing, NOFILE, None)


def test_a_rolling_update_leaves_the_node_that_cannot_get_the_new_build(api, site):
    failing = site.node(NLB0, NLB0, NLB0)
    old = site.run({"nlb0": 1})
    assert site.node_of(old) == failing.name
    failing.set_status(0, holder={})
    having = site.node()
    declared = api.create(bitstream("nlb0", NLB0, "ab" * 32))
    failing.report_file(declared, "DownloadFailed")
    having.report_file(declared, "Ready")
    wait_for(lambda: NOFILE.replace("nofile", "draining") in failing.labels())

    assert site.node_of(site.run({"nlb0": 1})) == having.name
    waiting = site.run({"nlb0": 1})
    assert "anti-affinity" in site.refusal(waiting)
    assert site.node_of(site.run({"nlb3": 1})) == failing.name
    failing.report_file(declared, "Ready")
    assert site.node_of(waiting) == failing.name


def test_a_mapping_says_that_no_node_has_its_file(api, site):
    def expect(reason):
        site.wait_state("AcceleratorFunction", "matrix", reason)

    node = site.node()
    api.create(function_mapping("matrix", MATRIX), site.namespace)
    expect("DevicesFound")
    node.set_all(storedFunctions=[])
    expect("NoFile")
    node.set_all(afuId=MATRIX)
    expect("DevicesFound")
    declared = api.create(bitstream("matrix", MATRIX, "ab" * 32))
    expect("NoFile")
    node.report_file(declared, "Ready")
    expect("DevicesFound")


def test_a_mapping_counts_only_the_cards_that_its_namespace_can_have(api, site):
    def count():
        return api.get("AcceleratorFunction", "nlb0", site.namespace)["status"]["devices"]

    node = site.node(BLANK, BLANK)
    node.reserve(0, "others")
    node.reserve(1, site.namespace)
    api.create(function_mapping("nlb0", NLB0), site.namespace)
    site.wait_state("AcceleratorFunction", "nlb0", "DevicesFound")
    assert count() == 1
    node.reserve(1, "others")
    assert "kubectl fpga release" in site.wait_state("AcceleratorFunction", "nlb0", "Reserved")
    assert count() == 0


def test_a_pool_takes_the_spare_card_and_leaves_a_hand_loaded_functions_last(api, site):
    node = site.node(NLB0, BLANK, mode="af")
    api.create(function_mapping("by-hand", NLB0, "af"), site.namespace)
    site.wait_state("AcceleratorFunction", "by-hand", "DevicesFound")
    # Its first pod has had it loaded from the store, which no later pod would.
    node.set_all(storedFunctions=[NLB0, NLB3])
    node.set_status(0, bitstream={"storeId": NLB0, "payloadSha256": "ab" * 32},
                    conditions=[condition("Offered", False, "KubeletUnaware")])
    api.create(pool("nlb3", NLB3, 1))
    site.wait_members(node.device_name(1))

    api.patch("FpgaPool", "nlb3", {"spec": {"replicas": 2}})
    assert node.device_name(0) in site.wait_state("FpgaPool", "nlb3", "LastCard")
    assert "pool" not in node.spec(0)
    api.delete("AcceleratorFunction", "by-hand", site.namespace)
    site.wait_members(node.device_name(0), node.device_name(1))


def test_a_pool_moves_to_the_node_that_has_the_new_build(api, site):
    old, other = site.node(NLB0), site.node()
    api.create(pool("nlb0", NLB0, 1))
    site.wait_state("FpgaPool", "nlb0", "Filled")
    declared = api.create(bitstream("nlb0", NLB0, "ab" * 32))
    for node in (old, other):
        node.report_file(declared, "DownloadFailed")
    assert "is DownloadFailed" in site.wait_state("FpgaPool", "nlb0", "CannotLoad")
    site.wait_members(old.device_name(0))
    other.report_file(declared, "Ready")
    site.wait_members(other.device_name(0))


def test_a_pool_is_not_filled_by_a_port_whose_file_stops_pods(api, site):
    node = site.node(NLB0)
    api.create(pool("nlb0", NLB0, 1))
    site.wait_state("FpgaPool", "nlb0", "Filled")
    node.set_status(0, conditions=[
        {**condition("Prepared", False, "BitstreamInvalid"), "message": "it is cut short"}])
    assert "cut short" in site.wait_state("FpgaPool", "nlb0", "CannotLoad")


def test_a_pool_takes_a_reserved_card_only_for_a_team_that_maps_its_function(api, site):
    node = site.node(NLB0)
    node.reserve(0, site.namespace)
    wait_label(node, room(), "0")
    api.create(pool("nlb0", NLB0, 1))
    assert "1 more are reserved" in site.wait_state("FpgaPool", "nlb0", "TooFewDevices")
    api.create(function_mapping("nlb0", NLB0), site.namespace)
    site.wait_state("FpgaPool", "nlb0", "Filled")
