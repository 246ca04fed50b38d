"""Renders charts/kubefpga."""

import json

import yaml

from support.commands import command
from support.paths import REPO, tool

CHART = REPO / "charts/kubefpga"
EVERY_OPTION = {
    "webhook": {"networkPolicy": {"enabled": True}, "tls": {"source": "certManager"}},
    "controller": {"networkPolicy": {"enabled": True}},
    "agent": {"networkPolicy": {"enabled": True},
              "emulate": {"cards": [{"interfaceId": "1" * 32, "afuId": "2" * 32}]}},
    "prometheus": {"servicemonitor": {"enabled": True}, "rules": {"enabled": True},
                   "usage": {"scraper": "monitoring/prometheus"}},
    "grafana": {"dashboard": {"enabled": True}},
}


def template(values=None, release="kubefpga", chart=CHART, check=True, plain=False):
    """The CompletedProcess of `helm template`. Unless plain, it is told kinds, as by a cluster."""
    kinds = [] if plain else ["--api-versions=batch/v1/Job"]
    return command(
        tool("helm"), "template", release, chart, "--namespace=kubefpga-system",
        "--kube-version=1.32.0", *kinds, "--values=-", stdin=json.dumps(values or {}), check=check)


def render(values=None, **options):
    """The objects, by "Kind/name"."""
    documents = yaml.load_all(template(values, **options).stdout, yaml.CSafeLoader)
    objects = [document for document in documents if document]
    by_name = {f"{obj['kind']}/{obj['metadata']['name']}": obj for obj in objects}
    assert len(by_name) == len(objects), "two objects have one name"
    return by_name


def pod_spec(objects, component):
    kind = "DaemonSet" if component == "agent" else "Deployment"
    return objects[f"{kind}/kubefpga-{component}"]["spec"]["template"]["spec"]
