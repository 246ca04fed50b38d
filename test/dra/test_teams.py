"""As in every mode, a pod gets the build that was meant, and nothing that another team has left."""

import shutil

from support import binary, bitstreams, cards, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.claiming import device_name
from support.waiting import wait_for


def test_one_team_needs_no_file_and_another_team_or_a_new_build_has_the_port_loaded(rig):
    (card,) = rig.start(afu_id=NLB0)
    (rig.store / INTERFACE / f"{NLB0}.gbs").unlink()
    first, second = rig.make_team(), rig.make_team()
    assert rig.run_once(first, NLB0).result() == [NLB0]
    rig.wait_released()
    rig.agent.kill()
    shutil.rmtree(rig.state)
    rig.start_agent().wait_ready()

    refused = rig.run_once(second, NLB0)
    assert "another namespace" in refused.wait_unprepared("[BitstreamMissing]")
    assert not card.loads
    cards.store_bitstream(rig.store, NLB0, build=1)
    assert refused.result() == [NLB0]

    path = cards.store_bitstream(rig.store, NLB0, build=2)
    whole = path.read_bytes()
    path.write_bytes(whole[:30])
    pod = rig.run_once(second, NLB0)
    assert path.name in pod.wait_unprepared("[BitstreamInvalid]")
    path.write_bytes(whole)
    pod.nudge()
    assert pod.result() == [NLB0] and card.builds == ["1", "2"]


def test_a_load_by_hand_is_refused_under_a_pod_and_heard_of_otherwise(rig, team):
    (card,) = rig.start()
    program = "program", card.port.id, cards.make_bitstream(rig.root / "debug.gbs", NLB0, build=9)
    running = rig.run_lasting(team, NLB0).wait_phase("Running")
    assert f"{team}/{running.name}" in rig.by_hand(*program, status=1).stderr
    running.remove()
    rig.wait_saved_as_free()

    rig.by_hand(*program)
    assert rig.run_once(team, NLB0).result() == [NLB0]
    assert card.builds[1:] == ["9", card.builds[0]]


def test_a_container_can_tell_the_ports_of_two_aocx_files_apart(rig, team):
    rig.start(2)
    hashes = {"first": "1" * 40, "second": "f" * 40}
    for name, aocx_hash in hashes.items():
        inner = cards.make_bitstream(rig.root / "inner.gbs", NLB3, build=len(name)).read_bytes()
        (rig.store / INTERFACE / f"{aocx_hash}.aocx").write_bytes(bitstreams.aocx(inner, aocx_hash))
        rig.api.create(workloads.function_mapping(name, aocx_hash), team)
    script = ('cd /run/kubefpga/devices; for id in *; do echo $id; cat $id/mapping; '
              'grep -o "[1f]\\{40\\}" ../bitstreams/$id | head -n 1; done')

    words = rig.run(team, workloads.container("main", dict.fromkeys(hashes, 1), script)).result()

    told = {port_id: rest for port_id, *rest in zip(*[iter(words)] * 3)}
    for card in rig.cards:
        name, aocx_hash = told[card.port.id]
        assert aocx_hash == hashes[name] and card.builds == [str(len(name))]


def test_memory_is_cleared_for_another_namespace_or_the_scheduler_avoids_the_card(rig, team):
    clearable, unclearable = rig.add_cards(2)
    clearable.add_memory(clearable=True)
    unclearable.add_memory(clearable=False)
    rig.start(0)
    assert rig.run_once(team, NLB0, NLB0).result() == [NLB0, NLB0]
    clearable.use_memory()
    wait_for(lambda: rig.sliced()[device_name(unclearable.port.id)]["reservedFor"] == team)

    other = rig.make_team()
    running = rig.run_lasting(other, NLB0).wait_phase("Running")
    assert rig.held_port(running) is clearable.port and clearable.memory_is_clear
    waiting = rig.run_once(other, NLB0)
    waiting.wait_unallocatable()

    binary.run("release", "--kubeconfig", rig.cluster.kubeconfig, rig.device_name(unclearable.port))
    assert waiting.result() == [NLB0]


def test_ports_leave_the_slice_while_intels_plugin_is_on_the_node(rig, team):
    (card,) = rig.start()
    volume = {"name": "plugins", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}
    plugin = rig.run(team, workloads.container("main", {}, "sleep 3600"), volumes=[volume],
                     labels={"app": "intel-fpga-plugin"}, terminationGracePeriodSeconds=0)
    rig.wait_condition(card.port, "Offered", "ForeignDevices")
    rig.wait_sliced()
    plugin.remove()
    rig.wait_sliced(card.port)
