"""What is known about a run after some of its events."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from relay import events as ev
from relay.chain import sha256
from relay.records import (
    AS_DOCUMENTED,
    Ambiguity,
    Audit,
    Block,
    Call,
    Cell,
    Change,
    Doubt,
    Environment,
    Execution,
    Experiment,
    PrintedTable,
    Published,
    Question,
    Repair,
    Request,
    Step,
    Task,
    Thread,
)
from relay.records.roles import EXPERIMENTING

GPU_QUEUE = "-gpu"


def addressed(advice: str, run: str) -> str:
    """A bot's advice, with the run's id in its commands. The log says `relay answer RUN`, since forks share events."""
    return re.sub(r"(`relay [a-z]+) RUN\b", lambda command: f"{command[1]} {run}", advice)


def varies(runs: list[Execution]) -> bool:
    """Whether any task has two different values."""
    values = {(task, each.value) for run in runs for task, each in run.observations.items()}
    return len(values) > len({task for task, _ in values})


@dataclass(frozen=True)
class Open:
    """A handoff that nobody has finished."""

    handoff: ev.Handoff
    claim: str | None = None
    errors: tuple[str, ...] = ()
    deaths: int = 0


@dataclass(frozen=True)
class State:
    run: str
    seq: int = 0
    head: str = ""
    began: datetime | None = None
    start: ev.RunStarted | None = None
    cancelled: bool = False
    open: dict[str, Open] = field(default_factory=dict)
    """By `<event number>.<position>`."""
    claims: dict[str, str] = field(default_factory=dict)
    """Each claim that holds, to its handoff."""
    tasks: dict[str, Task] = field(default_factory=dict)
    published: dict[str, Published] = field(default_factory=dict)
    licence: str | None = None
    plan: ev.Planned | None = None
    environments: tuple[Environment, ...] = ()
    code: str = ""
    """The tree of the refined source."""
    repairs: tuple[Repair, ...] = ()
    executions: tuple[Execution, ...] = ()
    blocks: dict[str, Block] = field(default_factory=dict)
    ambiguities: tuple[Ambiguity, ...] = ()
    reviews: tuple[ev.Reviewed, ...] = ()
    audits: dict[str, Audit] = field(default_factory=dict)
    probes: tuple[Execution, ...] = ()
    guide: str | None = None
    package: ev.Packaged | None = None
    seal: ev.Sealed | None = None
    sealed_at: int = 0
    sealed_head: str = ""
    signature: ev.Signed | None = None
    discovered: dict[str, Execution] = field(default_factory=dict)
    """For an experiment, the full unscored execution whose output still shows what it prints."""
    requests: tuple[Request, ...] = ()
    calls: tuple[Call, ...] = ()
    outages: tuple[str, ...] = ()
    questions: dict[str, tuple[Question, tuple[str, ...]]] = field(default_factory=dict)
    """By id, each with its tasks."""
    changes: tuple[Change, ...] = ()
    adopted: tuple[int, int] = (0, 0)
    """The span of the changes that intake passed on last."""
    amended: frozenset[str] = frozenset()
    """The tasks whose fields a change has set, until the next plan."""
    tries_from: int = 0
    """The number of executions when the run was last taken up again."""
    threads: dict[str, tuple[Thread, dict[str, str]]] = field(default_factory=dict)
    """By root: each chat thread that follows the run, and the ids of what was posted there, by key."""
    revision: int = 0
    """The last event that a bot or a person added. Chat's own notes do not count."""
    fork: ev.RunForked | None = None
    faults: tuple[str, ...] = ()
    """Turns that were given up, and events that were rejected."""
    first_tasks: dict[str, Task] = field(default_factory=dict)
    """The tasks as intake first listed them, before any change said how to run or read them."""
    doubts: dict[str, tuple[Doubt, ...]] = field(default_factory=dict)
    """By the role that has them."""
    whole: bool = False
    """Every documented program is run."""
    cells: dict[str, Cell] = field(default_factory=dict)
    tables: dict[int, PrintedTable] = field(default_factory=dict)
    placed: ev.Placed | None = None
    compared: ev.Compared | None = None
    stopped: dict[str, str] = field(default_factory=dict)
    """The experiments that nobody could repair, each with the last word on it."""

    def but(self, **changes: Any) -> "State":
        """`dataclasses.replace`, at a tenth of its cost: the fold does little else."""
        new = object.__new__(State)
        object.__setattr__(new, "__dict__", self.__dict__ | changes)
        return new

    @property
    def status(self) -> Literal["running", "waiting", "finished", "cancelled"]:
        if self.cancelled or not self.open:
            return "cancelled" if self.cancelled else "finished"
        return "waiting" if all(turn.handoff.to == ev.USER for turn in self.open.values()) else "running"

    @property
    def only_measures(self) -> bool:
        """A reproduction, or an agent's attempt: it takes no changes, and ends with the audit."""
        return bool(self.request.original or self.request.attempt)

    @property
    def adopting(self) -> tuple[Change, ...]:
        """The changes that intake passed on last."""
        return self.changes[slice(*self.adopted)]

    @property
    def unanswered(self) -> dict[str, tuple[Question, tuple[str, ...]]]:
        answered = {change.question for change in self.changes}
        return {
            name: (question, tasks)
            for name, (question, tasks) in self.questions.items()
            if name not in answered
            and any(task in self.blocks and self.blocks[task].question == question for task in tasks)
        }

    @property
    def approved(self) -> dict[str, str]:
        """A patch's or a doubt's id to whoever approved it."""
        inherited = given.approved if (given := self.request.original or self.request.attempt) else {}
        return inherited | {patch: change.author for change in self.changes for patch in change.approves}

    @property
    def all_doubts(self) -> list[Doubt]:
        return [doubt for doubts in self.doubts.values() for doubt in doubts]

    @property
    def approvable(self) -> dict[str, str | None]:
        """Each patch's and each doubt's id to its author; none for a built-in repair."""
        return {each.id: each.author for each in self.repairs} | {each.id: each.author for each in self.all_doubts}

    def open_doubts(self, task: str) -> list[Doubt]:
        """The doubts about a task that nobody has approved, and that the audit has not refuted."""
        leads = self.audits[task].leads if task in self.audits else ()
        settled = {*self.approved, *(lead.patch for lead in leads if lead.disposition == "refuted")}
        return [doubt for doubt in self.all_doubts if task in doubt.tasks and doubt.id not in settled]

    @property
    def ready(self) -> dict[str, Open]:
        """The open turns that wait for no other."""
        return {key: turn for key, turn in self.open.items() if not turn.handoff.waits} or self.open

    def if_ready(self, key: str) -> Open | None:
        turn = self.open.get(key)
        return (
            None if turn and turn.handoff.waits and not all(each.handoff.waits for each in self.open.values()) else turn
        )

    def needs_gpu(self, handoff: ev.Handoff) -> bool:
        return self.request.options.gpus and handoff.to in EXPERIMENTING and handoff.step not in ("seal", "sign")

    def queue(self, handoff: ev.Handoff) -> str:
        return handoff.to + GPU_QUEUE * self.needs_gpu(handoff)

    @property
    def request(self) -> ev.RunStarted:
        assert self.start, "a run's first event is its start"
        return self.start

    @property
    def environment(self) -> Environment | None:
        return self.environments[-1] if self.environments else None

    @property
    def experiments(self) -> dict[str, Experiment]:
        return {each.name: each for each in self.plan.experiments} if self.plan else {}

    @property
    def live(self) -> list[Experiment]:
        """The experiments that still serve a task."""
        return [each for each in self.experiments.values() if self.unblocked(each)]

    @property
    def programs(self) -> list[Experiment]:
        return sorted((each for each in self.experiments.values() if each.program), key=lambda each: each.program)

    @property
    def to_try(self) -> list[Experiment]:
        """The documented programs in their order, and then the other live experiments."""
        programs = [each for each in self.programs if each.name not in self.stopped or self.unblocked(each)]
        return [*programs, *(each for each in self.live if not each.program)]

    def steps(self, experiment: str) -> list[Step]:
        """The set-up steps that are run before the experiment."""
        return self.environment.of(experiment).recipe.kept_steps if self.environment else []

    def unblocked(self, experiment: Experiment) -> list[str]:
        return [task for task in experiment.tasks if task not in self.blocks]

    def is_patched(self, experiment: Experiment) -> bool:
        """Whether the code has changed since the experiment's values were located."""
        return bool(self.plan and self.plan.read_from.get(experiment.name, self.code) != self.code)

    def inputs(self, experiment: Experiment) -> str:
        """A digest of everything that decides what an execution does."""
        parts = (
            self.code,
            self.environment.digest(experiment.name) if self.environment else "",
            experiment.as_scored().model_dump_json(exclude_defaults=True),
        )
        return sha256("\n".join(parts).encode())

    def setup(self, experiment: Experiment) -> str:
        """Like `inputs`, but only of what decides whether it runs at all: not of its tasks and where they are read."""
        reading: dict[str, object] = {"tasks": (), "rules": {}, "cleared": (), "emptied": (), "scored_for": None}
        return self.inputs(experiment.model_copy(update=reading))

    def scored(self, documented: bool = False) -> dict[str, list[Execution]]:
        """For each experiment, the scored executions of the present code, environment and launcher, in order.

        With `documented`, the extra execution with the authors' seed comes first.
        """
        current = {name: self.inputs(each) for name, each in self.experiments.items()}
        found: dict[str, list[Execution]] = {name: [] for name in current}
        for run in sorted(self.executions, key=lambda run: run.repetition or 0):
            counts = run.purpose == "scored" and (documented or run.repetition != AS_DOCUMENTED)
            if counts and run.inputs == current.get(run.experiment):
                found[run.experiment].append(run)
        return found

    def repeats(self) -> dict[str, int]:
        """For each experiment, how many scored executions it needs, going by those so far."""
        asked = self.request.options.repeats
        scored = self.scored() if asked == "auto" else {}
        return {
            name: each.planned_repeats(asked, varies(scored.get(name, []))) for name, each in self.experiments.items()
        }

    def unread(self) -> dict[int, list[str]]:
        """By position, the scored executions made before some tasks' values were located, and those tasks."""
        late = {self.inputs(each): each for each in self.live if each.scored_for}
        found = {
            index: [task for task in late[run.inputs].rules if task not in run.observations and task not in run.unread]
            for index, run in enumerate(self.executions)
            if run.purpose == "scored" and not run.failure and run.inputs in late
        }
        return {index: tasks for index, tasks in found.items() if tasks}

    def runnable(self) -> list[Experiment]:
        """The experiments that gave a value, and still serve a task."""
        scored = self.scored()
        return [each for each in self.live if any(run.observations for run in scored[each.name])]

    def as_finished(self) -> "State":
        """The state with no turn open, for files that are written before the end and must give the final verdicts."""
        return self.but(open={})

    def blind(self) -> "State":
        """The state without the published values, for the bots whose choices must not depend on them."""
        original = self.request.original and self.request.original.model_copy(update={"published": {}, "values": {}})
        start = self.request.model_copy(update={"tasks_file": None, "original": original})
        captions = {
            number: PrintedTable(name=each.name, caption=re.sub(r"\d*\.\d+", "#", each.caption), header=[], rows=[])
            for number, each in self.tables.items()
        }
        return self.but(published={}, tables=captions, start=start)
