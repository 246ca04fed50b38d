"""The alert rules and the dashboard, through promtool."""

import json
import re

import pytest
import yaml

from support.chart import EVERY_OPTION, render
from support.commands import command
from support.paths import REPO, tool

WEBHOOK = 'up{job="kubefpga-webhook",pod="a"}'
AGENT = 'up{job="kubefpga-agent",node="n1"}'
PORT = '{node="n1",device="0000:05:00.0-0"}'
STARTS = 'kubefpga_container_starts_total{node="n1",result="error"}'

# An alert's series; its values by the minute when all is well, and when the alert must fire.
CASES = {
    "KubefpgaWebhookDown": (WEBHOOK, "1x30", "1 0x29"),
    "KubefpgaNoLeader": ("kubefpga_leader", "1x27 0 0 0", "0x30"),
    "KubefpgaAgentDown": (AGENT, "1x25 0x4", "0x30"),
    "KubefpgaDeviceUnhealthy": (f"kubefpga_device_healthy{PORT}", "1x30", "0x30"),
    "KubefpgaDeviceThrottled": (f"kubefpga_device_throttled{PORT}", "0x20 1x9", "1x30"),
    "KubefpgaContainersCannotStart": (STARTS, "0x10 3x19", "0+4x30"),
    "KubefpgaCacheStale": ('kubefpga_cache_age_seconds{pod="a"}', "70x30", "0+60x30"),
    "KubefpgaCertificateExpiring": (
        "kubefpga_certificate_expiry_timestamp_seconds", f"{56 * 3600}x30", f"{23 * 3600}x30"),
}


@pytest.fixture(scope="module")
def objects():
    return render(EVERY_OPTION)


@pytest.fixture
def rules(objects):
    return objects["PrometheusRule/kubefpga-metrics"]["spec"]


@pytest.fixture
def queries(objects):
    dashboard = json.loads(objects["ConfigMap/kubefpga-dashboard"]["data"]["kubefpga.json"])
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def promtool(folder, action, document):
    (folder / f"{action}.yaml").write_text(yaml.safe_dump(document))
    return command(tool("promtool"), action, "rules", f"{action}.yaml", cwd=folder).stdout


def test_each_alert_fires_when_it_should_and_not_before(rules, tmp_path):
    assert {rule["alert"] for rule in rules["groups"][0]["rules"]} == CASES.keys()
    assert f"{len(CASES)} rules found" in promtool(tmp_path, "check", rules)
    tests = [
        {"name": f"{alert} with {values}", "interval": "1m",
         "input_series": [{"series": series, "values": values}],
         "promql_expr_test": [{
             "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)',
             "eval_time": "30m", "exp_samples": [{"labels": "{}", "value": firing}]}]}
        for alert, (series, *both) in CASES.items() for firing, values in enumerate(both)]
    assert "SUCCESS" in promtool(tmp_path, "test", {"rule_files": ["check.yaml"], "tests": tests})


def test_the_dashboards_queries_are_valid(queries, tmp_path):
    records = [{"record": f"query{number}", "expr": query.replace("$__rate_interval", "5m")}
               for number, query in enumerate(queries)]
    report = promtool(tmp_path, "check", {"groups": [{"name": "dashboard", "rules": records}]})
    assert queries and f"{len(queries)} rules found" in report


def test_every_metric_that_is_used_is_defined(rules, queries):
    source = "".join(file.read_text() for file in REPO.glob("src/*/*.c"))
    used = set(re.findall(r"\bkubefpga_\w+", json.dumps([rules, queries])))
    defined = set(re.findall(r'\.name = "(kubefpga_\w+)"', source))
    assert used and not {name.removesuffix("_bucket") for name in used} - defined


def test_the_service_monitor_selects_the_metrics_service_alone(objects):
    wanted = objects["ServiceMonitor/kubefpga-metrics"]["spec"]["selector"]["matchLabels"].items()
    selected = [name for name, obj in objects.items()
                if obj["kind"] == "Service" and wanted <= obj["metadata"]["labels"].items()]
    assert selected == ["Service/kubefpga-metrics"]
