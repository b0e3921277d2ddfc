"""Doubts about packages and data that came from someone other than the authors, and may change what is measured.

An approval holds for a hash of a doubt's words, all but the remedy, so those must stay as they are.
"""

import json
import posixpath
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from bots.repository.code import PROGRAMS, Code
from bots.resources import facts
from bots.vocabulary import SPLITS, words
from relay.bot import Turn
from relay.records import Doubt

DECLARING = (*PROGRAMS, ".md", ".rst", ".txt", ".toml", ".yml", ".yaml", ".cfg", ".lock", "file", "ION")
"""How the files end that may name a package; a Pipfile and R's DESCRIPTION among them."""


def doubts_about_substitutes(turn: Turn) -> Iterator[Doubt]:
    if not turn.state.only_measures:
        yield from packages(turn)
        yield from data(turn)


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


def packages(turn: Turn) -> Iterator[Doubt]:
    """A pin is harmless, and so is a package that is well known, or that the authors or a failure name."""
    state = turn.state
    if not state.environment:
        return
    recipe, table = state.environment.recipe, facts("bots.repository", "modules")
    added_by = {name_of(line): change.author for change in state.changes for line in (*change.packages, *change.conda)}
    if model := next((call.model for call in state.calls if call.role == "builder"), None):
        added_by = dict.fromkeys(map(name_of, recipe.wanted), model) | added_by
    known = {*table["same"], *table["renamed"].values(), "pip", "setuptools", "wheel"}
    known |= {name for each in state.environments[:-1][:1] for name in each.packages}
    unknown = added_by.keys() & set(map(name_of, (*recipe.wanted, *recipe.conda))) - set(map(name_of, known))
    if not unknown:
        return
    code = Code(turn.tree(state.request.source.tree))
    said = [code.text(path) for path in code.files if path.endswith(DECLARING)]
    said += [run.failure.message for run in state.executions if run.failure]
    named = set(map(name_of, set(re.findall(r"\w[\w-]*", "\n".join(said))))) - set(table["unpublished"])
    for name in sorted(unknown - named - {f"r-{each}" for each in named}):
        yield Doubt(
            kind="packages",
            author=added_by[name],
            tasks=tuple(state.tasks),
            place="setup/requirements.lock",
            detail=f"{added_by[name]} added the package {name}, which the authors do not name. It can change the run.",
            remedy="Start a new run without it.",
            basis=state.environment.packages.get(name, ""),
        )


def data(turn: Turn) -> Iterator[Doubt]:
    """A person vouches for the folder that they name, unless it has one split under another's name."""
    state, given = turn.state, turn.state.request.data
    if not given:
        return
    change = next((each for each in reversed(state.changes) if each.data), None)
    listing: dict[str, str] = json.loads(turn.blobs.get(given.listing))
    shipped = turn.tree(state.code)
    files = {path: shipped.entries[path].sha256 for path in shipped.files if shipped.entries[path].size} | listing
    training = {digest: path for path, digest in files.items() if split_of(path) == {"train"}}
    copy = next((path for path in listing if split_of(path) == {"test"} and listing[path] in training), None)
    if copy:
        detail = f"`{copy}` in the data folder has the same bytes as `{training[listing[copy]]}`."
    elif change and change.by_agent:
        detail = f"{change.author} supplied the data folder, and nothing shows that it is the authors' data."
    else:
        return
    yield Doubt(
        kind="data",
        author=change.author if change else "the reviewer",
        tasks=tuple(state.tasks),
        place="setup/data.json",
        detail=detail,
        remedy="Start a new run with the authors' data as --data.",
        basis=given.listing,
    )


def split_of(path: str) -> frozenset[str]:
    """Only by its own name: folders of images or labels may well share a file."""
    return words(posixpath.basename(path)) & SPLITS
