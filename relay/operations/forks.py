"""`relay fork`: a new run that continues from an earlier event of another, and reuses all that was done by then."""

from contextlib import suppress

from relay import events as ev
from relay.chain import link, verify
from relay.errors import BadInput, Corrupt
from relay.fold import fold
from relay.journal import Journal
from relay.records import Options
from relay.runtime.import_guard import arriving
from relay.state import State


def fork(journal: Journal, parent: State, run: str, options: Options) -> None:
    """Copies the parent's events into a new hash chain under the id `run`, so that the fork's log stands alone."""
    if parent.status not in ("running", "waiting") or parent.seal:
        raise BadInput(f"At event {parent.seq}, run {parent.run} had nothing left to do. Give --at an earlier event.")
    old, links = parent.request.options, journal.links(parent.run)[: parent.seq]
    if options.as_of != old.as_of and parent.environment:
        raise BadInput(
            f"By event {parent.seq} the environment was built. To change --as-of, give --at an event "
            f"before the builder's turn; `relay log {parent.run}` lists them."
        )
    if options.repeats != old.repeats and (
        any(parent.scored().values()) or any(each.handoff.step == "score" for each in parent.open.values())
    ):
        raise BadInput(
            f"By event {parent.seq} the number of scored executions was fixed. To change --repeats, give --at an "
            f"event before the scored executions; `relay log {parent.run}` lists them."
        )
    # A family shares its first event's id, which is how its attempts are counted.
    attempts = sum(first_id(journal, other) == links[0].event.id for other in journal.store.runs())
    state = State(run)
    with arriving(journal.store.blobs, run):
        for each in links:
            copy = link(each.event.model_copy(update={"subject": run, "prev": state.head}))
            journal.store.append(run, copy.event.seq, copy.raw)
            state = fold(state, copy)
        state = journal.append(
            run, ev.USER, ev.RunForked(parent=parent.run, head=parent.head, attempts=attempts, options=options)
        )
    for key in state.ready:
        journal.offer(state, key)


def first_id(journal: Journal, run: str) -> str | None:
    with suppress(Corrupt):  # one damaged run must not keep the others from being forked
        return next(verify(run, journal.store.read(run, 0, limit=1))).event.id
    return None
