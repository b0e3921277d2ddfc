"""The repairer changes a launcher, or as little of the code as it can, so that a failed experiment runs.

How a failure gets here:

1. The runner matches the error against the patterns in bots/runner/failures.toml, and in the language's own file in
   bots/languages/. The first entry that matches gives the failure its `kind`, its `subject` and its `owners`.
2. The owners are asked in order. "repairer/settle" tries `LAUNCHER_REPAIRS`, and "repairer/edit" tries `CODE_REPAIRS`.
3. Of the repairs that are listed for the failure's kind, the first that changes something is applied, and the
   experiment is tried again. If none does, the next owner is asked, and at last a model, if the run has one.

To add a repair:

1. Write a function from a `Crash` to a `Fix` or None (see crash.py) in a module of this folder. `settings.asks_git`
   is a short one that changes a launcher. `syntax.pause` edits Python through `syntax.edit`, which does notebooks too.
   The audit trusts these functions, so one must leave what is computed as it is. If it has to guess, say so in its
   fix's `doubt`: the task is then `inconclusive` until a person approves the repair.
2. List it in one of the two tables below, with the kinds of failure that it is for, and in docs/reviving.md.
3. See that failures.toml has an entry of that kind which matches the error, with the table's owner among its `owners`.
4. Copy tests/cases/pool-cores-minus-two to a new name, give it the fault, and put its right result in tasks.toml and
   case.json, whose keys tests/bots/test_cases.py lists. Then run `.venv/bin/pytest tests/bots/test_cases.py -k NAME`.
"""

import json
from collections.abc import Callable

from bots import routing
from bots.model_tools import ModelTools
from bots.repairer import machine, paths, r_session, settings, syntax
from bots.repairer.crash import Crash, Fix
from bots.repairer.edit_by_model import Editor
from bots.repository.code import Code
from relay.artifact.patches import tree_patch
from relay.bot import Turn
from relay.events import CodeRepaired, Outcome, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Repair
from relay.workflow import MAX_MODEL_REPAIRS

Repairs = dict[Callable[[Crash], Fix | None], tuple[str, ...]]
"""Repairs in the order in which they are tried, each with its kinds of failure. Logs and guides show their names."""
ANY_KIND = ()

LAUNCHER_REPAIRS: Repairs = {
    settings.import_path: ("module",),
    settings.letter_case: ("module", "file"),
    settings.working_folder: ("file",),
    settings.given_data: ("file",),
    settings.moved_file: ("file",),
    settings.missing_folder: ("file",),
    settings.not_executable: ("permission",),
    settings.own_setup: ("program",),
    settings.asks_git: ("git",),
    r_session.earlier_script: ("name",),
    r_session.forgotten_library: ("name",),
}
CODE_REPAIRS: Repairs = {
    paths.line_ends: ANY_KIND,
    paths.authors_path: ("file",),
    paths.no_such_folder: ("file",),
    machine.no_workers: ("workers",),
    machine.no_latex: ("latex",),
    syntax.cuda_assumed: ("cuda",),
    syntax.window: ("display",),
    syntax.pause: ("prompt",),
    syntax.unused_import: ("module", "api", "cuda"),
    syntax.removed_name: ("module", "api"),
}
REPAIRS_BY_STEP = {"settle": LAUNCHER_REPAIRS, "edit": CODE_REPAIRS}

EDIT_BY_HAND = "Get a copy of the code with `relay take RUN`, make the change, and hand it back with `relay give`."


def take_turn(turn: Turn) -> Outcome:
    return {"adopt": by_hand_back, "think": by_model, "write": by_model}.get(turn.handoff.step, by_known_repair)(turn)


def by_known_repair(turn: Turn) -> Outcome:
    experiment, failure = routing.failure_of(turn)
    source, data = turn.tree(turn.state.code), turn.state.request.data
    crash = Crash(Code(source), experiment, failure, tuple(json.loads(turn.blobs.get(data.listing))) if data else ())
    for function, kinds in REPAIRS_BY_STEP[turn.handoff.step].items():
        fix = function(crash) if kinds == ANY_KIND or failure.kind in kinds else None
        if fix is None:
            continue
        new = tuple(setting for setting in fix.settings if setting not in experiment.settings)
        if new or fix.edits:
            refined = source.add(fix.edits)
            repair = Repair(
                experiment=experiment.name,
                rule=function.__name__.replace("_", "-"),
                reason=fix.reason,
                symptom=failure.message,
                diff=tree_patch(source, refined),
                settings=new,
                doubt=fix.doubt,
            )
            edited = f"Edited {', '.join(fix.edits)}." if fix.edits else "The code is not edited."
            return CodeRepaired(
                repair=repair,
                tree=refined.save(),
                summary=f"{fix.reason} {edited}",
                result="setting needed" if new else "edited",
                experiment=experiment.name,
            )
    changed = "the launcher" if turn.handoff.step == "settle" else "the code"
    return routing.pass_on(turn, f"No known change to {changed} fixes this failure.")


def by_model(turn: Turn) -> Outcome:
    """Has a model edit the code, for a failure that no known repair fixed or at another bot's request."""
    state, model_tools, requested = turn.state, ModelTools(turn), turn.handoff.step == "write"
    experiment = state.experiments[turn.handoff.experiment or ""]
    if requested:
        problem, output, place = state.requests[0].problem, "", ""
        stopped = routing.blocks(experiment.tasks, f"The code needs a change: {problem}", EDIT_BY_HAND)
    else:
        failure = routing.failure_of(turn)[1]
        problem, output, place = failure.message, failure.context or failure.message, failure.place
        stopped = routing.stopped_by(experiment, failure)
    try:
        if sum(each.experiment == experiment.name and bool(each.author) for each in state.repairs) >= MAX_MODEL_REPAIRS:
            raise NoAnswer(f"The model has made {MAX_MODEL_REPAIRS} repairs, and may make no more.")
        concluded = Editor(model_tools).work(experiment, problem, output, place)
    except NoAnswer as error:
        return TurnPassed(
            summary=str(error), blocks=routing.unanswered(stopped, error), outage=error.outage, result="stopped"
        )
    if concluded.what == "environment":
        summary = f"The repairer's model puts the fault in the environment: {concluded.reason}"
        return TurnPassed(result="packages needed", experiment=experiment.name, summary=summary)
    if concluded.what == "plan":
        summary = f"The repairer's model says that the command is wrong: {concluded.reason}"
        return TurnPassed(result="plan questioned", experiment=experiment.name, summary=summary)
    diff = tree_patch(turn.tree(state.code), model_tools.code.tree)
    if concluded.what == "impossible" or not diff:
        # An objection of the reviewer's may be unfounded; what the planner asked for, the task cannot do without.
        dismissed = requested and concluded.what != "impossible" and state.requests[0].optional
        told = {name: value for name in ("next_step", "question") if (value := getattr(concluded, name))}
        blocks = (
            each.model_copy(update=told | {"reason": f"{each.reason} A model adds: {concluded.reason}"})
            for each in stopped
        )
        return TurnPassed(
            summary=f"The model made no edit. {concluded.reason}",
            blocks=() if dismissed else tuple(blocks),
            result="stopped",
        )
    repair = Repair(
        experiment=experiment.name,
        kind=concluded.what,
        rule="request" if requested else "failure",
        reason=concluded.reason,
        symptom=problem,
        diff=diff,
        author=state.request.options.model_for("repairer"),
    )
    return CodeRepaired(repair=repair, tree=model_tools.code.tree.save(), summary=concluded.reason, result="edited")


def by_hand_back(turn: Turn) -> Outcome:
    """Records the edits that a person or a coding agent handed back, as a repair like any other."""
    state = turn.state
    change = next((each for each in state.adopting if each.files), None)
    if change is None:
        return TurnPassed(summary="The code is unchanged.", result="adopted")
    source = turn.tree(state.code)
    refined = source.only(source.entries.keys() - set(change.removed)) | turn.tree(change.files)
    last = next((run.failure for run in reversed(state.executions) if run.failure), None)
    repair = Repair(
        experiment="",
        rule="handed-back",
        reason=change.reason,
        symptom=last.message if last else "Nothing had crashed.",
        diff=tree_patch(source, refined),
        author=change.author,
    )
    return CodeRepaired(
        repair=repair, tree=refined.save(), summary=f"Applied {change.author}'s edits.", result="adopted"
    )
