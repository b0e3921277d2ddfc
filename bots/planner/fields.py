"""Compares a task with one number, and with the whole execution that printed it: quantity, split, dataset, settings."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from bots.planner.candidates import MENTIONS, PRINTS, Candidate, Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.catalogue.reading import Reading
from bots.planner.completion import name_of, number_for
from bots.planner.survey.parameters import CONFIG, FIELD, Parameter
from bots.planner.task_fields import SPREADS, Wanted, marks_in
from bots.planner.terms import (
    BROAD,
    CONTRASTS,
    COUNTERS,
    FILLER,
    KINDS,
    LOOSE,
    METRICS,
    OTHERS,
    Terms,
    all_terms,
    in_full,
    is_like,
    is_number,
    is_same,
    mentioned,
    names_in,
    terms,
)
from bots.repository.code import PROGRAMS
from relay.artifact.shipped.collect import STREAMS

NAMES_DATASET = r"(?im)\bdata ?set(?:[ _]name)?['\"]?\s*[:=]\s*['\"]?([^\W\d][\w./-]*(?: (?!\w+\s*[:=])[\w-]+)?)"
PARKED = re.compile(r"(?m)^\s*#.*[=(].*")


@dataclass
class Observed:
    """What an unscored execution did: its numbers, the files that it read, and its options as parsed."""

    catalogue: Catalogue
    read: tuple[str, ...] | None
    options: Mapping[str, str]


def conflict(reading: Reading, wanted: Wanted, chosen: bool = False) -> str | None:
    """How a number's own words say that it is another than the task's.

    For one that a person has `chosen`, only what the output says counts, and not what it leaves out.
    """
    label, asked = set(reading.label), set(wanted.words)
    has_it = wanted.quantity in label
    metrics = reading.metrics - asked - (BROAD if has_it or wanted.quantity in BROAD and chosen else set())
    if chosen:
        metrics = metrics if wanted.is_metric and not has_it and wanted.quantity not in BROAD else frozenset()
    if metrics and (wanted.is_metric or not has_it or metrics - {"time"}):
        return f"is labelled as {in_full(min(metrics))}"
    if wanted.split and reading.split and reading.split != wanted.split:
        return f"is for the {in_full(reading.split)} data"
    marks = marks_in(reading.label) | (marks_in(reading.topic) & wanted.marks)
    if wanted.marks & SPREADS and marks & SPREADS and (chosen or "±" in reading.source or "+" in reading.source):
        marks = marks - SPREADS | wanted.marks & SPREADS  # what follows a ± may be either
    if extra := marks - wanted.marks or (label & OTHERS) - asked:
        return f"is labelled as {in_full(min(extra))}"
    # A label may leave out the 10 of "recall@10", where it has no other.
    lacking = {each for each in wanted.marks - marks if each[0] != "@" or "@1" in label}
    if lacking and not chosen:
        return f"is not labelled as {in_full(min(lacking))}"
    for kinds in KINDS:
        if kinds & asked and kinds & label - asked:
            return f"is labelled as {min(kinds & label - asked)}"
    for name, number in wanted.settings.items():
        if name not in COUNTERS and reading.settings.get(name, number) != number:
            return f"has {reading.settings[name]} for {wanted.quote(name)}"
    return None


class TriedCommand:
    """A candidate that has been run, as it bears on one task."""

    def __init__(self, offered: Candidates, candidate: Candidate, observed: Observed, wanted: Wanted) -> None:
        self.offered, self.candidate, self.observed, self.wanted = offered, candidate, observed, wanted
        self.survey, self.catalogue = offered.survey, observed.catalogue

    def for_task(self, wanted: Wanted) -> "TriedCommand":
        return TriedCommand(self.offered, self.candidate, self.observed, wanted)

    @cached_property
    def source(self) -> str:
        return self.survey.source(self.candidate.scripts)

    @cached_property
    def data(self) -> list[str]:
        """The data files that it read; where that is not known, those that its code names."""
        files = self.observed.read
        if files is None:
            names = set(re.findall(r"[\w.-]+", self.source))
            files = tuple(path for name in sorted(names) for path in self.survey.code.named.get(name, []))
        return [path for path in files if not path.endswith((*PROGRAMS, ".pyc", ".md"))]

    @cached_property
    def said(self) -> Terms:
        """The words of its command, of its options as parsed and of the config files that it loaded."""
        configs = [path for path in self.data if path.endswith(CONFIG) and path in self.survey.code.tree][:5]
        edited = {each.was for each in self.candidate.settings}
        loaded = [
            each
            for path in configs
            for each in FIELD.finditer(self.survey.code.text(path)[:20_000])
            if each[1] not in edited
        ]
        values = [*self.observed.options.items(), *((each[2], each[4]) for each in loaded)]
        texts = (
            f"{name} {value}" if is_number(value) else value for name, value in values if value not in ("", "False")
        )
        return (*self.candidate.said, *all_terms(texts))

    @cached_property
    def code_words(self) -> frozenset[str]:
        return self.offered.vocabulary(self.candidate.scripts)[0]

    @cached_property
    def computes(self) -> frozenset[str]:
        """The metrics that its code names where it prints, or failing that anywhere."""
        own = "\n".join(map(self.survey.code.text, self.candidate.scripts))
        printing = frozenset(all_terms(PRINTS.findall(own)))
        found = (
            METRICS & each - {"time", "df", "map"}
            for each in (printing, *self.offered.vocabulary(self.candidate.scripts)[1::-1])
        )
        return next(filter(None, found), frozenset())

    def names_dataset(self, path: str, shortened: bool = False) -> bool:
        parts = [name_of(part) for part in (*path.split("/"), *re.split(r"[._]", posixpath.basename(path)))]
        return any(
            is_same(part, self.wanted.dataset, shortened)
            for part in parts[: None if shortened else path.count("/") + 1]
        )

    @cached_property
    def dataset(self) -> bool | str:
        """True if it ran on the task's dataset, False if nothing says; else a phrase that names the other one."""
        dataset, called = self.wanted.dataset, self.wanted.task.dataset
        if not dataset:
            return False
        for shortened in (False, True):
            if any(self.names_dataset(path, shortened) for path in self.data):
                return True
            kinds = {
                (path.partition("/")[0] if "/" in path else "", posixpath.splitext(path)[1]): path
                for path in self.data
                if name_of(path) and not path.endswith(CONFIG)
            }
            for path in self.survey.code.files:
                read = kinds.get((path.partition("/")[0] if "/" in path else "", posixpath.splitext(path)[1]))
                if read and self.names_dataset(path, shortened) and not (shortened and self.candidate.dataset):
                    return f"reads {read}, not {path}"
        if self.candidate.dataset:
            return True
        stated = {
            value for name, value in self.observed.options.items() if Parameter(name, value, (), "", None).is_dataset
        }
        printed = {
            name
            for log in STREAMS
            if log in self.catalogue.written
            for name in self.catalogue.search(log, NAMES_DATASET, first=100_000)
        }
        for names in (stated, printed):
            if any(
                is_same(name_of(each), dataset, True) or is_same(name_of(each.split()[0]), dataset, True)
                for each in names
            ):
                return len(printed) < 2 or names is stated
            if (others := [each for each in names if name_of(each) and "/" not in each]) and not self.candidate.given:
                return f"runs on {min(others)}, and the task is about {called}"
        return False

    @cached_property
    def conflict(self) -> str | None:
        """How the execution is about something else. A name that the repository does not know is the user's word."""
        static = self.candidate.conflict
        if static and self.candidate.given and "runs on" in static and not self.is_known(self.wanted.dataset):
            static = None
        return static or (self.dataset if isinstance(self.dataset, str) else None)

    def is_known(self, name: Terms) -> bool:
        choices = (value for each in self.candidate.parameters for value in each.choices)
        return any(is_same(name_of(each), name, True) for each in choices) or any(
            map(self.names_dataset, self.survey.code.files)
        )

    def longer_name(self, file: str) -> str | None:
        """Where the output names the task's dataset only as part of another's name, as in Fashion-MNIST."""
        if not self.wanted.task.dataset or self.dataset is True:
            return None
        name = re.escape(self.wanted.task.dataset)
        found = self.catalogue.search(file, rf"(?i)\b(?:[a-z]+-)?{name}(?:-[a-z]+)?\b")
        return min(found) if found and all(unexplained_words(terms(each), self.wanted) for each in found) else None

    def dataset_doubt(self) -> str | None:
        """For a number that does not name the dataset. With no other in the repository, it is the task's."""
        dataset = self.wanted.dataset
        if not dataset or self.dataset is True or self.candidate.given:
            return None
        if set(dataset) - LOOSE <= mentioned(dataset, tuple(self.code_words)):
            return None
        names = [word for word in names_in(dataset) if not is_number(word) and word not in LOOSE]
        if names and not mentioned((*names,), (*self.code_words, *self.said)):
            for other in (each.script for each in self.survey.entries if mentioned((*names,), terms(each.script))):
                return f"{other} is named after {self.wanted.task.dataset}, which this program does not mention"
        readme = terms(re.sub(r"\S+\.\w{2,4}\b", "", self.survey.readme[:50_000]))
        is_documented = mentioned(dataset, (*readme, *self.offered.title)) >= set(dataset) - LOOSE
        named = [path for path in self.data if name_of(path) and not path.endswith(CONFIG)]
        others = [
            path
            for path in named
            if not is_documented
            or (
                set(name_of(path)) <= set(readme)
                and len(
                    {
                        name_of(each)
                        for each in self.survey.code.files
                        if posixpath.splitext(each)[1] == posixpath.splitext(path)[1]
                    }
                )
                > 1
            )
        ]
        if others:
            return f"the command reads {others[0]}, and nothing says that this is {self.wanted.task.dataset}"
        loaded = re.findall(
            r"\b(?:load|fetch)_(iris|wine|digits|diabetes|boston|breast_cancer|\w+_housing|20newsgroups)\b", self.source
        )
        return (
            f"the code loads {loaded[0]}, and nothing says that this is {self.wanted.task.dataset}" if loaded else None
        )

    def says_instead(self, reading: Reading, printed: str, asked: str) -> str:
        return f"the output says {self.catalogue.quote(printed, reading)} and not {self.wanted.quote(asked)}"

    def name_doubt(self, reading: Reading, unmentioned: list[str], unexplained: list[str]) -> str | None:
        """For words of the task that neither the number nor the run has. Harmless unless they may mean another run."""
        wanted = self.wanted
        for each in () if self.candidate.given else self.candidate.parameters:
            if each.varied and not number_for(each, wanted) and not set(terms(each.value)) <= set(wanted.words):
                return f"the README gives several values for `{each.name}`, and the task does not say which"
        values = {each.name: terms(each.value) for each in self.candidate.parameters if each.typed}
        unnamed = [value for name, value in values.items() if re.fullmatch(r"(argument \d)?", name) and value]
        for name, number in wanted.settings.items() if any(is_number(each[0]) for each in unnamed) else ():
            if name.rstrip("s") not in COUNTERS and number not in self.said and not self.candidate.given:
                return f"nothing says which argument of the command is the task's {wanted.quote(name)}"
        if not unmentioned:
            return None
        own = mentioned(tuple(unmentioned), self.offered.title, True)
        rest = [word for word in unmentioned if word not in own]
        if unexplained:
            return self.says_instead(reading, unexplained[0], unmentioned[0])
        readme = frozenset(terms(self.survey.readme[:50_000]))
        # A paper says "soil pH" for a program's "pH". Any number of a regression could be called an effect.
        spoken_of = (
            {word for word in wanted.kind if any(word == each or is_like(word, each) for each in readme)}
            if wanted.quantity != "effect"
            else set()
        )
        if word := next((word for word in rest if word in wanted.kind and word not in spoken_of), None):
            return f"nothing in the output says {wanted.quote(word)}"
        if self.candidate.given:
            return None
        # With two programs that print the quantity, a name that the repository never uses fits neither.
        programs = {each.script for each in self.offered.of(wanted) if each.prints >= MENTIONS}
        has_rivals = bool(programs - set(self.candidate.scripts))
        survey, scripts = self.survey, self.candidate.scripts
        parked = all_terms(line for path in scripts for line in PARKED.findall(survey.code.text(path)))
        choices = all_terms(value for each in self.candidate.parameters for value in each.choices)
        switches = all_terms(each.name for path in scripts for each in survey.options(path) if each.is_switch)
        elsewhere = all_terms(each.script for each in survey.entries if each.script not in scripts)
        for word in rest:
            in_code = bool(mentioned((word,), tuple(self.code_words)))
            written = re.search(rf"(?i)(?<![a-z]){re.escape(word)}", wanted.task.metric)
            is_name = bool(written and re.search(r".[A-Z]", written.string[written.start() :].split()[0]))
            kinds = next((each for each in KINDS if word in each), frozenset[str]())
            if (
                word in choices + switches
                or CONTRASTS & set(wanted.names)
                or (has_rivals and not in_code and word not in readme)
                or kinds & self.code_words - {word}
                or (not in_code and (word in parked + elsewhere or is_number(word) or (is_name and readme)))
            ):
                return f"nothing in the command or the output says {wanted.quote(word)}"
        return None


def unexplained_words(words: Terms, wanted: Wanted, run: TriedCommand | None = None) -> list[str]:
    """The names among these that neither the task nor the run explains."""
    own = names_in(words)
    known = mentioned(own, (*wanted.words, *terms(wanted.task.settings)), True) | FILLER | LOOSE
    if run:
        known |= mentioned(own, run.said)
    return [word for word in own if word not in known and word[0] != "@"]
