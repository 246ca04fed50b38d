"""Which changes a Bitstream takes, as from two teams whose files have one name."""

import pytest
import yaml

from support import bitstreams
from support.api import ApiError
from support.cards import INTERFACE, NLB3
from support.delivery import Build, Declaration, new_id
from support.workloads import pool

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


def test_a_rebuilt_xclbin_needs_no_owner_but_respects_one(ship):
    first, second, third = (Build("0" * 15 + "1", format="xclbin").data for _ in range(3))
    assert ship(first, None) == ship(second, None) == ship(first, "a") == ""
    assert "namespace a:" in ship(third, "b")


def test_a_bitstream_that_was_written_by_hand_is_told_how_to_take_a_rebuilt_xclbin(api):
    declaration = Declaration(api, Build(new_id(), data=b"unread"), "https://127.0.0.1/1")
    with pytest.raises(ApiError, match="set spec.format to xclbin"):
        declaration.change(afuId=new_id())
    declaration.change(afuId=new_id(), url="https://127.0.0.1/2.xclbin?token=a")
    declaration.change(afuId=new_id(), url="https://127.0.0.1/3", format="xclbin")
    declaration.delete()


@pytest.mark.parametrize("spec", [
    {}, {"afuId": NLB3}, {"bitstream": "a", "afuId": NLB3},
    {"bitstream": "a", "afuId": NLB3, "interfaceId": INTERFACE}])
def test_a_pool_names_a_bitstream_or_two_ids(api, spec):
    with pytest.raises(ApiError, match="either bitstream, or both"):
        api.create({**pool("pool", NLB3, 1), "spec": {"replicas": 1, **spec}})
