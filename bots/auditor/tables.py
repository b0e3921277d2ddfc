"""Reads a data file as rows and columns, finds its labels, and writes it back in the same form."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

LABEL = re.compile(r"(?i)(true|gold|class)?[_ .]?(labels?|targets?|y|class|outcome|response|gold|truth)([_ .]?true)?")
PREDICTION = re.compile(r"(?i)(?<![a-z])(pred(s|icted|ictions?)?|y_?hat|probs?|submission|outputs?)(?![a-z])")
SPLIT = re.compile(r"(?i)split|set|subset|partition|part|usage")
MISSING = ("", "NA", "NaN", "nan", "?", "null", "-", '"-"', '""')
MOST_CLASSES = 12
Row = list[str]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", cell))


@dataclass(frozen=True)
class Table:
    header: Row | None
    rows: list[Row]
    separator: str
    """`{` for one JSON object a line, and `[` for a list of them. Their cells are kept as JSON."""

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        return list(zip(*self.rows, strict=True))

    def named(self, pattern: re.Pattern[str]) -> int | None:
        found = [index for index, name in enumerate(self.header or ()) if pattern.fullmatch(name.strip())]
        return found[0] if len(found) == 1 else None

    def classes(self, column: int) -> Counter[str]:
        """Empty if the column has too many values to be one of classes."""
        counts = Counter(cell for cell in self.columns[column] if cell not in MISSING)
        return counts if 1 < len(counts) <= min(MOST_CLASSES, len(self.rows) // 3) else Counter()

    def label(self, classes: bool) -> int | None:
        """The column of that name; or else the last, the first or the only one that could hold labels."""
        fitting = [
            index
            for index, cells in enumerate(self.columns)
            if (self.classes(index) if classes else all(is_number(cell) or cell in MISSING for cell in cells))
            and index != self.named(SPLIT)
        ]
        if (named := self.named(LABEL)) is not None:
            return named if named in fitting else None
        last = len(self.columns) - 1 - (self.named(SPLIT) == len(self.columns) - 1)
        usual = [index for index in ((last, 0) if classes else (last,)) if index in fitting]
        return next(iter(usual or (fitting if len(fitting) == 1 else ())), None)

    def written(self, rows: Iterable[Sequence[str]]) -> bytes:
        if self.separator in "{[":
            records = [json.dumps(dict(zip(self.header or (), map(json.loads, row), strict=True))) for row in rows]
            return ("\n".join(records) + "\n" if self.separator == "{" else f"[{', '.join(records)}]").encode()
        lines = [*([self.header] if self.header else []), *rows]
        if self.separator not in ",;":
            return "".join(self.separator.join(row) + "\n" for row in lines).encode()
        writer = csv.writer(text := io.StringIO(), delimiter=self.separator, lineterminator="\n")
        writer.writerows(lines)
        return text.getvalue().encode()


def table_in(content: bytes) -> Table | None:
    """None unless every row has the same cells, since only then can it be written back as it was."""
    with suppress(ValueError, csv.Error, AttributeError, LookupError, RecursionError):
        text = content.decode()
        lines = [line for line in text.splitlines() if line.strip()]
        if (opening := text.lstrip()[0]) in "{[":
            records = json.loads(text) if opening == "[" else [json.loads(line) for line in lines]
            keys = list(records[0].keys())
            rows = [[json.dumps(record[key]) for key in keys] for record in records if record.keys() == {*keys}]
            return Table(keys, rows, opening) if len(rows) == len(records) > 7 else None
        for separator in ("\t", ",", ";", "|", " ", "\x1f"):
            rows = list(csv.reader(lines, delimiter=separator)) if separator in ",;" else []
            rows = rows or [line.split(separator) for line in lines]
            widths = set(map(len, rows))
            if len(rows) > 8 and len(widths) == 1 and (widths != {1} or separator == "\x1f"):
                if separator == "\x1f" and any(re.search(r"[\s,;]", line.strip()) for line in lines):
                    return None
                body = Table(None, rows[1:], separator)
                return replace(body, header=rows[0]) if is_header(rows[0], body) else replace(body, rows=rows)
    return None


def is_header(first: Row, body: Table) -> bool:
    """A word stands over numbers, or over classes of which it is none."""
    return any(
        not is_number(cell)
        and cell not in body.columns[index]
        and (is_number(body.rows[0][index]) or body.classes(index))
        for index, cell in enumerate(first)
    )
