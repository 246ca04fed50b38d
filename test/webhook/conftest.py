import functools

import pytest

from support.admission import (
    ARRIA, NLB0, NLB3, STRATIX, Webhook, function, make_certificate, region, write_mappings)

MAPPINGS = [
    function("nlb0"),
    function("nlb0-alias"),
    function("nlb3", afu=NLB3),
    function("stratix-nlb0", STRATIX),
    function("nlb0-ready", mode="af"),
    function("nlb0-ready-alias", mode="af"),
    function("nlb3-ready", afu=NLB3, mode="af"),
    region("card"),
    region("stratix-card", STRATIX),
    function("nlb0", ARRIA, NLB0, namespace="limited"),
    function("nlb0", ARRIA, NLB0, namespace="developers"),
    region("card", namespace="developers"),
]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def start_webhook(certificate, tmp_path_factory):
    """For a test that needs one to itself: `with start_webhook(*flags) as webhook`."""
    mappings = write_mappings(tmp_path_factory.mktemp("mappings") / "mappings.yaml", MAPPINGS)
    return functools.partial(Webhook, certificate, "--mappings", mappings)


@pytest.fixture(scope="module")
def webhook(start_webhook):
    with start_webhook() as started:
        yield started.wait_ready()
