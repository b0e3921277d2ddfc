"""Finds the number that a task means in one execution's output. It is confirmed only if no other can be meant.

The steps are `quantity` (or its shortcut, `shortlist`), `narrowing` and `confirmation`.
"""

from dataclasses import dataclass, field

from bots.planner.catalogue.series import Series, grouped
from bots.planner.fields import TriedCommand
from bots.planner.match.confirmation import doubt_about, rule_of
from bots.planner.match.narrowing import narrowed
from bots.planner.match.quantity import fitting
from bots.planner.match.search import Search
from bots.planner.match.shortlist import shortlist
from relay.records import Rule


@dataclass
class Match:
    rule: Rule | None = None
    """Set if a reading is confirmed."""
    rivals: list[Series] = field(default_factory=list)
    """The readings without a conflict. Empty if the run ended without the quantity."""
    doubt: str = ""
    shown: frozenset[str] = frozenset()
    """The task's words that the output has."""
    typed: Rule | None = None
    """The task's own pattern or key, if that finds a value."""


def match_in(run: TriedCommand) -> Match:
    search = Search(run)
    readings = [] if run.conflict else shortlist(search) or fitting(search)
    if not readings:
        return Match()
    left = narrowed(search, grouped(readings))
    found = Match(rivals=left, shown=frozenset.intersection(*(search.mentions(each.last, True) for each in left)))
    if len(left) > 1:
        found.doubt = "several numbers could be the value"
    elif doubt := doubt_about(search, left[0]):
        found.doubt = doubt
    else:
        found.rule, found.doubt = rule_of(search, left[0])
    return found
