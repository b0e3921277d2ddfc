"""Chooses a task's command by the task's words, and says so where the words do not decide."""

import posixpath
import re
import shlex
from functools import cache, cached_property
from typing import NamedTuple

from bots.common.code import Code
from bots.common.options import options_of
from bots.planner import datasets
from bots.planner.candidates import FOUND, Candidate, candidates, interpreter_for
from bots.planner.choices import Choice, Undecided
from bots.planner.steps import recipe, stage, steps_before, suppliers
from relay.records import UNNAMED, Ambiguity, Task
from relay.text.words import SPLITS, Wish, Words, words

PRINTS = re.compile(r"(?m)^[^#\n]*?\b(?:print|cat|info|write|message|echo)\b(.*)")


class Vocabulary(NamedTuple):
    """The words of a program."""

    printed: Words
    own: Words
    loaded: Words


class Chooser:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.options = cache(lambda script: options_of(code, script))
        self.vocabulary = cache(self.read_vocabulary)

    @cached_property
    def offered(self) -> list[Candidate]:
        found = candidates(self.code)
        # A script that only lists commands stands aside for its lines, which can be chosen one by one.
        return [each for each in found if not is_menu(each.script, found)]

    def choose(self, task: Task) -> Choice:
        if task.command:
            return self.given(task.command)
        wish = Wish.of(task)
        offered = [self.adapted(each, task) for each in self.offered]
        if not offered:
            raise Undecided(
                "No command was found in the README, the scripts or the code.", "Give the task a `command`."
            )
        if task == UNNAMED:
            best = [max(offered, key=lambda each: (each.standing, stage(each) != "prepare"))]
        else:
            ranks = [self.rank(each, wish) for each in offered]
            top = max(ranks)
            best = [each for each, rank in zip(offered, ranks, strict=True) if rank == top]
        # The plain form of a command wins over the same with more options; steps of one recipe are no rivals.
        plain = [each for each in best if not any(is_plainer(other, each) for other in best)]
        plain = [each for each in plain if not any(each in steps_before(other, self.offered) for other in plain)]
        if len(plain) > 1:
            first, second = (f"`{each.command_from_root}` ({each.found_in})" for each in plain[:2])
            raise Undecided(
                f"Two commands fit the task equally well: {first} and {second}.",
                "Give the right one as the task's `command`.",
                {each.command_from_root: {"command": each.command_from_root} for each in plain[:8]},
            )
        chosen = self.last_step(plain[0], wish)
        datasets.check(chosen, task, self.options(chosen.script), self.offered, self.code)
        steps = [*(self.adapted(each, task) for each in self.before(chosen, wish)), chosen]
        lines, here = [], steps[0].workdir
        for step in steps:
            if step.workdir != here:
                lines.append(f"cd {shlex.quote(posixpath.relpath(step.workdir, here))}")
            lines.append(step.command)
            here = step.workdir
        return Choice("\n".join(lines), steps[0].workdir, chosen.found_in, open_points(task, chosen, best))

    def before(self, chosen: Candidate, wish: Wish) -> list[Candidate]:
        if steps := steps_before(chosen, self.offered):
            return steps
        # One that prints the metric too is a rival that shares an input, and its value could be read by mistake.
        found = suppliers(chosen, self.offered, self.code)
        return found if len(found) == 1 and wish.head not in self.vocabulary(found[0].script).printed else []

    def given(self, command: str) -> Choice:
        """The user's command runs as typed, from the folder where its script is."""
        command = re.sub(r"^(?:jupyter (?:notebook|lab) )?([^\s'\"]+\.ipynb)$", r"notebook \1", command)
        first, workdir = command.split()[0], "."
        if interpreter_for(first) and self.code.locate(first, ".") and not first.startswith("./"):
            command = f"{interpreter_for(first)} {command}"
        named = re.match(r"(?:python[\d.]*|Rscript|bash|sh|notebook)\s+(?:-u\s+)?([\w./-]+\.\w+)", command)
        if named and (script := self.code.locate(named[1], ".")):
            workdir = script.removesuffix(posixpath.normpath(named[1])).rstrip("/") or "."
        return Choice(command, workdir, "the task as it was given")

    def adapted(self, candidate: Candidate, task: Task) -> Candidate:
        return datasets.adapted(candidate, task, self.options(candidate.script), self.offered, self.code)

    def read_vocabulary(self, script: str) -> Vocabulary:
        scripts = self.code.started_by(shlex.quote(script), ".") or [script]
        own = "\n".join(map(self.code.text, scripts))
        loaded = "\n".join(map(self.code.text, self.code.reach(scripts).files))
        texts = (" ".join(PRINTS.findall(own)), own, loaded)
        return Vocabulary(*(words(*set(re.findall(r"\w+", text))) for text in texts))

    def rank(self, candidate: Candidate, wish: Wish) -> tuple[float, ...]:
        """What a command is given counts for more than what it is called, or what is said about it."""
        asked = wish.words - SPLITS - {wish.head, "mean"}
        path, about = words(candidate.workdir, candidate.script), words(candidate.about)
        typed, program = path | words(*candidate.argv[1:]), self.vocabulary(candidate.script)
        given = datasets.settings(candidate, self.options(candidate.script))
        return (
            candidate.standing > FOUND or bool(asked & typed),
            len(asked & (given | path | program.printed)) if given & asked or path & asked else 0,
            stage(candidate) != "prepare" and wish.head in program.loaded | typed,
            len(asked & given),
            not candidate.adapted,
            wish.head in program.printed,
            len(asked & typed) if candidate.standing > FOUND else 0,
            len(asked & (program.own | typed | about)),
            len(asked & about),
            candidate.standing,
            wish.head in program.own,
            candidate.standing == FOUND and bool(re.search(r"\b(main|run)\.", candidate.script)),
        )

    def last_step(self, candidate: Candidate, wish: Wish) -> Candidate:
        """A recipe's result comes from its evaluation, if that speaks of the metric."""
        last = recipe(candidate, self.offered)[-1]
        evaluates = stage(last) == "evaluate" and wish.head in self.vocabulary(last.script).loaded
        follows = stage(candidate) in ("prepare", "train") and set(candidate.argv[2:]) <= set(last.argv[2:])
        return last if evaluates and follows else candidate


def is_menu(script: str, found: list[Candidate]) -> bool:
    lines = [each for each in found if each.block[0] == script]
    return len(lines) > len({each.script for each in lines})


def is_plainer(one: Candidate, other: Candidate) -> bool:
    return one.script == other.script and one.arguments < other.arguments


def open_points(task: Task, chosen: Candidate, best: list[Candidate]) -> tuple[Ambiguity, ...]:
    if variants := [each for each in best if is_plainer(chosen, each)]:
        gap = f"`{variants[0].command}` fits the task's words as well."
        why = "it has no option that the task does not ask for"
    elif chosen.standing == FOUND:
        gap, why = "No document says which command gives this value.", "its words fit the task's best"
    else:
        return ()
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
