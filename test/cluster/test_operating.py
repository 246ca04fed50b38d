"""The installed daemons have the rights to evict and to check a scraper, under the policies."""

from support import binary, cards, usage, workloads
from support.cards import NLB0
from support.cluster import NODE
from support.replacing import Replicas
from support.rig import KEEP_RUNNING, Rig
from support.waiting import wait_for


def test_a_pod_whose_card_goes_blank_is_replaced_and_its_team_is_charged(cluster, api):
    rig = Rig(api, NODE, cluster.cards, cluster.store)
    rig.cards = cards.find_cards(rig.root)
    rig.fill_store()
    team = rig.make_team()
    usage.add_account(api, team, "scraper")
    cluster.deploy(f"--set=prometheus.usage.scraper={team}/scraper")
    token = api.token("scraper", team, audiences=[usage.AUDIENCE])
    (agent,) = cluster.pods("agent")

    def scrape(token):
        return usage.scrape(8082, token, agent["status"]["podIP"], connect=cluster.connect)

    try:
        with Replicas(api, team, "server",
                      workloads.container("main", {"nlb0": 1}, KEEP_RUNNING)) as server:
            first = server.pod().wait_phase("Running")
            rig.held_port(first).reset()
            second = server.pod(after=first).wait_phase("Running")
            assert rig.held_port(second).afu_id == NLB0
            wait_for(lambda: first.events("FpgaFailed") and first.events("FpgaPodEvicted"))

            wait_for(lambda: f'pod="{second.name}",function="nlb0"' in scrape(token)[1])
            series = f'kubefpga_device_held_seconds_total{{namespace="{team}",function="nlb0"}}'
            assert binary.parse_metrics(scrape(token)[1])[series] > 0
            assert scrape(None)[0] == 401 and team not in cluster.scrape(agent)
    finally:
        rig.remove_teams()
    rig.wait_released()
