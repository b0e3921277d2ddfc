"""What happened: executions, their values, and calls to models."""

import re
from datetime import datetime
from typing import Literal

from relay.records.base import AS_DOCUMENTED, BlobRef, Ending, Purpose, Record, TreeRef
from relay.records.components import Download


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
    language: str = ""
    """Whose error it is, if not Python's or the shell's."""
    step: str = ""
    """The set-up step that failed, if the experiment never began."""
    cause: str = ""
    """That step's error; or else why something that the run needs could not be had."""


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
    """One for each trial, or for each fold of each."""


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
    setup: str = ""
    """Like `inputs`, but without the tasks and where they are read."""
    options: dict[str, str] = {}
    """As an unscored run's programs say that they parsed them. It guides matching, and is no evidence."""
    environment: int = 0
    """Which of the run's environments it had, from 1."""
    launched_files: str = ""
    """For scored repetition 0, a digest of `src/`, `setup/` and `experiments/` as the launcher found them."""

    @property
    def folder(self) -> str:
        return folder_of(self.repetition)

    @property
    def title(self) -> str:
        """Which of its experiment's scored runs it is."""
        if self.repetition == AS_DOCUMENTED:
            return "the execution with the authors' seed"
        return f"scored execution {self.repetition}"


def folder_of(repetition: int | None) -> str:
    """Where a launcher puts a repetition's output."""
    return "smoke" if repetition is None else "documented" if repetition == AS_DOCUMENTED else f"run{repetition}"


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
