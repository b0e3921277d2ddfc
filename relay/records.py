"""The values that events carry. A new field needs a default, so that old logs load."""

import hashlib
import re
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

BlobRef = Annotated[str, Field(pattern=r"^blob:[0-9a-f]{64}$")]
TreeRef = Annotated[str, Field(pattern=r"^tree:[0-9a-f]{64}$")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=80)]
Statistic = Literal["mean", "median", "min", "max", "std", "sum"]
Purpose = Literal["smoke", "discovery", "download", "scored", "probe", "proof"]
Ending = Literal["exited", "timeout", "memory", "output", "processes"]
SandboxKind = Literal["auto", "bubblewrap", "docker", "none"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True)


class Options(Record):
    repeats: int = Field(default=5, ge=1)
    timeout: float = Field(default=86400, gt=0)
    """Seconds that one execution may take."""
    as_of: date | None = None
    """Overrides the date of the code."""
    sandbox: SandboxKind = "auto"
    offline: bool = False
    """Forbids the unscored run that may download data."""
    patches_only: bool = False
    """The artifact holds patches in place of the source."""
    models: dict[str, str] = {}
    """By role, or under `default` for the other roles. With none, no model is called."""
    budget_usd: float = Field(default=5, ge=0)
    method: str | None = None
    """The label of the rows to take from the paper's tables."""
    ask: bool = False
    """The run waits for answers, and does not just block the tasks that need one."""
    also: tuple[Name, ...] = ()
    """Roles of other packages that get a turn after the audit, and before the guide is written."""
    gpus: bool = False
    """Experiments run only where there is a GPU, and see it."""
    strict: bool = False
    """A reproduction must fall in the 80% interval, not the 95% one."""

    def model_for(self, role: str) -> str | None:
        return self.models.get(role) or self.models.get("default")


class Source(Record):
    name: str
    origin: str
    """A URL without credentials, or the name of a folder or archive."""
    tree: TreeRef
    dated: date
    """When the code last changed."""
    dated_by: str
    commit: str | None = None
    left_out: dict[str, str] = {}
    """Path to reason."""
    history: BlobRef | None = None
    """The latest commits to the code and its documents, as patches."""


class Data(Record):
    """A folder that is too large to store. Runners have it already."""

    path: str
    listing: BlobRef
    """A JSON object from each file's path to its SHA-256."""


class Task(Record):
    """What to measure. The published value is kept apart, so that a task is safe to show to any bot."""

    id: str
    metric: str
    unit: str | None = None
    dataset: str | None = None
    where: str | None = None
    command: str | None = None
    pattern: str | None = None
    occurrence: int | None = None
    file: str | None = None
    key: str | None = None
    printed_as: Literal["%", "fraction"] | None = None
    seeds: int = Field(default=1, ge=1, le=1000)
    statistic: Statistic = "mean"
    settings: str | None = None
    """What the paper says of how this value was made."""


class Published(Record):
    text: str
    """As printed."""
    value: float
    step: float
    """The worth of the last printed digit."""
    doubt: str | None = None
    """Set if a model cited it and the paper's text does not have it."""


class Rule(Record):
    """Where a task's value stands in the output. It is in the log before any scored run."""

    file: str | None = None
    """A glob under the trial's folder; none means standard output and standard error."""
    pattern: str | None = None
    after: str | None = None
    """Only the first match after this pattern counts."""
    occurrence: int | None = None
    """Which match or row, from 1, or from -1 for the last; none means that all must agree."""
    key: str | None = None
    """A dotted path in JSON, or a column in CSV."""
    row: dict[str, str] = {}
    unit: str | None = None
    printed_as: Literal["%", "fraction"] | None = None
    statistic: Statistic = "mean"


class Setting(Record):
    """Something that a launcher does so that the code can stay as it is. Paths are relative to `src/`."""

    kind: Literal["folder", "import-path", "workdir", "variable", "link", "data", "executable", "skip"]
    name: str
    value: str = ""


class Experiment(Record):
    name: Name
    command: str
    found_in: str
    scripts: tuple[str, ...] = ()
    """The source files that the command starts."""
    workdir: str = "."
    seeded: bool = False
    trials: int = 1
    """Runs of the command in one repetition."""
    tasks: tuple[str, ...]
    rules: dict[str, Rule] = {}
    cleared: tuple[str, ...] = ()
    """Shipped result files that the launcher deletes from its working copy first."""
    settings: tuple[Setting, ...] = ()


class Recipe(Record):
    """What the builder asked the resolvers for."""

    as_of: date
    python: str | None = None
    wanted: tuple[str, ...] = ()
    """Requirements to install."""
    pins: tuple[str, ...] = ()
    """Requirements that hold only if something needs the package."""
    built_with_numpy: tuple[str, ...] = ()
    """Packages that may be built from source, with numpy and Cython at hand."""
    conda: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    """Packages with no compiled code, taken from the builds for a later R."""
    departures: tuple[str, ...] = ()
    """Each way in which this differs from what the authors asked for."""


class Download(Record):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int
    headers: dict[str, str] = {}


class Environment(Record):
    tree: TreeRef
    """`Dockerfile` and `setup/`."""
    recipe: Recipe
    platform: str
    packages: dict[str, str]
    """Name to version, the interpreter included."""
    downloads: dict[str, Download] = {}
    """By URL."""
    read_from: tuple[str, ...] = ()
    attempts: tuple[str, ...] = ()
    """What the search tried before this one."""


class Failure(Record):
    kind: str
    message: str
    subject: str = ""
    """The module, file or attribute that the message is about."""
    place: str = ""
    """`file:line` in the source, where a traceback gives one."""
    context: str = ""
    """The end of the error output."""
    owners: tuple[str, ...] = ()
    """Who may be able to mend it, as `role/step`, in the order to ask them."""
    verdict: Literal["blocked", "limited"] = "blocked"
    next_step: str = ""
    """What a person can do if nobody mends it."""


class Repair(Record):
    experiment: str
    kind: Literal["run", "correctness", "convenience"] = "run"
    rule: str
    reason: str
    symptom: str
    diff: str = ""
    settings: tuple[Setting, ...] = ()
    doubt: str | None = None
    """Why this might change what is measured."""
    author: str | None = None
    """The model or person who wrote it; none for a rule."""

    @property
    def id(self) -> str:
        return "patch-" + hashlib.sha256(f"{self.diff}{self.symptom}{self.reason}".encode()).hexdigest()[:6]


class Request(Record):
    """A change to the code that another bot asks of the repairer, though nothing has crashed."""

    experiment: str
    problem: str
    optional: bool = False
    """The tasks can go on if the repairer finds nothing to change."""


class Place(Record):
    file: str
    """A path in the execution's evidence."""
    line: int
    text: str
    column: int | None = None
    """From 0, where a pattern found it."""

    def start_in(self, line: str) -> int:
        """Where in its line the value begins; -1 if it is not there."""
        if self.column is not None and line.startswith(self.text, self.column):
            return self.column
        alone = list(re.finditer(rf"(?<![\w.]){re.escape(self.text)}(?!\.?\d)", line))
        return alone[-1].start() if alone else -1


class Observation(Record):
    value: float
    scale: float
    """What the printed numbers were multiplied by."""
    places: tuple[Place, ...]
    """One for each trial."""


class Written(Record):
    sha256: str
    size: int
    fresh_from: int | None
    """The first byte that the execution wrote; none if it rewrote a shipped file, so that no byte is known new."""


class Execution(Record):
    experiment: str
    purpose: Purpose
    repetition: int | None = None
    inputs: str
    """A digest of the code, environment and experiment that ran."""
    launcher: str
    """The SHA-256 of the script that was started."""
    started: datetime
    seconds: float
    ending: Ending
    exit_code: int
    peak_memory: int
    sandbox: str
    machine: dict[str, str]
    evidence: TreeRef
    """The logs, and the result files that the execution wrote."""
    written: dict[str, Written] = {}
    read: tuple[str, ...] | None = None
    """The files of `src/` that it read; none where the file system does not tell."""
    probe: str | None = None
    """What a probe changed."""
    observations: dict[str, Observation] = {}
    downloads: dict[str, Download] = {}
    """What a run with the network fetched, by URL."""
    unread: dict[str, str] = {}
    """Task to the reason why its rule found no value."""
    failure: Failure | None = None


class Question(Record):
    text: str
    fills: Literal["command", "pattern", "data", "budget"]
    """What an answer in free text is taken as."""
    choices: dict[str, dict[str, str]] = {}
    """Each label, and the fields that the task gets if it is chosen."""


class Block(Record):
    task: str
    verdict: Literal["blocked", "limited"] = "blocked"
    reason: str
    next_step: str
    retry: bool = False
    """A model could not be asked, so a later try may do better."""
    question: Question | None = None


class Ambiguity(Record):
    type: str
    location: str
    gap: str
    resolution: str
    sensitivity: Literal["low", "medium", "high", "unknown"] = "unknown"
    tasks: tuple[str, ...]


class Finding(Record):
    check: str
    passed: bool
    detail: str = ""


class Lead(Record):
    violation: Literal["chain", "copied", "instrument", "operand", "chosen", "statistic"]
    place: str
    detail: str
    disposition: Literal["refuted", "uncertain", "upheld"]
    effect: str = ""
    """On the value, as far as it was shown."""
    probes: tuple[str, ...] = ()
    patch: str | None = None
    """The repair that it is about, which someone other than its author may approve."""


class Audit(Record):
    leads: tuple[Lead, ...] = ()

    @property
    def result(self) -> Literal["valid", "uncertain", "invalid"]:
        found = {lead.disposition for lead in self.leads}
        return "invalid" if "upheld" in found else "uncertain" if "uncertain" in found else "valid"

    @property
    def reason(self) -> str:
        return " ".join(
            f"{lead.place}: {lead.detail} {lead.effect}".strip() for lead in self.leads if lead.disposition != "refuted"
        )


class Tokens(Record):
    input: int = 0
    """All of the prompt, cached or not."""
    output: int = 0
    """Thinking included."""
    cache_read: int = 0
    cache_write: int = 0


class Call(Record):
    """One request to a model."""

    role: str
    purpose: str
    conversation: str
    """A digest of the model, the brief and the components: the same one is continued, never begun again."""
    model: str
    stop: Literal["done", "paused", "cut", "garbled", "refused", "full", "failed"]
    detail: str = ""
    tokens: Tokens = Tokens()
    cost_usd: float | None
    """None if the price is not known."""
    transcript: BlobRef
    """JSON: what was `sent` since the call before, and the `reply`."""


class Thread(Record):
    platform: str
    room: str
    root: str


class Change(Record):
    """What a person or an outside agent brings to a run."""

    kind: Literal["resume", "give", "answer", "approve"]
    author: str
    reason: str
    retried: tuple[str, ...] = ()
    """Blocked tasks to try again."""
    fields: dict[str, dict[str, str]] = {}
    """For a task, how to run it or read it."""
    files: TreeRef | None = None
    """Changed and new files of the source."""
    removed: tuple[str, ...] = ()
    commands: dict[str, str] = {}
    """By experiment."""
    rules: dict[str, Rule] = {}
    packages: tuple[str, ...] = ()
    notes: str = ""
    """For the guide."""
    question: str | None = None
    message: str | None = None
    """The chat message that it came in."""
    approves: tuple[str, ...] = ()
    budget_usd: float | None = None
    data: Data | None = None


class Original(Record):
    """All that a reproduction takes from an artifact."""

    run: Name
    head: str
    """Of the sealed log."""
    signer: str
    tasks: tuple[Task, ...]
    published: dict[str, Published]
    values: dict[str, tuple[float, ...]]
    experiments: tuple[Experiment, ...]
    launchers: TreeRef
    environment: Environment
    repairs: tuple[Repair, ...]
    approved: dict[str, str]
    blocks: tuple[Block, ...]


UNNAMED = Task(id="main", metric="whatever the main command reports")
"""Stands for the tasks of a run that was given none, until the planner has seen what is measured."""
