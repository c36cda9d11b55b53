#!/usr/bin/env python3
"""Prints the licences of the libraries in the binary and in its web page, each text once."""

import json
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def cargo(*arguments):
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=CHECKOUT, text=True)


def linked_crates():
    tree = cargo("tree", "--package=annal", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))
    return [it for it in metadata["packages"] if it["source"] and (it["name"], f"v{it['version']}") in linked]


def main():
    crates_by_text = {}
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        # Those of bundled C code lie deeper.
        files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
        files = [it for it in files if it.is_file() and NOTICE.match(it.name) and it.suffix != ".rs"]
        texts = [file.read_text(errors="replace").strip() for file in files]
        authors = "".join(f"\nAuthor: {author}" for author in crate["authors"])
        for text in dict.fromkeys(texts or [f"Licence: {crate['license']}{authors}"]):
            crates_by_text.setdefault(text, []).append(name)
    for text, names in crates_by_text.items():
        print(f"==== {', '.join(names)} ====\n\n{text}\n")
    print((CHECKOUT / "crates/annal/page/licences.txt").read_text())


main()
