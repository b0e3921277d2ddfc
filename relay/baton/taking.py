"""Lays a run out for someone to mend, with a page that says all that they need."""

import json
from dataclasses import replace
from pathlib import Path

from relay.artifact.writing import write_artifact
from relay.errors import BadInput
from relay.journal import Journal
from relay.report import report
from relay.state import State
from relay.text.templates import templates_of

TAKEN, BRIEF, FIXES = ".relay-taken.json", "HANDOFF.md", "fixes.toml"

templates = templates_of("relay.baton")


def brief(state: State) -> str:
    tasks = report(state).tasks
    failures = {run.experiment: run.failure for run in state.executions}
    return templates.get_template("HANDOFF.md.j2").render(
        state=state,
        working=[task for task in tasks if task.id not in state.blocks],
        stuck=[task for task in tasks if task.id in state.blocks],
        failures={name: failure for name, failure in failures.items() if failure and name in state.experiments},
    )


def fixes(state: State) -> str:
    return templates.get_template("fixes.toml.j2").render(tasks=[json.dumps(name) for name in state.blocks])


def take(journal: Journal, state: State, out: Path) -> None:
    if state.status in ("running", "cancelled") or state.only_measures:
        why = {"running": "Bots are at work on it; `relay resume` waits for them", "cancelled": "It was cancelled"}
        raise BadInput(f"Run {state.run} cannot be taken. {why.get(state.status, 'It only reproduces an artifact')}.")
    files = {TAKEN: json.dumps({"run": state.run, "seq": state.seq}), BRIEF: brief(state), FIXES: fixes(state)}
    write_artifact(journal, editable(state), out, {name: text.encode() for name, text in files.items()})


def editable(state: State) -> State:
    """An artifact of patches has no `src/` to edit, so its parts are laid out instead."""
    return replace(state, seal=None, signature=None) if state.request.options.patches_only else state
