"""Gathers the evidence that a page shows for a task: its values, their lines of output, and the repairs."""

from functools import cached_property
from typing import NamedTuple

from relay.artifact.html.excerpts import Excerpt, excerpt
from relay.blobs import Blobs
from relay.records import AS_DOCUMENTED, Environment, Execution, Experiment, Observation, Repair, Rule
from relay.report import TaskReport
from relay.state import State
from relay.trees import Tree


class Numbered(NamedTuple):
    number: int
    """Its place among the run's executions."""
    run: Execution


class Sighting(NamedTuple):
    """A task's value in one scored execution."""

    number: int
    """The execution's place among the run's executions."""
    task: str
    run: Execution
    observation: Observation


class Chain(NamedTuple):
    """All the evidence for one task."""

    task: TaskReport
    experiment: Experiment | None
    sightings: list[Sighting]
    lines: Excerpt | None
    """The output around the first value."""
    repairs: list[Repair]


class Evidence:
    def __init__(self, state: State, blobs: Blobs) -> None:
        self.state, self.blobs = state, blobs
        self.numbers = {id(run): number for number, run in enumerate(state.executions)}
        self.scored = state.scored(documented=True)
        self.last = {run.experiment: Numbered(number, run) for number, run in enumerate(state.executions)}

    @cached_property
    def seen(self) -> dict[str, list[Sighting]]:
        """Each task's values. The one with the authors' seed, which is not part of the mean, comes last."""
        found: dict[str, list[Sighting]] = {task: [] for task in self.state.tasks}
        every = (run for runs in self.scored.values() for run in runs)
        for run in sorted(every, key=lambda run: run.repetition == AS_DOCUMENTED):
            for task, observation in run.observations.items():
                found.setdefault(task, []).append(Sighting(self.numbers[id(run)], task, run, observation))
        return found

    @cached_property
    def code(self) -> Tree:
        return Tree.load(self.blobs, self.state.code)

    def only_sighting(self, task: TaskReport) -> Sighting | None:
        """The task's value, if its mean is just one number on one line."""
        seen = self.seen[task.id]
        return seen[0] if len(task.values) == 1 and len(seen[0].observation.places) == 1 else None

    def ending(self, task: TaskReport) -> Numbered | None:
        """The execution whose output shows why a task got no further."""
        if task.verdict not in ("blocked", "limited", None) or not (last := self.last.get(task.experiment or "")):
            return None
        for run in self.scored[last.run.experiment]:
            if run.failure or task.id in run.unread:
                return Numbered(self.numbers[id(run)], run)
        return last if task.verdict or last.run.failure else None

    def chain(self, task: TaskReport) -> Chain:
        state, seen, lines = self.state, self.seen[task.id], None
        for each in seen[:1]:
            place = each.observation.places[0]
            first = max(place.line - 3, 1)
            lines = excerpt(Tree.load(self.blobs, each.run.evidence), place.file, first, place.line - first + 3, place)
        repairs = [repair for repair in state.repairs if repair.diff or repair.experiment == task.experiment]
        return Chain(task, state.experiments.get(task.experiment or ""), seen, lines, repairs)

    def source_at(self, place: str) -> tuple[str, int | None] | None:
        """The artifact's file and the line that a `file:line` in the source names."""
        path, _, line = place.partition(":")
        return (f"src/{path}", int(line) or None if line.isdecimal() else None) if path in self.code else None


def lock_of(environment: Environment, experiment: str) -> str:
    """The path of the experiment's lock file in the artifact. A study without Python has only conda's packages."""
    own = environment.own.get(experiment)
    folder = f"setup/environments/{own.name}" if own else "setup"
    return f"{folder}/{'requirements' if 'python' in environment.of(experiment).packages else 'conda'}.lock"


def rule_text(rule: Rule) -> str:
    """The fields that decide which number is read, one to a line."""
    fields = rule.model_dump(exclude_defaults=True, exclude={"located_by", "conflict", "assumed"})
    return "\n".join(f"{name}: {value}" for name, value in fields.items())


def default_log(run: Execution, evidence: Tree) -> str:
    """The log that says most about how the execution ended. Trials stop at the first that fails."""
    trials = {name.partition("/")[0] for name in evidence.files if name.startswith("trial")}
    last = max(trials, key=lambda name: (len(name), name), default="")
    usual = [f"{last}/stderr.log", f"{last}/stdout.log", "launcher.log"] if run.failure else ["trial0/stdout.log"]
    present = [name for name in (*usual, *evidence.files) if name in evidence]
    return next((name for name in present if evidence.entries[name].size), present[0] if present else "")
