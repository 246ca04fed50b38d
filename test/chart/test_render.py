"""What the chart renders, with no cluster."""

import base64
import re
import shutil

import pytest

from support.api import load_yaml
from support.chart import CHART, EVERY_OPTION, pod_spec, render, template
from support.commands import command
from support.control_plane import CRDS
from support.paths import tool

COMPONENTS = ["webhook", "controller", "agent"]
WEBHOOKS = "MutatingWebhookConfiguration/kubefpga-webhook"
EXTRA = {"extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
         "extraVolumeMounts": [{"name": "roots", "mountPath": "/etc/roots"}]}


@pytest.fixture(scope="module")
def defaults():
    return render()


def of_kind(objects, kind):
    return [obj for obj in objects.values() if obj["kind"] == kind]


@pytest.mark.parametrize("values", [{}, EVERY_OPTION], ids=["defaults", "every option"])
def test_two_renders_are_identical_and_hold_no_key(values):
    text = template(values).stdout
    assert text == template(values).stdout
    for secret in ("caBundle:", "/pods/", "PRIVATE KEY", "kind: Secret"):
        assert secret not in text


def test_the_crds_are_those_of_the_crds_folder(defaults):
    sources = [crd for file in CRDS for crd in load_yaml(file)]
    assert len(of_kind(defaults, "CustomResourceDefinition")) == len(sources) >= 3
    for source in sources:
        rendered = defaults[f"CustomResourceDefinition/{source['metadata']['name']}"]
        assert rendered["spec"] == source["spec"]
        assert rendered["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"


def test_the_packaged_chart_renders_the_same(defaults, tmp_path):
    command(tool("helm"), "package", CHART, "--destination", tmp_path)
    assert render(chart=next(tmp_path.glob("*.tgz"))) == defaults


def test_the_chart_is_for_this_version_of_the_binary(kubefpga):
    assert load_yaml(CHART / "Chart.yaml")[0]["appVersion"] in kubefpga("version").stdout.split()


@pytest.mark.parametrize("component", ["webhook", "controller"])
def test_replicas_probes_requests_and_budgets(defaults, component):
    deployment = defaults[f"Deployment/kubefpga-{component}"]["spec"]
    budget = defaults[f"PodDisruptionBudget/kubefpga-{component}"]["spec"]
    container, = pod_spec(defaults, component)["containers"]
    assert deployment["replicas"] == 2
    assert (budget["selector"], budget["maxUnavailable"]) == (deployment["selector"], 1)
    assert container["resources"]["requests"].keys() == {"cpu", "memory"}
    assert container["resources"]["limits"].keys() == {"memory"}
    assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"


@pytest.mark.parametrize("values", [{}, EVERY_OPTION], ids=["defaults", "every option"])
def test_the_binary_knows_every_flag(kubefpga, values):
    objects = render(values)
    for spec in (pod_spec(objects, component) for component in COMPONENTS):
        for container in spec["containers"] + spec.get("initContainers", []):
            kubefpga(*container["args"], "--help")


@pytest.mark.parametrize("values, message", [
    ({"agent": {"mode": "regoin"}}, "regiondevel"),
    ({"agent": {"storDir": "/x"}}, "storDir"),
    ({"agent": {"storeDir": "relative"}}, "storeDir"),
    ({"agent": {"emulate": {"cards": [{"interfaceId": "69528"}]}}}, "interfaceId"),
    ({"agent": {"emulate": {"cards": [{"afuId": "1" * 32}]}}}, "interfaceId"),
    ({"agent": {"topology": {"xml": "<system/>", "hostPath": "/x"}}}, "not both"),
    ({"agent": {"hostNetwork": True}, "webhook": {"hostNetwork": True}}, "healthPort must differ"),
    ({"global": {"logLevel": "loud"}}, "global.logLevel must be one of: info, debug"),
    ({"global": {"logFormat": "xml"}}, "global.logFormat must be one of: text, json"),
    ({"image": {"tag": 1.1}}, "put it in quotes"),
    ({"image": {"tag": 2.0}}, "put it in quotes"),
    ({"image": {"tag": 20260101120000123}}, "put it in quotes"),
    ({"webhook": {"securePort": 70000}}, "securePort"),
    ({"webhook": {"tls": {"source": "secret"}}}, "needs webhook.tls.secretName"),
    ({"webhook": {"tls": {"secretName": "mine"}}}, "needs webhook.tls.source=secret"),
    ({"webhook": {"tls": {"caBundle": "PEM"}}}, "needs webhook.tls.source=secret"),
])
def test_a_bad_value_is_refused(values, message):
    result = template(values, check=False)
    assert result.returncode != 0 and message in result.stderr


@pytest.mark.parametrize("values, kind", [
    ({"crds": {"enabled": False}}, "CustomResourceDefinition"),
    ({"global": {"rbac": {"create": False}}}, "ClusterRole"),
    ({name: {"serviceAccount": {"create": False}} for name in COMPONENTS}, "ServiceAccount"),
])
def test_a_part_can_be_left_out(defaults, values, kind):
    lasting = [obj for obj in of_kind(render(values), kind)
               if "helm.sh/hook" not in obj["metadata"].get("annotations", {})]
    assert of_kind(defaults, kind) and not lasting


@pytest.mark.parametrize("mode, setting, claims", [
    ("region", None, False), ("dra", None, True), ("dra", False, False), ("af", True, True)])
def test_claims_follow_the_agents_mode_unless_they_are_set(mode, setting, claims):
    objects = render({"agent": {"mode": mode}, "webhook": {"claims": setting}})
    for component in "webhook", "controller":
        pod = objects[f"Deployment/kubefpga-{component}"]["spec"]["template"]["spec"]
        assert ("--claims" in pod["containers"][0]["args"]) == claims


@pytest.mark.parametrize("component, policies", [
    ("agent", ["agent", "agent-pods", "agent-slices"]),
    ("controller", ["controller", "controller-claims", "evictions", "evicted-pods",
                    "closed-ports"]),
    ("webhook", ["webhook", "webhook-secret", "pods"])])
def test_an_admission_policy_can_be_left_out(defaults, component, policies):
    left_out = defaults.keys() - render({component: {"admissionPolicy": {"enabled": False}}}).keys()
    assert left_out == {f"ValidatingAdmissionPolicy{suffix}/kubefpga-{policy}"
                        for suffix in ("", "Binding") for policy in policies}


def test_there_are_no_hooks_without_roles_for_them():
    assert "helm.sh/hook" not in template({"global": {"rbac": {"create": False}}}).stdout


def test_a_plain_render_has_no_hook_for_kubectl_to_run(defaults):
    assert "Job/kubefpga-cleanup" in defaults
    assert render(plain=True) == {
        name: obj for name, obj in defaults.items()
        if "helm.sh/hook" not in obj["metadata"].get("annotations", {})}


def test_the_hooks_pods_are_set_up_as_the_controllers():
    own = {"podLabels": {"team": "x"}, "podAnnotations": {"mesh.example.com/inject": "no"}, **EXTRA}
    objects = render({"controller": own})
    check = objects["Pod/kubefpga-check"]
    assert check["metadata"]["annotations"]["helm.sh/hook"] == "test"
    for pod in check, objects["Job/kubefpga-cleanup"]["spec"]["template"]:
        labels, container = pod["metadata"]["labels"], pod["spec"]["containers"][0]
        assert (labels["team"], labels["app.kubernetes.io/component"]) == ("x", container["name"])
        assert pod["metadata"]["annotations"]["mesh.example.com/inject"] == "no"
        assert pod["spec"]["volumes"] == EXTRA["extraVolumes"]
        assert container["volumeMounts"] == EXTRA["extraVolumeMounts"]
    controller = objects["Deployment/kubefpga-controller"]["spec"]["template"]
    assert controller["metadata"]["annotations"] == own["podAnnotations"]


def test_a_parent_charts_globals_may_be_meant_for_other_subcharts(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/kubefpga")
    (tmp_path / "Chart.yaml").write_text(
        "{apiVersion: v2, name: site, version: 1.0.0, dependencies: [{name: kubefpga}]}")
    shared = {"imagePullSecrets": ["one", {"name": "two"}], "logLevel": 2, "logFormat": "json",
              "rbac": {"aggregateClusterRoles": True}}
    spec = pod_spec(render({"global": shared}, chart=tmp_path), "agent")
    assert spec["imagePullSecrets"] == [{"name": "one"}, {"name": "two"}]
    assert {"--log-level=info", "--log-format=json"} <= set(spec["containers"][0]["args"])


@pytest.mark.parametrize("tag, printed", [
    (20260101, "20260101"), (42, "42"), ("1.10", "1.10"), ("0", "0"),
    ("", load_yaml(CHART / "Chart.yaml")[0]["appVersion"])])
def test_the_images_tag(tag, printed):
    container, = pod_spec(render({"image": {"tag": tag}}), "agent")["containers"]
    assert container["image"] == f"localhost/kubefpga:{printed}"


def test_the_agent_is_critical_to_its_node_and_has_a_quota_that_allows_that(defaults):
    assert pod_spec(defaults, "agent")["priorityClassName"] == "system-node-critical"
    scope, = defaults["ResourceQuota/kubefpga-agent"]["spec"]["scopeSelector"]["matchExpressions"]
    assert scope["values"] == ["system-node-critical"]
    assert "priorityClassName" not in pod_spec(defaults, "controller")
    assert not of_kind(render({"agent": {"priorityClassName": "high"}}), "ResourceQuota")


def test_the_agent_can_use_the_hosts_network(defaults):
    spec = pod_spec(render({"agent": {"hostNetwork": True}}), "agent")
    assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert "hostNetwork" not in pod_spec(defaults, "agent")


@pytest.mark.parametrize("value, flag", [("shareCardMemory", "--share-card-memory"),
                                         ("allowWithoutIommu", "--allow-without-iommu")])
def test_a_safeguard_is_off_only_when_asked(defaults, value, flag):
    assert flag not in pod_spec(defaults, "agent")["containers"][0]["args"]
    assert flag in pod_spec(render({"agent": {value: True}}), "agent")["containers"][0]["args"]


def test_common_values_reach_every_component():
    own = {
        "nodeSelector": {"pool": "a"}, "tolerations": [{"key": "fpga", "operator": "Exists"}],
        "extraArgs": ["--log-level=debug"], "extraEnv": [{"name": "A", "value": "b"}],
        "podLabels": {"team": "x"}, "serviceAccount": {"create": False, "name": "mine"}, **EXTRA}
    objects = render({
        "global": {"commonLabels": {"owner": "us"}, "priorityClassName": "high",
                   "imagePullSecrets": [{"name": "pull"}]},
        "image": {"repository": "example.com/kubefpga", "digest": "sha256:" + "a" * 64},
        **dict.fromkeys(COMPONENTS, own)})

    assert all(obj["metadata"]["labels"]["owner"] == "us" for obj in objects.values())
    for workload in of_kind(objects, "Deployment") + of_kind(objects, "DaemonSet"):
        pod = workload["spec"]["template"]
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        assert pod["metadata"]["labels"]["team"] == "x"
        assert (spec["priorityClassName"], spec["serviceAccountName"]) == ("high", "mine")
        assert spec["imagePullSecrets"] == [{"name": "pull"}]
        assert (spec["nodeSelector"]["pool"], spec["tolerations"]) == ("a", own["tolerations"])
        assert container["image"] == "example.com/kubefpga@sha256:" + "a" * 64
        assert container["args"][-1] == "--log-level=debug"
        assert container["env"][-1] == own["extraEnv"][0]
        assert container["volumeMounts"][-1:] == EXTRA["extraVolumeMounts"]
        assert spec["volumes"][-1:] == EXTRA["extraVolumes"]


@pytest.mark.parametrize("release", ["r" * 53, "1" * 53, "2026", "5g-kubefpga", "lab.2"])
def test_any_release_name_gives_valid_names(release):
    objects = render(EVERY_OPTION, release=release)
    assert max(len(obj["metadata"]["name"]) for obj in objects.values()) <= 63
    for service in of_kind(objects, "Service"):
        assert re.fullmatch("[a-z][-a-z0-9]*", service["metadata"]["name"])


@pytest.mark.parametrize("topology", [{"xml": "<system/>"}, {"hostPath": "/etc/topology.xml"}])
def test_the_topology_file_is_mounted_where_the_agent_reads_it(topology):
    objects = render({"agent": {"topology": topology}})
    spec = pod_spec(objects, "agent")
    (agent,) = spec["containers"]
    (path,) = (arg.partition("=")[2] for arg in agent["args"] if arg.startswith("--topology-file"))
    (mount,) = (each for each in agent["volumeMounts"] if path.startswith(each["mountPath"]))
    (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
    if "hostPath" in topology:
        assert (volume["hostPath"]["path"], mount["mountPath"]) == (topology["hostPath"], path)
    else:
        files = objects[f"ConfigMap/{volume['configMap']['name']}"]["data"]
        assert files[path.removeprefix(mount["mountPath"] + "/")] == topology["xml"]


def test_kubelets_folders_move_separately():
    volumes = pod_spec(render({"agent": {"podResourcesDir": "/var/lib/k0s/p"}}), "agent")["volumes"]
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in volumes}
    assert paths["pod-resources"] == "/var/lib/k0s/p"
    assert paths["device-plugins"] == "/var/lib/kubelet/device-plugins"


@pytest.mark.parametrize("folder", ["/run/kubefpga-agent", "/var/run/fpga"])
def test_the_state_folder_is_where_kubelet_and_a_load_by_hand_look_for_it(folder):
    agent, = pod_spec(render({"agent": {"stateDir": folder}}), "agent")["containers"]
    paths = [mount["mountPath"] for mount in agent["volumeMounts"] if mount["name"] == "state"]
    assert sorted(paths) == sorted({folder, "/run/kubefpga-agent"})
    assert f"--state-dir={folder}" in agent["args"]


def test_cert_manager_issues_the_secret_that_the_webhook_mounts():
    objects = render({"webhook": {"tls": {"source": "certManager"}}})
    certificate = objects["Certificate/kubefpga-webhook"]["spec"]
    volume, = pod_spec(objects, "webhook")["volumes"]
    assert certificate["secretName"] == volume["secret"]["secretName"]
    assert certificate["dnsNames"] == ["kubefpga-webhook.kubefpga-system.svc"]
    assert objects[WEBHOOKS]["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "kubefpga-system/kubefpga-webhook"}
    for issued in of_kind(objects, "Certificate"):
        assert f"Issuer/{issued['spec']['issuerRef']['name']}" in objects


def test_cert_manager_can_use_an_existing_issuer():
    issuer = {"name": "company", "kind": "ClusterIssuer"}
    tls = {"source": "certManager", "certManager": {"issuerRef": issuer}}
    objects = render({"webhook": {"tls": tls}})
    assert objects["Certificate/kubefpga-webhook"]["spec"]["issuerRef"] == issuer
    assert not of_kind(objects, "Issuer")


def test_with_an_own_secret_the_webhook_has_no_right_to_any():
    tls = {"source": "secret", "secretName": "mine", "caBundle": "PEM\n"}
    objects = render({"webhook": {"tls": tls}})
    for role in "Role", "ClusterRole":
        for rule in objects[f"{role}/kubefpga-webhook"]["rules"]:
            assert "secrets" not in rule["resources"]
    assert {base64.b64decode(webhook["clientConfig"]["caBundle"])
            for configuration in of_kind(objects, "MutatingWebhookConfiguration")
            for webhook in configuration["webhooks"]} == {b"PEM\n"}


def test_ofs_regions_and_an_emulated_ofs_card_reach_the_agent():
    interface = "ce3139c959cf528ca27751c50829797a"
    agent = pod_spec(render({"agent": {
        "ofsRegions": {interface: ["vf0", "pf1"]},
        "emulate": {"cards": [{"interfaceId": interface, "ofs": True}, {"interfaceId": interface}]},
    }}), "agent")
    assert f"--region={interface}=vf0,pf1" in agent["containers"][0]["args"]
    assert ["--ofs" in each["args"] for each in agent["initContainers"]
            if "card" in each["args"]] == [True, False]
