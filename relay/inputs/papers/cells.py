"""The numbers of a paper's table, each with the labels that lead to it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from relay.inputs.metric_names import METRICS, words
from relay.inputs.papers.grid import NAMED, brackets_in, is_heading, value_in
from relay.inputs.papers.paper import Table
from relay.records import Cell

SETTING = re.compile(
    r"(?i)#|\b(param(eter)?s?|depth|layers?|epochs?|year|size|nodes|edges|classes|features|batch|lr|dim|seeds?|flops)\b"
)
GENERIC = re.compile(r"(?i)(methods?|models?|data ?sets?|algorithms?|approach|metrics?|results?|tasks?|value|[-–—]+)")
REGRESSION = re.compile(r"(?i)\bdependent variable|'(constant|\(?intercept\)?|observations)'|\d\^?[*∗]{2,3}")
DESCRIPTIVE = re.compile(r"(?i)\b(descriptive|summary) statistics")
IN_BRACKETS = {
    "t value": r"\bt\W{0,3}(stat|val|ratio)",
    "z value": r"\bz\W{0,3}(stat|val|score)",
    "p value": r"\bp\W{0,3}values?\b[^.]{0,30}(parenth|bracket)",
    "standard error": r"standard errors?|\bs\.?e\.?s?\b",
    "standard deviation": r"standard deviations?|\bs\.?d\.?s?\b",
}


class Claim(NamedTuple):
    table: Table
    row: list[str]
    column: list[str]
    """The labels that lead to the value."""
    printed: str
    cell: Cell
    result_row: int
    """For a standard error under its coefficient, the coefficient's row."""


def is_regression(table: Table) -> bool:
    said = f"{table.caption} {table.notes} {table.header} {table.rows}"
    return bool(REGRESSION.search(said)) and not DESCRIPTIVE.search(table.caption)


def in_brackets(table: Table) -> str | None:
    """What the table says that its numbers in brackets are."""
    said = " ".join([table.caption, table.notes, *(cell for row in table.rows for cell in row if len(cell) > 25)])
    found = [name for name, sign in IN_BRACKETS.items() if re.search(sign, said, re.IGNORECASE)]
    return found[0] if len(found) == 1 else None


def label_columns(table: Table, columns: list[list[str]]) -> tuple[list[int], int]:
    """The columns that hold a row's labels, and the first column that holds values."""
    rows, width = table.rows, len(columns)
    numeric = [
        sum(bool(value_in(row[i].split("/")[0]) or (i and brackets_in(row[i])[1])) for row in rows)
        for i in range(width)
    ]
    worded = [
        sum(bool(re.search(r"[^\W\d]{2}", row[i].replace(" to ", ""))) and len(set(row) - {""}) > 1 for row in rows)
        for i in range(width)
    ]
    labelled = [
        i
        for i in range(width)
        if not numeric[i] or worded[i] > 2 * numeric[i] or SETTING.search("".join(columns[i][-1:]))
    ]
    # Whole numbers at the left, such as k = 1, 2, 4, are settings.
    first = next((i for i in range(width) if i not in labelled), width)
    while first < width - 1 and all(re.fullmatch(r"\d*%?|0?\.\d", row[first]) for row in rows) and first <= 2:
        if not any(re.search(r"\.\d", cell) for row in rows for cell in row[first + 1 :]):
            break
        levels = [float(each.rstrip("%")) for each in dict.fromkeys(row[first] for row in rows) if each.rstrip("%")]
        is_count = re.fullmatch(r"(?i)n|obs\.?|observations|count|df", "".join(columns[first][-1:]))
        if first and (is_count or levels not in (sorted(levels), sorted(levels)[::-1])):
            break
        labelled.append(first)
        first += 1
    return labelled, first


def claims_in(table: Table, number: int) -> Iterator[Claim]:
    """Every number of the table, with its labels. `number` is the table's position in the paper."""
    width = len(table.rows[0]) if table.rows else 0
    columns = [[row[index] for row in table.header] for index in range(width)]
    (labelled, first), said, is_model = label_columns(table, columns), in_brackets(table), is_regression(table)
    # Where the rows are metrics and the columns numbers, the corner says what those are the values of.
    if first == 1 and table.header and all(words(row[0]) & METRICS for row in table.rows):
        for column in (each for each in columns[1:] if columns[0][-1] and value_in(each[-1])):
            column[-1] = f"{columns[0][-1]} {column[-1]}"
    bracketed = said or ("standard error" if is_model else "standard deviation")
    section, above, result_row = "", [""] * width, -1
    for at, row in enumerate(table.rows):
        texts, rest = list(dict.fromkeys(filter(None, row))), [cell for cell in row[first:] if cell]
        beneath = result_row >= 0 and bool(rest) and all(not brackets_in(cell)[0] for cell in rest)
        beneath &= not any(row[:first]) or row[:first] == above[:first]
        if beneath and not all(re.fullmatch(r"\(\d\d?\)", cell) for cell in rest):
            row = [*above[:first], *row[first:]]
        elif len(texts) == 1 and not value_in(texts[0]):
            section, result_row = texts[0], -1
            continue
        elif is_heading(row) and len(texts) > 2:
            if not all(re.fullmatch(r"(?i)yes|no|x|y|n", cell) for cell in rest):  # which controls a model has
                columns, result_row = [[cell] for cell in row], -1
            continue
        else:
            start = min(next((index for index, cell in enumerate(row) if cell), 0), first)
            above, result_row = [*above[:start], *row[start:]], at
            row = above
        for index in (index for index in range(width) if index not in labelled):
            labels = tidy([section, *row_labels(row, index, columns, labelled)])
            heading = "".join(columns[index][-1:])
            apart = is_model or said == "standard error" or result_row != at
            # What a second row of brackets holds, only the table's notes could say.
            kind = f"value {at - result_row} rows below" if at > result_row + 1 else bracketed
            for printed, name, part in numbers_in(row[index], heading, kind, apart):
                named = part != kind or kind == said
                cell = Cell(table=number, row=at, column=index, part=part, named=named)
                yield Claim(table, labels, tidy([*columns[index][:-1], *name]), printed, cell, result_row)


def row_labels(row: list[str], index: int, columns: list[list[str]], labelled: list[int]) -> Iterator[str]:
    names = ["".join(column[-1:]) for column in columns]
    # Two tables side by side repeat their first header.
    repeats = [i for i in labelled if names[i] and names[i] == names[min(labelled)]]
    begin = max((i for i in repeats if i < index), default=0) if len(repeats) > 1 else 0
    end = min((i for i in repeats if i > index), default=len(row))
    for i in sorted(labelled):
        if begin <= i < end and not re.search("#|(?i:params)", names[i]):
            yield f"{names[i]} {row[i]}".strip() if value_in(row[i]) else row[i]


def numbers_in(cell: str, heading: str, bracketed: str, apart: bool) -> Iterator[tuple[str, list[str], str]]:
    """A cell's numbers as printed, with column name and part. With `apart`, one in brackets is a value of its own."""
    parts, headings, (rest, inside) = cell.split("/"), heading.split("/"), brackets_in(cell)
    if len(parts) == len(headings) > 1:
        for at, (part, name) in enumerate(zip(parts, headings, strict=True)):
            if printed := value_in(part.strip()):
                yield printed, [name.strip()], f"#{at + 1}" * bool(at)
        return
    if len(inside) == 1 and rest and not apart:
        rest, inside = cell, []
    if printed := value_in(rest):
        yield printed, [heading, *NAMED.findall(cell)], ""
    for number, part in zip(inside, ("lower bound", "upper bound") if inside[1:] else [bracketed], strict=False):
        if printed or (not rest and (inside[1:] or apart or "." in number)):
            yield value_in(number) or number, [heading], part


def tidy(labels: list[str]) -> list[str]:
    cleaned = (re.sub(r"(?<!\b[Rrχ])\^\S*|\(?[↑↓]\)?|[†‡∗*]", "", label).strip() for label in labels)
    return list(dict.fromkeys(label for label in cleaned if re.search(r"\w", label) and not GENERIC.fullmatch(label)))
