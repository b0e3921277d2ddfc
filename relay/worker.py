"""The bot runtime: take a baton, claim the turn, keep it alive, record one outcome."""

import logging
import time
import traceback
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread

from relay import events as ev
from relay.bot import BLIND, Bot, Turn
from relay.errors import DISK_FULL, Corrupt, Unavailable, is_disk_full
from relay.fold import Rejected
from relay.journal import Journal
from relay.records import Block
from relay.scratch import scratch
from relay.settings import Settings
from relay.state import State
from relay.store.base import Baton
from relay.text import one_line

MAX_ERRORS = 3
MAX_DEATHS = 20  # a turn that kills its worker every time must end too
BEAT_SECONDS = 0.5

log = logging.getLogger("relay")


class Worker:
    def __init__(self, journal: Journal, bots: Mapping[str, Bot], settings: Settings, run: str | None = None) -> None:
        """Serves every run in the store, or only `run`. Several threads may call `serve`."""
        self.journal, self.store, self.bots, self.settings, self.run = journal, journal.store, bots, settings, run
        self.name = uuid.uuid4().hex[:8]
        self.stop = Event()
        self.settled: dict[str, int] = {}
        """Runs that had nothing for us, and their length then."""
        self.next_sweep = 0.0

    def serve(self) -> None:
        """Work until `stop` is set. Raises `Unavailable` when this machine cannot go on for now."""
        while not self.stop.is_set():
            if baton := self.store.take(self.bots.keys(), timeout=0.1):
                try:
                    self.handle(baton)
                except Corrupt as error:
                    if self.run:
                        raise
                    log.error("%s", error)
                baton.done()
            elif time.monotonic() >= self.next_sweep:
                self.next_sweep = time.monotonic() + self.settings.lease_seconds
                self.sweep()

    def sweep(self) -> None:
        """Offer again the handoffs whose batons may have been lost in a crash."""
        for run, length in ({self.run: -1} if self.run else self.store.runs()).items():
            if self.settled.get(run) == length:
                continue
            try:
                state = self.journal.state(run)
            except Corrupt as error:
                if self.run:
                    raise
                log.error("%s", error)
                self.settled[run] = length
                continue
            ours = {key: turn for key, turn in state.ready.items() if turn.handoff.to in self.bots}
            if not ours:
                self.settled[run] = state.seq
            elif not self.store.is_held(f"import-{run}", patient=False):
                for key, turn in ours.items():
                    if not (turn.claim and self.store.is_held(turn.claim, patient=False)):
                        self.store.offer(turn.handoff.to, run, key)

    def handle(self, baton: Baton) -> None:
        run, claim = baton.run, uuid.uuid4().hex
        turn = self.journal.state(run).ready.get(baton.handoff)
        if turn is None or turn.handoff.to not in self.bots or (turn.claim and self.store.is_held(turn.claim)):
            return
        role = turn.handoff.to
        # Rejected means that another worker has the turn or that the run was cancelled.
        with self.store.hold(claim), suppress(Rejected):
            claimed = ev.TurnClaimed(worker=self.name, replaces=turn.claim)
            state = self.journal.append(run, role, claimed, baton.handoff, claim)
            log.info("run %s: %s takes %r", run, role, turn.handoff.step)
            with self.heartbeat(baton, claim) as unwanted:
                try:
                    outcome = self.play(baton, state, claim, unwanted)
                    if not isinstance(outcome, ev.Outcome):
                        raise TypeError("a bot must return an outcome")
                    self.record(baton, role, claim, outcome)
                except Exception as error:
                    self.release(baton, role, claim, error, unwanted.is_set())

    def play(self, baton: Baton, state: State, claim: str, unwanted: Event) -> ev.Outcome:
        turn = state.open[baton.handoff]
        handoff = turn.handoff
        if len(turn.errors) >= MAX_ERRORS:
            return give_up(state, handoff, f"failed {MAX_ERRORS} times ({turn.errors[-1]})")
        if turn.deaths >= MAX_DEATHS:
            return give_up(state, handoff, f"was killed {MAX_DEATHS} times")
        with scratch(self.settings.cache) as folder:
            seen = state.blind() if handoff.to in BLIND else state

            def say(line: str) -> None:
                self.store.say(state.run, one_line(line))

            def events() -> list[ev.Event]:
                return (
                    [] if handoff.to in BLIND else [link.event for link in self.journal.links(state.run)[: state.seq]]
                )

            record = partial(self.record, baton, handoff.to, claim)
            return self.bots[handoff.to](
                Turn(seen, handoff, self.store.blobs, self.settings, folder, unwanted, say, record, events)
            )

    def record(self, baton: Baton, role: str, claim: str, data: ev.Payload) -> None:
        while True:
            try:
                self.journal.append(baton.run, role, data, claim)
                return
            except Unavailable:
                # A day's execution is worth waiting for the server; on one machine, the user is told at once.
                if self.run or self.stop.wait(1):
                    raise

    def release(self, baton: Baton, role: str, claim: str, error: Exception, unwanted: bool) -> None:
        """Hand the turn back. Only the bot's own faults count against it."""
        if is_disk_full(error):
            error = Unavailable(DISK_FULL)
        if isinstance(error, Unavailable) or unwanted:
            with suppress(Unavailable):
                reason = "The worker was stopped." if unwanted else one_line(str(error))
                self.journal.append(baton.run, role, ev.TurnReleased(reason=reason), claim)
            if not unwanted:
                raise error
        else:
            reason = one_line(f"{type(error).__name__}: {error}")
            trace = "".join(traceback.format_exception(error))[-8000:].encode(errors="replace").decode()
            self.journal.append(baton.run, role, ev.TurnReleased(reason=reason, traceback=trace), claim)
        self.store.offer(role, baton.run, baton.handoff)

    @contextmanager
    def heartbeat(self, baton: Baton, claim: str) -> Iterator[Event]:
        """Keep the baton through long work, and signal when the turn has been lost or the worker must stop."""
        unwanted, over = Event(), Event()

        def beat() -> None:
            while not over.wait(BEAT_SECONDS):
                if self.stop.is_set():
                    unwanted.set()
                baton.keep()
                with suppress(Unavailable, Corrupt):
                    turn = self.journal.state(baton.run).open.get(baton.handoff)
                    if turn is None or turn.claim != claim:
                        unwanted.set()

        Thread(target=beat, daemon=True).start()
        try:
            yield unwanted
        finally:
            over.set()


def give_up(state: State, handoff: ev.Handoff, how: str) -> ev.TurnAbandoned:
    """Block what depended on the turn and go on, so that the run still ends with an artifact."""
    reason = f"The {handoff.to} {how}."
    after = {
        ("reviewer", "runs"): ("auditor", "audit"),
        ("auditor", "audit"): ("distiller", "distil"),
        ("distiller", "distil"): ("packager", "package"),
        ("packager", "package"): ("packager", "seal"),
        ("reviewer", "package"): ("packager", "seal"),
        ("packager", "seal"): None,
        ("packager", "sign"): None,
    }
    blocked: tuple[str, ...] = ()
    if handoff.to in state.request.options.also:
        successor = None
    elif (handoff.to, handoff.step) in after:
        successor = None if state.request.original else after[handoff.to, handoff.step]
    else:
        experiment = state.experiments.get(handoff.experiment or "")
        blocked = experiment.tasks if experiment else tuple(state.tasks)
        if not any(turn.handoff.waits for turn in state.open.values()):
            successor = ("distiller", "distil")
        else:
            # Scored repetitions are apart from each other; any earlier step has the other experiments behind it.
            successor = ("runner", "smoke") if experiment and handoff.step != "score" else None
    advice = "`relay log RUN --json` has the traceback. Mend or report the bot's fault, then start a new run."
    return ev.TurnAbandoned(
        summary=reason,
        blocks=tuple(Block(task=task, reason=reason, next_step=advice) for task in blocked),
        handoffs=(ev.Handoff(to=successor[0], step=successor[1], note=reason),) if successor else (),
    )
