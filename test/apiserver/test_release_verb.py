"""`kubefpga release`. The tests play the agents; test/multinode has the whole story."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.operating import add_device, set_device
from support.waiting import wait_for

RESERVED = {"reservedFor": "team", "reservedAt": "first"}


@pytest.fixture
def release(api, kubefpga, control_plane):
    yield lambda *args, status=0: kubefpga(
        "release", *args, "--kubeconfig", control_plane.kubeconfig, status=status)
    api.delete("FpgaDevice", None)


def asked(api):
    return {device["metadata"]["name"]: device["metadata"]["annotations"]["kubefpga.io/release"]
            for device in api.list("FpgaDevice") if "annotations" in device["metadata"]}


def test_a_nodes_cards_are_released_but_for_one_that_its_team_holds(api, release):
    add_device(api, "a", 1, 0, **RESERVED)
    add_device(api, "a", 1, 1, holder={"namespace": "team", "pod": "trainer"}, **RESERVED)
    awaited = add_device(api, "a", 2, holder={"namespace": "next", "pod": "waiting"}, **RESERVED)
    free = add_device(api, "a", 3)
    add_device(api, "b", 1, **RESERVED)

    with ThreadPoolExecutor() as threads:
        running = threads.submit(release, "--node", "a", status=1)
        assert wait_for(lambda: asked(api)) == {awaited: "first"}
        set_device(api, awaited, reservedFor=None, reservedAt=None)
        result = running.result()

    assert "held by pod team/trainer" in result.stderr
    assert result.stdout.splitlines() == [
        f"{awaited} released. The card's memory is not cleared: the next pod can read what "
        "namespace team left in it", f"{free} is not reserved"]
    assert list(asked(api)) == [awaited]


def test_it_fails_unless_the_agent_ends_the_reservation(api, release):
    name = add_device(api, "a", 1, **RESERVED)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(release, name, status=1)
        wait_for(lambda: asked(api))
        set_device(api, name, reservedAt="second")
        assert "another pod of namespace team has started" in running.result().stderr
    assert "has not answered" in release(name, "--wait", "0s", status=1).stderr


def test_a_doubtful_name_or_a_dry_run_releases_nothing(api, release):
    name = add_device(api, "a", 1, **RESERVED)
    add_device(api, "b", 1, **RESERVED)

    assert "name a device" in release(status=2).stderr
    assert "no device typo" in release(name, "typo", status=1).stderr
    assert "node c has no device" in release("--node", "c", status=1).stderr
    assert "add --node" in release("0000:01:00.0-0", status=1).stderr
    assert release("0000:01:00.0-0", "--node", "a", "--dry-run").stdout.startswith(
        f"{name} would be released")
    assert not asked(api)
