"""Checks a table's placement against the labels: the numbers may fit, and be another row's, split's or dataset's."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from bots.planner.candidates import Candidates
from bots.planner.catalogue.reading import Reading
from bots.planner.fields import Observed, TriedCommand, conflict
from bots.planner.tables.output import OutputNumber
from bots.planner.task_fields import Wanted
from bots.planner.terms import LOOSE, OWN, Terms, as_written, in_full, is_number, mentioned, names_in, terms
from relay.inputs.papers.cells import Claim
from relay.records import Cell, Experiment, Task
from relay.text import one_line

SIDES: tuple[Callable[[Claim], list[str]], ...] = (lambda claim: claim.row, lambda claim: claim.column)
SUMMARIES = frozenset({"mean", "median", "min", "max", "std"})
NEAR = 60
"""Lines within which another row of the same table may stand."""


def names_of(label: str) -> Terms:
    names = tuple(word for word in names_in(terms(label)) if word not in LOOSE)
    return tuple(word for word in names if word not in OWN) or names


class Sibling(NamedTuple):
    """A table whose caption differs from ours in a name or two, as "men" and "women" do."""

    ours: set[str]
    theirs: set[str]
    objection: str
    """What to say of a number that belongs to it."""


def siblings(caption: str, captions: Iterable[str]) -> Iterator[Sibling]:
    own = set(terms(caption))
    for text in captions:
        other = set(terms(text))
        ours, theirs = (set(names_of(" ".join(sorted(each)))) for each in (own - other, other - own))
        if own & other and 0 < len(ours) <= 2 and 0 < len(theirs) <= 2:
            its, our = spelt(theirs, text), spelt(ours, caption)
            yield Sibling(ours, theirs, f'is for "{its}", but the table\'s caption says "{our}"')


def spelt(names: set[str], caption: str) -> str:
    return " ".join(dict.fromkeys(as_written(each, caption) for each in sorted(names)))


def other_caption(alike: list[Sibling], reading: Reading, experiment: Experiment) -> Iterator[str]:
    """The nearest words that name either table decide."""
    script = posixpath.basename("".join(experiment.scripts[-1:]))
    for context in (reading.near + reading.topic + terms(reading.heading[1]), reading.outer, terms(script)):
        if any(each.ours & set(context) for each in alike):
            return
        yield from (each.objection for each in alike if each.theirs <= set(context))


class LabelVeto:
    """Refuses a placement of one table if the labels of the output speak against it."""

    def __init__(
        self,
        offered: Candidates,
        experiments: Mapping[str, Experiment],
        runs: Mapping[str, Observed],
        claims: list[Claim],
        tasks: Mapping[Cell, Task],
        captions: Iterable[str],
    ) -> None:
        self.offered, self.experiments, self.runs, self.tasks = offered, experiments, runs, tasks
        self.claims = {each.cell: each for each in claims}
        self.rivals = [{names_of(label): label for each in claims for label in side(each)} for side in SIDES]
        self.siblings = list(siblings(claims[0].table.caption, captions))
        self.vetoes: list[str] = []
        self.around = cache(self.neighbours)

    def veto(self, found: dict[Cell, list[OutputNumber]]) -> bool:
        """Where one file has the same numbers in two rows, the one with a conflict is only dropped."""
        for cell, numbers in found.items():
            why = [next(self.conflicts(self.claims[cell], number), "") for number in numbers]
            found[cell] = [number for number, reason in zip(numbers, why, strict=True) if not reason]
            files = {(each.experiment, each.reading.file) for each in found[cell]}
            for number, reason in zip(numbers, why, strict=True):
                if (number.experiment, number.reading.file) not in files:
                    self.vetoes.append(f"`{one_line(number.reading.source, 100)}` {reason}")
                    return True
        return False

    def conflicts(self, claim: Claim, number: OutputNumber) -> Iterator[str]:
        reading, experiment = number.reading, self.experiments[number.experiment]
        said = (*reading.label, *reading.near)
        if task := self.tasks.get(claim.cell):
            wanted = Wanted.of(task)
            # An N is a count, whatever the paper calls it.
            plain = replace(reading, label=tuple(word for word in reading.label if word != "count"))
            yield from filter(None, [conflict(plain, wanted, chosen=True)])
            whole = terms(" ".join([claim.table.caption, *claim.row, *claim.column]))
            if wanted.is_metric and reading.split in ("train", "validation") and reading.split not in whole:
                yield f"is for the {in_full(reading.split)} data"
            candidate = self.offered.typed(experiment.bare_command, wanted, experiment.workdir)
            run = TriedCommand(self.offered, candidate, self.runs[number.experiment], wanted)
            yield from [f"is from a command that {run.conflict}"] if run.conflict else ()
            said += run.said
        asked = SUMMARIES.intersection(terms(" ".join([*claim.row, *claim.column])))
        if asked and not claim.cell.part and (printed := SUMMARIES.intersection(reading.label)) and not asked & printed:
            yield f"is the {in_full(min(printed))}, but the paper has the {in_full(min(asked))}"
        yield from other_caption(self.siblings, reading, experiment)
        for side, rivals in zip(SIDES, self.rivals, strict=True):
            own = [names for label in side(claim) if (names := names_of(label))]
            for names in (names for names in own if not has(names, (*said, *reading.outer))):
                others = (each for each in rivals if each not in own and not set(each) <= set(sum(own, ())))
                if other := next((each for each in others if has(each, reading.label + reading.near)), None):
                    yield f'is for "{rivals[other]}", but the paper has "{rivals[names]}" there'
                if any(has(names, each) for each in self.around(number.experiment, reading.file, reading.line)):
                    yield f'is not the line that names "{rivals[names]}"'

    def neighbours(self, experiment: str, file: str, line: int) -> list[Terms]:
        """The labels of the lines nearby that have as many numbers."""
        lines = self.runs[experiment].catalogue.by_line
        near = (lines.get((file, at), []) for at in range(line - NEAR, line + NEAR + 1))
        alike = (readings for readings in near if len(readings) == len(lines[file, line]))
        return list({(*each.label, *each.near) for readings in alike for each in readings})


def has(names: Terms, words: Terms) -> bool:
    """A number alone names nothing, as the (1) of a regression's column."""
    return not all(map(is_number, names)) and mentioned(names, words) == set(names)
