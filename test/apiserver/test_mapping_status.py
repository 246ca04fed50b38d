"""The status that the controller gives to mappings. The tests play the agents."""

import uuid

import pytest

from support.cards import NLB0, NLB3
from support.claiming import build, fpga_function
from support.control_plane import CRDS, ControlPlane
from support.operating import add_device, condition, set_device
from support.policies import refusing
from support.simulated_node import SimulatedNode
from support.waiting import wait_for
from support.workloads import function_mapping, region_mapping


@pytest.fixture
def interface(api):
    """An interface ID that no other test's device has."""
    yield uuid.uuid4().hex
    api.delete("FpgaDevice", None)


@pytest.fixture
def controller(daemon, control_plane):
    return daemon("controller", "--kubeconfig", control_plane.kubeconfig).wait_ready()


@pytest.fixture
def expect(api, namespace, controller):
    """Waits for a mapping's count and reason, and returns the mapping."""
    def wait(name, devices, reason, kind="AcceleratorFunction"):
        def current():
            mapping = api.get(kind, name, namespace)
            status = mapping.get("status", {})
            assert status.get("observedGeneration") == mapping["metadata"]["generation"]
            available, = status["conditions"]
            assert (status["devices"], available["reason"]) == (devices, reason)
            assert (available["type"], available["status"]) == ("Available", str(devices > 0))
            return mapping

        return wait_for(current, name)

    return wait


def status_writes(api):
    return api.count_requests("PATCH", "APPLY", group="fpga.intel.com")


def test_it_follows_the_devices(api, namespace, interface, expect):
    api.create(function_mapping("loaded", NLB3, "region", interface), namespace)
    api.create(function_mapping("fixed", NLB3, "af", interface), namespace)
    expect("loaded", 0, "NoSuchInterface")

    first, second = (add_device(api, "n", bus, interfaceId=interface) for bus in (1, 2))
    expect("loaded", 2, "DevicesFound")
    expect("fixed", 0, "WrongMode")

    set_device(api, first, mode="af", afuId=NLB0)
    expect("loaded", 1, "DevicesFound")
    expect("fixed", 0, "NotLoaded")

    set_device(api, first, afuId=NLB3)
    set_device(api, second, healthy=False)
    expect("fixed", 1, "DevicesFound")
    expect("loaded", 0, "Unhealthy")

    set_device(api, first, conditions=[condition("Offered", False, "ForeignDevices")])
    api.delete("FpgaDevice", second)
    expect("fixed", 0, "Unhealthy")
    expect("loaded", 0, "WrongMode")


def test_a_function_counts_the_devices_that_have_their_builds_file(
        api, namespace, interface, expect):
    def message(devices, reason):
        [available] = expect("f", devices, reason, "FpgaFunction")["status"]["conditions"]
        return available.get("message")

    other = uuid.uuid4().hex
    builds = [build(f"b{interface}", NLB0, interface), build(f"b{other}", NLB3, other)]
    names = [each["metadata"]["name"] for each in builds]
    api.create(fpga_function("f", *names), namespace)
    assert message(0, "MissingBitstream") == f"there is no Bitstream named {' or '.join(names)}"
    for each in builds:
        api.create(each)
    message(0, "NoSuchInterface")

    first, second = SimulatedNode(api, [NLB0] * 2, "region"), SimulatedNode(api, [NLB0], "dra")
    first.set_all(interfaceId=interface)
    assert "mode dra" in message(0, "WrongMode")
    first.set_all(mode="dra")
    second.set_all(interfaceId=other)
    message(0, "NoFile")

    first.report_file(builds[0], "Ready")
    second.report_file(builds[0], "Ready")
    message(2, "DevicesFound")
    second.report_file(builds[1], "Ready")
    message(3, "DevicesFound")
    first.reserve(0, "others")
    first.set_status(1, healthy=False)
    message(1, "DevicesFound")

    api.delete("Bitstream", names[0])
    assert names[0] in message(1, "MissingBitstream")
    api.create(build(names[0], NLB0, other))
    assert f"are both for interface {other}" in message(0, "InterfaceClash")


def test_it_follows_loads_and_reservations_in_mode_dra(
        api, namespace, interface, expect, controller, daemon, control_plane):
    controller.stop()
    daemon("controller", "--kubeconfig", control_plane.kubeconfig, "--claims")
    device = add_device(api, "n", 1, interfaceId=interface, mode="dra", afuId=NLB0)
    api.create(function_mapping("fixed", NLB3, "af", interface), namespace)
    expect("fixed", 0, "NotLoaded")
    set_device(api, device, afuId=NLB3)
    expect("fixed", 1, "DevicesFound")
    set_device(api, device, reservedFor="others")
    expect("fixed", 0, "Reserved")


def test_it_follows_a_nodes_death_and_return(api, namespace, interface, expect):
    nodes = [SimulatedNode(api, [], "region") for _ in range(2)]
    for node in nodes:
        add_device(api, node.name, 1, interfaceId=interface)
    api.create(function_mapping("f", NLB3, "region", interface), namespace)
    expect("f", 2, "DevicesFound")

    nodes[0].set_ready("Unknown")
    expect("f", 1, "DevicesFound")
    nodes[1].set_ready("False")
    assert "down" in expect("f", 0, "Unhealthy")["status"]["conditions"][0]["message"]
    nodes[0].set_ready("True")
    expect("f", 1, "DevicesFound")


def test_it_follows_the_namespace(api, namespace, interface, expect):
    for bus, port in ((1, 0), (1, 1), (2, 0), (2, 1)):
        add_device(api, "n", bus, port, interfaceId=interface, mode="regiondevel",
                   healthy=(bus, port) != (2, 1))
    api.create(function_mapping("f", NLB3, "region", interface), namespace)
    api.create(function_mapping("short", "12345678", "af", interface), namespace)
    expect("f", 0, "WrongMode")
    assert "mode: region" in expect("short", 0, "Invalid")["status"]["conditions"][0]["message"]

    api.create(region_mapping("card", interface), namespace)
    expect("card", 1, "DevicesFound", "FpgaRegion")
    expect("f", 1, "DevicesFound")

    api.create(region_mapping("f", interface), namespace)
    expect("f", 0, "Ambiguous")
    api.patch("FpgaRegion", "card", {"spec": {"interfaceId": "0" * 32}}, namespace)
    expect("card", 0, "NoSuchInterface", "FpgaRegion")


def test_it_is_written_only_on_change(api, namespace, interface, expect, daemon, control_plane,
                                      controller):
    device = add_device(api, "n", 1, interfaceId=interface)
    api.create(function_mapping("f", NLB3, "region", interface), namespace)
    expect("f", 1, "DevicesFound")
    since = "2001-01-01T00:00:00Z"
    api.patch("AcceleratorFunction", "f", [
        {"op": "replace", "path": "/status/conditions/0/lastTransitionTime", "value": since}],
        namespace, "status")
    wait_for(lambda: all("status" in mapping for kind in ("AcceleratorFunction", "FpgaRegion")
                         for mapping in api.list(kind)))
    controller.stop()
    daemon("controller", "--kubeconfig", control_plane.kubeconfig).wait_ready()

    def fence(name):
        """Its status shows that the controller has seen all that came before."""
        api.create(region_mapping(name, "0" * 32), namespace)
        expect(name, 0, "NoSuchInterface", "FpgaRegion")

    fence("before")
    writes = status_writes(api)
    set_device(api, device, afuId=NLB0, temperatureCelsius=70, holder={"pod": "p"},
               conditions=[condition("Offered", False, "Moving")])
    fence("after")
    wait_for(lambda: status_writes(api) == writes + 1)

    add_device(api, "n", 2, interfaceId=interface)
    status = expect("f", 2, "DevicesFound")["status"]
    assert status["conditions"][0]["lastTransitionTime"] == since


def test_a_failed_card_has_conditions_written_at_once_and_many_counts_later(
        api, namespace, interface, expect, controller):
    def gauge(mode):
        return controller.metric("kubefpga_mapping_devices", interface_id=interface, mode=mode)

    names = [f"f{number}" for number in range(52)]  # more than one round writes
    failing = [add_device(api, "n", 1, interfaceId=interface),
               add_device(api, "n", 2, interfaceId=interface, mode="af", afuId=NLB0)]
    add_device(api, "n", 3, interfaceId=interface)
    api.create(function_mapping("fixed", NLB0, "af", interface), namespace)
    for name in names:
        api.create(function_mapping(name, uuid.uuid4().hex, "region", interface), namespace)
    for name in names:
        expect(name, 2, "DevicesFound")
    assert sum(interface in series for series in controller.metrics()) == 2

    writes = status_writes(api)
    for device in failing:
        set_device(api, device, healthy=False)
    expect("fixed", 0, "Unhealthy")
    assert (gauge("region"), gauge("af")) == (1, 0)
    assert controller.metric("kubefpga_mapping_counts_outdated") == len(names)
    wait_for(lambda: status_writes(api) == writes + 1)

    for name in names:
        expect(name, 1, "DevicesFound")
    wait_for(lambda: controller.metric("kubefpga_mapping_counts_outdated") == 0)
    api.delete("AcceleratorFunction", None, namespace)


def test_a_refused_write_holds_up_no_other(api, namespace, interface, expect, controller):
    api.create(function_mapping("other", NLB3, "region", interface), namespace)
    api.create(function_mapping("frozen", NLB3, "region", interface), namespace)

    def is_refused():
        """Until the policy is in force, a new spec gets its status."""
        api.patch("AcceleratorFunction", "frozen", {"spec": {"afuId": uuid.uuid4().hex}}, namespace)
        return controller.logs("cannot reconcile; retrying", queue="mapping-status")

    with refusing(api, "fpga.intel.com", "acceleratorfunctions/status", "frozen"):
        add_device(api, "n", 1, interfaceId=interface)
        expect("other", 1, "DevicesFound")
        wait_for(is_refused)
        add_device(api, "n", 2, interfaceId=interface)
        expect("other", 2, "DevicesFound")
        api.delete("AcceleratorFunction", "frozen", namespace)


def test_nothing_is_written_under_crds_without_a_status_until_ours_replace_them(daemon):
    with ControlPlane(crds=CRDS) as plane:
        api = plane.api
        functions = "acceleratorfunctions.fpga.intel.com"
        # As Intel's is.
        api.patch("CustomResourceDefinition", functions,
                  [{"op": "remove", "path": "/spec/versions/0/subresources"}])
        wait_for(lambda: "acceleratorfunctions/status" not in str(
            api.request("GET", "/apis/fpga.intel.com/v2")))
        api.create(function_mapping("f", NLB3), "default")
        api.create(region_mapping("r"), "default")

        controller = daemon("controller", "--kubeconfig", plane.kubeconfig).wait_ready()
        wait_for(lambda: "status" in api.get("FpgaRegion", "r", "default"))
        assert "status" not in api.get("AcceleratorFunction", "f", "default")
        assert controller.metric("kubefpga_api_requests_total", code="404") == 0
        assert not controller.logs(level="warning") and not controller.logs(level="error")

        api.apply_crds(*CRDS)
        wait_for(lambda: "status" in api.get("AcceleratorFunction", "f", "default"))
        controller.stop()
