"""Events, as the agent reports a mistyped annotation of its node with them."""

import itertools

import pytest

from support.fault_proxy import refusal
from support.replicas import Installation
from support.waiting import wait_for

ANNOTATION = "fpga.intel.com/device-plugin-mode"


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        name = installation.namespace
        installation.grant_all_rights()
        api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
        installation.callback(api.delete, "Node", name)
        yield installation


@pytest.fixture
def mistype(api, daemon, site, tmp_path):
    """Makes the same mistake anew, and waits until the agent has seen it."""
    for folder in "sys", "dev", "store", "plugins", "resources", "state":
        (tmp_path / folder).mkdir()
    agent = daemon(
        "agent", "--node-name", site.namespace, "--root", tmp_path, "--store", tmp_path / "store",
        "--device-plugin-dir", tmp_path / "plugins", "--pod-resources-dir", tmp_path / "resources",
        "--state-dir", tmp_path / "state", env=site.env)
    agent.wait_log("mode set")

    def annotate(mode, answer):
        before = len(agent.logs(answer))
        api.patch("Node", site.namespace, {"metadata": {"annotations": {ANNOTATION: mode}}})
        wait_for(lambda: len(agent.logs(answer)) > before)

    # The agent acts on the latest value alone, and only a change shows that it has seen a good one.
    good_modes = itertools.cycle(["region", "af"])

    def mistype_once():
        annotate(next(good_modes), "mode set")
        annotate("regoin", "ignoring the node's mode annotation")

    return mistype_once


def events(site):
    return site.api.list("Event", "default", fieldSelector=f"involvedObject.name={site.namespace}")


def wait_count(site, count):
    wait_for(lambda: [event["count"] for event in events(site)] == [count])


def test_repeats_are_counted_in_one_event_that_describe_shows(api, control_plane, site, mistype):
    for count in 1, 2:
        mistype()
        wait_count(site, count)
    described = control_plane.kubectl("describe", "node", site.namespace).stdout
    [line] = [line for line in described.splitlines() if "InvalidFpgaMode" in line]
    assert "Warning" in line and "(x2 over" in line and "regoin" in line

    # As when it expires.
    api.delete("Event", events(site)[0]["metadata"]["name"], "default")
    mistype()
    wait_count(site, 3)


def test_events_wait_out_a_failing_server_without_holding_up_the_caller(site, mistype):
    site.proxy.rule = lambda request: refusal(503, "away") if "/events" in request.path else None
    for _ in range(5):
        mistype()
    assert not events(site)

    site.proxy.heal()
    wait_count(site, 5)
