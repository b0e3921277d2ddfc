"""A run as one row of a list, and whether anyone is at work on it."""

import json
import time
from contextlib import suppress

from relay.artifact import attestation
from relay.blobs import Blobs
from relay.errors import Corrupt
from relay.frontends.viewer.history import History
from relay.report import report
from relay.settings import Settings
from relay.state import State
from relay.store.base import Store
from relay.store.index_database import Row
from relay.text import CONTROL, one_line


def signer_of(state: State, blobs: Blobs) -> str | None:
    """The signer's fingerprint. None if the run is not signed, and empty if its signature does not hold."""
    if not state.signature:
        return None
    signed = attestation.verified(blobs.get(state.signature.envelope))
    holds = signed and signed[0] == attestation.statement(state, signed[0]["predicate"]["publicKey"])
    return signed[1] if signed and holds else ""


def row_of(history: History, length: int, problem: str | None, blobs: Blobs) -> Row:
    state = history.state
    if state.start is None:
        problem = problem or f"The event log of run {state.run} lacks the event that starts a run."
        return Row(run=state.run, seq=length, words=state.run, problem=problem)
    if not problem and signer_of(state, blobs) == "":
        problem = f"The signature of run {state.run} does not hold. Restore the run from a backup or an export."
    summary, source = report(state), state.request.source
    texts = [state.run, source.name, source.origin, *(table.caption for table in state.tables.values())]
    texts += (f"{task.id} {task.metric} {task.dataset or ''} {task.where or ''}" for task in state.tasks.values())
    return Row(
        run=state.run,
        seq=length,
        events=state.seq,
        head=state.head,
        moved=history.moved.timestamp() if history.moved else 0,
        started=state.began.isoformat() if state.began else "",
        source=one_line(source.name),
        status="damaged" if problem else state.status,
        holder="" if problem else ", ".join(dict.fromkeys(turn.handoff.to for turn in state.ready.values())),
        claims=" ".join(state.claims),
        verdicts=json.dumps([] if problem else [task.verdict for task in summary.tasks if task.verdict]),
        words=" ".join(dict.fromkeys(CONTROL.sub("", " ".join(texts)).lower().split())),
        cost_usd=summary.cost_usd,
        parent=summary.parent or summary.original,
        is_fork=bool(summary.parent),
        problem=problem,
    )


def status_now(row: Row, store: Store, settings: Settings) -> str:
    """The row's status, but `stopped` or `queued` for a running run that no bot is at work on."""
    if row.status != "running" or time.time() - row.moved < settings.lease_seconds:
        return row.status
    if any(store.is_held(claim, patient=False) for claim in row.claims.split()):
        return row.status
    with suppress(Corrupt):
        if store.read(row.run, row.events, 1):  # a turn has ended since the row was made
            return row.status
    return "queued" if settings.nats_url else "stopped"
