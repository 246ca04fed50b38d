"""What `cosign sign --key` leaves in a registry, in both of its layouts."""

import json

import pytest

from support.delivery import Build, Declaration, Signer, files_in
from support.file_server import status, whole
from support.registry import (
    Artifact, Cosign, digest_of, docker_config, encode, push, push_index, put_manifest)
from support.waiting import wait_for

LAYOUTS = ("tag", "bundle")


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Cosign(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Cosign(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def keys(ours, tmp_path):
    (tmp_path / "keys.pem").write_text(ours.public_pem)
    return tmp_path / "keys.pem"


@pytest.fixture
def pushed(registry, interface):
    """Returns a new build and its artifact."""
    def pushed(**options):
        build = Build(interface)
        return build, push(registry, {"top.gbs": build.data}, **options)

    return pushed


def attached(artifact, layout):
    """The manifest or index by which the layout's signatures are found."""
    tag = artifact.signature_tag
    return Artifact(artifact.registry, artifact.path, tag if layout == "tag" else tag[:-4])


def take_down(front):
    front.routes = {}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_signature_holds_offline_for_as_long_as_its_key_is_trusted(
        api, node, front, pushed, ours, stranger, keys, tmp_path, layout):
    build, artifact = pushed()
    stranger.sign(artifact, layout)
    ours.sign(artifact, layout)
    declaration = Declaration(api, build, front.url(artifact))
    node.start("--public-keys", keys)
    declaration.wait()
    node.agent.stop()
    take_down(front)
    front.requests.clear()

    node.start("--public-keys", keys).agent.wait_log("staging bitstream", state="Ready")

    node.wait_looks()
    declaration.wait()
    assert not front.requests
    keys.write_text(Signer(tmp_path).public_pem)
    declaration.wait("Untrusted", "none of the public keys made its cosign signature")
    keys.write_text(stranger.public_pem)
    declaration.wait()


def test_only_a_signature_by_our_key_for_this_manifest_counts(
        api, node, registry, front, pushed, ours, stranger, keys):
    cases = [(*pushed(), "cosign has not signed it")]
    for layout in LAYOUTS:
        build, foreign = pushed()
        stranger.sign(foreign, layout)
        cases.append((build, foreign, "none of the public keys made its cosign signature"))

        _, signed = pushed()
        ours.sign(signed, layout)
        build, borrower = pushed(path=signed.path, tag="v2")
        tag = borrower.signature_tag if layout == "tag" else borrower.signature_tag[:-4]
        put_manifest(registry, signed.path, tag, json.loads(attached(signed, layout).manifest))
        cases.append((build, borrower, "its cosign signature is for another manifest"))
    build, attested = pushed()
    ours.attest(attested)
    cases.append((build, attested, "it has an attestation, which is no signature"))

    node.start("--public-keys", keys)

    declarations = [Declaration(api, build, front.url(artifact)) for build, artifact, _ in cases]
    for declaration, (build, artifact, message) in zip(declarations, cases):
        declaration.wait("Untrusted", message)
        assert not front.hits(artifact.blob_target(build))
    ours.sign(attested)
    declarations[-1].wait()
    for declaration in declarations:
        declaration.delete()
    wait_for(lambda: not files_in(node.store))


def test_an_index_or_its_manifest_may_be_signed_but_not_a_sibling(
        api, node, registry, pushed, ours, keys):
    def indexed():
        _, sibling = pushed()
        build, own = pushed(path=sibling.path, tag="v2")
        index = push_index(sibling, own)
        return Declaration(api, build, registry.url(index)), index, own, sibling

    declarations = []
    for position, layout in enumerate(("bundle", "tag", "bundle")):
        declaration, *artifacts = indexed()
        ours.sign(artifacts[position], layout)
        declarations.append(declaration)

    node.start("--public-keys", keys)

    declarations[0].wait()
    declarations[1].wait()
    declarations[2].wait("Untrusted", "cosign has not signed it")


def test_a_moved_tag_lends_no_signature_and_a_digest_keeps_its_own(
        api, node, registry, pushed, ours, keys):
    unsigned, by_tag = pushed()
    signed, by_digest = pushed(path=by_tag.path)
    ours.sign(by_digest)
    borrower = Declaration(api, unsigned, registry.url(by_tag))
    node.start("--public-keys", keys)
    borrower.wait("WrongDigest", "has no file with the declared SHA-256")

    pushed(path=by_tag.path)

    Declaration(api, signed, f"{registry.url(by_digest)}@{by_digest.digest}").wait()


def test_a_file_that_is_here_needs_only_its_signature_and_one_in_the_spec_needs_none(
        api, node, front, pushed, ours, keys, tmp_path):
    (by_hand, signed), (declared, unsigned) = pushed(), pushed()
    signer = Signer(tmp_path)
    keys.write_text(ours.public_pem + signer.public_pem)
    ours.sign(signed)
    by_hand.place_in(node.store)

    node.start("--public-keys", keys)

    Declaration(api, declared, front.url(unsigned), signature=signer.base64(declared)).wait()
    assert [request.target for request in front.requests] == [unsigned.blob_target(declared)]
    Declaration(api, by_hand, front.url(signed)).wait()
    assert not front.hits(signed.blob_target(by_hand))


def test_signatures_are_found_behind_a_login(
        api, node, bearer_registry, authority, pushed, ours, keys, tmp_path):
    build, artifact = pushed()
    ours.sign(artifact)
    (tmp_path / "secret").write_text(docker_config(bearer_registry.address))

    node.start("--public-keys", keys, "--download-ca", authority.cert,
               "--pull-secret", tmp_path / "secret")

    Declaration(api, build, bearer_registry.url(artifact)).wait()


def test_the_referrers_api_is_read_page_by_page(api, node, front, pushed, ours, keys):
    """Debian's registry lacks the API, so the front answers from the tag that stands in for it."""
    (build, artifact), (unreachable, broken) = pushed(), pushed()
    ours.attest(artifact)
    ours.sign(artifact)
    index = attached(artifact, "bundle")
    target = f"/v2/{artifact.path}/referrers/{artifact.digest}"
    first, second = (json.dumps({"manifests": [entry]}).encode()
                     for entry in json.loads(index.manifest)["manifests"])
    pages = {target: whole(first, Link=f'<{target}?last=1>; rel="next"'),
             f"{target}?last=1": whole(second)}
    front.serve(target, lambda handler: pages[handler.path](handler))
    front.serve(f"/v2/{artifact.path}/manifests/{index.tag}", status(404))
    front.serve(f"/v2/{broken.path}/referrers/{broken.digest}", status(500))

    node.start("--public-keys", keys)

    Declaration(api, build, front.url(artifact)).wait()
    assert [request.target for request in front.hits(target)] == list(pages)
    Declaration(api, unreachable, front.url(broken)).wait(
        "DownloadFailed", "look for cosign's signatures")


def test_an_earlier_build_serves_and_returns_offline_while_its_key_is_trusted(
        api, node, registry, front, pushed, ours, stranger, keys):
    old, old_artifact = pushed()
    new = old.rebuilt()
    new_artifact = push(registry, {"top.gbs": new.data}, path=old_artifact.path)
    ours.sign(old_artifact)
    keys.write_text(ours.public_pem + stranger.public_pem)
    node.start("--public-keys", keys)
    declaration = Declaration(api, old, front.url(old_artifact.pinned))

    def in_service(build, artifact, *condition):
        declaration.change(sha256=build.sha256, url=front.url(artifact.pinned))
        return declaration.wait(*condition)["inService"]

    declaration.wait()
    assert in_service(new, new_artifact, "Untrusted", "cosign has not signed it") == old.sha256
    stranger.sign(new_artifact, "tag")
    assert in_service(new, new_artifact) == new.sha256
    new.wait_in(node.store)
    node.agent.stop()
    take_down(front)
    front.requests.clear()
    node.start("--public-keys", keys).wait_looks(3)

    assert in_service(old, old_artifact) == old.sha256
    old.wait_in(node.store)
    assert in_service(new, new_artifact) == new.sha256
    new.wait_in(node.store)
    assert not front.requests

    keys.write_text(stranger.public_pem)
    assert in_service(old, old_artifact, "Untrusted", "none of the public keys") == new.sha256
    assert new.path_in(node.store).read_bytes() == new.data


def test_a_proof_in_the_documented_form_is_honoured_for_its_own_file(
        api, node, front, interface, keys, tmp_path):
    signer, (build, other) = Signer(tmp_path), (Build(interface), Build(interface))
    manifest = json.dumps({"layers": [{"digest": f"sha256:{build.sha256}"}]})
    payload = json.dumps({"critical": {
        "type": "cosign container image signature",
        "image": {"docker-manifest-digest": digest_of(manifest.encode())}}})
    signature = signer.base64(Build(interface, data=payload.encode()))
    proof = json.dumps({"manifests": [encode(manifest)],
                        "signatures": [{"payload": encode(payload), "signature": signature}]})
    keys.write_text(signer.public_pem)
    (node.store / interface / ".downloads").mkdir(parents=True)
    for each in (build, other):
        (node.store / each.kept_name).write_bytes(each.data)
        (node.store / f"{each.kept_name}.cosign").write_text(proof)
    honoured, refused = (Declaration(api, each, front.url("fpga/gone")) for each in (build, other))

    node.start("--public-keys", keys)

    honoured.wait()
    refused.wait("Untrusted", "its cosign signature is for another manifest")
