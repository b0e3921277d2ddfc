"""Reads the beginning or the end of a log that is too long to hold in memory."""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator

from relay.artifact.shipped.streaming import Output

SHORT = 100_000
"""A log of up to so many characters is catalogued line by line, and a longer one without its repeats."""
LAST_PIECES = 10


def beginning(pieces: Iterable[str], size: int) -> str:
    text = ""
    for piece in pieces:
        if len(text := text + piece[:size]) >= size:
            break
    return text[:size]


def numbered(output: Output) -> Iterator[tuple[int, str]]:
    """Each piece of the new part, with the number of its first line."""
    first = output.first_line()
    for piece in output.pieces(new=True):
        yield first, piece
        first += piece.count("\n")


def start_of_last(output: Output, decimals: int) -> int:
    """The line from which on a log has so many decimal numbers, within its last megabytes."""
    start = 1
    for first, piece in reversed(deque(numbered(output), LAST_PIECES)):
        for start, line in reversed(list(enumerate(piece.split("\n"), first))):
            if (decimals := decimals - len(re.findall(r"\d\.\d", line))) <= 0:
                return start
    return start


def end_of(output: Output, entire: Container[int], most: int) -> list[tuple[int, str]]:
    """Its short end, and of the `entire` lines as many as fit in `most` characters."""
    lines: deque[tuple[int, str]] = deque()
    size, asked = 0, deque[tuple[int, str]]()
    for first, piece in numbered(output):
        for line in enumerate(piece.split("\n"), first):
            lines.append(line)
            size += len(line[1]) + 1
            while size > SHORT and len(lines) > 1:
                size -= len((old := lines.popleft())[1]) + 1
                if old[0] in entire:
                    asked.append(old)
                    most -= len(old[1]) + 1
                    while most < 0:
                        most += len(asked.popleft()[1]) + 1
    return [*asked, *lines]
