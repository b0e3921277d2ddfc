"""Reads an output a piece at a time, since it may be larger than the memory."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import Callable, Iterable, Iterator, NamedTuple

CHUNK, SMALL = 1 << 20, 250_000


class Output(NamedTuple):
    read: Callable[[], bytes | Iterable[bytes]]
    """Gives all its bytes, at once or in chunks."""
    fresh_from: int | None
    """The first byte that this run wrote. None for a shipped file that it rewrote, whose old values may live on."""

    def held(self, size: int) -> Output:
        """If its size is small, it is read once, however many tasks it serves."""
        return self._replace(read=lru_cache(None)(lambda: b"".join(self.chunks(0, None)))) if size <= SMALL else self

    def pieces(self, new: bool | None = None) -> Iterator[str]:
        """Its text, cut only between lines: all of it, or only the part that is `new`, or only the part that is not."""
        start = self.fresh_from or 0
        if start and not new:
            yield from decoded(self.chunks(0, start))
        if new is not False:
            yield from decoded(self.chunks(start, None))

    def chunks(self, start: int, stop: int | None) -> Iterator[bytes]:
        content, at = self.read(), 0
        for whole in [content] if isinstance(content, bytes) else content:
            part = whole[max(start - at, 0) : None if stop is None else max(stop - at, 0)]
            yield from (part[each : each + CHUNK] for each in range(0, len(part), CHUNK))
            at += len(whole)

    def first_line(self) -> int:
        """The number of the line where the new part starts."""
        return 1 + sum(piece.count("\n") for piece in self.pieces(new=False))

    def lines(self, first: int, last: int) -> list[str]:
        """Those with these numbers, and all between."""
        found, number = [], 1
        for piece in self.pieces():
            breaks = piece.count("\n")
            if number <= last and first <= number + breaks:
                begin, end = max(first - number, 0), last - number + 1
                found.append("\n".join(piece.split("\n")[begin:end]))
            number += breaks
        return "".join(found).split("\n") if found and first <= last else []

    def ends(self, size: int) -> tuple[str, str]:
        """So many characters of its beginning, and of its end."""
        beginning = end = ""
        for piece in self.pieces():
            beginning, end = beginning + piece[: size - len(beginning)], (end + piece[-size:])[-size:]
        return beginning, end

    def text(self) -> tuple[str, int]:
        """All of it at once, and where in that the new part starts."""
        old = "".join(self.pieces(new=False))
        return old + "".join(self.pieces(new=True)), len(old)


def chunks_of(file: Path) -> Iterator[bytes]:
    with file.open("rb") as content:
        yield from iter(lambda: content.read(CHUNK), b"")


def plain(content: bytes, encoding: str = "utf-8-sig") -> str:
    text = content.decode(encoding, "replace")
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text) if "\x1b" in text else text
    return text.replace("\r\n", "\n") if "\r" in text else text


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """A cut after a line feed, or before a carriage return, splits no character, colour code or line ending."""
    held: list[bytes] = []
    encoding = "utf-8-sig"
    for chunk in chunks:
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r")
        if cut > 0:
            yield plain(b"".join([*held, chunk[:cut]]), encoding)
            held, chunk, encoding = [], chunk[cut:], "utf-8"
        held.append(chunk)
    yield plain(b"".join(held), encoding)
