"""The values that events carry. A new field needs a default, so that old logs load."""

from relay.records.base import BlobRef, Ending, Name, Purpose, Record, SandboxKind, Statistic, TreeRef
from relay.records.brought import Attempt, Change, Original
from relay.records.components import Download, Environment, Experiment, Recipe, Repair, Request, Rule, Setting
from relay.records.evidence import Call, Execution, Failure, Observation, Place, Tokens, Written
from relay.records.findings import Ambiguity, Audit, Block, Finding, Lead, Question
from relay.records.inputs import UNNAMED, Data, Options, Published, Source, Task, Thread

__all__ = [
    "Ambiguity",
    "Attempt",
    "Audit",
    "BlobRef",
    "Block",
    "Call",
    "Change",
    "Data",
    "Download",
    "Ending",
    "Environment",
    "Execution",
    "Experiment",
    "Failure",
    "Finding",
    "Lead",
    "Name",
    "Observation",
    "Options",
    "Original",
    "Place",
    "Published",
    "Purpose",
    "Question",
    "Recipe",
    "Record",
    "Repair",
    "Request",
    "Rule",
    "SandboxKind",
    "Setting",
    "Source",
    "Statistic",
    "Task",
    "Thread",
    "Tokens",
    "TreeRef",
    "UNNAMED",
    "Written",
]
