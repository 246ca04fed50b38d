"""kubefpga reset, on emulated cards. test_drivers.py has its calls to the kernel."""

import contextlib
import signal
import subprocess

import pytest

from support import binary, cards
from support.cards import BLANK, NLB0, NLB3, add_card, make_bitstream
from support.paths import BINARY
from support.waiting import wait_for


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def card(root):
    return add_card(root, afu_id=NLB0, ports=2)


@pytest.fixture
def agent_state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def reset(root, agent_state):
    def run(device, *flags, status=0):
        return binary.run("reset", "--root", root, "--state-dir", agent_state, "--device", device,
                          *flags, status=status)
    return run


def state(root):
    return [(row["healthy"], row["afuId"]) for row in cards.scan(root)]


@contextlib.contextmanager
def reset_under_way(root, card, seconds):
    card.set_reset_time(seconds)
    command = [BINARY, "reset", "--root", root, "--device", card.pci_address]
    with subprocess.Popen(command, env=binary.environment()) as process:
        try:
            wait_for(lambda: card.resets)
            yield process
        finally:
            process.kill()
    card.set_reset_time(0)


def test_a_card_is_back_after_a_bad_file(root, card, reset, tmp_path):
    other = add_card(root)
    bad = make_bitstream(tmp_path / "bad.gbs", NLB3)
    cards.damage(bad)
    binary.run("program", "--root", root, "--device", card.port.id, bad, status=1)

    assert reset(card.pci_address).stdout.splitlines() == [
        f"Card {card.pci_address} is reset",
        f"{card.ports[0].id} (emulated) is dfl-port.0, and holds AFU {BLANK}",
        f"{card.ports[1].id} (emulated) is dfl-port.1, and holds AFU {NLB0}"]
    assert (card.manager_state, len(card.resets), other.resets) == ("unknown", 1, [])
    binary.run("program", "--root", root, "--device", card.port.id, make_bitstream(bad, NLB3))


def test_a_port_that_missed_an_acknowledgement_keeps_its_function(root, card, reset):
    card.port.disable()
    assert state(root) == [(False, ""), (True, NLB0)]
    reset(card.pci_address)
    assert state(root) == [(True, NLB0)] * 2


def test_a_fatal_error_keeps_loads_away_until_the_reset(root, card, reset, tmp_path):
    card.set_errors("catfatal", 0x40)
    load = ["program", "--root", root, "-d", card.port.id, make_bitstream(tmp_path / "f", NLB3)]
    assert "fatal error" in binary.run(*load, status=1).stderr
    assert card.loads == []
    reset(card.pci_address)
    binary.run(*load)


def test_a_card_goes_by_its_own_names_and_its_ports(root, card, reset):
    names = [card.pci_address, card.fme.name, card.ports[1].id, root / "dev" / card.port.name]
    for name in names:
        reset(name)
    assert len(card.resets) == len(names)
    for name in ("0000:77:00.0", "", "*", "../devices"):
        assert f"this machine has {card.pci_address}" in reset(name, status=1).stderr


def test_not_even_force_resets_a_card_that_a_process_has_open(card, reset):
    for opened, name in [(card.ports[1].opened, card.ports[1].name),
                         (card.fme_opened, card.fme.name)]:
        with opened():
            assert f"{name} is in use" in reset(card.port.id, "--force", status=1).stderr
    assert card.resets == []


def test_a_running_pod_on_any_port_stands_in_the_way_but_no_waiting_one(card, reset, agent_state):
    cards.save_as_held(agent_state, card.ports[1].id)
    assert "pod team/job holds the port; --force" in reset(card.port.id, status=1).stderr
    assert card.resets == []
    reset(card.port.id, "--force")
    cards.save_as_held(agent_state, card.ports[1].id, waiting=True)
    reset(card.port.id)
    assert len(card.resets) == 2


def test_the_result_is_checked_and_only_a_success_is_told_to_the_agent(card, reset, agent_state):
    card.port.disable()
    card.fail_resets()
    message = reset(card.pci_address, status=1).stderr
    assert "no better" in message and "power-cycle" in message and "kubefpga reset" not in message
    assert not list(agent_state.iterdir())
    card.stop_failing()
    reset(card.pci_address)
    assert len(list(agent_state.glob("*.reset"))) == 2


def test_a_dead_card_does_not_come_back(root, card, reset):
    card.die()
    assert "did not come back" in reset(card.pci_address, status=1).stderr
    assert state(root) == []


def test_the_whole_card_is_away_meanwhile_and_a_killed_reset_can_be_finished(root, card, reset):
    other = add_card(root)
    with reset_under_way(root, card, 3600):
        assert [row["card"] for row in cards.scan(root)] == [other.pci_address]
        assert "another reset is under way" in reset(other.pci_address, status=1).stderr
    reset(card.pci_address)
    assert state(root) == [(True, NLB0), (True, NLB0), (True, BLANK)]


def test_an_interruption_waits_until_the_card_is_back(root, card):
    with reset_under_way(root, card, 1) as process:
        process.send_signal(signal.SIGINT)
        process.wait()
    assert state(root) == [(True, NLB0)] * 2
