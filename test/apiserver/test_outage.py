"""The daemons that have few replicas look for a lost server often, and spare a busy one."""

import pytest

from support.fault_proxy import Answer, refusal
from support.outage import FIRST_PAUSE_MS, begin_outage, pauses
from support.replicas import Installation
from support.waiting import wait_for

RESOURCE = "acceleratorfunctions"


@pytest.mark.parametrize("status, expected", [(503, FIRST_PAUSE_MS), (429, 2 * FIRST_PAUSE_MS)])
def test_only_a_server_that_answers_gets_longer_pauses(api, daemon, tmp_path, status, expected):
    with Installation(api, tmp_path) as site:
        begin_outage(site.proxy, status)
        for each in (site.start("--log-level", "debug"),
                     daemon("controller", "--log-level", "debug", env=site.env)):
            wait_for(lambda: len(pauses(each, RESOURCE)) >= 2)
            assert pauses(each, RESOURCE)[:2] == [FIRST_PAUSE_MS, expected]


def break_lists_off(request):
    return Answer(200, b'{"items":[', {"Content-Length": 1000, "Connection": "close"})


def expire_watches(request):
    return refusal(410, "too old") if request.is_watch else None


@pytest.mark.parametrize("rule", [break_lists_off, expire_watches])
def test_a_server_that_fails_what_it_took_on_gets_longer_pauses(api, daemon, tmp_path, rule):
    with Installation(api, tmp_path) as site:
        site.proxy.rule = rule
        controller = daemon("controller", "--log-level", "debug", env=site.env)
        wait_for(lambda: len(pauses(controller, RESOURCE)) >= 2)
        assert pauses(controller, RESOURCE)[:2] == [FIRST_PAUSE_MS, 2 * FIRST_PAUSE_MS]
