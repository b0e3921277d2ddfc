"""Compares a value with the numbers that were printed before it, such as each seed's. This reads no code."""

import re
import statistics
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bots.auditor.probes import Prober
from bots.auditor.subject import Subject, step_of
from bots.auditor.suspicions import Suspicion
from bots.execution.executor import outputs_of
from bots.vocabulary import METRICS, SPLITS, words
from relay.records import Execution, Lead, Place
from relay.text import one_line

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
LISTED = re.compile(r"-?\d+\.\d+(?:[, ]+-?\d+\.\d+){2,}")
REPEATS = words("seed run trial restart repeat fold split replicate replication rep")
LINES = 2000


class Series(NamedTuple):
    """Numbers that were printed in lines of one form."""

    shape: str
    """Its lines with `#` for each number, up to its own."""
    values: list[float]
    step: float
    """Of its last digit."""
    line: str
    """The first of its lines, as printed."""

    def __str__(self) -> str:
        return f"the {len(self.values)} printed before it, starting with `{one_line(self.line, 80)}`"


def shape_of(start: str) -> str:
    return " ".join(NUMBER.sub("#", start).split())


def repeated(lines: list[str], first: int) -> dict[str, list[tuple[int, str, str]]]:
    """The numbers that come thrice or more in one shape, each after its line's number and before that line."""
    found: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for number, line in enumerate((line[:500] for line in lines), first):
        if listed := LISTED.search(line):
            found[f"{line[: listed.start()]} [{number}]"] = [(number, each, line) for each in NUMBER.findall(listed[0])]
        for each in (each for each in NUMBER.finditer(line) if "." in each[0]):
            found[shape_of(line[: each.start()])].append((number, each[0], line))
    return {shape: numbers for shape, numbers in found.items() if len(numbers) > 2}


def series_above(prober: Prober, run: Execution, place: Place) -> list[Series]:
    """The series in the lines just before a place. Places that are close together share one pass over those."""
    trial, _, file = place.file.partition("/")
    first = max((place.line // LINES - 1) * LINES, 1)
    around = prober.once(
        ("series", run.evidence, place.file, first),
        lambda: repeated(outputs_of(prober.turn, run)[trial][file].lines(first, first + 2 * LINES), first),
    )
    found = []
    for shape, numbers in around.items():
        above = numbers[bisect(numbers, (place.line - LINES,)) : bisect(numbers, (place.line,))]
        if len(above) > 2:
            number, text, line = above[0]
            found.append((number, Series(shape, [float(each[1]) for each in above], step_of(text), line)))
    return [series for _, series in sorted(found, key=lambda each: each[0])]


def before(subject: Subject, run: Execution) -> tuple[float, list[Series]]:
    """The value as that run printed it, and the series in its scale that no label says are of something else."""
    observation, found = run.observations[subject.task.id], []
    value = observation.value / observation.scale
    for each in series_above(subject.prober, run, observation.places[0]):
        label = words(each.shape.rpartition("#")[2])
        if label & METRICS - subject.asked or (label & SPLITS and not label & SPLITS & (subject.asked | {"test"})):
            continue
        scale = min((1, 100, 0.01), key=lambda by: abs(statistics.median(each.values) * by - value))
        found.append(each._replace(values=[number * scale for number in each.values], step=each.step * scale))
    return value, found


def is_one_value(subject: Subject) -> bool:
    return len(subject.observation.places) == 1 and bool(NUMBER.fullmatch(subject.text))


def best_of(subject: Subject, run: Execution) -> Series | None:
    """A series whose best is the value, where that is not simply its last."""
    (value, found), own = before(subject, run), shape_of(subject.line)
    for each in (each for each in found if each.shape != own):
        best, near = (min if subject.lower_is_better else max)(each.values), (each.step + step_of(subject.text)) / 1.99
        if abs(best - value) <= near < abs(each.values[-1] - value) and len(set(each.values)) > 2:
            return each
    return None


def in_output(subject: Subject) -> Iterator[Suspicion]:
    if subject.empirical and is_one_value(subject) and (found := best_of(subject, subject.run)):
        place = subject.observation.places[0]
        detail = f"The value is the best of {found}."
        yield Suspicion("choice", f"{place.file}:{place.line}", detail, weak=True)


def stand_ins(values: list[float]) -> Iterator[tuple[str, float]]:
    """The mean, and what is sometimes given for it."""
    ranked = sorted(values)
    yield "the mean", statistics.mean(values)
    yield from (("the largest", ranked[-1]), ("the smallest", ranked[0]), ("the sum", sum(values)))
    yield "the median", statistics.median(values)
    yield "the sum divided by n - 1", sum(values) / (len(values) - 1)
    yield "the sum divided by n + 1", sum(values) / (len(values) + 1)
    yield "the mean without the extremes", statistics.mean(ranked[1:-1])
    yield from (("one", each) for each in values[:30])
    for size in range(2, min(len(values), 30)):
        for name, part in (("largest", ranked[-size:]), ("smallest", ranked[:size]), ("first", values[:size])):
            yield f"the mean of the {name} {size}", statistics.mean(part)
        yield f"the mean of the last {size}", statistics.mean(values[-size:])


def printed_statistic(subject: Subject) -> Iterator[Lead]:
    """A mean or a median over seeds or folds must be that of the ones printed."""
    kind = "median" if "median" in subject.asked else "mean"
    if not is_one_value(subject) or not (subject.asked | words(subject.line)) & {kind, "cv"}:
        return
    value, found = before(subject, subject.run)
    found = [each for each in found if words(each.shape) & REPEATS and not words(each.shape) & words("epoch step")]
    own, precise = getattr(statistics, kind), step_of(subject.text)
    same = next((each for each in found if len(set(each.values)) == 1 and "seed" in words(each.shape)), None)
    if (
        same
        and len(found) == 1
        and value not in (0, 1, 100)
        and re.search("(?i)random|shuffle|sample", subject.prober.source)
    ):
        line = one_line(same.line, 80)
        detail = f"Every seed printed the same value, as in `{line}`, so this is one seed, not {len(same.values)}."
        yield Lead(
            violation="statistic", place=subject.prober.experiment.launcher, detail=detail, disposition="uncertain"
        )
    # Pooling folds of unequal sizes gives nearly their mean.
    if any(abs(own(each.values) - value) <= max(precise + each.step, 0.003 * abs(value)) for each in found):
        return
    for each in found:
        for name, other in stand_ins(each.values):
            if abs(other - value) <= (precise + each.step * (len(each.values) if "sum" in name else 1)) / 1.99:
                place = subject.observation.places[0]
                yield Lead(
                    violation="statistic",
                    place=f"{place.file}:{place.line}",
                    detail=f"The value is {name} of {each}.",
                    effect=f"Their {kind} is {own(each.values):.6g}.",
                    disposition="uncertain",
                )
                return
