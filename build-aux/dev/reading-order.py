#!/usr/bin/python3
"""Writes the sizes in the reading order of docs/dev/architecture.md; with --check, compares them.

A file without a directory is beside the one before it. Run it from the top of the tree.
"""
import os
import re
import sys

PAGE = "docs/dev/architecture.md"
ROW = re.compile(r"^(\|[^|]+\|([^|]+)\| )([\d,]+)( \|[^|]+\|([^|]+)\|)$", re.MULTILINE)
faults = []


def lines_in(cell):
    total, directory = 0, ""
    for name in re.findall("`(.+?)`", cell):
        directory = os.path.dirname(name) or directory
        with open(os.path.join(directory, os.path.basename(name))) as source:
            total += len(source.readlines())
    return total


def renew(row):
    lines, said = lines_in(row[2]), int(row[3].replace(",", ""))
    if abs(lines - said) > max(50, lines / 5):
        faults.append(f"{row[2].strip()}: {lines} lines, not {said}")
    for fuzzer in re.findall("`(.+?)`", row[5]):
        os.stat(f"tests/fuzz/{fuzzer}.c")
    return f"{row[1]}{round(lines / 50) * 50:,}{row[4]}"


with open(PAGE) as page:
    text, rows = ROW.subn(renew, page.read())
if sys.argv[1:] != ["--check"]:
    with open(PAGE, "w") as page:
        page.write(text)
elif faults or not rows:
    sys.exit("\n".join(faults + [f"fix: run {sys.argv[0]}"]))
