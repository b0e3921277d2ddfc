"""Chooses the lines of a long log that are catalogued. Every line is looked at, and only repeats are left out.

A line is left out if it differs from hundreds before it only in its numbers, and is neither the first nor among the
last of its form between two headings, nor where a count starts again, nor beside a number that a task names.
"""

import itertools
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bots.planner.catalogue.lines import cleaned, is_name, numbers, values_in
from bots.planner.catalogue.text import KERAS_BAR, LONGEST_LINE, MEASURED
from bots.planner.terms import COUNTERS, METRICS
from relay.text import with_zeros

ROUTINE, RESTARTS = 200, 20
"""So many lines of each form are always kept, and so many places where each of its counts starts again."""
SIMPLE = re.compile(r"\d+(\.\d+)?(e[-+]?\d+)?")
ROUND = re.compile(r"\d+(\.\d\d?)?")
SHAPES = 50_000

Line = tuple[int, int, str]
"""Its place among the lines and their redraws, its number, and its text."""


class NamedNumbers(NamedTuple):
    """The numbers that tasks name."""

    counts: frozenset[float] = frozenset()
    """As an epoch, a step or a fold."""
    others: frozenset[float] = frozenset()


@dataclass(slots=True, eq=False)
class Form:
    """The lines that differ only in their numbers."""

    seen: int = 0
    is_sampled: bool = False
    counts: dict[int, float] = field(default_factory=dict)
    restarts: dict[int, int] = field(default_factory=dict)
    named: list[tuple[int, float]] = field(default_factory=list)


class Shape:
    """Where the numbers are in the lines that differ only in their digits."""

    def __init__(self, line: str, named: NamedNumbers) -> None:
        clean = cleaned(line)
        self.is_blank = not re.search(r"[^\W_]", clean)
        self.is_bar = bool(KERAS_BAR.match(clean))
        found, every, rest = numbers(clean)[0], values_in(clean), list(clean)
        self.is_labelled = any(METRICS & set(each.label) or not each.label for each in found)
        self.values = [slice(*each.span) for each in found]
        labels = {each.span: each.label for each in found}
        self.counts: list[tuple[int, slice]] = []
        """The numbers that may count something."""
        self.counters: list[str] = []
        self.watched: list[tuple[int, slice, frozenset[float]]] = []
        for index, each in enumerate(every):
            settings, at = dict[str, str](), slice(*each.span())
            counter = next(iter(COUNTERS & settings.keys()), None) if is_name(clean, each, settings) else None
            fractional = COUNTERS.intersection(labels.get(each.span(), ())[-1:])  # as in "epoch: 1.25"
            self.counters += [counter] if counter else fractional
            if ROUND.fullmatch(each[0]) or (fractional and SIMPLE.fullmatch(each[0])):
                self.counts.append((index, at))
            wanted = named.counts if counter else named.counts | named.others
            self.watched += [(index, at, wanted)] * bool(wanted and SIMPLE.fullmatch(each[0].lstrip("+-")))
            rest[at] = "#".ljust(len(each[0]), "\0")
        text = "".join(rest)
        self.names = [slice(*each.span()) for each in re.finditer("[0-9]+", text)]
        """Digits that are part of a name, such as "top5"."""
        self.words = " ".join(re.sub("[0-9]", "0", text.replace("\0", "")).split())


class Sample:
    def __init__(self, named: NamedNumbers, entire: Container[int]) -> None:
        self.named, self.entire = named, entire
        self.kept: dict[int, Line] = {}
        self.size = 0
        self.shapes: dict[str, Shape | None] = {}
        self.forms: dict[tuple[str, ...], Form] = {}
        self.ends: dict[Form, deque[tuple[Line, tuple[Line, ...]]]] = {}
        """The last lines of each form in this stretch, each with the lines that said which epoch or fold it is in."""
        self.counted: dict[str, Line] = {}
        self.heading: Form | None = None
        """The form of this stretch, if it is one heading again and again. Else it is one of results."""
        self.places = itertools.count()

    def keep(self, *lines: Line) -> None:
        for line in lines:
            self.size += 0 if line[0] in self.kept else len(line[2]) + 1
            self.kept[line[0]] = line

    def close(self) -> None:
        """Ends a stretch."""
        for ends in self.ends.values():
            for line, counted in ends:
                self.keep(line, *counted)
        self.ends, self.counted = {}, {}

    def shape(self, masked: str, text: str) -> Shape | None:
        """None for one that is new, since most that come once never come again."""
        if masked in self.shapes:
            self.shapes[masked] = Shape(text, self.named)
        elif len(self.shapes) < SHAPES:
            self.shapes[masked] = None
        return self.shapes.get(masked)

    def add(self, piece: str, first: int) -> None:
        for number, text, masked in redraws(piece, first):
            if not text or len(text) > LONGEST_LINE:
                continue
            line, shape = (next(self.places), number, text), self.shapes.get(masked) or self.shape(masked, text)
            if not shape or (shape.is_bar and (bar := KERAS_BAR.match(cleaned(text))) and bar[1] and bar[1] == bar[2]):
                self.close()
                self.keep(line)
            elif not shape.is_blank:
                self.take(line, shape)

    def take(self, line: Line, shape: Shape) -> None:
        text = line[2]
        key = (shape.words, *[text[at] for at in shape.names]) if shape.names else (shape.words,)
        form = self.forms.get(key) or self.forms.setdefault(key, Form())
        heading = None if shape.is_labelled or any(MEASURED.search(text[at]) for at in shape.values) else form
        named = form.named
        if shape.watched:
            named = [(index, value) for index, at, wanted in shape.watched if (value := abs(float(text[at]))) in wanted]
        if heading is not self.heading or named != form.named:
            self.close()
            self.heading, form.named = heading, named
        ends, restarts = self.ends.get(form), False
        for index, at in shape.counts:
            count = float(text[at])
            if count < form.counts.get(index, 0) and form.restarts.get(index, 0) < RESTARTS:
                form.restarts[index], restarts = form.restarts.get(index, 0) + 1, True
            form.counts[index] = count
        for name in shape.counters:
            self.counted[name] = line
        counted = tuple(self.counted.values())
        form.seen += 1
        if ends is None or restarts or form.seen <= ROUTINE or line[1] in self.entire:
            self.keep(line, *counted)
            for earlier, its in ends if ends and restarts else ():
                self.keep(earlier, *its)
        if ends is None:
            ends = self.ends[form] = deque(maxlen=3 if heading else 2)
        elif not form.is_sampled and len(ends) == ends.maxlen and ends[0][0][0] not in self.kept:
            form.is_sampled = True
        ends.append((line, counted))

    def is_sampled(self, text: str) -> bool:
        """Whether any line of its form was left out."""
        shape = self.shapes.get(with_zeros(text)) or Shape(text, self.named)
        form = self.forms.get((shape.words, *[text[at] for at in shape.names]))
        return bool(form and form.is_sampled)

    def lines(self) -> list[tuple[int, str]]:
        self.close()
        return [line[1:] for line in sorted(self.kept.values())]


def redraws(piece: str, first: int) -> Iterator[tuple[int, str, str]]:
    """Each line or redraw of one, with its number, and once more with a 0 for each digit."""
    numbered: Iterable[int] = itertools.count(first)
    if "\r" in piece:
        numbered = [at for at, line in enumerate(piece.split("\n"), first) for _ in range(line.count("\r") + 1)]
        piece = piece.replace("\r", "\n")
    return zip(numbered, piece.split("\n"), with_zeros(piece).split("\n"), strict=False)
