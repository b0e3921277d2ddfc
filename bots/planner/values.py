"""Fixes where each task's value is read, from the labels in the discovery run's output."""

import posixpath
import re

from bots.common import routing
from bots.common.code import Code
from bots.common.desk import Desk, has_model
from bots.common.executing import outputs_of
from bots.common.options import options_of
from bots.planner.choices import Undecided
from bots.planner.datasets import FIXED, opened
from bots.planner.launchers import planned
from bots.planner.pointing import Pointer
from bots.planner.rules import Outputs
from relay.bot import Turn
from relay.events import Handoff, Planned
from relay.models.conversation import NoAnswer
from relay.records import UNNAMED, Ambiguity, Block, Experiment, Request, Rule, Task
from relay.text import count
from relay.text.words import words

MAX_REQUESTS = 2
NOTHING_KNOWN = "The command ran, but reported no metric that is known by name.", "Say what to measure in a tasks file."


class Reader:
    def __init__(self, turn: Turn) -> None:
        self.turn, self.desk = turn, Desk(turn)
        self.blocks: list[Block] = []
        self.notes: list[Ambiguity] = []
        self.proposed: list[Task] = []
        self.requests: list[Request] = []
        self.outage: str | None = None

    def read(self, experiment: Experiment) -> Experiment:
        state = self.turn.state
        tasks = [state.tasks[task] for task in state.unblocked(experiment) if task not in experiment.rules]
        if not tasks:
            return experiment
        outputs, rules, ids = (
            discovered(self.turn, experiment, self.desk.code),
            dict(experiment.rules),
            experiment.tasks,
        )
        if tasks != [UNNAMED]:
            rules |= self.rules_for(experiment, outputs, tasks)
        elif found := outputs.propose():
            self.proposed, rules = [task for task, _ in found], {task.id: rule for task, rule in found}
            ids = tuple(rules)
        else:
            self.blocks += routing.blocks(ids, *NOTHING_KNOWN)
        cleared = {name for rule in rules.values() for name in outputs.cleared_for(rule)} | set(experiment.cleared)
        return experiment.model_copy(update={"tasks": ids, "rules": rules, "cleared": tuple(sorted(cleared))})

    def rules_for(self, experiment: Experiment, outputs: Outputs, tasks: list[Task]) -> dict[str, Rule]:
        state, rules, open = self.turn.state, {}, {}
        for task in tasks:
            try:
                rules[task.id], points = outputs.choose(task)
                self.notes += points
            except Undecided as error:
                open[task.id] = error
        lack = None
        if open and has_model(self.turn):
            pointer = Pointer(self.desk, experiment, outputs, open)
            written = sum(each.experiment == experiment.name and each.rule == "request" for each in state.repairs)
            try:
                pointer.point(may_ask=written < MAX_REQUESTS and has_model(self.turn, "repairer"))
            except NoAnswer as error:
                lack, self.outage = error, error.outage
            if pointer.wish:
                self.requests.append(Request(experiment=experiment.name, problem=pointer.wish))
                return {}  # the output will change
            rules |= pointer.rules
            self.notes += pointer.notes
        blocks = [error.block(state.tasks[task], "pattern") for task, error in open.items() if task not in rules]
        self.blocks += routing.unanswered(blocks, lack) if lack else blocks
        return rules


def read(turn: Turn) -> Planned:
    reader = Reader(turn)
    experiments = [reader.read(each) for each in turn.state.experiments.values()]
    following = (Handoff(to="reviewer", step="release", note="Check the plan before it is scored."),)
    if reader.proposed:
        following = (Handoff(to="intake", step="freeze", note="Adopt what the program measures as tasks."),)
    fixed = f"Fixed where to read {count(sum(len(each.rules) for each in experiments), 'value')}."
    return planned(
        turn,
        experiments,
        blocks=tuple(reader.blocks),
        ambiguities=tuple(reader.notes),
        proposed=tuple(reader.proposed),
        requests=tuple(reader.requests),
        outage=reader.outage,
        summary=" ".join([fixed, *(block.reason for block in reader.blocks[:1])]),
        handoffs=routing.smoke("Have the missing code written.") if reader.requests else following,
    )


def discovered(turn: Turn, experiment: Experiment, code: Code) -> Outputs:
    argv, scripts = tuple(experiment.command.split()), [script for script in experiment.scripts if script in code.tree]
    options = [option for script in scripts for option in options_of(code, script) if option.value_in(argv) is None]
    defaults = (option.default for option in options if option.choices or option.is_dataset)
    text = "\n".join(map(code.text, scripts))
    fixed = (name for _, name in FIXED.findall(text))
    settings = words(experiment.command, experiment.workdir, turn.state.request.source.name, *defaults, *fixed)
    # A dataset may also be named by a file that is read, or by a part of a name such as TinyMNISTDemo.py.
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", experiment.command)
    datasets = words(*(turn.state.tasks[task].dataset for task in experiment.tasks))
    settings |= datasets & words(*parts, *map(posixpath.basename, opened(code, scripts)))
    written = outputs_of(turn, turn.state.discovered[experiment.name]).get("trial0", {})
    return Outputs(written, settings, words(*re.findall(r"(?m)^\s*print\b(.*)", text)))
