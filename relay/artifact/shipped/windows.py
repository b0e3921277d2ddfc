"""Cuts a long text into windows that overlap by so much that a pattern finds in them just what it would in the whole.

Most patterns cannot pass over a line that has, say, a letter: `\\s*` passes only blank ones. Such a line is a barrier,
and a match passes at most one for each part of the pattern that can take a line feed. A pattern that can pass any
number of any lines gets the whole text as one window.
"""

from __future__ import annotations

import importlib
import math
import re
import sys
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

SIZE = 4 << 20
parser, compiler = (
    importlib.import_module(name)
    for name in (("re._parser", "re._compiler") if sys.version_info >= (3, 11) else ("sre_parse", "sre_compile"))
)
CHARACTERS = ("LITERAL", "NOT_LITERAL", "IN", "ANY")


class Window(NamedTuple):
    text: str
    stop: int
    """A match that begins before here is this window's."""
    dropped: int
    """Where the next window begins."""


class Reach:
    """How far these patterns can look from where a match begins."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.barriers = set(map(chr, range(33, 127)))
        every = [parser.parse(each, re.MULTILINE) for each in patterns]
        self.lines = 2 + max(self.passed(each, each.state.flags) for each in every)

    def passed(self, parts: Any, flags: int) -> float:
        total = 0.0
        for kind, what in parts:
            if kind.name in CHARACTERS:
                total += bool(taken(parser.SubPattern(parts.state, [(kind, what)]), flags, "\n"))
            elif kind.name.endswith("_REPEAT"):
                _, most, inner = what
                once = self.passed(inner, flags)
                if once and len(inner) == 1 and inner[0][0].name in CHARACTERS and most > 1:
                    self.barriers -= taken(inner, flags, self.barriers)
                    total += 1
                elif once:
                    total += math.inf if most == parser.MAXREPEAT else most * once
            elif kind.name == "SUBPATTERN":
                total += self.passed(what[3], (flags | what[1]) & ~what[2])
            elif kind.name == "BRANCH":
                total += max(self.passed(each, flags) for each in what[1])
            elif kind.name in ("ASSERT", "ASSERT_NOT"):
                total += self.passed(what[1], flags)
            elif kind.name != "AT":
                return math.inf
        return total

    def before(self, flat: str, at: int) -> int:
        """The start of a line from which no pattern can see as far as `at`, nor from `at` back to it."""
        left = self.lines if self.barriers else math.inf
        while at and 0 < left < math.inf:
            end, at = at, flat.rfind("\n", 0, at - 1) + 1
            left -= not self.barriers.isdisjoint(flat[at:end])
        return 0 if left else at


def taken(character: Any, flags: int, among: Iterable[str]) -> set[str]:
    state = parser.State()
    return set(filter(compiler.compile(parser.SubPattern(state, list(character)), flags).match, among))


def windows(pieces: Iterable[str], patterns: Sequence[str]) -> Iterator[Window]:
    held: list[str] = []
    size, enough, reach = 0, SIZE, None
    for piece in pieces:
        if size >= enough:
            text, reach = "".join(held), reach or Reach(patterns)
            flat = text.replace("\r", "\n")
            stop = reach.before(flat, len(flat))
            dropped = reach.before(flat, stop)
            if dropped:
                yield Window(text, stop, dropped)
            held, size = [text[dropped:]], len(text) - dropped
            enough = max(SIZE, 2 * size)
        held.append(piece)
        size += len(piece)
    yield Window("".join(held), size + 1, size)


def found_in(pieces: Iterable[str], pattern: str) -> Iterator[str]:
    """The text of each match of a pattern of our own, which needs no limit on its time."""
    start = 0
    for text, stop, dropped in windows(pieces, [pattern]):
        for match in re.compile(pattern).finditer(text, start):
            if match.start() >= stop:
                break
            start = match.end()
            yield match[0]
        start = max(start, stop) - dropped
