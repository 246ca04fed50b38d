"""Which pods may join a ResourceClaim that has its port already, on a real API server."""

import pytest

from support.api import ApiError
from support.chart import render
from support.operating import add_device
from support.replacing import allocated_claim, reserve
from support.waiting import wait_for

FIRST, SECOND = ({"metadata": {"name": name, "uid": name}} for name in ("first", "second"))


@pytest.fixture
def policy(api):
    objects = [obj for name, obj in render().items() if name.endswith("-closed-ports")]
    for obj in objects:
        api.apply(obj)
    yield
    for obj in objects:
        api.delete(f"{obj['apiVersion']}/{obj['kind']}", obj["metadata"]["name"])
    api.delete("FpgaDevice", None)


@pytest.mark.usefixtures("policy")
def test_a_closed_port_keeps_its_pods_and_gets_no_other(api, namespace):
    def refusal(claim, *pods):
        try:
            reserve(api, claim, *pods, dryRun="All")
        except ApiError as error:
            return error.message
        return None

    def label(value):
        api.patch("FpgaDevice", device, {"metadata": {"labels": {"kubefpga.io/closed": value}}})

    device = add_device(api, "a", 5, mode="dra")
    closed, *others = [
        reserve(api, allocated_claim(api, namespace, f"{node}{bus}", node, f"0000:0{bus}:00.0-0"),
                FIRST) for node, bus in [("a", 5), ("a", 6), ("b", 5)]]
    label("true")
    assert f"{device} is cordoned or has failed" in wait_for(lambda: refusal(closed, FIRST, SECOND))
    assert not refusal(closed, FIRST) and not refusal(closed)
    assert not any(refusal(claim, FIRST, SECOND) for claim in others)
    label(None)
    wait_for(lambda: not refusal(closed, FIRST, SECOND))
