"""The commands that a repository offers: in its READMEs, its shell scripts and Makefile, or just as programs."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from bots.common.code import PYTHON, Code, R
from bots.common.documents import Typed, joined, readmes, typed

INTERPRETER = re.compile(r"i?python[\d.]*|Rscript|bash|sh|make")
PLACEHOLDER = re.compile(r"<[\w -]+>|\[[-\w .=]+\]|\{[\w,]+\}|\.\.\.|\$|`|path/to|\bYOUR_", re.IGNORECASE)
NOT_AN_EXPERIMENT = re.compile(
    r"(^|/)(setup\.py|conftest\.py|__init__\.py|(tests|docs?|article|paper|manuscript|renv)/.*|(install|setup|env|build|docker)\w*\.sh)$"
)
GUARDED = re.compile(r"(?m)^if\s+__name__\s*==")
RUNS = re.compile(r"(?m)^(\w.*; *)?(print|for|with|while|logging\.info|json\.dump|main|run)\b")

DOCUMENTED, SCRIPTED, FOUND = 2, 1, 0


class Candidate(NamedTuple):
    argv: tuple[str, ...]
    workdir: str
    script: str
    found_in: str
    standing: int
    about: str = ""
    """The words around it."""
    block: tuple[str, int] = ("", 0)
    adapted: bool = False
    """It was given an option from the task."""

    @property
    def arguments(self) -> frozenset[str]:
        own = self.argv[1:] if self.argv[0] == "make" else [word for word in self.argv[1:] if word != "-u"][1:]
        return frozenset(own)

    @property
    def command(self) -> str:
        """Quoted afresh, so that nothing in a README is ever more than an argument."""
        return shlex.join(self.argv)

    @property
    def command_from_root(self) -> str:
        return self.command if self.workdir == "." else f"cd {shlex.quote(self.workdir)} && {self.command}"


def candidates(code: Code) -> list[Candidate]:
    documented = [each for path in readmes(code) for each in commands(code, typed(code, path), DOCUMENTED)]
    scripts = [path for path in code.files if path.endswith(".sh") and not NOT_AN_EXPERIMENT.search(path)][:200]
    scripted = [each for path in scripts for each in commands(code, script_lines(code, path), SCRIPTED)]
    # A Code Ocean capsule starts at code/run.
    capsule = (
        [Candidate(("bash", "run"), "code", "code/run", "code/run", DOCUMENTED)] if "code/run" in code.tree else []
    )
    unique: dict[object, Candidate] = {}
    for each in sorted([*capsule, *documented, *scripted], key=lambda each: -each.standing):
        unique.setdefault((each.script, each.arguments), each)
    # A mention adds nothing to a command for the same script.
    instructed = {each.script for each in unique.values() if each.standing > FOUND}
    found = [each for each in unique.values() if each.standing > FOUND or each.script not in instructed]
    named = {path for each in found for path in code.started_by(each.command, each.workdir)}
    return [as_module(code, each) for each in (*found, *(each for each in programs(code) if each.script not in named))]


def as_module(code: Code, candidate: Candidate) -> Candidate:
    """A relative import fails in a file that is run by its path. A written command is changed only if it must fail."""
    needs = ("always",) if candidate.standing > FOUND else ("always", "later")
    path = PurePosixPath(candidate.script)
    if not (candidate.argv[0] == "python" and candidate.argv[1].endswith(".py") and path.parent.name):
        return candidate
    if not any(module.startswith(".") and need in needs for module, need in code.imports(candidate.script)):
        return candidate
    home = next(each for each in path.parents[1:] if not each.name or f"{each}/__init__.py" not in code.tree)
    module = ".".join(path.relative_to(home).with_suffix("").parts)
    # Paths among its arguments hold only from the folder that it had, so there the import path is mended later.
    workdir = candidate.workdir if candidate.argv[2:] else str(home)
    return candidate._replace(argv=("python", "-m", module, *candidate.argv[2:]), workdir=workdir)


def script_lines(code: Code, path: str) -> Iterator[Typed]:
    """With the script's own plain variables filled in."""
    variables: dict[str, str] = {}
    for offset, line in joined(code.text(path)):
        line = re.sub(r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], match[0]), line)
        if assigned := re.fullmatch(r"(?:export )?(\w+)=(?:'([^']*)'|\"([^\"]*)\"|(\S*))", line):
            variables[assigned[1]] = assigned[2] or assigned[3] or assigned[4] or ""
        yield Typed(line, path, offset + 1, 0, posixpath.basename(path).removesuffix(".sh"))


def commands(code: Code, lines: Iterable[Typed], standing: int) -> Iterator[Candidate]:
    workdir, comment, block = "", "", -1
    for line in lines:
        home = posixpath.dirname(line.path) or "."
        comment, block = comment if line.block == block else "", line.block
        if line.text.startswith("#"):
            comment = "" if line.text.startswith("#!") else line.text
            continue
        for part in re.split(r"\s*(?:&&|;)\s*", line.text):
            argv = parse(part)
            if argv[:1] == ["cd"] and len(argv) == 2:
                targets = (posixpath.normpath(posixpath.join(base, argv[1])) for base in (workdir or home, home))
                workdir = next(
                    (
                        path
                        for path in targets
                        if path == "." or any(file.startswith(f"{path}/") for file in code.files)
                    ),
                    workdir,
                )
            elif found := resolve(code, argv, workdir or home):
                place, remark = f"{line.path}:{line.line}", part.partition(" #")[2]
                # A bare file name in prose is a mention, and no instruction to run it.
                rank = standing if len(argv) > 1 or argv[0].endswith((".ipynb", ".sh")) else FOUND
                yield Candidate(*found, place, rank, f"{line.about} {comment} {remark}", (line.path, line.block))


def parse(text: str) -> list[str]:
    """The words of a command, without its variables, redirections and pipes."""
    if sourced := re.fullmatch(r"source\([\"'](.+)[\"']\)", text):
        return ["Rscript", sourced[1]]
    if text.endswith(".ipynb") and not text.startswith(("jupyter", "papermill")):
        return [text]
    text = re.split(r"\s+(?:\d?>|&>|\||&\s*$|#)", text)[0]
    try:
        argv = [] if PLACEHOLDER.search(text) else shlex.split(text)
    except ValueError:
        return []
    while argv and (
        re.match(r"(CUDA_VISIBLE_DEVICES|PYTHON\w+|\w+_NUM_THREADS)=", argv[0]) or argv[0] in ("nohup", "time", "srun")
    ):
        argv.pop(0)
    return [] if {"-h", "--help"} & set(argv) else argv


def resolve(code: Code, argv: list[str], workdir: str) -> tuple[tuple[str, ...], str, str] | None:
    """The command as it can be run, its folder and its script; none if it starts no program of this repository."""
    if argv[:1] in (["jupyter"], ["papermill"]):
        argv = [word for word in argv if word.endswith(".ipynb")][:1]
    if not argv:
        return None
    if argv[0] == "make":
        makefile = code.locate("Makefile", workdir)
        chores = {"install", "clean", "test", "docs", "html", "lint", "env", "setup"} & set(argv)
        usable = makefile and not chores and not NOT_AN_EXPERIMENT.search(makefile)
        return (tuple(argv), posixpath.dirname(makefile) or ".", makefile) if makefile and usable else None
    if not INTERPRETER.fullmatch(argv[0]):
        argv = [interpreter_for(argv[0]), *argv]
    elif "python" in argv[0]:
        argv = ["python", *argv[1:]]
    index = next((index for index, word in enumerate(argv) if index and not word.startswith("-")), 0)
    by_module = argv[index - 1] == "-m"
    stem = argv[index].replace(".", "/")
    for name in [f"{stem}.py", f"{stem}/__main__.py"] if by_module else [argv[index]]:
        script = code.locate(name, workdir) if argv[0] and index else None
        if script and not NOT_AN_EXPERIMENT.search(script):
            name = posixpath.normpath(name.replace("\\", "/"))
            if posixpath.normpath(posixpath.join(workdir, name)) != script:  # the README has the folder wrong
                workdir = script.removesuffix(name).rstrip("/") or "."
            argv[index] = argv[index] if by_module else name
            return ("bash" if argv[0] == "sh" else argv[0], *argv[1:]), workdir, script
    return None


def interpreter_for(path: str) -> str:
    return {"py": "python", "ipynb": "notebook", "R": "Rscript", "r": "Rscript", "sh": "bash"}.get(
        path.rpartition(".")[2], ""
    )


def programs(code: Code) -> Iterator[Candidate]:
    """Files that do something when run. One that another loads counts only if a README names it."""
    paths = [path for path in code.files if path.endswith(PYTHON + R) and not NOT_AN_EXPERIMENT.search(path)][:500]
    loaded = {other for path in paths for other in code.reach([path]).files[1:]}
    mentioned = {name for path in readmes(code) for name in re.findall(r"(?<![\w-])[\w-]+\.py\b", code.text(path))}
    for path in filter(interpreter_for, paths):
        (folder, name), text = posixpath.split(path), code.text(path)
        if path in loaded:
            offered = name in mentioned and bool(GUARDED.search(text))
        else:
            offered = not path.endswith(".py") or runs(text)
        if offered:
            yield Candidate((interpreter_for(path), name), folder or ".", path, "the repository's files", FOUND)


def runs(text: str) -> bool:
    calls_its_own = set(re.findall(r"(?m)^def (\w+)", text)) & set(re.findall(r"(?m)^(\w+)\(", text))
    return bool(GUARDED.search(text) or RUNS.search(text) or calls_its_own)
