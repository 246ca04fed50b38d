"""Real agents and the controller deliver Bitstreams. What needs a pod is in test/node."""

import contextlib
import gzip
import json
import shutil

import pytest

from support import binary, bitstreams, cards, file_server
from support.api import ApiError, load_yaml
from support.delivery import BareNode, Build, Declaration, Signer, files_in, new_id, partials_in
from support.file_server import FileServer, Paused, by_accept, redirect, whole
from support.stalls import Stalls
from support.waiting import wait_for

MIB = 1 << 20
TURNS = 8


@pytest.fixture(scope="module", autouse=True)
def controller(control_plane):
    with binary.Daemon("controller", "--kubeconfig", control_plane.kubeconfig) as controller:
        yield controller.wait_ready()


@pytest.fixture
def stack(api):
    with contextlib.ExitStack() as stack:
        yield stack
    api.delete("Bitstream", None)


@pytest.fixture
def interface():
    return new_id()


@pytest.fixture
def node(control_plane, stack, interface):
    """With one card, and no agent yet."""
    return stack.enter_context(BareNode(control_plane, interface))


@pytest.fixture
def server(stack):
    return stack.enter_context(FileServer())


@pytest.fixture
def declare(api, server):
    """Serves a build, by default soundly, and declares it."""
    def declare(build, route=None, **spec):
        url = server.serve(f"/{build.sha256}", route or build.data)
        return Declaration(api, build, url, **spec)

    return declare


def redeclare(declaration, server, build, route=None):
    url = server.serve(f"/{build.sha256}", route or build.data)
    declaration.change(url=url, sha256=build.sha256)


def receipt_of(build):
    return f"{build.interface_id}/.downloads/{build.afu_id}.json"


def files_of(build):
    """All that the store has of a download which is in service."""
    return {f"{build.interface_id}/{build.file_name}", receipt_of(build), build.kept_name}


def gzipped(data):
    return whole(gzip.compress(data), Content_Encoding="gzip")


def test_a_manifest_reaches_every_node_with_a_matching_card(
        control_plane, stack, server, interface, namespace, tmp_path):
    cards_by_node = [(interface, interface), (new_id(), interface), (new_id(),)]
    first, second, other = nodes = [
        stack.enter_context(BareNode(control_plane, *ids)).start() for ids in cards_by_node]
    build = Build(interface, size=MIB)
    (tmp_path / "fft.gbs").write_bytes(build.data)
    manifest = binary.run("bitstream", "manifest", tmp_path / "fft.gbs", "-n", namespace,
                          "--url", server.serve("/fft.gbs", build.data)).stdout

    control_plane.kubectl("apply", "-f", "-", stdin=manifest)

    api = control_plane.api
    wait_for(lambda: api.get("Bitstream", "fft").get("status", {}).get("ready") == "2/2")
    control_plane.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "bitstream/fft")
    printed = control_plane.kubectl("get", "bitstreams", "fft").stdout
    table = [line.split()[:5] for line in printed.splitlines()]
    assert table == [["NAME", "READY", "STATUS", "AFU", "SERVING"],
                     ["fft", "2/2", "Staged", build.afu_id, build.sha256[:12]]]
    assert api.get("AcceleratorFunction", "fft", namespace)["spec"]["afuId"] == build.afu_id
    for staged in (first, second):
        assert build.wait_in(staged.store).stat().st_mode & 0o777 == 0o644
    assert not files_in(other.store)

    def versions():
        objects = api.list("Bitstream") + [device for each in nodes for device in each.devices()]
        return [each["metadata"]["resourceVersion"] for each in objects]

    for each in nodes:
        each.wait_trials_over()
        each.wait_looks()
    at_rest = versions()
    first.agent.stop()
    first.start().agent.wait_log("staging bitstream", state="Ready")
    first.wait_looks()
    assert versions() == at_rest
    assert len(server.requests) == 2


def test_a_node_reports_its_files_on_one_port_and_then_rests(
        api, control_plane, stack, declare, interface):
    def wait_reported(*counts):
        wait_for(lambda: counts == tuple(len(device.get("status", {}).get("bitstreams", []))
                                         for device in node.devices()))

    def work_in_three_seconds():
        before = node.agent.metric("kubefpga_reconciles_total", queue="bitstreams")
        node.wait_looks(4)
        return node.agent.metric("kubefpga_reconciles_total", queue="bitstreams") - before

    other = new_id()
    node = stack.enter_context(BareNode(control_plane, interface, interface, other, interface))
    declarations = [declare(Build(each)) for each in [interface] * 8 + [other]]
    node.start()
    for declaration in declarations:
        declaration.wait_proven()
    wait_reported(8, 0, 1, 0)
    node.wait_trials_over()
    wait_for(lambda: work_in_three_seconds() < len(declarations))
    settled = api.list("Bitstream")

    # An earlier release has left the report on every port.
    node.agent.stop()
    first, second, _, last = node.devices()
    for device in (second, last):
        api.patch("FpgaDevice", device["metadata"]["name"], subresource="status",
                  patch={"status": {"bitstreams": first["status"]["bitstreams"]}})
    node.start()
    wait_reported(8, 0, 1, 0)

    card = cards.find_cards(node.folder / "cards")[0]
    card.vanish()
    wait_reported(0, 8, 1, 0)
    card.come_back()
    wait_for(lambda: node.devices()[0]["status"]["healthy"])
    wait_reported(0, 8, 1, 0)
    assert api.list("Bitstream") == settled


def test_an_aocx_is_stored_under_its_hash(node, declare, interface):
    build = Build(interface, bitstreams.HASH, bitstreams.aocx(Build(interface).data))
    declaration = declare(build)
    declaration.wait("NoMatchingCard", ready="0/0")

    node.start()

    declaration.wait(ready="1/1")
    build.wait_in(node.store)


def test_the_size_limit_covers_what_an_aocx_inflates_to(node, declare, interface):
    gbs = bitstreams.gbs(bitstreams.metadata(interface), payload=bytes(MIB))
    declaration = declare(Build(interface, bitstreams.HASH, bitstreams.aocx(gbs)))
    node.start("--download-max-mib", 1)
    declaration.wait("TooLarge", "inflates to more than the limit of 1 MiB")


def test_servers_that_encode_or_negotiate_deliver_the_same_file(node, server, declare, interface):
    def release_asset(data):
        blob = redirect(server.serve("/blob", data))
        return by_accept({"application/octet-stream": blob}, whole(b'{"name": "filter.gbs"}'))

    routes = [
        release_asset, gzipped,
        lambda data: whole(data, Content_Encoding="aws-chunked"),
        lambda data: whole(data, Content_Encoding="gzip"),
        lambda data: by_accept({"*/*": whole(data)}, file_server.status(406)),
        lambda data: by_accept({"*/*": whole(data)}, file_server.status(415)),
    ]
    builds = [Build(interface, size=300_000) for _ in routes]
    declarations = [declare(build, route(build.data)) for build, route in zip(builds, routes)]
    node.start()

    for declaration, build in zip(declarations, builds):
        declaration.wait()
        build.wait_in(node.store)
    assert node.agent.metric("kubefpga_downloads_total", result="error") == 0


def test_faults_show_in_the_status_leave_the_store_whole_and_are_retried(
        node, server, declare, interface):
    too_much = bytes(MIB + 1)
    faults = [
        (lambda build: build.data + b"!", "WrongDigest", "which is not the declared one"),
        (lambda _: file_server.status(404), "DownloadFailed", "the server answered HTTP 404"),
        (lambda _: file_server.status(204), "DownloadFailed", "the server answered HTTP 204"),
        (lambda build: file_server.cut_short(build.data), "DownloadFailed", "partial file"),
        (lambda build: Paused(build.data), "Stalled", "less than 64 KiB came in 2 s"),
        (lambda build: file_server.dripping(build.data), "Stalled", "less than 64 KiB"),
        (lambda _: too_much, "TooLarge", "limit of 1 MiB"),
        (lambda _: file_server.unsized(too_much), "TooLarge", "limit of 1 MiB"),
        (lambda _: gzipped(too_much), "TooLarge", "limit of 1 MiB"),
        (lambda build: redirect(f"/{build.sha256}"), "DownloadFailed", "more than 10 redirects"),
        (lambda build: redirect(build.path_in(node.store).as_uri()), "DownloadFailed",
         "the URL is neither https nor http"),
    ]
    old_builds = [Build(interface) for _ in faults]
    new_builds = [build.rebuilt() for build in old_builds]
    declarations = [declare(build) for build in old_builds]
    node.start("--download-max-mib", 1, "--download-stall-timeout", "2s")
    for declaration in declarations:
        declaration.wait()

    for declaration, build, (route, _, _) in zip(declarations, new_builds, faults):
        redeclare(declaration, server, build, route(build))

    for declaration, build, (_, reason, message) in zip(declarations, old_builds, faults):
        status = declaration.wait(reason, message, ready="0/1")
        assert status["failedNodes"] == 1
        assert [(f["node"], f["reason"]) for f in status["failures"]] == [(node.name, reason)]
        assert build.path_in(node.store).read_bytes() == build.data

    for build in new_builds:
        server.serve(f"/{build.sha256}", build.data)
    for declaration, build in zip(declarations, new_builds):
        assert "failures" not in declaration.wait(ready="1/1")
        build.wait_in(node.store)
    assert files_in(node.store) == set().union(
        *map(files_of, new_builds), (build.kept_name for build in old_builds))
    assert node.agent.metric("kubefpga_downloads_total", result="ok") == 2 * len(faults)
    assert node.agent.metric("kubefpga_downloads_total", result="error") >= len(faults)


def test_retries_back_off_and_write_nothing(node, server, declare, interface):
    build = Build(interface)
    declaration = declare(build, file_server.status(503))
    node.start()
    declaration.wait("DownloadFailed", "HTTP 503")
    failing = declaration.get()

    wait_for(lambda: node.agent.metric("kubefpga_downloads_total", result="error") >= 3)

    first, second, third = (request.time for request in server.requests[:3])
    assert second - first >= 0.99 and third - second >= 1.99
    assert declaration.get() == failing
    assert len(node.agent.logs("cannot stage bitstream")) == 1


def test_a_file_with_the_right_digest_must_also_be_the_declared_function(node, declare, interface):
    other_function, other_card = Build(interface), Build(new_id())
    pointer = Build(interface, data=b"version https://git-lfs.github.com/spec/v1\n")
    cases = [
        (declare(other_function, afuId=new_id()), f"afuId {other_function.afu_id}"),
        (declare(other_card, interfaceId=interface), f"interfaceId {other_card.interface_id}"),
        (declare(pointer), "Git LFS pointer")]
    node.start()

    for declaration, message in cases:
        declaration.wait("WrongContents", message)
    node.agent.stop()
    assert not files_in(node.store)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_agent_that_ends_halfway_leaves_the_old_file(node, server, declare, interface, end):
    old = Build(interface)
    new = old.rebuilt(size=MIB)
    declaration = declare(old)
    node.start("--download-stall-timeout", "1h")
    declaration.wait()
    old.wait_in(node.store)
    redeclare(declaration, server, new, Paused(new.data))
    wait_for(lambda: any(path.stat().st_size >= MIB // 4 for path in partials_in(node.store)))
    declaration.wait("Downloading", ready="0/1")

    getattr(node.agent, end)()

    assert old.path_in(node.store).read_bytes() == old.data
    assert len(partials_in(node.store)) == 1
    server.serve(f"/{new.sha256}", new.data)
    node.start()
    declaration.wait()
    new.wait_in(node.store)
    assert files_in(node.store) == files_of(new) | {old.kept_name}


def test_changing_or_deleting_the_object_ends_its_download(node, server, declare, interface):
    changed, deleted = Build(interface), Build(interface)
    declarations = [declare(build, Paused(build.data)) for build in (changed, deleted)]
    node.start("--download-stall-timeout", "1h")
    wait_for(lambda: len(server.requests) == 2)

    declarations[0].change(url=server.serve("/mirror", changed.data))
    declarations[1].delete()

    declarations[0].wait()
    wait_for(lambda: files_in(node.store) == files_of(changed))


def test_slow_downloads_hold_up_no_other_and_still_finish(node, server, declare, interface):
    routes = {build: Paused(build.data) for build in (Build(interface) for _ in range(TURNS + 1))}
    slow = [declare(build, route) for build, route in routes.items()]
    node.start("--download-stall-timeout", "1h")
    wait_for(lambda: len(server.requests) >= TURNS)
    present = Build(interface)
    present.place_in(node.store)

    for declaration in (declare(present), declare(Build(interface))):
        declaration.wait()

    assert len(partials_in(node.store)) <= TURNS
    for declaration in slow:
        declaration.wait("Downloading")
    for route in routes.values():
        route.resume()
    for declaration in slow:
        declaration.wait()
    assert node.agent.metric("kubefpga_downloads_total", result="error") == 0


def test_deleting_removes_only_what_we_downloaded(node, server, declare, interface):
    builds = ours, while_down, there_first, overwritten, swapped = [
        Build(interface) for _ in range(5)]
    undeclared = Build(interface)
    there_first.place_in(node.store)
    undeclared.place_in(node.store)
    declarations = {build: declare(build) for build in builds}
    node.start()
    for declaration in declarations.values():
        declaration.wait()
    assert not server.hits(f"/{there_first.sha256}")
    for build in builds:
        build.wait_in(node.store)

    # The very same bytes: written over ours, and moved over it with our time kept.
    overwritten.place_in(node.store)
    shutil.copy2(swapped.path_in(node.store), node.store / "copy")
    (node.store / "copy").replace(swapped.path_in(node.store))
    node.agent.kill()
    shutil.rmtree(node.folder / "state")  # as a reboot does
    declarations.pop(while_down).delete()
    node.start()

    wait_for(lambda: not while_down.path_in(node.store).exists())
    assert ours.path_in(node.store).exists()
    for declaration in declarations.values():
        declaration.delete()
    kept = [there_first, overwritten, swapped, undeclared]
    wait_for(lambda: files_in(node.store) == {f"{interface}/{b.file_name}" for b in kept})
    assert all(build.path_in(node.store).read_bytes() == build.data for build in kept)


def test_nothing_is_removed_while_bitstreams_cannot_be_listed(node, declare, interface, tmp_path):
    build = Build(interface)
    declaration = declare(build)
    node.start()
    build.wait_in(node.store)
    node.agent.stop()
    declaration.delete()
    config = load_yaml(node.kubeconfig)[0]
    config["users"][0]["user"]["as"] = "without-rights"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    node.start("--kubeconfig", tmp_path / "kubeconfig")

    wait_for(lambda: "bitstreams.kubefpga.io is forbidden" in node.agent.log_text())
    node.wait_looks()
    node.agent.stop()
    assert build.path_in(node.store).read_bytes() == build.data
    node.start()
    wait_for(lambda: not files_in(node.store))


def test_a_file_placed_by_hand_stays_and_blocks_nothing(node, server, declare, interface):
    builds = first, meanwhile, later = [Build(interface) for _ in range(3)]
    by_hand = [build.rebuilt() for build in builds]
    paused = Paused(meanwhile.data)
    by_hand[0].place_in(node.store)
    declarations = [declare(first), declare(meanwhile, paused), declare(later)]
    node.start()
    later.wait_in(node.store)
    wait_for(lambda: server.hits(f"/{meanwhile.sha256}"))

    by_hand[1].place_in(node.store)
    by_hand[2].place_in(node.store)
    paused.resume()

    for declaration in declarations:
        declaration.wait()
    for build, kept in zip(builds, by_hand):
        wait_for(lambda: (node.store / build.kept_name).read_bytes() == build.data)
        assert kept.path_in(node.store).read_bytes() == kept.data
    for build in builds:
        build.path_in(node.store).unlink()
    for build in builds:
        build.wait_in(node.store)


def test_files_placed_by_hand_are_listed_until_they_are_declared(node, declare, interface):
    def wait_listed(*builds):
        wait_for(lambda: [device.get("status", {}).get("storedFunctions")
                          for device in node.devices()] == [sorted(b.afu_id for b in builds)])

    kept, declared = Build(interface), Build(interface)
    node.start()
    wait_listed()
    for build in (kept, declared, Build(new_id())):
        build.place_in(node.store)
    wait_listed(kept, declared)
    declare(declared)
    wait_listed(kept)


def test_a_receipt_in_the_documented_form_is_honoured(node, interface):
    ours, unreadable = Build(interface), Build(interface)
    placed = ours.place_in(node.store).stat()
    unreadable.place_in(node.store)
    (node.store / interface / ".downloads").mkdir()
    (node.store / receipt_of(ours)).write_text(json.dumps({"files": [
        {"inode": 1, "size": 2, "modifiedNs": 3},
        {"inode": placed.st_ino, "size": placed.st_size, "modifiedNs": placed.st_mtime_ns}]}))
    (node.store / receipt_of(unreadable)).write_text('{"files": [')

    node.start()

    wait_for(lambda: files_in(node.store) == {f"{interface}/{unreadable.file_name}"})


def test_two_digests_for_one_function_are_a_conflict(node, server, declare, interface):
    build = Build(interface)
    rival_build = build.rebuilt()
    oldest = declare(build, name="a-oldest")
    rival = declare(rival_build, name="b-rival")
    node.start()

    oldest.wait(ready="1/1")
    rival.wait("Conflict", "a-oldest", ready="0/1")
    for declaration, other in ((oldest, rival), (rival, oldest)):
        conflict = declaration.condition("Conflict")
        assert conflict["status"] == "True"
        assert conflict["message"].startswith(f"Bitstream {other.name} declares another file")
    build.wait_in(node.store)

    oldest.delete()

    rival.wait(ready="1/1")
    assert rival.condition("Conflict")["status"] == "False"
    rival_build.wait_in(node.store)


def test_two_objects_with_one_digest_are_mirrors(api, node, server, declare, interface):
    build = Build(interface)
    broken = Declaration(api, build, f"{server.origin}/nothing", name="a-broken")
    sound = declare(build, name="b-sound")
    node.start()

    for declaration in (broken, sound):
        declaration.wait(ready="1/1")
        assert declaration.condition("Conflict")["status"] == "False"
    broken.delete()
    wait_for(lambda: len(node.devices()[0]["status"]["bitstreams"]) == 1)
    node.wait_looks()
    assert build.path_in(node.store).exists()
    assert len(server.hits(f"/{build.sha256}")) == 1


def test_with_public_keys_only_signed_files_are_staged(node, server, declare, interface, tmp_path):
    first, second, stranger = (Signer(tmp_path) for _ in range(3))
    keys = tmp_path / "keys.pem"
    keys.write_text(first.public_pem + second.public_pem)
    signed, beside, unsigned, foreign, misplaced, garbled = (Build(interface) for _ in range(6))
    beside.place_in(node.store).with_suffix(".gbs.sig").write_bytes(first.der(beside))
    good = [declare(signed, signature=second.base64(signed)), declare(beside)]
    bad = {
        unsigned: (declare(unsigned), "there is no signature"),
        foreign: (declare(foreign, signature=stranger.base64(foreign)), "none of the public keys"),
        misplaced: (declare(misplaced, signature=first.base64(signed)), "none of the public keys"),
        garbled: (declare(garbled, signature="AAAA"), "not an ECDSA P-256 signature")}
    node.start("--public-keys", keys)

    for declaration in good:
        declaration.wait()
    for declaration, message in bad.values():
        declaration.wait("Untrusted", message)
    assert [request.target for request in server.requests] == [f"/{signed.sha256}"]

    keys.write_text(stranger.public_pem)
    bad[foreign][0].wait()
    good[0].wait("Untrusted", "none of the public keys")
    keys.unlink()
    bad[foreign][0].wait("Untrusted", "signatures cannot be checked")


def test_an_agent_with_unusable_settings_does_not_start(node, tmp_path):
    (tmp_path / "empty").touch()
    for flag, value, message in [
            ("--public-keys", tmp_path / "missing", "No such file"),
            ("--public-keys", tmp_path / "empty", "holds no public key"),
            ("--public-keys", Signer(tmp_path).private_key, "PRIVATE KEY"),
            ("--download-ca", tmp_path / "empty", "holds no certificate"),
            ("--download-max-mib", 1025, "from 1 to 1024"),
            ("--download-stall-timeout", "0s", "more than 0")]:
        result = binary.run("agent", *node.agent_flags(), "--health-listen", "127.0.0.1:0",
                            flag, value, status=1)
        assert message in result.stderr


@pytest.mark.parametrize("field, value, message", [
    ("url", "file:///srv/file.gbs", "must start with https:// or http://"),
    ("url", "https:///file.gbs", "and a host"),
    ("sha256", "sha256:" + "0" * 64, "64 lower-case hex digits"),
    ("interfaceId", "69528DB6-EB31-577A-8C36-68F9FAA081F6", '"69528db6eb31577a8c3668f9faa081f6"'),
    ("afuId", "../" + "0" * 29, "32 or 40 lower-case hex digits"),
    ("afuId", "AB" * 20, f'write "{"ab" * 20}"'),
    ("signature", "-----BEGIN", "must be base64")])
def test_the_crd_says_what_is_wrong(api, field, value, message):
    spec = {"url": "https://127.0.0.1/file.gbs", field: value}
    with pytest.raises(ApiError) as refusal:
        Declaration(api, Build(new_id(), data=b"unread"), **spec)
    assert f"spec.{field}" in refusal.value.message and message in refusal.value.message


def test_a_name_server_that_stalls_holds_a_download_no_longer_than_its_timeout(
        api, node, server, interface, tmp_path):
    build = Build(interface)
    url = server.serve("/file", build.data).replace("127.0.0.1", "files.invalid")
    stalls = Stalls(tmp_path)
    node.start("--download-stall-timeout", "1s", env=stalls.env)
    with stalls.hanging("getaddrinfo", "files.invalid"):
        declaration = Declaration(api, build, url)
        declaration.wait("Stalled")
    declaration.wait()
