"""Intake freezes the tasks and their published values before anything runs, and records the licence."""

import re

from bots.common.files import facts
from relay.bot import Turn
from relay.events import Handoff, TasksFrozen
from relay.inputs.tasks import parse_tasks
from relay.records import UNNAMED, Published, Task
from relay.text import count
from relay.trees import Tree


def take_turn(turn: Turn) -> TasksFrozen:
    request, plan = turn.state.request, turn.state.plan
    published: dict[str, Published] = {}
    tasks: tuple[Task, ...] = (UNNAMED,)
    following = Handoff(to="planner", step="plan", note="Find each task's command.")
    if request.tasks_file:
        # The client has applied its limit; this worker's own must not lose the run.
        tasks, published = parse_tasks(turn.blobs.get(request.tasks_file), request.tasks_name, limit=10**9)
    elif plan and plan.proposed:
        tasks, following = (
            plan.proposed,
            Handoff(to="reviewer", step="plan", note="Check the plan before it is scored."),
        )
    source = turn.tree(request.source.tree)
    frozen = "No tasks were given." if tasks == (UNNAMED,) else f"Froze {count(len(tasks), 'task')}."
    left_out = f" Left out: {', '.join(list(request.source.left_out)[:10])}." if request.source.left_out else ""
    return TasksFrozen(
        tasks=tasks,
        published=published,
        licence=licence(source),
        summary=f"{frozen} The source has {count(len(source.files), 'file')}; its code dates from "
        f"{request.options.as_of or request.source.dated}.{left_out}",
        handoffs=(following,),
    )


def licence(source: Tree) -> str | None:
    """The licence's short name and its file. The name is a guess from key phrases; the file is what binds."""
    for path in source.files:
        if re.fullmatch(r"(?i)(code/)?((un)?licen[cs]e|copying)[^/]*", path):
            text = " ".join(source.text(path).lower().split())[:3000]
            known = (name for name, sign in facts(__name__, "licences").items() if re.search(sign, text))
            return f"{next(known, 'not recognised')} ({path})"
    return None
