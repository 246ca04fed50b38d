"""What a command reads from a control plane on which nothing else runs."""

import re

from support.binary import parse_metrics

# Not those that the API server reads for itself.
RESOURCES = re.compile(
    r'group="(kubefpga.io|fpga.intel.com|apps)"'
    r'|resource="(pods|nodes|events|resourceclaims|resourceclaimtemplates)"')


def _totals(api):
    samples = parse_metrics(api.request("GET", "/metrics"))
    return [sum(value for series, value in samples.items()
                if series.startswith(f"apiserver_response_sizes_{part}{{")
                and 'verb="WATCH"' not in series and RESOURCES.search(series))
            for part in ("count", "sum")]


def reads_of(api, action):
    """How many requests and how many bytes of answers, by the server's own count."""
    before = _totals(api)
    action()
    return tuple(int(after - earlier) for after, earlier in zip(_totals(api), before))
