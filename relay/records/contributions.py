"""What comes from a person, an agent or an earlier run."""

from datetime import date
from typing import Literal

from relay.records.base import Name, Record, TreeRef
from relay.records.components import Environment, Experiment, Repair, Rule
from relay.records.exhibits import Judgement
from relay.records.findings import Block, Doubt
from relay.records.inputs import Data, Published, Task


class Change(Record):
    """What a person or an outside agent brings to a run."""

    kind: Literal["resume", "give", "answer", "approve", "judge"]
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
    """For the guide, or to go with the judgements."""
    question: str | None = None
    message: str | None = None
    """The chat message that it came in."""
    approves: tuple[str, ...] = ()
    budget_usd: float | None = None
    data: Data | None = None
    by_agent: bool = False
    """An agent's answer is checked like a hand-back, where a person's confirms a reading."""
    judgements: tuple[Judgement, ...] = ()
    conda: tuple[str, ...] = ()
    python: str | None = None
    as_of: date | None = None
    """These three change the environment, like `packages`."""
    models: dict[str, str] | None = None
    """In place of those that the run had."""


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
    doubts: tuple[Doubt, ...] = ()


class Attempt(Record):
    """What an agent under evaluation handed in, or was given. It is run as it is: no bot searches or repairs."""

    experiments: tuple[Experiment, ...] = ()
    environment: Environment | None = None
    python: str | None = None
    packages: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    """These three stand in place of `environment`. With none, the code gets today's versions of what it declares."""
    repairs: tuple[Repair, ...] = ()
    approved: dict[str, str] = {}
