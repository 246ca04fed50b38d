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
CELSIUS = f"kubefpga_device_temperature_celsius{PORT}"
THRESHOLD = ('kubefpga_device_temperature_threshold_celsius'
             '{{node="{}",device="{}",level="{}"}}').format

# What every story has. The thresholds of other cards, here and elsewhere, must not count.
BACKGROUND = {
    'up{job="kubefpga-agent",node="n2"}': "1x30",
    THRESHOLD("n1", "0000:05:00.0-0", "warning"): "83x30",
    THRESHOLD("n1", "0000:05:00.0-0", "critical"): "88x30",
    **{THRESHOLD(node, device, level): "50x30" for level in ("warning", "critical")
       for node, device in [("n1", "0000:06:00.0-0"), ("n2", "0000:05:00.0-0")]},
}

# An alert's series; its values by the minute when all is well, and when the alert must fire.
CASES = {
    "KubefpgaWebhookDown": (WEBHOOK, "1x30", "1 0x29"),
    "KubefpgaNoLeader": ("kubefpga_leader", "1x27 0 0 0", "0x30"),
    "KubefpgaAgentDown": (AGENT, "1x25 0x4", "0x30"),
    "KubefpgaDeviceUnhealthy": (f"kubefpga_device_healthy{PORT}", "1x30", "0x30"),
    "KubefpgaResetsExhausted": (f"kubefpga_device_resets_exhausted{PORT}", "1x9 0x20", "0x29 1"),
    "KubefpgaDeviceFailedUnderPod": (f"kubefpga_device_holder_failed{PORT}", "1x9 0x20", "0x29 1"),
    "KubefpgaUsageNotScraped": ('up{job="kubefpga-usage",node="n2"}', "1x20 0x9", "0x30"),
    "KubefpgaDeviceThrottled": (f"kubefpga_device_throttled{PORT}", "0x20 1x9", "1x30"),
    "KubefpgaDeviceHot": (CELSIUS, "82x26 85x3", "82x20 83x9"),
    "KubefpgaDeviceOverheating": (CELSIUS, "87x30", "70x29 88"),
    "KubefpgaContainersCannotStart": (STARTS, "0x10 3x19", "0+4x30"),
    "KubefpgaBitstreamFailing": (
        'kubefpga_bitstream_failing{bitstream="fft",reason="Rejected"}', "_x26 1x3", "_x20 1x10"),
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


def story(series, expression, expected, minute=30):
    """A test for promtool. Each of these two maps labels to values."""
    return {"name": f"{expression} with {series}", "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{
                "expr": expression, "eval_time": f"{minute}m",
                "exp_samples": [{"labels": labels, "value": value}
                                for labels, value in expected.items()]}]}


def alert_story(alert, series, fires):
    count = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
    return story({**BACKGROUND, **series}, count, {"{}": int(fires)})


def test_each_alert_fires_when_it_should_and_not_before(rules, tmp_path):
    assert {rule["alert"] for rule in rules["groups"][0]["rules"]} == CASES.keys()
    assert f"{len(CASES)} rules found" in promtool(tmp_path, "check", rules)
    tests = [alert_story(alert, {series: values}, fires)
             for alert, (series, *both) in CASES.items() for fires, values in enumerate(both)]
    # A pod that was evicted between two scrapes, long ago and just now; and a card in service.
    failures = 'kubefpga_holder_failures_total{node="n1"}'
    tests += [
        alert_story("KubefpgaDeviceFailedUnderPod", {failures: "0x9 1x20"}, False),
        alert_story("KubefpgaDeviceFailedUnderPod", {failures: "0x29 1"}, True),
        alert_story("KubefpgaDeviceUnhealthy", {f"kubefpga_device_healthy{PORT}": "0x30",
                                                f"kubefpga_device_cordoned{PORT}": "1x30"}, False),
        alert_story("KubefpgaResetsExhausted", {f"kubefpga_device_resets_exhausted{PORT}": "1x30",
                                                f"kubefpga_device_cordoned{PORT}": "1x30"}, False)]
    assert "SUCCESS" in promtool(tmp_path, "test", {"rule_files": ["check.yaml"], "tests": tests})


def test_the_dashboards_queries_are_valid(queries, tmp_path):
    records = [{"record": f"query{number}", "expr": re.sub(r"\$__\w+", "5m", query)}
               for number, query in enumerate(queries)]
    report = promtool(tmp_path, "check", {"groups": [{"name": "dashboard", "rules": records}]})
    assert queries and f"{len(queries)} rules found" in report


def test_card_hours_add_up_over_nodes_an_agents_absence_and_a_reboot(queries, tmp_path):
    (query,) = (each for each in queries if "held_seconds" in each)
    held = 'kubefpga_device_held_seconds_total{{namespace="{}",function="f",node="{}"}}'.format
    series = {held("red", "n1"): "0+60x120",
              held("red", "n2"): "0+60x59 _x30 5400+60x30",
              held("blue", "n1"): "0+60x60 60+60x59"}
    expected = {'{namespace="red"}': 4, '{namespace="blue"}': 2}
    test = story(series, f"round({query.replace('$__range', '2h')}, 0.1)", expected, minute=120)
    assert "SUCCESS" in promtool(tmp_path, "test", {"tests": [test]})


def test_usage_is_served_and_scraped_only_with_a_scraper(objects):
    monitored = {"servicemonitor": {"enabled": True}}
    without = render({"prometheus": monitored, "agent": {"networkPolicy": {"enabled": True}}})
    for name in ("DaemonSet/kubefpga-agent", "NetworkPolicy/kubefpga-agent",
                 "Service/kubefpga-metrics", "ServiceMonitor/kubefpga-metrics"):
        assert '"usage"' in json.dumps(objects[name]) and "usage" not in json.dumps(without[name])

    public, usage = objects["ServiceMonitor/kubefpga-metrics"]["spec"]["endpoints"]
    assert [public] == without["ServiceMonitor/kubefpga-metrics"]["spec"]["endpoints"]
    assert "serviceaccount" not in usage["bearerTokenFile"]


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
