"""Two teams whose files have one name, and so their Bitstreams."""

import pytest
import yaml

from support import bitstreams
from support.cards import INTERFACE, NLB3
from support.delivery import Build, new_id

FIRST = Build(INTERFACE, NLB3).data
REBUILT = Build(INTERFACE, NLB3, size=5000).data
ANOTHER_FUNCTION = Build(INTERFACE, new_id()).data
ANOTHER_INTERFACE = Build(new_id(), NLB3).data


@pytest.fixture
def ship(kubefpga, control_plane, api, tmp_path):
    """Applies the Bitstream for a file, and returns the API server's complaint."""
    def ship(data, team, *flags):
        (tmp_path / "accel.gbs").write_bytes(data)
        printed = kubefpga("bitstream", "manifest", tmp_path / "accel.gbs", *flags,
                           "--url=https://127.0.0.1/accel.gbs", *(["-n", team] if team else []))
        declaration = printed.stdout.split("---\n")[0]
        result = control_plane.kubectl("apply", "-f", "-", stdin=declaration, check=False)
        wanted = yaml.safe_load(declaration)
        stored = api.get("Bitstream", wanted["metadata"]["name"])
        assert (stored["spec"] == wanted["spec"]) == (result.returncode == 0)
        return result.stderr

    yield ship
    api.delete("Bitstream", None)


@pytest.mark.parametrize("owner, team, data", [
    ("a", "b", ANOTHER_FUNCTION), ("a", "b", ANOTHER_INTERFACE), ("a", "b", REBUILT),
    ("a", "b", FIRST), ("a", None, REBUILT), (None, "b", ANOTHER_FUNCTION),
    (None, None, ANOTHER_INTERFACE),
], ids=["function", "interface", "build", "same", "for nobody", "of nobody", "nobody twice"])
def test_another_teams_file_needs_another_name(ship, owner, team, data):
    assert ship(FIRST, owner) == ""
    refusal = ship(data, team)
    assert "--name" in refusal and (not owner or f"namespace {owner}:" in refusal)
    assert ship(data, team, "--name=mine") == ""


def test_a_build_for_other_cards_replaces_not_even_the_teams_own(ship):
    assert ship(FIRST, "a") == ""
    assert "for other cards" in ship(ANOTHER_INTERFACE, "a")


@pytest.mark.parametrize("owner, team, data", [
    ("a", "a", REBUILT), ("a", "a", bitstreams.aocx()), (None, "a", REBUILT),
], ids=["a new build", "an AOCX, whose ID is its hash", "one that had no owner"])
def test_what_may_be_applied_over_a_file(ship, owner, team, data):
    assert ship(FIRST, owner) == ""
    assert ship(data, team) == ""
