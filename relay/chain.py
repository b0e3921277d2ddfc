"""The hash chain: each event names the SHA-256 of the stored bytes of the one before."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic import ValidationError

from relay.errors import Corrupt
from relay.events import Event


class Link(NamedTuple):
    event: Event
    raw: bytes
    digest: str


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def link(event: Event) -> Link:
    raw = event.model_dump_json(exclude_none=True).encode()
    return Link(event, raw, sha256(raw))


def verify(run: str, lines: Iterable[bytes], seq: int = 0, head: str = "") -> Iterator[Link]:
    """Parse the stored events that follow event `seq`, whose hash is `head`."""
    for number, raw in enumerate(lines, seq + 1):
        try:
            event = Event.model_validate_json(raw)
        except ValidationError:
            raise damaged(run, f"event {number} cannot be read") from None
        if (event.subject, event.seq) != (run, number):
            raise damaged(run, f"event {number} is missing or out of place")
        if event.prev != head:
            raise damaged(run, f"event {number} does not follow from the one before, so one of them was changed")
        head = sha256(raw)
        yield Link(event, raw, head)


def damaged(run: str, how: str) -> Corrupt:
    return Corrupt(f"The hash chain of run {run} is broken: {how}. Restore it from a backup or an export.")
