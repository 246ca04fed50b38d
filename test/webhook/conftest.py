import functools

import pytest

from support.admission import (
    ARRIA, NLB0, NLB3, STRATIX, Webhook, function, make_certificate, region, write_mappings)
from support.tuning import entry, kernel_tuning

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

# The first two have a key in common.
TUNINGS = [
    kernel_tuning("a", ["nlb0", "nlb3-ready"], [entry(WGS1=8), entry("Xger", device='$(A) "é$$')]),
    kernel_tuning("b", ["nlb3", "nlb3-ready", "card"], [entry(WGS1=16), entry("Copy")]),
    kernel_tuning("c", ["nlb0-alias", "unmapped"], [entry(precision=64)]),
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


@pytest.fixture(scope="module")
def full_webhook(certificate, tmp_path_factory):
    """With warm placement, and with its `tunings`. `flags` does the same for `kubefpga mutate`."""
    path = write_mappings(tmp_path_factory.mktemp("mappings") / "all.yaml", MAPPINGS + TUNINGS)
    flags = ["--mappings", path, "--warm-placement", "--tuning"]
    with Webhook(certificate, *flags) as started:
        started.flags, started.tunings = flags, TUNINGS
        yield started.wait_ready()
