"""The set-up steps of a README: what builds, installs, unpacks or copies something before any experiment runs."""

import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from bots.languages.compiled import COMPILERS, COMPILES, Compiled
from bots.repository.code import PROGRAMS, Code
from bots.repository.make import Makefile
from bots.repository.paths import folders_above, path_from
from bots.repository.placeholders import HOLE, quoted
from bots.repository.readmes import readmes, typed
from bots.repository.shell import Shell
from relay.records import Step

INSTALL = "install_package ."
"""The shipped script's own command for `pip install -e .`."""
SCRIPT = re.compile(r"(?i)(.*/)?(install|set_?up|set_?env|env|build|compile|make|unpack|unzip|extract)\w*\.sh")
UNPACKERS = {"unzip": ["-o", "-q"], "gunzip": ["-f"], "bunzip2": ["-f"], "unxz": ["-f"], "tar": [], "7z": ["-y"]}
PACKERS = {"gzip": "gunzip", "bzip2": "bunzip2", "xz": "unxz"}
GENERATORS = ("cython", "cythonize", "f2py", "f2py3", "swig", "nrnivmodl", "mkoctfile")
FILING = ("mkdir", "mv", "cp", "ln")
CLEANING = {"clean", "install", "test", "check", "doc", "docs", "distclean", "help"}


class Setup:
    """What the READMEs above some scripts say to do first."""

    def __init__(self, code: Code, scripts: Iterable[str]) -> None:
        self.code, self.steps, self.exports = code, list[Step](), set[tuple[str, str]]()
        self.has_run, self.early = False, set[str]()
        self.folders = {".", *folders_above(code.files)}
        homes = {".", *folders_above(scripts)}
        for path in (path for path in readmes(code) if (posixpath.dirname(path) or ".") in homes):
            shell, self.here = Shell(is_script=False), posixpath.dirname(path) or "."
            for _, group in groupby(typed(code, path), lambda line: line.block):
                lines = list(group)
                self.read(shell, "\n".join(line.text for line in lines), f"{path}:{lines[0].line}")
        self.steps = without_rivals(self.steps)

    @property
    def variables(self) -> dict[str, str]:
        """What the README exports for all commands: set once, before any program, and not to an authors' path."""
        counts = Counter(name for name, _ in self.exports)
        steady = (each for each in sorted(self.exports) if each[0] in self.early and counts[each[0]] == 1)
        return {name: value for name, value in steady if value[:1] not in "/~"}

    def read(self, shell: Shell, text: str, place: str, depth: int = 0) -> None:
        """`waiting` are folders that were made, which matter only if a step follows in the same block."""
        waiting, start = list[Step](), len(self.steps)
        # A block that only exports has no command to show its variables on.
        for command in shell.commands(f"{text}\ntrue"):
            argv = command.argv[command.argv[:1] == ["sudo"] :]
            argv = [word for word in argv if not (HOLE.search(word) and re.search("nproc|ncpu", word))]
            exported = {each for each in command.variables.items() if each[0] in shell.exported}
            self.exports |= exported
            self.early |= {name for name, _ in exported if not self.has_run or name == "PYTHONHASHSEED"}
            if not argv or any(HOLE.search(word) or word.endswith("=") for word in argv):
                continue
            script = SCRIPT.fullmatch(argv[-1]) and len(argv) < 3 and self.code.locate(argv[-1], self.here)
            if argv[0] == "cd":
                self.enter("".join(argv[1:2]), place)
            elif script and not depth:
                outer, self.here = self.here, posixpath.dirname(script) or "."
                self.read(Shell(is_script=True), self.code.text(script), script, depth + 1)
                self.here = outer
            elif argv[0] == "mkdir" and (made := [word for word in argv[1:] if is_inside(word)]):
                self.folders |= {path_from(self.here, each) for each in made}
                waiting.append(Step(command=line_of(["mkdir", "-p", *made]), folder=self.here, found_in=place))
            elif found := self.step(argv, follows=self.steps[start:]):
                self.steps += [*waiting, Step(command=found[0], folder=found[1], found_in=place)]
                waiting, self.here = [], found[1] if argv[0] in UNPACKERS else self.here
            elif argv[0].startswith("./") or any(word.endswith(PROGRAMS) for word in argv[1:3]):
                self.has_run = True

    def enter(self, folder: str, place: str) -> None:
        """Follows a `cd`. A folder that is not there is most often the clone itself."""
        tails = (folder, folder.partition("/")[2] or "-")
        bases = (self.here, posixpath.dirname(place.partition(":")[0]))
        ways = (path_from(base, tail) for tail in tails for base in bases)
        self.here = next((each for each in ways if each in self.folders), self.here)

    def folder_with(self, name: str) -> str | None:
        """The folder from which a file's name, or a pattern, finds something."""
        if "*" in name:
            homes = (self.here, ".")
            return next((each for each in homes if fnmatch.filter(self.code.files, path_from(each, name))), None)
        path = self.code.locate(name, self.here)
        if path == path_from(self.here, name):
            return self.here
        return path and (path.removesuffix(posixpath.normpath(name)).rstrip("/") or ".")

    def step(self, argv: list[str], follows: list[Step]) -> tuple[str, str] | None:
        """The command and its folder, if it is a set-up step."""
        argv = [PACKERS[argv[0]], *argv[2:]] if argv[0] in PACKERS and argv[1:2] == ["-d"] else argv
        name, files = posixpath.basename(argv[0]), [word for word in argv[1:] if not word.startswith("-")]
        folder = next(filter(None, map(self.folder_with, files)), None)
        if re.fullmatch(r"python[\d.]*|pip3?|R|nltk\.download", name):
            return self.package_step(argv)
        if COMPILES.match(f"{name} "):
            compiler = next((each for each, names in COMPILERS.items() if re.fullmatch(names, name)), name)
            sources = (word for word in files if word.endswith(Compiled.suffixes))
            folder = next(filter(None, map(self.folder_with, sources)), self.here if follows else None)
            return (line_of([compiler, *argv[1:]]), folder) if folder and files else None
        if name == "make":
            return self.make_step(argv)
        if name == "cmake" and "CMakeLists.txt" in self.code.named and "--install" not in argv:
            # The copy that is built is not where it will run.
            return line_of([*argv, *["-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"] * ("--build" not in argv)]), self.here
        if argv[0] == "./configure" and (folder := self.folder_with("configure")):
            return line_of(["sh", *argv]), folder
        if name in GENERATORS and (folder or name == "nrnivmodl"):
            return line_of(argv), folder or self.here
        if name in UNPACKERS and folder and (name not in ("tar", "7z") or re.match(r"-?\w*[xe]", argv[1])):
            return line_of([name, *UNPACKERS[name], *argv[1:]]), folder
        if name in FILING and len(files) > 1 and all(map(is_inside, files)):
            is_new = folder and path_from(folder, files[-1]) not in {*self.code.files, *self.folders}
            if follows or (name == "cp" and is_new):
                return line_of(argv), folder or self.here
        return None

    def package_step(self, argv: list[str]) -> tuple[str, str] | None:
        line = " ".join(argv)
        if built := re.fullmatch(r"python\S* (\S*setup\w*\.py) (build\w*|install|develop)\b.*", line):
            path = self.code.locate(built[1], self.here)
            command = line_of(["python", posixpath.basename(built[1]), *argv[2:]]) if "build" in built[2] else INSTALL
            return (command, posixpath.dirname(path) or ".") if path else None
        if installed := re.fullmatch(
            r"(?:python\S* -m )?pip3? install (?:-[^r]\S* )*([\w./-]*[./][\w./-]*)(\[.*)?", line
        ):
            homes = (path_from(base, installed[1]) for base in (self.here, "."))
            return next(((INSTALL, home) for home in homes if is_package(self.code, home)), None)
        if re.fullmatch(r"R CMD SHLIB .*", line):
            return line_of(argv), next(filter(None, map(self.folder_with, argv[3:])), self.here)
        if fetched := re.search(r"-m nltk\.downloader (?:-d \S+ )?([\w ]+)$|nltk\.download\(.([\w-]+)", line):
            return nltk_data((fetched[1] or fetched[2]).split()), "."
        if model := re.search(r"-m spacy download (\w+)$", line):
            return spacy_model(model[1]), "."
        return None

    def make_step(self, argv: list[str]) -> tuple[str, str] | None:
        """A `make` that only builds. It gets `-B`, since objects that were shipped are for the authors' machine."""
        if CLEANING & set(argv):
            return None
        if any(re.match(r"cmake|sh \./configure", each.command) and each.folder == self.here for each in self.steps):
            return line_of(argv), self.here
        inner = argv[argv.index("-C") + 1] if "-C" in argv[:-1] else "."
        goals = [word for word in argv[1:] if not re.match(r"-|\d+$", word) and word != inner]
        path = next(
            filter(None, (self.code.locate(path_from(inner, each), self.here) for each in Makefile.NAMES)), None
        )
        if path and Makefile(self.code, path, tuple(goals)).only_builds:
            return line_of(["make", "-B", *goals]), posixpath.dirname(path) or "."
        return None


def line_of(argv: Iterable[str]) -> str:
    return " ".join(map(quoted, argv))


def is_inside(word: str) -> bool:
    return word[:1] not in "-/~"


def is_package(code: Code, folder: str) -> bool:
    return any(path_from(folder, name) in code.tree for name in ("setup.py", "pyproject.toml"))


def nltk_data(names: Iterable[str]) -> str:
    return "python -c " + quoted(f"import nltk; nltk.download({list(names)})")


def spacy_model(name: str) -> str:
    return line_of(["python", "-m", "spacy", "download", name])


def without_rivals(steps: list[Step]) -> list[Step]:
    """Of several ways to compile one program, the first. Of several files to copy to one name, none."""

    def target(step: Step) -> tuple[str, str]:
        made = re.search(r"^(?:gcc|g\+\+|gfortran) .*-o (\S+)|^cp .* (\S+[^/.])$", step.command)
        return step.folder, (made[1] or made[2]) if made else step.command

    groups: dict[tuple[str, str], list[Step]] = {}
    for step in steps:
        groups.setdefault(target(step), []).append(step)
    return [first for first, *rest in groups.values() if not first.command.startswith("cp ") or is_one(first, rest)]


def is_one(first: Step, rest: list[Step]) -> bool:
    return all(each.command == first.command for each in rest)
