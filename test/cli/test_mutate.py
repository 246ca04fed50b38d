"""`kubefpga mutate`, and the mappings files that it shares with the webhook."""

import functools
import json
import operator

import pytest
import yaml

from support import pages
from support.manifests import (
    EXAMPLE_MAPPINGS, EXAMPLE_WHOLE_CARDS, INTERFACE, NLB0, NLB0_MAPPING, function, pod, region,
    workloads)
from support.paths import REPO

REGION = f"fpga.intel.com/region-{INTERFACE}"
MAPPING = """\
apiVersion: fpga.intel.com/v2
kind: AcceleratorFunction
metadata:
  name: f
spec:
  mode: region
  interfaceId: {interface}
  afuId: {afu}
"""


def container(obj):
    return obj["spec"]["containers"][0]


def limits(obj):
    return container(obj)["resources"]["limits"]


def variables(obj):
    return {variable["name"]: variable["value"] for variable in container(obj).get("env", [])}


@pytest.fixture
def mutate(kubefpga, tmp_path):
    """Mappings are a path, text or objects. Returns the output, or for a failure the message."""
    def run(*objects, mappings=EXAMPLE_MAPPINGS, flags=(), status=0):
        if isinstance(mappings, (str, list)):
            text = mappings if isinstance(mappings, str) else yaml.safe_dump_all(mappings)
            mappings = tmp_path / "mappings.yaml"
            mappings.write_text(text)
        result = kubefpga("mutate", "-f", "-", "--mappings", mappings, "-o", "json", *flags,
                          stdin=yaml.safe_dump_all(objects), status=status)
        if status == 0:
            return json.loads(result.stdout)
        assert result.stdout == ""
        return result.stderr

    return run


@pytest.mark.parametrize("workload, path", workloads(), ids=[w["kind"] for w, _ in workloads()])
def test_each_workload_is_translated_once(mutate, workload, path):
    mutated = mutate(workload)
    inner = functools.reduce(operator.getitem, path, mutated)
    assert limits(inner) == {REGION: "1"}
    assert variables(inner) == {"FPGA_REGION_1": INTERFACE, "FPGA_AFU_1": NLB0}
    assert inner["metadata"]["labels"]["kubefpga.io/fpga"] == "true"
    assert NLB0_MAPPING in inner["metadata"]["annotations"]["kubefpga.io/bitstreams"]
    assert mutate(mutated) == mutated


def test_other_objects_pass_through_in_a_list(mutate):
    plain = {**pod(), "spec": {"containers": [{"name": "main"}], "future": [1.5, None, "no"]}}
    foreign = {"apiVersion": "example.com/v1", "kind": "Job", "spec": {"template": pod()}}
    empty = {"apiVersion": "apps/v1", "kind": "Deployment"}
    assert mutate(plain, foreign, empty) == {
        "apiVersion": "v1", "kind": "List", "items": [plain, foreign, empty]}


def test_yaml_is_the_default_and_one_file_can_be_both_inputs(kubefpga, tmp_path):
    path = tmp_path / "all.yaml"
    path.write_text(
        MAPPING.format(interface="0" * 32, afu="1" * 32) + "---\n" + json.dumps(pod("f")))
    mapping, mutated = yaml.safe_load_all(kubefpga("mutate", "-f", path, "--mappings", path).stdout)
    assert mapping == function(interfaceId="0" * 32, afuId="1" * 32)
    assert variables(mutated)["FPGA_AFU_1"] == "1" * 32


def test_flags_can_be_repeated(mutate, tmp_path):
    (tmp_path / "more.json").write_text(json.dumps(region()))
    (tmp_path / "pod.json").write_text(json.dumps(pod("r")))
    items = mutate(pod(), flags=["--mappings", tmp_path / "more.json", "-f", tmp_path / "pod.json"])
    assert [limits(item) for item in items["items"]] == [{REGION: "1"}] * 2


def test_containers_that_share_an_anchor_are_each_translated(mutate):
    shared = pod()
    shared["spec"]["containers"].append({**container(shared), "name": "second"})
    assert "*id001" in yaml.safe_dump(shared)
    for each in mutate(shared)["spec"]["containers"]:
        assert each["resources"]["limits"] == {REGION: "1"} and len(each["env"]) == 2


def test_namespaces(mutate):
    in_team = function()
    in_team["metadata"]["namespace"] = "team"
    assert variables(mutate(pod("f", namespace="team"), mappings=[in_team]))
    assert variables(mutate(pod("f"), mappings=[in_team], flags=["-n", "team"]))
    assert variables(mutate(pod("f", namespace="team"), mappings=[function()], flags=["-nteam"]))
    assert '"default"' in mutate(pod("f"), mappings=[in_team], status=1)
    assert '"team"' in mutate(pod("f", namespace="team"), mappings=[function()], status=1)
    assert "must be text" in mutate(pod(namespace=7), status=1)


def test_every_denial_is_reported_with_its_place(mutate):
    errors = mutate(pod("typo", name="a"), pod(), pod("other", name="b"), status=1).splitlines()
    assert len(errors) == 2
    assert 'standard input:1: Pod "a": ' in errors[0] and "typo" in errors[0]
    assert 'standard input:25: Pod "b": ' in errors[1]


def test_warnings_go_to_standard_error(kubefpga):
    stale = pod()
    container(stale)["env"] = [{"name": "FPGA_AFU_1", "value": "0" * 32}]
    result = kubefpga("mutate", "-f", "-", "--mappings", EXAMPLE_MAPPINGS, stdin=json.dumps(stale))
    assert 'warning: standard input:1: Pod "job": ' in result.stderr
    assert variables(yaml.safe_load(result.stdout))["FPGA_AFU_1"] == NLB0


@pytest.mark.parametrize("written, meant", [
    ("12345678901234567890123456789012", None),
    ("00000000000000000000000000000000", None),
    ("00001234", None),
    ("12345678901234567890123456789e12", None),
    ("1234e567890123456789012345678901", None),
    ("0b101010", None),
    ("*id", "00000000000000000000000000000017"),
    ("D8424DC4-A4A3-C413-F89E-433683F9040B", NLB0),
])
def test_an_id_keeps_its_digits(mutate, written, meant):
    text = "id: &id 00000000000000000000000000000017\n" + MAPPING
    mutated = mutate(pod("f"), mappings=text.format(interface=written, afu=written))
    assert variables(mutated) == dict.fromkeys(["FPGA_REGION_1", "FPGA_AFU_1"], meant or written)


@pytest.mark.parametrize("old, new, line, cause", [
    (NLB0, "xyz", 8, 'AcceleratorFunction "f": spec.afuId "xyz" is not hexadecimal'),
    (INTERFACE, "123", 7, "spec.interfaceId has 3 hex digits"),
    ("afuId", "afuID", 1, "spec.afuId is missing"),
    ("region", "regiondevel", 6, "must be af or region"),
    ("name: f", "name: 12", 4, "metadata.name"),
    ("name: f", "name: f\n  namespace: 12", 5, "metadata.namespace"),
    ("Function", "Func", 2, "unknown kind AcceleratorFunc"),
    ("/v2", "/v1", 1, "replaced by fpga.intel.com/v2"),
    ("fpga.intel.com/v2", "v2", 1, "needs apiVersion fpga.intel.com/v2"),
])
def test_a_bad_mapping_is_reported_with_its_line(mutate, old, new, line, cause):
    text = MAPPING.format(interface=INTERFACE, afu=NLB0).replace(old, new)
    error = mutate(pod("f"), mappings=text, status=1)
    assert f"mappings.yaml:{line}: " in error and cause in error


def test_af_mode_with_a_long_id_denies_only_its_pods(mutate):
    mappings = [function(mode="af", afuId="ab" * 18), region()]
    assert limits(mutate(pod("r"), mappings=mappings)) == {REGION: "1"}
    assert "mode: region" in mutate(pod("f"), mappings=mappings, status=1)


def test_a_later_mapping_replaces_an_earlier(mutate):
    mutated = mutate(pod("f"), mappings=[function(), function(afuId="ab" * 16)])
    assert variables(mutated)["FPGA_AFU_1"] == "ab" * 16


@pytest.mark.parametrize("flags, message", [
    (["-f", "-"], "--mappings is required"),
    (["-f", "-", "--mappings", "-"], "only once"),
    (["-f", "-", "--mappings", EXAMPLE_MAPPINGS, "-o", "wide"], "use one of json, yaml"),
])
def test_wrong_usage(kubefpga, flags, message):
    assert message in kubefpga("mutate", *flags, status=2).stderr


def test_the_manuals_example_is_admitted(mutate):
    [example] = [block for block in pages.blocks(REPO / "docs/mappings.md", "yaml")
                 if "kind: AcceleratorFunction" in block]
    _, admitted = mutate(*yaml.safe_load_all(example), mappings=example)["items"]
    assert limits(admitted) == {REGION: "1"}


def all_examples():
    return EXAMPLE_MAPPINGS.read_text() + EXAMPLE_WHOLE_CARDS.read_text()


def test_every_example_mapping_resolves(mutate):
    names = [item["metadata"]["name"] for item in yaml.safe_load_all(all_examples())]
    resources = {key for item in mutate(*map(pod, names), mappings=all_examples())["items"]
                 for key in limits(item)}
    assert sorted(key.split("-")[0] for key in resources) == (
        ["fpga.intel.com/af"] * 8 + ["fpga.intel.com/region"] * 4)


@pytest.mark.parametrize("ours", [False, True], ids=["intel", "example"])
def test_intels_names_give_intels_answers(mutate, samples, ours):
    expected = json.loads((samples / "mappings/expected.json").read_text())
    expected = [case for case in expected if not (ours and "matrix-mult" in case["requested"])]
    mappings = all_examples() if ours else samples / "mappings/mappings-collection.yaml"
    items = mutate(*(pod(case["requested"].split("/")[1]) for case in expected), mappings=mappings)
    assert len(expected) == (20 if ours else 21)
    assert [(limits(item), variables(item)) for item in items["items"]] == [
        ({case["resource"]: "1"}, case["env"]) for case in expected]


@pytest.mark.parametrize("name, prefix", [("orchestrated", REGION), ("preprogrammed", "/af-695.")])
def test_intels_demo_pods(kubefpga, samples, name, prefix):
    assert prefix in kubefpga("mutate", "-f", samples / f"legacy/v0.32.1-pod-{name}.yaml",
                              "--mappings", samples / "mappings/mappings-collection.yaml").stdout


def test_intels_obsolete_name_is_told_its_replacement(kubefpga, samples):
    error = kubefpga("mutate", "-f", samples / "legacy/v0.32.1-job.yaml",
                     "--mappings", EXAMPLE_MAPPINGS, status=1).stderr
    assert 'v0.32.1-job.yaml:1: Job "intelfpga-demo-job"' in error
    assert "obsolete" in error and "nlb0" in error


@pytest.mark.parametrize("kind", ["acceleratorfunctions", "fpgaregions"])
def test_intels_v1_mappings_are_told_their_replacement(mutate, samples, kind):
    error = mutate(pod(), mappings=samples / f"legacy/v0.17.0-{kind}-v1.yaml", status=1)
    assert "-v1.yaml:2: fpga.intel.com/v1 was replaced by fpga.intel.com/v2" in error
    assert ("spec.mode" in error) == (kind == "acceleratorfunctions")
