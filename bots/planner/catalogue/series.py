"""Numbers that one statement printed again and again: over the epochs, for each fold, or for no stated reason."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from bots.planner.catalogue.reading import Reading, grouped_by
from bots.planner.terms import FOLDS, WORDS


class Series(NamedTuple):
    """One such number, or all that belong together."""

    kind: Literal["single", "epochs", "folds", "repeats"]
    readings: list[Reading]

    @property
    def last(self) -> Reading:
        return self.readings[-1]

    @property
    def is_sampled(self) -> bool:
        return any(each.sampled for each in self.readings)


def statement_of(reading: Reading) -> object:
    """The same for the numbers that may make one series."""
    name = tuple(word for word in reading.label if not word[0].isdecimal())
    return reading.file, reading.form, name, reading.split, reading.listed and reading.line


def grouped(readings: list[Reading]) -> list[Series]:
    groups = grouped_by(sorted(readings, key=lambda each: (each.file, each.line)), statement_of)
    return [series for group in groups.values() for series in classified(group)]


def counts(group: list[Reading], name: str) -> list[float] | None:
    found = [float(each.settings[name]) for each in group if name in each.settings]
    return found if len(found) == len(group) and len(set(found)) > 1 else None


def classified(group: list[Reading]) -> Iterator[Series]:
    if len(group) == 1:
        yield Series("single", group)
        return
    folds = next(filter(None, (counts(group, name) for name in sorted(FOLDS))), None)
    if folds and len(set(folds)) == len(group):
        yield Series("folds", group)
        return
    counter = next((name for name in WORDS["epochs"] if counts(group, name)), "")
    epochs, restarts = counts(group, counter), [each.settings.get(f"{counter} restarts") for each in group]
    # A count that starts again means another model or fold. Two under a count could be "before" and "after".
    if epochs and (group[0].counted or (len(group) > 2 and all(a != b for a, b in pairwise(epochs)))):
        starts = [
            0,
            *(at + 1 for at, (a, b) in enumerate(pairwise(epochs)) if b < a or restarts[at] != restarts[at + 1]),
            len(group),
        ]
        parts = [group[start:end] for start, end in pairwise(starts)]
        if len(parts) == 1 or all(len(part) > 1 for part in parts):
            yield from (Series("epochs", part) for part in parts)
            return
    numbered = counts(group, "#") in ([*range(len(group))], [*range(1, len(group) + 1)])  # as in "[3/10]"
    sections = grouped_by(group, lambda each: (each.label, each.near, each.outer))
    if numbered or len(sections) == 1:
        yield Series("repeats", group)
    else:
        yield from (series for section in sections.values() for series in classified(section))
