"""Paths in a repository: joining them, and whether a path that was put in another's place means the same file."""

import difflib
import posixpath
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from bots.vocabulary import FILLER, METRICS, SPLITS, WORK, Words, words
from relay.trees import Tree

STATISTICS = words("mean median max min sum sorted best argmax argmin")
WEIGHTY = SPLITS | METRICS | STATISTICS | WORK
"""Words that say what is measured."""
PLAIN = FILLER - words("debug demo example") | words("input raw src code file script resource config tmp figure given")
"""Words of folders that do not say which data they hold."""
ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:[\\/]")


def path_from(folder: str, *names: str) -> str:
    """Where `names` lead from `folder`, with `.` and `..` worked out."""
    return posixpath.normpath(posixpath.join(folder, *names))


def file_stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def folders_above(paths: Iterable[str]) -> list[str]:
    """Every folder that holds one of the paths, at any depth. A path's nearest folder comes first, and `.` last."""
    return list(dict.fromkeys(str(folder) for path in paths for folder in PurePosixPath(path).parents))


def is_slip(old: str, new: str) -> bool:
    """Whether `old` is a misspelling of `new`, such as `acuracy` for `accuracy`."""
    one, other = (re.sub(r"[-_ ]", "", each).lower() for each in (old, new))
    alike = difflib.SequenceMatcher(None, one, other).ratio() >= 0.75 and abs(len(one) - len(other)) <= 2
    return alike and words(old) & WEIGHTY <= words(new) and re.findall(r"\d+", old) == re.findall(r"\d+", new)


def parts_of(path: str) -> list[str]:
    return [part for part in re.split(r"[\\/]+", path) if part not in ("", ".", "..", "~")]


def other_split(old: str, new: str) -> bool:
    """Whether the new path names a split that the old one does not."""
    return bool(words(new) & SPLITS - words(old))


def found_at(tree: Tree, path: str) -> set[str]:
    """The hashes of the files that a relative path may mean; those from the root alone, if there are any."""
    name = "/".join(parts_of(path))
    if not name or ABSOLUTE.match(path):
        return set()
    for prefix in ("^", "(^|/)"):
        form = re.compile(f"{prefix}{re.escape(name)}(/|$)")
        if found := {entry.sha256 for each, entry in tree.entries.items() if form.search(each)}:
            return found
    return set()


def same_file(old: str, new: str, tree: Tree, said: Words) -> bool:
    """Whether `new` only corrects `old`. `tree` is what the authors shipped, and `said` has the words of the task."""
    before, after = found_at(tree, old), found_at(tree, new)
    if before and before != after and parts_of(old) != parts_of(new):
        return False
    (*_, name), (*folders, other) = ["", *parts_of(old)], ["", *parts_of(new)]
    is_file = "." in name + other or new in tree.files
    if is_file and not is_slip(*(posixpath.splitext(each)[0] or each for each in (name, other))):
        return False
    unexplained = [
        each
        for each in (*folders, *[other] * (not is_file))
        if words(each) - (PLAIN | said - SPLITS | words(old)) and not any(is_slip(part, each) for part in parts_of(old))
    ]
    # The authors' machine had other folders, which matters only where a folder says which data it is.
    is_found = bool(after) and (is_file or bool(ABSOLUTE.match(old)))
    return all(is_found and not words(each) & SPLITS and not has_twins(tree.files, each) for each in unexplained)


def has_twins(files: Iterable[str], folder: str) -> bool:
    """Whether a file in that folder has a namesake outside it, so that the folder chooses between them."""
    inner, names = f"/{'/'.join(parts_of(folder))}/", (set[str](), set[str]())
    for path in files:
        names[inner in f"/{path}"].add(posixpath.basename(path))
    return any(not re.match(r"(?i)__init__|readme|licen|\.", name) for name in names[0] & names[1])
