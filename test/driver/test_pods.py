"""Pods on a node whose kubelet, runtime and agent run in the guest, on the real driver.

The chart is installed as on any cluster. Kubelet makes an oops a panic, which ends the guest.
"""

import pytest

from support import cards, waiting
from support.api import load_yaml
from support.cards import NLB0, NLB3
from support.cluster import running_cluster
from support.commands import make
from support.paths import REPO
from support.rig import condition
from support.vm.guest import GUEST_SECONDS
from support.vm.node import KEEP_OPEN, PRINT_FUNCTIONS, SHARE_BUFFERS, TRY_EVERY_PORT, guest_node
from support.waiting import wait_for
from support.workloads import MATRIX

# A guest that gets little of a core is not a dead node.
NOTICE_LATER = f"--node-monitor-grace-period={GUEST_SECONDS}s"


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(fresh=True, env={"CONTROLLER_MANAGER_FLAGS": NOTICE_LATER}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def node(cluster):
    make("image")
    with pytest.MonkeyPatch.context() as patch, guest_node(cluster) as rig:
        patch.setattr(waiting, "DEADLINE_SECONDS", GUEST_SECONDS)
        rig.deploy()
        rig.join()
        yield rig


@pytest.fixture
def rig(node):
    # What waits on the API server would not notice a panic, and take minutes to fail.
    node.guest.check_running()
    node.fill_store()
    yield node
    print(node.describe())
    node.guest.check_running()
    node.remove_teams()
    node.wait_released()
    node.guest.check_kernel_log()


@pytest.fixture
def team(rig):
    rig.wait_allocatable(len(rig.ports))
    return rig.make_team()


def test_each_team_gets_its_function_on_a_card_with_clear_memory_and_no_other_port(rig, team):
    loads = rig.load_count()
    first = rig.run_job(team, "nlb3")
    assert first.result() == [NLB3]
    assert rig.load_count() == loads + 1
    wait_for(lambda: first.events("Programmed"))

    rig.card.memory.used = rig.card.memory.BANKS
    second = rig.run_job(rig.make_team(), "matrix", TRY_EVERY_PORT)
    assert sorted(second.result()) == [MATRIX, "refused"]
    assert rig.card.memory.used == 0
    wait_for(lambda: second.events("MemoryCleared"))


def test_the_examples_can_give_the_card_more_than_the_limit_on_locked_memory(rig, team):
    def run(like):
        return rig.run_job(team, "matrix", SHARE_BUFFERS, like).result()

    (as_root,), (as_user,) = (
        load_yaml(REPO / f"docs/examples/{family}-pod.yaml") for family in ("pac", "ofs"))
    assert run(as_root) == ["8192", MATRIX]
    assert "pin a buffer: Cannot allocate memory" in " ".join(run(as_user))

    rig.lift_memory_lock_limit()
    assert run(as_user) == ["unlimited", MATRIX]


def test_the_agent_mends_a_crc_error_and_the_pod_starts_once_the_file_is_sound(rig, team):
    rig.store_bitstream(NLB0, damaged=True)
    loads = rig.load_count()
    pod = rig.run_job(team, "nlb0")
    wait_for(lambda: pod.events("CardReset"))
    for port in rig.ports:
        rig.wait_status(port, healthy=True)
    pod.nudge()
    pod.wait_blocked("[BitstreamRejected]")

    rig.store_bitstream(NLB0)
    pod.nudge()
    assert pod.result() == [NLB0]
    assert [load.errors for load in rig.card.reconfiguration.loads[loads:]] == [cards.CRC, 0]


def test_a_port_that_a_jobs_end_disables_is_reset_once_its_neighbours_job_has_ended(rig, team):
    jobs = [rig.run_job(team, "matrix", KEEP_OPEN) for _ in rig.ports]
    for job in jobs:
        wait_for(lambda: job.output() == [MATRIX])
    port = rig.held_port(jobs[0])
    port.registers.missed_acknowledgements = 1
    jobs[0].remove()
    wait_for(lambda: "once no container runs on it"
             in condition(rig.device(port), "Healthy")["message"])
    rig.wait_allocatable(1)
    refusal = rig.in_agent("reset", "--force", "--device", port.id, check=False)
    assert refusal.returncode == 1 and "in use" in refusal.stderr

    jobs[1].remove()
    rig.wait_status(port, healthy=True, afuId=MATRIX)
    rig.wait_allocatable(2)


def test_the_agents_pod_can_keep_processes_from_a_port_that_cannot_be_released(rig, team):
    # For a dead card's, `reset` needs the right to load a device rule, and the host's root cgroup.
    reset = "reset", "--device", rig.card.physical.address
    rig.card.dead = True
    assert "did not come back" in rig.in_agent(*reset, check=False).stderr
    rig.card.dead = False
    rig.in_agent(*reset)
    for port in rig.ports:
        rig.wait_status(port, healthy=True)


def test_in_mode_dra_a_pod_whose_card_times_out_starts_once_it_is_reset(rig, team):
    # This comes late, since the node and the webhook stay in that mode.
    rig.set_mode("dra")
    rig.deploy("--set", "webhook.claims=true")
    for port in rig.ports:
        rig.wait_status(port, mode="dra")
    # A reset by hand ends the pause that has grown with each of the agent's own.
    rig.in_agent("reset", "--device", rig.ports[0].id)

    loads = rig.load_count()
    rig.card.reconfiguration.next_errors = cards.TIMEOUT
    pod = rig.run_job(team, "nlb3", f"{PRINT_FUNCTIONS}; {TRY_EVERY_PORT}")
    pod.wait_unprepared("gives no reason")
    assert sorted(pod.result()) == [NLB3, NLB3, "refused"]
    assert [load.errors for load in rig.card.reconfiguration.loads[loads:]] == [cards.TIMEOUT, 0]


def test_the_agent_sets_up_an_ofs_card_and_a_pod_gets_its_group_but_not_its_fme(rig):
    # This comes last, since the card stays and the other one is left cordoned.
    for other in rig.ports:
        rig.wait_status(other, healthy=True)
        rig.api.patch("FpgaDevice", rig.device_name(other), {"spec": {"cordoned": True}})
        rig.wait_condition(other, "Offered", "Cordoned")
    port = rig.add_ofs_card()
    rig.wait_status(port, healthy=True, afuId=cards.BLANK)
    group = rig.guest.sh("echo /dev/vfio/[0-9]*")

    script = f"trap exit TERM; exec 3<{group}; ls /dev/dfl-* /dev/vfio/*; sleep 3600 & wait"
    job = rig.run_job(rig.make_team(), "nlb3", script)
    wait_for(lambda: job.output() == ["/dev/dfl-port.2", group, "/dev/vfio/vfio"])
    rig.wait_status(port, afuId=NLB3)

    resets = port.registers.resets, rig.ofs_card.region[0].resets
    refusal = rig.in_agent("reset", "--force", "--device", port.id, check=False)
    assert f"{group} is in use" in refusal.stderr
    assert (port.registers.resets, rig.ofs_card.region[0].resets) == resets
