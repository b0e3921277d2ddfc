"""Groups the tasks into experiments, and keeps their launchers as the repairer and people ask."""

import posixpath
import re
from typing import Any

from bots.common import routing
from bots.common.code import Code
from bots.common.desk import Desk, has_model
from bots.common.preamble import preamble
from bots.planner.advice import Adviser
from bots.planner.choices import Choice, Undecided
from bots.planner.commands import Chooser
from bots.planner.launchers import planned
from bots.planner.rules import rule_for
from bots.planner.seeds import seeded
from relay.bot import Turn
from relay.events import Handoff, Planned
from relay.models.conversation import NoAnswer
from relay.records import Experiment, Request, Setting, Task
from relay.state import State
from relay.text import count


def plan(turn: Turn) -> Planned:
    """Plans the tasks that have no experiment. Those with the same command share one."""
    state, desk = turn.state, Desk(turn)
    experiments = kept(state, desk.code)
    placed = {task for each in experiments.values() for task in each.tasks}
    tasks = [task for task in state.tasks.values() if task.id not in placed and task.id not in state.blocks]
    chooser = Chooser(desk.code)
    adviser, lack = Adviser(desk, tasks, {task.id: by_rules(chooser, task) for task in tasks}), None
    undecided = any(isinstance(choice, Undecided) for choice in adviser.choices.values())
    if has_model(turn) and tasks and (undecided or desk.paper):
        by_model = Adviser(desk, tasks, adviser.choices)
        try:
            by_model.advise()
            adviser = by_model
        except NoAnswer as error:
            lack = error
    groups: dict[tuple[str, str, int], tuple[Choice, list[Task]]] = {}
    blocks, notes = [], adviser.notes
    for task in tasks:
        if isinstance(choice := adviser.choices[task.id], Undecided):
            blocks.append(choice.block(task, "command"))
        else:
            trials = task.seeds if task.seeds > 1 else choice.trials or 1
            groups.setdefault((choice.command, choice.workdir, trials), (choice, []))[1].append(task)
            notes += choice.notes
    for (*_, trials), (choice, members) in groups.items():
        new = experiment(desk.code, choice, members, trials, set(experiments))
        experiments[new.name] = new
    commands = "; ".join(f"`{each.command}`" for each in list(experiments.values())[:3]).replace("\n", " && ")
    summary = f"Planned {count(len(experiments), 'experiment')}: {commands}" if experiments else "Planned nothing."
    return planned(
        turn,
        experiments.values(),
        blocks=routing.unanswered(blocks, lack) if lack else tuple(blocks),
        ambiguities=tuple(notes),
        requests=tuple(
            Request(experiment=each.name, problem=wish)
            for ids, wishes in adviser.wishes.items()
            for each in [each for each in experiments.values() if set(ids) & set(each.tasks)][:1]
            for wish in wishes
        ),
        summary=" ".join([summary, *(block.reason for block in blocks[:1]), str(lack or "")]).strip(),
        outage=lack.outage if lack else None,
        handoffs=(Handoff(to="reviewer", step="plan", note="Check the plan."),),
    )


def by_rules(chooser: Chooser, task: Task) -> Choice | Undecided:
    try:
        return chooser.choose(task)
    except Undecided as error:
        return error


def kept(state: State, code: Code) -> dict[str, Experiment]:
    """The experiments so far, with what people have handed back."""
    experiments = {}
    for name, old in state.experiments.items():
        moved = {task for change in state.adopting for task, fields in change.fields.items() if "command" in fields}
        update: dict[str, Any] = {"tasks": tuple(task for task in old.tasks if task not in moved)}
        rules = {task: rule for task, rule in old.rules.items() if task not in state.amended}
        for change in state.adopting:
            rules |= {task: rule for task, rule in change.rules.items() if task in update["tasks"]}
            if name in change.commands:
                own = set(preamble(old))
                command = "\n".join(line for line in change.commands[name].split("\n") if line.strip() not in own)
                update |= {
                    "command": command,
                    "found_in": f"{change.author}'s edit",
                    "scripts": tuple(code.started_by(command, old.workdir)),
                    "seeded": "SEED" in command,
                }
        if update["tasks"]:
            experiments[name] = old.model_copy(update=update | {"rules": rules})
    return experiments


def experiment(code: Code, choice: Choice, tasks: list[Task], trials: int, taken: set[str]) -> Experiment:
    scripts = [*code.started_by(choice.command, choice.workdir), *filter(None, [choice.new_script])]
    named = len(tasks) == 1 and not re.fullmatch(r"task\d+", tasks[0].id)
    stem = posixpath.splitext(posixpath.basename(scripts[-1]))[0] if scripts and not named else tasks[0].id
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:60].lower() or "experiment"
    names = (f"{stem}_{number + 1}" if number else stem for number in range(len(taken) + 1))
    command, is_seeded = seeded(choice.command, choice.workdir, code)
    # renv would try to download its own library over the locked one.
    renv = any("renv/activate" in code.text(path) for path in code.named.get(".Rprofile", []))
    return Experiment(
        name=next(name for name in names if name not in taken),
        command=command,
        found_in=choice.found_in,
        scripts=tuple(scripts),
        workdir=choice.workdir,
        seeded=is_seeded,
        trials=trials,
        tasks=tuple(task.id for task in tasks),
        rules={
            task.id: rule_for(task, pattern=task.pattern, occurrence=task.occurrence or -1)
            for task in tasks
            if task.pattern and not task.file
        },
        settings=(Setting(kind="variable", name="R_PROFILE_USER", value="/dev/null"),) if renv else (),
    )


def adjust(turn: Turn) -> Planned:
    """Put the settings that the repairer asked for into the launcher."""
    repair, experiments = turn.state.repairs[-1], turn.state.experiments
    old = experiments[repair.experiment]
    change: dict[str, Any] = {"settings": old.settings + repair.settings}
    for setting in repair.settings:
        if setting.kind == "workdir":
            command = old.command
            for script in old.scripts:
                was, now = (posixpath.relpath(script, folder) for folder in (old.workdir, setting.name))
                command = re.sub(rf"(?<!\S)(\./)?{re.escape(was)}(?!\S)", now.replace("\\", r"\\"), command)
            change |= {"workdir": setting.name, "command": command}
    experiments[old.name] = old.model_copy(update=change)
    return planned(
        turn,
        list(experiments.values()),
        summary=f"Adjusted the launcher of {old.name}.",
        handoffs=routing.smoke("Try it again."),
    )
