"""Writes the rule for a number: a pattern or a key that finds the same place in the output of another execution."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bots.planner.catalogue import Catalogue
from bots.planner.catalogue.files import CELL
from bots.planner.catalogue.lines import cleaned
from bots.planner.catalogue.reading import Reading
from relay.artifact.shipped import collect, numerals
from relay.records import Rule, Task


def rule_for(task: Task, **where: Any) -> Rule:
    return Rule(unit=task.unit, printed_as=task.printed_as, statistic=task.statistic, **where)


def glob_for(catalogue: Catalogue, name: str) -> str:
    """Digits in a file's name are often a time or a seed."""
    general = re.sub(r"\d+", "*", re.sub(r"[*?\[]", "?", name))
    return general if collect.files_for(general, catalogue.written) == [name] else name


def literal(text: str) -> str:
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return re.sub(r"[ \t]+", lambda _: r"\s*", escaped)


def pattern_of(line: str, value: tuple[int, int] | None, keep: bool = False) -> str:
    """The line's form. Its other numbers may vary; with `keep`, the round ones stay, as they may name the row."""
    clean, places = cleaned(line), {}
    for found in numerals.ALONE.finditer(clean):
        round_one = keep and re.fullmatch(r"\d+(\.0+)?|\d\.\d0*|0\.\d50*|0\.0+\d0*", found[0])
        places[found.span()] = literal(found[0]) + r"\b" if round_one else r"\N"
    for blank in re.finditer(r"\0+", "".join("\0" if a != b else " " for a, b in zip(line, clean, strict=True))):
        if re.search(r"[\d*]", line[slice(*blank.span())]):  # a time, a progress bar or stars
            places[blank.span()] = r"\S*"
    if value:
        places = {span: form for span, form in places.items() if span[1] <= value[0] or span[0] >= value[1]}
        places[value] = r"(\N)" if line[value[0]] != "[" else r"\[([^\]]*)\]"
    parts, start = ["^ *"], len(line) - len(line.lstrip(" "))
    for (begin, end), form in sorted(places.items()):
        parts += [literal(line[start:begin]), form]
        start = end
    # Stars and signs come and go with the values.
    return re.sub(r"(\\s\*)?(\\\*)+(\\s\*)?", r"[\\s*]*", "".join(parts) + literal(line[start:].rstrip()))


def places(catalogue: Catalogue, reading: Reading, whole_list: bool) -> Iterator[dict[str, Any]]:
    """Ways to say where it stands, the plainest first."""
    where: dict[str, Any] = {"file": glob_for(catalogue, reading.file)}
    if "," in reading.text and reading.file in catalogue.commas:
        where["comma"] = catalogue.commas[reading.file]
    if reading.key:
        names = {column: cell for column, cell in reading.row.items() if not CELL.fullmatch(cell)}
        round_ones = {column: cell for column, cell in reading.row.items() if re.fullmatch(r"\d+(\.\d{1,2})?", cell)}
        key = re.sub(r"\d+$", "*", reading.key) if whole_list else reading.key
        for row in ({}, names, names | round_ones):
            yield where | {"key": key, "row": {column: cell for column, cell in row.items() if column != key}}
        return
    span = reading.listed if whole_list and reading.listed else reading.span
    # The words just after a number may be its name, and a table's last column may say which row it is.
    forms = [
        pattern_of(text, span, keep) for keep in (False, True) for text in (reading.source[: span[1]], reading.source)
    ]
    yield from (where | {"pattern": each} for each in forms[not reading.source[: span[0]].strip() :])
    if reading.heading[1]:
        yield from (
            where | {"pattern": forms[0], "after": pattern_of(reading.heading[1], None, keep) + r"[ \t]*$"}
            for keep in (False, True)
        )


def locate(catalogue: Catalogue, task: Task, readings: list[Reading], folds: bool = False, **rest: Any) -> Rule | None:
    """The rule for one number, for the last of a series, or with `folds` for all of it. None if none finds it."""
    last, fallback = readings[-1], None
    wanted = [(each.line, each.text) for each in readings]
    if folds and any(each.sampled for each in readings):
        return None
    for where in places(catalogue, last, whole_list=folds and bool(last.listed)):
        with suppress(collect.NoValue):
            found = catalogue.found(where, last.file, folds)
            index = found.ordinals.get(wanted[-1])
            # Of a series that is read at its end, the catalogue need not have every line.
            is_all = found.total == len(wanted) or (index == found.total and len(wanted) > 1 and not folds)
            if is_all and found.catalogued == wanted:
                how = {"folds": True, "among": found.total} if folds else {} if found.total == 1 else {"occurrence": -1}
                return rule_for(task, **where, **how | rest)
            if index and not folds and "after" not in where and not fallback:
                # The last of a series stays the last, however long a run takes to stop.
                how = (
                    {"occurrence": -1}
                    if index == found.total and len(wanted) > 1
                    else {"occurrence": index, "among": found.total}
                )
                fallback = rule_for(task, **where, **how | rest)
                # What stands above a line that is printed twice may be a result too, and differ in the next run.
                if len(wanted) == 1 and not found.differ:
                    return fallback
    return fallback
