"""Real agents stage files from real registries."""

import json

import pytest

from support import binary
from support.alveos import add_alveo
from support.api import ApiError
from support.delivery import Build, Declaration, new_id
from support.file_server import FileServer, redirect, status
from support.registry import (
    PASSWORD, USER, Front, Registry, TokenServer, docker_config, encode, push, push_image,
    push_index)
from support.waiting import wait_for
from support.xclbins import U55C_INTERFACE, UUID, xclbin


def holds(node, build):
    return any(path.is_file() and path.read_bytes() == build.data for path in node.store.rglob("*"))


def test_what_oras_pushes_is_staged_and_then_left_alone(
        control_plane, api, node, registry, front, interface, namespace):
    builds = alone, among, indexed, pinned, printed = [Build(interface) for _ in range(5)]
    several = push(registry, {"README": b"text", "a.gbs": among.data, "b.gbs": pinned.data})
    first = push(registry, {"other": b"text"})
    index = push_index(first, push(registry, {"top.gbs": indexed.data}, path=first.path, tag="v2"))
    declarations = [Declaration(api, build, front.url(reference)) for build, reference in [
        (alone, push(registry, {"top.gbs": alone.data})), (among, several), (indexed, index),
        (pinned, several.pinned)]]
    url = front.url(push(registry, {"top.gbs": printed.data}))
    control_plane.kubectl("apply", "-f", "-", stdin=binary.run(
        "bitstream", "manifest", url, "-n", namespace).stdout)
    front.requests.clear()

    node.start()

    for declaration in declarations:
        declaration.wait(ready="1/1")
    wait_for(lambda: all(holds(node, build) for build in builds))
    node.agent.stop()
    node.start().wait_looks(3)
    assert sorted(request.target.rpartition(":")[2] for request in front.requests) == sorted(
        build.sha256 for build in builds)


def test_an_xclbin_is_staged_unless_no_card_can_run_it(api, node, registry):
    alveo = add_alveo(node.folder / "cards", U55C_INTERFACE)
    good = Build(U55C_INTERFACE, format="xclbin")
    emulation = Build(U55C_INTERFACE, UUID, xclbin(mode=4))
    url = registry.url(push(registry, {"vadd.xclbin": good.data, "emu.xclbin": emulation.data}))
    staged, refused = (Declaration(api, build, url) for build in (good, emulation))

    node.start()

    staged.wait(ready="1/1")
    assert good.wait_in(node.store).suffix == ".xclbin"
    refused.wait("WrongContents", "its target is hw_emu")
    assert not holds(node, emulation) and UUID not in alveo.all_loads


def test_a_moved_tag_changes_nothing(api, node, registry, interface):
    declared = Build(interface)
    newer = declared.rebuilt()
    artifact = push(registry, {"top.gbs": declared.data})
    push(registry, {"top.gbs": newer.data}, path=artifact.path)
    declaration = Declaration(api, declared, registry.url(artifact))

    node.start()

    declaration.wait()
    assert holds(node, declared) and not holds(node, newer)


def test_the_status_says_what_was_found_instead(api, node, registry, front, interface):
    other = Build(interface)
    artifact = push(registry, {"top.gbs": other.data})

    def swapped(build):
        pushed = push(registry, {"top.gbs": build.data})
        front.serve(pushed.blob_target(build), other.data)
        return pushed

    cases = [
        (lambda build: push_image(registry, build.data), "WrongContents",
         "is a container image, whose files are in archives. Push the file itself: oras push"),
        (lambda build: push(registry, {"bits/top.gbs": build.data}, names=["bits"]),
         "WrongContents", "holds a folder"),
        (lambda _: artifact, "WrongDigest", f"it has top.gbs ({other.sha256}). Push the file"),
        (swapped, "WrongDigest", f"the download has SHA-256 {other.sha256}"),
        (lambda _: "fpga/typo:v1", "DownloadFailed", "HTTP 404 (MANIFEST_UNKNOWN)"),
        (lambda build: push(registry, {"top.gbs": build.data}), "TooLarge", "limit of 1 MiB")]
    builds = [Build(interface, size=2 << 20) for _ in cases]
    declarations = [
        Declaration(api, build, front.url(case[0](build))) for build, case in zip(builds, cases)]

    node.start("--download-max-mib", 1)

    for declaration, (_, reason, message) in zip(declarations, cases):
        declaration.wait(reason, message)
    assert not holds(node, other)


def test_a_cache_that_learns_of_a_blob_from_its_manifest_serves_it(
        api, node, registry, front, interface):
    build = Build(interface)
    artifact = push(registry, {"top.gbs": build.data})
    manifest = f"/v2/{artifact.path}/manifests/v1"
    front.serve(artifact.blob_target(build), lambda handler: (
        front.forward() if front.hits(manifest) else status(404))(handler))
    declaration = Declaration(api, build, front.url(artifact))

    node.start()

    declaration.wait()
    assert node.agent.metric("kubefpga_downloads_total", result="error") == 0


@pytest.mark.parametrize("guard", ["basic_registry", "bearer_registry"])
def test_pull_secrets_are_tried_in_turn_read_anew_and_never_shown(
        request, api, controller, node, registry, guard, tokens, authority, interface, tmp_path):
    guarded = request.getfixturevalue(guard)
    builds = [Build(interface) for _ in range(2)]
    team, other = (
        Declaration(api, build, guarded.url(push(registry, {"a": build.data}, path=f"{path}/top")))
        for build, path in zip(builds, ("team", "other")))
    secrets = stale, scoped, later = [tmp_path / name for name in ("stale", "scoped", "later")]
    stale.write_text(docker_config(f"{guarded.address}/team/top", password="hunter2-stale"))
    scoped.write_text(docker_config(f"https://127.0.*.1:{guarded.address.split(':')[1]}/team"))

    node.start("--download-ca", authority.cert, *(f"--pull-secret={path}" for path in secrets))

    statuses = [team.wait(), other.wait("DownloadFailed", "the pull Secret later is missing")]
    later.write_text(docker_config("elsewhere.example.com"))
    statuses.append(other.wait("DownloadFailed", "no Secret of delivery.pullSecrets has one"))
    later.write_text(docker_config(guarded.address, password="hunter2-wrong"))
    statuses.append(other.wait("DownloadFailed", "refuses the pull Secrets' login for other/top"))
    later.write_text(docker_config(guarded.address))
    other.change(url=other.get()["spec"]["url"].replace(":v1", ":again"))
    other.wait()

    shown = json.dumps([statuses, node.devices(), api.list("Event")])
    shown += node.agent.log_text() + controller.log_text() + node.agent.get("/metrics")[1]
    for secret in ("hunter2", encode(f"{USER}:hunter2")[:16], *tokens.issued):
        assert secret not in shown


def test_a_public_repository_needs_a_token_but_no_login(
        api, node, registry, bearer_registry, tokens, authority, interface):
    build = Build(interface)
    artifact = push(registry, {"top.gbs": build.data}, path=f"public/{new_id()}")
    declaration = Declaration(api, build, bearer_registry.url(artifact))
    tokens.requests.clear()

    node.start("--download-ca", authority.cert)

    declaration.wait()
    assert [request.headers["Authorization"] for request in tokens.requests] == [None]


def test_no_credential_goes_where_a_registry_redirects_or_in_the_clear(
        api, stack, node, registry, authority, interface, tmp_path):
    store, thief = (stack.enter_context(FileServer()) for _ in range(2))
    plain_tokens = stack.enter_context(TokenServer(tmp_path))
    redirecting = stack.enter_context(Registry(registry.folder, password=True, middleware={
        "storage": [{"name": "redirect", "options": {"baseurl": store.origin}}]}))
    downgrading = stack.enter_context(
        Registry(registry.folder, authority.issue(), auth=plain_tokens.settings))
    stored, asked_for, signed_away, exposed = builds = [Build(interface) for _ in range(4)]
    artifact = push(registry, {build.sha256: build.data for build in builds})
    for build, route in [
            (stored, stored.data),
            (asked_for, status(401, WWW_Authenticate=f'Bearer realm="{thief.origin}/token"')),
            (signed_away, redirect("/gone?signature=hunter2"))]:
        store.serve(f"/docker/registry/v2/blobs/sha256/{build.sha256[:2]}/{build.sha256}/data",
                    route)
    (tmp_path / "secret").write_text(docker_config(
        redirecting.address, downgrading.address, store.address, thief.address))
    url = redirecting.url(artifact)

    node.start("--pull-secret", tmp_path / "secret", "--download-ca", authority.cert)

    Declaration(api, stored, url).wait()
    for build, at, message in [
            (asked_for, url, "no login follows a redirect"),
            (signed_away, url, f"redirected download from {store.origin}: the server answered"),
            (exposed, downgrading.url(artifact), "names a token server without")]:
        assert "hunter2" not in str(Declaration(api, build, at).wait("DownloadFailed", message))
    assert not any(request.headers["Authorization"] for request in store.requests)
    assert not thief.requests and not plain_tokens.requests
    assert "hunter2" not in node.agent.log_text()


def test_a_download_outlives_its_tokens(api, stack, node, registry, interface, tmp_path):
    tokens = stack.enter_context(TokenServer(tmp_path))
    guarded = stack.enter_context(Registry(registry.folder, auth=tokens.settings))
    front = stack.enter_context(Front(guarded))
    build, spent = Build(interface, size=1 << 20), set()
    artifact = push(registry, {"top.gbs": build.data})

    def honour_once(handler):
        token = handler.headers["Authorization"]
        if token and token in spent:
            handler.headers.replace_header("Authorization", "Bearer expired")
        spent.add(token)
        front.forward(most=300_000)(handler)

    front.serve(artifact.blob_target(build), honour_once)
    (tmp_path / "secret").write_text(
        json.dumps({"auths": {front.address: {"username": USER, "password": PASSWORD}}}))
    declaration = Declaration(api, build, front.url(artifact))

    node.start("--pull-secret", tmp_path / "secret")

    declaration.wait()
    assert len(tokens.issued) == 4
    assert node.agent.metric("kubefpga_downloads_total", result="error") == 0


@pytest.mark.parametrize("url, message", [
    ("oci://me:secret@registry.invalid/top:v1", "no user or password"),
    ("oci://registry.invalid/FPGA/top:v1", "lower case"),
    ("oci://registry.invalid/top@sha256:abc", "@sha256:HEX"),
    ("oci://registry.invalid/top:", "PATH:TAG"),
    ("oci+https://registry.invalid/top", "or with oci:// or oci+http://"),
    ("registry.invalid/top:v1", "or with oci:// or oci+http://")])
def test_the_crd_says_what_is_wrong_with_a_reference(api, url, message):
    with pytest.raises(ApiError) as refusal:
        Declaration(api, Build(new_id(), data=b"unread"), url)
    assert message in refusal.value.message
