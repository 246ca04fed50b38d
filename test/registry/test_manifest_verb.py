"""kubefpga bitstream manifest oci://..."""

import json
import os
import pty
import subprocess

import pytest
import yaml

from support import binary
from support.delivery import NO_PROXIES, Build, new_id
from support.file_server import status, whole
from support.paths import BINARY
from support.registry import (
    IDENTITY_TOKEN, PASSWORD, USER, docker_config, encode, push, push_image, push_index)
from support.xclbins import xclbin


@pytest.fixture
def manifest(kubefpga, authority, tmp_path):
    def run(*args, status=0, **env):
        return kubefpga("bitstream", "manifest", *args, status=status, env={
            **NO_PROXIES, "HOME": tmp_path, "DOCKER_CONFIG": None, "SSL_CERT_FILE": authority.cert,
            "PATH": f"{tmp_path}:{os.environ['PATH']}", **env})

    return run


@pytest.fixture(scope="module")
def build():
    return Build(new_id(), size=300_000)


@pytest.fixture(scope="module")
def artifact(registry, build):
    return push(registry, {"top.gbs": build.data}, path="fpga/nlb_3")


def objects(result):
    return list(yaml.safe_load_all(result.stdout))


def digests(result):
    return [each["spec"]["sha256"] for each in objects(result)[:-1]]


def save_config(home, text):
    (home / ".docker").mkdir(exist_ok=True)
    (home / ".docker/config.json").write_text(text if isinstance(text, str) else json.dumps(text))


def install_helper(folder, script):
    (folder / "docker-credential-test").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker-credential-test").chmod(0o755)


def test_it_prints_what_the_file_would_give(manifest, registry, artifact, build, tmp_path):
    pinned = f"{registry.url(artifact)}@{artifact.digest}"
    (tmp_path / "nlb-3.gbs").write_bytes(build.data)
    (tmp_path / "tmp").mkdir()

    result = manifest(registry.url(artifact), "-n", "team", TMPDIR=tmp_path / "tmp")

    assert result.stdout == manifest(tmp_path / "nlb-3.gbs", "--url", pinned, "-n", "team").stdout
    assert objects(result)[0]["spec"] == {
        "interfaceId": build.interface_id, "afuId": build.afu_id, "url": pinned,
        "sha256": build.sha256, "owner": "team"}
    assert result.stderr == "" and not list((tmp_path / "tmp").iterdir())
    by_digest = registry.url(artifact.pinned)
    assert objects(manifest(by_digest))[0]["spec"]["url"] == by_digest


@pytest.mark.parametrize("flags, name", [
    (["--image-spec", "v1.0"], "top.gbs"),
    (["--artifact-type", "application/vnd.example.fpga"], "top.gbs:application/octet-stream")])
def test_any_type_will_do(manifest, registry, build, flags, name):
    pushed = push(registry, {"top.gbs": build.data}, *flags, names=[name])

    assert digests(manifest(registry.url(pushed))) == [build.sha256]


def test_files_that_are_no_bitstreams_are_passed_over(manifest, registry, build):
    pushed = push(registry, {"README.md": b"# Hello", "empty": b"", "bits/top.gbs": build.data})
    url = registry.url(pushed)

    assert digests(manifest(url)) == [build.sha256]
    assert "README.md: it is neither" in manifest(url, "--file", "README.md", status=1).stderr
    assert "it has README.md, empty, bits/top.gbs" in manifest(url, "--file", "x", status=1).stderr


def test_a_damaged_build_is_not_passed_over(manifest, registry, build):
    url = registry.url(push(registry, {
        "a10.gbs": build.data, "d5005.gbs": build.data[:40], "README.md": b"# Hello"}))

    refusal = manifest("--function", "fft", url, status=1).stderr
    assert "d5005.gbs: " in refusal and "name the other files with --file" in refusal
    assert digests(manifest("--function", "fft", url, "--file", "a10.gbs")) == [build.sha256]


def test_a_redirect_is_followed_whose_page_repeats_a_long_url(manifest, front, artifact, build):
    signed = front.serve("/store", build.data) + "?token=" + "x" * 20_000

    def redirect(handler):
        handler.begin(307, Location=signed)
        handler.wfile.write(f'<a href="{signed}">Temporary Redirect</a>'.encode())

    front.serve(artifact.blob_target(build), redirect)

    assert digests(manifest(front.url(artifact))) == [build.sha256]


def test_several_bitstreams_need_a_choice_or_make_a_function(manifest, registry, build, tmp_path):
    other, local = Build(new_id()), Build(new_id())
    both = push(registry, {"a10.gbs": build.data, "out/d5005.gbs": other.data})
    index = push_index(*(push(registry, {"top.gbs": each.data}, path=both.path, tag=each.sha256)
                         for each in (build, other)))
    (tmp_path / "local.gbs").write_bytes(local.data)

    refusal = manifest(registry.url(both), status=1).stderr
    assert "(a10.gbs, out/d5005.gbs): pick one with --file" in refusal
    picked = manifest(registry.url(both), "--file", "d5005.gbs")
    assert (digests(picked), objects(picked)[0]["metadata"]["name"]) == ([other.sha256], "d5005")
    for source in (both, index):
        result = manifest("--function", "fft", registry.url(source), tmp_path / "local.gbs",
                          "--url", "https://example.com/local.gbs")
        *declarations, function = objects(result)
        assert digests(result) == [build.sha256, other.sha256, local.sha256]
        assert declarations[2]["spec"]["url"] == "https://example.com/local.gbs"
        assert function["spec"]["bitstreams"] == [each["metadata"]["name"] for each in declarations]


def test_an_artifact_with_an_xclbin_makes_a_function_unasked(manifest, registry, build):
    alveo = Build(new_id(), format="xclbin")
    files = {"a10.gbs": build.data, "u55c.xclbin": alveo.data}

    result = manifest(registry.url(push(registry, files, path="fpga/vadd")))

    assert digests(result) == [build.sha256, alveo.sha256]
    assert (objects(result)[-1]["kind"], objects(result)[-1]["metadata"]["name"]) == (
        "FpgaFunction", "vadd")
    with_emulation = push(registry, {**files, "emu.xclbin": xclbin(mode=4)})
    refusal = manifest(registry.url(with_emulation), status=1).stderr
    assert "emu.xclbin: " in refusal and "hw_emu" in refusal and "--file" in refusal


def test_anything_else_is_named_with_how_to_push(manifest, registry, build):
    image = push_image(registry, build.data)
    cases = {
        image: "is a container image",
        push_index(image): "is a container image",
        push(registry, {"bits/top.gbs": build.data}, names=["bits"]): "holds a folder",
        push(registry, {"top.gbs": b"version https://git-lfs.github.com/"}): "Git LFS pointer"}

    for pushed, found in cases.items():
        result = manifest(registry.url(pushed), status=1)
        assert found in result.stderr and result.stdout == ""
        assert f"oras push --plain-http {registry.address}/{pushed.path}:TAG FILE" in result.stderr


def test_mistakes_in_the_reference_are_named(manifest, registry, basic_registry, artifact):
    for url, code, message in [
            (registry.url(f"{artifact.path}:v2"), 1, f"there is no {registry.url(artifact.path)}"),
            (registry.url(artifact).replace("oci+http", "oci"), 1, "TLS, write oci+http://"),
            (basic_registry.url(artifact).replace("oci", "oci+http"), 1, "HTTP 400"),
            (registry.url("FPGA/top"), 2, "lower-case"),
            (registry.url(artifact).replace("//", "//me:hunter2@"), 2, "user or password")]:
        stderr = manifest(url, status=code).stderr
        assert message in stderr and "hunter2" not in stderr
    untrusted = manifest(basic_registry.url(artifact), status=1, SSL_CERT_FILE=None)
    assert "certificate is not trusted" in untrusted.stderr


def test_what_does_not_match_its_digest_is_refused(manifest, front, artifact, build):
    front.serve(artifact.blob_target(build), build.rebuilt().data)
    front.serve(f"/v2/{artifact.path}/manifests/{artifact.digest}", artifact.manifest + b"\n")

    for reference in (artifact, artifact.pinned):
        assert "sent something else" in manifest(front.url(reference), status=1).stderr


@pytest.mark.parametrize("guard", ["basic_registry", "bearer_registry"])
def test_the_users_login_is_used(request, manifest, guard, artifact, build, authority, tmp_path):
    guarded = request.getfixturevalue(guard)
    url, host = guarded.url(artifact), guarded.address

    assert f"run docker login {host}" in manifest(url, status=1).stderr
    for config in [
            docker_config(host), "\ufeff" + docker_config(f"https://{host}/v2/"),
            {"auths": {host: {"username": USER, "password": PASSWORD}}, "credsStore": ""},
            {**json.loads(docker_config(host)), "credsStore": "none", "credHelpers": {host: ""}}]:
        save_config(tmp_path, config)
        assert digests(manifest(url)) == [build.sha256]

    elsewhere = (tmp_path / ".docker").rename(tmp_path / "elsewhere")
    save_config(tmp_path, docker_config(host, password="hunter2-wrong"))
    assert manifest(url, "--registry-ca", authority.cert, DOCKER_CONFIG=elsewhere,
                    SSL_CERT_FILE=None).stdout
    refusal = manifest(url, status=1).stderr
    assert "refuses your login" in refusal and "hunter2" not in refusal


def test_an_identity_token_is_traded_for_a_token(manifest, bearer_registry, artifact, tmp_path):
    entry = {"auth": encode("00000000:"), "identitytoken": IDENTITY_TOKEN}
    save_config(tmp_path, {"auths": {bearer_registry.address: entry}})

    assert manifest(bearer_registry.url(artifact)).stdout


@pytest.mark.parametrize("user, secret", [(USER, PASSWORD), ("<token>", IDENTITY_TOKEN)])
def test_a_credential_helper_is_asked(manifest, bearer_registry, artifact, tmp_path, user, secret):
    host = bearer_registry.address
    answer = json.dumps({"ServerURL": host, "Username": user, "Secret": secret})
    install_helper(tmp_path, f'[ "$1 $(cat)" = "get {host}" ] && echo \'{answer}\'')

    for config in ({"auths": {host: {}}, "credsStore": "test"},
                   {"credsStore": "other", "credHelpers": {host: "test"}}):
        save_config(tmp_path, config)
        assert manifest(bearer_registry.url(artifact)).stdout


@pytest.mark.parametrize("config, script, message", [
    ({"credsStore": "desktop"}, "", "docker-credential-desktop: it is not installed"),
    ({"credsStore": "test"}, "echo hunter2; exit 1", "| docker-credential-test get"),
    ({"credsStore": "test"}, "echo credentials not found in native keychain; exit 1",
     "run docker login"),
    ('{"auths": {\n"auth": hunter2}}', "", "config.json: it is not JSON in UTF-8, from line 2"),
    ("", "", "run docker login")])
def test_a_broken_login_matters_only_where_one_is_needed(
        manifest, registry, bearer_registry, artifact, build, tmp_path, config, script, message):
    public = push(registry, {"top.gbs": build.data}, path="public/top")
    save_config(tmp_path, config)
    install_helper(tmp_path, script)

    assert digests(manifest(bearer_registry.url(public))) == [build.sha256]
    refusal = manifest(bearer_registry.url(artifact), status=1).stderr
    assert message in refusal and "hunter2" not in refusal


def test_a_short_retry_after_is_waited_for_and_a_long_one_is_told(manifest, front, artifact):
    target = f"/v2/{artifact.path}/manifests/v1"
    answers = iter([status(429, Retry_After=1), whole(artifact.manifest),
                    status(429, Retry_After=900)])
    front.serve(target, lambda handler: next(answers)(handler))

    assert "waiting 1 s, as the registry asks" in manifest(front.url(artifact)).stderr
    first, second = front.hits(target)
    assert second.time - first.time >= 1
    assert "try again in 900 s" in manifest(front.url(artifact), status=1).stderr


def test_a_terminal_shows_progress_and_is_left_clean(registry, artifact):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        with open(theirs, "wb") as stderr:
            result = subprocess.run(
                [BINARY, "bitstream", "manifest", registry.url(artifact)], text=True, check=True,
                stdout=subprocess.PIPE, stderr=stderr, env=binary.environment(NO_PROXIES))
            shown = terminal.read(65536).decode()

    assert shown.endswith("top.gbs: 0.3 of 0.3 MiB (100%)\r\x1b[K")
    assert len(objects(result)) == 2
