"""The planner's turns after an unscored run: by rules, and then by its model for all that they left unconfirmed."""

from bots import routing
from bots.model_tools import has_model
from bots.planner.decision import Ask, Try
from bots.planner.doubts import Choices, read_by
from bots.planner.locate_by_model import Pointer
from bots.planner.plan_by_model import Adviser
from bots.planner.programs import in_order
from bots.planner.questions import blocks_for
from bots.planner.tables import is_cell, is_to_place
from bots.planner.values import Reader
from relay.bot import Turn
from relay.events import Outcome, Planned, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Experiment, Request
from relay.text import count
from relay.workflow import MAX_REQUESTS


def read(turn: Turn) -> Outcome:
    reader = Reader(turn)
    if chained := in_order(reader.plan):
        again = tuple(task for each in chained for task in each.tasks if task in turn.state.blocks)
        summary = f"{chained[0].name} may need a file that an earlier program writes, so that one will run first."
        return reader.plan.outcome("next candidate", retried=again, summary=summary)
    open = [task for task in turn.state.tasks.values() if reader.is_open(task)]
    if any(is_cell(turn.state, task) for task in open) and is_to_place(turn.state):
        return TurnPassed(
            result="tables to place", summary="The paper's tables can be looked for in the programs' output."
        )
    for task in open:
        reader.read(task)
    for experiment in list(reader.plan.experiments.values()) if has_model(turn) else ():
        consult(reader, experiment, {task: reader.asks[task] for task in experiment.tasks if task in reader.asks})
    return concluded(reader)


def replan(turn: Turn) -> Outcome:
    """The reviewer's or the repairer's model holds that a command, or the line that is read, is wrong."""
    reader, experiment = Reader(turn), turn.state.experiments[turn.handoff.experiment or ""]
    tasks, failure = turn.state.unblocked(experiment), reader.failures.get(experiment.name)
    # What a person has confirmed is not a model's to change. The objection then stands.
    tasks = [task for task in tasks if task not in experiment.rules or experiment.rules[task].located_by != "person"]
    why = f"{routing.stop_reason(experiment, failure)} " if failure else ""
    consult(reader, experiment, dict.fromkeys(tasks, Ask(why + turn.handoff.note, [])), crashed=bool(failure))
    left = [task for task in tasks if reader.plan.homes.get(task) == experiment.name and task not in reader.asks]
    if failure and not reader.requests:
        stopped = [each for each in routing.stopped_by(experiment, failure) if each.task in left]
        reader.blocks += [each.model_copy(update={"reason": why + turn.handoff.note}) for each in stopped]
    return concluded(reader, "stopped" if failure else "located")


def consult(reader: Reader, experiment: Experiment, doubted: dict[str, Ask], crashed: bool = False) -> None:
    """A model may say which number it is, choose another command, ask for code, or ask the user."""
    state = reader.state
    runs = {task: run for task in doubted if (run := reader.run(state.tasks[task]))}
    if not (asks := doubted if crashed else {task: doubted[task] for task in runs}):
        return
    adviser = Adviser(reader.model_tools, reader.offered, asks, experiment)
    pointer, why_not = Pointer(adviser, experiment, runs, asks), None
    written = sum(each.experiment == experiment.name and each.rule == "request" for each in state.repairs)
    try:
        if runs:
            why_not = pointer.point(may_ask=written < MAX_REQUESTS and has_model(reader.turn, "repairer"))
        else:
            adviser.advise()
    except NoAnswer as error:
        reader.lack = error
    if pointer.wish:  # the output will change
        reader.requests.append(Request(experiment=experiment.name, problem=pointer.wish))
        reader.asks = {task: ask for task, ask in reader.asks.items() if task not in asks}
        return
    reader.notes += [*pointer.notes, *adviser.notes]
    for task, step in adviser.steps.items():
        if isinstance(step, Try):
            reader.asks.pop(task, None)
            own = state.tasks[task]
            reader.plan.drop_rule(task)
            reader.moved.append(reader.plan.place([own], step.candidate, max(own.seeds, adviser.trials[task])))
            reader.plan.given.add(task)
        elif task in pointer.rules:
            reader.asks.pop(task, None)
            # The same number in other words would pass for an answer to the reviewer's objection.
            old, new = (read_by(runs[task], each) for each in (experiment.rules.get(task), pointer.rules[task]))
            if not (old and new and old[1] == new[1]):
                reader.fix(task, pointer.rules[task])
        elif step is not asks[task]:
            reader.plan.drop_rule(task)
            reader.asks[task] = step
        elif why_not and task in reader.asks:
            reader.asks[task] = step._replace(reason=f"{step.reason} A model adds: {why_not}")
    reader.requests += adviser.requests(reader.plan.homes)


def concluded(reader: Reader, otherwise: str = "located") -> Planned:
    state = reader.state
    asked = blocks_for(state.tasks, reader.asks)
    blocks = (*reader.blocks, *(routing.unanswered(asked, reader.lack) if reader.lack else asked))
    found = sum(len(each.rules) for each in reader.plan.experiments.values())
    said = [f"Found where {count(found, 'value')} {'is' if found == 1 else 'are'} printed."] * bool(found)
    said += [f"The next command to try is `{each.shown}`." for each in reader.moved[:1]]
    results = {"next candidate": reader.moved, "code needed": reader.requests, "tasks proposed": reader.has_proposed}
    runs = (run for task in state.tasks.values() if (run := reader.run(task)))
    return reader.plan.outcome(
        next((result for result, cause in results.items() if cause), otherwise),
        blocks=blocks,
        retried=tuple(task for task in reader.retried if task in state.blocks),
        ambiguities=tuple(reader.notes),
        doubts=Choices(reader.plan, reader.offered).doubts(runs),
        proposed=tuple(reader.proposed),
        requests=tuple(reader.requests),
        outage=reader.lack.outage if reader.lack else None,
        summary=" ".join([*said, *(block.reason for block in blocks[:1])]) or "No value was found in any output.",
    )
