"""The repairer owns the refined code. It asks for a launcher setting if one will do, else edits the least it can."""

import json

from bots import routing
from bots.model_tools import ModelTools
from bots.repairer import machine, paths, r_session, settings, syntax
from bots.repairer.case import Case, Remedy
from bots.repairer.edit_by_model import Editor
from bots.repository.code import Code
from relay.artifact.patches import tree_patch
from relay.bot import Turn
from relay.events import CodeRepaired, Outcome, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Repair
from relay.workflow import MAX_MODEL_REPAIRS

RULES = {"settle": settings.RULES + r_session.RULES, "edit": paths.RULES + machine.RULES + syntax.RULES}


def take_turn(turn: Turn) -> Outcome:
    return {"adopt": adopt, "think": by_model, "write": by_model}.get(turn.handoff.step, by_rules)(turn)


def by_rules(turn: Turn) -> Outcome:
    experiment, failure = routing.failure_of(turn)
    source, data = turn.tree(turn.state.code), turn.state.request.data
    case = Case(Code(source), experiment, failure, tuple(json.loads(turn.blobs.get(data.listing))) if data else ())
    for rule in RULES[turn.handoff.step]:
        remedy = rule(case) or Remedy("")
        new = tuple(setting for setting in remedy.settings if setting not in experiment.settings)
        if new or remedy.edits:
            refined = source.add(remedy.edits)
            repair = Repair(
                experiment=experiment.name,
                rule=rule.__name__.replace("_", "-"),
                reason=remedy.reason,
                symptom=failure.message,
                diff=tree_patch(source, refined),
                settings=new,
                doubt=remedy.doubt,
            )
            edited = f"Edited {', '.join(remedy.edits)}." if remedy.edits else "No edit is needed."
            return CodeRepaired(
                repair=repair,
                tree=refined.save(),
                summary=f"{remedy.reason} {edited}",
                result="setting needed" if new else "edited",
                experiment=experiment.name,
            )
    return routing.pass_on(
        turn, f"No {'launcher setting' if turn.handoff.step == 'settle' else 'known edit'} mends this."
    )


def by_model(turn: Turn) -> Outcome:
    """For a failure that no rule mended, or for another bot's request."""
    state, model_tools, requested = turn.state, ModelTools(turn), turn.handoff.step == "write"
    experiment = state.experiments[turn.handoff.experiment or ""]
    if requested:
        problem, output, place = state.requests[0].problem, "", ""
        stopped = routing.blocks(
            experiment.tasks, f"The code needs a change: {problem}", "Make it with `relay take RUN`."
        )
    else:
        failure = routing.failure_of(turn)[1]
        problem, output, place = failure.message, failure.context or failure.message, failure.place
        stopped = routing.stopped_by(experiment, failure)
    try:
        if sum(each.experiment == experiment.name and bool(each.author) for each in state.repairs) >= MAX_MODEL_REPAIRS:
            raise NoAnswer(f"{MAX_MODEL_REPAIRS} patches have not mended it.")
        concluded = Editor(model_tools).work(experiment, problem, output, place)
    except NoAnswer as error:
        return TurnPassed(
            summary=str(error), blocks=routing.unanswered(stopped, error), outage=error.outage, result="stopped"
        )
    if concluded.what == "environment":
        summary = f"The fault lies in the environment. {concluded.reason}"
        return TurnPassed(result="packages needed", experiment=experiment.name, summary=summary)
    if concluded.what == "plan":
        summary = f"The repairer's model holds that the command is wrong: {concluded.reason}"
        return TurnPassed(result="plan questioned", experiment=experiment.name, summary=summary)
    diff = tree_patch(turn.tree(state.code), model_tools.code.tree)
    if concluded.what == "impossible" or not diff:
        # A doubt of the reviewer's may be unfounded; what the planner asked for, the task cannot do without.
        dismissed = requested and concluded.what != "impossible" and state.requests[0].optional
        told = {name: value for name in ("next_step", "question") if (value := getattr(concluded, name))}
        blocks = (
            each.model_copy(update=told | {"reason": f"{each.reason} A model adds: {concluded.reason}"})
            for each in stopped
        )
        return TurnPassed(
            summary=f"No edit. {concluded.reason}", blocks=() if dismissed else tuple(blocks), result="stopped"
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


def adopt(turn: Turn) -> Outcome:
    """A person's edits become a patch like any other."""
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
        repair=repair, tree=refined.save(), summary=f"Took in {change.author}'s edits.", result="adopted"
    )
