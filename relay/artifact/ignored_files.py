"""The files that the source's git ignores. They stay out of the artifact unless an execution needs them."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from relay.artifact.layout import assembled
from relay.blobs import Blobs
from relay.inputs.git import is_code
from relay.records import Execution
from relay.state import State
from relay.text import path_on_disk
from relay.trees import Tree

UNREAD = "left out, as no run read it"
READ = "included, as a run read it"
NAMED = "included, as the code names it and not every read could be seen"
CHANGED = "included, as a repair changed it"
LINK = "included, as it is only a link"

MOST_READ = 1000
"""An execution records at most this many of the files that it read."""
SETTINGS = re.compile(r"(.*/)?(GNUm|[Mm])akefile|.*\.(ya?ml|json|toml|cfg|ini|mk|in)")


def fates(state: State, blobs: Blobs) -> dict[str, str]:
    """Whether each ignored file is included, and why, by its path as the log has it."""
    if not state.request.source.ignored:
        return {}
    original, code = Tree.load(blobs, state.request.source.tree), Tree.load(blobs, state.code)
    runs = [run for run in state.executions if run.experiment in state.experiments]
    read = {path for run in runs for path in inputs_of(state, run)}
    words = set() if sees_every_read(state, runs) else set(words_of(state, code, read))

    def fate(logged: str, path: str) -> str:
        if code.entries[path].sha256 != original.entries[path].sha256:
            return CHANGED
        if code.entries[path].kind == "link":
            return LINK
        return READ if logged in read else NAMED if is_named(path, words) else UNREAD

    return {each: fate(each, path) for each in state.request.source.ignored if (path := path_on_disk(each)) in code}


def withheld(state: State, blobs: Blobs) -> set[str]:
    """The ignored files that are left out."""
    return {path_on_disk(path) for path, fate in fates(state, blobs).items() if fate == UNREAD}


def as_shipped(state: State, blobs: Blobs) -> Tree:
    """The artifact's parts, without the ignored files that are left out."""
    whole = assembled(state, blobs)
    others = whole.only(path for path in whole.entries if not path.startswith("src/"))
    return without(whole.inside("src"), withheld(state, blobs)).under("src") | others


def without(tree: Tree, paths: Collection[str]) -> Tree:
    """The tree without these files. Their folders stay, since a program may write there."""
    if not paths:
        return tree
    (empty,) = Tree(tree.blobs).add({"folder": b""}).entries.values()
    folders = dict.fromkeys(filter(None, map(posixpath.dirname, paths)), empty._replace(kind="folder"))
    return Tree(tree.blobs, folders) | tree.only(path for path in tree.entries if path not in paths)


def inputs_of(state: State, run: Execution) -> set[str]:
    """The files that the study read, without the old results that its launcher deletes and the new that it collects."""
    experiment = state.experiments[run.experiment]
    written = {name.removeprefix("trial0/src/") for name in run.written} if run.purpose == "scored" else set()
    return set(run.read or ()) - written - set(experiment.cleared) | set(experiment.emptied)


def sees_every_read(state: State, runs: list[Execution]) -> bool:
    """Whether every read was recorded. Some disks keep no access times, and set-up steps are not watched."""
    return not steps_of(state) and all(len(run.read) < MOST_READ if run.read else run.failure for run in runs)


def steps_of(state: State) -> list[str]:
    return [step.command for name in state.experiments for step in state.steps(name)]


def words_of(state: State, code: Tree, read: set[str]) -> Iterator[str]:
    """Every word of the commands, the programs and their settings files."""
    unread = set(map(path_on_disk, set(state.request.source.ignored) - read))
    texts = [f"{each.command} {each.settings}" for each in state.experiments.values()]
    texts += steps_of(state)
    files = (path for path in code.files if path not in unread and (is_code(Path(path)) or SETTINGS.fullmatch(path)))
    texts += (code.text(path) for path in files if code.entries[path].size < 1 << 20)
    for text in texts:
        yield from re.findall(r"\*?[\w.-]+", text)


def is_named(path: str, words: set[str]) -> bool:
    """Whether the words name the file, one of its folders, a pattern such as `*.csv`, or the file as a module."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    names = [*path.split("/"), f"*{suffix}", *[stem] * (is_code(Path(path)) or suffix == ".so")]
    return any(words.issuperset(re.findall(r"\*?[\w.-]+", name) or [name]) for name in names)
