"""`helm upgrade` while pods come and go on every node."""

import itertools
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from support.multinode import FUNCTIONS, RECOVERY_SECONDS
from support.waiting import wait_for

IN_FLIGHT = 3
COMPONENTS = ("webhook", "controller", "agent")


class Stream:
    """Short pods, each of which must be admitted and must read its function."""

    def __init__(self, team):
        self.team = team
        self.functions = itertools.cycle(FUNCTIONS)
        self.running = {}
        self.admitted = self.succeeded = self.turned_away = 0

    def feed(self):
        self.team.admit("nlb0")
        self.admitted += 1
        if len(self.running) < IN_FLIGHT:
            function = next(self.functions)
            self.running[self.team.run(function)] = function

    def collect(self):
        for pod, function in list(self.running.items()):
            status = pod.get()["status"]
            # Kubelet does this to a pod that comes just as the agent stops: see docs/nodes.md.
            if status.get("reason", "").startswith(("UnexpectedAdmissionError", "OutOffpga")):
                self.turned_away += 1
            elif status["phase"] in ("Succeeded", "Failed"):
                assert pod.result() == [FUNCTIONS[function]]
                self.succeeded += 1
            else:
                continue
            del self.running[pod]


def test_an_upgrade_of_every_daemon_refuses_no_pod_and_disturbs_none(cluster, deploy, team, nodes):
    def daemons():
        return {pod["metadata"]["uid"] for name in COMPONENTS for pod in cluster.pods(name)}

    steady = [team.keep_running("matrix", on=node) for node in nodes]
    undisturbed = [pod.container_status() for pod in steady]
    old_daemons = daemons()
    stream = Stream(team)

    with ThreadPoolExecutor() as background:
        upgrade = background.submit(deploy, *(
            f"--set-string={name}.podAnnotations.upgrade={uuid.uuid4()}" for name in COMPONENTS))
        while not upgrade.done():
            stream.feed()
            stream.collect()
            time.sleep(0.2)  # the stream's pace
        upgrade.result()

    assert stream.succeeded, "no pod ran during the upgrade"
    wait_for(lambda: stream.collect() or not stream.running, "the last pods", RECOVERY_SECONDS)
    assert not daemons() & old_daemons
    assert [pod.container_status() for pod in steady] == undisturbed
    for pod in [team.run("nlb3", on=node) for node in nodes]:
        assert pod.result() == [FUNCTIONS["nlb3"]]
    print(f"{stream.admitted} dry runs were admitted, {stream.succeeded} pods succeeded, and "
          f"kubelet turned {stream.turned_away} away")
