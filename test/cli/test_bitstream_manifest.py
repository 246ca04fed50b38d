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
