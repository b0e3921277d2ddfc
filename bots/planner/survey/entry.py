"""An entry point: one way to start a program of the repository, and how a command line is resolved to one."""

import posixpath
import re
from dataclasses import dataclass
from itertools import pairwise

from bots.languages import LANGUAGES, language_of, snakemake
from bots.languages.base import LOST
from bots.repository.code import BATCH, Code
from bots.repository.paths import path_from
from bots.repository.placeholders import Hole, holes_in, quoted
from bots.repository.programs import console_script, source_of
from relay.records import Setting

DOCUMENTED, SCRIPTED, FOUND = 2, 1, 0
"""A README gives it; a script or Makefile does; or it is only a program among the files."""
AMONG_FILES = "the repository's files"
BY_NAME = "command"
"""Stands for the interpreter of a program that has none, such as a compiled one. It is not shown."""
INTERPRETERS = {"bash", *(word for language in LANGUAGES for word in language.interpreters)}
NOT_AN_EXPERIMENT = re.compile(
    r"(^|/)(setup\.py|conftest\.py|__init__\.py|(tests|docs?|renv|packrat)/.*|README\.Rmd"
    r"|(article|paper|manuscript)/.*(?<!\.Rmd)(?<!\.qmd)(?<!\.Rnw)"
    r"|(install|setup|env|build|docker)\w*\.sh)$"
)
CHORES = re.compile(r"\w*install\w*|\w*clean|test|check|docs|html|lint|env|setup|help|format|venv")


@dataclass(frozen=True)
class Entry:
    argv: tuple[str, ...]
    workdir: str
    script: str
    found_in: str
    standing: int
    about: str = ""
    """The words around it."""
    block: tuple[str, int] = ("", 0)
    variables: tuple[tuple[str, str], ...] = ()
    saved_to: str = ""
    """The file that its output is sent to."""
    settings: tuple[Setting, ...] = ()
    chosen: tuple[str, ...] = ()
    """What was set for the task."""

    @property
    def arguments(self) -> tuple[str, ...]:
        if self.argv[0] == "make":
            return self.argv[1:]
        return self.argv[next((at for at, word in enumerate(self.argv) if at and word[:1] != "-"), 0) + 1 :]

    @property
    def holes(self) -> list[Hole]:
        words = (*self.argv, *(value for _, value in self.variables))
        return list(dict.fromkeys(hole for word in words for hole in holes_in(word)))

    @property
    def command(self) -> str:
        words = self.argv[self.argv[0] == BY_NAME :]
        return " ".join([*(f"{name}={quoted(value)}" for name, value in self.variables), *map(quoted, words)])


def resolve(code: Code, argv: list[str], workdir: str) -> tuple[tuple[str, ...], str, str] | None:
    """The command as it can be run, its folder and its script; none if it starts no program of this repository."""
    if argv[:1] in (["sbatch"], ["qsub"], ["bsub"], ["source"], ["."]):
        at = next((at for at, word in enumerate(argv) if at and code.locate(word, workdir)), None)
        argv = ["bash", *argv[at:]] if at else []
    elif argv and not interpreter_for(argv[0]):
        if found := by_name(code, argv, workdir):
            return found
        plain = [re.sub(r"^(.*/)?(?:sh$|(.*))", lambda word: word[2] or "bash", argv[0], count=1), *argv[1:]]
        started = next((known for each in LANGUAGES if (known := each.command(plain)) is not None), None)
        argv = plain if started is None and plain[0] in (*INTERPRETERS, "make") else started or []
        argv = [str(Hole(word.strip("<>"))) if word == LOST else word for word in argv]
    if not argv:
        return None
    if argv[0] == "make":
        makefile = code.locate("Makefile", workdir) or code.locate("makefile", workdir)
        usable = makefile and not any(map(CHORES.fullmatch, argv)) and not NOT_AN_EXPERIMENT.search(makefile)
        return (tuple(argv), posixpath.dirname(makefile) or ".", makefile) if makefile and usable else None
    if argv[0] not in INTERPRETERS:
        argv = [interpreter_for(argv[0]), *argv]
    index = next((index for index, word in enumerate(argv) if index and not word.startswith("-")), 0)
    by_module = argv[index - 1] == "-m"
    stem = argv[index].replace(".", "/")
    for name in [f"{stem}.py", f"{stem}/__main__.py"] if by_module else [argv[index]]:
        script = code.locate(name, workdir) if argv[0] and index else None
        if script and not NOT_AN_EXPERIMENT.search(script):
            name = posixpath.normpath(name.replace("\\", "/"))
            if path_from(workdir, name) != script:  # the README has the folder wrong
                workdir = script.removesuffix(name).rstrip("/") or "."
            argv[index] = argv[index] if by_module else name
            return tuple(argv), workdir, script
    return None


def by_name(code: Code, argv: list[str], workdir: str) -> tuple[tuple[str, ...], str, str] | None:
    """For a workflow, a command that the repository's package installs, or a program that it compiles."""
    if argv[0] == "snakemake":
        named = [word for before, word in pairwise(argv) if before in ("-s", "--snakefile")]
        path = code.locate(named[0] if named else "Snakefile", workdir)
        arguments = snakemake.arguments(argv[1:])
        if not path or arguments is None:
            return None
        home = workdir if named else re.sub(r"/?(workflow/)?Snakefile$", "", path) or "."
        return (BY_NAME, "snakemake", *arguments), home, path
    script = source_of(code, argv[0], workdir) if "/" in argv[0] else console_script(code, argv[0])
    return ((BY_NAME, *argv), workdir, script) if script else None


def interpreter_for(path: str) -> str:
    language = language_of(path)
    return language.interpreter(path) if language else "bash" * path.endswith((".sh", *BATCH))
