"""The first checkpoint: once before the build, and again when the rules are fixed, which releases the scored runs."""

import subprocess

from bots.model_tools.masks import mask_output
from bots.reviewer.checklist import Checklist
from bots.reviewer.review_by_model import NO_PLACE, OPINION, Opinion, ending, unresolved
from bots.reviewer.substitutes import supplies
from relay.bot import Turn
from relay.events import Reviewed
from relay.records import Experiment, Task
from relay.state import State
from relay.text import one_line
from relay.workflow import MAX_OBJECTIONS, owed

COVERED, PARSES, OWN_VALUE, HAS_RULE = (
    "every task has an experiment or a reason",
    "every launcher is valid shell",
    "no two different tasks read one value",
    "every rule is fixed before scoring",
)


def review_plan(turn: Turn) -> Reviewed:
    state, found = turn.state, Checklist("plan", COVERED, PARSES)
    planned = {task for each in state.experiments.values() for task in each.tasks}
    for name in sorted(state.tasks.keys() - planned - state.blocks.keys() - state.cells.keys()):
        found.fail(COVERED, f"The plan leaves out {name}.", [name], "Give the task a `command`.")
    launchers = turn.tree(state.plan.tree if state.plan else None)
    for experiment in state.live:
        script = launchers.read(experiment.launcher)
        parsed = subprocess.run(["bash", "-n"], input=script, capture_output=True)  # with -n, bash only parses
        if parsed.returncode:
            detail = f"The command is not valid shell ({one_line(parsed.stderr.decode(errors='replace'))})."
            found.fail(PARSES, detail, experiment.tasks, "Correct the task's `command`.")
    return found.outcome("plan checked" if still_live(state, found) or state.programs else "nothing to run")


def review_release(turn: Turn) -> Reviewed:
    state, found = turn.state, Checklist("plan", OWN_VALUE, HAS_RULE)
    found.doubts = [*unresolved(state), *supplies(turn)]
    for experiment in state.live:
        readers: dict[str, Task] = {}
        for task in (state.tasks[name] for name in state.unblocked(experiment)):
            if task.id not in experiment.rules:
                found.fail(HAS_RULE, f"Nothing says where {task.id} is read.", [task.id], "Give the task a `pattern`.")
                continue
            other = readers.setdefault(experiment.rules[task.id].model_dump_json(exclude=NO_PLACE), task)
            if subject(other) != subject(task) and not all(each.pattern or each.key for each in (task, other)):
                detail = f"{other.id} and {task.id} ask for different things, but would read the same value."
                found.fail(OWN_VALUE, detail, [other.id, task.id], "Give each its own `command` or `pattern`.")
    tries = {
        run.experiment: run for run in state.executions if not run.failure and run.purpose in ("smoke", "discovery")
    }
    objections = sum(not each.passed for review in state.reviews for each in review.findings if each.check == OPINION)
    if owed(state, tuple(found.blocks)) and objections < MAX_OBJECTIONS:
        outputs = {name: ending(turn, run, masked=True) for name, run in tries.items()}
        # A conflict quotes the line, and a pattern may have kept one of its numbers.
        rules = {
            task: rule.model_dump_json(exclude_defaults=True)
            for each in state.live
            for task, rule in each.rules.items()
        }
        places = {task: mask_output(text.replace(r"\\.", ".").replace(r"\\b", " ")) for task, text in rules.items()}
        (opinion := Opinion(turn, found)).ask(outputs=outputs, places=places)
        if opinion.questioned and not found.requests:
            told = " ".join(each.detail for each in found.failed[1:] if each.check == OPINION)
            return found.outcome("plan questioned", told, opinion.questioned)
    if found.requests:
        return found.outcome("sent back")
    return found.outcome("released")


def still_live(state: State, found: Checklist) -> list[Experiment]:
    return [each for each in state.live if not all(map(found.stops, state.unblocked(each)))]


def subject(task: Task) -> tuple[str, str]:
    return task.metric.lower(), (task.dataset or "").lower()
