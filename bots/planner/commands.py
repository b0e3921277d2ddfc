"""Compares a command with the authors' own, and names any difference that may change what is measured."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from bots.planner.candidates import Candidate, Candidates
from bots.planner.completion import number_for
from bots.planner.survey.entry import FOUND, resolve
from bots.planner.survey.parameters import Parameter
from bots.planner.survey.steps import stage
from bots.planner.task_fields import Wanted
from bots.repository.options import Option
from bots.repository.paths import PLAIN, has_twins, is_slip, path_from, same_file
from bots.resources import facts
from bots.vocabulary import SPLITS, words

HARMLESS = facts("bots.repository", "harmless")["command"]


class Step(NamedTuple):
    text: str
    folder: str
    script: str = ""
    """Empty if it is anything but a plain start of one of the repository's programs."""
    given: tuple[tuple[str, str], ...] = ()
    """Each variable, flag or position, with its value."""


class AuthorsCommands:
    """The authors' commands for one task."""

    def __init__(self, offered: Candidates, wanted: Wanted, own: Candidate | None = None) -> None:
        """`own` is the command that the task came with."""
        self.survey, self.code, self.wanted = offered.survey, offered.survey.code, wanted
        self.said = words(wanted.task.metric, wanted.task.dataset, wanted.task.settings)
        every = offered.of(wanted)
        told = [each for each in every if each.standing > FOUND]
        # Where no documented command has the quantity, any program of the authors' is as good as another.
        self.known = [*filter(None, [own]), *(told if any(each.prints for each in told) else every), *every[:1]]
        self.preparing = {each.script for each in self.survey.entries if stage(each) in ("prepare", "train")}

    def departure(self, command: str, workdir: str, edits: frozenset[str] = frozenset()) -> str | None:
        """How it differs from the nearest of them. `edits` are the constants that its launcher sets."""
        ours = list(self.steps(command, workdir))
        known = [
            (list(self.steps(each.command, each.workdir)), {one.value for one in each.settings if one.kind == "edit"})
            for each in self.known
        ]
        theirs = [step for steps, _ in known for step in steps]
        if edits and not any(edits <= each for _, each in known):
            return f"sets `{min(edits)}`"
        for at, step in enumerate(ours):
            if step in theirs or (step.script in self.preparing and not step.given and at < len(ours) - 1):
                continue
            alike = [each for each in theirs if step.script and each.script == step.script]
            if not alike:
                return f"runs `{step.text}`"
            if found := min((list(self.differences(each, step)) for each in alike), key=len):
                return found[0]
        return None

    def steps(self, command: str, folder: str) -> Iterator[Step]:
        """Without those that only prepare the machine. What is not plain shell is one step, as it stands."""
        text = re.sub(HARMLESS["dropped"], "", command.replace("\\\n", " "))
        for part in filter(None, map(str.strip, re.split(r"&&|[;\n]", text))):
            try:
                argv = [] if re.search(r"[|&`]|\$\(|[<>]", re.sub(r"'<[^'<>]*>'", "", part)) else shlex.split(part)
            except ValueError:
                argv = []
            variables = []
            while argv and (re.match(r"\w+=", argv[0]) or argv[0] in HARMLESS["wrappers"]):
                name, equals, value = argv.pop(0).partition("=")
                variables += [(f"{name}=", value)] * bool(equals and not re.fullmatch(HARMLESS["variables"], name))
                argv = argv or ["true"]
            if argv[:1] == ["cd"] and len(argv) == 2 and not variables:
                folder = path_from(folder, argv[1])
            elif not argv or argv[0] not in HARMLESS["programs"] or variables:
                yield self.step(part, argv, variables, folder)

    def step(self, text: str, argv: list[str], variables: list[tuple[str, str]], folder: str) -> Step:
        found = resolve(self.code, argv[argv[:1] == ["notebook"] :], folder)
        if not found:
            return Step(text, folder)
        if argv[0] != found[0][0] or "-e" in argv:  # `resolve` may have kept only the file
            variables += [
                (word, "")
                for word in argv[1:]
                if posixpath.normpath(word) not in map(posixpath.normpath, found[0]) and not is_idle(word)
            ]
        argv, script = list(found[0]), found[2]
        start = 0 if argv[0] == "make" else next(at for at, word in enumerate(argv) if at and word[:1] != "-")
        given = [*variables, *((word, "") for word in argv[1:start] if not is_idle(word))]
        options = {flag: each for each in self.survey.options(script) for flag in each.flags}
        rest, position = argv[start + 1 :], 0
        while rest:
            word = rest.pop(0)
            name, equals, value = word.partition("=")
            if not is_flag(word) and not equals:
                name, value = f"argument {(position := position + 1)}", word
            elif not equals and rest and not is_flag(rest[0]) and not (name in options and options[name].is_switch):
                value = rest.pop(0)
            given.append(((options[name].flag or name) if name in options else name, value))
        return Step(text, folder, script, tuple(given))

    def differences(self, theirs: Step, ours: Step) -> Iterator[str]:
        options = {each.flag: each for each in self.survey.options(ours.script)}
        if ours.folder != theirs.folder and any(
            has_twins(self.code.files, each) for each in (ours.folder, theirs.folder)
        ):
            yield f"is started in `{ours.folder}`, which has other files of the same names"
        old, new = dict(theirs.given), dict(ours.given)
        for name in [name for name in old if name not in new and name not in options and is_flag(name)]:
            if corrected := next((each for each in new if each not in old and is_slip(name, each)), None):
                old[corrected] = old.pop(name)
        for name, value in ours.given:
            option = options.get(name)
            was = old.get(name, option.default if option else None)
            if not self.is_harmless(name, was, value, option):
                instead = f", where they have `{was}`" if was else ""
                yield f"has `{f'{name} {value}'.strip()}`{instead}"
        for name in (name for name in old if name not in new):
            option = options.get(name)
            if not self.is_harmless(name, old[name], (option and option.default) or "-", option):
                yield f"leaves out `{f'{name} {old[name]}'.strip()}`"

    def is_harmless(self, name: str, was: str | None, value: str, option: Option | None) -> bool:
        if value == was or re.fullmatch(HARMLESS["options"], name.strip("-").replace("-", "_")):
            return True
        if option and option.is_seed:  # each repetition's, with the authors' own to fall back on
            return value in ("$SEED", "${SEED}", f"${{SEED:-{was}}}")
        if (number := number_for(Parameter(name.strip("-="), was, (), "", None), self.wanted)) is not None:
            return value == number
        if "<" in was if was else option and option.required:  # left open, for a folder or what the task names
            said = words(posixpath.splitext(value)[0])
            return bool(said) and said <= PLAIN | words(name, was) | self.said - SPLITS
        is_path = bool(was and re.search(r"[\\/]|\.[A-Za-z]\w*$", was))
        if was and is_path and value != "-":
            return same_file(was, value, self.code.tree, self.said)
        return bool(was and option and value in option.choices and was not in option.choices and is_slip(was, value))


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word))


def is_idle(flag: str) -> bool:
    return bool(re.fullmatch(HARMLESS["flags"], flag))
