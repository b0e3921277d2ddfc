"""`relay give`: turns the edits in a taken folder into one change. The folder itself is only ever read."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from relay.artifact.layout import GUIDES
from relay.artifact.shipped.numerals import expanded
from relay.chain import sha256
from relay.errors import BadInput
from relay.inputs.source import paths_in
from relay.journal import Journal
from relay.operations.handback.checkout import BRIEF, FIXES, TAKEN, laid_out
from relay.operations.handback.fixes import fixes_in
from relay.records import Change, Record, Rule
from relay.settings import Settings
from relay.state import State
from relay.text import decode, one_line
from relay.trees import Tree, digests_of
from relay.verify import digests

LOCK, PLAN = "setup/requirements.lock", "experiments/plan.json"
LAUNCHER = re.compile(r"(?s)(.*?\nexperiment\(\) \{\n)(.*)(\n\}\n\nexport -f experiment\n.*)")
EDITORS_FILES = re.compile(r"(^|/)(__pycache__|\.git|\.DS_Store|\.idea|\.vscode)(/|$)|~$|\.swp$")
ARTIFACT_PARTS = ("src/", "setup/", "experiments/", "provenance/", "relay.json")
"""Elsewhere, a file that an agent adds is its own note, and is left behind."""


class Unchanged(BadInput):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"Nothing in {folder} was changed. {BRIEF} says what you can edit.")
        self.reason = reason


class Taken(Record):
    run: str
    seq: int
    blind: bool = False


def taken_note(folder: Path) -> Taken:
    try:
        return Taken.model_validate_json((folder / TAKEN).read_bytes())
    except (OSError, ValidationError):
        raise BadInput(
            f"{folder} was not made by `relay take`. Use `relay take RUN --out DIR`, and edit that folder."
        ) from None


def taken_state(journal: Journal, folder: Path) -> State:
    taken = taken_note(folder)
    state, seq = journal.state(run := journal.find(taken.run)), taken.seq
    if state.revision > seq:
        raise BadInput(
            f"Run {run} has moved on since {folder} was taken. Your edits are intact: "
            f"use `relay take {run} --out DIR`, and copy them to the new folder."
        )
    return journal.state_at(run, seq)


def handed_back(journal: Journal, state: State, folder: Path, author: str, reason: str, settings: Settings) -> Change:
    """The folder's edits as a change. With no `reason`, the one in fixes.toml is used."""
    tree, extra = laid_out(journal, state, blind := taken_note(folder).blind)
    before = digests_of(tree.entries) | {path: sha256(content) for path, content in extra.items()}
    if not (folder / "src").is_dir():
        raise BadInput(f"{folder} has no src/. Nothing was handed back.")
    left_out: dict[str, str] = {}
    source = {f"src/{name}": path for name, path in paths_in(folder / "src", left_out, settings).items()}
    now = {path: digest for path, digest in digests(folder, folder) if path in source or not path.startswith("src/")}
    differing = [
        path
        for path in sorted(before.keys() | now.keys())
        if before.get(path) != now.get(path) and path not in (TAKEN, BRIEF, FIXES) and not EDITORS_FILES.search(path)
        if not blind or path in before or path.startswith(ARTIFACT_PARTS)
    ]
    if secret := next((path for path in left_out if f"src/{path}" in before), None):
        raise BadInput(f"src/{secret} cannot be handed back: {left_out[secret]}. Your edits are intact.")
    plain = (path for path in (FIXES, *differing) if not path.startswith("src/"))
    if odd := next((path for path in plain if now.get(path, "").startswith(("link:", "special"))), None):
        raise BadInput(f"{odd} is not a plain file, so the hand-back is refused. Your edits are intact.")
    found = fixes_in(folder / FIXES, state, journal.store.blobs)
    written = found.pop("reason")
    for path in (path for path in differing if not path.startswith("src/")):
        if (
            path not in now
            or path not in tree
            or not take_in(path, tree.text(path), decode((folder / path).read_bytes()), state, found)
        ):
            what = (
                "is evidence or holds the published values"
                if path.startswith(("provenance/", "relay.json"))
                else "is not for editing"
            )
            raise BadInput(
                f"{path} {what}, so the hand-back is refused. Your edits are intact; {BRIEF} says what may change."
            )
    edits = [path for path in differing if path.startswith("src/")]
    if not edits and not any(found.values()):
        raise Unchanged(folder, written)
    files = Tree(journal.store.blobs).add({path.removeprefix("src/"): source[path] for path in edits if path in now})
    return Change(
        kind="give",
        author=author,
        reason=one_line(reason or written, 2000),
        retried=tuple(state.blocks),
        files=files.save() if edits else None,
        removed=tuple(path.removeprefix("src/") for path in edits if path not in now),
        **found,
    )


def take_in(path: str, old: str, new: str, state: State, found: dict[str, Any]) -> bool:
    """Adds to `found` what an edit outside `src/` means. False if it has no meaning that an owner could adopt."""
    new = new.replace("\r\n", "\n")
    known = set(old.split("\n"))
    added = [line for line in new.split("\n") if line not in known]
    if path in GUIDES:
        found["notes"] += "\n".join(added)
    elif path == LOCK:
        found["packages"] += [line.strip(" \\") for line in added if re.match(r"\w", line)]
    elif path == PLAN:
        return plan_edit(old, new, state, found)
    elif (name := path.removeprefix("experiments/run_").removesuffix(".sh")) in state.experiments:
        before, after = LAUNCHER.fullmatch(old), LAUNCHER.fullmatch(new)
        if not before or not after or before.group(1, 3) != after.group(1, 3):
            return False
        found["commands"][name] = textwrap.dedent(after[2])
    else:
        return False
    return True


def plan_edit(old: str, new: str, state: State, found: dict[str, Any]) -> bool:
    """Adds an edit of plan.json to `found`. Only where a value is read may change, not its unit or statistic."""
    try:
        before, after = json.loads(old), json.loads(new)
        for name, plan in after.items():
            if plan | {"rules": {}} != before[name] | {"rules": {}}:
                return False
            for task, fields in plan["rules"].items():
                rule, own = Rule.model_validate(fields), state.tasks[task]
                for pattern in (rule.pattern, rule.after, rule.best_by):
                    re.compile(expanded(pattern or ""))
                if fields != before[name]["rules"].get(task) and (rule.pattern or (rule.file and rule.key)):
                    fixed = {"unit": own.unit, "statistic": own.statistic, "located_by": "pattern", "assumed": ()}
                    found["rules"][task] = rule.model_copy(update=fixed)
    except (ValueError, LookupError, TypeError, AttributeError, ValidationError, re.error):
        return False
    return True
