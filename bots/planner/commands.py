"""Chooses a task's command by the task's words, and says so where the words do not decide."""

import posixpath
import re
import shlex
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from bots.common.code import Code
from bots.planner.candidates import FOUND, Candidate, candidates, interpreter_for
from bots.planner.options import Option, options_of
from bots.planner.words import FILLER, METRICS, SPLITS, VOCABULARY, Wish, Words, sequence, words
from relay.records import UNNAMED, Ambiguity, Task


class Undecided(Exception):
    """Holds the reason and the next step."""


class Choice(NamedTuple):
    command: str
    workdir: str
    found_in: str
    notes: tuple[Ambiguity, ...] = ()


class Chooser:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.options = cache(lambda script: options_of(code, script))
        self.source_words = cache(self.words_in_source)

    @cached_property
    def offered(self) -> list[Candidate]:
        found = candidates(self.code)
        # A script that only lists commands stands aside for its lines, which can be chosen one by one.
        return [each for each in found if not self.is_menu(each.script, found)]

    def is_menu(self, script: str, found: list[Candidate]) -> bool:
        lines = [each for each in found if each.block[0] == script]
        return len(lines) > len({each.script for each in lines})

    def choose(self, task: Task) -> Choice:
        if task.command:
            return self.given(task.command)
        wish = Wish.of(task)
        offered = [self.adapted(each, task, wish) for each in self.offered]
        if not offered:
            raise Undecided(
                "No command was found in the README, the scripts or the code.", "Give the task a `command`."
            )
        if task == UNNAMED:
            best = [max(offered, key=lambda each: (each.standing, self.stage(each) != "prepare"))]
        else:
            ranks = [self.rank(each, wish) for each in offered]
            best = [each for each, rank in zip(offered, ranks, strict=True) if rank == max(ranks)]
        # The plain form of a command wins over the same with more options; steps of one recipe are no rivals.
        plain = [each for each in best if not any(is_plainer(other, each) for other in best)]
        plain = [each for each in plain if not any(each in self.steps_before(other) for other in plain)]
        if len(plain) > 1:
            first, second = (f"`{each.command}` ({each.found_in})" for each in plain[:2])
            raise Undecided(
                f"Two commands fit the task equally well: {first} and {second}.",
                "Give the right one as the task's `command`.",
            )
        chosen = self.last_step(plain[0], wish)
        self.check_dataset(chosen, task)
        steps = [*(self.adapted(each, task, wish) for each in self.steps_before(chosen)), chosen]
        lines, here = [], steps[0].workdir
        for step in steps:
            lines += [f"cd {shlex.quote(posixpath.relpath(step.workdir, here))}"] * (step.workdir != here) + [
                step.command
            ]
            here = step.workdir
        return Choice("\n".join(lines), steps[0].workdir, chosen.found_in, self.notes(task, chosen, best))

    def given(self, command: str) -> Choice:
        """The user's command runs as typed, from the folder where its script is."""
        command = re.sub(r"^(?:jupyter (?:notebook|lab) )?([^\s'\"]+\.ipynb)$", r"notebook \1", command)
        first, workdir = command.split()[0], "."
        if interpreter_for(first) and self.code.locate(first, ".") and not first.startswith("./"):
            command = f"{interpreter_for(first)} {command}"
        named = re.match(r"(?:python[\d.]*|Rscript|bash|sh|notebook)\s+(?:-u\s+)?([\w./-]+\.\w+)", command)
        if named and (script := self.code.locate(named[1], ".")):
            workdir = script.removesuffix(posixpath.normpath(named[1])).rstrip("/") or "."
        return Choice(command, workdir, "the tasks file")

    def adapted(self, candidate: Candidate, task: Task, wish: Wish) -> Candidate:
        """With the dataset, or another declared choice, that the task names, where the command leaves it open."""
        extra: list[str] = []
        options = self.options(candidate.script)
        taken = self.settings(candidate)
        for option in options:
            if option.flag and option.value_in(candidate.argv) is None:
                known = [
                    value for value in self.values_of(option, candidate) if words(value) - FILLER - SPLITS - METRICS
                ]
                named = [value for value in known if words(value) <= wish.words and not words(value) <= taken]
                if option.is_dataset and task.dataset and not named and not known_to(words(task.dataset), taken):
                    named = re.findall(rf"(?i)\b{re.escape(task.dataset)}\b", "\n".join(self.code.files))[:1]
                unique = sum(bool(set(named) & set(other.choices)) for other in options) <= 1
                if named and unique:
                    extra += [option.flag, max(named, key=len)]
        if not extra:
            return candidate
        at = candidate.argv.index("--") if "--" in candidate.argv else len(candidate.argv)
        argv = (*candidate.argv[:at], *extra, *candidate.argv[at:])
        return candidate._replace(
            argv=argv,
            found_in=f"{candidate.found_in}, with `{shlex.join(extra)}` from the task",
            standing=candidate.standing - 0.5,
        )

    def values_of(self, option: Option, candidate: Candidate) -> list[str]:
        if option.choices or not option.is_dataset:
            return [value for value in option.choices if not value[:1].isdigit()]
        used = (option.value_in(each.argv) for each in self.offered if each.script == candidate.script)
        listed = re.findall(
            r"(?<=['\"])[\w-]+(?=['\"])|[\w-]+(?=\s*[,|/])|(?:(?<=[,|/] )|(?<=[,|/])|(?<=or ))[\w-]+", option.remarks
        )
        return [*filter(None, used), *listed]

    def settings(self, candidate: Candidate) -> Words:
        """The words of everything that the command runs with, typed or by default."""
        unset = (option for option in self.options(candidate.script) if option.value_in(candidate.argv) is None)
        return words(
            candidate.workdir, *candidate.argv[1:], *(each.default for each in unset if each.choices or each.is_dataset)
        )

    def words_in_source(self, candidate_script: str, workdir: str) -> tuple[Words, Words]:
        """Those of the script itself, and those of everything that it loads."""
        scripts = self.code.started_by(shlex.quote(candidate_script), ".") or [candidate_script]
        texts = [re.findall(r"\w+", self.code.text(path)) for path in self.code.reach(scripts).files]
        return words(*{word for text in texts[: len(scripts)] for word in text}), words(
            *{word for text in texts for word in text}
        )

    def rank(self, candidate: Candidate, wish: Wish) -> tuple[float, ...]:
        asked = wish.words - SPLITS - {wish.head, "mean"}
        typed = words(candidate.workdir, *candidate.argv[1:])
        own, loaded = self.source_words(candidate.script, candidate.workdir)
        return (
            candidate.standing > FOUND or bool(asked & typed),
            len(asked & self.settings(candidate)),
            self.stage(candidate) != "prepare" and wish.head in loaded | typed,
            not candidate.standing % 1,
            len(asked & typed) if candidate.standing > FOUND else 0,
            len(asked & (own | typed | words(candidate.about))),
            len(asked & words(candidate.about)),
            candidate.standing,
            wish.head in own,
            candidate.standing == FOUND and bool(re.search(r"\b(main|run)\.", candidate.script)),
        )

    def stage(self, candidate: Candidate) -> str | None:
        name = sequence(
            candidate.argv[-1]
            if candidate.argv[0] == "make"
            else posixpath.basename(candidate.script).rpartition(".")[0]
        )
        return next(
            (stage for word in name for stage, signs in VOCABULARY["stages"].items() if word in words(*signs)), None
        )

    def recipe(self, candidate: Candidate) -> list[Candidate]:
        """The documented steps that this command is one of, in order: numbered scripts, or prepare, train, evaluate."""
        same = [each for each in self.offered if each.block[0] == candidate.block[0] and each.standing > FOUND]
        numbered = [each for each in same if re.match(r"(step)?_?\d+[-_.]", posixpath.basename(each.script))]
        if any(each.script == candidate.script for each in numbered):
            return sorted(
                {each.script: each for each in numbered}.values(),
                key=lambda each: int(re.findall(r"\d+", posixpath.basename(each.script))[0]),
            )
        steps = []
        own = self.stage(candidate) or "train"
        for stage in VOCABULARY["stages"]:
            rivals = [each for each in same if self.stage(each) == stage and each.script != candidate.script]
            # Of several commands for a stage, the one that shares most arguments belongs with this one.
            shared = [
                len(set(each.argv[2:]) & set(candidate.argv[2:])) - len(set(each.argv[2:]) - set(candidate.argv[2:]))
                for each in rivals
            ]
            nearest = [each for each, score in zip(rivals, shared, strict=True) if score == max(shared)]
            distinct = len({each.script for each in nearest}) == len(nearest)
            steps += (
                [candidate]
                if stage == own
                else nearest
                if len(nearest) == 1 or (stage == "prepare" and distinct)
                else []
            )
        return steps

    def steps_before(self, candidate: Candidate) -> list[Candidate]:
        steps = self.recipe(candidate)
        at = next((index for index, each in enumerate(steps) if each.script == candidate.script), 0)
        return steps[:at]

    def last_step(self, candidate: Candidate, wish: Wish) -> Candidate:
        """A recipe's result comes from its evaluation, if that speaks of the metric."""
        last = self.recipe(candidate)[-1]
        evaluates = self.stage(last) == "evaluate" and wish.head in self.source_words(last.script, last.workdir)[1]
        return (
            last
            if evaluates
            and self.stage(candidate) in ("prepare", "train")
            and set(candidate.argv[2:]) <= set(last.argv[2:])
            else candidate
        )

    def check_dataset(self, chosen: Candidate, task: Task) -> None:
        """A command for another dataset would give a plausible, wrong number."""
        asked = words(task.metric, task.dataset)
        for option in self.options(chosen.script):
            value = option.value_in(chosen.argv) or option.default
            others = [each for each in self.values_of(option, chosen) if words(each) - FILLER and words(each) <= asked]
            if option.is_dataset and value and not known_to(words(value), asked) and (task.dataset or others):
                raise Undecided(
                    f"The nearest command, `{chosen.command}`, runs on {value} ({option.place}), which the task does not name.",
                    "Give the task a `command` that selects its dataset.",
                )
        fixed = re.findall(
            r"""(?mi)^\s*dataset(?:_name)?\s*(?:=|<-)\s*["']([\w-]+)["']""", self.code.text(chosen.script)
        )
        data_files = {word for path in self.code.files if not path.endswith((".py", ".md")) for word in sequence(path)}
        wanted = words(task.dataset) or (asked & data_files) - FILLER - SPLITS - METRICS
        if len(fixed) == 1 and wanted and not known_to(words(fixed[0]), asked):
            raise Undecided(
                f"{chosen.script} fixes its dataset to {fixed[0]}, which the task does not name.",
                "Change that line in the source, then run again.",
            )

    def notes(self, task: Task, chosen: Candidate, best: list[Candidate]) -> tuple[Ambiguity, ...]:
        variants = [each for each in best if is_plainer(chosen, each)]
        if not variants and chosen.standing > FOUND:
            return ()
        gap = (
            f"`{variants[0].command}` fits the task's words as well."
            if variants
            else "No document says which command gives this value."
        )
        why = (
            "it has no option that the task does not ask for"
            if variants
            else "it is the program that fits the task's words best"
        )
        resolution = f"`{chosen.command}` was run, because {why}."
        return (
            Ambiguity(
                type="command",
                location=chosen.found_in,
                gap=gap,
                resolution=resolution,
                sensitivity="high",
                tasks=(task.id,),
            ),
        )


def known_to(name: Words, others: Words) -> bool:
    """Whether a dataset's name is among other words, in whole or cut short."""
    parts = name - FILLER
    return all(
        any(
            part == word or (min(len(part), len(word)) > 3 and (word.startswith(part) or part.startswith(word)))
            for word in others
        )
        for part in parts
    )


def is_plainer(one: Candidate, other: Candidate) -> bool:
    return one.script == other.script and set(one.argv) - {"-u"} < set(other.argv) - {"-u"}


def seeded(command: str, workdir: str, chooser: Chooser) -> tuple[str, bool]:
    """The command with each repetition's seed passed to every program that takes one and is not given one."""
    lines = []
    for line in command.split("\n"):
        for match in reversed(
            list(re.finditer(r"\bpython[\d.]*\s+(?:-u\s+)?(?:-m\s+[\w.]+|[\w./-]+\.py\b)([^;&|]*)", line))
        ):
            scripts = chooser.code.started_by(match[0], workdir)
            option = next((each for script in scripts[:1] for each in chooser.options(script) if each.is_seed), None)
            with suppress(ValueError):
                if (
                    option
                    and option.value_in(tuple(shlex.split(match[1]))) is None
                    and "add_subparsers" not in chooser.code.text(scripts[0])
                ):
                    joiner = "=" if len(option.flag or "") > 2 else " "
                    line = f'{line[: match.start(1)]} {option.flag}{joiner}"$SEED"{line[match.start(1) :]}'
        lines.append(line)
    return "\n".join(lines), any(re.search(r"\$\{?SEED\b", line) for line in lines)
