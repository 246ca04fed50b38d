"""Good and bad builds of one Bitstream, under a stream of pods that keeps two nodes full."""

import time

import pytest

from support import workloads
from support.cards import INTERFACE
from support.delivery import Build, Declaration
from support.rig import KEEP_RUNNING, condition
from support.waiting import wait_for

COMPRESS = "c0de" * 8
IN_FLIGHT = 5  # one more than there are cards
PODS_IN_A_PHASE = 3


class Stream:
    """Each pod stays until its card's own log has been read, and then makes room for the next."""

    def __init__(self, team, nodes):
        self.team = team
        self.cards = {node.device_name(card.port): card for node in nodes for card in node.cards}
        self.bound_at = {}
        self.waiting = []
        self.builds = {}
        self.longest_wait = 0

    def advance(self):
        while len(self.waiting) < IN_FLIGHT:
            self.waiting.append(self.team.run("compress", KEEP_RUNNING))
        holders = {device["status"].get("holder", {}).get("uid"): device["metadata"]["name"]
                   for device in self.team.api.list("FpgaDevice")}
        for pod in list(self.waiting):
            status = pod.get()["status"]
            assert_no_failure(pod, status)
            if pod.uid in holders:
                self.bound_at.setdefault(pod, time.monotonic())
            if status["phase"] == "Running" and pod.uid in holders:
                self.longest_wait = max(self.longest_wait, time.monotonic() - self.bound_at[pod])
                self.builds[pod] = self.cards[holders[pod.uid]].loads[-1]["build"]
                self.waiting.remove(pod)
                pod.delete()

    def run_until(self, declaration, reason):
        """Returns the pods that have been created and run since the Bitstream had that reason."""
        def reached():
            self.advance()
            current = declaration.get()
            status = current.get("status", {})
            return (status.get("observedGeneration") == current["metadata"]["generation"]
                    and condition(current, "Ready")["reason"] == reason)

        wait_for(reached, f"the Bitstream to be {reason}")
        earlier = {*self.builds, *self.waiting}
        wait_for(lambda: self.advance() or len(self.builds.keys() - earlier) >= PODS_IN_A_PHASE,
                 "further pods to run", timeout=120)
        return self.builds.keys() - earlier

    def builds_of(self, pods):
        return {self.builds[pod] for pod in pods}


def assert_no_failure(pod, status):
    if status["phase"] == "Failed" or pod.events("Failed"):
        pytest.fail(f"{pod.name} has failed, or a start of it: {status}, {pod.events('Failed')}")


@pytest.fixture
def two_nodes(api, nodes):
    """The third one's cards are cordoned, or a spare card there would make every trial."""
    def cordon(wanted):
        for card in nodes[2].cards:
            api.patch("FpgaDevice", nodes[2].device_name(card.port), {"spec": {"cordoned": wanted}})

    cordon(True)
    nodes[2].wait_allocatable(0)
    for node in nodes[:2]:
        for card in node.cards:
            card.set_load_time(0.5)
    yield nodes[:2]
    cordon(None)


def test_no_pod_fails_through_a_good_build_a_dead_url_a_bad_crc_and_a_rollback(
        api, team, two_nodes, files):
    first, second, unserved, sound = (Build(INTERFACE, COMPRESS, build=n) for n in range(1, 5))
    declaration = Declaration(api, first, files.serve("/first", first.data), name="compress")
    api.create(workloads.function_mapping("compress", COMPRESS), team.namespace)
    wait_for(lambda: team.admit("compress"))
    stream = Stream(team, two_nodes)
    assert stream.builds_of(stream.run_until(declaration, "Staged")) == {"1"}

    declaration.redeclare(files, second)
    assert stream.builds_of(stream.run_until(declaration, "Staged")) == {"2"}

    declaration.change(url=f"{files.origin}/typo", sha256=unserved.sha256)
    pods = stream.run_until(declaration, "DownloadFailed")
    assert stream.builds_of(pods) == {"2"}
    assert all(wait_for(lambda: pod.events("EarlierBuild")) for pod in pods)

    declaration.redeclare(files, sound.damaged())
    assert stream.builds_of(stream.run_until(declaration, "Rejected")) == {"2"}
    assert declaration.get()["status"]["inService"] == second.sha256
    wait_for(lambda: any("CRC" in message for message in declaration.events("RolloutFailed")))

    downloads = len(files.requests)
    declaration.change(url=f"{files.origin}/first", sha256=first.sha256)
    assert stream.builds_of(stream.run_until(declaration, "Staged")) == {"1"}
    assert len(files.requests) == downloads

    saw_bad_file = [name for name, card in stream.cards.items() for load in card.loads
                    if (load["afu"], load["build"]) == (COMPRESS, "4")]
    assert len(saw_bad_file) == 1
    assert set(stream.builds.values()) == {"1", "2"}
    wait_for(lambda: all(device["status"]["healthy"] for device in api.list("FpgaDevice")))
    print(f"{len(stream.builds)} pods ran; from being given a port to Running, the longest took "
          f"{stream.longest_wait:.1f} s")
