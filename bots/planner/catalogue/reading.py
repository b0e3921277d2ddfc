"""The record of one number of the output: its place, and the words that say what it is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from bots.planner.terms import METRICS, SPLITS, Terms

Key = TypeVar("Key")
SETTING = re.compile(r"-?\d+(\.\d{1,2})?|0\.0+\d|\de-\d+")
"""A number so round that it may be a setting rather than a result."""
BOUND = "it is only a bound, written with < or >"


@dataclass(slots=True, eq=False)
class Reading:
    file: str
    line: int
    text: str
    """Its digits."""
    source: str
    """The line as printed."""
    label: Terms
    """Its own words: those beside it, or its row's and its column's."""
    near: Terms = ()
    """The rest of its line, and the headings just above."""
    outer: Terms = ()
    """Earlier headings that still hold, and the file's name."""
    topic: Terms = ()
    """The heading just above, which may name the quantity for all below it."""
    split: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """Other numbers that say which this is, by name: k=5, and counters such as the epoch and the fold."""
    counted: bool = False
    """Its own line has a counter."""
    form: str = ""
    """The same for the numbers that one statement printed."""
    span: tuple[int, int] = (0, 0)
    heading: tuple[int, str] = (0, "")
    """The line above that names its section, with its number."""
    listed: tuple[int, int] | None = None
    """The span of the list of numbers that it is in."""
    doubt: str | None = None
    """Why its digits may be misread."""
    implied: bool = False
    """Only a library's format says what it is."""
    sampled: bool = False
    """The log has more lines of its form than are catalogued."""
    key: str | None = None
    row: Mapping[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> frozenset[str]:
        return METRICS.intersection(self.label)

    @property
    def place(self) -> str:
        return f"{self.file.removeprefix('src/')} line {self.line}"


def split_in(words: Terms) -> str | None:
    """The last that is named."""
    return next((word for word in reversed(words) if word in SPLITS), None)


def grouped_by(readings: Iterable[Reading], key: Callable[[Reading], Key]) -> dict[Key, list[Reading]]:
    found: dict[Key, list[Reading]] = {}
    for each in readings:
        found.setdefault(key(each), []).append(each)
    return found


def by_label(readings: list[Reading]) -> dict[tuple[Terms, Terms], list[Reading]]:
    return grouped_by(readings, lambda each: (each.label, each.topic))
