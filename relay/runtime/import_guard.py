"""Keeps workers off a run while it is being imported or forked. A turn taken on half a log would split it for good.

The start and the end of each copy are marked by blobs whose names anyone can work out. A crash leaves the first without
the second, until the same import is made again.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile

from relay.blobs import Blobs
from relay.chain import sha256
from relay.errors import Corrupt


def mark(run: str, number: int) -> bytes:
    return f"Run {run} {'has arrived' if number % 2 else 'is arriving'} ({number // 2}).".encode()


def marks(blobs: Blobs, run: str) -> list[str]:
    def exists(digest: str) -> bool:
        with suppress(Corrupt):
            return bool(blobs.path(digest))
        return False

    return list(takewhile(exists, (sha256(mark(run, number)) for number in count())))


def arrivals(blobs: Blobs, run: str) -> int:
    """How many times an import or a fork has begun to copy the run in."""
    return (len(marks(blobs, run)) + 1) // 2


def is_arriving(blobs: Blobs, run: str) -> bool:
    return len(marks(blobs, run)) % 2 == 1


@contextmanager
def arriving(blobs: Blobs, run: str) -> Iterator[None]:
    start = len(marks(blobs, run)) // 2 * 2
    blobs.put(mark(run, start))
    yield
    blobs.put(mark(run, start + 1))
