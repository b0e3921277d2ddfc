"""The first checkpoint: once before the build, and again when the rules are fixed, which releases the scored runs."""

import subprocess

from bots.reviewer.checklist import RUNS, Checklist
from relay.bot import Turn
from relay.events import Handoff, Reviewed
from relay.records import Task
from relay.text import count, duration, one_line

COVERED, PARSES, OWN_VALUE, HAS_RULE = (
    "every task has an experiment or a reason",
    "every launcher is valid shell",
    "no two different tasks read one value",
    "every rule is fixed before scoring",
)


def review_plan(turn: Turn) -> Reviewed:
    state = turn.state
    found = Checklist("plan", COVERED, PARSES, *((OWN_VALUE, HAS_RULE) if state.environment else ()))
    planned = {task for each in state.experiments.values() for task in each.tasks}
    for name in sorted(state.tasks.keys() - planned - state.blocks.keys()):
        found.fail(COVERED, f"The plan leaves out {name}.", [name], "Give the task a `command`.")
    launchers = turn.tree(state.plan.tree if state.plan else None)
    for experiment in state.live:
        # With -n, bash only parses.
        parsed = subprocess.run(
            ["bash", "-n"], input=launchers.read(f"experiments/run_{experiment.name}.sh"), capture_output=True
        )
        if parsed.returncode:
            cause = one_line(parsed.stderr.decode(errors="replace"))
            found.fail(
                PARSES, f"The command is not valid shell ({cause}).", experiment.tasks, "Correct the task's `command`."
            )
        readers: dict[str, Task] = {}
        for task in (state.tasks[name] for name in state.unblocked(experiment) if state.environment):
            if task.id not in experiment.rules:
                found.fail(HAS_RULE, f"Nothing says where {task.id} is read.", [task.id], "Give the task a `pattern`.")
                continue
            other = readers.setdefault(experiment.rules[task.id].model_dump_json(exclude={"unit", "printed_as"}), task)
            if subject(other) != subject(task) and not all(each.pattern or each.key for each in (task, other)):
                detail = f"{other.id} and {task.id} ask for different things, but would read the same value."
                found.fail(OWN_VALUE, detail, [other.id, task.id], "Give each its own `command` or `pattern`.")

    live = [each for each in state.live if not all(map(found.stops, state.unblocked(each)))]
    if not state.environment:
        return found.outcome(
            [Handoff(to="builder", step="build", note="Build the environment of the code's date."), RUNS]
            if live
            else [RUNS]
        )
    repeats, done = state.request.options.repeats, state.scored()
    batons = [
        Handoff(
            to="runner",
            step="score",
            experiment=each.name,
            repetition=index,
            note=f"Score {each.name}, repetition {index}.",
        )
        for each in live
        for index in sorted(set(range(repeats)) - {run.repetition for run in done[each.name]})
    ]
    tries = {
        run.experiment: run for run in state.executions if not run.failure and run.purpose in ("smoke", "discovery")
    }
    owed = [
        (tries[name], state.experiments[name].trials) for baton in batons if (name := baton.experiment or "") in tries
    ]
    about = "about" if all(run.ending == "exited" for run, _ in owed) else "more than"
    seconds = sum(run.seconds * trials for run, trials in owed)
    estimate = f"{count(len(batons), 'scored run')} will take {about} {duration(seconds)}."
    return found.outcome(batons, estimate if batons else "")


def subject(task: Task) -> tuple[str, str]:
    return task.metric.lower(), (task.dataset or "").lower()
