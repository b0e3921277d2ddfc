"""Reads fixes.toml: what a hand-back changes besides files."""

import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from relay.blobs import Blobs
from relay.errors import BadInput
from relay.operations.handback.checkout import FIXES
from relay.operations.handback.replies import answer, checked_fields
from relay.records import Record, Rule
from relay.records.components import CONDA_SPEC
from relay.state import State
from relay.text import decode


class Fixes(Record, extra="forbid", coerce_numbers_to_str=True):
    reason: str = ""
    packages: list[str] = []
    conda: list[str] = []
    python: str | None = Field(default=None, pattern=r"^[23]\.\d\d?$", strict=True)
    as_of: date | None = None
    answers: dict[str, str] = {}
    task: dict[str, dict[str, Any]] = {}


def fixes_in(file: Path, state: State, blobs: Blobs) -> dict[str, Any]:
    """What the file says, as fields of a `Change`."""
    try:
        given = Fixes.model_validate(lowered(tomllib.loads(decode(file.read_bytes()) if file.is_file() else "")))
        if unknown := given.task.keys() - state.tasks.keys():
            raise ValueError(f"there is no task {min(unknown)}")
        if odd := [each for each in given.conda if not CONDA_SPEC.fullmatch(each)]:
            raise ValueError(f"`{odd[0]}` is not a conda-forge package's name, such as `r-base` or `r-base 4.2.*`")
        if given.as_of and given.as_of > date.today():
            raise ValueError("`as_of` is in the future")
        fields = {name: checked_fields(name, lowered(each)) for name, each in given.task.items()}
    except ValidationError as error:
        first = error.errors()[0]
        known = f"The keys that the file may hold are: {', '.join(Fixes.model_fields)}"
        why = known if first["type"] == "extra_forbidden" else re.sub(r"^Input", "It", first["msg"])
        raise BadInput(f"`{first['loc'][0]}` in {FIXES} cannot be used. {why}. Your edits are intact.") from None
    except ValueError as error:
        raise BadInput(f"{FIXES} cannot be used: {error}. Your edits are intact.") from None
    rules, notes = dict[str, Rule](), []
    for question, text in lowered(given.answers).items():
        chosen = answer(state, question, text, "", blobs, local=False)
        if chosen.budget_usd is not None:
            raise BadInput(f"A budget cannot be set in {FIXES}. Use `relay resume {state.run} --budget-usd X`.")
        if (asked := state.questions[question][0]).fills == "note":
            notes.append(f"{asked.text} {chosen.reason}")
        for task, rule in chosen.rules.items():
            if not {"pattern", "key"} & set(fields.get(task, ())):
                rules[task] = rule.model_copy(update={"located_by": "pattern"})
        fields |= {task: each | fields.get(task, {}) for task, each in chosen.fields.items()}
    software = given.model_dump(include={"reason", "packages", "conda", "python", "as_of"})
    return software | {"fields": fields, "rules": rules, "commands": {}, "notes": "\n".join(notes)}


def lowered(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
