"""Tables in text, however they are drawn: with bars, boxes, LaTeX, commas or spaces."""

import re
from itertools import pairwise
from typing import NamedTuple

from bots.planner.catalogue.lines import Number, label_of
from bots.planner.catalogue.reading import BOUND, split_in
from bots.planner.terms import METRICS, Terms, all_terms, terms
from relay.artifact.shipped import numerals

SEPARATORS = [r"[│┃║]|(?<![>|][|tz])(?<!>)\|", r"(?<!\\)&", r"\t", r";", r",(?! )"]
VALUE = re.compile(
    rf"""[\s$*"{{]*(?P<open>[(\[])?(?P<bound>[<>]\s?)?(?P<value>{numerals.NUMBER})\.?[\s$*"{{}}\\%†]*(?:m?s\b)?
    (?:(?:±|\+/?-|\\?pm|\()[\s$]*(?P<spread>{numerals.NUMBER}))?[\s$*"{{}}\\%)\]]*""",
    re.VERBOSE,
)
WORD = re.compile(r"<\s\S+|\S+(?:\s+(?:±|\+/?-)\s*\S+)?")
ROUND = re.compile(r"\s*(-?\d+(\.\d{1,2}0*)?|0\.0+\d0*|\de-\d+)\s*")
STARS = re.compile(r"\*{1,3}|\.|\\\\")


class Cell(NamedTuple):
    start: int
    end: int
    text: str


def cells(line: str, separator: str) -> list[Cell]:
    """The empty ones outside a frame are left out."""
    if not separator:
        return [Cell(*found.span(), found[0]) for found in WORD.finditer(line) if not STARS.fullmatch(found[0])]
    found, start = [], 0
    for match in re.finditer(f"{separator}|$", line):
        found.append(Cell(start, match.start(), line[start : match.start()]))
        start = match.end()
    framed = separator == SEPARATORS[0]
    return [cell for index, cell in enumerate(found) if cell.text.strip() or 0 < index < len(found) - 1 or not framed]


def is_value(cell: Cell) -> bool:
    return bool(VALUE.fullmatch(cell.text))


def is_measured(cell: Cell) -> bool:
    """A header may have numbers, but no such as this."""
    found = VALUE.fullmatch(cell.text)
    return bool(found and re.search(r"[.,]\d", found["value"]) and not re.search(r"[\[\]%]", cell.text))


def separator_of(line: str) -> str:
    return next((each for each in SEPARATORS if len(cells(line, each)) > 1), "")


def columns_under(header: list[Cell], row: list[Cell]) -> list[str]:
    """The header's words for each cell of a row that is aligned with spaces."""
    homes: list[int | None] = []
    for word in header:
        shared = [min(word.end, cell.end) - max(word.start, cell.start) for cell in row]
        homes.append(shared.index(max(shared)) if max(shared) > 0 else None)
    for index in (*reversed(range(len(header))), *range(len(header))):  # the "t" of "t value" is over no digit
        for other in (index + 1, index - 1):
            left, right = sorted((index, other))
            if (
                homes[index] is None
                and left >= 0
                and right < len(header)
                and header[right].start - header[left].end == 1
            ):
                homes[index] = homes[other]
    return [
        " ".join(word.text for word, home in zip(header, homes, strict=True) if home == at) for at in range(len(row))
    ]


class Table:
    """Follows the tables of one file through its lines."""

    def __init__(self) -> None:
        self.headers: list[str] = []
        self.rows = 0
        self.keys: list[Cell] = []
        self.row: list[Cell] = []
        """The last row's labels, and all its cells. A blank one at a row's start repeats the one above."""
        self.above: dict[int, Number] = {}

    def note(self, line: str) -> None:
        """Takes a line that is no row: it may head one."""
        separator = separator_of(line)
        found = cells(line, separator)
        numbered = len(found) > 2 and not is_value(found[0]) and separator and not self.headers
        if re.search(r"[:=](\s|$)", line) or (any(map(is_measured, found)) and not numbered):
            self.headers = []
        else:
            follows = not self.rows and self.headers and separator_of(self.headers[-1]) == separator
            self.headers = [*self.headers[-2:], line] if follows else [line]
        self.rows, self.keys, self.row, self.above = 0, [], [], {}

    def read(self, line: str) -> tuple[list[Number], dict[str, str]] | None:
        """A row's values, and its cells that say which row it is. None if the line is no row."""
        if not self.headers or re.search(r"(?<![\w)]:)[:=]\s*[-\d]", line) and not re.search(r"[|│&]|\s{2}", line):
            return None
        separator = separator_of(self.headers[-1])
        row = cells(line, separator)
        if not any(map(is_value, row)) or (not self.rows and not any(map(is_measured, row)) and self.is_heading(row)):
            return None
        columns = self.columns(row, separator)
        if columns is None:
            return None
        self.rows += 1
        blank = next(at for at, cell in enumerate(row) if cell.text.strip()) if separator else 0
        whole = [*self.row[:blank], *row[blank:]] if len(self.row) == len(row) else row
        keys = [cell for cell, name in zip(whole, columns, strict=True) if not is_value(cell) or not name.strip()]
        if keys and not separator:
            keys = [*(cell for cell in self.keys if cell.end < keys[0].start - 1 and not cell.start), *keys]
        values = [(at, cell) for at, cell in enumerate(row) if is_value(cell) and cell not in keys]
        if self.above and all(cell.text.strip(" $").startswith(("(", "[")) for _, cell in values):
            return self.errors(values, separator), {}
        if not values:  # a box of names and values, with no header
            return None
        self.keys, self.row = keys, whole
        names = all_terms(re.sub(r"^\s*50%\s*$", "median", cell.text) for cell in keys)
        settings = {
            word: f"{float(cell.text):g}"
            for cell, name in zip(whole, map(terms, columns), strict=True)
            if ROUND.fullmatch(cell.text) and (not METRICS & set(name) or (cell == whole[0] and "." not in cell.text))
            for word in (*name[-1:], *(each for each in name[:1] if len(each) == 1))  # the N of "N_agents"
        }
        found = [number for at, cell in values for number in numbers_in(cell, names, label_of(columns[at]))]
        self.above = {
            at if separator else cell.end: each
            for at, cell in values
            for each in found
            if cell.start <= each.span[0] < cell.end
        }
        return found, settings

    def is_heading(self, row: list[Cell]) -> bool:
        """A line with whole numbers only, such as "(1) (2)" or "25% 50%", may be a header too."""
        return all(re.match(r"\s*\(|.*%", cell.text) for cell in row if is_value(cell))

    def columns(self, row: list[Cell], separator: str) -> list[str] | None:
        levels: list[list[str]] = []
        for line in reversed(self.headers):
            header = cells(line, separator)
            if separator:
                names = by_count([cell.text for cell in header], row)
            else:
                names = spanning(header, row) if levels else self.by_place(header, row)
            if names and levels:  # an upper line spans the columns to its right
                if not separator and not re.search(r"\S\s{2,}\S|^\s{3}", line):
                    break
                for at in range(1, len(names)):
                    names[at] = names[at].strip() or names[at - 1] * is_value(row[at - 1])
            if names:
                levels.append(names)
            elif levels:
                break
        return [" ".join(reversed(parts)) for parts in zip(*levels, strict=True)] if levels else None

    def by_place(self, header: list[Cell], row: list[Cell]) -> list[str] | None:
        values = [cell for cell in row if is_value(cell)]
        names = columns_under(header, row)
        edges = {edge for word in header for edge in (word.start, word.end)}
        aligned = sum(bool({cell.start, cell.end, cell.end - 1, cell.end + 1} & edges) for cell in values)
        spaced = any(right.start - left.end > 1 for left, right in pairwise(row)) or row[0].start > 0
        covered = all(name for cell, name in zip(row[1:], names[1:], strict=True) if is_measured(cell))
        covered &= any(name for cell, name in zip(row, names, strict=True) if is_value(cell))
        alternations = sum(
            not is_value(left) and is_value(right) and right.start - left.end == 1 for left, right in pairwise(row)
        )
        if alternations > 1 and len(header) != len(row):
            return None
        if covered and (self.rows or 2 * aligned >= len(values) and (spaced or len(values) > 1)):
            return names
        texts = [cell.text for cell in header]
        if len(values) > 1 and row[-len(values) :] == values and len(header) in (len(values), len(values) + 1):
            return [""] * (len(row) - len(values)) + texts[-len(values) :]
        return None

    def errors(self, values: list[tuple[int, Cell]], separator: str) -> list[Number]:
        """In a regression table, the row in brackets has the standard errors of the row above."""
        found = []
        for at, cell in values:
            above = self.above[min(self.above, key=lambda each: abs(each - (at if separator else cell.end)))]
            found += numbers_in(cell, above.label, ("sem",))
        return found


def by_count(header: list[str], row: list[Cell]) -> list[str] | None:
    """A header may lack the cell over the rows' names."""
    return [""] * (len(row) - len(header)) + header if 0 <= len(row) - len(header) <= 1 else None


def spanning(header: list[Cell], row: list[Cell]) -> list[str] | None:
    """The words of a header's upper line, if all of them stand over values."""
    first = next(index for index, cell in enumerate(row) if is_value(cell))
    return columns_under(header, row) if not first or header[0].start > row[first - 1].end else None


def numbers_in(cell: Cell, names: Terms, column: Terms) -> list[Number]:
    found = VALUE.fullmatch(cell.text)
    assert found
    if "accuracy" in names and "f1" in column:  # where scikit-learn's report puts it
        column = ()
    if column in (("0.025",), ("0.975",), ("2.5",), ("97.5",)):
        column = ("ci", "lower" if "2" in column[0] else "upper")
    label, doubt = (*names, *column), BOUND if found["bound"] else None
    spans = [(found.span("value"), label), *([(found.span("spread"), (*label, "std"))] if found["spread"] else [])]
    return [
        Number((cell.start + start, cell.start + end), words, split=split_in(words), doubt=doubt)
        for (start, end), words in spans
    ]
