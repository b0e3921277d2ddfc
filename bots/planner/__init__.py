"""The planner owns the launchers: each task's command and seeds, and the rule by which its value is read."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from bots.common import routing
from bots.common.code import Code
from bots.common.executing import recorded_outputs
from bots.planner.choices import Choice, Undecided
from bots.planner.commands import Chooser
from bots.planner.launchers import launchers
from bots.planner.rules import Outputs, rule_for
from bots.planner.seeds import seeded
from relay.bot import Turn
from relay.events import Handoff, Planned
from relay.records import UNNAMED, Ambiguity, Block, Experiment, Setting, Task
from relay.text import count
from relay.words import words

REVIEW = (Handoff(to="reviewer", step="plan", note="Check the plan."),)


def take_turn(turn: Turn) -> Planned:
    return {"plan": plan, "adjust": adjust, "read": read}[turn.handoff.step](turn)


def planned(turn: Turn, experiments: Sequence[Experiment], **rest: Any) -> Planned:
    return Planned(experiments=tuple(experiments), tree=launchers(turn.tree(), experiments).save(), **rest)


def plan(turn: Turn) -> Planned:
    """Tasks with the same command share an experiment."""
    chooser = Chooser(Code(turn.tree(turn.state.code)))
    groups: dict[tuple[str, str, int], tuple[Choice, list[Task]]] = {}
    blocks: list[Block] = []
    notes: list[Ambiguity] = []
    for task in turn.state.tasks.values():
        try:
            choice = chooser.choose(task)
        except Undecided as error:
            blocks += routing.blocks([task.id], *error.args)
            continue
        groups.setdefault((choice.command, choice.workdir, task.seeds), (choice, []))[1].append(task)
        notes += choice.notes
    experiments: dict[str, Experiment] = {}
    for choice, tasks in groups.values():
        scripts = chooser.code.started_by(choice.command, choice.workdir)
        named = len(tasks) == 1 and not re.fullmatch(r"task\d+", tasks[0].id)
        stem = posixpath.splitext(posixpath.basename(scripts[-1]))[0] if scripts and not named else tasks[0].id
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:60].lower() or "experiment"
        name = next(
            each
            for number in range(len(groups) + 1)
            if (each := f"{stem}_{number + 1}" if number else stem) not in experiments
        )
        command, is_seeded = seeded(choice.command, choice.workdir, chooser.code)
        # renv would try to download its own library over the locked one.
        renv = any("renv/activate" in chooser.code.text(path) for path in chooser.code.named.get(".Rprofile", []))
        experiments[name] = Experiment(
            name=name,
            command=command,
            found_in=choice.found_in,
            scripts=tuple(scripts),
            workdir=choice.workdir,
            seeded=is_seeded,
            trials=tasks[0].seeds,
            tasks=tuple(task.id for task in tasks),
            rules={
                task.id: rule_for(task, pattern=task.pattern, occurrence=task.occurrence or -1)
                for task in tasks
                if task.pattern and not task.file
            },
            settings=(Setting(kind="variable", name="R_PROFILE_USER", value="/dev/null"),) if renv else (),
        )
    commands = "; ".join(f"`{each.command}`" for each in list(experiments.values())[:3]).replace("\n", " && ")
    summary = f"Planned {count(len(experiments), 'experiment')}: {commands}" if experiments else blocks[0].reason
    return planned(
        turn,
        list(experiments.values()),
        blocks=tuple(blocks),
        ambiguities=tuple(notes),
        summary=summary,
        handoffs=REVIEW,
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


def read(turn: Turn) -> Planned:
    """Fix each remaining rule from the labels in the discovery run's output."""
    state, chooser = turn.state, Chooser(Code(turn.tree(turn.state.code)))
    experiments = state.experiments
    blocks: list[Block] = []
    notes: list[Ambiguity] = []
    proposed: list[Task] = []
    for experiment in state.live:
        tasks = [state.tasks[task] for task in state.unblocked(experiment) if task not in experiment.rules]
        if not tasks:
            continue
        outputs, rules, ids = discovered(turn, experiment, chooser), dict(experiment.rules), experiment.tasks
        if tasks == [UNNAMED] and (found := outputs.propose()):
            proposed, tasks, rules = [task for task, _ in found], [], {task.id: rule for task, rule in found}
            ids = tuple(rules)
        for task in tasks:
            try:
                if task == UNNAMED:
                    raise Undecided(
                        "The command ran, but reported no metric that is known by name.",
                        "Say what to measure in a tasks file.",
                    )
                rules[task.id], open_points = outputs.choose(task)
                notes += open_points
            except Undecided as error:
                blocks += routing.blocks([task.id], *error.args)
        cleared = sorted(
            {name for rule in rules.values() for name in outputs.cleared_for(rule)} | set(experiment.cleared)
        )
        experiments[experiment.name] = experiment.model_copy(
            update={"tasks": ids, "rules": rules, "cleared": tuple(cleared)}
        )
    fixed = sum(len(each.rules) for each in experiments.values())
    return planned(
        turn,
        list(experiments.values()),
        blocks=tuple(blocks),
        ambiguities=tuple(notes),
        proposed=tuple(proposed),
        summary=f"Fixed where to read {count(fixed, 'value')}." + (f" {blocks[0].reason}" if blocks else ""),
        handoffs=(Handoff(to="intake", step="freeze", note="Adopt what the program measures as tasks."),)
        if proposed
        else REVIEW,
    )


def discovered(turn: Turn, experiment: Experiment, chooser: Chooser) -> Outputs:
    runs = reversed(turn.state.executions)
    run = next(
        run for run in runs if (run.experiment, run.purpose, run.failure) == (experiment.name, "discovery", None)
    )
    argv = tuple(experiment.command.split())
    options = [
        option for script in experiment.scripts for option in chooser.options(script) if option.value_in(argv) is None
    ]
    defaults = (option.default for option in options if option.choices or option.is_dataset)
    texts = [chooser.code.text(script) for script in experiment.scripts]
    fixed = (name for text in texts for name in re.findall(r"""(?mi)^\s*dataset\w*\s*=\s*["']([\w-]+)["']""", text))
    printed = (call for text in texts for call in re.findall(r"(?m)^\s*print\b(.*)", text))
    settings = words(experiment.command, experiment.workdir, turn.state.request.source.name, *defaults, *fixed)
    return Outputs(recorded_outputs(turn, run).get("trial0", {}), settings, words(*printed))
