"""Gives each task its first command, and keeps the launchers as the repairer and people ask."""

import posixpath
import re
from typing import Any

from bots import routing
from bots.execution.preamble import preamble
from bots.model_tools import ModelTools, has_model, paper_of
from bots.planner.candidates import Candidate, Candidates
from bots.planner.decision import Ask, start
from bots.planner.plan import Plan
from bots.planner.plan_by_model import CommandAdviser
from bots.planner.programs import add_programs
from bots.planner.questions import blocks_for
from bots.planner.seeds import own_seeds
from bots.planner.survey import Survey
from bots.planner.tables import is_cell
from bots.planner.task_fields import Wanted
from relay.bot import Turn
from relay.events import Planned
from relay.models.conversation import NoAnswer
from relay.records import Experiment, Task
from relay.text import count


def plan(turn: Turn) -> Planned:
    """Plans the tasks that have no experiment."""
    state, model_tools = turn.state, ModelTools(turn)
    draft, offered = Plan(turn, model_tools.code), Candidates(Survey(model_tools.code), state.request.source.name)
    adopt_changes(draft)
    tasks = [task for task in state.tasks.values() if task.id not in draft.homes and task.id not in state.blocks]
    if state.whole and not state.plan:
        add_programs(draft, offered, paper_of(turn))
    # The cells of a table wait to be found in what the programs write, unless a model is to advise on them.
    waiting = {task.id for task in tasks if is_cell(state, task) and draft.has_programs}
    tasks = [task for task in tasks if task.id not in waiting or has_model(turn)]
    steps = {task.id: start(offered, Wanted.of(task)) for task in tasks}
    adviser, no_answer = CommandAdviser(model_tools, offered, steps), None
    if has_model(turn) and tasks and (model_tools.paper or any(isinstance(step, Ask) for step in steps.values())):
        try:
            by_model = CommandAdviser(model_tools, offered, steps)
            by_model.advise()
            adviser = by_model
        except NoAnswer as error:
            no_answer = error
    groups: dict[tuple[str, int], tuple[Candidate, list[Task]]] = {}
    asks: dict[str, Ask] = {}
    for task in tasks:
        if isinstance(step := adviser.steps[task.id], Ask):
            asks |= {} if task.id in waiting else {task.id: step}
        else:
            trials = task.seeds if task.seeds > 1 else adviser.trials.get(task.id, 1)
            groups.setdefault((step.candidate.text, trials), (step.candidate, []))[1].append(task)
    for (_, trials), (candidate, members) in groups.items():
        draft.place(members, candidate, trials)
    draft.given |= adviser.trials.keys()
    blocks, live = (
        blocks_for(state.tasks, asks),
        [each for each in draft.experiments.values() if each.tasks or each.program],
    )
    commands = "; ".join(f"`{each.shown}`" for each in live[:3])
    summary = f"Planned {count(len(live), 'experiment')}: {commands}" if live else "No command could be chosen."
    return draft.outcome(
        "planned",
        blocks=routing.unanswered(blocks, no_answer) if no_answer else blocks,
        ambiguities=tuple(adviser.notes),
        doubts=(*state.doubts.get("planner", ()), *adviser.ignored_disagreements()),
        requests=tuple(adviser.requests(draft.homes)),
        summary=" ".join([summary, *(block.reason for block in blocks[:1]), str(no_answer or "")]).strip(),
        outage=no_answer.outage if no_answer else None,
    )


def adopt_changes(draft: Plan) -> None:
    """Takes in what people have answered or handed back. A new place for a value waits for the next output."""
    for change in draft.state.adopting:
        for task in (*change.fields, *change.rules):
            home, fields = draft.home(task), change.fields.get(task, {})
            if home and task in home.rules and set(fields) == {"printed_as"} and task not in change.rules:
                draft.update(home.name, rules=home.rules | {task: home.rules[task].model_copy(update=fields)})
            else:
                draft.drop_rule(task)
        for task in (task for task, fields in change.fields.items() if "command" in fields):
            draft.leave(task)
        draft.forget((*change.retried, *change.fields))
        for old in (draft.experiments[name] for name in change.commands if name in draft.experiments):
            command, workdir = edited(old, change.commands[old.name])
            draft.update(
                old.name,
                workdir=workdir,
                command=command,
                candidate="",
                found_in=f"{change.author}'s edit",
                scripts=tuple(draft.code.started_by(command, workdir)),
                seeded="SEED" in command,
                own_seeds=own_seeds(command),
            )
            draft.given |= set(old.tasks)
            for task in old.tasks:  # what the new command prints has yet to be held against the task
                draft.drop_rule(task)


def edited(old: Experiment, function: str) -> tuple[str, str]:
    """The command and folder of an edited launcher. Its last own line changes folder, and may have been moved."""
    settings = set(preamble(old.model_copy(update={"workdir": "."})))
    first, *rest = [line for line in function.strip("\n").split("\n") if line.strip() not in settings] or [""]
    if first.strip() in set(preamble(old)):
        return "\n".join(rest), old.workdir
    return "\n".join([first, *rest]), "."


def adjust(turn: Turn) -> Planned:
    """Put the settings that the repairer asked for into the launcher."""
    repair, draft = turn.state.repairs[-1], Plan(turn, ModelTools(turn).code)
    old = draft.experiments[repair.experiment]
    change: dict[str, Any] = {"settings": old.settings + repair.settings}
    for setting in repair.settings:
        if setting.kind == "workdir":
            command = old.command
            for script in old.scripts:
                was, now = (posixpath.relpath(script, folder) for folder in (old.workdir, setting.name))
                command = re.sub(rf"(?<!\S)(\./)?{re.escape(was)}(?!\S)", now.replace("\\", r"\\"), command)
            change |= {"workdir": setting.name, "command": command}
        elif setting.kind == "session":
            change["scripts"] = (setting.name, *old.scripts)
    draft.update(old.name, **change)
    return draft.outcome("adjusted", summary=f"Adjusted the launcher of {old.name}.")
