"""Checks each #include of the source against the table of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = Path("docs/architecture.md")
SOURCE = Path("src")
HEADERS = Path("include/kubefpga")
NAME = re.compile(r"`([\w/]+)`")
INCLUDE = re.compile(r'#include (?:<kubefpga/(.+)>|"(.+)")')


def read_table() -> dict[str, set[str]]:
    """What each folder may use, in the order of the rows."""
    section = PAGE.read_text().partition("\n## Source\n")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("|`")]
    return {folder: set(NAME.findall(row[3])) for row in rows for folder in NAME.findall(row[1])}


def folder_of(path: Path) -> str:
    """A header that is named after a folder of src/, such as fpga/intel.h, belongs to that."""
    if not path.is_relative_to(HEADERS):
        return str(path.parent.relative_to(SOURCE))
    name = path.relative_to(HEADERS)
    return str(name.with_suffix("") if (SOURCE / name.with_suffix("")).is_dir() else name.parent)


def included(path: Path) -> Iterator[tuple[int, Path]]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if match and match[1]:
            yield number, HEADERS / match[1]
        elif match:
            folder = path.parent if (path.parent / match[2]).exists() else SOURCE
            yield number, (folder / match[2]).resolve().relative_to(Path.cwd())


def find_faults(table: dict[str, set[str]]) -> Iterator[str]:
    order = list(table)
    for position, folder in enumerate(order):
        for used in sorted(table[folder] - set(order[:position])):
            yield f"{PAGE}: {folder} may use {used}, which is not in a row above it"

    for path in sorted([*SOURCE.rglob("*.[ch]"), *HEADERS.rglob("*.h")]):
        folder = folder_of(path)
        if folder not in table:
            yield f"{path}: {PAGE} has no row for {folder}"
            continue
        for number, header in included(path):
            if folder_of(header) not in {folder, "base", *table[folder]}:
                yield f"{path}:{number}: {folder} may not use {folder_of(header)}; see {PAGE}"


if __name__ == "__main__":
    sys.exit("\n".join(find_faults(read_table())) or None)
