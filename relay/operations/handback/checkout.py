"""`relay take`: writes a run's files to a folder for someone to edit, with HANDOFF.md and fixes.toml."""

import json
from pathlib import Path

from relay.artifact.layout import assembled
from relay.artifact.writer import contents, write_folder
from relay.errors import BadInput
from relay.journal import Journal
from relay.report import exhibits, report
from relay.state import State
from relay.text.templates import templates_of
from relay.trees import Tree

TAKEN, BRIEF, FIXES = ".relay-taken.json", "HANDOFF.md", "fixes.toml"

templates = templates_of("relay.operations.handback")


def brief(state: State, blind: bool = False) -> str:
    tasks = report(state).tasks
    failures = {run.experiment: run.failure for run in state.executions}
    return templates.get_template("HANDOFF.md.j2").render(
        state=state,
        blind=blind,
        working=[task for task in tasks if task.id not in state.blocks],
        stuck=[task for task in tasks if task.id in state.blocks],
        programs=[each for each in exhibits.programs(state) if each.status == "failed"],
        failures={name: failure for name, failure in failures.items() if failure and name in state.experiments},
    )


def fixes(state: State, blind: bool) -> str:
    tasks = [json.dumps(name) for name in state.blocks]
    return templates.get_template("fixes.toml.j2").render(tasks=tasks, questions=list(state.unanswered), blind=blind)


def take(journal: Journal, state: State, out: Path, blind: bool = False) -> None:
    """Writes the folder. A `blind` one, for `--agent`, has no guide, report or log: those hold published values."""
    if state.status in ("running", "cancelled") or state.only_measures:
        why = {
            "running": f"Bots are at work on it. Let them finish with `relay resume {state.run}`",
            "cancelled": "It was cancelled",
        }.get(state.status, "It only runs an artifact again, so its code cannot be edited")
        raise BadInput(f"Run {state.run} cannot be taken. {why}.")
    note = json.dumps({"run": state.run, "seq": state.seq, "blind": blind})
    files = {TAKEN: note, BRIEF: brief(state, blind), FIXES: fixes(state, blind)}
    tree, extra = laid_out(journal, state, blind)
    write_folder(tree, extra | {name: text.encode() for name, text in files.items()}, out)


def laid_out(journal: Journal, state: State, blind: bool) -> tuple[Tree, dict[str, bytes]]:
    """The files of a taken folder, but for HANDOFF.md and fixes.toml: those that are stored, and those that are not."""
    if blind:
        tree = assembled(state.but(guide=None, compared=None), journal.store.blobs)
        tasks = state.request.tasks_file  # it may lie in the source
        return tree.only(path for path, entry in tree.entries.items() if f"blob:{entry.sha256}" != tasks), {}
    # An artifact of patches has no `src/` to edit, so its parts are laid out instead.
    return contents(journal, state.but(seal=None, signature=None) if state.request.options.patches_only else state)
