"""Delivery as pods see it. Downloads and their faults are in test/apiserver."""

import pytest

from support import cards
from support.cards import INTERFACE, NLB0, NLB3
from support.commands import command
from support.delivery import Build, Declaration, Signer, files_in
from support.file_server import Paused
from support.waiting import wait_for
from support.workloads import MATRIX

MIB = 1 << 20


def start_with_empty_store(rig, card_count, *flags):
    added = rig.add_cards(card_count)
    rig.store.mkdir(exist_ok=True)
    rig.agent_flags += flags
    rig.start_controller()
    rig.start_agent().wait_ready()
    rig.wait_allocatable(card_count)
    return added


def test_an_early_pod_waits_and_a_new_digest_reaches_only_later_ones(rig, team, server):
    old, new = Build(INTERFACE, NLB3, build=1), Build(INTERFACE, NLB3, build=2)
    paused = Paused(old.data)
    declaration = Declaration(rig.api, old, server.serve("/old", paused), name="nlb3")
    both = start_with_empty_store(rig, 2, "--download-stall-timeout", "1h")

    early = rig.run_lasting(team, NLB3)

    (event,) = wait_for(lambda: early.events("WaitingForBitstream"))
    assert "Bitstream nlb3 to be downloaded" in event
    assert rig.load_count() == 0
    paused.resume()
    early.wait_phase("Running")
    held = rig.held_port(early)
    (busy,) = [card for card in both if card.port is held]
    (idle,) = [card for card in both if card is not busy]

    declaration.change(url=server.serve("/new", new.data), sha256=new.sha256)
    declaration.wait()

    assert rig.run_once(team, NLB3).result() == [NLB3]
    assert idle.builds[-1] == "2"
    declaration.delete()
    wait_for(lambda: files_in(rig.store) == {old.kept_name})
    assert busy.builds == ["1"]
    assert "running" in early.container_status()["state"]


def test_with_public_keys_only_signed_files_are_loaded(rig, team, server, tmp_path):
    signer = Signer(tmp_path)
    (tmp_path / "keys.pem").write_text(signer.public_pem)
    unsigned, tampered, delivered = (Build(INTERFACE, afu_id) for afu_id in (NLB0, NLB3, MATRIX))
    unsigned.place_in(rig.store)
    tampered.place_in(rig.store).with_suffix(".gbs.sig").write_text(signer.base64(tampered))
    cards.damage(tampered.path_in(rig.store))
    declaration = Declaration(rig.api, delivered, server.serve("/file", delivered.data),
                              signature=signer.base64(delivered))
    start_with_empty_store(rig, 3, "--public-keys", tmp_path / "keys.pem")
    declaration.wait()

    pods = [rig.run_once(team, afu_id) for afu_id in (NLB0, NLB3, MATRIX)]

    pods[0].wait_blocked("only signed bitstreams are loaded")
    pods[1].wait_blocked("none of the public keys made it for this file")
    assert pods[2].result() == [MATRIX]
    assert {load["afu"] for card in rig.cards for load in card.loads} == {MATRIX}

    unsigned.path_in(rig.store).with_suffix(".gbs.sig").write_bytes(signer.der(unsigned))
    tampered.place_in(rig.store)
    for pod in pods[:2]:
        pod.nudge()
    assert [pod.result() for pod in pods[:2]] == [[NLB0], [NLB3]]


@pytest.fixture
def small_store(rig):
    """Here since it needs root, as the node does."""
    rig.store.mkdir()
    command("mount", "-t", "tmpfs", "-o", f"size={2 * MIB}", "tmpfs", rig.store)
    yield rig.store
    command("umount", "--lazy", rig.store)


def test_a_full_disk_leaves_the_store_whole(rig, server, small_store):
    old = Build(INTERFACE, NLB3)
    new = old.rebuilt(size=MIB)
    declaration = Declaration(rig.api, old, server.serve("/old", old.data))
    (small_store / "ballast").write_bytes(bytes(MIB + MIB // 2))
    rig.add_cards()
    rig.start_controller()
    rig.start_agent()
    declaration.wait()
    old.wait_in(small_store)
    whole_store = files_in(small_store)

    declaration.change(url=server.serve("/new", new.data), sha256=new.sha256)

    declaration.wait("DiskFull", "No space left on device", ready="0/1")
    wait_for(lambda: files_in(small_store) == whole_store)
    assert old.path_in(small_store).read_bytes() == old.data
    (small_store / "ballast").unlink()
    declaration.wait()
    new.wait_in(small_store)
