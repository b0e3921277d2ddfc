"""From a recipe to exact versions with hashes: py-rattler for interpreters and R, uv for Python 3's packages."""

import asyncio
import json
import os
import platform
import re
import sys
import tomllib
from collections.abc import Callable
from datetime import date
from importlib.metadata import version
from typing import Any, NamedTuple

from bots.builder.recipe import FACTS
from bots.common.installing import check_machine, sandbox_of
from relay.bot import Turn
from relay.chain import sha256
from relay.errors import Unavailable
from relay.machine.caches import shared_uv, using
from relay.machine.scratch import locked, scratch
from relay.records import Recipe
from relay.sandbox import Job, Mount
from relay.text import one_line

BUILD_TOOLS = date(2019, 6, 1)
"""An older setuptools cannot build for uv."""


STUCK = "Resolving did not end, so some package's setup.py hangs"


class Unresolved(Exception):
    """Holds what the resolver said."""


class Locked(NamedTuple):
    name: str
    version: str
    hashes: list[str]
    has_wheel: bool
    published: str = ""
    """The day on which its source was uploaded."""
    url: str = ""
    """Of a wheel that the usual index does not have."""


def remembered(turn: Turn, question: object, answer: Callable[[], Any]) -> Any:
    """The same question gets the same lock, and so finds its environment in the cache."""
    file = turn.settings.cache / "resolved" / f"{sha256(repr(question).encode())[:24]}.json"
    with locked(file.with_suffix(".lock")):
        if not file.exists():
            file.with_suffix(".partial").write_text(json.dumps(answer()))
            file.with_suffix(".partial").rename(file)
    return json.loads(file.read_text())


def lock_conda(turn: Turn, specs: list[str], borrowed: tuple[str, ...] = ()) -> dict[str, Any]:
    # People write `r-base 3.6` and `r-base=3.6`, as conda lets them. rattler wants the star.
    specs = [re.sub(r"^([\w.-]+)[ =](\d[\w.]*\w|\d)$", r"\1 \2.*", spec) for spec in specs]

    async def solve() -> dict[str, Any]:
        import rattler
        from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

        turn.held.enter_context(using(turn.settings.cache / "packages"))
        gateway = rattler.Gateway(cache_dir=turn.settings.cache / "packages/repodata")
        try:
            records, wanted = [], list(specs)
            for name in borrowed:
                (builds,) = await gateway.query(["conda-forge"], ["noarch"], [name], recursive=False)
                if not builds:
                    raise Unresolved(f"Cannot solve the request: {name} holds compiled code.")
                records.append(min(builds, key=lambda build: build.version))
                wanted += [each for each in records[-1].depends if each.split()[0] not in ("r-base", *borrowed)]
            system = rattler.VirtualPackage.detect()
            records += await rattler.solve(["conda-forge"], wanted, gateway, virtual_packages=system)
        except GatewayError as error:
            check_machine(str(error))
            raise Unavailable(
                f"conda-forge cannot be reached ({one_line(str(error))}). Check the network, then use `relay resume`."
            ) from None
        except (SolverError, InvalidMatchSpecError) as error:
            raise Unresolved(str(error)) from None
        kept = ("name", "version", "build", "build_number", "subdir", "noarch", "depends", "python_site_packages_path")
        rows = sorted((json.loads(record.to_json()) for record in records), key=lambda row: row["name"])
        packages = [
            {"url": row["url"], "sha256": row["sha256"], "record": {key: row[key] for key in kept if key in row}}
            for row in rows
        ]
        return {"platform": str(rattler.Subdir.current()), "specs": [*specs, *borrowed], "packages": packages}

    return dict(
        remembered(turn, ("conda", specs, borrowed, sys.platform, platform.machine()), lambda: asyncio.run(solve()))
    )


def run_resolver(turn: Turn, argv: list[str], files: dict[str, str], env: Mount | None, result: str) -> str:
    """In the sandbox and with a cache of its own, because resolving may run a package's setup.py."""
    sandbox, uv = sandbox_of(turn), Mount(shared_uv(turn.settings.cache), "/relay/uv")
    with scratch(turn.settings.cache) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)
        variables = (
            {"UV_DEFAULT_INDEX": os.environ["PIP_INDEX_URL"]}
            if "PIP_INDEX_URL" in os.environ and "UV_DEFAULT_INDEX" not in os.environ
            else {}
        )
        variables |= {
            "UV": sandbox.path(uv),
            "PYTHON": f"{sandbox.path(env)}/bin/python" if env else "python3",
        }
        job = Job(
            ["bash", "-c", *argv],
            folder,
            turn.settings.build_seconds / 12,  # some old setup.py files never end
            [uv, *filter(None, [env])],
            variables,
            network=True,
        )
        ran = sandbox.run(job, turn.stop, turn.say)
        if not ran.ok or (folder / result).is_symlink():
            check_machine(ran.tail.partition("[stderr]")[0])
            raise Unresolved(ran.tail if ran.ending == "exited" else STUCK)
        return (folder / result).read_text()


def compile_with_uv(
    turn: Turn, requirements: str, options: list[str], files: dict[str, str], env: Mount | None
) -> list[dict[str, Any]]:
    script = '"$UV" pip compile wanted.txt -qo pylock.toml --python "$PYTHON" --config-file uv.toml --system-certs "$@"'
    lock = run_resolver(
        turn, [script, "resolve", *options], {"uv.toml": "", "wanted.txt": requirements} | files, env, "pylock.toml"
    )
    return list(tomllib.loads(lock).get("packages", []))


def lock_tools(turn: Turn) -> str:
    """The installer's own two wheels, for every platform that it supports."""
    wanted = "\n".join(f"{name}=={version(name)}" for name in ("uv", "py-rattler"))

    def resolve() -> str:
        wheels = [
            each
            for package in compile_with_uv(turn, wanted, ["--universal", "--no-deps"], {}, None)
            for each in package["wheels"]
        ]
        usual = [each for each in wheels if any(name in each["url"] for name in ("x86_64", "aarch64", "arm64"))]
        return "".join(f"{each['url']} {each['hashes']['sha256']}\n" for each in usual)

    return str(remembered(turn, ("tools", wanted), resolve))


def lock_packages(turn: Turn, recipe: Recipe, interpreter: Callable[[], Mount]) -> list[Locked]:
    config = [
        f'[[dependency-metadata]]\nname = "{fix["name"]}"\nversion = "{release}"\n'
        f"requires-dist = {json.dumps(fix['requires'])}\n"
        for fix in FACTS["metadata"]
        for release in fix["versions"]
    ]
    config += [
        "[extra-build-dependencies]\n",
        *(f'"{name}" = ["numpy", "cython"]\n' for name in recipe.built_with_numpy),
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
        f"--exclude-newer-package={name}={max(recipe.as_of, BUILD_TOOLS)}T23:59:59Z" for name in ("setuptools", "wheel")
    ]
    options += [f"--only-binary={name}" for name in FACTS["binary"] if name not in recipe.built_with_numpy]
    # Old packages import pkg_resources without saying so, and source builds need the other.
    wanted = "\n".join([*recipe.wanted, "setuptools", "wheel"])
    files = {"uv.toml": "".join(config), "pins.txt": "\n".join(recipe.pins), "excluded.txt": "sklearn\n"}

    def resolve() -> list[Locked]:
        return [
            Locked(
                package["name"],
                package["version"],
                [file["hashes"]["sha256"] for file in package.get("wheels") or [package["sdist"]]],
                bool(package.get("wheels")),
                str(package.get("sdist", {}).get("upload-time", ""))[:10],
            )
            for package in compile_with_uv(turn, wanted, options, files, interpreter())
        ]

    return [Locked(*row) for row in remembered(turn, ("packages", recipe.python, wanted, options, files), resolve)]
