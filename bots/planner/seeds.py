"""Passes each repetition's seed to every program that takes one and is not given one."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from bots.repository.code import Code
from bots.repository.options import options_of

CALL = re.compile(r"\bpython[\d.]*\s+(?:-u\s+)?(?:-m\s+[\w.]+|[\w./-]+\.py\b)(?=([^;&|\n]*))")
NO_DEFAULT = re.compile(r"\$SEED\b|\$\{SEED\}")
FROM_ENVIRONMENT = re.compile(
    r"""(?:\$\{SEED:?[-=]|\bSEED\s*\?=\s*|(?:environ\.get|getenv)\(["']SEED["'],\D{0,10})(\d+)"""
)


class Seeding(NamedTuple):
    command: str
    used: bool
    own: tuple[str, ...]
    """The authors' seeds, which the command falls back on. Empty if any of its programs has none."""


def seeded(command: str, workdir: str, code: Code, scripts: Iterable[str] = ()) -> Seeding:
    """`scripts` are the programs that it starts, which may take the seed from the environment."""

    def with_seed(call: re.Match[str]) -> str:
        for script in code.started_by(call[0], workdir)[:1]:
            option = next((each for each in options_of(code, script) if each.is_seed), None)
            with suppress(ValueError):
                given = option is None or option.value_in(tuple(shlex.split(call[1]))) is not None
                if option and not given and "add_subparsers" not in code.text(script):
                    seed = f"${{SEED:-{option.default}}}" if (option.default or "").isdecimal() else "$SEED"
                    return f'{call[0]} {option.flag}{"=" if len(option.flag or "") > 2 else " "}"{seed}"'
        return call[0]

    command = CALL.sub(with_seed, command)
    inherited = tuple(seed for script in scripts for seed in FROM_ENVIRONMENT.findall(code.text(script)))
    own = () if NO_DEFAULT.search(command) else (*own_seeds(command), *inherited)
    return Seeding(command, bool(re.search(r"\$\{?SEED\b", command) or inherited), own)


def own_seeds(command: str) -> tuple[str, ...]:
    return () if NO_DEFAULT.search(command) else tuple(re.findall(r"\$\{SEED:-(\d+)\}", command))
