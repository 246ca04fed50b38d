"""An idle agent backs off from an API server that is away, and one with a waiting pod does not."""

from support.cards import NLB0
from support.dra_rig import agent_token
from support.outage import check_that_a_pod_ends_the_backoff


def test_a_waiting_claim_cuts_the_backoff_short(rig, team, tmp_path):
    pod = check_that_a_pod_ends_the_backoff(rig, tmp_path, agent_token(rig.api, rig.node),
                                            lambda: rig.run_once(team, NLB0))
    assert pod.output() == [NLB0]
