"""Who has held which port for how long, and who may know."""

import collections
import time

import pytest

from support import binary, usage
from support.cards import NLB0, NLB3
from support.usage import AUDIENCE
from support.waiting import wait_for


@pytest.fixture
def monitoring(rig):
    namespace = rig.api.create_namespace()
    usage.add_account(rig.api, namespace, "prometheus")
    rig.agent_flags = ["--usage-scraper", f"{namespace}/prometheus",
                       "--usage-listen", "127.0.0.1:0"]
    return namespace


@pytest.fixture
def token(rig, monitoring):
    return rig.api.token("prometheus", monitoring, audiences=[AUDIENCE])


@pytest.fixture
def scrape(rig):
    return lambda *args, **options: usage.scrape(
        rig.agent.wait_log("serving usage")["port"], *args, **options)


def test_a_team_is_charged_its_time_also_across_a_killed_agent(rig, team, token, scrape):
    def read():
        status, text = scrape(token)
        assert status == 200, text
        return binary.parse_metrics(text)

    def seconds(function):
        return read().get(
            f'kubefpga_device_held_seconds_total{{namespace="{team}",function="{function}"}}', 0)

    def next_tick(function):
        """The counter as it changes, and the times between which it did."""
        earliest, before = time.monotonic(), seconds(function)
        after = wait_for(lambda: (now := seconds(function)) != before and now)
        return after, earliest, time.monotonic()

    rig.start(2)
    lasting, ending = (rig.run_lasting(team, each).wait_phase("Running") for each in (NLB0, NLB3))
    holder = (f'kubefpga_device_holder{{device="{rig.held_port(lasting).id}",namespace="{team}",'
              f'pod="{lasting.name}",function="nlb0"}}')
    wait_for(lambda: read().get(holder) == 1 and seconds("nlb3"))
    assert team not in rig.agent.get("/metrics")[1]

    first, first_earliest, first_latest = next_tick("nlb0")
    served = seconds("nlb3")
    rig.agent.kill()
    killed = time.monotonic()
    ending.remove()
    wait_for(lambda: time.monotonic() > killed + 4)
    rig.start_agent().wait_ready()

    last, last_earliest, last_latest = next_tick("nlb0")
    # A figure is saved before it is served, so allow it to be a moment old.
    assert last_earliest - first_latest - 1 <= last - first <= last_latest - first_earliest + 1
    wait_for(lambda: [name for name in read() if "holder" in name] == [holder])
    assert served <= seconds("nlb3") < served + 4


def test_only_the_named_scraper_is_answered(rig, team, monitoring, token, scrape):
    rig.start()
    for stranger, status, text in [
            (None, 401, "needs a bearer token"),
            ("secret", 401, "no service account's token"),
            (rig.api.token("prometheus", monitoring), 401, "one audience"),
            (rig.api.token("prometheus", monitoring, audiences=[AUDIENCE, "api"]), 401, "one aud"),
            (rig.api.token("default", team, audiences=[AUDIENCE]), 403, "not the one named"),
            (token[:-8] + "AAAAAAAA", 401, "turns the token down")]:
        answer = scrape(stranger, source="127.0.0.2")
        assert answer[0] == status and text in answer[1]
    assert scrape(token)[0] == 200


def test_strangers_cannot_flood_the_api_server_or_shut_the_scraper_out(rig, token, scrape):
    def reviews():
        return rig.api.count_requests("POST", resource="tokenreviews")

    def forge(sources):
        return collections.Counter(
            scrape(f"{token[:-8]}{number:08}", source=source)[0]
            for number, source in enumerate(sources))

    rig.start()
    before, began = reviews(), time.monotonic()
    assert forge(["127.0.0.2"] * 100) == {401: 1, 429: 99}
    assert scrape(token)[0] == 200
    assert forge(f"127.0.1.{host}" for host in range(1, 101)).keys() == {401, 429}
    assert [scrape(token)[0] for _ in range(20)] == [200] * 20
    assert 5 <= reviews() - before <= 5 + (time.monotonic() - began) / 20


def test_without_a_scraper_nothing_is_served_or_kept(rig):
    rig.start()
    assert not rig.agent.logs("serving usage") and not (rig.state / "usage").exists()


@pytest.mark.parametrize("scraper",
                         ["prometheus", "a/", "/b", "a/b/c", "system:serviceaccount:a:b"])
def test_a_scraper_must_be_a_service_account(scraper):
    result = binary.run("agent", "--node-name", "n", "--usage-scraper", scraper, status=2)
    assert "NAMESPACE/NAME" in result.stderr
