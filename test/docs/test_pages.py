"""The manual's links and manifests, and the README's commands."""

import os
import re

import pytest
import yaml

from support import alveos, bitstreams, pages
from support.api import load_yaml
from support.chart import template
from support.commands import command, make
from support.control_plane import CRDS, ControlPlane
from support.paths import REPO, tool
from support.waiting import wait_for

EXAMPLES = sorted(REPO.glob("docs/examples/*.yaml"))
DOCUMENTS = [(f"{pages.name_of(page)}-{number}", document) for page in pages.PAGES
             for number, block in enumerate(pages.blocks(page, "yaml"), 1)
             for document in yaml.safe_load_all(block)]
CHART_VALUES = load_yaml(REPO / "charts/kubefpga/values.yaml")[0]


def documents(condition):
    return [pytest.param(document, id=name) for name, document in DOCUMENTS if condition(document)]


def links(page):
    """(file, anchor) for each link within the project."""
    for target in re.findall(r"\]\(([^)]+)\)", pages.prose(page)):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", pages.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages.PAGES, ids=pages.name_of)
def test_links_resolve(page):
    assert [f"{file}#{anchor}" for file, anchor in links(page)
            if not file.exists() or (anchor and anchor not in anchors(file))] == []


def test_every_page_is_linked_from_another():
    linked = {file for page in pages.PAGES for file, _ in links(page) if file != page}
    assert set(pages.PAGES) - linked <= {pages.README}


def test_the_make_targets_that_pages_name_exist():
    targets = {line.split()[0] for line in make("--silent", "help").stdout.splitlines()}
    for page in pages.PAGES:
        commands = re.findall(r"`([^`]+)`", pages.prose(page)) + pages.blocks(page, "sh")
        named = re.findall(r"(?:^|sudo )make ([a-z][a-z-]*)", "\n".join(commands), re.MULTILINE)
        assert set(named) <= targets, pages.name_of(page)


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """Here the README's commands install the chart."""
    checkout = tmp_path_factory.mktemp("checkout")
    for folder in "build", "charts", "docs":
        (checkout / folder).symlink_to(REPO / folder)
    (checkout / "n6001.gbs").write_bytes(bitstreams.gbs())
    alveos.make_xclbin(checkout / "u55c.xclbin", alveos.VADD)
    with ControlPlane() as plane:
        path = os.pathsep.join([*(os.path.dirname(tool(name)) for name in ("helm", "kubectl")),
                                os.environ["PATH"]])
        commands = pages.block_with(pages.README, "helm install")
        command("bash", "-o", "pipefail", "-ec", commands, cwd=checkout,
                env={"KUBECONFIG": plane.kubeconfig, "KUBECACHEDIR": plane.dir / "cache",
                     "PATH": path})
        yield plane


@pytest.fixture(scope="module")
def api(control_plane):
    """Without the webhook, whose pod cannot run here."""
    api = control_plane.api
    for configuration in api.list("MutatingWebhookConfiguration"):
        api.delete("MutatingWebhookConfiguration", configuration["metadata"]["name"])
    api.delete("admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding", "kubefpga-pods")
    wait_for(lambda: api.create(load_yaml(REPO / "docs/examples/pod.yaml")[0], dryRun="All"))
    return api


def test_the_readmes_commands_install_the_chart_and_all_that_its_pod_needs(api):
    assert len(api.list("CustomResourceDefinition")) == len(CRDS)
    shown, _ = yaml.safe_load_all(pages.blocks(pages.README, "yaml")[0])
    assert api.get("FpgaFunction", "compress", "default")["spec"] == shown["spec"]
    assert {each["metadata"]["name"] for each in api.list("Bitstream")} == set(
        shown["spec"]["bitstreams"])
    agent = api.get("DaemonSet", "kubefpga-agent", "kubefpga-system")
    assert "--mode=dra" in agent["spec"]["template"]["spec"]["containers"][0]["args"]


def test_the_readme_has_no_command_that_is_not_run():
    """test/hack runs the demo, and the build in a clone."""
    tested = [pages.block_with(pages.README, words)
              for words in ("make demo", "kubefpga mutate", "helm install")]
    assert set(pages.blocks(pages.README, "sh")) == set(tested)


def test_the_readmes_pod_is_admitted_with_the_example_mappings(kubefpga):
    block, = pages.blocks(pages.README, "yaml")
    shown = kubefpga("mutate", "-f", "-", "--mappings", REPO / "docs/examples/function.yaml",
                     stdin=block)
    assert "kubefpga-1-compress" in shown.stdout


def assert_accepted(api, manifest):
    namespace = api.create_namespace()
    manifest = {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}}
    if manifest["kind"] == "Bitstream":
        manifest["metadata"]["name"] += "-beside-the-readmes"
    api.create(manifest, dryRun="All", fieldValidation="Strict")
    assert api.warnings == []


@pytest.mark.parametrize("manifest", documents(lambda document: "kind" in document))
def test_the_api_server_accepts_a_pages_manifest(api, manifest):
    assert_accepted(api, manifest)


@pytest.mark.parametrize("file", EXAMPLES, ids=pages.name_of)
def test_the_api_server_accepts_an_example(api, file):
    for manifest in load_yaml(file):
        assert_accepted(api, manifest)


@pytest.mark.parametrize("part", documents(lambda document: "kind" not in document))
def test_other_yaml_is_a_pods_metadata_a_devices_status_or_chart_values(api, part):
    if set(part) == {"metadata"}:
        pod, = load_yaml(REPO / "docs/examples/pod.yaml")
        assert_accepted(api, {**pod, "metadata": {**pod["metadata"], **part["metadata"]}})
    elif set(part) == {"status"}:
        device = api.create({"apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaDevice",
                             "metadata": {"generateName": "node-"}, "spec": {"nodeName": "node"}})
        api.update({**device, **part}, "status", fieldValidation="Strict")
    else:
        assert set(part) <= set(CHART_VALUES), "make it a whole manifest, so that it can be tried"
        template(part)
