"""The worker, which runs bots: it hears of a turn, claims it, keeps the claim alive, and records one outcome."""

import logging
import socket
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Event, Lock, Thread

from relay import events as ev
from relay.blobs import Spoiled
from relay.bot import Bot, Turn
from relay.errors import Corrupt, Unavailable, Unreadable, machine_fault
from relay.fold import Rejected
from relay.journal import Journal, new_event_id
from relay.records import Record
from relay.records.roles import EXPERIMENTING
from relay.runtime import telemetry
from relay.runtime.import_guard import is_arriving
from relay.runtime.machine import hardware
from relay.settings import Settings
from relay.state import GPU_QUEUE, State
from relay.store.base import Baton
from relay.text import one_line
from relay.workflow import MAX_DEATHS, MAX_ERRORS, give_up, is_blind, with_handoffs

BEAT_SECONDS = 0.5
GRACE_SECONDS = 2
"""How long a stopping worker waits for its bots."""
LONG_AGO = timedelta(days=1)

log = logging.getLogger("relay")


class Presence(Record):
    """What a worker says of itself."""

    worker: str
    host: str
    roles: tuple[str, ...]
    gpus: tuple[str, ...] = ()
    machine: dict[str, str] = {}


class Worker:
    def __init__(
        self,
        journal: Journal,
        bots: Mapping[str, Bot],
        settings: Settings,
        run: str | None = None,
        gpus: Sequence[hardware.Gpu] | None = None,
    ) -> None:
        """Serves every run in the store, or only `run`. Several threads may call `serve`."""
        self.journal, self.store, self.bots, self.settings, self.run = journal, journal.store, bots, settings, run
        self.name, self.gpus = uuid.uuid4().hex[:8], hardware.gpus() if gpus is None else gpus
        self.queues = [role + GPU_QUEUE for role in bots if self.gpus and role in EXPERIMENTING] + list(bots)
        self.stop = Event()
        self.run_ended = Event()
        """Set when a turn has ended the one run that is served, or left it waiting."""
        self.settled: dict[str, int] = {}
        """Runs that had nothing for us, and their length then."""
        self.next_sweep = 0.0
        self.held: dict[str, tuple[Baton, Event, float]] = {}
        """By claim: each turn in hand, the signal that it is unwanted, and when it began."""
        self.beating = Lock()

    def announce(self) -> None:
        about = Presence(
            worker=self.name,
            host=socket.gethostname(),
            roles=tuple(self.bots),
            gpus=tuple(map(str, self.gpus)),
            machine=hardware.machine(),
        )
        self.store.announce(self.name, about.model_dump_json().encode())

    @contextmanager
    def threads(self, number: int, work: Callable[[], None]) -> Iterator[list[Future[None]]]:
        """Runs `work`, such as `serve`, in so many threads, and stops them at the end.

        A bot that is deep in a computation does not hear that. Its turn is handed back for it, and it is left behind.
        """

        def run(future: Future[None]) -> None:
            try:
                work()
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

        futures = [Future[None]() for _ in range(number)]
        try:
            for future in futures:
                Thread(target=run, args=[future], daemon=True).start()
            yield futures
        finally:
            self.stop.set()
            wait(futures, GRACE_SECONDS)
            for claim, (baton, _, _) in self.held.copy().items():
                with suppress(Rejected, Unavailable, Corrupt):
                    if turn := self.journal.state(baton.run).open.get(baton.handoff):
                        self.release(baton, turn.handoff.to, claim, InterruptedError(), unwanted=True)

    def serve(self) -> None:
        """Work until `stop` is set. Raises `Unavailable` when this machine cannot go on for now."""
        if self.beating.acquire(blocking=False):
            Thread(target=self.beat, daemon=True).start()
        if self.run:
            self.sweep()
        while not self.stop.is_set():
            if baton := self.store.take(self.queues, timeout=0.1):
                try:
                    self.handle(baton)
                except Corrupt as error:
                    if self.run:
                        raise
                    log.error("%s", error)
                baton.done()
                if self.run and (state := self.journal.folded.get(self.run)) and state.status != "running":
                    self.run_ended.set()
                    self.stop.wait(0.1)  # which comes at once, and a wait for more work would not notice it
            else:
                self.sweep()

    def sweep(self) -> None:
        """Offer again the handoffs whose batons may have been lost in a crash."""
        if (began := time.monotonic()) < self.next_sweep:
            return
        self.next_sweep = began + self.settings.lease_seconds
        for run, length in ({self.run: -1} if self.run else self.store.runs()).items():
            if self.settled.get(run) != length and not self.stop.is_set():
                try:
                    self.revive(run, length)
                except Corrupt as error:
                    if self.run:
                        raise
                    log.error("%s", error)
                    self.settled[run] = length
                # A long history is gone through in parts, with a look for batons between them.
                if run in self.settled and time.monotonic() > began + 1:
                    self.next_sweep = began
                    return
        self.next_sweep = max(self.next_sweep, began + min(50 * (time.monotonic() - began), 60))

    def revive(self, run: str, length: int) -> None:
        if not self.run and (ended_long_ago(last := self.store.last(run)) or damage_met(last)):
            self.settled[run] = length
            return
        state = self.journal.state(run)
        ours = {key: turn for key, turn in state.ready.items() if state.queue(turn.handoff) in self.queues}
        if not ours:
            self.settled[run] = state.seq if self.run else length
        elif is_arriving(self.store.blobs, run):
            if self.run:
                raise Corrupt(f"Only part of run {run} was copied in. Repeat its `relay import` or `relay fork`.")
        else:
            for key, turn in ours.items():
                if not (turn.claim and self.store.is_held(turn.claim, patient=False)):
                    self.journal.offer(state, key)

    def handle(self, baton: Baton) -> None:
        run, claim = baton.run, new_event_id()
        state = self.journal.folded.get(run)
        turn = state and state.if_ready(baton.handoff)
        if not state or not turn or turn.claim:
            turn = (state := self.journal.state(run)).if_ready(baton.handoff)
        if not turn or state.queue(turn.handoff) not in self.queues or (turn.claim and self.store.is_held(turn.claim)):
            return
        role = turn.handoff.to
        # Rejected means that another worker has the turn or that the run was cancelled.
        with self.store.hold(claim), suppress(Rejected), telemetry.turn(state, baton.handoff) as span:
            claimed = ev.TurnClaimed(worker=self.name, replaces=turn.claim)
            state = self.journal.append(run, role, claimed, baton.handoff, claim)
            log.info("run %s: %s takes %r", run, role, turn.handoff.step)
            with self.keeping(baton, claim) as unwanted:
                try:
                    outcome = self.play(baton, state, claim, unwanted)
                    if not isinstance(outcome, ev.Outcome):
                        raise TypeError("a bot must return an outcome")
                    self.record(run, role, claim, with_handoffs(state, turn.handoff, outcome))
                except Exception as error:
                    span.fail(type(error).__name__)
                    self.release(baton, role, claim, error, unwanted.is_set() or self.stop.is_set())

    def play(self, baton: Baton, state: State, claim: str, unwanted: Event) -> ev.Outcome:
        turn = state.open[baton.handoff]
        handoff, blind = turn.handoff, is_blind(turn.handoff)
        if len(turn.errors) >= MAX_ERRORS:
            return give_up(state, handoff, f"failed {MAX_ERRORS} times ({turn.errors[-1]})")
        if turn.deaths >= MAX_DEATHS:
            return give_up(state, handoff, f"was killed {MAX_DEATHS} times")

        def say(line: str) -> None:
            self.store.say(state.run, one_line(line))

        def events() -> list[ev.Event]:
            return [] if blind else [link.event for link in self.journal.links(state.run)[: state.seq]]

        seen, record = state.blind() if blind else state, partial(self.record, state.run, handoff.to, claim)
        with ExitStack() as held:
            return self.bots[handoff.to](
                Turn(seen, handoff, self.store.blobs, self.settings, held, unwanted, say, record, events)
            )

    def record(self, run: str, role: str, claim: str, data: ev.Payload) -> None:
        self.journal.append(run, role, data, claim)

    def release(self, baton: Baton, role: str, claim: str, error: Exception, unwanted: bool) -> None:
        """Hand the turn back. Only the bot's own faults count against it."""
        error = machine_fault(error) or error
        is_damage = isinstance(error, Corrupt) and not isinstance(error, Unreadable) and not unwanted
        stalls = is_damage and not (isinstance(error, Spoiled) and self.store.blobs.mend(error.ref))
        reason, trace = one_line(str(error)), None
        if unwanted:
            reason = "The worker was stopped."
        elif stalls:
            reason += f" Then `relay resume {baton.run}` carries on."
        elif is_damage:
            reason = "This machine's copy of some stored content was damaged, and has been fetched again."
        elif not isinstance(error, Unavailable):
            reason = one_line(f"{type(error).__name__}: {error}")
            trace = "".join(traceback.format_exception(error))[-8000:].encode(errors="replace").decode()
        with suppress(Unavailable):
            released = ev.TurnReleased(reason=reason, traceback=trace, damaged=stalls)
            state = self.journal.append(baton.run, role, released, claim)
            if not stalls:
                self.journal.offer(state, baton.handoff)
        if stalls:
            raise Corrupt(reason)
        if isinstance(error, Unavailable) and not unwanted:
            raise error

    @contextmanager
    def keeping(self, baton: Baton, claim: str) -> Iterator[Event]:
        self.held[claim] = baton, (unwanted := Event()), time.monotonic()
        if self.stop.is_set():  # the beat may be over
            unwanted.set()
        try:
            yield unwanted
        finally:
            del self.held[claim]

    def beat(self) -> None:
        """Keep the batons through long work, and signal when a turn has been lost or the worker must stop."""
        looked: dict[str, float] = {}
        while not self.stop.wait(min(BEAT_SECONDS, self.settings.lease_seconds / 3)):
            now, looked = time.monotonic(), {claim: at for claim, at in looked.items() if claim in self.held}
            for claim, (baton, unwanted, since) in self.held.copy().items():
                # Less often as a turn goes on, or thousands of day-long ones would keep the server busy.
                if now - looked.get(claim, since) >= min((now - since) / 20, self.settings.lease_seconds / 3):
                    looked[claim] = now
                    baton.keep()
                    with suppress(Unavailable, Corrupt):
                        if now - since > BEAT_SECONDS and claim not in self.journal.state(baton.run).claims:
                            unwanted.set()
        for _, unwanted, _ in self.held.copy().values():
            unwanted.set()


def damage_met(last: bytes) -> str | None:
    """What a run's last event says is to be restored before the run can go on."""
    with suppress(ValueError, TypeError):
        event = ev.Event.model_validate_json(last)
        if event.type == ev.TurnReleased.type and event.data.get("damaged"):
            return str(event.data.get("reason"))
    return None


def ended_long_ago(last: bytes) -> bool:
    """Whether the run ended over a day ago, so a new worker can skip it. A recent one may have a change waiting."""
    with suppress(ValueError, TypeError):
        event = ev.Event.model_validate_json(last)
        return event.type in (ev.Signed.type, ev.RunCancelled.type) and datetime.now(UTC) - event.time > LONG_AGO
    return False
