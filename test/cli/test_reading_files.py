"""Our reading and writing of YAML, seen through `mutate` and compared with the real kubectl's."""

import json
import random

import pytest
import yaml

from support.binary import preloading
from support.commands import command
from support.manifests import EXAMPLE_MAPPINGS
from support.paths import tool

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: NAME}\n"
JSON_HEAD = '{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "NAME"}'

SCALARS = """
    y Y yes Yes YES yEs n N no No NO on On ON oN off Off OFF true True TRUE tRue false False FALSE
    ~ null Null NULL nULL 0 -0 +0 00 7 +7 -7 0644 -0644 0o17 0O17 08 0899 1_000 1__0 _1 1_ -_1 0x1F
    0X1f -0x1F 0x 0xg 0x_1 0b101 -0b101 0b2 0b 1.0 1. .5 -.5 +.5 . .5_5 ._5 1_0.5 1.10 0.1 1e3 1E3
    1e+3 1e-3 12e03 1e e3 1e999 1e-999 1.5e300 0x1p3 1.2.3 1,000 1:30 190:20:30 2001-12-14 inf nan
    2001-12-14T21:59:43Z Infinity .Nan 9223372036854775807 -9223372036854775808 9007199254740993
    9223372036854775808 18446744073709551616 12345678901234567890123456789012 0.30000000000000004
    100m 20Mi = + -- +-1 << a#b a:b héllo
""".split()

ACCEPTED = {
    "scalars": HEAD + "values:\n" + "".join(f"  'is {text}': {text}\n" for text in SCALARS),
    "quoted": HEAD + "values:\n" + "".join(f"- '{text}'\n" for text in SCALARS),
    "keys": HEAD + "values: {on: a, N: b, 0x10: c, 1.10: d, 2.0: e, '~': f, '<<': g, '': h}\n",
    "tags": HEAD + "values: [!!str 1, !!int '2', !!float 3, !!bool 'yes', !!null '', !custom 4, "
                   "! 5, !!binary aGk=, !!binary /wA=, !!timestamp 2001-12-14, !!set {a}]\n",
    "escapes": HEAD + r'value: "\t\0\x7f\u00e9\U0001F600\N\L\e\_ \" \\"' + "\n",
    "blocks": HEAD + "a: |\n  x\n   y\n\nb: >-\n  x\n  y\nc: |+\n  x\n\nd: x\n  y\ne:\n",
    "block-without-final-newline": HEAD + "a: |\n  x",
    "separator-in-block": HEAD + "a: |\n  x\n  ---\n  y\n",
    "repeated-key": HEAD + "a: 1\na: 2\n",
    "anchors": HEAD + "a: &a {b: &b [1, &c x]}\nc: [*a, *b, *c]\nd: &a 2\ne: *a\n*c : f\n",
    "merges": HEAD + "a: &a {k: 1, l: 1}\nb: &b {k: 2, m: 2}\nafter: {<<: *a, k: 3}\n"
                     "before: {k: 3, <<: *a}\nlist: {<<: [*a, *b]}\ninline: {<<: {k: 4}}\n",
    "documents": f"# first\n---\n---\n{HEAD}--- # note\n\n# nothing\n---\nnull\n---\n{HEAD}...\n",
    "crlf": f"---\n{HEAD}a: |\n  x\n  y\n---\n{HEAD}".replace("\n", "\r\n"),
    "bom": "\ufeff" + HEAD,
    "bom-in-each-document": f"\ufeff{HEAD}---\n\ufeff# joined by cat\n{HEAD}",
    "utf-16": (HEAD + "a: é\r\n", "utf-16"),
    "latin-1": ("# café\n" + HEAD + "a: café\n", "latin-1"),
    "flow": "{apiVersion: example.com/v1, kind: Thing, metadata: {name: NAME}}\n",
    "json": JSON_HEAD + ',\n\t"a": ["yes", 1.0, 1e3, 0.1, null, "\\/", {"<<": {"b":1}}]}',
    "json-bom": "\ufeff" + JSON_HEAD + ', "a": "\\ud83d\\ude00"}',
    "json-utf-16": (JSON_HEAD + "}\r\n", "utf-16"),
    "json-stream": JSON_HEAD + "}\n" + JSON_HEAD + "}" + JSON_HEAD + "}",
    "json-unicode-breaks": JSON_HEAD + ', "a": "x\x85y \u2028 z"}',
    "json-documents": JSON_HEAD + "}\n---\n" + JSON_HEAD + "}\n",
    "list": f"apiVersion: v1\nkind: List\nitems:\n- &a {JSON_HEAD}}}\n- *a\n",
    "typed-list": "apiVersion: example.com/v1\nkind: ThingList\nitems:\n- metadata: {name: NAME}\n",
    "empty-list": f"apiVersion: v1\nkind: List\nitems: []\n---\n{HEAD}",
}

# Each has the line and a part of our message.
REFUSED = {
    "tab": (HEAD + "a:\n\tb: 1\n", 5, "found a tab"),
    "indentation": (HEAD + "a:\n    b: 1\n  c: 2\n", 6, "did not find expected key"),
    "open-quote": (HEAD + "a: 'x\n", 5, "quoted scalar from line 4"),
    "unknown-anchor": (HEAD + "a: *b\n", 4, "*b refers to no anchor"),
    "anchor-of-another-document": (f"{HEAD}a: &a 1\n---\n{HEAD}b: *a\n", 9, "*a refers"),
    "anchor-in-itself": (HEAD + "a: &a [*a]\n", 4, "*a refers"),
    "bad-merge": (HEAD + "a: {<<: [1]}\n", 4, "<< needs a map"),
    "infinity": (HEAD + "a: -.inf\n", 4, "quote it"),
    "null-key": (HEAD + "~: 1\n", 4, "a key must be"),
    "template": (HEAD + "a: {{ .Values.a }}\n", 4, "not rendered"),
    "wrong-tag": (HEAD + "a: !!int x\n", 4, "not a !!int"),
    "control-character": (HEAD + "a: \x01\n", 4, "not text"),
    "no-kind": ("# note\napiVersion: v1\n", 2, "no kind"),
    "array": ("- a\n", 1, "found a list"),
    "prose": ("just words\n", 1, "found a single value"),
    "bad-item": ("apiVersion: v1\nkind: List\nitems:\n\n- text\n", 5, "found a single value"),
    "cut-json": (JSON_HEAD + ',\n"a": [1,\n2}', 3, "']' expected"),
}


def write(path, text, encoding="utf-8"):
    path.write_bytes(text.replace("NAME", path.stem).encode(encoding))


def kubectl_reads(path, **options):
    return command(tool("kubectl"), "patch", "--local", "--type=json", "--patch=[]", "-o", "json",
                   "-f", path, env={"KUBECONFIG": "/dev/null"}, **options)


def objects_in(text):
    decoder, objects = json.JSONDecoder(), []
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        objects += value["items"] if value["kind"] == "List" else [value]
        text = text[end:]
    return objects


def typed(value):
    """Tells true from 1. Beyond 63 bits, kubectl prints a float without its point."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, int) and not -2**63 <= value < 2**63:
        value = float(value)
    return type(value).__name__, value


@pytest.fixture(scope="module")
def mutate(kubefpga):
    return lambda path, *flags, **options: kubefpga(
        "mutate", "--mappings", EXAMPLE_MAPPINGS, "-f", path, *flags, **options)


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    """A folder with every accepted file, and what kubectl makes of it."""
    folder = tmp_path_factory.mktemp("accepted")
    for name, content in ACCEPTED.items():
        write(folder / f"{name}.yaml", *([content] if isinstance(content, str) else content))
    write(folder / "short.yml", HEAD)
    write(folder / "plain.json", JSON_HEAD + "}")
    write(folder / "empty.yaml", "")
    write(folder / "README.md", "not: [yaml")
    (folder / "deeper.yaml").mkdir()
    write(folder / "deeper.yaml/unread.yaml", HEAD)
    return folder, objects_in(kubectl_reads(folder).stdout)


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refused")
    for name, (text, _, _) in REFUSED.items():
        write(folder / f"{name}.yaml", text)
    return folder, kubectl_reads(folder, check=False).stderr


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_file_means_what_it_means_to_kubectl(mutate, accepted, name):
    folder, everything = accepted
    expected = [item for item in everything if item["metadata"]["name"] == name]
    assert expected
    ours = objects_in(mutate(folder / f"{name}.yaml", "-o", "json").stdout)
    assert typed(ours) == typed(expected)


def test_a_directory_gives_the_same_objects_in_the_same_order(mutate, accepted):
    folder, expected = accepted
    assert typed(objects_in(mutate(folder, "-o", "json").stdout)) == typed(expected)


def test_kubectl_reads_our_yaml_back_unchanged(mutate, accepted):
    folder, expected = accepted
    assert typed(objects_in(kubectl_reads("-", stdin=mutate(folder).stdout).stdout)) == typed(
        expected)


def test_any_text_survives_writing(mutate):
    pieces = [*" \n\t\r:#-?'\"\\|>&*!%@`[]{},.~_0189exyn\0\x85\xa0\u2028\ufeff😀", "---", "..."]
    choose = random.Random(1)
    texts = SCALARS + ["".join(choose.choices(pieces, k=choose.randrange(6))) for _ in range(3000)]
    thing = {**yaml.safe_load(HEAD), "values": texts,
             "keys": {text: 1 for text in texts if "\0" not in text}}
    written = mutate("-", stdin=json.dumps(thing)).stdout
    assert objects_in(kubectl_reads("-", stdin=written).stdout) == [thing]
    assert json.loads(mutate("-", "-o", "json", stdin=written).stdout) == thing
    assert yaml.safe_load(written) == thing


@pytest.mark.parametrize("name", REFUSED)
def test_what_kubectl_refuses_is_refused_with_file_line_and_cause(mutate, refused, name):
    folder, kubectl_errors = refused
    _, line, cause = REFUSED[name]
    path = folder / f"{name}.yaml"
    assert str(path) in kubectl_errors
    result = mutate(path, status=1)
    assert f"{path}:{line}: " in result.stderr and cause in result.stderr
    assert result.stdout == ""


def aliases(first, levels):
    return HEAD + f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(levels))


@pytest.mark.parametrize("text, message", [
    (lambda: HEAD + "#" * 2**24, "larger than 16777216 bytes"),
    (lambda: HEAD + "a: " + "[" * 201 + "]" * 201, "more than 200 levels"),
    (lambda: JSON_HEAD + '}{"a": ' + "[" * 201 + "]" * 201 + "}", "more than 200 levels"),
    (lambda: HEAD + f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 51}*a{']' * 51}", "200 levels"),
    (lambda: aliases("x", 9), "more than 1000000 values"),
    (lambda: aliases("x" * 100000, 3), "more than 64 MiB"),
], ids=["size", "nesting", "json-nesting", "alias-nesting", "alias-values", "alias-bytes"])
def test_limits(mutate, text, message):
    assert message in mutate("-", stdin=text(), status=1).stderr


def test_the_deepest_nesting_is_read(mutate):
    assert "- - []" in mutate("-", stdin=HEAD + "a: " + "[" * 200 + "]" * 200).stdout


def test_no_input_is_an_error(mutate, tmp_path):
    assert "no .yaml, .yml or .json file" in mutate(tmp_path, status=1).stderr
    assert f"{tmp_path}/absent: No such file" in mutate(tmp_path / "absent", status=1).stderr
    assert "no objects in standard input" in mutate("-", stdin="# nothing", status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_tab_is_told_from_other_bad_characters_in_any_text(mutate, tmp_path, encoding, line_end):
    def message(character):
        text = f"\ufeff{HEAD}# \u00e9 \u4e2d \U0001f600\na:\n{character}b: 1\n"
        write(tmp_path / "in.yaml", text.replace("\n", line_end), encoding)
        return mutate(tmp_path / "in.yaml", status=1).stderr

    assert "in.yaml:6: found a tab" in message("\t")
    assert "in.yaml:6: found character that cannot start" in message("@\t")


WITHOUT_PRIVATE_BUFFER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <yaml.h>

int yaml_parser_parse(yaml_parser_t *parser, yaml_event_t *event)
{
    __typeof__(yaml_parser_parse) *real = dlsym(RTLD_NEXT, "yaml_parser_parse");

    if (real(parser, event))
        return 1;
    parser->buffer.pointer = NULL;
    return 0;
}
"""


def test_messages_do_not_depend_on_libyamls_private_buffer(mutate, tmp_path):
    env = preloading(tmp_path / "libyaml.so", WITHOUT_PRIVATE_BUFFER)
    write(tmp_path / "in.yaml", REFUSED["tab"][0])
    assert "in.yaml:5: found a tab" in mutate(tmp_path / "in.yaml", status=1, env=env).stderr
