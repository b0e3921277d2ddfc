"""A table's cells: which hold a value, and what a spanning one covers."""

import re
from functools import lru_cache
from typing import NamedTuple

from relay.inputs.published import parse_published

WIDEST = 200
MARKS = re.compile(r"(?<![×·x*]10)(?<![×·x*] 10)(?<!^10)\^[^±\s(]*|[*∗⋆†‡§¶↑↓•◦]+\s*(?=$|[±(%])|^[*∗†‡]+")
NAMED = re.compile(r"^([A-Za-z][\w@.-]*): +")
CHANGE = re.compile(r"\s*[(\[]\s*[-+−↑↓][^)\]]*[)\]]$|\s*[↑↓]\s*[\d.]+%?$")
NUMBER = r"<? ?[-−–]?\d*\.?\d+(?:[eE][-−+]?\d+)?%?"
BRACKETS = re.compile(rf"[(\[] ?({NUMBER})(?:(?: ?(?:[,;]|to|[-–—]) ?| )({NUMBER}))? ?[)\]](?:\^?[*∗]+)?$")
RANGE = re.compile(r"([-−]?\d*\.\d+) ?(?:[,;] |to|[–—]|[-‐] ) ?([-−]?\d*\.\d+)")


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


@lru_cache(maxsize=1 << 14)
def value_in(cell: str) -> str | None:
    """The value as printed, without footnote marks; none if the cell is not one number."""
    cell = re.sub(r"^--(?=\.?\d)", "-", cell)  # LaTeX's dash, for a minus sign
    text = re.sub(r"^10\^(?=[-−]?\d)", "1×10^", CHANGE.sub("", cell).replace("\\%", "%").strip())
    text = re.sub(r"(?<=\d[eE])\^", "", NAMED.sub("", text))
    text = MARKS.sub("", re.sub(r"\^\s*(?=[±(])", "", text)).strip()
    text = re.sub(r"(?<![.\d])([1-9]\d{0,2}),(?=\d{3}\b)", r"\1", text)  # papers in English group thousands so
    try:
        unit = parse_published(text)[1]
    except ValueError:
        return None
    if re.search(r"%\s*[^\W\d]", text):  # as in "95% CI"
        return None
    return text if unit in (None, "%", "s", "ms", "sec", "min", "h", "dB", "m", "mm", "cm") else None


def brackets_in(cell: str) -> tuple[str, list[str]]:
    """The cell without the standard error or the interval that ends it, and the one or two numbers of that."""
    found = BRACKETS.search(cell) or RANGE.fullmatch(cell)
    numbers = [each for each in found.groups() if each and value_in(each)] if found else []
    rest = cell[: found.start()].strip() if found else cell
    return (rest, numbers) if numbers and (not rest or value_in(rest)) else (cell, [])


def expand(rows: list[list[Cell]]) -> list[list[str]]:
    """The table with each spanning cell copied to all that it covers. As in HTML, a row leaves out covered cells."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for index, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[index]:
                column += 1
            for below in grid[index : index + max(cell.rows, 1)]:
                below.update(dict.fromkeys(range(column, min(column + cell.columns, WIDEST)), cell.text))
            column += cell.columns
    width = max((max(row, default=-1) + 1 for row in grid), default=0)
    return [[row.get(column, "") for column in range(width)] for row in grid]


def split_header(grid: list[list[str]], marked: int) -> tuple[list[list[str]], list[list[str]]]:
    """The header and the body. The header ends after `marked` rows, at the first rule, or else at the first result."""

    def has_result(row: list[str]) -> bool:
        return any(value_in(cell) and not re.fullmatch(r"\d+%?|0?\.\d", cell) for cell in row[1:])

    first = next((index for index, row in enumerate(grid) if has_result(row)), len(grid))
    end = marked if 0 < marked < len(grid) and first >= min(marked, 1) else first if first < len(grid) else 1
    # A second header row may stand below the first rule.
    while end < first < len(grid) and len(set(grid[end][1:]) - {""}) > 1 and is_heading(grid[end]):
        end += 1
    return grid[:end], grid[end:]


def is_heading(row: list[str]) -> bool:
    words = [cell for cell in row[1:] if re.search(r"[^\W\d]", cell) and not re.fullmatch(r"(?i)n/?a|oo[mtr]", cell)]
    return len(words) > len(row[1:]) / 2 and not any(map(value_in, row))
