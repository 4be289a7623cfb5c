#!/usr/bin/python3
"""Checks that each link in the manual leads to a file, and to a heading in it.

Also checks that docs/README.md lists every page. Run it from the top of the tree.
"""
import re
import sys
from pathlib import Path

INDEX = Path("docs/README.md")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Yields each link within the tree as (text, file, anchor)."""
    for link in re.findall(r"\]\(([^):\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield link, (page.parent / name if name else page).resolve(), anchor


manual = sorted(Path("docs").rglob("*.md"))
faults = []
for page in sorted(Path().glob("*.md")) + manual:
    for link, target, anchor in links(page):
        if not target.exists():
            faults.append(f"{page}: no such file: {link}")
        elif anchor and anchor not in anchors(target):
            faults.append(f"{page}: no such heading: {link}")
listed = {INDEX.resolve()} | {target for _, target, _ in links(INDEX)}
faults += [f"{INDEX}: does not list {page}" for page in manual if page.resolve() not in listed]
sys.exit("\n".join(faults) or None)
