"""A pod's way through the chart's admission: quotas, a second apply, and others' webhooks."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

import pytest

from support.api import ApiError
from support.chart import render
from support.replicas import CONFIGURATION, Installation, afu_of, fpga_pod
from support.tuning import entry, kernel_tuning
from support.waiting import wait_for
from support.workloads import (
    MATRIX, NLB0, NLB3, PREFIX, REGION, admitted_container, af_resource, container,
    function_mapping, map_functions, pod)


@contextlib.contextmanager
def installed(api, folder):
    with Installation(api, folder) as site:
        site.grant_all_rights()
        map_functions(api, site.namespace)
        api.create(function_mapping("fixed", NLB0, mode="af"), site.namespace)
        api.create(kernel_tuning("t", ["nlb0"], [entry()]), site.namespace)
        site.webhook = site.start(*site.configuration_flags, "--tuning", "--warm-placement")
        site.register_chart(site.webhook.port)
        site.webhook.wait_ready()
        site.wait_admitting("nlb0")
        yield site


@pytest.fixture(scope="module")
def site(api, tmp_path_factory):
    with installed(api, tmp_path_factory.mktemp("site")) as shared:
        yield shared


def refusal(site, a_pod):
    try:
        site.api.create(a_pod, site.namespace, dryRun="All")
    except ApiError as error:
        return str(error)
    return None


def set_quota(site, key):
    """With the status that the controller manager would write."""
    site.api.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cards"},
                    "spec": {"hard": {key: 1}}}, site.namespace)
    stored = site.api.get("ResourceQuota", "cards", site.namespace)
    site.api.update({**stored, "status": {"hard": {key: 1}, "used": {key: 0}}}, "status")


def test_the_key_that_a_denial_gives_makes_the_quota_hold(site):
    greedy = pod(container("main", {"nlb3": 3}))
    set_quota(site, f"requests.{PREFIX}nlb3")
    try:
        message = wait_for(lambda: refusal(site, greedy))
        assert f"replace that key with requests.{REGION}," in message

        set_quota(site, f"requests.{REGION}")
        wait_for(lambda: "exceeded quota: cards" in (refusal(site, greedy) or ""))
        assert refusal(site, fpga_pod("nlb3")) is None

        set_quota(site, f"limits.{PREFIX}nlb3")
        wait_for(lambda: refusal(site, fpga_pod("nlb3")))
    finally:
        site.api.delete("ResourceQuota", "cards", site.namespace)
    wait_for(lambda: refusal(site, greedy) is None)


def variable(name, value="1"):
    return {"name": name, "value": value}


def affinity(zone):
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    return {"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 7, "preference": term}]}}


def elaborate(name, counts=None, zone="a", own="1", afu_id=NLB3):
    """Has every part that admission rewrites."""
    by_resource = admitted_container("by-resource", afu_id)
    by_resource["env"].insert(0, variable("FIRST"))
    return pod(
        container("main", counts or {"nlb0": 2, "nlb3": 1},
                  env=[variable("OWN", own), variable("FPGA_AFU_1", "stale")]),
        container("fixed", {"fixed": 1}, env=[variable("FPGA_REGION_1")]), by_resource,
        container("plain", {}), name=name, affinity=affinity(zone),
        initContainers=[container("sidecar", {"matrix": 1}, restartPolicy="Always")])


@pytest.fixture(params=["--server-side=false", "--server-side"])
def apply(request, control_plane):
    def run(site, manifest, **options):
        return control_plane.kubectl("apply", request.param, "-n", site.namespace, "-f", "-",
                                     stdin=json.dumps(manifest), **options)

    run.pod_name = request.param.strip("-").replace("=", "-")
    return run


def test_a_pod_can_be_applied_again_but_not_changed(site, apply):
    name = apply.pod_name
    apply(site, elaborate(name))
    first = site.api.get("Pod", name, site.namespace)
    apply(site, elaborate(name))
    assert site.api.get("Pod", name, site.namespace)["spec"] == first["spec"]

    for change in ({"counts": {"nlb0": 1, "nlb3": 1}}, {"counts": {"nlb0": 2}},
                   {"counts": {"nlb0": 2, "matrix": 1}}, {"zone": "b"}, {"own": "2"},
                   {"afu_id": NLB0}):
        result = apply(site, elaborate(name, **change), check=False)
        assert "pod updates may not change" in result.stderr, change

    newer = elaborate(name)
    newer["spec"]["containers"][0]["image"] = "localhost/newer"
    apply(site, newer)
    first["spec"]["containers"][0]["image"] = "localhost/newer"
    assert site.api.get("Pod", name, site.namespace)["spec"] == first["spec"]


def test_a_pod_that_mixes_both_kinds_of_name_can_be_applied_again(site, apply):
    def mixed(count=1, afu_id=NLB3):
        main = admitted_container("main", afu_id)
        main["resources"]["limits"][PREFIX + "nlb0"] = count
        return pod(main, name=f"mixed-{apply.pod_name}")

    apply(site, mixed())
    apply(site, mixed())
    for changed in mixed(count=2), mixed(afu_id=MATRIX):
        assert "pod updates may not change" in apply(site, changed, check=False).stderr


def test_a_pod_that_was_translated_for_another_namespace_can_be_applied_again(site, apply):
    copy = pod(container("main", {"nlb0": 1}), name=f"copy-{apply.pod_name}")
    copy["spec"] = json.loads(json.dumps(
        site.api.create(copy, site.namespace, dryRun="All")["spec"]).replace(site.namespace, "far"))
    apply(site, copy)
    apply(site, copy)
    stored = site.api.get("Pod", copy["metadata"]["name"], site.namespace)
    assert "far.full" not in json.dumps(stored["spec"])


def test_a_second_apply_needs_no_mapping(site, apply):
    name = f"brief-{apply.pod_name}"
    site.api.create(function_mapping(name, NLB3), site.namespace)
    apply(site, fpga_pod(name, name=name))
    site.api.delete("AcceleratorFunction", name, site.namespace)
    wait_for(lambda: refusal(site, fpga_pod(name)))
    apply(site, fpga_pod(name, name=name))
    assert afu_of(site.api.get("Pod", name, site.namespace)) == NLB3


def test_a_replaced_pod_keeps_our_labels_and_annotation(site):
    first = site.api.create(fpga_pod("nlb0", name="replaced"), site.namespace)
    manifest = fpga_pod("nlb0", name="replaced", tolerations=first["spec"]["tolerations"])
    manifest["metadata"]["namespace"] = site.namespace
    replaced = site.api.update(manifest)
    assert replaced["spec"] == first["spec"]
    for section in ("labels", "annotations"):
        assert replaced["metadata"][section] == first["metadata"][section]


def test_other_updates_work_while_the_webhook_is_down(api, tmp_path):
    with installed(api, tmp_path) as site:
        api.create(fpga_pod("nlb0", name="p"), site.namespace)
        site.webhook.stop()
        assert refusal(site, fpga_pod("nlb0"))
        changed = api.patch("Pod", "p", {"metadata": {"labels": {"a": "b"}},
                                         "spec": {"activeDeadlineSeconds": 9}}, site.namespace)
        assert changed["spec"]["activeDeadlineSeconds"] == 9


class Injector(http.server.BaseHTTPRequestHandler):
    """Makes sure of a second container that asks for the function in the pod's label `inject`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        function = request["object"]["metadata"]["labels"]["inject"]
        if len(request["object"]["spec"]["containers"]) == 1:
            path, value = "-", container("injected", {function: "1"})
        else:
            path, value = f"1/resources/limits/{PREFIX.replace('/', '~1')}{function}", "1"
        patch = json.dumps([{"op": "add", "path": f"/spec/containers/{path}", "value": value}])
        body = json.dumps({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "response": {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch",
                         "patch": base64.b64encode(patch.encode()).decode()}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def injecting(site, name, reinvocation="Never"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(site.pair.cert, site.pair.key)
    with http.server.HTTPServer(("127.0.0.1", 0), Injector) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.api.create({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": CONFIGURATION,
            "metadata": {"name": name},
            "webhooks": [{
                "name": "inject.example.com", "sideEffects": "None",
                "admissionReviewVersions": ["v1"], "reinvocationPolicy": reinvocation,
                "objectSelector": {"matchLabels": {"injector": name}},
                "clientConfig": {
                    "url": f"https://127.0.0.1:{server.server_port}/",
                    "caBundle": base64.b64encode(site.authority.cert.read_bytes()).decode()},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                           "operations": ["CREATE"]}]}]})
        try:
            yield lambda function, own: pod(container("main", own),
                                            labels={"injector": name, "inject": function})
        finally:
            site.api.delete(CONFIGURATION, name)
            server.shutdown()


@pytest.fixture(scope="module")
def policy(site):
    parts = [obj for obj in render().values() if obj["metadata"]["name"] == "kubefpga-pods"]
    for part in parts:
        if part["kind"].endswith("Binding"):
            part["spec"]["matchResources"] = {"namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": site.namespace}}}
        site.api.create(part)
    yield
    for part in parts:
        site.api.delete(f"{part['apiVersion']}/{part['kind']}", part["metadata"]["name"])


def injected_limits(site, a_pod):
    added = site.api.create(a_pod, site.namespace, dryRun="All")["spec"]["containers"][1:]
    return added and added[0]["resources"]["limits"]


@pytest.mark.parametrize("reinvocation", ["Never", "IfNeeded"])
@pytest.mark.parametrize("name", ["aa-injector", "zz-injector"])
def test_an_injected_request_is_translated_once_or_denied(site, policy, name, reinvocation):
    with injecting(site, f"{name}-{reinvocation.lower()}", reinvocation) as asking:
        for own in ({}, {"nlb0": 1}, {"unknown": 0}):
            assert wait_for(lambda: injected_limits(site, asking("nlb3", own))) == {REGION: "1"}
        assert injected_limits(site, asking("fixed", {})) == {af_resource(NLB0): "1"}
        assert f"did you mean {PREFIX}nlb3" in refusal(site, asking("nlb33", {}))


def test_a_limit_ranges_default_counts_once(site):
    def limits(counts):
        admitted = site.api.create(pod(container("main", counts)), site.namespace, dryRun="All")
        return admitted["spec"]["containers"][0]["resources"].get("limits")

    site.api.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "card"},
                     "spec": {"limits": [{"type": "Container", "default": {PREFIX + "nlb0": 1}}]}},
                    site.namespace)
    try:
        assert wait_for(lambda: limits({})) == {REGION: "1"}
        assert limits({"nlb0": 2}) == {REGION: "2"}
    finally:
        site.api.delete("v1/LimitRange", "card", site.namespace)
    wait_for(lambda: not limits({}))


def test_a_request_that_comes_after_our_last_webhook_is_refused(site, policy):
    with injecting(site, "zzzz-injector") as asking:
        message = wait_for(lambda: refusal(site, asking("nlb3", {})))
        assert f"{PREFIX}nlb3 was not translated" in message
        assert injected_limits(site, asking("nlb3", {"nlb0": 1})) == {REGION: "1"}
