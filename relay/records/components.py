"""The launchers, the environment and the repairs."""

import hashlib
import re
from datetime import date
from typing import Literal

from pydantic import Field

from relay.records.base import Name, Record, Statistic, TreeRef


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

    @property
    def launcher(self) -> str:
        return f"experiments/run_{self.name}.sh"


CONDA_SPEC = re.compile(r"[a-z0-9][\w.-]*([ =<>][\w.*<>=,!]+)?")
"""A name, and perhaps a version. Never a channel or a URL."""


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
