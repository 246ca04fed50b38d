"""The installed release as a whole."""

from support import workloads
from support.binary import parse_metrics
from support.cards import NLB3
from support.cluster import CARD_COUNT, INTERFACE_ID, SYSTEM_NAMESPACE
from support.waiting import wait_for

REPLICAS = {"webhook": 2, "controller": 2, "agent": 1}


def test_every_pod_is_ready_and_none_lacks_a_permission(cluster):
    for component, replicas in REPLICAS.items():
        def ready_pods():
            pods = cluster.pods(component)
            ready = [status["ready"] for pod in pods
                     for status in pod["status"].get("containerStatuses", [])]
            return ready == [True] * replicas and pods

        for pod in wait_for(ready_pods, f"the {component}'s pods"):
            series = parse_metrics(cluster.scrape(pod))
            requests = [name for name in series if name.startswith("kubefpga_api_requests_total")]
            assert requests and not [name for name in requests if 'code="403"' in name]


def test_the_cards_are_shown_as_emulated(api):
    def drivers():
        return [device.get("status", {}).get("driver") for device in api.list("FpgaDevice")]

    wait_for(lambda: drivers() == ["emulated"] * CARD_COUNT)


def test_an_upgrade_that_replaces_every_daemon_disturbs_no_running_pod(
        cluster, api, namespace, kubefpga, tmp_path):
    def state():
        pod = api.get("Pod", "steady", namespace)["status"]
        loads = [device["status"]["programCount"] for device in api.list("FpgaDevice")]
        return pod["phase"], pod.get("containerStatuses"), loads

    def daemons():
        return {pod["metadata"]["uid"] for component in REPLICAS for pod in cluster.pods(component)}

    kubefpga("emulate", "bitstream", "--interface-id", INTERFACE_ID, "--afu-id", NLB3,
             "--out", tmp_path / "nlb3.gbs")
    kubefpga("bitstream", "install", "--force", "--store", cluster.store, tmp_path / "nlb3.gbs")
    workloads.map_functions(api, namespace, ["nlb3"])
    asking = workloads.container("main", {"nlb3": 1}, "sleep 3600")
    api.create(workloads.pod(asking, name="steady"), namespace)
    wait_for(lambda: state()[0] == "Running")
    before, old_daemons = state(), daemons()

    # This changes every pod. The other tests do not mind the setting, so it stays.
    cluster.deploy("--set=global.logFormat=json")

    assert not daemons() & old_daemons
    assert state() == before
    assert cluster.logs(cluster.pods("agent")[0]["metadata"]["name"], SYSTEM_NAMESPACE)[0] == "{"
    api.create(workloads.pod(workloads.container("main", {"nlb3": 1}), name="next"), namespace)
    wait_for(lambda: api.get("Pod", "next", namespace)["status"]["phase"] == "Succeeded",
             timeout=120)
