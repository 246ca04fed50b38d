"""Resuming and Retry-After, with registries and with plain web servers."""

import email.utils
import time

import pytest

from support.delivery import Build, Declaration, partials_in
from support.file_server import FileServer, cut_short, status, whole
from support.registry import push
from support.waiting import wait_for

MIB = 1 << 20
HALF = MIB // 2
TURNS = 8


@pytest.fixture
def server(stack):
    return stack.enter_context(FileServer())


def offset_of(request):
    return int((request.headers["Range"] or "bytes=0-")[len("bytes="):-1])


def offsets(server, target):
    return [offset_of(request) for request in server.hits(target)]


def ranged(data, up_to=None, shift=0, most=None):
    """Honours a range. It hangs at `up_to`, begins `shift` too early, or sends only `most`."""
    def route(handler):
        start = max(offset_of(handler) - shift, 0)
        end = min(start + (most or len(data)), len(data))
        if start:
            handler.begin(206, Content_Length=end - start,
                          Content_Range=f"bytes {start}-{end - 1}/{len(data)}")
        else:
            handler.begin(200, Content_Length=len(data))
        handler.wfile.write(data[start:up_to or end])
        if up_to:
            handler.server.closing.wait()

    return route


def in_turn(*routes):
    """The last one serves all later requests."""
    left = list(routes)
    return lambda handler: (left.pop(0) if len(left) > 1 else left[0])(handler)


def errors(node):
    return node.agent.metric("kubefpga_downloads_total", result="error")


def test_a_registrys_blob_resumes_where_it_broke(api, node, registry, front, interface):
    build = Build(interface, size=MIB)
    artifact = push(registry, {"top.gbs": build.data})
    front.serve(artifact.blob_target(build), front.forward(most=300_000))
    declaration = Declaration(api, build, front.url(artifact))

    node.start()

    declaration.wait()
    assert offsets(front, artifact.blob_target(build)) == [0, 300_000, 600_000, 900_000]
    assert errors(node) == 0


def test_whatever_a_server_makes_of_a_range_the_file_comes_whole(api, node, server, interface):
    cases = [
        (lambda data: [ranged(data)], [0, HALF]),
        (lambda data: [ranged(data, most=HALF // 2)], [0, HALF, HALF * 3 // 2]),
        (lambda data: [whole(data)], [0, HALF]),
        (lambda data: [status(416), whole(data)], [0, HALF, 0]),
        (lambda data: [status(501), whole(data)], [0, HALF, 0]),
        (lambda data: [ranged(data, shift=1)], [0, HALF, 0]),
        (lambda data: [ranged(data[::-1]), whole(data)], [0, HALF, 0])]
    builds = [Build(interface, size=MIB) for _ in cases]
    declarations = [
        Declaration(api, build, server.serve(
            f"/{build.sha256}", in_turn(cut_short(build.data), *routes(build.data))))
        for build, (routes, _) in zip(builds, cases)]

    node.start()

    for declaration, build, (_, expected) in zip(declarations, builds, cases):
        declaration.wait()
        assert offsets(server, f"/{build.sha256}") == expected
    assert errors(node) == 0 and not partials_in(node.store)


@pytest.mark.parametrize("interruption", ["stall", "kill", "move"])
def test_a_download_resumes_later(api, node, server, interface, interruption):
    build = Build(interface, size=MIB)
    declaration = Declaration(api, build, server.serve("/file", ranged(build.data, up_to=HALF)))
    node.start("--download-stall-timeout", "1s" if interruption == "stall" else "1h")
    wait_for(lambda: [path.stat().st_size for path in partials_in(node.store)] == [HALF])
    if interruption == "stall":
        declaration.wait("Stalled")

    server.serve("/file", ranged(build.data))
    if interruption == "kill":
        node.agent.kill()
        node.start()
    if interruption == "move":
        declaration.change(url=f"{server.origin}/file?mirror")

    declaration.wait()
    first, *later = offsets(server, "/file")
    assert (first, set(later)) == (0, {HALF})


def test_a_download_that_lost_its_turn_resumes(api, node, server, interface):
    builds = [Build(interface, size=MIB) for _ in range(TURNS)]
    declarations = [
        Declaration(api, build, server.serve(
            f"/{build.sha256}", in_turn(ranged(build.data, up_to=HALF), ranged(build.data))))
        for build in builds]
    node.start("--download-stall-timeout", "1h")
    wait_for(lambda: [path.stat().st_size for path in partials_in(node.store)] == [HALF] * TURNS)
    newcomer = Build(interface)

    Declaration(api, newcomer, server.serve("/newcomer", newcomer.data)).wait()

    displaced = wait_for(lambda: [
        index for index, build in enumerate(builds) if len(server.hits(f"/{build.sha256}")) > 1])[0]
    declarations[displaced].wait()
    assert offsets(server, f"/{builds[displaced].sha256}") == [0, HALF]


def test_what_was_downloaded_for_a_deleted_bitstream_is_removed(api, node, server, interface):
    build = Build(interface, size=MIB)
    declaration = Declaration(api, build, server.serve("/file", cut_short(build.data)))
    node.start()
    declaration.wait("DownloadFailed", "partial file")
    assert partials_in(node.store)

    declaration.delete()

    wait_for(lambda: not partials_in(node.store))


@pytest.mark.parametrize("code, spell", [
    (429, str),
    (503, lambda seconds: email.utils.formatdate(time.time() + seconds + 1, usegmt=True))
], ids=["seconds", "date"])
def test_retry_after_holds_for_every_file_of_the_server(
        api, node, registry, front, server, interface, code, spell):
    limited, later, elsewhere = (Build(interface) for _ in range(3))
    artifact = push(registry, {"a.gbs": limited.data, "b.gbs": later.data})
    front.serve(artifact.blob_target(limited), in_turn(
        lambda handler: status(code, Retry_After=spell(4))(handler), front.forward()))
    declarations = [Declaration(api, limited, front.url(artifact))]
    node.start()
    node.agent.wait_log("cannot stage bitstream")

    declarations += [Declaration(api, later, front.url(artifact)),
                     Declaration(api, elsewhere, server.serve("/file", elsewhere.data))]

    for declaration in declarations:
        declaration.wait()
    refused, *rest = front.requests
    assert len(rest) == 2 and all(request.time - refused.time >= 3.9 for request in rest)
    assert all(f"HTTP {code}" in record["error"]
               for record in node.agent.logs("cannot stage bitstream"))
    assert errors(node) <= 2


def test_downloads_that_are_refused_together_come_back_apart(api, stack, node, interface):
    """Each has a server of its own, so that it goes by its own clock, as a node does."""
    servers = [stack.enter_context(FileServer()) for _ in range(TURNS)]
    for server in servers:
        build = Build(interface)
        route = in_turn(status(429, Retry_After=3), whole(build.data))
        Declaration(api, build, server.serve("/file", route))

    node.start()

    wait_for(lambda: all(len(server.requests) == 2 for server in servers))
    waits = [server.requests[1].time - server.requests[0].time for server in servers]
    assert min(waits) >= 3 and max(waits) - min(waits) > 0.1
