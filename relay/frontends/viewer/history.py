"""A run's state, with the number of the event for each execution, probe, failure and blocked task, for links."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from relay.chain import Link, sha256, verify
from relay.errors import Corrupt
from relay.fold import fold
from relay.report.event_summaries import is_failure
from relay.state import State
from relay.store.base import Store

BATCH = 5000


class Moment(NamedTuple):
    seq: int
    repairs: int
    """How many had been made by then."""


class History(NamedTuple):
    state: State
    moved: datetime | None = None
    """The time of the last event."""
    failures: tuple[int, ...] = ()
    executions: tuple[Moment, ...] = ()
    probes: tuple[Moment, ...] = ()
    blocked: dict[str, int] = {}
    """For a task, the event that last blocked it."""

    def after(self, link: Link) -> "History":
        old, new, seq = self.state, fold(self.state, link), link.event.seq
        now, blocked = (Moment(seq, len(new.repairs)),), self.blocked
        if new.blocks is not old.blocks:
            blocked = blocked | {task: seq for task, block in new.blocks.items() if old.blocks.get(task) != block}
        return History(
            new,
            link.event.time,
            self.failures + (seq,) * is_failure(link.event),
            self.executions + now * (len(new.executions) - len(old.executions)),
            self.probes + now * (len(new.probes) - len(old.probes)),
            blocked,
        )


def stored(store: Store, run: str, after: int, until: int | None) -> Iterator[bytes]:
    """The raw events. A store refuses a whole batch for one bad event, so batches shrink to reach those before it."""
    size = BATCH
    while until is None or after < until:
        try:
            batch = store.read(run, after, size if until is None else min(size, until - after))
        except Corrupt:
            if not (size := size // 2):
                raise
            continue
        if not batch:
            return
        yield from batch
        after += len(batch)


def caught_up(store: Store, history: History, until: int | None = None) -> tuple[History, str | None]:
    """The history with the newer events, and what is wrong with their chain, if anything.

    Only the next event vouches for one, so the last before a break is left out.
    """
    vouched, state = history, history.state
    try:
        for link in verify(state.run, stored(store, state.run, state.seq, until), state.seq, state.head):
            vouched, history = history, history.after(link)
    except Corrupt as error:
        return vouched, str(error)
    return history, None


def is_intact(store: Store, run: str, events: int, head: str) -> bool:
    """Whether the run's first events still chain up to this head. Nothing is parsed, so it is quick."""
    found = ""
    try:
        for raw in stored(store, run, 0, events):
            if f'"prev":"{found}"'.encode() not in raw[:600]:
                return False
            found = sha256(raw)
    except Corrupt:
        return False
    return found == head
