"""From a recipe to exact versions with hashes: py-rattler for interpreters and R, uv for Python 3's packages."""

import asyncio
import json
import platform
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from bots.builder.recipe import FACTS
from bots.execution.locks import RECORD
from bots.execution.resolver import Unresolved, check_machine, compile_with_uv, remembered
from relay.bot import Turn
from relay.errors import Unavailable
from relay.records import Recipe
from relay.records.components import CONDA_SPEC
from relay.runtime.caches import using
from relay.runtime.machine import package_index
from relay.runtime.sandbox import Mount
from relay.runtime.sandbox.process import downloading
from relay.text import one_line

if TYPE_CHECKING:
    from rattler import Gateway

BUILD_TOOLS = date(2019, 6, 1)
"""An older setuptools cannot build for uv."""
OLDER_TOOL = re.compile(r"setuptools==([1-3]?\d|40)\..*|wheel==0\.[12]\d\..*")
"""`pip freeze` pins these along with everything else."""


class Locked(NamedTuple):
    name: str
    version: str
    hashes: list[str]
    has_wheel: bool
    published: str = ""
    """The day on which its source was uploaded."""
    url: str = ""
    """Of a wheel that the usual index does not have, or of a commit."""


def remembered_lock(turn: Turn, question: object, resolve: Callable[[], list[Locked]]) -> list[Locked]:
    return [Locked(*row) for row in remembered(turn, question, resolve)]


def lock_conda(turn: Turn, specs: list[str], borrowed: tuple[str, ...] = ()) -> dict[str, Any]:
    # People write `r-base 3.6` and `r-base=3.6`, as conda lets them. rattler wants the star.
    specs = [re.sub(r"^([\w.-]+)[ =](\d[\w.]*\w|\d)$", r"\1 \2.*", spec) for spec in specs]
    # rattler would fetch an address, outside the sandbox and into the shared cache.
    if odd := [spec for spec in (*specs, *borrowed) if not CONDA_SPEC.fullmatch(spec)]:
        raise Unresolved(f"`{odd[0]}` is not a conda package's name with an optional version.")

    async def solve(gateway: "Gateway") -> dict[str, Any]:
        import rattler

        records, wanted = [], list(specs)
        for name in borrowed:
            (builds,) = await gateway.query(["conda-forge"], ["noarch"], [name], recursive=False)
            if not builds:
                raise Unresolved(f"Cannot solve the request: {name} holds compiled code.")
            records.append(min(builds, key=lambda build: build.version))
            wanted += [each for each in records[-1].depends if each.split()[0] not in ("r-base", *borrowed)]
        system = rattler.VirtualPackage.detect()
        records += await rattler.solve(["conda-forge"], wanted, gateway, virtual_packages=system)
        rows = sorted((json.loads(record.to_json()) for record in records), key=lambda row: row["name"])
        packages = [
            {"url": row["url"], "sha256": row["sha256"], "record": {key: row[key] for key in RECORD if key in row}}
            for row in rows
        ]
        return {"platform": str(rattler.Subdir.current()), "specs": [*specs, *borrowed], "packages": packages}

    return dict(ask_conda(turn, ("conda", specs, borrowed), solve))


def conda_builds(turn: Turn, name: str, r: str) -> list[tuple[str, list[str]]]:
    """An R package's versions for one R, the newest first, each with the names of what it needs."""

    async def query(gateway: "Gateway") -> list[tuple[str, list[str]]]:
        import rattler

        found = await gateway.query(["conda-forge"], [rattler.Subdir.current(), "noarch"], [name], recursive=False)
        builds = (each for listed in found for each in listed if str(each.build).startswith(f"r{r.replace('.', '')}"))
        ordered = sorted(builds, key=lambda each: each.version, reverse=True)
        return [(str(each.version), [one.split()[0] for one in each.depends]) for each in ordered]

    return list(ask_conda(turn, ("builds", name, r), query))


def ask_conda(turn: Turn, question: tuple[object, ...], ask: "Callable[[Gateway], Awaitable[Any]]") -> Any:
    async def answer() -> Any:
        import rattler
        from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

        turn.held.enter_context(using(turn.settings.cache / "packages"))
        try:
            return await ask(rattler.Gateway(cache_dir=turn.settings.cache / "packages/repodata"))
        except GatewayError as error:
            check_machine(str(error))
            raise Unavailable(
                f"conda-forge cannot be reached ({one_line(str(error))}). Check the network, then use `relay resume`."
            ) from None
        except (SolverError, InvalidMatchSpecError) as error:
            raise Unresolved(str(error)) from None

    return remembered(turn, (*question, sys.platform, platform.machine()), lambda: asyncio.run(answer()))


def check_index(turn: Turn) -> None:
    """With no upload times, every package would seem absent, and that would be blamed on the repository."""

    def probe() -> object:
        return bool(compile_with_uv(turn, package_index.PACKAGE, package_index.OPTIONS, {}, None))

    try:
        remembered(turn, ("upload times", sorted(downloading().items())), probe)
    except Unresolved as error:
        package_index.check_upload_times(str(error))


def lock_packages(
    turn: Turn, recipe: Recipe, interpreter: Callable[[], Mount], commits: Mapping[str, str]
) -> list[Locked]:
    """`commits` are the addresses of the packages that come from git."""
    config = [
        f'[[dependency-metadata]]\nname = "{fix["name"]}"\nversion = "{release}"\n'
        f"requires-dist = {json.dumps(fix['requires'])}\n"
        for fix in FACTS["metadata"]
        for release in fix["versions"]
    ]
    at_hand = {name for each in recipe.adjustments if each.kind == "from-source" for name in each.values}
    config += [
        "[extra-build-dependencies]\n",
        *(
            f'"{name}" = {json.dumps(sorted({"numpy", "cython", *at_hand} - {name}))}\n'
            for name in recipe.built_with_numpy
        ),
    ]
    options = [
        "--exclude-newer",
        f"{recipe.as_of}T23:59:59Z",
        "--constraints",
        "pins.txt",
        "--excludes",
        "excluded.txt",
    ]
    options += [
        f"--exclude-newer-package={name}={max(recipe.as_of, BUILD_TOOLS)}T23:59:59Z"
        for name in ("setuptools", "wheel", "pip")
    ]
    options += [f"--only-binary={name}" for name in FACTS["binary"] if name not in recipe.built_with_numpy]
    # Old packages import pkg_resources without saying so, and source builds need the other.
    wanted = "\n".join([*recipe.wanted, *commits.values(), "setuptools", "wheel"])
    pins = "\n".join(each for each in recipe.pins if not OLDER_TOOL.fullmatch(each))
    # No other package may bring in the namesake of one that was to come from git.
    excluded = ["sklearn", *(each.name for each in recipe.repositories if each.name in recipe.unavailable)]
    files = {"uv.toml": "".join(config), "pins.txt": pins, "excluded.txt": "\n".join(excluded)}

    def from_git(name: str, source: dict[str, str]) -> Locked:
        folder = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        return Locked(
            name, source["commit-id"][:12], [], False, url=f"git+{source['url']}@{source['commit-id']}{folder}"
        )

    def resolve() -> list[Locked]:
        check_index(turn)
        return [
            from_git(package["name"], package["vcs"])
            if "vcs" in package
            else Locked(
                package["name"],
                package["version"],
                [file["hashes"]["sha256"] for file in package.get("wheels") or [package["sdist"]]],
                bool(package.get("wheels")),
                str(package.get("sdist", {}).get("upload-time", ""))[:10],
            )
            for package in compile_with_uv(turn, wanted, options, files, interpreter())
        ]

    return remembered_lock(turn, ("packages", recipe.python, wanted, options, files), resolve)
