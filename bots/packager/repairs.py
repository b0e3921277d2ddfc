"""Writes `repairs.patch`: the repairs and the locked packages, for the authors to `git apply` to their repository."""

import os
import posixpath
import re
import subprocess
from collections.abc import Iterator

from bots.execution.preamble import preamble
from relay.artifact.ignored_files import withheld
from relay.bot import Turn
from relay.records import Setting
from relay.runtime.machine.scratch import scratch
from relay.state import State
from relay.text import one_line, path_on_disk
from relay.trees import Tree, stays_inside

PYTHON_LOCK, PYTHON_VERSION, OTHER_LOCKS = "requirements-lock.txt", ".python-version", "locks"
LOCKS = re.compile(r"(environments/[^/]+/)?((conda|r|requirements)\.lock|julia/.*)")
SANDBOX_SETTINGS = ("data", "edit", "git", "one-process", "scheduler", "skip")
"""Settings that choose an experiment or stand in for the authors' machine, and repair no fault of theirs."""
INTRODUCTION = """\
# The repairs and the locked environment of ReproRelay's run {run}. change_log.md gives the reasons.
# In the folder that was run:    git apply --directory="$(git rev-parse --show-prefix)" repairs.patch
"""


def repairs_patch(turn: Turn) -> bytes | None:
    """None if there is nothing to apply, or this machine has no git."""
    state = turn.state
    old, new = turn.tree(state.request.source.tree), turn.tree(state.code)
    private = withheld(state, turn.blobs) | (set(map(path_on_disk, state.request.source.ignored)) - new.entries.keys())
    if state.request.options.patches_only:  # the patch that deletes a file holds all of it
        private |= old.entries.keys() - new.entries.keys()
    old, new = (tree.only(tree.entries.keys() - private) for tree in (old, new))
    new = with_settings(state, new)
    new = new.add({path: lock for path, lock in locks(turn).items() if can_add(new, path)})
    diff = git_diff(turn, old, new, context=1 if state.request.options.patches_only else 3)
    lines = (f"# {one_line(line, 500)}\n" for line in manual_steps(state))
    return "".join([INTRODUCTION.format(run=state.run), *lines, "\n"]).encode() + diff if diff else None


def locks(turn: Turn) -> dict[str, bytes]:
    """The lock files, by their paths in the repository. Python's go where pip, uv and the next run look for them."""
    if not (environment := turn.state.environment):
        return {}
    setup = turn.tree(environment.tree).inside("setup")
    found = {f"{OTHER_LOCKS}/{path}": setup.read(path) for path in setup.files if LOCKS.fullmatch(path)}
    packages = found.pop(f"{OTHER_LOCKS}/requirements.lock", b"")
    if version := environment.recipe.python:
        found |= {PYTHON_LOCK: packages, PYTHON_VERSION: f"{version}\n".encode()}
    return found


def can_add(tree: Tree, path: str) -> bool:
    """Whether a file can be written there: inside the source, not through a link, and not in place of a folder."""
    return stays_inside(tree.entries, path) and not (
        ".git" in path.split("/")
        or (path in tree and tree.entries[path].kind in ("folder", "link"))
        or any(each.startswith(f"{path}/") for each in tree.entries)
    )


def settings_of(state: State) -> list[Setting]:
    return list(dict.fromkeys(setting for each in state.experiments.values() for setting in each.settings))


def with_settings(state: State, code: Tree) -> Tree:
    """The code with those of the launchers' settings that a repository can hold: empty folders and executable bits."""
    for setting in settings_of(state):
        path = posixpath.normpath(setting.name)
        if setting.kind == "folder" and can_add(code, f"{path}/.gitkeep"):
            code = code.add({f"{path}/.gitkeep": b""})
        elif setting.kind == "executable" and path in code.files:
            code |= Tree(code.blobs, {path: code.entries[path]._replace(kind="program")})
    return code


def manual_steps(state: State) -> Iterator[str]:
    """The launchers' settings that no patch can hold, as lines of shell for the patch's opening comment."""
    for each in state.experiments.values():
        rest = tuple(one for one in each.settings if one.kind not in ("folder", "executable", *SANDBOX_SETTINGS))
        if lines := list(preamble(each.model_copy(update={"settings": rest, "command": "", "workdir": "."}))):
            yield f"Before {each.shown}, run these lines, which no patch can hold. $SRC is the repository's folder."
            yield from lines


def git_diff(turn: Turn, old: Tree, new: Tree, context: int) -> bytes:
    """The diff between two trees. git writes it, since only git knows its forms for modes, links and binary data."""
    sides = [
        {(path, each.kind, each.sha256) for path, each in tree.entries.items() if each.digest} for tree in (old, new)
    ]
    changed = {path for path, _, _ in sides[0] ^ sides[1]}
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", "diff", "--no-index", "--no-prefix", "--no-renames", "--binary", f"-U{context}", "a", "b"]
    with scratch(turn.settings.cache) as folder:
        for side, tree in (("a", old), ("b", new)):
            tree.only(changed).write_to(folder / side)
        try:
            done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        except FileNotFoundError:
            return b""
    return b"" if done.stderr or done.returncode > 1 else done.stdout
