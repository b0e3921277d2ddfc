"""Reads and appends events, checking the hash chain on every read, and before every write that the event is allowed."""

from collections import OrderedDict
from datetime import UTC, datetime
from functools import reduce
from itertools import count, takewhile
from random import Random
from threading import Lock
from typing import Any

from relay.chain import Link, link, verify
from relay.errors import BadInput
from relay.events import USER, Event, Payload
from relay.fold import Rejected, fold, step
from relay.runtime import telemetry
from relay.state import State
from relay.store.base import Conflict, Store

REMEMBERED = 256
IDS = Random()


def new_event_id() -> str:
    """A unique id, which need not be secret. Asking the system for each would let another thread in."""
    return f"{IDS.getrandbits(128):032x}"


class Journal:
    def __init__(self, store: Store) -> None:
        self.store = store
        # Only a cache: it spares reading and folding more than a run's newest events.
        self.folded: OrderedDict[str, State] = OrderedDict()
        self.lock = Lock()

    def find(self, prefix: str) -> str:
        found = sorted(run for run in self.store.runs() if run.startswith(prefix.lower()))
        if not found or not prefix:
            raise BadInput(f"No run starts with {prefix!r}. `relay runs` lists them.")
        if len(found) > 1:
            raise BadInput(f"{prefix!r} could be run {' or '.join(found[:5])}. Give more of the id.")
        return found[0]

    def links(self, run: str, seq: int = 0, head: str = "") -> list[Link]:
        return list(verify(run, self.store.read(run, seq), seq, head))

    def state(self, run: str) -> State:
        known = self.folded.get(run) or State(run)
        return self.remember(reduce(fold, verify(run, self.store.read(run, known.seq), known.seq, known.head), known))

    def state_at(self, run: str, at: int | None) -> State:
        links = self.links(run)
        if at is not None and not 1 <= at <= len(links):
            raise BadInput(f"Run {run} has events 1 to {len(links)}; give --at one of those.")
        return reduce(fold, links[:at], State(run))

    def remember(self, state: State) -> State:
        with self.lock:
            if state.seq >= self.folded.get(state.run, state).seq:
                self.folded[state.run] = state
            self.folded.move_to_end(state.run)
            if len(self.folded) > REMEMBERED:
                self.folded.popitem(last=False)
        return state

    def append(self, run: str, role: str, data: Payload, cause: str | None = None, id: str | None = None) -> State:
        """Append an event, and offer the bots the turns that it makes ready. Raises `Rejected`."""
        id, fields = id or new_event_id(), escaped(data.model_dump(mode="json"))
        # The state that was last seen is tried first. If it is stale, the store refuses.
        before, fresh = self.folded.get(run) or self.state(run), False
        while True:
            event = Event(
                id=id,
                source=role,
                type=data.type,
                subject=run,
                time=datetime.now(UTC),
                seq=before.seq + 1,
                prev=before.head,
                cause=cause,
                traceparent=telemetry.traceparent(run),
                data=fields,
            )
            try:
                after = step(before, new := link(event))
                self.store.append(run, event.seq, new.raw)
                break
            except Rejected:
                if fresh:
                    raise
            except Conflict:
                pass
            before, fresh = self.state(run), True
        self.remember(after)
        for key in newly_ready(before, after):
            self.offer(after, key, again=False)
        if after.status != "running" and before.status == "running":
            telemetry.end_run(after)
        return after

    def offer(self, state: State, key: str, again: bool = True) -> None:
        if (handoff := state.open[key].handoff).to != USER:
            with telemetry.sending(state, key, again):
                self.store.offer(state.queue(handoff), state.run, key)


def escaped(value: Any) -> Any:
    """The log is UTF-8, and a message may quote a file's name that is not."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: escaped(each) for key, each in value.items()}
    return list(map(escaped, value)) if isinstance(value, list) else value


def newly_ready(before: State, after: State) -> list[str]:
    if all(turn.handoff.waits for turn in after.open.values()):
        return [key for key in after.open if not before.if_ready(key)]
    new = takewhile(after.open.__contains__, (f"{after.seq}.{index}" for index in count()))
    return [key for key in new if not after.open[key].handoff.waits]
