"""The plan as it changes in one turn: which task is with which experiment, and what each has tried before."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from bots.execution.executor import outputs_of
from bots.planner.candidates import Candidate
from bots.planner.launchers import launchers
from bots.planner.seeds import seeded
from bots.repository.code import Code
from bots.repository.paths import file_stem
from relay.artifact.shipped import collect
from relay.bot import Turn
from relay.events import Planned
from relay.records import Experiment, ScoredFor, Setting, Task


class Plan:
    def __init__(self, turn: Turn, code: Code) -> None:
        self.turn, self.state, self.code, old = turn, turn.state, code, turn.state.plan
        self.experiments = dict(turn.state.experiments)
        self.tried = {each.name: each for each in (old.tried if old else ())}
        self.given = set(old.given if old else ())
        self.skipped = old.skipped if old else ()
        self.read_from = dict(old.read_from if old else {})
        self.homes = {task: each.name for each in self.experiments.values() for task in each.tasks}

    @property
    def has_programs(self) -> bool:
        return any(each.program for each in self.experiments.values())

    @property
    def known(self) -> dict[str, Experiment]:
        """The present experiments, and those that tasks have left."""
        return self.tried | self.experiments

    def home(self, task: str) -> Experiment | None:
        """The experiment that a task is with."""
        return self.experiments.get(self.homes.get(task, ""))

    def history(self, task: str) -> list[Experiment]:
        """What was tried for a task, its present experiment last."""
        earlier = [each for each in self.tried.values() if task in each.tasks and each.name != self.homes.get(task)]
        return [*(self.experiments.get(each.name, each) for each in earlier), *filter(None, [self.home(task)])]

    def update(self, name: str, **fields: Any) -> None:
        self.experiments[name] = self.experiments[name].model_copy(update=fields)

    def drop_rule(self, task: str) -> None:
        if (home := self.home(task)) and task in home.rules:
            self.update(home.name, rules={other: rule for other, rule in home.rules.items() if other != task})

    def leave(self, task: str) -> None:
        self.drop_rule(task)
        if home := self.home(task):
            earlier = self.tried[home.name].tasks if home.name in self.tried else ()
            self.tried[home.name] = home.model_copy(update={"tasks": (*earlier, task), "rules": {}, "scored_for": None})
            self.update(self.homes.pop(task), tasks=tuple(other for other in home.tasks if other != task))

    def forget(self, tasks: Iterable[str]) -> None:
        """Lets these tasks try every candidate anew."""
        gone = set(tasks)
        for name, each in self.tried.items():
            self.tried[name] = each.model_copy(update={"tasks": tuple(task for task in each.tasks if task not in gone)})

    def join(self, task: str, experiment: Experiment) -> Experiment:
        if self.homes.get(task) != experiment.name:
            self.leave(task)
            there = self.experiments.setdefault(experiment.name, experiment.model_copy(update={"tasks": ()}))
            self.update(experiment.name, tasks=(*there.tasks, task))
            self.homes[task] = experiment.name
        return self.experiments[experiment.name]

    def place(self, tasks: list[Task], candidate: Candidate, trials: int) -> Experiment:
        """Moves tasks to the experiment for a command. Tasks with the same command share one."""
        same = (each for each in self.known.values() if (each.candidate, each.trials) == (candidate.text, trials))
        experiment = next(same, None) or self.new(candidate, tasks, trials)
        for task in tasks:
            experiment = self.join(task.id, experiment)
        return experiment

    def new(self, candidate: Candidate, tasks: list[Task], trials: int) -> Experiment:
        scripts = tuple(
            dict.fromkeys([*self.code.started_by(candidate.command, candidate.workdir), *candidate.scripts])
        )
        named = len(tasks) == 1 and not re.fullmatch(r"task\d+", tasks[0].id)
        stem = file_stem(scripts[-1]) if scripts and not named else ""
        stem = stem or (tasks[0].id if tasks else "program")
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:60].lower() or "experiment"
        taken = self.known
        names = (f"{stem}_{number + 1}" if number else stem for number in range(len(taken) + 1))
        seeding = seeded(
            candidate.command, candidate.workdir, self.code, [each for each in scripts if each in self.code.tree]
        )
        # renv would try to download its own library over the locked one.
        renv = any("renv/activate" in self.code.text(path) for path in self.code.named.get(".Rprofile", []))
        return Experiment(
            name=next(name for name in names if name not in taken),
            command=seeding.command,
            candidate=candidate.text,
            found_in=candidate.found_in,
            scripts=scripts,
            workdir=candidate.workdir,
            seeded=seeding.used,
            own_seeds=seeding.own,
            trials=trials,
            tasks=(),
            settings=(
                *candidate.settings,
                *[Setting(kind="variable", name="R_PROFILE_USER", value="/dev/null")] * renv,
            ),
        )

    def with_scores_kept(self, new: Experiment) -> Experiment:
        """Keeps the scored executions valid as tasks come and go, if their stored output has the new tasks' values."""
        state, old = self.state, self.state.experiments.get(new.name)
        if old is None or new == old:
            return new
        runs = state.scored(documented=True)[old.name]
        scored_for = old.scored_for or ScoredFor(tasks=old.tasks, rules=tuple(old.rules))
        kept, stored = (
            new.model_copy(update={"scored_for": scored_for}),
            cache(lambda at: outputs_of(self.turn, runs[at])),
        )
        readable = (
            task not in run.observations
            and task not in run.unread
            and all(collect.files_for(rule.file, trial) for trial in stored(at).values())
            for task, rule in new.rules.items()
            if task not in old.rules
            for at, run in enumerate(runs)
        )
        read = {task for run in runs for task in (*run.observations, *run.unread)}
        unmoved = all(new.rules.get(task) == old.rules.get(task) for task in read)
        if runs and unmoved and state.inputs(kept) == state.inputs(old) and all(readable):
            return kept
        # Without a value that was read late, it would look just as it did when it was scored.
        again = not unmoved and old.scored_for is not None
        return new.model_copy(update={"scored_for": None, "rescored": new.rescored + again})

    def outcome(self, result: str, **rest: Any) -> Planned:
        every = tuple(self.with_scores_kept(each) for each in self.experiments.values() if each.tasks or each.program)
        return Planned(
            result=result,
            experiments=every,
            tree=launchers(self.turn.tree(), every).save(),
            tried=tuple(self.tried.values()),
            given=tuple(sorted(self.given)),
            skipped=self.skipped,
            read_from={each.name: self.read_from.get(each.name, self.state.code) for each in every if each.rules},
            **rest,
        )
