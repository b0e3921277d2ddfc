"""Locks a recipe, renders `setup/` and the Dockerfile, and installs it to see that it works."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bots.builder.adjustments import with_specs
from bots.builder.build_tools import with_tools
from bots.builder.cran import Cran
from bots.builder.cuda import check_card, torch_for_cpu, with_cuda, without_cuda
from bots.builder.git import commit_of
from bots.builder.julia import lock_julia
from bots.builder.python2 import lock_python2
from bots.builder.resolvers import Locked, lock_conda, lock_packages
from bots.execution.installer import OWN, PARTS, SetupFailed, installed, scripts
from bots.execution.locks import fingerprint
from bots.repository.code import Code
from bots.resources import render, shipped
from relay.artifact.shipped.install import FROM_GIT, FROM_SOURCE
from relay.artifact.shipped.launch import STEP_FAILED, STEPS
from relay.bot import Turn
from relay.errors import Unavailable
from relay.records import Download, Environment, OwnEnvironment, Recipe
from relay.runtime import telemetry
from relay.runtime.sandbox import Mount
from relay.trees import Tree


class Locks(NamedTuple):
    recipe: Recipe
    conda: Mapping[str, Any]
    choices: list[list[Locked]]
    """Python's packages: the builds to prefer, and then those to fall back on."""
    files: Mapping[str, str]
    """The rest of `setup/`."""
    others: Mapping[str, str]
    """The versions of what is not Python's."""

    @property
    def versions(self) -> dict[str, str]:
        return {**self.others, **{each.name: each.version for each in self.choices[0]}}


class Built(NamedTuple):
    tree: Tree
    recipe: Recipe
    platform: str
    packages: dict[str, str]


def build(turn: Turn, code: Code, recipe: Recipe) -> Built:
    """Raises `Unresolved` or `SetupFailed`."""
    return install(turn, lock(turn, code, recipe))


def lock(turn: Turn, code: Code, recipe: Recipe) -> Locks:
    whole = with_tools(code, recipe)
    sources = [each for each in recipe.repositories if each.name not in recipe.unavailable]
    python = [f"python {recipe.python}.*", *["pip"] * (recipe.python == "2.7")] if recipe.python else []

    def having(*specs: str) -> Mount:
        return installed(turn, installer(turn, lock_conda(turn, list(specs)), []))

    def interpreter() -> Mount:
        return having(*python, *["git"] * bool(sources))

    from_git = {
        each.name: f"git+{each.url}@{commit_of(turn, each, recipe.as_of, interpreter).name}"
        + f"#subdirectory={each.folder}" * bool(each.folder)
        for each in sources
        if not each.name.startswith("r-")
    }

    def locked(recipe: Recipe) -> list[Locked]:
        if recipe.python == "2.7":
            found = lock_python2(turn, recipe, interpreter) if recipe.wanted else []
            return [*found, *(Locked(name, "", [], False, url=url) for name, url in from_git.items())]
        return lock_packages(turn, recipe, interpreter, from_git) if recipe.wanted or from_git else []

    gpus = turn.state.request.options.gpus
    packages, fitted = locked(whole if gpus else without_cuda(whole)), whole
    if gpus:
        check_card(turn, packages)
        packages = packages if (fitted := with_cuda(whole, packages)) == whole else locked(fitted)
    cran = Cran(turn, recipe, interpreter)
    specs = with_specs(tuple(cran.specs.values()), tuple(each for each in fitted.conda if each not in cran.versions))
    needs_git = sources or any(each.url.startswith("git+") for each in packages)
    borrowed = tuple(each for each in recipe.borrowed if each not in (*cran.specs, *cran.versions))
    conda = lock_conda(turn, [*python, *with_specs(specs, ("git",) * bool(needs_git))], borrowed)
    files = lock_julia(turn, code, recipe, lambda: having(*(each for each in specs if each.startswith("julia"))))
    if cran.lines:
        files["setup/r.lock"] = "# R packages that are built from source.\n" + "".join(cran.lines)
    if recipe.kept_steps:
        files[f"setup/{STEPS}"] = render("bots.execution", STEPS, steps=recipe.kept_steps, failed=STEP_FAILED)
    if recipe.variables:
        files["setup/variables.json"] = json.dumps(recipe.variables, indent=1) + "\n"
    named = {spec.split()[0] for spec in conda["specs"]}
    versions = {row["name"]: row["version"] for each in conda["packages"] if (row := each["record"])["name"] in named}
    lighter = None if gpus else torch_for_cpu(turn, packages, interpreter)
    return Locks(recipe, conda, [lighter, packages] if lighter else [packages], files, versions | cran.versions)


def install(turn: Turn, locks: Locks) -> Built:
    def attempt(packages: list[Locked]) -> Built:
        installed(turn, tree := installer(turn, locks.conda, packages).add(locks.files))
        return Built(tree, locks.recipe, locks.conda["platform"], locks._replace(choices=[packages]).versions)

    *preferred, last = locks.choices
    with telemetry.span("build environment", {"relay.as_of": str(locks.recipe.as_of)}):
        for packages in preferred:
            with suppress(SetupFailed, Unavailable):
                return attempt(packages)
        try:
            return attempt(last)
        except SetupFailed as error:
            dates = (
                f"{each.name} was published on {each.published}"
                for each in last
                if each.published and not each.has_wheel
            )
            raise SetupFailed("\n".join([str(error), *dates])) from None


def installer(turn: Turn, conda: Mapping[str, Any], packages: Sequence[Locked]) -> Tree:
    """The locks, with the scripts that install them."""

    def entries(chosen: Iterable[Locked]) -> str:
        return "".join(
            " \\\n".join(
                [
                    f"{each.name} @ {each.url}" if each.url else f"{each.name}=={each.version}",
                    *(f"    --hash=sha256:{sha}" for sha in each.hashes),
                ]
            )
            + "\n"
            for each in sorted(chosen)
        )

    commits = entries(each for each in packages if not each.hashes)
    sources = (
        entries(each for each in packages if each.hashes and not each.has_wheel) + FROM_GIT * bool(commits) + commits
    )
    return turn.tree().add(
        scripts(turn)
        | {
            ".dockerignore": ".work\n",
            "setup/conda.lock": json.dumps(conda, indent=1) + "\n",
            "setup/requirements.lock": "# Exact versions, in pip's format.\n"
            + entries(each for each in packages if each.has_wheel)
            + FROM_SOURCE * bool(sources)
            + sources,
        }
    )


def as_shared(turn: Turn, built: Built, before: Environment | None, **notes: Any) -> Environment:
    """Makes `built` the shared environment. The pinned downloads stay, and so do experiments' own environments."""
    old, downloads = turn.tree(before.tree if before else None), before.downloads if before else {}
    kept = old.only(path for path in old.files if path.startswith(("setup/downloads/", f"{OWN}/")))
    environment = Environment(
        tree=built.tree.save(),
        recipe=built.recipe,
        platform=built.platform,
        packages=built.packages,
        downloads=downloads,
        own=before.own if before else {},
        **notes,
    )
    return with_tree(environment, kept | with_data(turn, built.tree, downloads))


def as_own(turn: Turn, built: Built, shared: Environment, experiment: str) -> Environment:
    """Gives one experiment `built` as an environment of its own, beside the shared one."""
    own, tree = dict(shared.own), turn.tree(shared.tree)
    parts = built.tree.only(PARTS).inside("setup")
    name = fingerprint(parts)[:8]
    own[experiment] = OwnEnvironment(name=name, recipe=built.recipe, packages=built.packages)
    if built.recipe == shared.recipe:
        del own[experiment]
    # The installer of an earlier release knows of no such folder.
    tree = tree.add({path: text for path, text in scripts(turn).items() if tree.text(path) != text})
    return with_tree(shared.model_copy(update={"own": own}), tree | parts.under(f"{OWN}/{name}"))


def with_tree(environment: Environment, tree: Tree) -> Environment:
    shared = tree.only(path for path in tree.entries if not path.startswith(OWN))
    if not environment.own:
        return environment.model_copy(update={"tree": shared.save(), "shared": ""})
    names = {experiment: each.name for experiment, each in environment.own.items()}
    used = tree.only(
        path for path in tree.entries if path.startswith(tuple(f"{OWN}/{each}/" for each in names.values()))
    )
    whole = (shared | used).add({f"{OWN}.json": json.dumps(names, indent=1) + "\n"})
    return environment.model_copy(update={"tree": whole.save(), "shared": shared.save().removeprefix("tree:")})


def with_data(turn: Turn, tree: Tree, downloads: Mapping[str, Download]) -> Tree:
    data = turn.state.request.data
    files: dict[str, str | bytes] = {
        "setup/02_data.sh": render("bots.execution", "02_data.sh", downloads=downloads, data=data),
        **shipped("setup", "check"),
    }
    if data:
        files["setup/data.json"] = turn.blobs.get(data.listing)
    if downloads:
        files["setup/downloads.json"] = json.dumps(
            {url: each.model_dump() for url, each in downloads.items()}, indent=1
        )
        files |= shipped("setup", "downloads")
    return tree.add(files)
