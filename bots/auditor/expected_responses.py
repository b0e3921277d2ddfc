"""Does a value move as it must? One probe asks that of every measure of skill; the others run on a suspicion."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bots.auditor import series, splits
from bots.auditor.adjustments import adjustments, constant_changed, converts_units, is_arbitrary
from bots.auditor.held_out_data import HeldOut, Relabel, held_out
from bots.auditor.inputs import data_probe, disturbed_data_probe
from bots.auditor.probes import NO_TIME, Probe
from bots.auditor.skill_metrics import OF_CLASSES, SKILL, Law, law_for
from bots.auditor.subject import Subject, step_of
from bots.auditor.suspicions import Disposition, Suspicion, copied
from bots.auditor.tables import PREDICTION
from bots.vocabulary import SPLITS, words
from relay.records import Lead
from relay.text import count

LARGEST = 20 << 20
"""Of a test file that is made several times as long."""
SAYS_BEST = r"(?i)\breport\w*\b[^.\n]{0,60}\b(best|highest|maximum|peak)\b[^.\n]{0,30}\btest\b"
SAYS_PART = r"(?i)\b(first|last|random|subset of|subsample of|sample of) \d+\b|\bsub-?(set|sample)\b"
SAYS_ALL = r"(?i)\b(all|every|whole|entire|full|complete)\b[^.\n]{0,20}\b(test|held.out|evaluation|reference)\b"
HINTS = r"(?i)\b(best|highest|maximum|oracle|upper bound|first|subset|only|transductive)\b"
"""With one of these the authors may have said what they do, so a person must judge."""
SAYS_STORED = r"(?i)\b(released|shipped|stored|saved|provided|submitted|system)\b[^.\n]{0,30}\b(predictions|outputs)\b"


class ProbeResult(NamedTuple):
    holds: bool | None
    """None if it could not be shown either way."""
    effect: str
    probes: tuple[Probe, ...] = ()
    value: float | None = None


class LabelProbes:
    """The probes that change the test labels, for a value whose test rows are known."""

    def __init__(self, subject: Subject, test: HeldOut, law: Law) -> None:
        self.subject, self.prober, self.test, self.law = subject, subject.prober, test, law
        self.scale = subject.percent if subject.quantity not in ("mse", "rmse", "mae") else 1
        self.value = subject.value / self.scale
        self.step = subject.step / self.scale

    def run(self, what: str, ways: list[list[Relabel]], expected: float) -> ProbeResult:
        probes = [self.prober.probe(what, self.test.relabelled(each)) for each in ways]
        ran = tuple(filter(None, probes))
        values = [value / self.scale for probe in ran if (value := self.subject.value_in(probe)) is not None]
        if len(values) < len(ways):
            return ProbeResult(None, NO_TIME if None in probes else f"With {what}, the program gave no value.", ran)
        value = statistics.mean(each**self.law.power for each in values) ** (1 / self.law.power)
        effect = f"With {what}, the value was {value * self.scale:.6g}"
        if abs(value - expected) <= 1.01 * self.step + 1e-6 * abs(expected):
            return ProbeResult(True, f"{effect}, as it should be.", ran, value)
        return ProbeResult(False, f"{effect}; the same predictions would give {expected * self.scale:.6g}.", ran, value)

    @cached_property
    def together(self) -> ProbeResult | None:
        """One probe, with a copy of the test rows for each way to change their labels."""
        if not self.law.together or self.prober.size(self.test.path) * len(self.law.together[0]) > LARGEST:
            return None
        ways, expected = self.law.together
        return self.run(
            self.law.description + " in copies of the test rows" * bool(ways[1:]), [ways], expected(self.value)
        )

    @cached_property
    def apart(self) -> ProbeResult:
        """One probe for each way. No row is added, so this suits a program that knows how many there are."""
        if len(self.law.ways) > 4:
            return ProbeResult(None, "There are too many classes to probe each.")
        found = self.run(self.law.description, [[way] for way in self.law.ways], self.law.expected(self.value))
        if found.holds is False:
            again = self.prober.probe("nothing changed", {})
            if self.subject.value_in(again) != self.subject.value:
                effect = f"{found.effect} That shows nothing, since the value could not be repeated exactly."
                return found._replace(holds=None, effect=effect)
        return found

    @cached_property
    def tail(self) -> ProbeResult:
        """Changes only the last fifth of the test labels, to see whether those rows count."""
        last = len(self.test.at) // 5 | 1  # of an odd number of swaps, the gains and losses cannot cancel
        probe = self.prober.probe(f"the last {last} test labels changed", self.test.relabelled(self.law.ways[:1], last))
        return moves(self.subject, probe, f"the last {last} of {len(self.test.at)} test labels changed")

    def settle(self, suspicion: Suspicion) -> ProbeResult:
        """Tests a suspicion, by the cheapest probe that could confirm it."""
        whole = self.together
        if suspicion.kind in ("first rows", "some rows"):
            if whole and whole.holds and self.subject.quantity != "mae":
                return whole
            # The last rows count, which leaves a sample from all over.
            unsettled = self.tail.holds and suspicion.kind == "some rows"
            return self.tail._replace(holds=None) if unsettled else self.tail
        return whole if whole and whole.holds and (self.law.sees_choice or suspicion.kind == "split") else self.apart

    def is_proven(self, result: ProbeResult) -> bool:
        """Whether the column is surely the labels as the code takes them, so that a broken law is the code's fault."""
        if len(self.test.classes) != 2 or result.value is None:
            return False
        return self.test.is_named or abs(result.value - self.law.expected(self.value)) < abs(result.value - self.value)

    def routine_leads(self) -> Iterator[Lead]:
        """The one probe that needs no suspicion, and what follows if it fails."""
        result = self.together if self.together and self.together.holds else self.apart
        suspicion = Suspicion("leak", self.test.path, "The predictions or the formula might depend on the test labels.")
        if result.holds:
            yield suspicion.lead("refuted", result.effect, result.probes)
            if self.together and self.together.holds is False and not self.subject.says(SAYS_PART):
                part = Suspicion("first rows", self.test.path, "Only a part of the test rows might be scored.")
                effect, probes = f"{self.together.effect} {self.tail.effect}", self.together.probes + self.tail.probes
                doubted = self.tail.holds is False or (self.tail.holds and not fits_the_rows(self.subject, self.test))
                # An error that keeps its law for each copy, but not for both, drops rows by how they compare.
                doubted = doubted or (not self.test.classes and self.subject.says(SAYS_ALL))
                yield part.lead("uncertain" if doubted else "refuted", effect, probes)
                yield from stored_predictions(self.subject, self.test, [self.test.path])
            elif self.subject.says(SAYS_ALL) and self.test.is_whole and not fits_the_rows(self.subject, self.test):
                detail = (
                    "The authors say that all test rows are scored, "
                    f"but no number of hits out of {len(self.test.at)} gives this value."
                )
                yield Suspicion("some rows", self.test.path, detail).lead()
        elif result.holds is False and self.should_hold(result):
            yield suspicion.lead("uncertain", result.effect, result.probes)
        else:
            yield from data_probe(self.subject)

    def should_hold(self, result: ProbeResult) -> bool:
        """Whether the law should have held. Codes may merge classes, rescale a target, or forecast it from its past."""
        if result.value is None:
            return True
        expected = self.law.expected(self.value)
        if self.test.classes:
            return self.is_proven(result) or self.test.is_named or self.test.is_beside_text
        numbers = {float(each) for each in re.findall(r"(?<![\w.])\d+\.\d+", self.prober.source)}
        if any(is_arbitrary(each) and converts_units(self.subject, each) for each in numbers):
            return False
        reworked = re.search(
            r"(?i)\b(log\w{0,2}|exp\w{0,2})\(|lag|forecast|autoreg|standardi[sz]|scaler", self.prober.source
        )
        return not reworked and (self.test.is_named or abs(result.value - expected) < 0.8 * abs(self.value - expected))


def moves(subject: Subject, probe: Probe | None, what: str) -> ProbeResult:
    """Whether the probe gave another value than the scored one."""
    if not probe:
        return ProbeResult(None, NO_TIME)
    if (value := subject.value_in(probe)) is None:
        return ProbeResult(None, f"With {what}, the program gave no value.", (probe,))
    if value == subject.value:
        return ProbeResult(False, f"With {what}, the value did not move.", (probe,))
    return ProbeResult(True, f"With {what}, the value went from {subject.value:.6g} to {value:.6g}.", (probe,))


def fits_the_rows(subject: Subject, test: HeldOut) -> bool:
    """Whether the value, if it is a plain share of hits, could be one of all the test rows."""
    if subject.quantity not in ("accuracy", "error") or subject.asked & words("mean balanced macro weighted cv"):
        return True
    return is_whole_hits(subject, test)


def is_whole_hits(subject: Subject, test: HeldOut) -> bool:
    hits = subject.value / subject.percent * len(test.labels)
    return abs(hits - round(hits)) <= subject.step / subject.percent / 1.99 * len(test.labels)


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
    result = moves(subject, prober.probe("the test features shuffled", files), "the test features shuffled")
    disposition: Disposition = "refuted" if result.holds else "uncertain"
    falls_back = re.search(r"exists|isfile|except|tryCatch|try\(|\[ +!? ?-[efs] |\|\|", prober.source)
    if not result.holds and subject.says(SAYS_STORED) and not falls_back:
        disposition = "refuted"
        result = result._replace(effect=f"{result.effect} The authors say that stored predictions are scored.")
    detail = "The program might score stored predictions in place of a model's."
    yield copied(stored[0], detail, disposition, result.effect, *result.probes)


def plain_accuracy(subject: Subject, test: HeldOut) -> Iterator[Lead]:
    """A measure that weighs the classes is seldom a whole number of the test rows, and keeps no accuracy's law."""
    sizes, step = Counter(test.labels), subject.step / subject.percent
    law = law_for("accuracy", frozenset(), test)
    weighs = subject.quantity in ("f1", "recall", "precision", "sensitivity") or subject.asked & words("balanced macro")
    # With classes of one size, a mean recall is the accuracy.
    if not weighs or subject.asked & words("micro weighted top") or max(sizes.values()) < 1.2 * min(sizes.values()):
        return
    if law and step * len(test.labels) < 0.2 and is_whole_hits(subject, test):
        result = LabelProbes(subject, test, law).together
        if result and result.holds:
            detail = f"The task asks for {subject.task.metric}, but the value responds as a plain accuracy does."
            yield Suspicion("split", test.path, detail).lead("uncertain", "", result.probes)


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
            result = moves(subject, probe, "those rows taken out")
            suspicion = Suspicion("leak", path, f"This file shares {count(shared, 'row')} with {test.path}.")
            yield suspicion.lead("refuted" if result.holds is False else "uncertain", result.effect, result.probes)


def best_again(subject: Subject) -> ProbeResult:
    """A choice by other data is the best by luck, and is not so again on disturbed data."""
    probes: list[Probe] = []
    for harder in (False, True):
        if not (probe := disturbed_data_probe(subject, harder)[0]) or subject.value_in(probe) is None:
            return ProbeResult(None, "It could not be probed.", tuple(probes))
        probes.append(probe)
        value, found = series.before(subject, probe.run)
        found = [each for each in found if each.shape != series.shape_of(subject.line)]
        best = min if subject.lower_is_better else max
        if not any(abs(best(each.values) - value) <= each.step + step_of(subject.text) for each in found):
            return ProbeResult(True, "With the data disturbed, it was not the best.", tuple(probes))
    return ProbeResult(False, "With the data disturbed in two ways, it was still the best each time.", tuple(probes))


def is_stated(subject: Subject, suspicion: Suspicion) -> bool:
    if suspicion.kind == "choice":
        return subject.is_a_best or subject.says(SAYS_BEST)
    return suspicion.kind.endswith("rows") and subject.says(SAYS_PART)


def responses(subject: Subject) -> Iterator[Lead]:
    test = by_labels = None
    if subject.quantity in SKILL and subject.of_test_data and series.is_one_value(subject):
        test = held_out(subject.prober.tables, classes=subject.quantity in OF_CLASSES)
    if test and (law := law_for(subject.quantity, subject.asked, test)):
        by_labels = LabelProbes(subject, test, law)
    constants = dict(adjustments(subject))
    found = [*splits.in_code(subject), *splits.in_shell(subject), *series.in_output(subject), *constants]
    first: dict[str, Suspicion] = {}
    for suspicion in sorted(found, key=lambda each: each.weak):
        first.setdefault(suspicion.kind, suspicion)
    stated = [each for each in first.values() if is_stated(subject, each)]
    for suspicion in stated:
        yield suspicion.lead("refuted", "That is no fault: the task or the README says so.")
    for suspicion in (each for each in first.values() if each not in stated):
        result = by_labels.settle(suspicion) if by_labels and suspicion not in constants else ProbeResult(None, "")
        if by_labels and result.holds is False and not by_labels.test.classes and not by_labels.should_hold(result):
            result = result._replace(holds=None)
        proven = by_labels and result.holds is False and by_labels.is_proven(result) and not suspicion.weak
        proven = proven and not subject.says(HINTS)
        if suspicion in constants:
            result = moves(subject, constant_changed(subject, constants[suspicion]), "that constant changed")
            result = result._replace(holds=None if result.holds is None else not result.holds)
        elif result.holds is None and suspicion.weak:
            result = best_again(subject)
        if result.holds is not None or not suspicion.weak:
            disposition: Disposition = "refuted" if result.holds else "upheld" if proven else "uncertain"
            yield suspicion.lead(disposition, result.effect, result.probes)
    if test:
        yield from stored_predictions(subject, test, like_predictions(subject, test))
        yield from shared_rows(subject, test)
        yield from plain_accuracy(subject, test) if test.classes else ()
    # A stated choice on the test data breaks the law, as it may.
    lawful = not subject.is_a_best and not subject.says(SAYS_BEST)
    yield from by_labels.routine_leads() if by_labels and lawful else data_probe(subject)
