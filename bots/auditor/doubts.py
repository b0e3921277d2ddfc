"""Turns the other bots' doubts into leads, which can be approved or refuted like those about a patch."""

from collections.abc import Iterator
from typing import Any

from bots.auditor.subject import Subject
from relay.records import Lead

CLASSES: dict[str, Any] = {"reading": "chosen", "objection": "operand", "concern": "operand"}


def doubts(subject: Subject) -> Iterator[Lead]:
    state = subject.prober.turn.state
    for doubt in state.all_doubts:
        # A crash is no violation, so no refuter can clear it.
        if subject.task.id in doubt.tasks and doubt.kind != "crash":
            approver = state.approved.get(doubt.id)
            yield Lead(
                violation=CLASSES.get(doubt.kind, "instrument"),
                place=doubt.place,
                detail=doubt.detail,
                effect=f"{approver} approved it." if approver else "",
                disposition="refuted" if approver else "uncertain",
                patch=doubt.id,
            )
