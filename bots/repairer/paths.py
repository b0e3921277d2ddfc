"""Edits to paths and line ends. They are plain replacements, so they work in any language and leave the rest alone."""

import posixpath
import re

from bots.repairer.crash import Crash, Fix, ending_in, with_folders
from bots.repository.code import CONFIGURATION
from bots.repository.paths import ABSOLUTE, other_split
from bots.repository.readmes import readmes
from relay.records import Setting


def line_ends(crash: Crash) -> Fix:
    edits = crash.substituted(filter(crash.code.is_shell, crash.reach.files), rb"\r\n", b"\n")
    return Fix("The shell script has Windows line ends, which bash takes as part of each line.", edits=edits)


def authors_path(crash: Crash) -> Fix | None:
    """Replaces the start of an absolute path on the authors' machine. Its end shows which folder is meant here."""
    path = re.sub(r"^/tmp/home(?=/)", "~", crash.failure.subject.replace("\\\\", "\\"))
    if not ABSOLUTE.match(path):
        return None
    if "Read-only" in crash.failure.message:  # only the first missing folder is named
        literals = re.findall(
            rf"""["']({re.escape(path)}[^"'\n{{%]*)""", "\n".join(map(crash.code.text, editable(crash)))
        )
        path = min(literals, key=len, default=path).rstrip("/")
    parts = re.split(r"[\\/]+", path)
    for have, is_data in ((crash.paths, False), (with_folders(crash.data), True)):
        for start in range(1, len(parts)):
            found = ending_in("/".join(parts[start:]), have)
            if len(found) == 1 and not crash.was_writing:
                return replace_start(crash, parts, found[0], start, is_data)
    if re.search(r"\b(setwd|chdir|cd)[(:]", crash.failure.context[-1500:]):
        edits = replaced(crash, path.rstrip("/\\").replace("\\", "/").split("/"), posixpath.relpath(".", crash.workdir))
        why = f"The code moves to `{path}` on the author's machine; it now moves to the repository's root."
        return Fix(why, edits=edits) if edits else None
    if not crash.was_writing:
        return None
    folder = parts if "Read-only" in crash.failure.message and "." not in parts[-1] else parts[:-1]
    for end in range(len(folder), 1, -1):
        if edits := replaced(crash, folder[:end], "output"):
            return Fix(
                f"The code writes under the author's `{'/'.join(folder[:end])}`; it now writes under `output`.",
                edits=edits,
            )
    return None


def replace_start(crash: Crash, parts: list[str], found: str, start: int, is_data: bool) -> Fix | None:
    by_name = start == len(parts) - 1 and found != parts[-1]
    start = max(start, 1 if parts[0] else 2)  # the root alone, as in a capsule's /data, is too little to replace
    base = found.removesuffix("/".join(parts[start:])).rstrip("/")
    # The code may name the whole folder, or join it from pieces of which only the first is absolute.
    here = "given-data" if is_data else posixpath.relpath(base or ".", crash.workdir)
    edits = replaced(crash, parts[:start], posixpath.join(here, base).rstrip("/") if is_data else here)
    if not edits:
        return None
    is_documented = any(found in crash.code.text(path) for path in readmes(crash.code))
    only_name = (base and by_name and not is_data and not is_documented) or other_split("/".join(parts), found)
    return Fix(
        f"`{'/'.join(parts[:start])}` is on the author's machine; "
        f"`{found}` is the same file in the {'data folder' if is_data else 'repository'}.",
        settings=(Setting(kind="data", name=posixpath.normpath(f"{crash.workdir}/given-data"), value="."),)
        if is_data
        else (),
        edits=edits,
        doubt=f"`{found}` was taken for `{'/'.join(parts)}` by its name alone, and may be other data."
        if only_name
        else None,
    )


def editable(crash: Crash) -> list[str]:
    return [
        *crash.reach.files,
        *(
            path
            for path in crash.code.files
            if path.endswith(CONFIGURATION) and crash.code.tree.entries[path].size < 100_000
        ),
    ]


def replaced(crash: Crash, start: list[str], new: str) -> dict[str, bytes]:
    """Each file in which a path begins with `start`, with that changed. Backslashes in the rest become slashes."""
    if not re.fullmatch(r"[\w./ +-]+", new) or not "".join(start):
        return {}
    separator = rb"(?:/|\\{1,4})"
    beginning = rb"(?<![\w./])" + separator.join(re.escape(part.encode()) for part in start) + rb"(?![\w.-])"
    pattern = beginning + (rb"((?:" + separator + rb"(?![\"'])[\w.{}%-]*)*)" if ":" in start[0] else b"()")
    return crash.substituted(editable(crash), pattern, lambda match: new.encode() + re.sub(rb"\\+", b"/", match[1]))


def no_such_folder(crash: Crash) -> Fix | None:
    """R is told to move to a folder that only its author has, or to a placeholder for one."""
    if crash.failure.language != "R" or "change working directory" not in crash.failure.message:
        return None
    folder, contents = crash.failure.subject, map(crash.code.tree.read, crash.reach.files)
    names = {name for old in contents for name in re.findall(rb"setwd\(\s*([\w.]+)\s*\)", old)}
    before = b"|".join([rb"setwd\(\s*", *(rb"\b%s\s*(?:<-|=)\s*" % re.escape(name) for name in sorted(names))])
    pattern, root = rb"""(%s)["']%s["']""" % (before, re.escape(folder.encode())), posixpath.relpath(".", crash.workdir)
    is_placeholder = re.search(r"(?i)path|dir|folder|your|here|\.\.\.|^\W*$|xxx", folder)
    return Fix(
        f"The code moves to `{folder}`, which is not there; it now moves to the repository's root.",
        edits=crash.substituted(crash.reach.files, pattern, rb'\1"%s"' % root.encode()),
        doubt=None
        if is_placeholder
        else f"The repository's root was used for `{folder}`, which may have held other data.",
    )
