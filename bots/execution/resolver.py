"""Runs a resolver in the sandbox, and remembers its answers."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from importlib.metadata import version
from typing import Any

from relay.bot import Turn, sandbox_of
from relay.chain import sha256
from relay.errors import Unavailable
from relay.runtime.caches import inventory, shared_uv
from relay.runtime.machine import package_index
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox import Job, Mount
from relay.runtime.sandbox.job import TAIL
from relay.text import one_line

UNREACHABLE = re.compile(
    r"dns error|error sending request|urlopen error|name resolution|Max retries exceeded|operation timed out"
)
STUCK = "Choosing the versions did not finish; probably a package's setup.py hangs"


class Unresolved(Exception):
    """Holds what the resolver said."""


class Missing(Unresolved):
    """A package cannot be had from where it must come."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(why)
        self.name = name


class TooOld(Unresolved):
    """A package's version cannot use the GPU. One from `day` on can."""

    def __init__(self, name: str, day: date, why: str) -> None:
        super().__init__(why)
        self.name, self.day = name, day


def check_machine(output: str) -> None:
    """Raises `Unavailable` if our own tools' output shows a dead network, which is no fault of the repository."""
    if cause := UNREACHABLE.search(output):
        raise Unavailable(
            f"The package indexes cannot be reached ({cause[0]}). Check the network, then use `relay resume`."
        )


def own_words(output: str, files: dict[str, str]) -> str:
    """What a resolver says, without what a setup.py printed, or what it may only be quoting from its input."""
    given = {found[0] for text in files.values() for found in UNREACHABLE.finditer(text)}
    is_whole = len(output.encode()) < TAIL
    said = re.split(r"\[std(?:out|err)\]|Command errored out|Complete output", output)[0] if is_whole else ""
    return UNREACHABLE.sub(lambda found: "" if found[0] in given else found[0], said)


def remembered(turn: Turn, question: object, answer: Callable[[], Any]) -> Any:
    """The cached answer to a question. The same question so gets the same lock, and the same cached environment."""
    file = turn.settings.cache / "resolved" / f"{sha256(repr(question).encode())[:24]}.json"
    with locked(file.with_suffix(".lock")):
        with suppress(FileNotFoundError, ValueError):  # a damaged one is asked again
            return json.loads(file.read_text())
        inventory.write(file, answer())
    return json.loads(file.read_text())


def run_resolver(
    turn: Turn, argv: list[str], files: dict[str, str], env: Mount | None, result: str, own_address: bool = False
) -> str:
    """Gives the file `result`. It runs in the sandbox, with its own cache, as it may run a package's setup.py.

    With `own_address` it asks another server than the indexes, whose silence says nothing of this machine.
    """
    sandbox, uv = sandbox_of(turn), Mount(shared_uv(turn.settings.cache), "/relay/uv")
    with scratch(turn.settings.cache) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)
        variables = package_index.for_uv() | {
            "UV": sandbox.path(uv),
            "PYTHON": f"{sandbox.path(env)}/bin/python" if env else "python3",
        }
        job = Job(
            ["bash", "-c", (f"PATH={shlex.quote(sandbox.path(env))}/bin:$PATH\n" if env else "") + argv[0], *argv[1:]],
            folder,
            turn.settings.build_seconds / 12,  # some old setup.py files never end
            [uv, *filter(None, [env])],
            variables,
            network=True,
        )
        ran = sandbox.run(job, turn.stop, turn.say)
        if not ran.ok or (folder / result).is_symlink() or not (folder / result).is_file():
            check_machine("" if own_address else own_words(ran.tail, files))
            raise Unresolved(ran.tail if ran.ending == "exited" else STUCK)
        return (folder / result).read_text(errors="replace")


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

    try:
        return str(remembered(turn, ("tools", wanted), resolve))
    except Unresolved as error:
        raise Unavailable(
            f"The package index does not offer the installer's tools ({one_line(str(error))}). "
            "Check PIP_INDEX_URL, then use `relay resume`."
        ) from None
