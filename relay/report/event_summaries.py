"""One sentence for each event, as the terminal and the viewer show it."""

import re

from relay import events as ev
from relay.report import dollars
from relay.text import count


def gist(event: ev.Event) -> str:
    data = event.data
    match event.type:
        case ev.RunStarted.type:
            return "Started the run."
        case ev.RunCancelled.type:
            return "Cancelled the run."
        case ev.RunChanged.type:
            return "From {author}: {reason}".format_map(data["change"])
        case ev.RunForked.type:
            return f"Forked from run {data.get('parent')}."
        case ev.ModelCalled.type:
            cost = dollars(data["call"].get("cost_usd"))
            return "Asked {model} ({purpose}): {stop}, {cost}. {detail}".format(cost=cost, **data["call"])
        case ev.ChatPosted.type:
            return "Posted in the chat."
        case ev.Probed.type:
            run = data["execution"]
            return f"Probed {run['experiment']}, to see how its values respond: {probe_change(run['probe'])}."
        case ev.TurnClaimed.type:
            return f"{'Took over' if data.get('replaces') else 'Started'} turn {event.cause}."
        case ev.TurnReleased.type:
            return f"Stopped before the turn was done. {data.get('reason')}"
    return str(data.get("summary") or event.type)


def probe_change(name: str | None) -> str:
    """What a probe changed, in plain words. Its name in the event log cannot be reworded, and ends in a hash."""
    change = re.sub(r" \[[0-9a-f]{8}\]$", "", name or "")
    if data := re.fullmatch(r"(\d+) input files (much )?disturbed", change):
        return f"the data in {count(int(data[1]), 'input file')} changed {'more heavily' if data[2] else 'at random'}"
    return re.sub(r" times (?=[\d.]+$)", " multiplied by ", change)


def handed_on(event: ev.Event) -> list[tuple[str, str]]:
    """Each role that the event gives a turn to at once, with the note for it."""
    handoffs = (each for each in event.data.get("handoffs") or () if isinstance(each, dict) and not each.get("waits"))
    return [(str(each.get("to")), str(each.get("note"))) for each in handoffs]


def is_failure(event: ev.Event) -> bool:
    data = event.data
    given_up = event.type in (ev.TurnAbandoned.type, ev.TurnReleased.type)
    crashed = "failure" in (data.get("execution") or {}) and bool(data["execution"]["failure"])
    objects = any(not each.get("passed") for each in data.get("findings") or ())
    return given_up or crashed or objects or bool(data.get("blocks") or data.get("outage"))
