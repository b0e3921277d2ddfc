"""The geometry of the two drawings: the plot of a task's values, and the timeline of the bots' turns."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from relay import events as ev
from relay.records import roles
from relay.report import TaskReport
from relay.report.event_summaries import gist, handed_on, is_failure

ROLES = ("user", *roles.ROLES)


class Plot(NamedTuple):
    """Horizontal positions, in percent of the width."""

    band: tuple[float, float]
    published: float | None
    dots: list[tuple[float, int]]
    """Each value, with how many earlier dots lie under it."""
    ticks: list[tuple[float, str]]


def plot(task: TaskReport) -> Plot | None:
    if not task.interval:
        return None
    marks = [*task.values, *task.interval, *([] if task.published is None else [task.published])]
    margin = (max(marks) - min(marks)) * 0.15 or max(1, abs(marks[0]) / 100)
    low, high = min(marks) - margin, max(marks) + margin
    if not 1e-300 < high - low < 1e300:  # no axis can be worked out
        return None

    def across(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2)

    unit = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * each for each in (1, 2, 5, 10) if (high - low) / (unit * each) <= 5)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    places = [across(value) for value in task.values[:100]]
    return Plot(
        (across(task.interval[0]), across(task.interval[1])),
        None if task.published is None else across(task.published),
        [(place, sum(abs(place - other) < 2 for other in places[:index])) for index, place in enumerate(places)],
        [(across(tick), f"{tick:.6g}") for tick in ticks if 4 < across(tick) < 96],
    )


class Span(NamedTuple):
    """A turn, or something that a person did."""

    role: str
    seq: int
    """Its last event."""
    began: datetime
    seconds: float
    text: str
    notes: list[tuple[str, str]]
    """Each role that it handed over to, with what it asked of it."""
    failed: bool
    open: bool
    stopped: bool
    cause: int
    """The event whose handoff started it."""


def spans(events: Sequence[ev.Event], at_work: Mapping[str, bool]) -> list[Span]:
    """The turns in these events, without one that ends later. `at_work` says of each open claim if its bot is alive."""
    claims = {event.id: event for event in events if event.type == ev.TurnClaimed.type}
    within = (ev.TurnClaimed.type, ev.ModelCalled.type, ev.Probed.type, ev.ChatPosted.type)
    ends = [event for event in events if event.type not in within]
    over, replaced = {event.cause for event in ends}, {claim.data.get("replaces") for claim in claims.values()}
    cut = max((event.seq for event in ends if event.type in (ev.RunCancelled.type, ev.RunForked.type)), default=0)
    unended = {name: False for name, claim in claims.items() if name in replaced or claim.seq < cut} | dict(at_work)
    found = []
    for event in [*ends, *(claim for name, claim in claims.items() if name in unended and name not in over)]:
        claim = claims.get(event.cause or "", event)
        notes = dict(reversed(handed_on(event)))
        key, alive = (claim.cause or "").partition(".")[0], unended.get(event.id)
        found.append(
            Span(
                event.source,
                event.seq,
                claim.time,
                (event.time - claim.time).total_seconds(),
                gist(event) if alive is None else "At work." if alive else "Stopped in mid-turn.",
                list(notes.items()),
                is_failure(event),
                alive is True,
                alive is False,
                int(key) if key.isdecimal() else 0,
            )
        )
    return sorted(found, key=lambda span: span.seq)


class Lanes(NamedTuple):
    roles: list[str]
    bars: list[tuple[Span, float, float, int]]
    """Each with its start and end in percent, and its lane."""
    links: list[tuple[float, int, float, int]]


def lanes(turns: Sequence[Span]) -> Lanes:
    """Lay the turns out, a lane for each role. Time is squeezed, so that a millisecond shows beside an hour."""
    roles = [*ROLES, *sorted({each.role for each in turns} - set(ROLES))]
    times = {each.seq: (each.began.timestamp(), each.began.timestamp() + max(each.seconds, 1e-5)) for each in turns}
    moments = sorted({moment for pair in times.values() for moment in pair})
    place, at = {}, 0.0
    for before, moment in zip([*moments[:1], *moments], moments, strict=False):
        at += 1 + 2 * math.log1p(moment - before)
        place[moment] = at
    scale = 100 / (at + 1)
    bars = {
        each.seq: (each, place[times[each.seq][0]] * scale, place[times[each.seq][1]] * scale, roles.index(each.role))
        for each in turns
    }
    links = [(*bars[each.cause][2:], start, lane) for each, start, _, lane in bars.values() if each.cause in bars]
    return Lanes(roles, list(bars.values()), links)
