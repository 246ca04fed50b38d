"""kubefpga bitstream manifest. test/apiserver applies its output."""

import base64
import json

import pytest
import yaml

from support import bitstreams
from support.cards import INTERFACE, NLB3
from support.delivery import Build, Signer

URL = "https://files.example.com/a%20b.gbs?version=2#part"
GBS = Build(INTERFACE, NLB3, bitstreams.gbs())


@pytest.fixture
def manifest(kubefpga, tmp_path):
    def run(*flags, name="nlb3.gbs", data=GBS.data, url=URL, status=0):
        (tmp_path / name).write_bytes(data)
        return kubefpga("bitstream", "manifest", tmp_path / name, "--url", url, *flags,
                        status=status)

    return run


def objects(result):
    return list(yaml.safe_load_all(result.stdout))


def test_it_prints_the_bitstream_and_its_mapping(manifest):
    ids = {"interfaceId": INTERFACE, "afuId": NLB3}
    expected = [
        {"apiVersion": "kubefpga.io/v1alpha1", "kind": "Bitstream", "metadata": {"name": "nlb3"},
         "spec": {**ids, "url": URL, "sha256": GBS.sha256}},
        {"apiVersion": "fpga.intel.com/v2", "kind": "AcceleratorFunction",
         "metadata": {"name": "nlb3"}, "spec": {**ids, "mode": "region"}}]

    assert objects(manifest()) == expected
    assert json.loads(manifest("-o", "json").stdout) == {
        "apiVersion": "v1", "kind": "List", "items": expected}


def test_flags_set_the_name_and_the_mappings_namespace_and_mode(manifest):
    declaration, mapping = objects(manifest("--name", "a10.fft", "-n", "team", "--mode", "af"))

    assert declaration["metadata"] == {"name": "a10.fft"}
    assert declaration["spec"]["owner"] == "team"
    assert mapping["metadata"] == {"name": "a10.fft", "namespace": "team"}
    assert mapping["spec"]["mode"] == "af"


@pytest.mark.parametrize("file_name, name", [
    ("NLB_mode 3.gbs", "nlb-mode-3"), ("_fft.v1.2_.gbs", "fft.v1.2"), ("fft", "fft"),
    ("1234.gbs", "1234"), ("größe.gbs", "gr-e")])
def test_the_name_comes_from_the_file(manifest, file_name, name):
    assert [each["metadata"]["name"] for each in objects(manifest(name=file_name))] == [name] * 2


@pytest.mark.parametrize("mode", ["region", "af"])
def test_an_aocx_is_named_by_its_hash(manifest, mode):
    printed = objects(manifest("--mode", mode, data=bitstreams.aocx()))

    assert [each["spec"]["afuId"] for each in printed] == [bitstreams.HASH] * 2


@pytest.mark.parametrize("encode", [bytes, base64.b64encode, base64.encodebytes])
def test_a_signature_in_any_form_becomes_base64(manifest, tmp_path, encode):
    der = Signer(tmp_path).der(GBS)
    (tmp_path / "signature").write_bytes(encode(der))

    declaration, _ = objects(manifest("--signature", tmp_path / "signature"))

    assert declaration["spec"]["signature"] == base64.b64encode(der).decode()


@pytest.mark.parametrize("flags, options, status, message", [
    ([], {"url": "s3://bucket/file.gbs"}, 2, "must start with https:// or http://"),
    ([], {"url": "https://host/a b.gbs"}, 2, "no spaces"),
    ([], {"name": "___.gbs"}, 2, "give --name"),
    (["--name", "n" * 64], {}, 2, "up to 63"),
    (["--name", "Upper"], {}, 2, "lower-case"),
    (["-n", "a.b"], {}, 2, "not a namespace's name"),
    (["--mode", "regiondevel"], {}, 2, "use region or af"),
    ([], {"data": b"text"}, 1, "neither a GBS nor an AOCX"),
    (["--signature", __file__], {}, 1, "not an ECDSA P-256 signature")])
def test_bad_input_prints_nothing_but_its_cause(manifest, flags, options, status, message):
    result = manifest(*flags, **options, status=status)

    assert message in result.stderr
    assert result.stdout == ""


@pytest.fixture
def function(kubefpga, tmp_path):
    """Gives each build a file of the same name, in a folder of its own."""
    def run(builds, *flags, status=0):
        arguments = []
        for index, build in enumerate(builds):
            path = tmp_path / str(index) / "top.gbs"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(build.data)
            arguments += [path, "--url", f"https://example.com/{index}"]
        return kubefpga("bitstream", "manifest", *arguments, *flags, status=status)

    return run


def build_for(interface_id):
    return Build(interface_id, NLB3, bitstreams.gbs(bitstreams.metadata(interface_id)))


def test_a_function_names_a_bitstream_for_each_file(function, tmp_path):
    builds, signer = [GBS, build_for("ab" * 16)], Signer(tmp_path)
    signatures, flags = [signer.base64(build) for build in builds], []
    for build, signature in zip(builds, signatures):
        (tmp_path / build.sha256).write_text(signature)
        flags += ["--signature", tmp_path / build.sha256]

    *declarations, printed = objects(function(builds, "--function", "fft", "-n", "team", *flags))

    names = [f"fft-{INTERFACE[:8]}", "fft-abababab"]
    assert printed == {
        "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaFunction",
        "metadata": {"name": "fft", "namespace": "team"}, "spec": {"bitstreams": names}}
    assert [each["metadata"] for each in declarations] == [{"name": name} for name in names]
    assert [each["spec"] for each in declarations] == [
        {"interfaceId": build.interface_id, "afuId": NLB3, "url": f"https://example.com/{index}",
         "sha256": build.sha256, "signature": signatures[index], "owner": "team"}
        for index, build in enumerate(builds)]


def test_the_builds_of_a_function_never_share_a_name(function):
    alike = [build_for("0" * 31 + digit) for digit in "12"]

    def names(*flags):
        return objects(function(alike, "--function", "fft", *flags))[-1]["spec"]["bitstreams"]

    assert names() == [f"fft-{build.interface_id}" for build in alike]
    assert names("--name", "one", "--name", "two") == ["one", "two"]


@pytest.mark.parametrize("flags, status, message", [
    ([], 2, "name it with --function"),
    (["--function", "FFT"], 2, "give --function up to 63"),
    (["--function", "fft", "--mode", "af"], 2, "has no mode"),
    (["--function", "fft", "--url", URL], 2, "once for each file"),
    (["--function", "fft", "--name", "one"], 1, "once for each build"),
    (["--function", "fft", "--name", "one", "--name", "one"], 1, "both be named one")])
def test_flags_must_fit_the_files(function, flags, status, message):
    result = function([GBS, build_for("ab" * 16)], *flags, status=status)

    assert message in result.stderr
    assert result.stdout == ""


def test_a_function_has_one_build_for_each_interface(function):
    assert INTERFACE in function([GBS, GBS], "--function", "fft", status=1).stderr
