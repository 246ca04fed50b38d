"""Writes the generated pages of the reference: reference.py BINARY FOLDER."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml  # type: ignore[import]

REPO = Path(__file__).resolve().parents[1]
COMPONENTS = ("webhook", "controller", "agent")
AGENT_FOLDERS = ("broker", "delivery", "deviceplugin")


def page(title: str, source: str, *parts: str) -> str:
    notice = f"<!-- `make reference` writes this page from {source}. -->"
    return "\n\n".join([f"# {title}", notice, *filter(None, parts)]) + "\n"


def table(heads: list[str], rows: Iterable[Iterable[str]]) -> str:
    """Empty when there are no rows."""
    body = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    lines = [heads, ["-"] * len(heads), *body] if body else []
    return "\n".join(f"|{'|'.join(line)}|" for line in lines)


def code(*words: str) -> str:
    return ", ".join(f"`{word}`" for word in words)


def plain(text: str) -> str:
    """As one line that Markdown shows as it is."""
    return re.sub(r"[<*~$]", r"\\\g<0>", " ".join(text.split()))


# ---- The command line ----

VERB = re.compile(r"^  (\w+(?: \w+)?) +[A-Z]", re.MULTILINE)
FLAG = re.compile(r"^ +((?:-., )?--\S+ \S*) +(.*)$", re.MULTILINE)


def help_text(binary: str, *words: str) -> str:
    # With no environment, since some flags take their defaults from it.
    return subprocess.check_output(["env", "-i", binary, *words, "--help"], text=True)


def verb_section(verb: str, text: str) -> str:
    summary, usage, flags, _ = text.split("\n\n")
    rows = [(code(flag.strip()), plain(meaning))
            for flag, meaning in FLAG.findall(flags) if "--help" not in flag]
    parts = [f"### {verb}", f"{code(usage.splitlines()[1].strip())}: {plain(summary)}",
             table(["Flag", "Meaning"], rows)]
    return "\n\n".join(filter(None, parts))


def cli_page(binary: str) -> str:
    parts = []
    for group in help_text(binary).split("\n\n")[2:-1]:
        parts.append(f"## {group.partition(':')[0]}")
        for verb in VERB.findall(group):
            parts.append(verb_section(verb, help_text(binary, *verb.split())))
    return page(
        "Command line", "the binary's --help",
        "`kubectl fpga VERB` is the same as `kubefpga VERB`, and each verb's `--help` has an "
        "example.\nLong flags also work with one dash. Results go to standard output and messages "
        "to standard error.\nThe exit status is 0 for success, 1 for a failure or a denial, and 2 "
        "for wrong usage.", *parts)


# ---- Custom resources ----

def type_name(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return " or ".join(map(code, schema["enum"]))
    if schema.get("type") == "array":
        return f"list of {type_name(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"map to {type_name(schema['additionalProperties'])}"
    return str(schema.get("type", "any"))


def fields(schema: dict[str, Any], prefix: str) -> Iterator[tuple[str, str, str]]:
    for name, field in schema.get("properties", {}).items():
        path = prefix + name
        required = ", required" if name in schema.get("required", []) else ""
        yield code(path), type_name(field) + required, plain(field.get("description", ""))
        if name != "conditions":
            separator = "[]." if "items" in field else "."
            yield from fields(field.get("items", field), path + separator)


def crd_section(spec: dict[str, Any]) -> str:
    version, = spec["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    names = code(spec["names"]["plural"], *spec["names"].get("shortNames", []))
    scope = "namespaced" if spec["scope"] == "Namespaced" else "cluster-wide"
    rows = [row for part in ("spec", "status")
            for row in fields(schema["properties"].get(part, {}), f"{part}.")]
    return "\n\n".join([
        f"## {spec['names']['kind']}",
        f"`{spec['group']}/{version['name']}`, {scope}; {names}. {plain(schema['description'])}",
        table(["Field", "Type", "Meaning"], rows)])


def resources_page() -> str:
    crds = [yaml.safe_load(file.read_text()) for file in sorted(REPO.glob("crds/*.yaml"))]
    return page("Custom resources", "crds/",
                "Each of `conditions` has the fields that Kubernetes' own have.",
                *(crd_section(crd["spec"]) for crd in crds))


# ---- The chart's values ----

# Values that pass to Kubernetes whole, whose keys are not ours to list.
WHOLE_VALUES = {"resources", "nodeSelector", "securityContext", "containerSecurityContext",
                "updateStrategy", "labels"}


class Value(NamedTuple):
    default: str
    comment: str


def comment_above(lines: list[str], number: int) -> str:
    first = number
    while first > 0 and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    return plain(" ".join(line.lstrip("# ") for line in lines[first:number]))


def values(node: Any, data: Any, lines: list[str], prefix: str = "") -> Iterator[tuple[str, Value]]:
    """`node` is where `data` stands in `lines`. A group is listed only if it has a comment."""
    for key, child in node.value:
        default, comment = data[key.value], comment_above(lines, key.start_mark.line)
        if not isinstance(default, dict) or not default or key.value in WHOLE_VALUES:
            text = json.dumps(default) if default == "" or not isinstance(default, str) else default
            yield prefix + key.value, Value(code(text), comment)
            continue
        if comment:
            yield prefix + key.value, Value("", comment)
        yield from values(child, default, lines, f"{prefix}{key.value}.")


def values_page() -> str:
    text = (REPO / "charts/kubefpga/values.yaml").read_text()
    found = dict(values(yaml.compose(text), yaml.safe_load(text), text.splitlines()))
    groups: dict[str, list[list[str]]] = {}
    for path, value in found.items():
        first, _, rest = path.partition(".")
        if first not in COMPONENTS:
            groups.setdefault("General", []).append([code(path), *value])
        elif not value.default or any(
                found.get(f"{other}.{rest}", Value("", "")).default != value.default
                for other in COMPONENTS):
            groups.setdefault(f"The {first}", []).append([code(path), *value])
        elif first == COMPONENTS[0]:
            groups.setdefault("Under each of webhook, controller and agent", []).append(
                [code(rest), *value])
    return page(
        "Chart values", "the chart's values.yaml",
        "An unknown or ill-formed value is refused before anything is installed. Values that are "
        "named after\na Kubernetes field go into that field.",
        *(f"## {title}\n\n{table(['Value', 'Default', 'Meaning'], groups[title])}"
          for title in sorted(groups)))


# ---- Metrics ----

METRIC = re.compile(r"struct metric \w+ = \{(.*?)\};", re.DOTALL)
STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')


def metric_row(initializer: str) -> list[str]:
    members = dict(re.findall(r"^\s*\.(\w+) =(.*?)(?=^\s*\.\w+ =|\Z)", initializer,
                              re.DOTALL | re.MULTILINE))
    name, = STRING.findall(members["name"])
    return [code(name), members["type"].strip(" ,\n").removeprefix("METRIC_").lower(),
            code(*STRING.findall(members.get("labels", ""))),
            plain("".join(STRING.findall(members["help"])).replace('\\"', '"'))]


def metrics_page() -> str:
    groups: dict[str, list[list[str]]] = {}
    for file in REPO.glob("src/*/*.c"):
        daemon = "agent" if file.parent.name in AGENT_FOLDERS else file.parent.name
        title = f"The {daemon}" if daemon in COMPONENTS else "Common"
        groups.setdefault(title, []).extend(map(metric_row, METRIC.findall(file.read_text())))
    return page(
        "Metrics", "the declarations in src/",
        "Each daemon serves `/metrics` on its health port. A metric appears with its first sample.",
        *(f"## {title}\n\n{table(['Metric', 'Type', 'Labels', 'Meaning'], sorted(groups[title]))}"
          for title in sorted(groups)))


def main(binary: str, folder: str) -> None:
    for name, text in [("cli", cli_page(binary)), ("resources", resources_page()),
                       ("values", values_page()), ("metrics", metrics_page())]:
        Path(folder, f"{name}.md").write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
