"""What becomes of a run when a bot fails too often."""

from relay import events as ev
from relay.records import Block
from relay.state import State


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
        successor = None if state.only_measures else after[handoff.to, handoff.step]
    else:
        experiment = state.experiments.get(handoff.experiment or "")
        blocked = experiment.tasks if experiment else tuple(state.tasks)
        if not any(turn.handoff.waits for turn in state.open.values()):
            successor = None if state.only_measures else ("distiller", "distil")
        else:
            # Scored repetitions are apart from each other; any earlier step has the other experiments behind it.
            successor = ("runner", "smoke") if experiment and handoff.step != "score" else None
    advice = "`relay log RUN --json` has the traceback. Mend or report the bot's fault, then start a new run."
    return ev.TurnAbandoned(
        summary=reason,
        blocks=tuple(Block(task=task, reason=reason, next_step=advice) for task in blocked),
        handoffs=(ev.Handoff(to=successor[0], step=successor[1], note=reason),) if successor else (),
    )
