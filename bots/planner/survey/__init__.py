"""The survey: every way to start an experiment that a repository's READMEs, scripts and files offer."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby
from pathlib import PurePosixPath

from bots.languages import SUFFIXES, language_of, snakemake, why_unsupported
from bots.languages.python import GUARDED, RUNS, processes
from bots.planner.survey.entry import (
    AMONG_FILES,
    BY_NAME,
    DOCUMENTED,
    FOUND,
    NOT_AN_EXPERIMENT,
    SCRIPTED,
    Entry,
    interpreter_for,
    resolve,
)
from bots.repository.code import BATCH, PYTHON, Code, R
from bots.repository.make import Makefile
from bots.repository.options import options_of
from bots.repository.paths import file_stem, path_from
from bots.repository.placeholders import HOLE, holes_in
from bots.repository.programs import main_sources
from bots.repository.readmes import readmes, typed
from bots.repository.shell import Command, Shell
from relay.artifact.shipped import notebook
from relay.records import Setting

CALLS = re.compile(r"\b(os\.system|subprocess\.|os\.popen|system2?\()")
CAPITALS = re.compile(r"(?<=[\s=])[A-Z][A-Z_]{2,}(?=\s|$)")


class Survey:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.options = cache(lambda script: options_of(code, script))
        self.reach = cache(lambda script: code.reach([script]).files)
        self.uncommented = cache(lambda path: re.sub(r"(?m)(^|\s)#.*", "", code.program(path)))
        self.scripts = cache(self.find_scripts)
        self.lines_of = cache(self.read_script)
        self.readme = "\n".join(map(code.text, readmes(code)))[:500_000]

    @cached_property
    def entries(self) -> list[Entry]:
        code = self.code
        documented = [each for path in readmes(code) for each in self.read_document(path)]
        # A Code Ocean capsule starts at code/run.
        capsule = [Entry(("bash", "run"), "code", "code/run", "code/run", DOCUMENTED)] * ("code/run" in code.tree)
        scripts = [path for path in code.files if path.endswith((".sh", *BATCH)) and not NOT_AN_EXPERIMENT.search(path)]
        scripts = [path for path in scripts if not path.startswith(code.vendored)]
        lines = [each for path in scripts[:200] for each in self.lines_of(path)]
        unique: dict[object, Entry] = {}
        for each in sorted(
            [*capsule, *documented, *self.whole(scripts), *lines, *self.examples()], key=lambda each: -each.standing
        ):
            first = unique.setdefault(key := (each.script, each.arguments, each.variables), each)
            if first is not each and first.standing == each.standing:
                unique[key] = replace(first, about=f"{first.about} {each.about}")
        # A mention adds nothing to a command for the same script.
        instructed = {each.script for each in unique.values() if each.standing > FOUND}
        found = [each for each in unique.values() if each.standing > FOUND or each.script not in instructed]
        found = [each for each in found if not self.only_makes(each) and not self.only_defines(each)]
        named = {path for each in found for path in self.scripts(each)}
        others = [each for each in self.programs() if each.script not in named]
        named = {path for each in others if each.standing > FOUND for path in self.scripts(each)[1:]}
        return [self.runnable(each) for each in (*found, *others) if each.standing > FOUND or each.script not in named]

    @cached_property
    def unsupported(self) -> dict[str, str]:
        """Programs that cannot be run here, and why: those that a README names, or else the first few."""
        every = {path: why for path in self.code.files if (why := why_unsupported(path))}
        named = [path for path in every if posixpath.basename(path) in self.readme]
        return {path: every[path] for path in named or list(every)[:10]}

    @cached_property
    def paragraphs(self) -> dict[str, list[str]]:
        """Those of the READMEs, by each word that they have."""
        found: dict[str, list[str]] = {}
        for paragraph in re.split(r"\n\s*\n", self.readme):
            for word in set(re.findall(r"\w+", paragraph)) | set(re.findall(r"\w[\w.-]*\w", paragraph)):
                found.setdefault(word, []).append(paragraph)
        return found

    def whole(self, scripts: list[str]) -> Iterator[Entry]:
        """Scripts and Makefile targets, as wholes. A script that only lists commands leaves it to its lines."""
        for path in scripts[:200]:
            lines, (folder, name) = self.lines_of(path), posixpath.split(path)
            if lines and not self.is_menu(path):
                # It is started from where its own first command is found.
                inside = self.code.locate(lines[0].argv[-len(lines[0].arguments) - 1], ".") == lines[0].script
                here = "." if inside and lines[0].workdir == "." else folder or "."
                yield Entry(("bash", posixpath.relpath(path, here)), here, path, path, SCRIPTED)
        for path in (path for path in ("Makefile", "makefile") if path in self.code.tree):
            for name, target in list(Makefile(self.code, path).targets.items())[:50]:
                entry = Entry(("make", name), ".", path, path, SCRIPTED, target.remark)
                if "%" not in name and resolve(self.code, ["make", name], ".") and self.inner(entry):
                    yield entry

    def examples(self) -> Iterator[Entry]:
        """A README whose own Python uses the repository and shows something."""
        for path in (path for path in readmes(self.code) if path.endswith(".md") and self.reach(path)[1:]):
            if any("print(" in each for each in notebook.examples(self.code.text(path))):
                folder, name = posixpath.split(path)
                yield Entry(("notebook", name), folder or ".", path, f"the examples in {path}", SCRIPTED)

    def is_menu(self, script: str) -> bool:
        """Whether it starts one program in several ways."""
        lines = self.lines_of(script)
        looped = any(
            hole.via == "loop" and not re.search("(?i)seed|fold|run|^i$", hole.name)
            for each in lines
            for hole in each.holes
        )
        return looped or len(lines) > len({each.script for each in lines})

    def read_document(self, path: str) -> Iterator[Entry]:
        """A bare name comes after the commands, which say better from where a program is started."""
        shell, workdir, names = Shell(is_script=False), [posixpath.dirname(path) or "."], []
        for (block, about), group in groupby(typed(self.code, path), lambda line: (line.block, line.about)):
            lines = list(group)
            texts = [CAPITALS.sub(self.as_placeholder, as_shell(line.text)) for line in lines]
            for command in shell.commands("\n".join(texts)):
                place = f"{path}:{lines[min(command.line, len(lines) - 1)].line}"
                for each in self.entries_of(command, workdir, path):
                    # A bare file name in prose is a mention, and no instruction to run it.
                    told = len(command.argv) > 1 or command.argv[0].endswith((".ipynb", ".sh", "make"))
                    told |= each.argv[0] == BY_NAME
                    told |= self.says_to_run(each.script, about) and bool(
                        RUNS.search(text := self.code.text(each.script))
                        or GUARDED.search(text)
                        or not each.script.endswith(PYTHON)
                        and self.does_something(each.script)
                    )
                    standing, said = DOCUMENTED if told else FOUND, f"{about} {each.about}"
                    entry = replace(each, found_in=place, standing=standing, about=said, block=(path, block))
                    if len(command.argv) > 1:
                        yield entry
                    else:
                        names.append(entry)
        yield from names

    def says_to_run(self, script: str, about: str) -> bool:
        """In the words just before its name, or in a short heading."""
        verb, name = r"(?i)\b(run|execute|source|knit|render|launch)\b", re.escape(posixpath.basename(script))
        is_short = len(about.split()) <= 12 and re.search(verb, about)
        return bool(is_short or re.search(rf"{verb}[^\n.]{{0,30}}\s*\S*{name}", self.readme))

    def as_placeholder(self, word: re.Match[str]) -> str:
        """A word in capitals stands for a value if the README goes on to explain it, or it names an argument."""
        before, after = rf"(?:[Rr]eplace|[Ww]here) `?{word[0]}\b", r"(?::| (?:is|are|the|can|must|should)\b)"
        explains = rf"{before}|(?:^|[,.] |[-*] )`?{word[0]}`?{after}"
        named = any(word[0] in path for path in self.code.files)
        # A usage line has the names that the program gives its arguments.
        declared = rf"""(?i)(add_argument\(\s*|metavar *= *)["']-*{word[0].replace("_", "[-_]?")}["']"""
        is_open = re.search(explains, self.readme, re.MULTILINE) or re.search(declared, self.arguments)
        return f"<{word[0]}>" if not named and is_open else word[0]

    @cached_property
    def arguments(self) -> str:
        """Where the programs declare theirs."""
        return "\n".join(
            each for path in self.paths for each in re.findall(r"add_argument\([^)]*", self.code.text(path))
        )

    def read_script(self, path: str, text: str | None = None) -> list[Entry]:
        workdir, name = [posixpath.dirname(path) or "."], file_stem(path)
        return [
            replace(each, found_in=f"{path}:{command.line + 1}", about=f"{name} {each.about}", block=(path, 0))
            for command in Shell(is_script=True).commands((self.code.text(path) if text is None else text)[:200_000])
            for each in self.entries_of(command, workdir, path)
            if each.script != path
        ]

    def entries_of(self, command: Command, workdir: list[str], path: str) -> Iterator[Entry]:
        """`workdir` holds the one folder that the commands so far have gone to."""
        argv = command.argv
        if argv[:1] == ["cd"] and len(argv) == 2:
            bases = (workdir[0], posixpath.dirname(path))
            for folder in (path_from(base, argv[1]) for base in bases):
                if folder == "." or self.code.has_folder(folder):
                    workdir[0] = folder
                    return
        for each in () if {"-h", "--help"} & set(argv) else self.spelt_out(argv, workdir[0]):
            if found := resolve(self.code, each, workdir[0]):
                variables = tuple(command.variables.items())
                entry = Entry(*found, "", SCRIPTED, command.remark, variables=variables, saved_to=command.saved_to)
                yield as_one_process(entry, command.ranks or processes(" ".join(each)))

    def spelt_out(self, argv: list[str], workdir: str) -> Iterator[list[str]]:
        """A hole in the program's own name stands for each program that fits."""
        if argv and HOLE.fullmatch(argv[0]) and "python" in str(holes_in(argv[0])[0]).lower():
            argv = ["python", *argv[1:]]
        at = next((at for at, word in enumerate(argv[:3]) if interpreter_for(word)), None)
        if at is None or not HOLE.search(argv[at]):
            yield argv
            return
        form = re.compile(r"(^|/)" + "[^/]+".join(map(re.escape, HOLE.split(argv[at])[::2])) + "$")
        for path in [path for path in self.code.files if form.search(path)][:30]:
            yield [*argv[:at], posixpath.relpath(path, workdir), *argv[at + 1 :]]

    def inner(self, entry: Entry) -> list[Entry]:
        """The commands of a script or of a Makefile's target."""
        if entry.argv[0] == "make":
            return self.lines_of(entry.script, Makefile(self.code, entry.script, entry.arguments).script)
        return self.lines_of(entry.script) if entry.argv[0] == "bash" else []

    def find_scripts(self, entry: Entry) -> list[str]:
        """Its program, and those that this starts."""
        found = [entry.script, *(each.script for each in self.inner(entry))]
        if entry.argv[0] == "bash":
            found += self.code.started_by(self.code.text(entry.script), entry.workdir)
        for script in list(found):
            if script.endswith("Snakefile"):
                found += snakemake.Snakemake().loads(self.code, script)
            elif script.endswith(PYTHON + R) and CALLS.search(text := self.code.text(script)):
                names = re.findall(r"[\w./-]+\.(?:py|R)\b", re.sub(r"#.*", "", text))
                found += filter(None, (self.code.locate(name, entry.workdir) for name in names))
        return list(dict.fromkeys(found))

    def source(self, scripts: Iterable[str]) -> str:
        """The code that these programs load, without the comments in which authors park their other choices."""
        files = dict.fromkeys(path for script in scripts for path in self.reach(script))
        return "\n".join(map(self.uncommented, files))

    @cached_property
    def path_parts(self) -> list[str]:
        return list(dict.fromkeys(part for path in self.code.files for part in re.split("[/.]", path)))

    def only_makes(self, entry: Entry) -> bool:
        """Whether it compiles a program or typesets the paper, which gives no result."""
        makefile = Makefile(self.code, entry.script, entry.arguments) if entry.argv[0] == "make" else None
        return bool(makefile and (makefile.only_builds or makefile.goals and not makefile.analysis()))

    def only_defines(self, entry: Entry) -> bool:
        """A README's `source("tools.R")` is the first line of a session, and gives no result."""
        language = language_of(entry.script) if entry.script.endswith(R) and not entry.arguments else None
        return bool(language and "-e" not in entry.argv and not language.is_program(self.code, entry.script))

    def runnable(self, entry: Entry) -> Entry:
        if entry.argv[0] == "bash":
            is_job = re.search(r"(?m)^#(SBATCH|PBS)|\bsrun\b", text := self.code.text(entry.script))
            settings = (Setting(kind="scheduler", name=entry.workdir),) if is_job else ()
            return as_one_process(replace(entry, settings=settings), processes(text))
        if entry.argv[0] == "make":
            makefile = Makefile(self.code, entry.script, entry.arguments)
            if (goals := makefile.analysis()) and goals != makefile.goals:
                return replace(entry, argv=(*(word for word in entry.argv if word not in makefile.goals), *goals))
        return as_module(self.code, entry)

    def does_something(self, script: str) -> bool:
        """A README may name a module that only others load."""
        if script in self.loaded and not script.endswith(".ipynb"):
            return bool(GUARDED.search(self.code.text(script)))
        return not (language := language_of(script)) or language.is_program(self.code, script)

    @cached_property
    def paths(self) -> list[str]:
        """Of the files that may be programs."""
        own = (path for path in self.code.files if path.endswith(SUFFIXES) and not path.startswith(self.code.vendored))
        return [path for path in own if not NOT_AN_EXPERIMENT.search(path)][:500]

    @cached_property
    def loaded(self) -> set[str]:
        return {other for path in self.paths for other in self.reach(path)[1:]}

    def programs(self) -> Iterator[Entry]:
        """Files that do something when run. One that another loads counts only if a README names it."""
        mentioned = set(re.findall(r"(?<![\w-])[\w-]+\.py\b", self.readme))
        for path in filter(interpreter_for, self.paths):
            folder, name = posixpath.split(path)
            if self.does_something(path) and (path not in self.loaded or name in mentioned):
                yield Entry((interpreter_for(path), name), folder or ".", path, AMONG_FILES, FOUND)
        for path in self.code.named.get("Snakefile", ())[:1]:
            if found := resolve(self.code, ["snakemake"], posixpath.dirname(path)):
                yield Entry(*found, AMONG_FILES, SCRIPTED)
        for path in (path for path in main_sources(self.code) if path in self.paths):
            folder, name = posixpath.split(posixpath.splitext(path)[0])
            yield Entry((BY_NAME, f"./{name}"), folder or ".", path, AMONG_FILES, FOUND)


def as_one_process(entry: Entry, number: str | None) -> Entry:
    return replace(entry, settings=(*entry.settings, Setting(kind="one-process", name=number))) if number else entry


def as_shell(line: str) -> str:
    """What a README shows for R's prompt or for Jupyter, as a command."""
    line = re.sub(r"(?i)^(e\.g\.,?|usage:|example:)\s+", "", line)
    if called := re.fullmatch(r"(?:\w+::)?(?:source|render|knit|include|run)\([\"'](.+?)[\"'].*\);?", line):
        is_r = called[1].endswith(R)
        return f"Rscript -e {shlex.quote(line)}" if is_r else f"{interpreter_for(called[1])} {shlex.quote(called[1])}"
    return shlex.quote(line) if line.endswith(".ipynb") and not line.startswith(("jupyter", "papermill")) else line


def as_module(code: Code, entry: Entry) -> Entry:
    """A relative import fails in a file that is run by its path. A written command is changed only if it must fail."""
    needs = ("always",) if entry.standing > FOUND else ("always", "later")
    path = PurePosixPath(entry.script)
    if not (entry.argv[0] == "python" and entry.argv[1].endswith(".py") and path.parent.name):
        return entry
    if not any(module.startswith(".") and need in needs for module, need in code.imports(entry.script)):
        return entry
    home = next(each for each in path.parents[1:] if not each.name or f"{each}/__init__.py" not in code.tree)
    module = ".".join(path.relative_to(home).with_suffix("").parts)
    # Paths among its arguments hold only from the folder that it had, so there the import path is set later.
    workdir = entry.workdir if entry.argv[2:] else str(home)
    return replace(entry, argv=("python", "-m", module, *entry.argv[2:]), workdir=workdir)
