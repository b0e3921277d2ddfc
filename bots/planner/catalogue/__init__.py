"""The catalogue: every number that an execution wrote, as one `Reading` each, with the words that label it.

To teach it an output format, first record an example in tests/planner_items/NAME.toml: copy tabulate-grid.toml, and put
in your output and the values that it holds. `python ops/benchmark_planner.py -v NAME` then says which of them are
found, and why not. Add to one of these until all are right; from then on the test suite fails if one is not.

    What is new                                          Where it goes
    a kind of file, such as XML                          a function in `FILE_FORMATS`, at the end of files.py, and its
                                                         suffix in `READABLE` in bots/execution/executor.py
    a line whose labels do not stand by their numbers    a function in `LINE_FORMATS`, at the end of lines.py
    digits that are no value, such as a log's prefix     `NOISE` in lines.py
    a way to draw a table's columns                      `SEPARATORS` in tables.py
    a library whose lines imply their split              a class like `Keras` in text.py, called from `in_text`
    a name or an abbreviation of a metric                `metrics`, `[phrases]` or `[synonyms]` in ../terms.toml

A format only labels numbers. Which of them a task means is decided in ../match/.
"""

import re
import sys
from collections.abc import Container, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from bots.planner.catalogue.files import FILE_FORMATS
from bots.planner.catalogue.index import Index
from bots.planner.catalogue.line_filter import NamedNumbers, Sample
from bots.planner.catalogue.logs import SHORT, beginning, end_of, numbered, start_of_last
from bots.planner.catalogue.reading import Reading, by_label, grouped_by
from bots.planner.catalogue.text import LONGEST_LINE, in_text
from bots.planner.terms import as_written, terms
from relay.artifact.shipped import collect, numerals
from relay.artifact.shipped.windows import found_in
from relay.inputs.papers.pictures import PICTURES
from relay.records import Rule
from relay.text import one_line

SEARCHED_MB = 10
"""Of a log with more than this besides its repeats, only the end is catalogued, and no label confirms a value."""


class Found(NamedTuple):
    """What a rule's pattern or key finds."""

    catalogued: list[tuple[int, str]]
    """The line and the text of each hit, in a long log only of those that are catalogued."""
    ordinals: dict[tuple[int, str], int]
    """Which of all the hits each of those is, from 1; of equal ones the last."""
    total: int
    differ: bool


class Catalogue:
    """The numbers of one execution's output."""

    def __init__(
        self, written: Mapping[str, collect.Output], named: NamedNumbers | None = None, unbroken: int = 0
    ) -> None:
        """No line is left out among the last `unbroken` numbers of a log."""
        self.named, self.unbroken = named or NamedNumbers(), unbroken
        written = {name: output for name, output in written.items() if not name.lower().endswith(PICTURES)}
        self.rewritten = {name for name, output in written.items() if output.fresh_from is None}
        """Shipped files that the run replaced. If one holds a value, the launcher deletes it first."""
        self.appended = [name.removeprefix("src/") for name, output in written.items() if output.fresh_from]
        self.written = {name: output._replace(fresh_from=output.fresh_from or 0) for name, output in written.items()}
        self.kept: dict[str, set[tuple[int, str]]] = {}
        """For each long log, the line and the text of each number that is catalogued."""
        self.unbroken_from: dict[str, int] = {}
        """For each long log, the line from which none is left out."""
        self.cut: set[str] = set()
        """The logs of which only the end is catalogued."""
        self.searches: dict[tuple[str, str, int], set[str]] = {}
        self.finds: dict[str, Found] = {}
        self.left_out: dict[tuple[str, int], list[Reading]] = {}

    @cached_property
    def readings(self) -> list[Reading]:
        return [reading for name in self.written for reading in self.of_file(name)]

    @cached_property
    def index(self) -> Index:
        return Index(self.readings)

    @cached_property
    def is_sampled(self) -> bool:
        return any(each.sampled for each in self.readings)

    def of_file(self, name: str) -> list[Reading]:
        """By the first format that takes the file, or else as text."""
        output = self.written[name]
        for read in FILE_FORMATS:
            if (found := read(name, output)) is not None:
                return found
        if len(text := beginning(output.pieces(new=True), SHORT + 1)) <= SHORT:
            return list(in_text(name, list(enumerate(text.split("\n"), output.first_line()))))
        self.unbroken_from[name] = start = start_of_last(output, self.unbroken) if self.unbroken else sys.maxsize
        found = self.of_long_log(name, range(start, sys.maxsize))
        self.kept[name] = {(each.line, each.text) for each in found}
        return found

    def of_long_log(self, name: str, entire: Container[int]) -> list[Reading]:
        """No redraw of the `entire` lines is left out."""
        sample, most = Sample(self.named, entire), SEARCHED_MB * 10**6
        for first, piece in numbered(self.written[name]):
            sample.add(piece, first)
            if sample.size > most:
                self.cut.add(name)
                del sample
                return list(in_text(name, end_of(self.written[name], entire, most)))
        found = list(in_text(name, sample.lines()))
        for each in found:
            each.sampled = sample.is_sampled(each.source)
        return found

    def found(self, where: Mapping[str, Any], file: str, folds: bool) -> Found:
        """Raises `NoValue`. With `folds`, each number of a list is a hit."""
        if (key := repr((where, folds))) not in self.finds:
            kept, catalogued, ordinals = self.kept.get(file), [], {}
            total, first, differ = 0, "", False
            every = collect.hits(where, self.written)
            for total, hit in enumerate(chain.from_iterable(map(collect.listed, every)) if folds else every, 1):
                first = first if total > 1 else hit.text
                differ |= hit.text != first
                if kept is None or (hit.line, hit.text) in kept:
                    catalogued.append((hit.line, hit.text))
                    ordinals[hit.line, hit.text] = total
            self.finds[key] = Found(catalogued, ordinals, total, differ)
        return self.finds[key]

    @cached_property
    def commas(self) -> dict[str, str]:
        """For a file whose other numbers show it, what the comma of 1,344 marks."""
        signs: dict[str, set[str]] = {}
        for each in self.readings:
            if re.search(r",\d{3},|\.\d+$", each.text) and not re.search(r"\.\d{3}\.", each.text):
                signs.setdefault(each.file, set()).add("thousands")
            elif re.search(r",(\d\d?|\d{4,})$|^\D?0,", each.text):
                signs.setdefault(each.file, set()).add("decimal")
        return {name: found.pop() for name, found in signs.items() if len(found) == 1}

    def value(self, reading: Reading) -> str | None:
        """Only ever compared with another number of the output, and never with a published one."""
        try:
            return numerals.plain(reading.text, self.commas.get(reading.file))
        except ValueError:
            return None

    def hits(self, rule: Rule) -> list[collect.Hit]:
        """What a rule reads here. Raises `NoValue`."""
        return collect.find(rule.model_dump(), self.written)

    def read_by(self, rule: Rule) -> Reading | None:
        """The record of the number that a rule reads, or of the last if it reads several. Raises `NoValue`."""
        return self.at(self.hits(rule)[-1], rule.key)

    def at(self, hit: collect.Hit, key: str | None = None) -> Reading | None:
        """The record of a number that a rule has found."""
        place = (hit.file, hit.line)
        here = self.by_line.get(place, [])
        if hit.file in self.kept and (hit.line, hit.text) not in self.kept[hit.file]:
            if place not in self.left_out:
                self.left_out[place] = [
                    each for each in self.of_long_log(hit.file, [hit.line]) if each.line == hit.line
                ]
            here = self.left_out[place]
        here = [each for each in here if each.text.endswith(hit.text)]
        exact = [
            each
            for each in here
            if (each.key == key if each.key else each.span[1] == (hit.column or 0) + len(hit.text))
        ]
        return next(iter(exact), None)

    def quote(self, term: str, reading: Reading) -> str:
        """A term of a number's label as the output spells it, in quotation marks. A table's header may have it."""
        texts = [reading.source, reading.heading[1]]
        if term not in terms(reading.source) and reading.file not in self.kept:
            texts += reversed(self.written[reading.file].lines(max(reading.line - 50, 1), reading.line))
        return f'"{one_line(as_written(term, *(text[:LONGEST_LINE] for text in texts)), 60)}"'

    @cached_property
    def by_line(self) -> dict[tuple[str, int], list[Reading]]:
        return grouped_by(self.readings, lambda each: (each.file, each.line))

    @cached_property
    def by_label(self) -> dict[tuple[tuple[str, ...], tuple[str, ...]], list[Reading]]:
        """A long log has few labels, so each is judged once."""
        return by_label(self.readings)

    def search(self, file: str, pattern: str, first: int = 0) -> set[str]:
        """The matches in a file; or what the pattern's group matches in its `first` characters."""
        if (key := (file, pattern, first)) not in self.searches:
            pieces = self.written[file].pieces()
            found = re.findall(pattern, beginning(pieces, first)) if first else found_in(pieces, pattern)
            self.searches[key] = set(found)
        return self.searches[key]

    def cleared_for(self, file: str | None) -> list[str]:
        return [name.removeprefix("src/") for name in collect.files_for(file, self.written) if name in self.rewritten]
