"""The second step of matching: narrows the numbers by the task's words, and by what a task usually leaves unsaid."""

from collections.abc import Callable

from bots.planner.catalogue.series import Series, grouped
from bots.planner.match.search import Search
from bots.planner.terms import COUNTERS, LOOSE, OWN, is_number, mentioned, names_in, terms

UNSAID = "The task does not say which {} it means, so {} is taken."


def narrowed(search: Search, found: list[Series]) -> list[Series]:
    wanted = search.wanted

    def prefer(test: Callable[[Series], object], assumed: str = "") -> None:
        kept = [each for each in found if test(each)]
        if kept and len(kept) < len(found):
            found[:] = kept
            search.assumed += [assumed] * bool(assumed)

    found[:] = [part for each in found for part in at_step(search, each)]
    if not wanted.split:
        prefer(lambda each: each.last.split in (None, "test"), UNSAID.format("split", "the test split"))
    every = list(found)
    by_words(search, found, own=False)
    by_words(search, found, own=True)
    if any(each.kind != "single" for each in found):
        # A summary may leave out words that the lines above it have.
        found += [
            each
            for each in every
            if each not in found
            and each.kind == "single"
            and not search.unexplained(each)
            and any(is_after(each, other) for other in found)
            and summarises(each, found)
        ]
    statistic = wanted.statistic or "mean"
    prefer(lambda each: not {"median", "min", "max", "sum"} & set(each.last.label) - {statistic} or statistic == "best")
    if wanted.at_best_validation:
        prefer(lambda each: "best" in terms(each.last.source) and each.kind == "single")
    prefer(
        lambda each: statistic in each.last.label and (wanted.statistic or each.kind != "epochs"),
        UNSAID.format("statistic", "the mean") * (not wanted.statistic),
    )
    series = [each for each in found if each.kind != "single" or each.last.implied]
    prefer(
        lambda each: (
            each not in series and all(is_after(each, other) and same_split(search, each, other) for other in series)
        ),
        "The value is taken from the program's final summary, not from the lines before it.",
    )
    prefer(lambda each: each.last.split == (wanted.split or "test"))
    prefer(lambda each: each.kind == "folds")
    if not set(wanted.names) - LOOSE - search.run.candidate.mentioned:
        prefer(lambda each: is_own(search, each), UNSAID.format("method", "the paper's own"))
    if search.asked or not wanted.is_metric:
        prefer(lambda each: not search.unexplained(each) and (search.mentions(each.last, True) or not wanted.is_metric))
        prefer(lambda each: not search.unexplained(each, near=True) and search.mentions(each.last, True))
    return without_copies(search, found)


def at_step(search: Search, series: Series) -> list[Series]:
    """The task may name one epoch or fold."""
    for name, number in search.wanted.settings.items():
        if name in COUNTERS and (found := [each for each in series.readings if each.settings.get(name) == number]):
            return grouped(found)
    return [series]


def by_words(search: Search, found: list[Series], own: bool) -> None:
    """Drops each that lacks a word of the task which another has. An abbreviation counts where none spells it."""
    spelt = [search.mentions(each.last, own=own) for each in found]
    anywhere = frozenset[str]().union(*spelt)
    words = [
        exact | (search.mentions(each.last, True, own) - anywhere) for each, exact in zip(found, spelt, strict=True)
    ]
    distinct = set(words)
    found[:] = [each for each, has in zip(found, words, strict=True) if not any(has < other for other in distinct)]


def summarises(summary: Series, found: list[Series]) -> bool:
    return len(found) == 1 and found[0].kind != "single" and summary.last.heading[0] <= found[0].last.line


def same_split(search: Search, summary: Series, series: Series) -> bool:
    """A summary with no split, after epochs that name theirs, must repeat one of them."""
    if summary.last.split or not series.last.split or series.kind != "epochs":
        return True
    repeats = any(search.agree(summary.last, each) for each in series.readings)
    search.unsure |= not repeats and series.is_sampled
    return repeats


def is_own(search: Search, series: Series) -> bool:
    words = names_in((*series.last.label, *series.last.near))
    title = search.run.offered.title
    name = tuple(dict.fromkeys([*terms(search.run.offered.name), *title[len(terms(search.run.offered.name)) :][:2]]))
    return bool(
        OWN & set(words)
        or {word for word in mentioned(words, names_in(name)) if not is_number(word)} - LOOSE - set(search.wanted.words)
    )


def without_copies(search: Search, found: list[Series]) -> list[Series]:
    """A value that is printed and also saved is one value."""
    kept: list[Series] = []
    for each in sorted(found, key=lambda each: (not each.last.file.endswith(".log"), -len(each.last.text))):
        same = (other for other in kept[:20] if search.agree(each.last, other.last))
        if not any(
            set(search.unexplained(each)) <= set(search.unexplained(other))
            and (
                each.last.file != other.last.file
                or each.last.near == other.last.near
                or not search.unexplained(each, True)
                or not search.unexplained(other, True)
            )
            for other in same
        ):
            kept.append(each)
    return sorted(kept, key=lambda each: (each.last.file, each.last.line))


def is_after(summary: Series, series: Series) -> bool:
    return summary.last.file != series.last.file or summary.last.line > series.last.line
