"""The values that events carry. A new field needs a default, so that old logs load."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

BlobRef = Annotated[str, Field(pattern=r"^blob:[0-9a-f]{64}$")]
TreeRef = Annotated[str, Field(pattern=r"^tree:[0-9a-f]{64}$")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=80)]
Statistic = Literal["mean", "median", "min", "max", "std", "sum"]
Purpose = Literal["smoke", "discovery", "download", "scored", "probe", "proof"]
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


class Published(Record):
    text: str
    """As printed."""
    value: float
    step: float
    """The worth of the last printed digit."""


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


class Place(Record):
    file: str
    """A path in the execution's evidence."""
    line: int
    text: str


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
    ending: Literal["exited", "timeout", "memory", "output"]
    exit_code: int
    peak_memory: int
    sandbox: str
    machine: dict[str, str]
    evidence: TreeRef
    """The logs, and the result files that the execution wrote."""
    written: dict[str, Written] = {}
    observations: dict[str, Observation] = {}
    downloads: dict[str, Download] = {}
    """What a run with the network fetched, by URL."""
    unread: dict[str, str] = {}
    """Task to the reason why its rule found no value."""
    failure: Failure | None = None


class Block(Record):
    task: str
    verdict: Literal["blocked", "limited"] = "blocked"
    reason: str
    next_step: str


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


class Audit(Record):
    leads: tuple[Lead, ...] = ()

    @property
    def result(self) -> Literal["valid", "uncertain", "invalid"]:
        found = {lead.disposition for lead in self.leads}
        return "invalid" if "upheld" in found else "uncertain" if "uncertain" in found else "valid"

    @property
    def reason(self) -> str:
        return " ".join(f"{lead.place}: {lead.detail}" for lead in self.leads if lead.disposition != "refuted")


UNNAMED = Task(id="main", metric="whatever the main command reports")
"""Stands for the tasks of a run that was given none, until the planner has seen what is measured."""
