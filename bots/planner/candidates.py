"""The commands that may give a task's value, best first, and when one of them rules another out."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from bots.languages.python import processes
from bots.planner.completion import completed, for_dataset, name_of, number_for, said_by, values_named, with_holes
from bots.planner.survey import Survey
from bots.planner.survey.entry import DOCUMENTED, FOUND, Entry, interpreter_for
from bots.planner.survey.parameters import NUMERIC, Parameter, parameters
from bots.planner.survey.steps import stage, steps_before
from bots.planner.task_fields import Wanted
from bots.planner.terms import ASIDE, LOOSE, WORDS, Terms, is_number, is_same, mentioned, names_in, term_set, terms
from bots.repository.code import SHELL
from bots.repository.make import Makefile
from bots.repository.paths import file_stem
from bots.repository.placeholders import HOLE
from bots.repository.shell import Shell
from relay.records import UNNAMED, Setting

PRINTS = re.compile(r"(?m)^[^#\n]*?\b(?:print\w*|cat|info|write\w*|message|echo|dump|to_csv)\b(.*)")
OF_THE_PAPER = re.compile(r"(?i)reproduc|replicat|\bpaper\b|\btable\b|\breported\b")
PLAIN_NAMES = term_set(WORDS["plain_names"])
MENTIONS = 2
"""The `prints` of a program whose own code names the quantity."""
SHORT = 16
"""Words in a heading or a comment. Longer text around a command is about other things too."""


@dataclass(frozen=True)
class Candidate:
    """A command that is ready to run, with how it fits one task."""

    command: str
    workdir: str
    found_in: str
    scripts: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()
    entry: Entry | None = None
    """Its last step, if that is known."""
    given: bool = False
    """A person or a model chose it."""
    said: Terms = ()
    """The words of what it runs with."""
    mentioned: frozenset[str] = frozenset()
    """The task's words that the command, or the text around it, has."""
    spelt: frozenset[str] = frozenset()
    """Those that the authors typed as its arguments, if they are several and it has no switch besides."""
    hinted: frozenset[str] = frozenset()
    """Those that its code prints. They only order the tries."""
    parameters: tuple[Parameter, ...] = field(default=(), compare=False)
    dataset: bool = False
    """It selects the task's."""
    named: bool = False
    """Its program is named after that dataset."""
    conflict: str | None = None
    """How it is about another dataset or setting than the task."""
    lacking: str | None = None
    """What it needs and nothing says."""
    prints: int = 0
    """Where the quantity is named: 1 in what the program loads, 2 in its own code, 3 in a line that prints."""
    printed: frozenset[str] = frozenset()
    """The words that its code prints."""
    aside: bool = False
    """It is named as a baseline, a quick test or the like, and the task is not."""
    own: bool = False
    """It is named after the paper's method."""

    @property
    def text(self) -> str:
        """As a person would type it at the repository's root."""
        lines = [f"cd {shlex.quote(self.workdir)}"] * (self.workdir != ".") + self.command.split("\n")
        edits = ", ".join(f"{each.value} in {each.name}" for each in self.settings if each.kind == "edit")
        return " && ".join(lines) + f"  # with {edits}" * bool(edits)

    @property
    def standing(self) -> int:
        return self.entry.standing if self.entry else DOCUMENTED

    @property
    def script(self) -> str:
        return self.entry.script if self.entry else ""

    @property
    def unexplained(self) -> set[str]:
        """The words of its program's name that the task does not explain."""
        name = names_in(terms(file_stem(self.script)))
        return (
            {word for word in name if not is_number(word)}
            - PLAIN_NAMES
            - LOOSE
            - self.mentioned
            - {"makefile", "readme"}
        )

    @property
    def merits(self) -> tuple[bool | int, ...]:
        """What sets it apart from one that has the same words of the task, the weightiest first."""
        typed = self.dataset and (self.named or any(each.typed and each.is_dataset for each in self.parameters))
        entry = self.entry or Entry((), "", "", "", DOCUMENTED)
        for_the_paper, is_told = bool(OF_THE_PAPER.search(entry.about)), self.standing > FOUND
        return not self.aside, is_told, self.dataset, typed and not entry.chosen, self.standing, for_the_paper, self.own


def rules_out(one: Candidate, other: Candidate, shown: frozenset[str] = frozenset()) -> bool:
    """Whether the task is about `one` rather than `other`. `shown` are its words that the output of `one` has."""
    same = one.script == other.script
    if (
        same
        and bool(one.spelt) != bool(other.spelt)
        and (one.mentioned | other.mentioned) & {*one.said, *other.said} <= one.spelt | other.spelt
    ):
        return bool(one.spelt)
    ours, theirs = one.mentioned | shown, other.mentioned | (shown - one.mentioned if same else shown & other.printed)
    if ours != theirs:
        return ours > theirs
    if one.merits != other.merits:
        return one.merits > other.merits
    if same and one.entry and other.entry:  # the plain form of a command, against the same with more options
        return {*one.entry.arguments, *one.entry.variables} < {*other.entry.arguments, *other.entry.variables} or (
            not one.entry.chosen and bool(other.entry.chosen)
        )
    return other.script in one.scripts or (
        not one.unexplained and bool(other.unexplained) and one.script not in other.scripts
    )


class Candidates:
    """The candidates that a repository offers, for any task."""

    def __init__(self, survey: Survey, name: str) -> None:
        self.survey, self.name = survey, name
        self.steps = cache(lambda entry: steps_before(survey, entry))
        self.vocabulary = cache(self.read_vocabulary)
        self.found: dict[object, list[Candidate]] = {}

    @cached_property
    def title(self) -> Terms:
        """The words that name the paper and its method."""
        first = re.search(
            r"(?m)^\W*(\w.*)", re.sub(r"!?\[[^\]]*\]\([^)]*\)\]?(\([^)]*\))?|<[^>]*>", "", self.survey.readme[:3000])
        )
        return (*terms(self.name), *terms(first[1] if first else ""))

    def read_vocabulary(self, scripts: tuple[str, ...]) -> list[frozenset[str]]:
        """The words of what these programs load, of their own code, and of what they print."""
        own = "\n".join(map(self.survey.code.program, scripts))
        texts = (self.survey.source(scripts), own, "\n".join(PRINTS.findall(own)))
        return [
            frozenset(word for part in set(re.findall(r"[^\W\d][\w -]{0,60}", text)) for word in terms(part))
            for text in texts
        ]

    def of(self, wanted: Wanted) -> list[Candidate]:
        """A task's candidates, best first. Those with a conflict or a missing value are last, and never run unasked."""
        task = wanted.task
        key = wanted.names, wanted.dataset, wanted.quantity, task.settings, task.where, str(wanted.settings)
        if key not in self.found:
            every = (
                self.described(
                    [*(next(completed(self.survey, each, wanted)) for each in self.steps(entry)), done], wanted
                )
                for entry in self.survey.entries
                for done in completed(self.survey, entry, wanted)
            )
            ordered = sorted(every, key=lambda each: try_order(each, task == UNNAMED), reverse=True)
            unique: dict[str, Candidate] = {}
            for each in ordered:
                unique.setdefault(each.text, each)
            self.found[key] = [each for each in unique.values() if not self.has_line_for_dataset(each, unique.values())]
        return self.found[key]

    def has_line_for_dataset(self, whole: Candidate, others: Iterable[Candidate]) -> bool:
        """Of a script that only goes through the datasets, a person runs the line for theirs."""
        if whole.dataset or not whole.entry or whole.entry.argv[0] != "bash" or whole.entry.arguments:
            return False
        started = Counter(each.script for each in self.survey.inner(whole.entry))
        lines = (each.entry for each in others if each.dataset and each.entry and not each.entry.chosen)
        return min(started.values(), default=0) > 1 and any(each.block[0] == whole.script for each in lines)

    def typed(self, command: str, wanted: Wanted, workdir: str | None = None) -> Candidate:
        """The candidate for a command that someone gave. It runs as typed, from the folder where its script is."""
        code = self.survey.code
        if workdir is None and (offered := [each for each in self.of(wanted) if each.text == command]):
            return replace(offered[0], given=True)
        command = re.sub(r"^(?:jupyter (?:notebook|lab) )?([^\s'\"]+\.ipynb)$", r"notebook \1", command)
        first = command.split()[0]
        if interpreter_for(first) and code.locate(first, ".") and not first.startswith("./"):
            command = f"{interpreter_for(first)} {command}"
        command = re.sub(r"^(sbatch|qsub) ", "bash ", command)
        named = re.match(
            r"(?:python[\d.]*|Rscript|bash|sh|notebook|knit|octave|julia)\s+(?:-u\s+)?([\w./-]+\.\w+)", command
        )
        if workdir is None and named and (script := code.locate(named[1], ".")):
            workdir = script.removesuffix(posixpath.normpath(named[1])).rstrip("/") or "."
        here, place = [workdir or "."], "the task as it was given"
        steps = [
            each
            for line in Shell(is_script=True).commands(command)
            for each in self.survey.entries_of(line._replace(argv=line.argv[line.argv[:1] == ["notebook"] :]), here, "")
        ]
        steps = [
            replace(each, settings=self.survey.runnable(each).settings, found_in=place, standing=DOCUMENTED)
            for each in steps
        ]
        known = self.described(steps, wanted) if steps else Candidate(command, ".", place)
        if len(steps) == 1 and re.fullmatch(r"make( [\w./=-]+)*", command):
            command = known.command
        if (number := processes(command)) and not any(each.kind == "one-process" for each in known.settings):
            known = replace(known, settings=(*known.settings, Setting(kind="one-process", name=number)))
        scripts = dict.fromkeys([*code.started_by(command, workdir or "."), *known.scripts])
        return replace(known, command=command, workdir=workdir or ".", scripts=tuple(scripts), given=True, lacking=None)

    def described(self, steps: list[Entry], wanted: Wanted) -> Candidate:
        survey, last = self.survey, steps[-1]
        every = [with_holes(each) for step in steps for each in parameters(survey, step)]
        values = [each for each in every if each.value and not HOLE.search(each.value)]
        typed_words = terms(" ".join([last.workdir, posixpath.splitext(last.script)[0], *last.arguments]))
        said = (
            *typed_words,
            *(
                word
                for each in values
                if each.choices or each.is_dataset
                for name in said_by(survey, last, each, each.value or "")
                for word in name
            ),
            *(
                word
                for each in values
                if terms(each.value) == (number_for(each, wanted),)
                for word in terms(f"{each.name} {each.value}")
            ),
        )
        asked = (
            *wanted.names,
            *names_in(terms(wanted.task.settings)),
            *(each for each in terms(wanted.task.where) if "#" in each),
        )
        about = terms(last.about)
        remark = about if len(about) <= SHORT else ()
        in_prose = mentioned(asked, remark or tuple(word for word in about if not is_number(word))) - LOOSE
        # A value from a folder's own README is that folder's.
        home = posixpath.dirname(wanted.task.where or "")
        in_folder = frozenset([f"{home}/"] * bool(home and last.script.startswith(f"{home}/")))
        arguments = [each for each in values if each.typed and not is_number(each.value or "0")]
        spelt = mentioned(asked, tuple(word for each in arguments for word in terms(each.value)))
        switches = (each for each in survey.options(last.script) if each.is_switch and {*each.flags} & {*last.argv})
        is_plain = not last.chosen and all(mentioned(asked, terms(each.name)) for each in switches)
        selects = bool(wanted.dataset) and any(
            each.value in for_dataset(survey, last, each, wanted.dataset) for each in values
        )
        conflict = None if selects else other_dataset(survey, last, values, wanted)
        selects |= bool(wanted.dataset) and not conflict and mentioned(wanted.dataset, said) == set(wanted.dataset)
        vocabulary = self.vocabulary(tuple(survey.scripts(last)))
        printed = vocabulary[2 if last.script.endswith((".py", ".R", ".r", *SHELL)) else 1]
        holes = [hole.name for step in steps for hole in step.holes]
        lacking = holes or [each.name for each in every if each.required and not each.value]
        name = terms(file_stem(last.script))
        own = [word for word in names_in((*name, *terms(" ".join(last.arguments)))) if not is_number(word)]
        called = tuple(word for word in wanted.dataset if not is_number(word))
        switched_on = re.sub(r"(?i)-\S+[ =](false|0|no)\b", "", " ".join(last.arguments))
        chosen = ", ".join(dict.fromkeys(each for step in steps for each in step.chosen))
        return Candidate(
            command=script_of(survey, steps),
            workdir=steps[0].workdir,
            found_in=last.found_in + f", with {chosen} set for the task" * bool(chosen),
            scripts=tuple(dict.fromkeys(path for step in steps for path in survey.scripts(step))),
            settings=tuple(dict.fromkeys(each for step in steps for each in step.settings)),
            entry=last,
            said=said,
            mentioned=(mentioned(asked, said, True) - LOOSE) | mentioned(asked, typed_words) | in_prose | in_folder,
            spelt=spelt if len(spelt) > 1 and is_plain else frozenset(),
            hinted=printed & set(asked),
            parameters=tuple(every),
            dataset=selects,
            named=bool(called) and mentioned(called, name) == set(called),
            conflict=conflict or other_setting(survey, last, values, wanted),
            lacking=lacking[0] if lacking else None,
            prints=sum(wanted.quantity in each for each in vocabulary[:1])
            and sum(wanted.quantity in each for each in vocabulary),
            printed=printed,
            aside=bool(ASIDE & {*name, *remark, *terms(f"{last.workdir} {switched_on}")} - set(wanted.words)),
            own=any(is_same((word,), title) for word in own for title in (self.title[:1], terms(self.name)))
            or "ours" in (*own, *about),
        )


def try_order(candidate: Candidate, any_result: bool) -> tuple[object, ...]:
    """A sort key, the likeliest highest. Only the order of trying rests on it."""
    entry = candidate.entry
    assert entry
    runs = not candidate.conflict, not candidate.lacking, candidate.standing > FOUND
    fits: tuple[int, ...] = (not candidate.aside, stage(entry) != "prepare")
    if not any_result:
        fits = (
            candidate.prints > 0,
            candidate.named,
            len(candidate.spelt),
            len(candidate.mentioned | candidate.hinted),
            len(candidate.mentioned),
            not candidate.aside,
            candidate.prints >= MENTIONS,
        )
    return (
        *runs,
        *fits,
        *candidate.merits,
        len(candidate.scripts),
        candidate.prints,
        not candidate.unexplained,
        not entry.chosen,
        -len(entry.arguments),
    )


def other_dataset(survey: Survey, entry: Entry, values: list[Parameter], wanted: Wanted) -> str | None:
    for each in reversed(values) if wanted.dataset else ():
        value, others = each.value or "", for_dataset(survey, entry, each, wanted.dataset)
        # A lone folder is no choice of a dataset, whatever it is called.
        if others or (
            each.is_dataset and name_of(value) and not is_number(value) and ("/" not in value or len(each.choices) > 1)
        ):
            return f"runs on {value} ({each.place}), and the task is about {wanted.task.dataset}"
    return None


def other_setting(survey: Survey, entry: Entry, values: list[Parameter], wanted: Wanted) -> str | None:
    for each in values:
        value, number = each.value or "", number_for(each, wanted)
        if number and NUMERIC.fullmatch(value) and terms(value) != terms(number):
            return f"has {each.name} = {value} ({each.place}), and the task says {number}"
        shared = any(other is not each and {other.value, *other.choices} & set(each.choices) for other in values)
        named = [] if shared else values_named(survey, entry, each, [value, *each.choices], wanted)
        if (
            named
            and value not in named
            and not (wanted.dataset and value in for_dataset(survey, entry, each, wanted.dataset))
        ):
            return f"has {each.name} = {value} ({each.place}), and the task is about {named[0]}"
    return None


def script_of(survey: Survey, steps: list[Entry]) -> str:
    lines, here = [], steps[0].workdir
    for step in steps:
        if step.workdir != here:
            lines.append(f"cd {shlex.quote(posixpath.relpath(step.workdir, here))}")
        if step.argv[0] == "make":
            step = replace(
                step, argv=("make", *Makefile(survey.code, step.script, step.arguments).rebuilding(), *step.arguments)
            )
        saved = step.saved_to and step is not steps[-1]
        lines.append(step.command + (f" > {shlex.quote(step.saved_to)}" if saved else ""))
        here = step.workdir
    return "\n".join(lines)
