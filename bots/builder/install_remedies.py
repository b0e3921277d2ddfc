"""Adjustments for a recipe that does not lock or install."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from bots.builder.build_tools import tools_for
from bots.builder.julia import why_no_packages
from bots.builder.recipe import FACTS, R_RELEASES, Needs, package_for, pin_of, r_version
from bots.builder.requirements import name_of
from bots.execution.resolver import STUCK, Missing, TooOld
from bots.languages.compiled import Compiled
from bots.languages.r import conda_name
from bots.repository.steps import INSTALL
from relay.artifact.shipped.install import NO_JULIA_PACKAGES, NOT_BUILT
from relay.records import Adjustment, Recipe
from relay.text import one_line

PYTHONS_TRIED = 4
YEAR = timedelta(days=365)
WRONG_PYTHON = re.compile(
    r"no usable wheels|matching Python (ABI|implementation)|Python[<>=]|no wheels with a matching Python"
)
LACKS = re.compile(r"(?:No module named '?|(?i:please install|you need|requires) (?=[Nn]um[Pp]y|[Cc]ython))(\w+)")
"""What a package's setup.py imports, and has not asked for."""
PIP_UNBUILT = re.compile(r"Running setup\.py install for ([\w.-]+)|--install-headers \S+/([\w.-]+)")
"""How Python 2's pip names the package whose source did not build."""
UNSOLVED = "Cannot solve the request"
R_UNBUILT = re.compile(rf"The R package (\S+) (?:{NOT_BUILT}|could not be fetched)")


def unbuilt_by_pip(error: str) -> list[str]:
    return ["".join(each) for each in PIP_UNBUILT.findall(error)[-1:]]


def cause_of(error: str) -> str:
    """The one line of an installer's output that says what went wrong."""
    error = "".join(f"Failed to build `{name}`\n" for name in unbuilt_by_pip(error)) + error
    cause = re.search(
        r"Because .*?(?=, we can conclude|$)|Failed to \w+( and build)? `[^`]*`|No candidates were found.*"
        rf"|{R_UNBUILT.pattern}",
        " ".join(error.split()),
    )
    raised = re.findall(r"(?m)^\s*(\w+Error: .*|error: command.*|ERROR: (?!Command errored).*)", error)[-1:]
    return one_line(": ".join([cause[0], *raised]) if cause else error[-300:])


def culprits(error: str) -> list[str]:
    """The packages that the error is about. In a conflict, the one that another depends on comes first."""
    if UNSOLVED in error:
        named = r"([\w.-]+)(?: \S+)? (?:cannot be installed|holds compiled)|(?:were found for|^\W*) ([\w.-]+)"
        return list(dict.fromkeys(name_of("".join(each)) for each in re.findall(named, error, re.MULTILINE)))
    text = " ".join(error.partition("[stderr]")[0].split())
    built = re.findall(r"Failed to \w+(?: and build)? `([\w.-]+)", text) + unbuilt_by_pip(error)
    asked = re.findall(r"(?:you require|no versions? of|[Bb]ecause(?: only| all versions of)?) ([A-Za-z][\w.-]*)", text)
    needed = re.findall(r"(?:depends? on|required by) ([A-Za-z][\w.-]*)", text)
    parents = re.findall(r"included because `([\w.-]+)", error)
    return list(dict.fromkeys(map(name_of, [*built, *needed, *asked, *parents])))


def problem_of(error: Exception) -> str:
    """A key that is the same for errors about the same package."""
    if isinstance(error, Missing | TooOld):
        return f"{type(error).__name__} {error.name}"
    text = str(error)
    return " ".join(["install", *(culprits(text)[:1] or R_UNBUILT.findall(text)), *LACKS.findall(text)[-1:]])


def to_date(needs: Needs, recipe: Recipe, day: date, cost: int, why: str, same_python: bool = False) -> Adjustment:
    day = min(max(day, FACTS["earliest"]), date.today())
    python = recipe.python if same_python or recipe.python in (None, "2.7") else needs.pythons(day)[0]
    why = f"The date of the packages was moved to {day}{why}"
    return Adjustment(kind="date", values=(str(day), python or ""), cost=cost, why=why)


def give_up(name: str, why: str) -> Adjustment:
    """Leaves a package out. The programs that do not need it still run, and the others fail with this reason."""
    return Adjustment(kind="unavailable", subject=name, cost=20, why=why)


def for_error(needs: Needs, recipe: Recipe, error: Exception) -> Iterator[Adjustment]:
    text = str(error)
    if isinstance(error, TooOld):
        if pin := pin_of(recipe, error.name):
            yield Adjustment(kind="unpin", subject=error.name, cost=1, why=f"The pin `{pin}` was dropped: {text}")
        yield to_date(needs, recipe, max(error.day, recipe.as_of), 2, f": {text}")
    elif isinstance(error, Missing):
        yield from for_missing(recipe, error.name, text)
    elif NO_JULIA_PACKAGES in text:
        yield give_up("Julia", why_no_packages(text))
    elif unbuilt := R_UNBUILT.search(text):
        yield from library_for(text)
        yield from for_missing(recipe, conda_name(unbuilt[1]), f"{cause_of(text)}.")
    elif UNSOLVED in text:
        yield from for_conda(recipe, text)
    else:
        yield from for_python(needs, recipe, text)


def library_for(output: str) -> Iterator[Adjustment]:
    for header in re.findall(r"fatal error: (\S+): No such file", output)[:1]:
        if package := Compiled().package_with(header):
            yield Adjustment(kind="conda", values=(package,), why=f"{package} was added for `{header}`.")


def for_missing(recipe: Recipe, name: str, why: str) -> Iterator[Adjustment]:
    if recipe.r_pins and name.startswith("r-"):
        yield Adjustment(kind="unpin-r", cost=4, why=f"The versions of renv.lock were not kept. {why}")
    if name in recipe.cran:
        yield from later_r(recipe, 5)
    known = {*recipe.cran, *map(name_of, recipe.conda), *(each.name for each in recipe.repositories), "Julia"}
    # It may be one that another needs.
    for each in [name] if name in known else recipe.cran[-1:]:
        yield give_up(each, why)


def later_r(recipe: Recipe, cost: int) -> Iterator[Adjustment]:
    """Each later R, which brings newer versions of all its packages too."""
    versions = [each for each in R_RELEASES if each > (r_version(recipe) or "9")]
    for number, version in enumerate(versions):
        why = f"R {version} was used, as conda-forge has not built all the packages for an earlier one."
        yield Adjustment(kind="r", values=(version,), cost=cost + number, why=why)


def for_conda(recipe: Recipe, error: str) -> Iterator[Adjustment]:
    asked = {name_of(each): each.split()[0] for each in (*recipe.conda, *recipe.borrowed)}
    names = [asked[name] for name in culprits(error) if name in asked and name != "r-base"]
    is_absent = bool(names) and f"No candidates were found for {names[0]} " in error
    if recipe.r_pins:
        yield Adjustment(
            kind="unpin-r", cost=1, why="The versions of renv.lock do not install together, and were not kept."
        )
    for name in (name for name in names[:1] if name.startswith("r-")):
        if name not in recipe.borrowed and not is_absent:
            yield Adjustment(kind="borrow", subject=name, cost=1, why=f"{name} was taken from a build for a later R.")
        yield Adjustment(kind="cran", subject=name, cost=2)
    if not is_absent:
        yield from later_r(recipe, 3)
    # Such a failure rules out one way to fix an earlier problem, and is no problem of its own.
    for name in names if not recipe.adjustments or recipe.adjustments[-1].kind != "from-conda" else ():
        how = "is not on conda-forge" if is_absent else "is not on conda-forge in a build that suits the other packages"
        yield give_up(name, f"{name} {how}.")


def for_python(needs: Needs, recipe: Recipe, error: str) -> Iterator[Adjustment]:
    names, why, text = culprits(error), cause_of(error), " ".join(error.split())
    asked = [name for name in names if name in {*map(name_of, recipe.wanted), *(e.name for e in recipe.repositories)}]
    published = re.search(r"was published at (\d{4}-\d\d-\d\d)", text)
    if published and names and recipe.as_of >= needs.dated:
        when = f", when the pinned version of {names[0]} appeared."
        yield to_date(needs, recipe, date.fromisoformat(published[1]), 1, when, same_python=True)
    for module in (LACKS.findall(error) or re.findall(r"([Cc]ython) is required", error))[-1:] if names else ():
        if package := package_for(module, ()) or package_for(module.lower(), ()):
            yield Adjustment(kind="from-source", subject=names[0], values=("numpy", "cython", package), cost=1)
    yield from library_for(error)
    if re.search(r"(?i)(gcc|g\+\+|cc|fortran)'?:? (failed: No such|No such|not found)|no fortran compiler", text):
        yield Adjustment(kind="conda", values=needs.compilers(fortran=True), cost=1)
    pythons = needs.pythons(recipe.as_of)[:PYTHONS_TRIED] if recipe.python != "2.7" else []
    for number, python in enumerate(pythons if WRONG_PYTHON.search(text) or "Failed to" in error else ()):
        yield Adjustment(kind="python", values=(python,), cost=(2 if WRONG_PYTHON.search(text) else 8) + number)
    for name in names:
        if name in asked and not needs.is_used(name) and f"depends on {name}" not in why:
            note = f"{name} was left out, unless a package needs it: the experiments do not import it. {why}."
            yield Adjustment(kind="unused", subject=name, cost=2, why=note)
        if pin := pin_of(recipe, name):
            yield Adjustment(kind="unpin", subject=name, cost=6, why=f"The pin `{pin}` was dropped: {why}.")
    for step in recipe.steps if names and names[0] in tools_for(needs.code, recipe)[0] else ():
        note = f"The set-up step `{step.command}` was left out, as {names[0]} cannot be installed ({why})."
        yield from [Adjustment(kind="skip-step", subject=step.command, cost=3, why=note)] * (step.command == INSTALL)
    # An abandoned package's source builds only beside the packages of its own day.
    built = re.search(r"Failed to \w+(?: and build)? `([\w.-]+)==", error)
    uploaded = re.search(rf"{re.escape(built[1])} was published on (\S+)", error) if built else None
    if uploaded and (day := date.fromisoformat(uploaded[1])) + YEAR < recipe.as_of:
        yield to_date(needs, recipe, day, 7, f", that of {names[0]}, which does not build with later ones.")
    # A package that was younger than the date, or had no wheel yet. The date may have been taken back for another.
    if re.search(rf"latest version satisfying the requirement is|by `exclude-newer`|no usable wheels|{STUCK}", text):
        start = min(recipe.as_of, needs.dated)
        yield from (to_date(needs, recipe, start + each * YEAR, 9 + each, f": {why}.") for each in (1, 2, 3))
    # Packages that wrap a large program are often built only there.
    for name in (name for name in asked[:1] if needs.is_used(name) and name not in FACTS["binary"]):
        if name in (*needs.declared.conda, *FACTS["in_conda"]):
            note = f"{name} was taken from conda-forge, as it does not install from the package index ({why})."
            yield Adjustment(kind="from-conda", subject=name, cost=9, why=note)
    for name in names:
        if name in FACTS["binary"] and name not in recipe.built_with_numpy and "no usable wheels" in why:
            note = f"{name} was built from source, as it has no wheel."
            yield Adjustment(kind="from-source", subject=name, cost=13, why=note)
    yield from (give_up(name, f"{name} could not be installed ({why}).") for name in asked)
