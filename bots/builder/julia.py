"""Locks Julia's packages: the authors' Manifest.toml, or else what the package server offers today."""

import re
from collections.abc import Callable
from datetime import date

from bots.execution.resolver import Missing, Unresolved, remembered, run_resolver
from bots.repository.code import Code
from relay.artifact.shipped.install import NO_JULIA_PACKAGES
from relay.bot import Turn
from relay.records import Recipe
from relay.runtime.sandbox import Mount
from relay.text import one_line

RESOLVE = """JULIA_PKG_PRECOMPILE_AUTO=0 julia --project=. \
  -e 'using Pkg; isempty(ARGS) ? Pkg.instantiate() : Pkg.add(ARGS)' "$@" &&
  cat Project.toml <(echo "#####") Manifest.toml > result"""


def lock_julia(turn: Turn, code: Code, recipe: Recipe, with_julia: Callable[[], Mount]) -> dict[str, str]:
    """The files of setup/julia/. Raises `Missing`."""
    texts = [code.text(path) for path in recipe.julia if path in code.tree]
    # With a name, Julia would look for the project's own code beside this copy.
    project = re.sub(r"(?m)^(name|uuid) *=.*\n", "", "".join(texts[:1]))
    if recipe.julia and len(texts) < 2:
        argv = [RESOLVE, "resolve", *(() if texts else recipe.julia)]
        try:
            question = ("julia", argv, project, recipe.conda, date.today())
            found = remembered(
                turn,
                question,
                lambda: run_resolver(turn, argv, {"Project.toml": project}, with_julia(), "result", True),
            )
        except Unresolved as error:
            raise Missing("Julia", why_no_packages(str(error))) from None
        project, _, manifest = found.partition("#####\n")
        texts = [project, manifest]
    return {"setup/julia/Project.toml": project, "setup/julia/Manifest.toml": texts[1]} if texts else {}


def why_no_packages(output: str) -> str:
    if re.search(r"(?i)could not (resolve|download)|failed to (connect|clone|resolve)|RequestError", output):
        return "Julia's package server cannot be reached. Set JULIA_PKG_SERVER to one that can."
    return " ".join([NO_JULIA_PACKAGES, *map(one_line, re.findall(r"ERROR: (.*)", output)[:1])])
