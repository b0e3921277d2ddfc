"""Reviews the plan: before the environment is built, and again just before the scored executions."""

import subprocess

from bots.model_tools.masks import mask_output
from bots.reviewer.checklist import BY_MODEL, Checklist
from bots.reviewer.review_by_model import NOT_THE_PLACE, ModelReview, output_excerpt, unresolved
from bots.reviewer.substitutes import doubts_about_substitutes
from relay.bot import Turn
from relay.events import Reviewed
from relay.records import Task
from relay.text import one_line
from relay.workflow import MAX_OBJECTIONS, owed

COVERED, PARSES, OWN_VALUE, LOCATED = (
    "no task is left out",
    "every launcher is valid shell",
    "no two different tasks read the same value",
    "it says where each value is read",
)


def review_plan(turn: Turn) -> Reviewed:
    state, found = turn.state, Checklist("plan")
    planned = {task for each in state.experiments.values() for task in each.tasks}
    if state.tasks.keys() - state.blocks.keys() - state.cells.keys():
        found.checking(COVERED)
    for name in sorted(state.tasks.keys() - planned - state.blocks.keys() - state.cells.keys()):
        found.fail(COVERED, f"The plan leaves out {name}.", [name], "Give the task a `command`.")
    launchers = turn.tree(state.plan.tree if state.plan else None)
    for experiment in state.live:
        found.checking(PARSES)
        script = launchers.read(experiment.launcher)
        parsed = subprocess.run(["bash", "-n"], input=script, capture_output=True)  # with -n, bash only parses
        if parsed.returncode:
            detail = f"The command is not valid shell ({one_line(parsed.stderr.decode(errors='replace'))})."
            found.fail(PARSES, detail, experiment.tasks, "Correct the task's `command`.")
    can_run = any(not found.stops(task) for each in state.live for task in state.unblocked(each))
    return found.outcome("plan checked" if can_run or state.programs else "nothing to run")


def review_release(turn: Turn) -> Reviewed:
    """The last look before the scored executions, once it is settled where each value is read."""
    state, found = turn.state, Checklist("plan")
    found.doubts = [*unresolved(state), *doubts_about_substitutes(turn)]
    for experiment in state.live:
        readers: dict[str, Task] = {}
        for task in (state.tasks[name] for name in state.unblocked(experiment)):
            found.checking(LOCATED)
            if task.id not in experiment.rules:
                detail = f"The plan does not say where in the output the value of {task.id} is."
                found.fail(LOCATED, detail, [task.id], "Give the task a `pattern`.")
                continue
            if readers:
                found.checking(OWN_VALUE)
            other = readers.setdefault(experiment.rules[task.id].model_dump_json(exclude=NOT_THE_PLACE), task)
            if asked_for(other) != asked_for(task) and not all(each.pattern or each.key for each in (task, other)):
                detail = f"{other.id} and {task.id} ask for different things, but would read the same value."
                found.fail(OWN_VALUE, detail, [other.id, task.id], "Give each its own `command` or `pattern`.")
    tries = {
        run.experiment: run for run in state.executions if not run.failure and run.purpose in ("smoke", "discovery")
    }
    objections = sum(not each.passed for review in state.reviews for each in review.findings if each.check == BY_MODEL)
    if owed(state, tuple(found.blocks)) and objections < MAX_OBJECTIONS:
        outputs = {name: output_excerpt(turn, run, masked=True) for name, run in tries.items()}
        # A conflict quotes the line, and a pattern may have kept one of its numbers.
        rules = {
            task: rule.model_dump_json(exclude_defaults=True)
            for each in state.live
            for task, rule in each.rules.items()
        }
        places = {task: mask_output(text.replace(r"\\.", ".").replace(r"\\b", " ")) for task, text in rules.items()}
        (review := ModelReview(turn, found)).ask(outputs=outputs, places=places)
        if review.questioned and not found.requests:
            told = " ".join(each.detail for each in found.failed[1:] if each.check == BY_MODEL)
            return found.outcome("plan questioned", told, review.questioned)
    return found.outcome("sent back" if found.requests else "released")


def asked_for(task: Task) -> tuple[str, str]:
    return task.metric.lower(), (task.dataset or "").lower()
