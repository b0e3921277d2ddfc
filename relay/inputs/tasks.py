"""The tasks file: TOML, or CSV with the same names as columns."""

import csv
import difflib
import io
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from relay.errors import BadInput
from relay.inputs.published import parse_published, unit_name
from relay.records import Published, Task
from relay.text import decode

KEYS = [*Task.model_fields, "published"]
REMARKS = ("note", "notes", "comment", "comments", "description")
STATISTICS = {"average": "mean", "avg": "mean", "sd": "std", "minimum": "min", "maximum": "max"}

Row = tuple[str, dict[str, Any]]
"""Where an entry stands in the file, and its fields."""


def parse_tasks(content: bytes, name: str, limit: int) -> tuple[tuple[Task, ...], dict[str, Published]]:
    tasks: dict[str, Task] = {}
    published = {}
    where = ""
    try:
        text = decode(content)
        rows = list(toml_rows(text) if name.lower().endswith(".toml") or "[[task" in text.lower() else csv_rows(text))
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
                raise ValueError(f"the id {task.id!r} is taken. Give each task its own")
            tasks[task.id] = task
            if value:
                published[task.id] = value
    except (ValueError, csv.Error) as error:
        raise BadInput(f"The tasks file {name}{where}: {error}.") from None
    return tuple(tasks.values()), published


def key_of(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def toml_rows(text: str) -> Iterator[Row]:
    try:
        # A float would forget how many digits were printed.
        document = tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs straight quotes, and a pattern with backslashes needs single ones"
        raise ValueError(f"it is not valid TOML: {error}. {hint}") from None
    for name, entries in document.items():
        if key_of(name) not in ("task", "tasks") or not isinstance(entries, list | dict):
            raise ValueError(f"`{name}` stands outside any task. Start each task with a line `[[task]]`")
        for number, entry in enumerate([entries] if isinstance(entries, dict) else entries, 1):
            if not isinstance(entry, dict):
                raise ValueError("start each task with a line `[[task]]`")
            yield f"task {number}", {key_of(key): value for key, value in entry.items()}


def csv_rows(text: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None).readlines()
    headers = (
        (start, separator)
        for start, line in enumerate(lines)
        for separator in ",;\t|"
        if "metric" in map(key_of, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
    )
    start, separator = next(headers, (0, ""))
    if not separator:
        raise ValueError(
            "no row names a `metric` column. Save it as CSV with a header row, or as TOML with `[[task]]` entries"
        )
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    header = [key_of(cell) for cell in next(reader)]
    if twice := [name for name in KEYS if header.count(name) > 1]:
        raise ValueError(f"the column `{twice[0]}` stands twice")
    # A column of the user's own is left alone, unless it may be one of ours under a wrong name.
    used = {name for name in header if name and (nearest(name) or "published" not in header)}
    for cells in reader:
        place = f"line {start + reader.line_num}"
        if not "".join(cells).strip() or cells[0].startswith("#") or [key_of(cell) for cell in cells] == header:
            continue
        named = dict(zip(header, cells, strict=False))
        if "".join(cells[len(header) :]).strip() or (separator == "," and has_split_number(header, cells)):
            raise ValueError(f"{place} does not fit the header. Put quotes around a value that holds a {separator!r}")
        yield place, {name: cell for name, cell in named.items() if name in used}


def has_split_number(header: list[str], cells: list[str]) -> bool:
    """Whether a decimal comma without quotes has pushed the published value's end into the next column."""
    at = header.index("published") if "published" in header else len(cells)
    match = re.fullmatch(r"-?\d+,\d+\s*(%|±.*)?", ",".join(cells[at : at + 2]))
    takes_numbers = header[at + 1 : at + 2] in (["seeds"], ["occurrence"], ["id"], ["where"])
    return bool(match and (match[1] or len(cells) != len(header) or not takes_numbers))


def nearest(name: str) -> list[str]:
    return difflib.get_close_matches(name, KEYS, 1, 0.7)


def parse_task(given: dict[str, Any], number: int) -> tuple[Task, Published | None]:
    fields = {}
    for key, value in given.items():
        if key in REMARKS:
            continue
        if key not in KEYS:
            advice = (
                f"Did you mean `{nearest(key)[0]}`" if nearest(key) else f"The keys are {', '.join(KEYS)} and notes"
            )
            raise ValueError(f"`{key}` is not a key of a task. {advice}")
        if isinstance(value, list | dict | bool):
            raise ValueError(f"`{key}` must be one text or number")
        if text := str(value).strip():
            fields[key] = text
    if "metric" not in fields:
        raise ValueError('`metric` is missing. Say what is measured, such as "test accuracy"')
    for key in {"unit", "printed_as"} & set(fields):
        fields[key] = unit_name(fields[key])
    for key in {"seeds", "occurrence"} & set(fields):
        fields[key] = re.sub(r"[.,]0{1,2}$", "", fields[key])
    if statistic := fields.get("statistic", "").lower():
        fields["statistic"] = STATISTICS.get(statistic, statistic)
    published = None
    if "published" in fields:
        published, shown = parse_published(fields.pop("published"))
        if shown and fields.setdefault("unit", shown).lower() != shown.lower():
            raise ValueError(f"{published.text!r} contradicts the unit {fields['unit']!r}")
    try:
        task = Task.model_validate({"id": f"task{number}"} | fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{first['loc'][0]}` is {first['input']!r}. {first['msg']}") from None
    check(task)
    return task, published


def check(task: Task) -> None:
    try:
        if task.pattern and re.compile(task.pattern).groups > 1:
            raise ValueError(
                "`pattern` has several groups. Keep one, around the number, and write the others as (?:...)"
            )
    except re.error as error:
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
    """JSON's strings and whole numbers are TOML's too."""
    lines = (
        ["[[task]]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in row.items()), ""]
        for row in rows
    )
    return "\n".join(line for entry in lines for line in entry).replace("\x7f", "")
