"""What the bots need to know of a language: its programs, what they need, how they start, and how they fail."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from bots.resources import facts
from relay.records import Repository, Step

LOST = "<the rest of its code>"
"""An argument that stands for code which a command had and cannot keep. A person must then give the command."""


class Files(Protocol):
    """A repository, read as text."""

    @property
    def files(self) -> list[str]: ...

    @property
    def named(self) -> Mapping[str, list[str]]: ...

    def text(self, path: str) -> str: ...

    def program(self, path: str) -> str: ...

    def locate(self, name: str, workdir: str) -> str | None: ...


class Needed(NamedTuple):
    """What the builder is to install. The fields mean what they do in `Recipe`."""

    conda: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    r_pins: tuple[str, ...] = ()
    julia: tuple[str, ...] = ()
    repositories: tuple[Repository, ...] = ()
    steps: tuple[Step, ...] = ()


class Language:
    name: str
    suffixes: tuple[str, ...]
    interpreters: tuple[str, ...] = ()
    """The words that start its programs, the usual one first."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        """From the TOML file beside its module, if there is one. `failure` lists its own kinds of failure."""
        with suppress(FileNotFoundError):
            return facts(__package__, type(self).__module__.rpartition(".")[2])
        return {}

    def code(self, path: str, text: str) -> str:
        """The part of a file that is run."""
        return text

    def is_program(self, repository: Files, path: str) -> bool:
        """Whether the file does something when it is started."""
        return True

    def loads(self, repository: Files, path: str) -> Iterable[str]:
        """The repository's other files that it runs."""
        return ()

    def needs(self, repository: Files, paths: list[str], day: date) -> Needed:
        """What these files need, in the versions of that day."""
        return Needed()

    def interpreter(self, path: str) -> str:
        """The word that starts this file. Empty if nothing starts it directly."""
        return "".join(self.interpreters[:1])

    def command(self, argv: list[str]) -> list[str] | None:
        """One of the ways in which READMEs start its programs, as `INTERPRETER FILE ARGUMENTS`."""
        return None

    def error(self, output: str) -> str | None:
        """The message, if the output ends as a crash in this language does."""
        return None


def release_at(releases: Mapping[str, date], day: date) -> str:
    """The version that was current then, or the oldest that can be had."""
    return next((version for version, release in reversed([*releases.items()]) if release <= day), next(iter(releases)))
