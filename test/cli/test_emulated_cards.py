"""kubefpga emulate and program, and each way of steering an emulated card."""

import concurrent.futures
import contextlib
import json
import subprocess

import pytest

from support import binary, bitstreams, cards
from support.cards import BLANK, INTERFACE, NLB0, NLB3, OTHER_INTERFACE, add_card, make_bitstream
from support.paths import BINARY
from support.sysfs import Tree
from support.waiting import wait_for

SWITCHED = "pci0000:80/0000:80:01.0/0000:81:00.0/0000:82:00.0/0000:83:00.0"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def card(root):
    return add_card(root, afu_id=NLB0)


@pytest.fixture
def nlb3(tmp_path):
    return make_bitstream(tmp_path / "nlb3.gbs", NLB3)


def program(root, port, file, status=0):
    return binary.run("program", "--root", root, "--device", port.id, file, status=status)


def state(root):
    return [(row["healthy"], row["busy"], row["afuId"]) for row in cards.scan(root)]


@contextlib.contextmanager
def endless_load(root, card, file, *flags):
    """A load that has begun, and whose process is killed at the end."""
    card.set_load_time(3600)
    earlier = card.loads
    command = [BINARY, "program", "--root", root, "--device", card.port.id, file, *flags]
    with subprocess.Popen(command, env=binary.environment()) as process:
        try:
            wait_for(lambda: card.loads != earlier)
            yield
        finally:
            process.kill()


@pytest.fixture
def agent_state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture(params=["program", "fpga_tool"])
def load_by_hand(request, root, nlb3, agent_state):
    def run(port, *flags, status=0):
        operands = [nlb3] if request.param == "program" else ["-b", nlb3, "pr"]
        return binary.run(request.param, "--root", root, "--state-dir", agent_state, "-d", port.id,
                          *flags, *operands, status=status)
    return run


def notes(agent_state):
    return [path.read_text() for path in agent_state.glob("*.load")]


def test_a_port_that_a_pod_holds_is_loaded_only_by_force(root, load_by_hand, agent_state):
    card = add_card(root, ports=2)
    held, free = card.ports
    cards.save_as_held(agent_state, held.id)
    for flags in ([], ["--dry-run"]):
        message = load_by_hand(held, *flags, status=1).stderr
        assert "pod team/job holds the port; --force" in message
    assert (card.loads, notes(agent_state)) == ([], [])
    with held.opened():
        assert "is in use" in load_by_hand(held, "--force", status=1).stderr

    load_by_hand(free)
    load_by_hand(held, "--force")
    assert (held.afu_id, free.afu_id, len(notes(agent_state))) == (NLB3, NLB3, 2)


def test_a_holder_from_before_the_last_boot_does_not_count(card, load_by_hand, agent_state):
    cards.save_as_held(agent_state, card.port.id, boot_id="an earlier one")
    load_by_hand(card.port)
    assert card.port.afu_id == NLB3


def test_a_state_that_cannot_be_read_stops_the_load(card, load_by_hand, agent_state):
    (agent_state / "state.json").write_text("{")
    assert "see whether a pod holds the port" in load_by_hand(card.port, status=1).stderr
    assert card.loads == []


def test_every_load_leaves_the_agent_a_new_note(root, card, nlb3, load_by_hand, agent_state):
    seen = []
    for _ in range(2):
        load_by_hand(card.port)
        seen += notes(agent_state)
    with endless_load(root, card, nlb3, "--state-dir", agent_state):
        pass
    seen += notes(agent_state)
    card.set_load_time(0)
    card.fail_next("EIO")
    load_by_hand(card.port, status=1)
    seen += notes(agent_state)
    assert [note.split()[-1] for note in seen] == ["succeeded", "succeeded", "begun", "begun"]
    assert len(set(seen)) == len(seen)


def test_no_load_begins_that_the_agent_cannot_be_told_of(card, load_by_hand, agent_state):
    (agent_state / f"emulated-{card.port.id}.load").mkdir()
    assert "tell the node's agent" in load_by_hand(card.port, "--force", status=1).stderr
    assert card.loads == []


def test_a_pod_with_a_whole_card_has_no_agent_to_ask(card, load_by_hand, agent_state):
    agent_state.rmdir()
    load_by_hand(card.port)
    assert (card.port.afu_id, agent_state.exists()) == (NLB3, False)


def test_a_card_has_no_memory_and_needs_no_iommu_until_it_is_given_them(root, card):
    def isolation():
        return [(row["iommu"], row["memory"]) for row in cards.scan(root)]

    assert isolation() == [("unneeded", "none")]
    card.set_iommu("identity")
    card.add_memory(clearable=True)
    assert isolation() == [("identity", "clearable")]


def test_a_load_changes_its_port_alone(root, nlb3):
    card = add_card(root, ports=2)
    result = program(root, card.ports[1], nlb3)
    assert result.stdout == f"0000:05:00.0-1 (emulated) now holds AFU {NLB3}\n"
    assert [port.afu_id for port in card.ports] == [BLANK, NLB3]
    assert [(load["port"], load["afu"], load["result"]) for load in card.loads] == [
        ("1", NLB3, "ok")]
    assert {row["driver"] for row in cards.scan(root)} == {"emulated"}


def test_a_port_is_named_by_its_id_its_kernel_name_or_its_node(kubefpga, root, card, nlb3):
    (root / "link").symlink_to(f"dev/{card.port.name}")
    for name in (card.port.id, card.port.name, root / "dev" / card.port.name, root / "link"):
        kubefpga("program", "--root", root, "--device", name, nlb3)
    assert len(card.loads) == 4
    result = kubefpga("program", "--root", root, "--device", "dfl-port.9", nlb3, status=1)
    assert f"this machine has {card.port.id} ({card.port.name})" in result.stderr


def test_an_aocx_is_confirmed_by_its_inner_afu_id(root, card, nlb3):
    nlb3.write_bytes(bitstreams.aocx(nlb3.read_bytes()))
    program(root, card.port, nlb3)
    assert card.port.afu_id == NLB3


def test_the_function_comes_from_the_payload_and_not_from_the_metadata(root, card, nlb3):
    payload = bitstreams.payload_of(nlb3.read_bytes())
    nlb3.write_bytes(bitstreams.gbs(bitstreams.metadata(afu_id=NLB0), payload))
    assert f"shows AFU ID {NLB3}, not the {NLB0}" in program(root, card.port, nlb3, 1).stderr


def test_size_and_rebuilds(kubefpga, root, card, tmp_path):
    def info(name, **options):
        path = make_bitstream(tmp_path / name, NLB3.upper(), size=100_000, **options)
        return json.loads(kubefpga("bitstream", "info", path, "-o", "json").stdout)

    first, again, rebuilt = info("first"), info("again"), info("rebuilt", build=2)
    assert first == again and (first["fileSize"], first["afuId"]) == (100_000, NLB3)
    assert [key for key in first if first[key] != rebuilt[key]] == ["payloadSha256"]
    assert program(root, card.port, tmp_path / "rebuilt").stderr == ""
    assert card.loads[-1]["build"] == "2"


def test_an_open_port_is_not_loaded(root, card, nlb3):
    with card.port.opened():
        assert "another process has it open" in program(root, card.port, nlb3, 1).stderr
    assert card.loads == []
    program(root, card.port, nlb3)


def test_a_loading_port_is_busy_and_other_cards_load_meanwhile(root, card, nlb3):
    other = add_card(root)
    with endless_load(root, card, nlb3):
        program(root, other.port, nlb3)
        assert state(root) == [(True, True, ""), (True, False, NLB3)]
        assert card.port.afu_id == ""
        refusal = program(root, card.port, nlb3, status=1).stderr
        assert "is being loaded" in refusal and "reset" not in refusal
    assert len(card.loads) == 1


def test_a_load_outlives_its_process(root, card, nlb3):
    with endless_load(root, card, nlb3):
        assert state(root) == [(True, True, "")]
    assert state(root) == [(True, False, NLB3)]
    assert card.port.afu_id == NLB3


def test_a_port_can_die_during_a_load(root, card, nlb3):
    with endless_load(root, card, nlb3):
        card.port.die()
    assert state(root) == [(False, False, cards.DEAD)]


@pytest.mark.parametrize("cause, spoil", [
    ("CRC error", lambda card, file: cards.damage(file)),
    ("incompatible image", lambda card, file: file.write_bytes(bitstreams.gbs())),
    ("FIFO overflow", lambda card, file: card.fail_next("EIO", cards.OVERFLOW)),
    ("did not answer in time", lambda card, file: card.fail_next("ETIMEDOUT")),
])
def test_a_failed_load_disables_the_port_until_it_is_reset(root, card, nlb3, cause, spoil):
    spoil(card, nlb3)
    assert cause in program(root, card.port, nlb3, 1).stderr
    make_bitstream(nlb3, NLB3)
    assert f"kubefpga reset --device {card.pci_address}" in program(root, card.port, nlb3, 1).stderr
    assert (state(root), card.manager_state) == ([(False, False, "")], "write complete error")

    card.port.reset()
    program(root, card.port, nlb3)
    assert state(root) == [(True, False, NLB3)]


def test_a_failing_load_outlives_its_process_too(root, card, nlb3):
    card.fail_next("EIO", cards.CRC)
    with endless_load(root, card, nlb3):
        assert state(root) == [(True, True, "")]
    assert state(root) == [(False, False, "")]


@pytest.mark.parametrize("bit", [cards.TIMEOUT, cards.SECURE_LOAD])
def test_the_status_bits_that_dfl_drops_are_dropped(root, card, nlb3, bit):
    card.fail_next("EIO", bit)
    assert "the driver gives no reason" in program(root, card.port, nlb3, 1).stderr


@pytest.mark.parametrize("moment, complaint, left", [
    ("load", "did not answer in time", (False, False, "")),
    ("loaded", "did not answer in time", (True, False, NLB3)),
    ("close", "on closing the port: the port is disabled", (False, False, "")),
    ("clear", "after the load", (False, False, "")),
])
def test_a_missed_acknowledgement(root, card, nlb3, moment, complaint, left):
    card.port.set_errors(1)
    card.miss_acknowledgement(moment)
    assert complaint in program(root, card.port, nlb3, 1).stderr
    assert state(root) == [left]
    assert card.manager_state == ("unknown" if moment == "load" else "operating")


def test_a_disabled_port_does_not_hide_behind_its_neighbours_load(root, nlb3):
    card = add_card(root, ports=2)
    card.set_errors("nonfatal", 4)
    card.fail_next("EIO", cards.CRC)
    program(root, card.ports[0], nlb3, 1)
    program(root, card.ports[1], nlb3)
    assert card.manager_state == "operating"
    assert [(row["healthy"], row["needsReset"], row["errors"]) for row in cards.scan(root)] == [
        (False, True, {"nonfatal": "0x4"}), (True, False, {"nonfatal": "0x4"})]


def test_errors_cannot_be_cleared_in_the_deepest_throttling(root, card, nlb3):
    card.port.set_errors(0x10)
    (card.port.path / "power_state").write_text("0x6\n")
    assert "could not clear" in program(root, card.port, nlb3).stderr
    assert cards.scan(root)[0]["errors"] == {"port": "0x10"}


def test_a_dead_card_has_no_readings(root):
    add_card(root, ports=2).die()
    assert [(row["healthy"], row["temperatureCelsius"], row["powerWatts"])
            for row in cards.scan(root)] == [(False, None, None)] * 2


def test_a_refusal_by_the_driver_leaves_the_function(root, card, nlb3):
    card.fail_always("ENOMEM")
    program(root, card.port, nlb3, 1)
    program(root, card.port, nlb3, 1)
    assert state(root) == [(True, False, NLB0)]
    card.stop_failing()
    program(root, card.port, nlb3)
    assert [load["result"] for load in card.loads] == ["ENOMEM", "ENOMEM", "ok"]


def test_sensors_and_errors(root, card, nlb3):
    card.set_temperature(91.5)
    card.set_power(66)
    card.set_errors("nonfatal", 4)
    card.port.set_errors(0x10)
    card.port.set_throttled()
    [row] = cards.scan(root)
    assert (row["temperatureCelsius"], row["powerWatts"], row["throttled"]) == (91.5, 66, True)
    assert row["errors"] == {"port": "0x10", "nonfatal": "0x4"}
    program(root, card.port, nlb3)
    assert cards.scan(root)[0]["errors"] == {"nonfatal": "0x4"}


def test_a_card_vanishes_and_returns(root, card):
    card.vanish()
    assert state(root) == []
    assert add_card(root).pci_address != card.pci_address
    card.come_back()
    assert state(root) == [(True, False, NLB0), (True, False, BLANK)]


def test_cards_added_at_once_are_all_there(root):
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        added = list(pool.map(lambda _: add_card(root).pci_address, range(5)))
    assert [card.pci_address for card in cards.find_cards(root)] == sorted(added)


def test_with_an_index_a_card_is_kept_unless_it_is_another_card(root, nlb3):
    card = add_card(root, index=3, afu_id=NLB0)
    program(root, card.port, nlb3)
    assert len(add_card(root, index=3, afu_id=NLB0).loads) == 1
    assert state(root) == [(True, False, NLB3)]

    add_card(root, OTHER_INTERFACE, index=3)
    assert [(row["interfaceId"], row["afuId"]) for row in cards.scan(root)] == [
        (OTHER_INTERFACE, BLANK)]
    add_card(root, OTHER_INTERFACE, index=3, pci_path=SWITCHED)
    assert [row["id"] for row in cards.scan(root)] == ["0000:83:00.0-0"]


def test_a_card_under_a_switch(kubefpga, root):
    card = add_card(root, pci_path=SWITCHED, numa_node=1)
    assert card.region.parent.parent == root.resolve() / "sys/devices" / SWITCHED
    assert cards.scan(root)[0]["numaNode"] == 1
    assert (root / "sys/bus/pci/devices/0000:81:00.0/class").read_text() == "0x060400\n"
    result = kubefpga("emulate", "card", "--root", root, "--interface-id", INTERFACE,
                      "--pci-path", SWITCHED, status=1)
    assert "0000:83:00.0 is taken" in result.stderr


def test_a_card_that_is_not_emulated_is_never_replaced(kubefpga, root):
    _, port = Tree(root, "dfl").add_card("0000:3b:00.0")
    result = kubefpga("emulate", "card", "--root", root, "--interface-id", INTERFACE,
                      "--index", port.parent.name.removeprefix("region"), status=1)
    assert "not emulated" in result.stderr
    assert [row["driver"] for row in cards.scan(root)] == ["dfl"]


@pytest.mark.parametrize("verb, flag, value", [
    ("card", "--interface-id", "xyz"), ("card", "--afu-id", "abc"), ("card", "--ports", 0),
    ("card", "--ports", 5), ("card", "--index", 128), ("card", "--numa-node", 2**32),
    ("card", "--pci-path", "pci0000:00/../0000:05:00.0"),
    ("bitstream", "--afu-id", bitstreams.HASH), ("bitstream", "--size", 10),
    ("bitstream", "--size", 2**30 + 1),
])
def test_a_bad_flag_makes_nothing(kubefpga, root, verb, flag, value):
    result = kubefpga("emulate", verb, "--root" if verb == "card" else "--out", root,
                      "--interface-id", INTERFACE, "--afu-id", NLB3, flag, value, status=2)
    assert flag in result.stderr and not root.exists()
