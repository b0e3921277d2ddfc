"""Intake records the tasks, their published values and the licence before anything runs, and applies later changes."""

import re
from functools import cache

from bots.intake.tasks_by_model import PaperReader
from bots.model_tools import ModelTools, has_model, paper_of
from bots.repository.code import Code
from bots.repository.readmes import writers
from bots.resources import facts
from relay.bot import Turn
from relay.errors import BadInput
from relay.events import Outcome, TasksAmended, TasksFrozen
from relay.inputs.own_tasks import widens
from relay.inputs.papers.claims import Found, cells_in
from relay.inputs.papers.paper import Paper
from relay.inputs.tasks import parse_tasks
from relay.models.conversation import NoAnswer
from relay.records import UNNAMED, PrintedTable, Published, Task
from relay.text import count
from relay.trees import Tree


def take_turn(turn: Turn) -> Outcome:
    return amend(turn) if turn.handoff.step == "amend" and turn.state.tasks else freeze(turn)


def freeze(turn: Turn) -> TasksFrozen:
    request, plan, paper = turn.state.request, turn.state.plan, paper_of(turn)
    published: dict[str, Published] = {}
    tasks: tuple[Task, ...] = (UNNAMED,)
    result, lack, source = "frozen", None, turn.tree(request.source.tree)
    printed = printed_cells(turn, paper, Code(source)) if paper else []
    if request.tasks_file:
        # The client has applied its limit; this worker's own must not lose the run.
        tasks, published = parse_tasks(turn.blobs.get(request.tasks_file), request.tasks_name, limit=10**9)
    elif paper:
        tasks, published, lack = from_paper(turn, printed)
    elif plan and (plan.proposed or plan.result == "tasks proposed"):
        tasks, result = plan.proposed, "proposals adopted"
    # A tasks file or a model may have kept some of the paper's cells.
    same = (each for each in printed if each.task.id in published)
    cells = {each.task.id: each.cell for each in same if published[each.task.id].value == each.published.value}
    summary = "No tasks were given." if tasks == (UNNAMED,) else f"Recorded {count(len(tasks), 'task')} to check."
    if not tasks:
        summary = "No numbers were found to check."
    if source.files:
        dated = request.options.as_of or request.source.dated
        summary += f" The source has {count(len(source.files), 'file')}; its code dates from {dated}."
    given = request.options.tolerance
    if wider := [name for name, each in published.items() if request.authors_tasks and widens(each, given)]:
        published |= {name: published[name].model_copy(update={"tolerance": None}) for name in wider}
        ignored = ", ".join(wider[:10])
        summary += f" The source's tasks.toml cannot widen the tolerance, so its `tolerance` is ignored for {ignored}."
    if request.source.left_out:
        summary += f" Left out of the copy of the source: {', '.join(list(request.source.left_out)[:10])}."
    return TasksFrozen(
        tasks=tasks,
        published={
            name: each.model_copy(update={"tolerance": each.tolerance or given}) for name, each in published.items()
        },
        licence=licence(source),
        whole=bool(paper or not request.tasks_file) and not request.attempt,
        cells=cells,
        tables={
            cell.table: PrintedTable(**paper.tables[cell.table].model_dump(include=set(PrintedTable.model_fields)))
            for cell in {cell.table: cell for cell in cells.values()}.values()
            if paper
        }
        | (dict(enumerate(paper.unread, len(paper.tables))) if paper else {}),
        summary=f"{summary} {lack or ''}".strip(),
        outage=lack.outage if lack else None,
        result=result if source.files else "no source",
    )


def printed_cells(turn: Turn, paper: Paper, code: Code) -> list[Found]:
    try:
        return cells_in(paper, turn.state.request.options.method, 10**9, cache(lambda file: bool(writers(code, file))))
    except BadInput:  # the client lets this pass only if the tasks come from a model or a file
        return []


def from_paper(turn: Turn, printed: list[Found]) -> tuple[tuple[Task, ...], dict[str, Published], NoAnswer | None]:
    found = {each.task.id: (each.task, each.published) for each in printed}
    lack = None
    try:
        found = PaperReader(ModelTools(turn, blind=False), found).read() if has_model(turn) else found
    except NoAnswer as error:
        lack = error
    return tuple(task for task, _ in found.values()), {name: value for name, (_, value) in found.items()}, lack


def amend(turn: Turn) -> TasksAmended:
    state, tasks = turn.state, dict[str, Task]()
    for change in state.adopting:
        for name, fields in change.fields.items():
            # A new way to read a value stands alone; an old pattern beside a new key would mean nothing.
            reset = dict.fromkeys(("pattern", "occurrence", "file", "key")) if {"pattern", "key"} & set(fields) else {}
            tasks[name] = Task.model_validate(tasks.get(name, state.tasks[name]).model_dump() | reset | fields)
    return TasksAmended(
        tasks=tuple(tasks.values()),
        retried=tuple(task for change in state.adopting for task in change.retried),
        summary=" ".join(f"From {change.author}: {change.reason}" for change in state.adopting),
        result="amended",
    )


def licence(source: Tree) -> str | None:
    """The licence's short name and its file. The name is a guess from key phrases; the file is what binds."""
    for path in source.files:
        if re.fullmatch(r"(?i)(code/)?((un)?licen[cs]e|copying)[^/]*", path):
            text = " ".join(source.text(path).lower().split())[:3000]
            known = (name for name, sign in facts(__name__, "licences").items() if re.search(sign, text))
            return f"{next(known, 'not recognised')} ({path})"
    return None
