"""Unified diffs that are exact to the byte."""

import difflib
import io
import os
import re
from pathlib import Path

from relay.artifact.shipped.source import NO_NEWLINE, patched
from relay.chain import sha256
from relay.trees import Tree

LARGEST = 2 << 20


def patch(path: str, old: bytes, new: bytes) -> bytes:
    before, after = (io.BytesIO(content).readlines() for content in (old, new))
    a, b = (os.fsencode(f"{side}/{path}") for side in "ab")
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, a, b, n=1)
    return b"".join(line if line.endswith(b"\n") else line + NO_NEWLINE for line in lines)


def changed_paths(old: Tree, new: Tree) -> list[str]:
    def digests(tree: Tree) -> set[tuple[str, str]]:
        return {(path, tree.entries[path].sha256) for path in tree.files}

    return sorted({path for path, _ in digests(old) ^ digests(new)})


def tree_patch(old: Tree, new: Tree) -> str:
    """The diff between two trees, for people and the auditor. Links and large or binary files are only named."""
    links = [
        {path: tree.text(path) for path, each in tree.entries.items() if each.kind == "link"} for tree in (old, new)
    ]
    relinked, parts = {path for path, _ in links[0].items() ^ links[1].items()}, []
    for path in sorted({*changed_paths(old, new), *relinked}):
        sides = [tree.read(path) if path in tree else b"" for tree in (old, new)]
        heading = f"--- a/{path}\n+++ b/{path}\n"
        if path in links[1]:
            parts.append(f"{heading}@@ -1 +1 @@\n+(a link to {links[1][path]!r})\n")
        elif path in relinked or any(b"\0" in side or len(side) > LARGEST for side in sides):
            # The hash keeps an approval from holding for other bytes.
            parts.append(f"{heading}@@ -1 +1 @@\n+(large or binary data, SHA-256 {sha256(sides[1])})\n")
        else:
            parts.append(patch(path, *sides).decode(errors="replace") or heading)
    return "".join(parts)


def patched_paths(diff: str) -> list[str]:
    return re.findall(r"(?m)^--- a/(.*)\n\+\+\+ b/\1$", diff)


def undo(diff: str, folder: Path) -> None:
    """Take back a `tree_patch`, as far as its text allows. The caller checks the outcome by its hash."""
    for path, body in re.findall(r"(?m)^--- a/(.*)\n\+\+\+ b/\1\n((?:(?!--- a/)[-+@ \\].*\n)*)", diff):
        file = folder / path
        if not file.resolve().is_relative_to(folder.resolve()) or file.is_dir() or file.is_symlink():
            continue
        swapped = re.sub(r"(?m)^[-+]", lambda sign: "+" if sign[0] == "-" else "-", body)
        swapped = re.sub(r"(?m)^@@ -(\S+) \+(\S+) @@", r"@@ -\2 +\1 @@", swapped)
        old = patched(file.read_bytes() if file.exists() else b"", swapped.encode())
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(old) if old else file.unlink(missing_ok=True)
