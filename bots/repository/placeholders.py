"""The parts of a command that a README or a script leaves open."""

import re
import shlex
from typing import NamedTuple

HOLE = re.compile("\x02([^\x03]*)\x03")
QUOTED_STAR = "\x05"
"""Stands in a word for a * that the shell is not to expand."""


class Hole(NamedTuple):
    """A part of a command that is left open. It stands in a word as its `str`."""

    name: str
    via: str = ""
    """In a script: the argument's number or the variable that fills it, or "loop"."""
    default: str = ""
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\x02" + "\x04".join(re.sub("[\x02-\x04]", "", each) for each in (*self[:3], *self.choices)) + "\x03"


def holes_in(word: str) -> list[Hole]:
    every = (each.split("\x04") for each in HOLE.findall(word))
    return [Hole(name, via, default, tuple(choices)) for name, via, default, *choices in every]


def quoted(word: str) -> str:
    """Quoted afresh, so that nothing in a README is ever more than an argument or a glob."""
    word = HOLE.sub(lambda found: f"<{holes_in(found[0])[0].name}>", word)
    is_plain = re.fullmatch(r"[\w./*-]+(\[\d-\d\][\w.]*)?", word, re.ASCII)
    return word if is_plain else shlex.quote(word.replace(QUOTED_STAR, "*"))
