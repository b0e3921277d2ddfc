"""Adjustments for an environment that installs, and in which the code fails. The failure chooses, never a score."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta

from bots.builder.install_remedies import YEAR, to_date
from bots.builder.missing_steps import steps_for
from bots.builder.recipe import (
    FACTS,
    PYTHON_RELEASES,
    R_RELEASES,
    Needs,
    conda_program,
    package_for,
    package_named_like,
    pin_of,
    r_version,
    version_numbers,
)
from bots.builder.search import Tried
from bots.languages.compiled import Compiled
from bots.languages.r import conda_name
from bots.repository.code import is_standard
from relay.records import Adjustment, Failure, Recipe


def tried(needs: Needs, recipe: Recipe, packages: Mapping[str, str], failure: Failure) -> Tried:
    """A failed environment with its remedies. Adding harms no other experiment, so it goes before other versions."""
    found = [*steps_for(needs, recipe, failure)][:1] or [*additions(needs, recipe, packages, failure)]
    found = found or [*other_versions(needs, recipe, packages, failure)]
    if failure.step:
        why = f"The set-up step `{failure.step}` was left out, as it fails: {failure.cause.rstrip('.')}."
        found.append(Adjustment(kind="skip-step", subject=failure.step, cost=4, why=why))
    inside = {package_for(module, packages) for module in re.findall(r"site-packages/(\w+)/", failure.context)}
    suspects = (
        frozenset(filter(None, inside)) | {"numpy"} if inside - {None} and failure.kind != "syntax" else frozenset()
    )
    lines = re.findall(
        r'File "(?:\$SRC/)?[^/<][^"]*?(?:\[cell (\d+)\])?", line (\d+)', failure.context.rpartition("Traceback (")[2]
    )
    lines = lines[:-1] if "SyntaxError" in failure.message else lines  # none of that file has run
    reached = (int(not failure.step), *(int(number) for pair in lines for number in pair if number))
    return Tried(recipe, re.sub(r"\(/\S+|0x\w+", "", failure.message), found, reached, packages, suspects)


def additions(needs: Needs, recipe: Recipe, packages: Mapping[str, str], failure: Failure) -> Iterator[Adjustment]:
    subject, package, specs = failure.subject, None, tuple[str, ...]()
    if failure.kind == "module" and failure.language == "R":
        specs = (conda_name(subject),)
    elif failure.kind == "library":
        specs = tuple(filter(None, [Compiled().package_with(subject)]))
    elif failure.kind == "program":
        package, specs = FACTS["programs"].get(subject), conda_program(needs, subject)
    elif failure.kind == "module" and is_standard(subject.partition(".")[0]):
        package = FACTS["backports"].get(subject) if recipe.python == "2.7" else None
    elif failure.kind == "module" and needs.code.local(subject, "_", "_") is None:
        package = package_for(subject, [*needs.declared.wanted, *needs.declared.listed])
        # A package from git that could not be had may be the one that has this module.
        is_open = not any(each.name in recipe.unavailable for each in recipe.repositories)
        package = package or (package_named_like(needs.code, subject) if is_open else None)
        is_forked = any(subject.partition(".")[0].lower() in each.name.split("-") for each in recipe.repositories)
        package = None if is_forked and not is_open else package
    known = {*packages, *recipe.unavailable, *(each.name for each in recipe.repositories)}
    if specs := tuple(each for each in specs if each.split()[0] not in known):
        yield Adjustment(kind="conda", subject=subject, values=specs)
    if subject == "pkg_resources":
        yield Adjustment(kind="pin", subject="setuptools", values=("setuptools<81",))
    elif package and package not in known and recipe.python:
        yield Adjustment(
            kind="add", subject=package, why=f"{package} was added: nothing declares it, but the code needs it."
        )


def other_versions(needs: Needs, recipe: Recipe, packages: Mapping[str, str], failure: Failure) -> Iterator[Adjustment]:
    error, after = failure.context[-1500:], f", because of this error: {failure.message}"
    inside, top = re.findall(r"site-packages/(\w+)/", failure.context), failure.subject.partition(".")[0]
    if failure.language == "R" and failure.kind == "api" and (own := r_version(recipe)) in R_RELEASES:
        at = list(R_RELEASES).index(own)
        for number, version in enumerate(list(R_RELEASES)[max(at - 1, 0) : at + 2]):
            yield Adjustment(kind="r", values=(version,), cost=3 + number, why=f"R {version} was used{after}")
    # No date brings a package that is not installed, or a part that the repository's own package lacks.
    is_absent = ("." not in failure.subject and not is_standard(top)) or needs.code.local(top, "_", "_") is not None
    imported = re.findall(r"cannot import name .* from '([\w.]+)'|^AttributeError: module '([\w.]+)'", failure.message)
    if (failure.cause and not failure.step) or any(needs.code.local("".join(each), "_", "_") for each in imported):
        return
    if failure.language or failure.kind in ("program", "file", "resource", "library", "extension") or not recipe.python:
        return
    if (failure.kind == "module" and not inside and is_absent) or (
        failure.kind == "cuda" and "libcu" not in failure.message
    ):
        return
    if failure.kind == "syntax" and not inside:
        path = re.split(r"\[|:\d", failure.place)[0]
        is_newer = path and needs.code.syntax(path) and "SyntaxError" in failure.message
        newer = [each for each in PYTHON_RELEASES if version_numbers(each) > version_numbers(recipe.python)]
        newer = needs.pythons(recipe.as_of, three=True) if recipe.python == "2.7" else newer
        for number, python in enumerate(newer[:3] if is_newer else ["2.7"]):
            yield Adjustment(kind="python", values=(python,), cost=1 + number, why=f"Python {python} was used{after}")
        return
    gone = [day for sign, day in FACTS["removed"].items() if re.search(sign, error) and day <= recipe.as_of][:1]
    # A month's margin keeps out the release candidates, and the packages that hurried after.
    yield from (to_date(needs, recipe, day - timedelta(days=30), 1, after) for day in gone)
    named = [*reversed(inside), *re.findall(r"(?:module|from|named) '(\w+)", failure.message)]
    code = "\n".join(map(needs.code.program, needs.reach.files))
    for name in re.findall(r"'(\w+)' object has no", failure.message):
        homes = re.findall(rf"from (\w+)[\w.]* import .*\b{name}\b|\b(\w+)\.[\w.]*{name}\(", code)
        named += map("".join, homes)
    for package in filter(None, dict.fromkeys(package_for(module, packages) for module in named)):
        if needs.dated == FACTS["earliest"] and package in packages:  # no date leads further back
            older = f"{package}<{packages[package]}"
            yield Adjustment(kind="pin", subject=package, values=(older,), cost=2, why=f"{older} was used{after}")
        if pin := pin_of(recipe, package):
            yield Adjustment(kind="unpin", subject=package, cost=2, why=f"The pin `{pin}` was dropped{after}")
    for number, years in enumerate((-1, -2.5, 1) if len(packages) > 1 else ()):
        yield to_date(needs, recipe, needs.dated + years * YEAR, 5 + number, after)
