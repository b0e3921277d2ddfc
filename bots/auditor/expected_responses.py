"""Does a value move as it must? One probe asks that of every measure of skill; the others run on a suspicion."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bots.auditor import series, splits
from bots.auditor.adjustments import adjustments, converts, is_odd, with_other
from bots.auditor.held_out_data import HeldOut, Relabel, held_out
from bots.auditor.inputs import data_probe, disturbance
from bots.auditor.probes import NO_TIME, Probe, Subject
from bots.auditor.skill_metrics import OF_CLASSES, SKILL, Law, law_for
from bots.auditor.suspicions import Disposition, Suspicion
from bots.auditor.tables import PREDICTION
from bots.vocabulary import SPLITS, words
from relay.records import Lead

LARGEST = 20 << 20
"""Of a test file that is made several times as long."""
SAYS_BEST = r"(?i)\breport\w*\b[^.\n]{0,60}\b(best|highest|maximum|peak)\b[^.\n]{0,30}\btest\b"
SAYS_PART = r"(?i)\b(first|last|random|subset of|subsample of|sample of) \d+\b|\bsub-?(set|sample)\b"
SAYS_ALL = r"(?i)\b(all|every|whole|entire|full|complete)\b[^.\n]{0,20}\b(test|held.out|evaluation|reference)\b"
HINTS = r"(?i)\b(best|highest|maximum|oracle|upper bound|first|subset|only|transductive)\b"
"""With one of these the authors may have said what they do, so a person must judge."""
SAYS_STORED = r"(?i)\b(released|shipped|stored|saved|provided|submitted|system)\b[^.\n]{0,30}\b(predictions|outputs)\b"


class Outcome(NamedTuple):
    holds: bool | None
    """None if it could not be shown either way."""
    effect: str
    probes: tuple[str, ...] = ()
    value: float | None = None


class Trial:
    """The probes of one value whose test rows are known."""

    def __init__(self, subject: Subject, test: HeldOut, law: Law) -> None:
        self.subject, self.prober, self.test, self.law = subject, subject.prober, test, law
        self.scale = subject.percent if subject.head not in ("mse", "rmse", "mae") else 1
        self.value = subject.value / self.scale
        self.step = series.step_of(subject.text) * abs(subject.first.scale) / self.scale

    def run(self, what: str, ways: list[list[Relabel]], expected: float) -> Outcome:
        probes = [self.prober.probe(what, self.test.relabelled(each)) for each in ways]
        names = tuple(probe.name for probe in probes if probe)
        values = [value / self.scale for probe in probes if probe and (value := self.subject.seen(probe)) is not None]
        if len(values) < len(ways):
            return Outcome(None, NO_TIME if None in probes else f"With {what}, the run gave no value.", names)
        value = statistics.mean(each**self.law.power for each in values) ** (1 / self.law.power)
        effect = f"With {what}, the value was {value * self.scale:.6g}"
        if abs(value - expected) <= 1.01 * self.step + 1e-6 * abs(expected):
            return Outcome(True, f"{effect}, as it must be.", names, value)
        return Outcome(False, f"{effect}; the same predictions would give {expected * self.scale:.6g}.", names, value)

    @cached_property
    def together(self) -> Outcome | None:
        if not self.law.together or self.prober.size(self.test.path) * len(self.law.together[0]) > LARGEST:
            return None
        ways, expected = self.law.together
        return self.run(self.law.told + " in copies of the test rows" * bool(ways[1:]), [ways], expected(self.value))

    @cached_property
    def apart(self) -> Outcome:
        """No row is added, so this suits a program that knows how many there are."""
        if len(self.law.ways) > 4:
            return Outcome(None, "There are too many classes to probe each.")
        found = self.run(self.law.told, [[way] for way in self.law.ways], self.law.expected(self.value))
        if found.holds is False:
            again = self.prober.probe("nothing changed", {})
            if not again or self.subject.seen(again) != self.subject.value:
                return found._replace(holds=None, effect=f"{found.effect} But the run does not repeat exactly.")
        return found

    @cached_property
    def tail(self) -> Outcome:
        last = len(self.test.at) // 5 | 1  # of an odd number of swaps, the gains and losses cannot cancel
        probe = self.prober.probe(f"the last {last} test labels changed", self.test.relabelled(self.law.ways[:1], last))
        return moves(self.subject, probe, f"the last {last} of {len(self.test.at)} test labels changed")

    def settle(self, suspicion: Suspicion) -> Outcome:
        """By the cheapest probe that could confirm it."""
        whole = self.together
        if suspicion.kind in ("first rows", "some rows"):
            if whole and whole.holds and self.subject.head != "mae":
                return whole
            # The last rows count, which leaves a sample from all over.
            unsettled = self.tail.holds and suspicion.kind == "some rows"
            return self.tail._replace(holds=None) if unsettled else self.tail
        return whole if whole and whole.holds and (self.law.sees_choice or suspicion.kind == "split") else self.apart

    def is_proven(self, outcome: Outcome) -> bool:
        """Whether the column is surely the labels as the code takes them, so that a broken law is the code's fault."""
        if len(self.test.classes) != 2 or outcome.value is None:
            return False
        return self.test.is_named or abs(outcome.value - self.law.expected(self.value)) < abs(
            outcome.value - self.value
        )

    def unprompted(self) -> Iterator[Lead]:
        """The one probe that needs no suspicion, and what follows if it fails."""
        outcome = self.together if self.together and self.together.holds else self.apart
        suspicion = Suspicion("leak", self.test.path, "The predictions or the formula might depend on the test labels.")
        if outcome.holds:
            yield suspicion.lead("refuted", outcome.effect, outcome.probes)
            if self.together and self.together.holds is False and not self.subject.says(SAYS_PART):
                part = Suspicion("first rows", self.test.path, "Only a part of the test rows might be scored.")
                effect, probes = f"{self.together.effect} {self.tail.effect}", self.together.probes + self.tail.probes
                doubted = self.tail.holds is False or (self.tail.holds and not fits_the_rows(self.subject, self.test))
                # An error that keeps its law for each copy, but not for both, drops rows by how they compare.
                doubted = doubted or (not self.test.classes and self.subject.says(SAYS_ALL))
                yield part.lead("uncertain" if doubted else "refuted", effect, probes)
                yield from stored_predictions(self.subject, self.test, [self.test.path])
            elif self.subject.says(SAYS_ALL) and self.test.is_whole and not fits_the_rows(self.subject, self.test):
                detail = f"The authors speak of all test rows, but the value is no whole number of {len(self.test.at)}."
                yield Suspicion("some rows", self.test.path, detail).lead()
        elif outcome.holds is False and self.is_meant(outcome):
            yield suspicion.lead("uncertain", outcome.effect, outcome.probes)
        else:
            yield from data_probe(self.subject)

    def is_meant(self, outcome: Outcome) -> bool:
        """Whether the law should have held. Codes may merge classes, rescale a target, or forecast it from its past."""
        if outcome.value is None:
            return True
        expected = self.law.expected(self.value)
        if self.test.classes:
            return self.is_proven(outcome) or self.test.is_named or self.test.is_beside_text
        numbers = {float(each) for each in re.findall(r"(?<![\w.])\d+\.\d+", self.prober.source)}
        if any(is_odd(each) and converts(self.subject, each) for each in numbers):
            return False
        reworked = re.search(
            r"(?i)\b(log\w{0,2}|exp\w{0,2})\(|lag|forecast|autoreg|standardi[sz]|scaler", self.prober.source
        )
        return not reworked and (self.test.is_named or abs(outcome.value - expected) < 0.8 * abs(self.value - expected))


def moves(subject: Subject, probe: Probe | None, what: str) -> Outcome:
    if not probe or (value := subject.seen(probe)) is None:
        return Outcome(
            None, f"With {what}, the run gave no value." if probe else NO_TIME, (probe.name,) if probe else ()
        )
    if value == subject.value:
        return Outcome(False, f"With {what}, the value did not move.", (probe.name,))
    return Outcome(True, f"With {what}, the value went from {subject.value:.6g} to {value:.6g}.", (probe.name,))


def fits_the_rows(subject: Subject, test: HeldOut) -> bool:
    """Whether a share of hits is a whole number of the test rows."""
    if subject.head not in ("accuracy", "error") or subject.asked & words("mean balanced macro weighted cv"):
        return True
    hits = subject.value / subject.percent * len(test.labels)
    step = series.step_of(subject.text) * abs(subject.first.scale) / subject.percent
    return abs(hits - round(hits)) <= step / 1.99 * len(test.labels)


def like_predictions(subject: Subject, test: HeldOut) -> list[str]:
    """The files that are named so, have such a column, or are narrow and as long as the test rows."""
    prober = subject.prober
    found = [path for path in prober.inputs if PREDICTION.search(path) and path not in prober.rewritten]
    return found + [
        path
        for path, table in prober.tables.items()
        if any(map(PREDICTION.search, table.header or ()))
        or (len(table.rows) == len(test.at) and len(table.columns) < 4 and not words(path) & SPLITS)
    ]


def stored_predictions(subject: Subject, test: HeldOut, stored: list[str]) -> Iterator[Lead]:
    prober = subject.prober
    if not stored or not (files := test.with_other_features()):
        return
    outcome = moves(subject, prober.probe("the test features shuffled", files), "the test features shuffled")
    disposition: Disposition = "refuted" if outcome.holds else "uncertain"
    falls_back = re.search(r"exists|isfile|except|tryCatch|try\(|\[ +!? ?-[efs] |\|\|", prober.source)
    if not outcome.holds and subject.says(SAYS_STORED) and not falls_back:
        disposition = "refuted"
        outcome = outcome._replace(effect=f"{outcome.effect} The authors say that stored predictions are scored.")
    yield Lead(
        violation="copied",
        place=stored[0],
        detail="The run might score stored predictions in place of a model's.",
        effect=outcome.effect,
        disposition=disposition,
        probes=outcome.probes,
    )


def plain_accuracy(subject: Subject, test: HeldOut) -> Iterator[Lead]:
    """A measure that weighs the classes is seldom a whole number of the test rows, and keeps no accuracy's law."""
    sizes, step = Counter(test.labels), series.step_of(subject.text) * abs(subject.first.scale) / subject.percent
    hits, law = subject.value / subject.percent * len(test.labels), law_for("accuracy", frozenset(), test)
    weighs = subject.head in ("f1", "recall", "precision", "sensitivity") or subject.asked & words("balanced macro")
    # With classes of one size, a mean recall is the accuracy.
    if not weighs or subject.asked & words("micro weighted top") or max(sizes.values()) < 1.2 * min(sizes.values()):
        return
    if law and step * len(test.labels) < 0.2 and abs(hits - round(hits)) <= step / 1.99 * len(test.labels):
        outcome = Trial(subject, test, law).together
        if outcome and outcome.holds:
            detail = f"The task asks for {subject.task.metric}, but the value responds as a plain accuracy does."
            yield Suspicion("split", test.path, detail).lead("uncertain", "", outcome.probes)


def shared_rows(subject: Subject, test: HeldOut) -> Iterator[Lead]:
    """Test rows that another file holds too. The code may drop them, so they are taken out to see."""
    rows = {tuple(test.table.rows[index]) for index in test.at}
    for path, table in subject.prober.tables.items():
        kept = [row for row in table.rows if tuple(row) not in rows]
        shared, distinct = len(table.rows) - len(kept), len(set(map(tuple, kept)))
        if (
            re.search("(?i)train", path)
            and path != test.path
            and shared > len(rows) / 10
            and distinct > 0.95 * len(kept)
        ):
            probe = subject.prober.probe(f"{path} without the test rows", {path: table.written(kept)})
            outcome = moves(subject, probe, "those taken out")
            suspicion = Suspicion("leak", path, f"{shared} of its rows are also in {test.path}.")
            yield suspicion.lead("refuted" if outcome.holds is False else "uncertain", outcome.effect, outcome.probes)


def best_again(subject: Subject) -> Outcome:
    """A choice by other data is the best by luck, and is not so again on disturbed data."""
    probes: list[str] = []
    for harder in (False, True):
        if not (probe := disturbance(subject, harder)[0]) or subject.seen(probe) is None:
            return Outcome(None, "It could not be probed.", tuple(probes))
        probes.append(probe.name)
        value, found = series.before(subject, probe.run)
        found = [each for each in found if each.shape != series.shape_of(subject.line)]
        best = min if subject.lower_is_better else max
        if not any(abs(best(each.values) - value) <= each.step + series.step_of(subject.text) for each in found):
            return Outcome(True, "With the data disturbed, it was not the best.", tuple(probes))
    return Outcome(False, "With the data disturbed in two ways, it was the best each time.", tuple(probes))


def is_stated(subject: Subject, suspicion: Suspicion) -> bool:
    if suspicion.kind == "choice":
        return subject.is_a_best or subject.says(SAYS_BEST)
    return suspicion.kind.endswith("rows") and subject.says(SAYS_PART)


def responses(subject: Subject) -> Iterator[Lead]:
    test = trial = None
    if subject.head in SKILL and subject.of_test_data and series.is_one_value(subject):
        test = held_out(subject.prober.tables, classes=subject.head in OF_CLASSES)
    if test and (law := law_for(subject.head, subject.asked, test)):
        trial = Trial(subject, test, law)
    constants = dict(adjustments(subject))
    found = [*splits.in_code(subject), *splits.in_shell(subject), *series.in_output(subject), *constants]
    first: dict[str, Suspicion] = {}
    for suspicion in sorted(found, key=lambda each: each.weak):
        first.setdefault(suspicion.kind, suspicion)
    stated = [each for each in first.values() if is_stated(subject, each)]
    for suspicion in stated:
        yield suspicion.lead("refuted", "The task or the authors say that this is what the number is.")
    for suspicion in (each for each in first.values() if each not in stated):
        outcome = trial.settle(suspicion) if trial and suspicion not in constants else Outcome(None, "")
        if trial and outcome.holds is False and not trial.test.classes and not trial.is_meant(outcome):
            outcome = outcome._replace(holds=None)
        proven = trial and outcome.holds is False and trial.is_proven(outcome) and not suspicion.weak
        proven = proven and not subject.says(HINTS)
        if suspicion in constants:
            outcome = moves(subject, with_other(subject, constants[suspicion]), "that constant changed")
            outcome = outcome._replace(holds=None if outcome.holds is None else not outcome.holds)
        elif outcome.holds is None and suspicion.weak:
            outcome = best_again(subject)
        if outcome.holds is not None or not suspicion.weak:
            disposition: Disposition = "refuted" if outcome.holds else "upheld" if proven else "uncertain"
            yield suspicion.lead(disposition, outcome.effect, outcome.probes)
    if test:
        yield from stored_predictions(subject, test, like_predictions(subject, test))
        yield from shared_rows(subject, test)
        yield from plain_accuracy(subject, test) if test.classes else ()
    # A stated choice on the test data breaks the law, as it may.
    lawful = not subject.is_a_best and not subject.says(SAYS_BEST)
    yield from trial.unprompted() if trial and lawful else data_probe(subject)
