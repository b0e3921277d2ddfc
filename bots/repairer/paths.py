"""Edits to paths and line ends. They are plain replacements, so they work in any language and leave the rest alone."""

import posixpath
import re

from bots.repairer.case import Case, Remedy, with_folders
from bots.repository.paths import ABSOLUTE, other_split
from bots.repository.readmes import readmes
from relay.records import Setting

CONFIGURATION = (".yaml", ".yml", ".json", ".ini", ".cfg", ".toml", ".gin", ".conf")


def line_ends(case: Case) -> Remedy | None:
    scripts = {path: case.code.tree.read(path) for path in case.reach.files if case.code.is_shell(path)}
    edits = {path: content.replace(b"\r\n", b"\n") for path, content in scripts.items() if b"\r\n" in content}
    return (
        Remedy("The shell script has Windows line ends, which bash takes as part of each line.", edits=edits)
        if edits
        else None
    )


def authors_path(case: Case) -> Remedy | None:
    """The start of the path is the author's machine; its end says what that start is here."""
    path = re.sub(r"^/tmp/home(?=/)", "~", case.failure.subject.replace("\\\\", "\\"))
    if case.failure.kind != "file" or not ABSOLUTE.match(path):
        return None
    if "Read-only" in case.failure.message:  # only the first missing folder is named
        literals = re.findall(
            rf"""["']({re.escape(path)}[^"'\n{{%]*)""", "\n".join(map(case.code.text, editable(case)))
        )
        path = min(literals, key=len, default=path).rstrip("/")
    parts = re.split(r"[\\/]+", path)
    for have, is_data in ((case.paths, False), (with_folders(case.data), True)):
        for start in range(1, len(parts)):
            rest = "/".join(parts[start:])
            found = [each for each in have if each == rest] or [each for each in have if each.endswith(f"/{rest}")]
            if len(found) == 1 and not case.was_writing:
                return replace_start(case, parts, found[0], start, is_data)
    if re.search(r"\b(setwd|chdir|cd)[(:]", case.failure.context[-1500:]):
        edits = replaced(case, path.rstrip("/\\").replace("\\", "/").split("/"), posixpath.relpath(".", case.workdir))
        why = f"The code moves to `{path}` on the author's machine; it now moves to the repository's root."
        return Remedy(why, edits=edits) if edits else None
    if not case.was_writing:
        return None
    folder = parts if "Read-only" in case.failure.message and "." not in parts[-1] else parts[:-1]
    for end in range(len(folder), 1, -1):
        if edits := replaced(case, folder[:end], "output"):
            return Remedy(
                f"The code writes under the author's `{'/'.join(folder[:end])}`; it now writes under `output`.",
                edits=edits,
            )
    return None


def replace_start(case: Case, parts: list[str], found: str, start: int, is_data: bool) -> Remedy | None:
    by_name = start == len(parts) - 1 and found != parts[-1]
    start = max(start, 1 if parts[0] else 2)  # the root alone, as in a capsule's /data, is too little to replace
    base = found.removesuffix("/".join(parts[start:])).rstrip("/")
    # The code may name the whole folder, or join it from pieces of which only the first is absolute.
    here = "given-data" if is_data else posixpath.relpath(base or ".", case.workdir)
    edits = replaced(case, parts[:start], posixpath.join(here, base).rstrip("/") if is_data else here)
    if not edits:
        return None
    is_documented = any(found in case.code.text(path) for path in readmes(case.code))
    only_name = (base and by_name and not is_data and not is_documented) or other_split("/".join(parts), found)
    return Remedy(
        f"`{'/'.join(parts[:start])}` is on the author's machine; "
        f"`{found}` is the same file in the {'data folder' if is_data else 'repository'}.",
        settings=(Setting(kind="data", name=posixpath.normpath(f"{case.workdir}/given-data"), value="."),)
        if is_data
        else (),
        edits=edits,
        doubt=f"`{found}` was taken for `{'/'.join(parts)}` by its name alone, and may be other data."
        if only_name
        else None,
    )


def editable(case: Case) -> list[str]:
    return [
        *case.reach.files,
        *(
            path
            for path in case.code.files
            if path.endswith(CONFIGURATION) and case.code.tree.entries[path].size < 100_000
        ),
    ]


def replaced(case: Case, start: list[str], new: str) -> dict[str, bytes]:
    """Each file in which a path begins with `start`, with that changed. Backslashes in the rest become slashes."""
    if not re.fullmatch(r"[\w./ +-]+", new) or not "".join(start):
        return {}
    separator = rb"(?:/|\\{1,4})"
    beginning = rb"(?<![\w./])" + separator.join(re.escape(part.encode()) for part in start) + rb"(?![\w.-])"
    pattern = re.compile(beginning + (rb"((?:" + separator + rb"(?![\"'])[\w.{}%-]*)*)" if ":" in start[0] else b"()"))
    contents = {path: case.code.tree.read(path) for path in editable(case)}
    edits = {
        path: pattern.sub(lambda match: new.encode() + re.sub(rb"\\+", b"/", match[1]), old)
        for path, old in contents.items()
    }
    return {path: content for path, content in edits.items() if content != contents[path]}


def no_such_folder(case: Case) -> Remedy | None:
    """R is told to move to a folder that only its author has, or to a placeholder for one."""
    if case.failure.language != "R" or "change working directory" not in case.failure.message:
        return None
    folder, contents = case.failure.subject, {path: case.code.tree.read(path) for path in case.reach.files}
    names = {name for old in contents.values() for name in re.findall(rb"setwd\(\s*([\w.]+)\s*\)", old)}
    before = b"|".join([rb"setwd\(\s*", *(rb"\b%s\s*(?:<-|=)\s*" % re.escape(name) for name in sorted(names))])
    pattern, root = rb"""(%s)["']%s["']""" % (before, re.escape(folder.encode())), posixpath.relpath(".", case.workdir)
    edits = {path: re.sub(pattern, rb'\1"%s"' % root.encode(), old) for path, old in contents.items()}
    is_placeholder = re.search(r"(?i)path|dir|folder|your|here|\.\.\.|^\W*$|xxx", folder)
    return Remedy(
        f"The code moves to `{folder}`, which is not there; it now moves to the repository's root.",
        edits={path: new for path, new in edits.items() if new != contents[path]},
        doubt=None if is_placeholder else f"The root was taken for `{folder}`, which may have held other data.",
    )


RULES = [line_ends, authors_path, no_such_folder]
