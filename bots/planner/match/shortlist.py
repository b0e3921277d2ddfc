"""A shortcut for large outputs: finds by the index the few numbers that may be a task's, so as not to test all."""

from bots.planner.catalogue.reading import Reading
from bots.planner.catalogue.series import grouped
from bots.planner.match.narrowing import at_step
from bots.planner.match.quantity import fitting
from bots.planner.match.search import Search
from bots.planner.terms import COUNTERS


def shortlist(search: Search) -> list[Reading]:
    """What `fitting` gives, less some numbers that cannot be the task's. Empty if no such can be told."""
    index, wanted = search.catalogue.index, search.wanted

    def fitting_at(places: list[int]) -> list[Reading]:
        return fitting(search, [index.readings[at] for at in sorted(places)])

    agreeing = index.agreeing({name: number for name, number in wanted.settings.items() if name not in COUNTERS})
    words = (*search.asked, *search.hinted)
    spelling = index.spelling(words, wanted.words + search.hinted) if words else None
    if spelling is None or (agreeing is not None and len(agreeing) <= len(spelling)):
        return fitting_at(agreeing) if agreeing else []  # the others have a conflict
    # A number with every word of the task puts out all that lack one, unless it is a series: a summary may lack some.
    found = fitting_at(spelling)
    with_all = [
        part
        for series in grouped(found)
        for part in at_step(search, series)
        if (wanted.split or part.last.split in (None, "test")) and search.mentions(part.last) == set(words)
    ]
    return found if with_all and all(each.kind == "single" for each in with_all) else []
