"""Works out the first `Recipe`, the list of what to install: from what the authors declare and the code imports."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bots.builder.declarations import Declared, declared
from bots.builder.requirements import name_of, parse
from bots.languages import LANGUAGES
from bots.languages.base import Needed
from bots.languages.compiled import COMPILES, Compiled
from bots.languages.python import Python
from bots.languages.r import R
from bots.repository.code import Code, Reach, package_of
from bots.repository.readmes import readmes
from bots.repository.steps import INSTALL, Setup
from bots.resources import facts
from relay.records import Experiment, Recipe, Step
from relay.records.components import CONDA_SPEC
from relay.state import State

FACTS = facts("bots.builder", "packages")
PYTHON_RELEASES, R_RELEASES = Python().facts["releases"], R().facts["releases"]
PYTHONS = ("2.7", *PYTHON_RELEASES)
CALLED = re.compile(r"""(?m)(?:(?:^[ \t]*|[;|&("']\s*)(?=[\w+-]+ +[-$<])|\[["'])([\w+-]+)""")
"""The first word of what may be a command."""
ADOPTION = timedelta(days=240)
"""How long after a Python's release the packages that research uses have wheels for it."""


class Needs:
    """What some experiments call for; by default all that are to be tried."""

    def __init__(self, state: State, code: Code, experiments: Sequence[Experiment] = ()) -> None:
        experiments = experiments or state.to_try
        scripts = [script for each in experiments for script in each.scripts]
        self.commands = "\n".join(each.command for each in experiments)
        self.code, self.reach, self.declared = code, code.reach(scripts), declared(code, scripts)
        self.dated = max(state.request.options.as_of or state.request.source.dated, FACTS["earliest"])
        self.scripts, self.workdirs = scripts, [each.workdir for each in experiments] or ["."]
        self.imported = imported(code, self.reach, self.declared)

    def of_languages(self) -> list[Needed]:
        """What each language needs, if the experiments have a file in it or a command names its interpreter."""
        found = []
        for language in LANGUAGES:
            paths = [path for path in self.reach.files if self.code.language(path) is language]
            if paths or set(language.interpreters[:1]) & set(self.commands.split()):
                found.append(language.needs(self.code, paths, self.dated))
        return found

    def compilers(self, fortran: bool = False) -> tuple[str, ...]:
        return compilers(self.code, self.dated, fortran)

    def programs(self) -> list[str]:
        """conda-forge's packages for the programs that an environment.yml lists, or that the code plainly calls."""
        texts = [self.commands, *map(self.code.program, self.reach.files)]
        shell = [self.commands, *(self.code.text(path) for path in self.reach.files if self.code.is_shell(path))]
        called = sorted(
            {name for text in texts for name in CALLED.findall(re.sub(r"#.*", "", text))} & {*FACTS["called"]}
        )
        listed = [name for name in self.declared.conda if name in FACTS["conda_programs"].values()]
        # A package may call it, and then only the README tells.
        named = re.findall(
            r"(?i)\b(?:swig|ffmpeg|gnuplot|graphviz)\b", "\n".join(map(self.code.text, readmes(self.code)[:3]))
        )
        names = [*listed, *sorted(set(map(str.lower, named))), *(FACTS["conda_programs"][name] for name in called)]
        return [*names, *self.compilers() * any(map(COMPILES.search, shell))]

    def first_recipe(self) -> Recipe:
        said, needed, setup = self.declared, self.of_languages(), Setup(self.code, self.scripts)
        own = [Step(command=INSTALL, folder=folder, found_in=", ".join(said.files)) for folder in said.own]
        steps = [*own, *setup.steps, *(step for each in needed for step in each.steps)]
        steps = list({(each.command, each.folder): each for each in steps}.values())
        for step in (each for each in steps if each.command == INSTALL and each.folder != "."):
            more = declared(self.code, [f"{step.folder}/setup.py"])
            said.wanted, said.listed = more.wanted | said.wanted, more.listed | said.listed
        others = [self.code.language(path) for path in self.reach.files]
        uses_python = (
            not any(others)
            or "python" in self.commands
            or any(map(self.code.is_python, self.reach.files))
            or any(each.wanted for each in needed)
        )
        steps = [
            each for each in steps if uses_python or not re.match("python|install_package|cython|f2py", each.command)
        ]
        names = [name for name in said.wanted if name not in FACTS["never"] + FACTS["tools"] or name in self.imported]
        names += [
            name for name in (*self.imported, *(name for each in needed for name in each.wanted)) if name not in names
        ]
        names += [other for name in names for other in FACTS["undeclared"].get(name, []) if other not in names]
        # Where two files differ, the exact version is the one that the authors ran.
        versions = said.listed | {
            name: each
            for name, each in said.wanted.items()
            if is_exact(each.version) or not (name in said.listed and said.listed[name].version)
        }
        sources = {
            name: each.source for known in (said.listed, said.wanted) for name, each in known.items() if each.source
        }
        # A lock has the commit of what a list names by its address.
        sources |= {
            name: each.source
            for name, each in said.listed.items()
            if each.source and re.fullmatch("[0-9a-f]{40}", each.source.ref) and each.source.url == sources[name].url
        }
        sources = {name: each for name, each in sources.items() if name in names and not is_own(self.code, name)}
        skipped = [name for name in said.wanted if name not in names]
        forks = [package_for(part, ()) for name in sources for part in name.split("-")]
        names = [name for name in names if name in said.wanted or name not in forks]
        names = [
            name for name in names if name not in sources and not (name in said.wanted and said.wanted[name].source)
        ]
        pins = [
            str(each._replace(extras=""))
            for name, each in versions.items()
            if each.version and name not in (*FACTS["never"], *sources)
        ]
        wanted = [
            str(said.wanted[name]._replace(version="")) if name in said.wanted else name
            for name in dict.fromkeys(names)
        ]
        rewritten = [
            f"`{each.written}` was taken to mean `{each}` from the package index."
            for name, each in versions.items()
            if each.written and name in names
        ]
        conda = {name_of(spec): spec for spec in (*self.programs(), *(spec for each in needed for spec in each.conda))}
        return Recipe(
            as_of=self.dated,
            python=self.pythons(self.dated)[0] if uses_python else None,
            wanted=tuple(wanted) if uses_python else (),
            pins=tuple(pins) if uses_python else (),
            conda=tuple(conda.values()),
            repositories=(
                *(sources.values() if uses_python else ()),
                *(one for each in needed for one in each.repositories),
            ),
            r_pins=tuple(pin for each in needed for pin in each.r_pins),
            julia=tuple(name for each in needed for name in each.julia),
            steps=tuple(steps),
            variables=setup.variables,
            departures=(
                *rewritten,
                *([f"Not installed, as the experiments do not load them: {', '.join(skipped)}."] if skipped else []),
            ),
        )

    def pythons(self, day: date, three: bool = False) -> list[str]:
        """The versions to try, in order: what the authors name, then the day's own, then older, then newer."""
        hints = [
            f"=={version}.*" for version in re.findall(r"\bpython(\d(?:\.\d+)?)\b", self.commands)
        ] + self.declared.python
        is_named = hints and hints[0].startswith("==2") and not any("=3" in each for each in hints)
        if not three and (self.reach.python2 or is_named):
            return ["2.7"]
        released = PYTHON_RELEASES
        older = [version for version, release in released.items() if release + ADOPTION <= day][::-1]
        order = older + [version for version in released if version not in older]
        if day != self.dated:  # the date was moved because the authors' own versions did not work
            return order
        return sorted(order, key=lambda version: [not admits(hint, version) for hint in hints])

    def is_used(self, name: str) -> bool:
        return name in self.imported or any(name in FACTS["undeclared"].get(used, ()) for used in self.imported)


def compilers(code: Code, day: date, fortran: bool = False) -> tuple[str, ...]:
    sources = [path for path in code.files if path.endswith((*Compiled.suffixes, ".h", ".hpp"))][:500]
    specs = Compiled().needs(code, sources, day).conda
    return tuple(dict.fromkeys((*specs, *[specs[0].replace("gcc", "gfortran")] * fortran)))


def conda_program(needs: Needs, name: str) -> tuple[str, ...]:
    if COMPILES.match(f"{name} "):
        return (
            *needs.compilers(fortran=bool(re.search("f(ortran|77|9)", name))),
            *["openmpi"] * name.startswith("mpi"),
        )
    return (FACTS["conda_programs"][name],) if name in FACTS["conda_programs"] else ()


def r_version(recipe: Recipe) -> str | None:
    return next((each.split()[1].removesuffix(".*") for each in recipe.conda if each.startswith("r-base ")), None)


def is_own(code: Code, package: str) -> bool:
    """Whether a package is the repository itself, which a README often says how to install."""
    return code.local(package.replace("-", "_"), "_", "_") is not None


def is_exact(specifier: str) -> bool:
    return bool(re.fullmatch(r"==[\d.]+\w*", specifier))


def admits(hint: str, version: str) -> bool:
    """Whether a specifier allows a Python. Only the minor version matters: `==3.6.9` admits 3.6."""
    minor = re.sub(r"==(\d+\.\d+)[\d.*]*", r"==\1.*", hint)
    return any(SpecifierSet(minor).contains(f"{version}.{patch}") for patch in (0, 99))


def package_for(module: str, among: Iterable[str]) -> str | None:
    """The package that provides a module: a well-known one, or one of `among` that is named much like it."""
    top = canonicalize_name(module.partition(".")[0])
    if known := package_of(module):
        return top if top in among else canonicalize_name(known)
    return next((name for name in among if top in (name, re.sub(r"^(python-|py-?)|-?py$|-python$", "", name))), None)


def package_named_like(code: Code, module: str) -> str | None:
    """For a module that nothing accounts for, the package of its own name. Not if a submodule should have it."""
    top = module.partition(".")[0]
    is_taken = top in facts("bots.repository", "modules")["unpublished"] or code.empty_submodule(top)
    return None if is_taken or top.startswith("_") else canonicalize_name(top)


def imported(code: Code, reach: Reach, said: Declared) -> list[str]:
    names = [*said.wanted, *said.listed]
    found = []
    for module, need in reach.modules.items():
        package = package_for(module, names)
        # A declared package may provide an unknown module under another name, so that waits for a failure.
        if package is None and need == "always" and not said.wanted:
            package = package_named_like(code, module)
        if package and (need != "optional" or package in names):
            found.append(package)
    return sorted(set(found))


def without(requirements: Iterable[str], name: str) -> tuple[str, ...]:
    return tuple(each for each in requirements if name_of(each) != name_of(name))


def pin_of(recipe: Recipe, name: str) -> str | None:
    return next((each for each in recipe.pins if name_of(each) == name), None)


def changed(recipe: Recipe, why: str | None = None, **fields: object) -> Recipe:
    return recipe.model_copy(update=fields | {"departures": (*recipe.departures, why) if why else recipe.departures})


def check_available(python: str | None, conda: Iterable[str]) -> None:
    """Raises `ValueError` for a Python that cannot be installed, or for what is no conda package."""
    if python not in (None, *PYTHONS):
        raise ValueError(f"Python {python} cannot be installed. Choose one of {', '.join(PYTHONS)}")
    if odd := [each for each in conda if not CONDA_SPEC.fullmatch(each)]:
        raise ValueError(f"`{odd[0]}` is not a conda package's name with an optional version")


def version_numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def with_packages(recipe: Recipe, lines: Sequence[str], why: str) -> Recipe:
    """Raises `ValueError` for a line that is no requirement."""
    wanted, pins = recipe.wanted, recipe.pins
    for line in lines:
        if (each := parse(line)) is None or each.source or each.name == "python" or re.search("[@/]", line):
            raise ValueError(f"`{line}` is not a package's name with an optional version, such as numpy==1.16.4")
        wanted = (*without(wanted, each.name), each.name + each.extras)
        pins = (*without(pins, each.name), *[each.name + each.version] * bool(each.version))
    return changed(recipe, why, wanted=wanted, pins=pins)
