"""The planner's turns after an unscored execution: values are sought without a model, and then the rest with one."""

from bots import routing
from bots.model_tools import has_model
from bots.planner.decision import Ask, Try
from bots.planner.doubts import ChoiceCheck, value_and_hits
from bots.planner.locate_by_model import ValueLocator
from bots.planner.plan_by_model import CommandAdviser
from bots.planner.programs import in_order
from bots.planner.questions import blocks_for
from bots.planner.tables import is_cell, is_to_place
from bots.planner.values import ValueFinder
from relay.bot import Turn
from relay.events import Outcome, Planned, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Experiment, Request
from relay.text import count
from relay.workflow import MAX_REQUESTS


def read(turn: Turn) -> Outcome:
    finder = ValueFinder(turn)
    if chained := in_order(finder.plan):
        again = tuple(task for each in chained for task in each.tasks if task in turn.state.blocks)
        summary = f"{chained[0].name} may need a file that an earlier program writes, so that one will run first."
        return finder.plan.outcome("next candidate", retried=again, summary=summary)
    open = [task for task in turn.state.tasks.values() if finder.is_open(task)]
    if any(is_cell(turn.state, task) for task in open) and is_to_place(turn.state):
        return TurnPassed(result="tables to place", summary="Will look for the paper's tables in the output.")
    for task in open:
        finder.read(task)
    for experiment in list(finder.plan.experiments.values()) if has_model(turn) else ():
        consult(finder, experiment, {task: finder.asks[task] for task in experiment.tasks if task in finder.asks})
    return concluded(finder)


def replan(turn: Turn) -> Outcome:
    """The reviewer's or the repairer's model holds that a command, or the line that is read, is wrong."""
    finder, experiment = ValueFinder(turn), turn.state.experiments[turn.handoff.experiment or ""]
    tasks, failure = turn.state.unblocked(experiment), finder.failures.get(experiment.name)
    # What a person has confirmed is not a model's to change. The objection then stands.
    tasks = [task for task in tasks if task not in experiment.rules or experiment.rules[task].located_by != "person"]
    why = f"{routing.stop_reason(experiment, failure)} " if failure else ""
    told = why.replace(failure.message, finder.model_tools.masked(failure.message)) if failure else ""
    consult(finder, experiment, dict.fromkeys(tasks, Ask(told + turn.handoff.note, [])), crashed=bool(failure))
    left = [task for task in tasks if finder.plan.homes.get(task) == experiment.name and task not in finder.asks]
    if failure and not finder.requests:
        stopped = [each for each in routing.stopped_by(experiment, failure) if each.task in left]
        finder.blocks += [each.model_copy(update={"reason": why + turn.handoff.note}) for each in stopped]
    return concluded(finder, "stopped" if failure else "located")


def consult(finder: ValueFinder, experiment: Experiment, doubted: dict[str, Ask], crashed: bool = False) -> None:
    """A model may say which number it is, choose another command, ask for code, or ask the user."""
    state = finder.state
    runs = {task: run for task in doubted if (run := finder.run(state.tasks[task]))}
    if not (asks := doubted if crashed else {task: doubted[task] for task in runs}):
        return
    adviser = CommandAdviser(finder.model_tools, finder.offered, asks, experiment)
    locator, why_not = ValueLocator(adviser, experiment, runs, asks), None
    written = sum(each.experiment == experiment.name and each.rule == "request" for each in state.repairs)
    try:
        if runs:
            why_not = locator.locate(may_ask=written < MAX_REQUESTS and has_model(finder.turn, "repairer"))
        else:
            adviser.advise()
    except NoAnswer as error:
        finder.no_answer = error
    if locator.wish:  # the output will change
        finder.requests.append(Request(experiment=experiment.name, problem=locator.wish))
        finder.asks = {task: ask for task, ask in finder.asks.items() if task not in asks}
        return
    finder.notes += [*locator.notes, *adviser.notes]
    for task, step in adviser.steps.items():
        if isinstance(step, Try):
            finder.asks.pop(task, None)
            own = state.tasks[task]
            finder.plan.drop_rule(task)
            finder.moved.append(finder.plan.place([own], step.candidate, max(own.seeds, adviser.trials[task])))
            finder.plan.given.add(task)
        elif task in locator.rules:
            finder.asks.pop(task, None)
            # The same number in other words would pass for an answer to the reviewer's objection.
            old, new = (value_and_hits(runs[task], each) for each in (experiment.rules.get(task), locator.rules[task]))
            if not (old and new and old[1] == new[1]):
                finder.record_rule(task, locator.rules[task])
        elif step is not asks[task]:
            finder.plan.drop_rule(task)
            finder.asks[task] = step
        elif why_not and task in finder.asks:
            finder.asks[task] = step._replace(reason=f"{step.reason} A model adds: {why_not}")
    finder.requests += adviser.requests(finder.plan.homes)


def concluded(finder: ValueFinder, otherwise: str = "located") -> Planned:
    state = finder.state
    asked = blocks_for(state.tasks, finder.asks)
    blocks = (*finder.blocks, *(routing.unanswered(asked, finder.no_answer) if finder.no_answer else asked))
    found = sum(len(each.rules) for each in finder.plan.experiments.values())
    said = [f"Found where {count(found, 'value')} {'is' if found == 1 else 'are'} printed."] * bool(found)
    said += [f"The next command to try is `{each.shown}`." for each in finder.moved[:1]]
    results = {"next candidate": finder.moved, "code needed": finder.requests, "tasks proposed": finder.has_proposed}
    runs = (run for task in state.tasks.values() if (run := finder.run(task)))
    return finder.plan.outcome(
        next((result for result, cause in results.items() if cause), otherwise),
        blocks=blocks,
        retried=tuple(task for task in finder.retried if task in state.blocks),
        ambiguities=tuple(finder.notes),
        doubts=ChoiceCheck(finder.plan, finder.offered).doubts(runs),
        proposed=tuple(finder.proposed),
        requests=tuple(finder.requests),
        outage=finder.no_answer.outage if finder.no_answer else None,
        summary=" ".join([*said, *(block.reason for block in blocks[:1])]) or "No value was found in any output.",
    )
