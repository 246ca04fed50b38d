"""Seeded churn, with daemons killed at random."""

import random

from support.waiting import wait_for
from support.workloads import FUNCTIONS, admitted_container

POD_COUNT = 16
SEED = 1
CARD_COUNT = 4
IN_FLIGHT = 6
KILL_CHANCE = 0.3


def checking_container(name, afu_ids):
    """Fails unless its ports hold just these functions, at its start and again before its end."""
    check = f'[ "$(cat /run/kubefpga/ports/*/afu_id | sort | xargs)" = "{" ".join(afu_ids)}" ]'
    return admitted_container(name, *afu_ids, script=f"{check} && sleep 0.3 && {check}")


def draw_pod(chance):
    """Returns the containers and the init containers."""
    afu_ids = sorted(chance.choices(list(FUNCTIONS.values()), k=chance.choice([1, 1, 1, 2])))
    with_init = len(afu_ids) == 1 and chance.random() < 0.25
    inits = [checking_container("init", afu_ids)] if with_init else []
    return checking_container("main", afu_ids), inits


class Churn:
    def __init__(self, rig):
        self.rig = rig
        self.running = {}
        self.succeeded = 0

    def submit(self, team, main, inits):
        pod = self.rig.run(team, main, initContainers=inits)
        self.running[pod] = (team, main, inits)

    def collect(self):
        for pod, recipe in list(self.running.items()):
            status = pod.get()["status"]
            if status["phase"] not in ("Succeeded", "Failed"):
                continue
            del self.running[pod]
            if status["phase"] == "Succeeded":
                self.succeeded += 1
            # While a plugin is away kubelet turns pods away, and a Job would make another.
            elif status.get("reason", "").startswith(("UnexpectedAdmission", "OutOf")):
                self.submit(*recipe)
            else:
                raise RuntimeError(f"{pod.name} did not find its function: {status}")
            pod.delete()

    def wait_fewer_than(self, count):
        wait_for(lambda: self.collect() or len(self.running) < count, "pods to end", timeout=180)


def test_no_container_ever_finds_the_wrong_function(rig):
    chance = random.Random(SEED)
    rig.start(CARD_COUNT, load_time="300ms")
    teams = [rig.make_team(), rig.make_team()]
    churn = Churn(rig)
    kills = 0

    for _ in range(POD_COUNT):
        churn.wait_fewer_than(IN_FLIGHT)
        churn.submit(chance.choice(teams), *draw_pod(chance))
        if chance.random() < KILL_CHANCE:
            kills += 1
            if chance.random() < 0.6:
                rig.agent.kill()
                rig.start_agent()
            else:
                rig.controller.kill()
                rig.start_controller()
    churn.wait_fewer_than(1)

    rig.wait_released()
    assert churn.succeeded == POD_COUNT and kills > 0
