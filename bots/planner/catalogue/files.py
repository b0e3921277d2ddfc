"""The numbers of files that have a structure of their own: CSV and JSON. Any other file is read as text."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from bots.planner.catalogue.logs import beginning
from bots.planner.catalogue.reading import SETTING, Reading, split_in
from bots.planner.terms import COUNTERS, METRICS, Terms, all_terms, terms
from relay.artifact.shipped import collect, numerals

CELL = re.compile(numerals.NUMBER + "%?")
MOST_CELLS, MOST_COLUMNS = 100_000, 1000
"""A larger table is data, and holds no result."""


def file_words(name: str) -> Terms:
    return terms(posixpath.splitext(name.removeprefix("src/"))[0])


def words_of(cells: Mapping[str, str]) -> Terms:
    return all_terms(cell[:60] for cell in cells.values() if not CELL.fullmatch(cell))


def settings_of(cells: Mapping[str, str]) -> dict[str, str]:
    """The round numbers beside a value, which may say which one it is."""
    found = {terms(name): cell for name, cell in cells.items() if SETTING.fullmatch(cell)}
    keys = [terms(name) for name, cell in list(cells.items())[:1] if cell.isdecimal()]
    return {
        name[-1]: f"{float(cell):g}"
        for name, cell in found.items()
        if name and (name in keys or not METRICS & set(name))
    }


def in_json(name: str, output: collect.Output) -> Iterator[Reading]:
    for line, source, document in collect.documents(output):
        leaves, at, misses = list(islice(collect.leaves(document), MOST_CELLS)), 0, 0
        members: dict[tuple[str, ...], dict[str, str]] = {}
        for path, value in leaves:
            if path and not path[-1].isdigit():
                members.setdefault(path[:-1], {})[path[-1]] = value
        said = {path: words_of(cells) for path, cells in members.items()}
        shown = {path: f"  {json.dumps(cells)}"[:200] for path, cells in members.items() if said[path]}
        settings = {path: settings_of(cells) for path, cells in members.items()}
        for path, value in leaves:
            # Each search that fails reads all the rest, and text may be written with escapes that are not ours.
            written = json.dumps(value, ensure_ascii=source.isascii())[1:-1]
            found = source.find(written, at) if misses < 50 or CELL.fullmatch(value) else at
            found, misses = max(found, at), misses + (found < 0)
            line, at = line + source.count("\n", at, found), found
            if not path or not CELL.fullmatch(value):
                continue
            # A list's members have no names, so theirs is the list's.
            label = all_terms(part for part in path if not part.isdigit() or part == path[0])
            above = [path[:depth] for depth in range(len(path))]
            around = {name: number for each in above for name, number in settings.get(each, {}).items()}
            yield Reading(
                name,
                line,
                value.rstrip("%"),
                f"{'.'.join(path)}: {value}{shown.get(path[:-1], '')}",
                label,
                near=said.get(path[:-1], ()),
                outer=(*(word for each in above[:-1] for word in said.get(each, ())), *file_words(name)),
                split=split_in(label) or split_in(said.get(path[:-1], ())),
                settings=around,
                counted=bool(COUNTERS & around.keys()),
                form=re.sub(r"\b\d+\b", "*", ".".join(path)),
                listed=(0, 0) if path[-1].isdigit() else None,
                key=".".join(path),
            )


def in_rows(name: str, output: collect.Output) -> Iterator[Reading]:
    rows = list(collect.rows(output))
    for line, row in (
        rows if rows and len(rows) * len(rows[0][1]) <= MOST_CELLS and len(rows[0][1]) <= MOST_COLUMNS else ()
    ):
        texts = words_of(row)
        settings, shown = settings_of(row), ", ".join(f"{column} {cell}".strip() for column, cell in row.items())
        for column, cell in row.items():
            if column and CELL.fullmatch(cell):
                label = (*texts, *terms(column))
                yield Reading(
                    name,
                    line,
                    cell.rstrip("%"),
                    shown,
                    label,
                    outer=file_words(name),
                    topic=file_words(name),
                    split=split_in(label) or split_in(file_words(posixpath.basename(name))),
                    settings={key: number for key, number in settings.items() if (key,) != terms(column)[-1:]},
                    counted=bool(COUNTERS & settings.keys()),
                    form=column,
                    key=column,
                    row=row,
                )


def csv_file(name: str, output: collect.Output) -> list[Reading] | None:
    # A cell with its uncertainty is two numbers, which only the reader of text tells apart.
    if collect.is_table(name) and not re.search(r"\d ?(±|\+/-) ?\d", beginning(output.pieces(), 5000)):
        return list(in_rows(name, output))
    return None


def json_file(name: str, output: collect.Output) -> list[Reading] | None:
    found = list(in_json(name, output)) if name.endswith((".json", ".jsonl")) else []
    return found or None


FILE_FORMATS: list[Callable[[str, collect.Output], list[Reading] | None]] = [csv_file, json_file]
"""Each takes a file's name and content, and gives its numbers, or None if the file is not of its format.

`output.text()[0]` is the text. Give each number as `Reading(name, line, digits, source, terms(label), span=span)`:
`source` is the whole line and `span` the place of the digits in it, from which a pattern is written that finds the
number again. Lines count from 1. Only CSV and JSON have a `key`. `split=split_in(terms(label))` records the split.
"""
