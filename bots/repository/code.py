"""Reads a repository without running it: which files a command starts, and what those import."""

import ast
import posixpath
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Literal

from bots.languages import SUFFIXES, language_of, python, r
from bots.languages.base import Language
from bots.repository.paths import path_from
from bots.resources import facts
from relay.artifact.shipped import notebook
from relay.text import is_unicode
from relay.trees import Tree

LARGEST = 30 << 20
BATCH = (".slurm", ".sbatch", ".pbs", ".job", ".sub", ".qsub")
PYTHON, R, SHELL = python.Python.suffixes, r.R.suffixes, (".sh", ".bash", *BATCH, "Makefile", "makefile")
PROGRAMS = (*SUFFIXES, *SHELL)
CONFIGURATION = (".yaml", ".yml", ".json", ".ini", ".cfg", ".toml", ".gin", ".conf")
PYTHON2_ONLY = re.compile(
    r"""(^|:)[ \t]*(print *["']|print +[^(=\s]|exec +["'\w]|except +[\w.]+ *, *\w+ *:|raise +\w+ *,)""",
    re.MULTILINE,
)

Need = Literal["always", "later", "optional"]
"""When an import runs: on loading, inside a function, or under a `try`."""

warnings.filterwarnings("ignore", module="<unknown>|^$")  # old code's escape sequences are not our warnings


@dataclass
class Reach:
    """What some scripts use, directly or through each other."""

    files: list[str] = field(default_factory=list)
    modules: dict[str, Need] = field(default_factory=dict)
    """Dotted names from outside the repository and the standard library."""
    python2: bool = False


class Code:
    """A repository's files, each read and parsed at most once."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.files = tree, list(filter(is_unicode, tree.files))  # no command in the log could name the rest
        self.named: dict[str, list[str]] = defaultdict(list)
        self.packages: dict[str, list[str]] = defaultdict(list)
        """A top-level module's name to the folders from which it can be imported."""
        self.texts: dict[str, str] = {}
        self.languages: dict[str, Language | None] = {}
        self.trees: dict[str, ast.Module | None] = {}
        self.imports, self.local = cache(lambda path: list(self.read_imports(path))), cache(self.find_local)
        for path in self.files:
            parts = path.split("/")
            self.named[parts[-1]].append(path)
            for depth, part in enumerate(parts if path.endswith((".py", ".pyx")) else ()):
                homes, home = self.packages[part.partition(".")[0]], "/".join(parts[:depth]) or "."
                if home not in homes[-1:]:
                    homes.append(home)

    def text(self, path: str) -> str:
        """A file's text; for a notebook, its code."""
        if path not in self.texts:
            text = self.tree.text(path) if self.tree.entries[path].size <= LARGEST else ""
            self.texts[path] = "" if path.endswith(".ipynb") else re.sub(r"\r\n?", "\n", text)
            if path.endswith(".ipynb"):
                with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    self.texts[path] = "\n".join(notebook.cells(text))
        return self.texts[path]

    def program(self, path: str) -> str:
        """What is run: of a README or another document, only its code."""
        if path.endswith(".md"):
            return "\n".join(notebook.examples(self.text(path)))
        return language.code(path, self.text(path)) if (language := self.language(path)) else self.text(path)

    def language(self, path: str) -> Language | None:
        """A file's language. A notebook's is that of its kernel."""
        if path not in self.languages:
            is_notebook = path.endswith(".ipynb") and self.text(path)
            self.languages[path] = language_of(notebook.suffix_of(self.tree.text(path)) if is_notebook else path)
        return self.languages[path]

    def is_python(self, path: str) -> bool:
        return isinstance(self.language(path), python.Python)

    def syntax(self, path: str) -> ast.Module | None:
        if path not in self.trees:
            self.trees[path] = None
            if self.is_python(path) or path.endswith(".md") or re.match(r"#!.{0,50}python", self.text(path)):
                with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                    self.trees[path] = ast.parse(self.program(path))
        return self.trees[path]

    def has_folder(self, path: str) -> bool:
        return any(file.startswith(f"{path}/") for file in self.files)

    def locate(self, name: str, workdir: str) -> str | None:
        """The file that a command means: from its folder, from the root, or the only one that ends so."""
        name = posixpath.normpath(name.replace("\\", "/"))
        for path in (path_from(workdir, name), name):
            if path in self.tree and self.tree.entries[path].kind != "folder":
                return path
        found = [path for path in self.named.get(posixpath.basename(name), []) if f"/{path}".endswith(f"/{name}")]
        near = [path for path in found if path.startswith(f"{workdir}/")] or found
        return near[0] if len(near) == 1 else None

    def started_by(self, command: str, workdir: str, seen: frozenset[str] = frozenset()) -> list[str]:
        """The repository's programs that a command names, and those that they name in turn."""
        found: list[str] = []
        mentions = (
            r"\bcd\s+([\w./-]+)|-m\s+([\w.]+)|\b(make)\b|['\"]([^'\"\n]+\.(?:py|ipynb|R|Rmd|m|jl))['\"]|([\w./\\+-]+)"
        )
        for folder, module, make, quoted, word in re.findall(mentions, re.sub(r"(?m)^\s*#.*", "", command)):
            if folder:
                workdir = path_from(workdir, folder)
            stem = module.replace(".", "/")
            names = [f"{stem}.py", f"{stem}/__main__.py"] if module else ["Makefile", "makefile"] if make else []
            if (
                (quoted or word).endswith(PROGRAMS)
                or word.startswith("./")
                or word == "run"
                or (word.endswith(".md") and f"notebook {word}" in command)
            ):
                names.append(quoted or word)
            if quoted and " " in quoted:
                names += quoted.split()
            path = next(filter(None, (self.locate(name, workdir) for name in names)), None)
            if path and path not in (*found, *seen):
                found.append(path)
                if self.is_shell(path):
                    found += self.started_by(self.text(path), workdir, seen | set(found))
        return found

    @cached_property
    def vendored(self) -> tuple[str, ...]:
        """Folders that hold a copy of someone else's package, with its own licence and build files."""
        licensed = {
            posixpath.dirname(path) for path in self.files if re.search(r"(?i)/(licen[cs]e|copying)[^/]*$", path)
        }
        built = {
            posixpath.dirname(path)
            for name in ("setup.py", "CMakeLists.txt", "configure")
            for path in self.named.get(name, ())
        }
        found = tuple(f"{each}/" for each in sorted(licensed & built) if not re.fullmatch(r"(?i)code|src|source", each))
        outside = [path for path in self.files if path.endswith(SUFFIXES) and not path.startswith((*found, "article/"))]
        return found if len(outside) > 1 else ()

    def empty_submodule(self, about: str) -> str | None:
        """A submodule that is declared, has no files, and is a part of this module's name or path."""
        declared = (
            re.findall(r"(?m)^\s*path\s*=\s*(\S+)", self.text(".gitmodules")) if ".gitmodules" in self.tree else []
        )
        parts = re.sub(r"[-_]", "", about.lower()).replace("/", ".").split(".")
        named = (path for path in declared if re.sub(r"[-_.]", "", posixpath.basename(path).lower()) in parts)
        return next((path for path in named if not self.has_folder(path)), None)

    def is_shell(self, path: str) -> bool:
        return (
            path.endswith(SHELL)
            or "." not in posixpath.basename(path)
            and bool(re.match(r"#!.*\b(ba)?sh", self.text(path)))
        )

    def read_imports(self, path: str) -> Iterator[tuple[str, Need]]:
        """The modules that a file imports. Relative imports keep their dots."""

        def visit(node: ast.AST, need: Need) -> Iterator[tuple[str, Need]]:
            if isinstance(node, ast.Import):
                yield from ((alias.name, need) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = "." * node.level + (f"{node.module}." if node.module else "")
                yield from ((base + alias.name, need) for alias in node.names)
            elif isinstance(node, ast.Try):
                need = "optional"
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.If) and need == "always":
                need = "later"
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr):
                    yield from visit(child, need)

        if syntax := self.syntax(path):
            yield from visit(syntax, "always")
        elif self.is_python(path) or path.endswith(
            ".pyx"
        ):  # Python 2, Cython, or broken: its import lines still parse one by one
            for indent, line in re.findall(r"(?m)^([ \t]*)((?:import|from)\s+[\w.][^;\n]*)", self.text(path)):
                with suppress(SyntaxError, ValueError):
                    yield from visit(ast.parse(re.sub(r"[(\\].*", "_", line)), "optional" if indent else "always")

    def find_local(self, module: str, path: str, script: str) -> list[str] | None:
        """The repository's files that an import loads; none if it is not the repository's own."""
        parts = module.lstrip(".").split(".")
        level = len(module) - len(module.lstrip("."))
        here, start = PurePosixPath(path).parents, [str(folder) for folder in PurePosixPath(script).parents]
        homes = [str(here[min(level, len(here)) - 1])] if level else self.packages.get(parts[0], [])
        if not level and is_published(parts[0]):
            # Only a file that Python would find first can shadow a well-known name.
            homes = [home for home in homes if home in (start[0], ".") and self.importable(home, parts[0])]
        if not homes:
            return None
        order = [start[0], str(here[0]), *start[1:]]
        home = min(homes, key=lambda each: (order.index(each) if each in order else len(order), len(each)))
        stems = (path_from(home, *parts[:depth]) for depth in range(1, len(parts) + 1))
        return [
            file for stem in stems for file in (f"{stem}.py", f"{stem}.pyx", f"{stem}/__init__.py") if file in self.tree
        ]

    def importable(self, home: str, name: str) -> bool:
        return any(posixpath.normpath(f"{home}/{name}{end}") in self.tree for end in (".py", "/__init__.py"))

    def reach(self, scripts: Iterable[str]) -> Reach:
        reach, ranks = Reach(), ["always", "later", "optional"]
        queue: list[tuple[str, str, Need]] = [(script, script, "always") for script in scripts if script in self.tree]
        seen: dict[str, Need] = {}
        for path, script, outer in queue:
            script = path if script.endswith("Snakefile") else script
            if path in seen and ranks.index(seen[path]) <= ranks.index(outer):
                continue
            seen[path] = outer
            if language := self.language(path):
                queue += [(found, script, outer) for found in language.loads(self, path)]
            broken = self.is_python(path) and not self.syntax(path)
            reach.python2 |= outer == "always" and broken and bool(PYTHON2_ONLY.search(self.text(path)))
            for module, inner in self.imports(path):
                need = max(outer, inner, key=ranks.index)
                own, top = self.local(module, path, script), module.partition(".")[0]
                if own is not None:
                    queue += [(file, script, need) for file in own]
                elif top in facts("bots.repository", "modules")["python2"]:
                    reach.python2 |= need == "always"
                elif not is_standard(top):
                    reach.modules[module] = min(reach.modules.get(module, need), need, key=ranks.index)
        reach.files = list(seen)
        return reach


def is_standard(name: str) -> bool:
    return name in sys.stdlib_module_names or name in facts("bots.repository", "modules")["standard"]


def package_of(module: str) -> str | None:
    """The distribution that provides a dotted module name, if it is a well-known one."""
    table, parts = facts("bots.repository", "modules"), module.split(".")
    for name in (".".join(parts[:depth]) for depth in (2, 1)):
        if name in table["renamed"] or name in table["same"]:
            return str(table["renamed"].get(name, name))
    return None


def is_published(name: str) -> bool:
    return is_standard(name) or package_of(name) is not None
