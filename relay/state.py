"""The fold: a run's state is a pure function of its events."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from relay import events as ev
from relay.chain import Link, sha256
from relay.records import Ambiguity, Audit, Block, Environment, Execution, Experiment, Published, Repair, Task


class Rejected(Exception):
    """The event breaks a rule of the relay."""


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
    faults: tuple[str, ...] = ()
    """Turns that were given up, and events that were rejected."""

    @property
    def status(self) -> Literal["running", "finished", "cancelled"]:
        return "cancelled" if self.cancelled else "running" if self.open else "finished"

    @property
    def ready(self) -> dict[str, Open]:
        return {key: turn for key, turn in self.open.items() if not turn.handoff.waits} or self.open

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

    def unblocked(self, experiment: Experiment) -> list[str]:
        return [task for task in experiment.tasks if task not in self.blocks]

    def inputs(self, experiment: Experiment) -> str:
        """A digest of everything that decides what an execution does."""
        parts = (
            self.code,
            self.environment.tree if self.environment else "",
            experiment.model_dump_json(exclude_defaults=True),
        )
        return sha256("\n".join(parts).encode())

    def scored(self) -> dict[str, list[Execution]]:
        """For each experiment, the scored runs of the components as they now stand, by repetition."""
        current = {name: self.inputs(each) for name, each in self.experiments.items()}
        found: dict[str, list[Execution]] = {name: [] for name in current}
        for run in sorted(self.executions, key=lambda run: run.repetition or 0):
            if run.purpose == "scored" and run.inputs == current.get(run.experiment):
                found[run.experiment].append(run)
        return found

    def blind(self) -> "State":
        return replace(self, published={}, start=self.request.model_copy(update={"tasks_file": None}))


def fold(state: State, link: Link) -> State:
    """The state after one more event. An event that breaks the rules stays on record and changes nothing."""
    try:
        return step(state, link)
    except Rejected as error:
        fault = f"Event {link.event.seq} was rejected: {error}."
        return replace(state, seq=link.event.seq, head=link.digest, faults=(*state.faults, fault))


def step(state: State, link: Link) -> State:
    """Like `fold`, but raises `Rejected`, so that a writer finds out before it appends."""
    event = link.event
    state = replace(state, seq=event.seq, head=link.digest)
    turn = next((key for key, each in state.open.items() if each.claim and each.claim == event.cause), None)
    # A type from a later version or another bot is skipped, but the turn that it ends must still pass the baton.
    kind = ev.PAYLOADS.get(event.type, ev.TurnPassed if turn and "handoffs" in event.data else None)
    if kind is None:
        return state
    try:
        data = kind.model_validate(event.data)
    except ValidationError as error:
        raise Rejected(f"its data is no {event.type} ({error.errors()[0]['msg']})") from None
    if data.owner not in (None, event.source):
        raise Rejected(f"only the {data.owner} may append {event.type}")

    match data:
        case ev.RunStarted():
            if event.seq != 1:
                raise Rejected("the run has started already")
            return replace(
                state, start=data, began=event.time, code=data.source.tree, open=opened(event, data.handoffs)
            )
        case ev.RunCancelled():
            if not state.open:
                raise Rejected(f"the run is {state.status}")
            return replace(state, cancelled=True, open={})
        case ev.TurnClaimed():
            return claimed(state, event, data)

    if turn is None or state.open[turn].handoff.to != event.source:
        raise Rejected("its author does not hold the turn")
    if isinstance(data, ev.TurnReleased):
        held = state.open[turn]
        errors = (*held.errors, data.reason) if data.traceback else held.errors
        return replace(state, open=state.open | {turn: replace(held, claim=None, errors=errors)})
    assert isinstance(data, ev.Outcome)
    return replace(
        changed(state, data),
        open={key: each for key, each in state.open.items() if key != turn} | opened(event, data.handoffs),
        blocks={block.task: block for block in data.blocks} | state.blocks,
        ambiguities=state.ambiguities + data.ambiguities,
    )


def opened(event: ev.Event, handoffs: tuple[ev.Handoff, ...]) -> dict[str, Open]:
    return {f"{event.seq}.{index}": Open(handoff) for index, handoff in enumerate(handoffs)}


def claimed(state: State, event: ev.Event, data: ev.TurnClaimed) -> State:
    key = event.cause or ""
    turn = state.ready.get(key)
    if turn is None or turn.handoff.to != event.source:
        raise Rejected(f"no handoff {key} is ready for the {event.source}")
    if turn.claim != data.replaces:
        raise Rejected("another worker claimed the turn first")
    return replace(state, open=state.open | {key: replace(turn, claim=event.id, deaths=turn.deaths + bool(turn.claim))})


def changed(state: State, data: ev.Outcome) -> State:
    """The change that an outcome makes to its owner's component."""
    match data:
        case ev.TasksFrozen():
            if state.published or any(run.purpose == "scored" for run in state.executions):
                raise Rejected("the tasks are frozen")
            tasks = {task.id: task for task in data.tasks}
            return replace(state, tasks=tasks, published=data.published, licence=data.licence)
        case ev.Planned():
            return replace(state, plan=data)
        case ev.EnvironmentBuilt():
            return replace(state, environments=(*state.environments, data.environment))
        case ev.CodeRepaired():
            return replace(state, code=data.tree, repairs=(*state.repairs, data.repair))
        case ev.Executed(execution=run):
            if run.purpose != "scored" and run.observations:
                raise Rejected("only a scored run has values")
            if run.purpose == "scored" and any(
                (old.purpose, old.inputs, old.repetition) == ("scored", run.inputs, run.repetition)
                for old in state.executions
            ):
                raise Rejected("that repetition is on record already")
            # An audit speaks only for the evidence that it saw.
            return replace(state, executions=(*state.executions, run), audits={})
        case ev.Reviewed():
            return replace(state, reviews=(*state.reviews, data))
        case ev.Audited():
            return replace(state, audits=data.audits, probes=state.probes + data.probes)
        case ev.Distilled():
            return replace(state, guide=data.tree)
        case ev.Packaged():
            return replace(state, package=data)
        case ev.Sealed():
            return replace(state, seal=data, sealed_at=state.seq)
        case ev.TurnAbandoned():
            return replace(state, faults=(*state.faults, data.summary))
    return state
