"""Lays the numbers of all unscored executions out on grids, as a program may print a table, and places tables there."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from bots.planner.catalogue.lines import cleaned
from bots.planner.catalogue.reading import BOUND, Reading
from bots.planner.fields import Observed
from bots.planner.locators import locate
from bots.planner.tables.alignment import Grid, Key, Printed, align
from relay.artifact.shipped.collect import STREAMS
from relay.inputs.papers.cells import Claim
from relay.inputs.published import parse_published
from relay.records import Cell, Placement, Task

LINE, FILE = 10**6, 10**15
"""A place is one whole number, so that the step from one cell to another is a difference."""
MOST_NUMBERS = 50_000
"""Of one file. More are data, and no table."""


class OutputNumber(NamedTuple):
    experiment: str
    reading: Reading
    value: float

    @property
    def is_bound(self) -> bool:
        return self.reading.doubt == BOUND


class OutputNumbers:
    def __init__(self, runs: Mapping[str, Observed]) -> None:
        self.runs = runs

    @cached_property
    def numbers(self) -> list[OutputNumber]:
        found: list[OutputNumber] = []
        for name, run in self.runs.items():
            for file, readings in groupby(run.catalogue.readings, lambda each: each.file):
                start = run.catalogue.unbroken_from.get(file, 0)
                values = ((each, run.catalogue.value(each)) for each in readings if each.line >= start)
                numbers = [OutputNumber(name, each, float(value)) for each, value in values if value]
                is_log = file in STREAMS
                found += numbers[-MOST_NUMBERS:] if is_log or len(numbers) <= MOST_NUMBERS else []
        return found

    def lines(self) -> Iterator[tuple[int, list[Reading]]]:
        """Each with its place."""
        files = groupby(self.numbers, lambda each: (each.experiment, each.reading.file))
        for file, (_, numbers) in enumerate(files):
            for line, (_, readings) in enumerate(groupby((each.reading for each in numbers), lambda each: each.line)):
                yield file * FILE + line * LINE, list(readings)

    @cached_property
    def grid(self) -> Grid:
        left: list[int] = []
        right: list[int] = []
        ruled: list[int] = []
        for place, readings in self.lines():
            left += [place + index for index in range(len(readings))]
            right += [place + LINE // 2 - len(readings) + index for index in range(len(readings))]
            for field, members in groupby(readings, field_of):
                ruled += [place + 100 * field + index for index, _ in enumerate(members)]
        return Grid([each.value for each in self.numbers], [left, right, ruled], [self.blocks()])

    def blocks(self) -> list[int]:
        """For the summaries of several models: a block ends where one of its lines comes again, in other numbers."""
        places, slots = list[int](), dict[tuple[str, int], int]()
        block, seen, form, file = 0, set[str](), "", 0
        for place, readings in self.lines():
            said = " ".join(re.findall(r"[^\W\d]\w+|\b[A-DF-Za-df-z]\b", cleaned(readings[0].source)))
            form = said or f"{form[:200]}+"
            if form in seen or place // FILE != file:
                block, seen, file = block + 1, set(), place // FILE
            seen.add(form)
            places += [block * LINE + slots.setdefault((form, at), len(slots)) for at in range(len(readings))]
        return places


def field_of(reading: Reading) -> int:
    """Its column, where rules or separators keep a row's empty cells."""
    if reading.key:
        return list(reading.row).index(reading.key) if reading.key in reading.row else 0
    return len(re.findall(r"[&|│\t]", reading.source[: reading.span[0]]))


def key_of(claim: Claim) -> Key:
    return claim.result_row, claim.cell.column, claim.cell.part


def by_alignment(
    output: OutputNumbers,
    claims: list[Claim],
    tasks: Mapping[Cell, Task],
    veto: Callable[[dict[Cell, list[OutputNumber]]], bool],
) -> dict[Cell, Placement]:
    """The whole table is tried, and then the tasks alone, as the other rows may be quoted from other papers."""
    own = [each for each in claims if each.cell in tasks]
    shown = {each.cell: parse_published(each.printed) for each in claims}
    percent = {cell for cell, (_, unit) in shown.items() if (tasks[cell].unit if cell in tasks else unit) == "%"}
    columns = {cell.column for cell in percent}
    percent |= {cell for cell in shown if cell not in tasks and cell.column in columns}
    best: tuple[dict[Cell, list[OutputNumber]], frozenset[Cell]] = {}, frozenset()
    for part in (claims, own) if len(own) < len(claims) else (claims,):
        for scaled in dict.fromkeys([frozenset(), frozenset(percent), frozenset(shown)]):
            printed = {}
            for each in part:
                value, scale = shown[each.cell][0], 100 if each.cell in scaled else 1
                printed[key_of(each)] = Printed(value.value / scale, value.step / scale, bool(value.bound))
            places = align(printed, output.grid)
            found = {
                each.cell: [output.numbers[at] for at in places[key]]
                for each in part
                if (key := key_of(each)) in places
            }
            if found and veto(found):
                return {}
            if len(found.keys() & tasks.keys()) > len(best[0].keys() & tasks.keys()):
                best = found, scaled
            if all(each.cell in best[0] for each in own):
                break
    placed = {}
    for cell, (number, *_) in best[0].items():
        usable = cell in tasks and (not number.reading.doubt or (number.is_bound and shown[cell][0].bound))
        if usable and (rule := locate(output.runs[number.experiment].catalogue, tasks[cell], [number.reading])):
            units = {"printed_as": "%"} if cell in percent else {}
            units |= {"unit": "%", "printed_as": "fraction"} if cell in best[1] else {}
            rule = rule.model_copy(update={"located_by": "alignment", "bound": number.is_bound, **units})
            placed[cell] = Placement(experiment=number.experiment, rule=rule)
    return placed
