"""Reads and writes the tasks file: TOML, or CSV with the same names as columns."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any

from relay.artifact.shipped.numerals import expanded
from relay.errors import BadInput
from relay.inputs.published import parse_published, parse_tolerance, unit_name
from relay.inputs.rows import Form, validated, whole
from relay.records import Published, Task
from relay.text import decode

STATISTICS = {"average": "mean", "avg": "mean", "sd": "std", "minimum": "min", "maximum": "max"}


def parse_tasks(content: bytes, name: str, limit: int) -> tuple[tuple[Task, ...], dict[str, Published]]:
    tasks: dict[str, Task] = {}
    published = {}
    where = ""
    try:
        rows = FORM.rows(decode(content), name)
        if not rows:
            raise ValueError("it holds no task. Each needs at least a `metric`")
        if len(rows) > limit:
            raise ValueError(
                f"it holds {len(rows):,} tasks, over the limit of {limit:,}. Split it, or raise RELAY_MAX_TASKS"
            )
        for number, (place, fields) in enumerate(rows, 1):
            where = f", {place}"
            task, value = parse_task(fields, number)
            if task.id in tasks:
                raise ValueError(f"the id {task.id!r} is used twice. Give each task its own")
            tasks[task.id] = task
            if value:
                published[task.id] = value
    except (ValueError, csv.Error) as error:
        raise BadInput(f"The tasks file {name}{where}: {error}.") from None
    return tuple(tasks.values()), published


def has_split_number(header: list[str], cells: list[str]) -> bool:
    """Whether a decimal comma without quotes has pushed the published value's end into the next column."""
    at = header.index("published") if "published" in header else len(cells)
    match = re.fullmatch(r"-?\d+,\d+\s*(%|±.*)?", ",".join(cells[at : at + 2]))
    takes_numbers = header[at + 1 : at + 2] in (["seeds"], ["occurrence"], ["id"], ["where"])
    return bool(match and (match[1] or len(cells) != len(header) or not takes_numbers))


FORM = Form(
    "task",
    [*Task.model_fields, "published", "tolerance"],
    "metric",
    "published",
    has_split_number,
    shared=("command", "tolerance"),
)


def parse_task(given: dict[str, Any], number: int) -> tuple[Task, Published | None]:
    fields = FORM.fields(given)
    if "metric" not in fields:
        raise ValueError('`metric` is missing. Say what is measured, such as "test accuracy"')
    if "command" in fields:  # as pasted from a web page
        fields["command"] = fields["command"].replace("\xa0", " ")
    for key in {"unit", "printed_as"} & set(fields):
        fields[key] = unit_name(fields[key])
    for key in {"seeds", "occurrence"} & set(fields):
        fields[key] = whole(fields[key])
    if statistic := fields.get("statistic", "").lower():
        fields["statistic"] = STATISTICS.get(statistic, statistic)
    published, tolerance = None, parse_tolerance(fields.pop("tolerance")) if "tolerance" in fields else None
    if "published" in fields:
        published, shown = parse_published(fields.pop("published"))
        if shown and fields.setdefault("unit", shown).lower() != shown.lower():
            raise ValueError(f"{published.text!r} contradicts the unit {fields['unit']!r}")
        published = published.model_copy(
            update={"tolerance": tolerance, "whole": published.whole and not fields.get("unit")}
        )
    task = validated(Task, {"id": f"task{number}"} | fields)
    check(task)
    return task, published


def check(task: Task) -> None:
    try:
        if task.pattern and re.compile(expanded(task.pattern)).groups > 1:
            raise ValueError(
                "`pattern` has several groups. Keep one, around the number, and write the others as (?:...)"
            )
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`pattern` is not a regular expression: {error}") from None
    if task.file and (task.file.startswith("/") or ".." in task.file.split("/")):
        raise ValueError("`file` must be a path inside the repository")
    if task.pattern and task.key:
        raise ValueError("give `pattern` or `key`, not both")
    if task.occurrence == 0:
        raise ValueError("`occurrence` counts from 1, or from -1 for the last")
    if task.statistic == "std" and task.seeds < 2:
        raise ValueError("a standard deviation needs `seeds` of 2 or more")


def as_rows(tasks: Iterable[tuple[Task, Published | None]]) -> list[dict[str, Any]]:
    rows = []
    for task, value in tasks:
        fields = task.model_dump(exclude_defaults=True)
        rows.append({"id": task.id, "metric": task.metric} | ({"published": value.text} if value else {}) | fields)
        if value and value.doubt:
            rows[-1]["notes"] = value.doubt
    return rows


def as_toml(rows: list[dict[str, Any]]) -> str:
    """The rows as a tasks file. Strings and whole numbers are written as JSON, which TOML reads alike."""
    lines = (
        ["[[task]]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in row.items()), ""]
        for row in rows
    )
    return "\n".join(line for entry in lines for line in entry).replace("\x7f", "")
