"""Whatever a client sends gets a clear answer, and the next request is served."""

import contextlib
import json
import re

import pytest

from support.admission import PREFIX, container, headers, pod, review

MIB = 1 << 20
GOOD = review(pod(container({"nlb0": 1}, env=[{"name": "FPGA_AFU_1", "value": "old"}])))
GOOD_TEXT = json.dumps(GOOD, separators=(",", ":"))


def with_unread_field(text):
    return b'{"unread":' + text + b"," + GOOD_TEXT.encode()[1:]


def replaced(path, value):
    """GOOD with the value at a path such as "request.object.spec.containers.0" replaced."""
    root = parent = json.loads(GOOD_TEXT)
    *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    for step in steps:
        parent = parent[step]
    parent[last] = value
    return root


@pytest.fixture(autouse=True)
def next_request_is_served(webhook):
    yield
    assert webhook.answer(GOOD)["patch"]


@pytest.mark.parametrize("options, status, says", [
    ({"method": "GET"}, 405, "POST"),
    ({"method": "PUT"}, 405, "POST"),
    ({"path": "/"}, 404, "/pods"),
    ({"path": "/pods/x"}, 404, "/pods"),
    ({"content_type": "text/plain"}, 415, "application/json"),
    ({"content_type": "application/jsonl"}, 415, "application/json"),
    ({"content_type": None}, 415, "application/json"),
])
def test_wrong_method_path_or_content_type(webhook, options, status, says):
    response = webhook.post(GOOD, **options)

    assert response.status == status and says in response.text


def test_content_type_may_have_a_parameter(webhook):
    assert webhook.post(GOOD, content_type="Application/JSON; charset=utf-8").status == 200


def test_every_truncation_is_refused(webhook):
    with contextlib.closing(webhook.connect()) as connection:
        for length in range(len(GOOD_TEXT)):
            response = webhook.post(GOOD_TEXT[:length].encode(), connection)

            assert response.status == 400 and "ends too soon" in response.text


@pytest.mark.parametrize("text", [
    b"01", b"1.", b"-", b"+1", b"1e", b"NaN", b"tru", b"'a'", b"[1,]", b"[1 2]", b"[}", b"{,}",
    b'{"a"}', b'{"a":1,}', b"{1:2}", b'"\\x"', b'"\\u12g4"', b'"\n"', b'"\0"', b"\0", b"\x0c1",
    b'"\xff"', b'"\xc0\x80"', b'"\xed\xa0\x80"', b'"\xf4\x90\x80\x80"', b'"\xe2\x82"', b"1/**/",
])
def test_bad_syntax_is_refused_also_where_nothing_is_read(webhook, text):
    response = webhook.post(with_unread_field(text))

    assert response.status == 400 and "bad JSON: at byte" in response.text


@pytest.mark.parametrize("text", [
    b'"\\u0000"', b'"\\ud800"', b"1e999", b"9" * 40, b"-0.0E+0", b'{"a":1,"a":2}',
    b'{"\\u0000":1}', '"\U0001f600\x7f"'.encode(), b"[" * 200 + b"]" * 200,
], ids=lambda text: ascii(text[:20]))
def test_what_is_not_read_need_only_be_json(webhook, text):
    assert webhook.answer(with_unread_field(text)) == webhook.answer(GOOD)


@pytest.mark.parametrize("tail", [b"x", b"{}", b"\0"])
def test_nothing_may_follow_the_review(webhook, tail):
    assert "more follows" in webhook.post(GOOD_TEXT.encode() + tail).text


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_nesting(webhook, opening):
    assert "nested too deeply" in webhook.post(with_unread_field(opening * 500000)).text


@pytest.mark.parametrize("path, value", [
    ("apiVersion", "admission.k8s.io/v1beta1"), ("kind", 5), ("request", []), ("request", None),
    ("request.uid", 5), ("request.uid", ""), ("request.uid", "u" * 1000), ("request.kind", "Pod"),
    ("request.operation", ["CREATE"]), ("request.operation", None), ("request.namespace", {}),
    ("request.namespace", "default\0x"), ("request.object", "pod"), ("request.object", None),
], ids=lambda value: ascii(value)[:24])
def test_wrong_types_in_the_envelope(webhook, path, value):
    response = webhook.post(replaced(path, value))

    assert response.status == 400 and path.split(".")[-1] in response.text


@pytest.mark.parametrize("path, value, says", [
    ("spec", [], "spec must be an object"),
    ("spec.containers", {}, "containers must be a list"),
    ("spec.initContainers", "x", "initContainers must be a list"),
    ("spec.containers.0", 5, "containers[0]: it must be an object"),
    ("spec.containers.0.name", 5, "needs a name"),
    ("spec.containers.0.resources", [], "resources must be an object"),
    ("spec.containers.0.resources.limits", True, "limits must be an object"),
    ("spec.containers.0.resources.limits", {PREFIX + "nlb0": {}}, "whole number"),
    ("spec.containers.0.env", {}, "env must be a list"),
    ("spec.containers.0.env.0", "A=b", "entry of env must be an object"),
    ("spec.containers.0.env.0.name", 5, "name must be a string"),
    ("spec.containers.0.env.0.value", 5, "must be a string"),
    ("metadata", 5, "metadata must be an object"),
    ("metadata.labels", [], "labels must be an object"),
    ("metadata.annotations", "x", "annotations must be an object"),
])
def test_wrong_types_in_the_pod(webhook, path, value, says):
    assert says in webhook.denial(replaced(f"request.object.{path}", value)["request"]["object"])


@pytest.mark.parametrize("key", [
    "request", "uid", "namespace", "operation", "object", "spec", "containers", "name",
    "resources", "limits", PREFIX + "nlb0", "env", "value"])
@pytest.mark.parametrize("escaped", [False, True])
def test_duplicate_keys(webhook, key, escaped):
    twin = f"\\u{ord(key[0]):04x}{key[1:]}" if escaped else key
    response = webhook.post(GOOD_TEXT.replace(f'"{key}":', f'"{twin}":null,"{key}":', 1).encode())

    assert response.status == 400 and "duplicate key" in response.text


def test_a_nul_cannot_cut_a_resource_name_short(webhook):
    assert "NUL in a key" in webhook.post(review(pod(container({"nlb0\0x": 1})))).text


@pytest.mark.parametrize("odd", ['a"b', 'a\\"', "a\\"])
def test_names_with_quotes_and_backslashes_are_read_as_they_are(webhook, odd):
    denial = webhook.denial(pod(container({odd: 1}, name=odd)))

    assert f'container "{odd}"' in denial and f"{PREFIX}{odd} " in denial


def test_an_escape_may_fall_anywhere_in_the_scanners_blocks(webhook):
    with contextlib.closing(webhook.connect()) as connection:
        for length in range(130):
            for ending, status in [(rb'\""', 200), (rb'\\"', 200), (rb'\"', 400), (rb'\\""', 400)]:
                body = with_unread_field(b'["' + b"a" * length + ending + b"]")

                assert webhook.post(body, connection).status == status, (length, ending)


def reverse_keys(value):
    if isinstance(value, dict):
        return {key: reverse_keys(value[key]) for key in reversed(value)}
    return [reverse_keys(item) for item in value] if isinstance(value, list) else value


def escape_every_string(text):
    def escape(match):
        return '"' + "".join(f"\\u{ord(character):04X}" for character in match[1]) + '"'

    return re.sub(r'"([^"]*)"', escape, text)


@pytest.mark.parametrize("text", [
    escape_every_string(GOOD_TEXT), GOOD_TEXT.replace("/", "\\/"), json.dumps(reverse_keys(GOOD)),
    " \r\n" + json.dumps(GOOD, indent="\t", separators=(" \r,", " : ")) + "\n",
], ids=["escapes", "slashes", "key order", "white space"])
def test_the_same_json_gets_the_same_answer(webhook, text):
    assert webhook.answer(text.encode()) == webhook.answer(GOOD)


def test_chunked_transfer(webhook):
    chunks = (GOOD_TEXT[i:i + 7].encode() for i in range(0, len(GOOD_TEXT), 7))

    assert webhook.answer(chunks) == webhook.answer(GOOD)


@pytest.mark.parametrize("framing", [bytes, lambda body: iter([body])], ids=["length", "chunked"])
def test_a_body_may_have_7_mib_and_no_more(webhook, framing):
    largest = GOOD_TEXT.encode().ljust(7 * MIB)
    response = webhook.post(framing(largest + b" "))

    assert response.status == 413 and "7 MiB" in response.text
    assert webhook.answer(framing(largest)) == webhook.answer(GOOD)


def test_a_length_over_the_limit_is_refused_before_the_body(webhook):
    with webhook.socket() as client:
        client.sendall(headers(1 << 40))

        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_an_endless_body_is_not_kept(start_webhook):
    no_quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=0"}  # or ASan keeps what is freed

    with start_webhook("--read-timeout", "5m", env=no_quarantine) as own:
        assert own.post(iter([b" " * 8 * MIB])).status == 413
        before = own.peak_memory()

        assert own.post(b" " * MIB for _ in range(200)).status == 413
        assert own.peak_memory() - before < 64 * MIB


def test_too_many_values_to_read(webhook):
    response = webhook.post(review(pod(*[{}] * 100000)))

    assert response.status == 400 and "too many" in response.text


def test_plain_http_is_not_served(webhook):
    with webhook.socket(handshake=False) as client, contextlib.suppress(ConnectionResetError):
        client.sendall(headers(2) + b"{}")

        assert not client.recv(100).startswith(b"HTTP")
