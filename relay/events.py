"""Everything that can happen to a run. A type's name and meaning never change; a new meaning is a new version."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import Field

from relay.records import (
    AS_DOCUMENTED,
    Ambiguity,
    Attempt,
    Audit,
    BlobRef,
    Block,
    Call,
    Cell,
    Change,
    Data,
    Doubt,
    Environment,
    Execution,
    Experiment,
    Figure,
    Finding,
    Name,
    Observation,
    Options,
    Original,
    Placement,
    PrintedFigure,
    PrintedTable,
    Program,
    Published,
    Record,
    Repair,
    Request,
    Source,
    Task,
    Thread,
    TreeRef,
)

USER = "user"
"""The role of events that a person causes through the command line."""


class Event(Record):
    """A CloudEvents 1.0 envelope. Its stored bytes are one line of JSON."""

    specversion: Literal["1.0"] = "1.0"
    id: Name
    source: str
    """The author's role."""
    type: str
    subject: Name
    """The run."""
    time: datetime
    datacontenttype: Literal["application/json"] = "application/json"
    seq: int
    """The event's number in the run, from 1."""
    prev: str
    """The SHA-256 of the previous event's stored bytes; empty in the first."""
    cause: str | None = None
    """For a claim, the handoff; for the event that ends a turn, the claim."""
    traceparent: str | None = None
    data: dict[str, Any]


class Handoff(Record):
    """A request that a bot take a turn."""

    to: Name
    step: str
    """What the receiver is asked to do."""
    note: str
    """Why, for a person."""
    experiment: str | None = None
    repetition: int | None = None
    waits: bool = False
    """Not ready until every handoff that does not wait is done."""


def repetition_name(repetition: int | None) -> str:
    return "with the authors' seed" if repetition == AS_DOCUMENTED else f"scored execution {repetition}"


def scoring(experiment: str, repetition: int) -> Handoff:
    note = f"Start {experiment}, {repetition_name(repetition)}."
    return Handoff(to="runner", step="score", experiment=experiment, repetition=repetition, note=note)


class Payload(Record):
    type: ClassVar[str]
    owner: ClassVar[str | None] = None
    """The only role that may append it."""


class RunStarted(Payload):
    type = "relay.run.started.v1"
    owner = USER
    source: Source
    tasks_file: BlobRef | None = None
    tasks_name: str = ""
    authors_tasks: bool = False
    """The tasks are those of the source's own file."""
    paper: BlobRef | None = None
    """The paper's text and tables, as JSON."""
    pictures: TreeRef | None = None
    """The files of the paper's figures."""
    data: Data | None = None
    original: Original | None = None
    """Set in a reproduction."""
    attempt: Attempt | None = None
    """Set in an evaluation."""
    thread: Thread | None = None
    """The chat thread that asked for it."""
    options: Options = Field(default_factory=Options)
    handoffs: tuple[Handoff, ...]


class RunCancelled(Payload):
    type = "relay.run.cancelled.v1"
    owner = USER


class RunChanged(Payload):
    """A person's edits, answer or approval. Once no bot is at work, intake gets a turn to pass them on."""

    type = "relay.run.changed.v1"
    owner = USER
    change: Change
    basis: int | None = None
    """If set, the event that it was made from, since when nothing may have happened."""


class RunForked(Payload):
    """The events before this one are a copy of another run's."""

    type = "relay.run.forked.v1"
    owner = USER
    parent: Name
    head: str
    """Of the parent, at the event before this."""
    attempts: int
    """The runs of this family that existed then."""
    options: Options


class ChatPosted(Payload):
    """The bridge's memory of what it has said in a thread."""

    type = "relay.chat.posted.v1"
    owner = "chat"
    thread: Thread
    key: str
    message: str
    """The platform's id for it."""


class ModelCalled(Payload):
    """A model's answer. It is recorded within a turn, so that a crash loses no answer that was paid for."""

    type = "relay.model.called.v1"
    call: Call


class Probed(Payload):
    """One of the audit's probes. It is recorded within a turn."""

    type = "relay.experiment.probed.v1"
    owner = "auditor"
    execution: Execution


class TurnClaimed(Payload):
    type = "relay.turn.claimed.v1"
    worker: str
    replaces: str | None = None
    """The claim of a worker that is presumed dead, and from now on cannot write."""


class TurnReleased(Payload):
    """The worker stopped early. The handoff stays open."""

    type = "relay.turn.released.v1"
    reason: str
    traceback: str | None = None
    """Set if the bot raised an exception, which counts towards giving the turn up."""
    damaged: bool = False
    """The turn met stored content that is missing or changed. It is offered again only when a person resumes."""


class Outcome(Payload):
    """Ends a turn. The result and the next handoffs are one event, so that a crash cannot leave half of either."""

    summary: str = ""
    result: str = ""
    """What happened, as relay/workflow.py names it. The handoffs follow from it, unless the bot names them."""
    experiment: str | None = None
    """The one that the result is about."""
    handoffs: tuple[Handoff, ...] = ()
    blocks: tuple[Block, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    requests: tuple[Request, ...] = ()
    doubts: tuple[Doubt, ...] | None = None
    """All that its author now doubts. With none, that role's earlier doubts stand."""
    outage: str | None = None
    """Why the turn had to do without its model."""


class TurnPassed(Outcome):
    """The bot changed nothing."""

    type = "relay.turn.passed.v1"


class TurnAbandoned(Outcome):
    """The bot failed too often, and the run goes on without its work."""

    type = "relay.turn.abandoned.v1"


class TasksFrozen(Outcome):
    type = "relay.tasks.frozen.v1"
    owner = "intake"
    tasks: tuple[Task, ...]
    published: dict[str, Published] = {}
    licence: str | None = None
    whole: bool = False
    """Every documented program is run, whether or not a task needs it."""
    cells: dict[str, Cell] = {}
    """By task."""
    tables: dict[int, PrintedTable] = {}
    """Those that have a task, by their position in the paper."""


class TasksAmended(Outcome):
    type = "relay.tasks.amended.v1"
    owner = "intake"
    tasks: tuple[Task, ...] = ()
    """Those that are now run or read in another way. What a task measures never changes."""
    retried: tuple[str, ...] = ()


class Planned(Outcome):
    type = "relay.launchers.planned.v1"
    owner = "planner"
    experiments: tuple[Experiment, ...]
    tree: TreeRef
    """`experiments/`."""
    proposed: tuple[Task, ...] = ()
    """What the program measures, for intake to adopt when the user gave no tasks."""
    tried: tuple[Experiment, ...] = ()
    """Commands that were tried, each with the tasks that have moved on from it."""
    given: tuple[str, ...] = ()
    """Tasks whose command a model chose or a person edited. They try no other."""
    retried: tuple[str, ...] = ()
    """Tasks whose blocks are lifted, as they move on from a command that failed."""
    skipped: tuple[Program, ...] = ()
    read_from: dict[str, str] = {}
    """By experiment, the source whose output its values were located in."""


class Placed(Outcome):
    """Where the cells of the paper's tables are in the unscored executions' output, for the planner's next turn."""

    type = "relay.tables.placed.v1"
    owner = "planner"
    places: dict[str, Placement]
    """By task."""
    searched: tuple[str, ...]
    """The evidence of those executions."""


class EnvironmentBuilt(Outcome):
    type = "relay.environment.built.v1"
    owner = "builder"
    environment: Environment


class CodeRepaired(Outcome):
    type = "relay.code.repaired.v1"
    owner = "repairer"
    repair: Repair
    tree: TreeRef
    """The whole refined source."""


class Executed(Outcome):
    type = "relay.experiment.executed.v1"
    owner = "runner"
    execution: Execution


class Reread(Outcome):
    """Values that were located after the scored executions, read from the outputs that those stored."""

    type = "relay.outputs.reread.v1"
    owner = "runner"
    observations: dict[int, dict[str, Observation]]
    """By the execution's position among the run's, from 0."""
    unread: dict[int, dict[str, str]] = {}


class Reviewed(Outcome):
    type = "relay.checkpoint.reviewed.v1"
    owner = "reviewer"
    checkpoint: Literal["plan", "runs", "package"]
    findings: tuple[Finding, ...]


class Compared(Outcome):
    type = "relay.figures.compared.v1"
    owner = "reviewer"
    tree: TreeRef
    """`figures/`."""
    figures: tuple[Figure, ...]
    printed: tuple[PrintedFigure, ...]
    """The paper's, with their pictures by path in the artifact."""


class Audited(Outcome):
    type = "relay.values.audited.v1"
    owner = "auditor"
    audits: dict[str, Audit]


class Distilled(Outcome):
    type = "relay.guide.distilled.v1"
    owner = "distiller"
    tree: TreeRef
    """The guide and the change record."""


class Packaged(Outcome):
    type = "relay.artifact.packaged.v1"
    owner = "packager"
    tree: TreeRef
    proof: Execution | None
    """`verify.sh` from a clean shell; none if no experiment can run."""


class Sealed(Outcome):
    type = "relay.artifact.sealed.v1"
    owner = "packager"
    tree: TreeRef
    files: dict[str, str]
    """Every file and link of the artifact by its SHA-256, except the log and the attestation."""


class Signed(Outcome):
    type = "relay.artifact.signed.v1"
    owner = "packager"
    envelope: BlobRef
    signer: str
    """The key's fingerprint."""


PAYLOADS: dict[str, type[Payload]] = {
    payload.type: payload for base in (Payload, Outcome) for payload in base.__subclasses__() if payload is not Outcome
}
