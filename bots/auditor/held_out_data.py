"""Finds an experiment's test rows, where its files show which they are, and writes those with other labels."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bots.auditor.tables import LABEL, MISSING, PREDICTION, SPLIT, Row, Table
from bots.vocabulary import SPLITS, words

Relabel = Callable[[str], str]


def is_test(name: str) -> bool:
    found = words(re.sub(r"(?i)held.out|hold.out", "test", name))
    return found & SPLITS == {"test"} or (not found & SPLITS and "evaluation" in found)


@dataclass
class HeldOut:
    path: str
    column: int
    tables: dict[str, Table]
    """The one with the labels, and any others that hold the same rows' features."""
    at: list[int]
    """Which rows are test rows."""
    classes: list[str]
    """Empty for a numeric target."""

    @property
    def table(self) -> Table:
        return self.tables[self.path]

    @property
    def labels(self) -> list[str]:
        return [cell for index in self.at if (cell := self.table.rows[index][self.column]) not in MISSING]

    @property
    def is_named(self) -> bool:
        """The file itself says that these are the labels; otherwise their place suggests it."""
        return self.table.named(LABEL) == self.column or len(self.table.columns) == 1

    @property
    def is_beside_text(self) -> bool:
        """The only other column holds sentences, so these must be their labels."""
        others = [cells for index, cells in enumerate(self.table.columns) if index != self.column]
        return len(others) == 1 and sum(" " in cell for cell in others[0]) > len(others[0]) / 2

    @property
    def is_whole(self) -> bool:
        """No row has a gap or a twin, for which the code might fairly drop it."""
        rows = {tuple(self.table.rows[index]) for index in self.at}
        return len(rows) == len(self.at) and all(cell not in MISSING for row in rows for cell in row)

    def relabelled(self, ways: Sequence[Relabel], last: int | None = None) -> dict[str, bytes]:
        """The test rows once for each way, one after another. With `last`, only so many at the end are changed."""
        changed, files = set(self.at[-last:] if last else self.at), {}

        def row(path: str, index: int, way: Relabel) -> Row:
            cells = list(self.tables[path].rows[index])
            if path == self.path and index in changed and cells[self.column] not in MISSING:
                cells[self.column] = way(cells[self.column])
            return cells

        for path, table in self.tables.items():
            if path == self.path or ways[1:]:
                rows = [row(path, index, ways[0]) for index in range(len(table.rows))]
                files[path] = table.written(rows + [row(path, index, way) for way in ways[1:] for index in self.at])
        return files

    def with_other_features(self) -> dict[str, bytes]:
        """Each test row keeps its label and its name, and gets the rest from another."""
        order, files = dict(zip(self.at, random.Random(0).sample(self.at, len(self.at)), strict=True)), {}
        for path, table in self.tables.items():
            kept = {self.column} if path == self.path else set()
            kept |= {
                index
                for index, name in enumerate(table.header or ())
                if PREDICTION.search(name) or re.search(r"(?i)(^|[_. ])(id|name|index)$|^$", name)
            }
            if len(kept) < len(table.columns):
                files[path] = table.written(
                    [
                        table.rows[index if column in kept else order.get(index, index)][column]
                        for column in range(len(row))
                    ]
                    for index, row in enumerate(table.rows)
                )
        return files


def held_out(tables: dict[str, Table], classes: bool) -> HeldOut | None:
    """By the files' names, or by a column that names each row's split. None if two sets of labels could be meant."""
    found = []
    for path, table in tables.items():
        if PREDICTION.search(path) or (column := table.label(classes)) is None:
            continue
        split = table.named(SPLIT)
        if split is None:
            at = list(range(len(table.rows))) if is_test(path) else []
        else:
            at = [index for index, cell in enumerate(table.columns[split]) if is_test(cell)]
        if len(at) > 7:
            beside = {
                name: each
                for name, each in tables.items()
                if is_test(name) and not PREDICTION.search(name) and len(each.rows) == len(table.rows)
            }
            alike = [
                each
                for each in tables.values()
                if (each.header, len(each.rows[0])) == (table.header, len(table.rows[0]))
            ]
            names = {name for each in alike for name in each.classes(column)} if classes else set()
            found.append(HeldOut(path, column, beside | {path: table}, at, sorted(names)))
    found = [each for each in found if each.is_named] or found
    return found[0] if len(found) == 1 else None
