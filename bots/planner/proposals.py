"""Tasks for a run that was given none: one for each metric that the main command reports."""

from bots.planner.fields import TriedCommand
from bots.planner.match import match_in
from bots.planner.task_fields import SPREADS, Wanted
from bots.planner.terms import COUNTERS, FILLER, OTHERS, SPLITS, is_number
from relay.records import Rule, Task

MOST = 20


def proposals(run: TriedCommand) -> list[tuple[Task, Rule]]:
    tasks: dict[str, Task] = {}
    for each in run.catalogue.readings:
        if each.metrics - {"time", "df", "observation"} and not (OTHERS | SPREADS) & set(each.label):
            words = (word for word in each.label if word not in FILLER | SPLITS | COUNTERS and not is_number(word))
            metric = " ".join(dict.fromkeys([*filter(None, [each.split]), *words]))
            name = "-".join(metric.replace("@", "at").replace("#", "").split())[:60]
            if name.isascii() and name not in tasks and len(tasks) < MOST:
                tasks[name] = Task(id=name, metric=metric)
    found = ((task, match_in(run.for_task(Wanted.of(task)))) for task in tasks.values())
    return [(task, match.rule) for task, match in found if match.rule]
