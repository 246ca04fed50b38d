"""Odd objects, a CRD that vanishes, and a connection that dies under a write."""

import contextlib
import http.client
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import pytest

from support.cards import NLB0, NLB3
from support.control_plane import CRDS, ControlPlane
from support.fault_proxy import Answer, FaultProxy, refusal
from support.replicas import Installation
from support.waiting import DEADLINE_SECONDS, wait_for
from support.workloads import container, function_mapping, pod

KIND = "AcceleratorFunction"
ODD_FIELDS = {"deep": b'{"f:a":' * 2100 + b"{}" + b"}" * 2100, "not UTF-8": b'{"f:\xff":{}}'}


@pytest.fixture(scope="module")
def api():
    """Its own, since one test deletes a CRD and others leave what Python cannot parse."""
    with ControlPlane(crds=CRDS) as plane:
        yield plane.api


@pytest.fixture
def site(api, tmp_path):
    with Installation(api, tmp_path) as installation:
        installation.grant_all_rights()
        api.create(function_mapping("known", NLB0), installation.namespace)
        yield installation


def mapping_watches(site):
    return [watch for watch in site.proxy.watches() if "acceleratorfunctions" in watch.path]


def start_watching(site):
    webhook = site.start().wait_ready()
    wait_for(lambda: mapping_watches(site))
    site.proxy.requests.clear()
    return webhook


def create_with_managed_fields(site, obj, fields):
    """Returns the stored object's text."""
    entry = {"manager": "odd", "operation": "Apply", "apiVersion": obj["apiVersion"],
             "fieldsType": "FieldsV1", "fieldsV1": "FIELDS"}
    path = site.api.path(obj["kind"], namespace=site.namespace)
    body = json.dumps({**obj, "metadata": {**obj["metadata"], "managedFields": [entry]}}).encode()
    connection = http.client.HTTPSConnection(
        urlsplit(site.api.server).netloc, timeout=DEADLINE_SECONDS,
        context=ssl.create_default_context(cafile=site.api.ca_file))
    connection.request("POST", path, body.replace(b'"FIELDS"', fields), {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {(site.folder / 'token').read_text()}"})
    answer = connection.getresponse().read()
    connection.close()
    return answer


def test_deep_managed_fields_break_neither_the_watch_nor_the_list(site):
    watching = start_watching(site)

    stored = create_with_managed_fields(site, function_mapping("odd", NLB0), ODD_FIELDS["deep"])
    assert stored.count(b'"f:a"') >= 2100
    site.api.patch(KIND, "known", {"spec": {"afuId": NLB3}}, site.namespace)

    wait_for(lambda: watching.resolve(site.namespace, "known") == NLB3)
    assert not any(request.is_cluster_list for request in site.proxy.requests)
    assert site.start().wait_ready().resolve(site.namespace, "odd") == NLB0


@pytest.mark.parametrize("fields", ODD_FIELDS.values(), ids=ODD_FIELDS)
def test_a_verb_reads_a_pod_with_odd_managed_fields(kubefpga, site, fields):
    stored = create_with_managed_fields(site, pod(container("main", {}), name="odd"), fields)
    assert fields[:8] in stored

    result = kubefpga("explain", "odd", "-o", "json", env=site.env, status=None)
    assert json.loads(result.stdout)["findings"]


def test_an_unreadable_mapping_is_named_and_its_older_version_goes(site):
    webhook = start_watching(site)
    changed = site.api.get(KIND, "known", site.namespace)
    changed["spec"]["filler"] = [0] * 50000  # as under a CRD that keeps unknown fields
    site.proxy.rule = lambda request: refusal(503, "only the cache is asked")

    for watch in mapping_watches(site):
        watch.send_chunk(json.dumps({"type": "MODIFIED", "object": changed}).encode() + b"\n")

    named = webhook.wait_log("left out an unreadable object")
    assert (named["namespace"], named["name"]) == (site.namespace, "known")
    wait_for(lambda: webhook.resolve(site.namespace, "known") is None)
    assert mapping_watches(site)


def test_a_proxy_that_answers_404_empties_no_cache(site):
    webhook = start_watching(site)
    site.proxy.rule = lambda request: Answer(404, b"default backend")
    site.proxy.cut()

    wait_for(lambda: any(request.is_cluster_list and request.resource == "acceleratorfunctions"
                         for request in site.proxy.requests))
    assert webhook.resolve(site.namespace, "known") == NLB0


def test_mappings_go_with_a_crd_that_was_deleted_during_an_outage(api, site):
    webhook = start_watching(site)
    site.proxy.mute_watches()
    api.delete("CustomResourceDefinition", "acceleratorfunctions.fpga.intel.com")
    try:
        wait_for(lambda: not api.find("CustomResourceDefinition",
                                      "acceleratorfunctions.fpga.intel.com"))
        assert webhook.resolve(site.namespace, "known") == NLB0
        site.proxy.cut()
        wait_for(lambda: webhook.resolve(site.namespace, "known") is None)
    finally:
        api.apply_crds(*CRDS)

    wait_for(lambda: api.create(function_mapping("known", NLB3), site.namespace))
    wait_for(lambda: webhook.metric("kubefpga_cache_objects", resource="acceleratorfunctions") == 1)


def test_a_write_is_sent_once_when_its_connection_dies(kubefpga, site):
    def cut_writes(request):
        if request.method != "POST":
            return None
        site.proxy.cut()
        return FaultProxy.SILENCE

    site.proxy.rule = cut_writes
    kubefpga("check", env=site.env, status=1)

    [write] = [request for request in site.proxy.requests
               if request.method == "POST" and request.resource == "pods"]
    assert [request.connection for request in site.proxy.requests].count(write.connection) > 1


def test_a_write_avoids_a_connection_that_the_server_has_closed(kubefpga, site):
    """A plugin whose token has always expired lets the test act between any two requests."""
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": {
        "token": (site.folder / "token").read_text(),
        "expirationTimestamp": "2000-01-01T00:00:00Z"}}
    pipe = site.folder / "answers"
    os.mkfifo(pipe)
    plugin = {"apiVersion": version, "command": "head", "args": ["-n1", str(pipe)]}
    config = site.folder / "config"
    config.write_text(json.dumps({"users": [{"name": "u", "user": {"exec": plugin}}]}))

    def close_and_answer():
        try:
            writer = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return  # no plugin waits yet
        with open(writer, "w") as plugin_input:
            pipe.unlink()  # so that the next turn waits for the next plugin
            os.mkfifo(pipe)
            for handler in list(site.proxy.handlers):
                with contextlib.suppress(OSError):
                    socket.socket.send(handler.request, b"\x15")  # as TLS's goodbye starts
                handler.cut()
            print(json.dumps(answer), file=plugin_input)

    with ThreadPoolExecutor() as pool:
        check = pool.submit(
            kubefpga, "check", "--kubeconfig", config, "--user", "u", "-n", site.namespace,
            "--server", f"https://127.0.0.1:{site.proxy.port}",
            "--certificate-authority", site.authority.cert, status=1)
        while not wait([check], timeout=0.01).done:
            close_and_answer()
    check.result()
    assert any(request.method == "POST" and request.resource == "pods"
               for request in site.proxy.requests)
