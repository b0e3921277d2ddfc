"""Judges the values of an artifact and of all its reproductions together."""

import statistics
from collections.abc import Iterable, Iterator

from relay import verdict
from relay.chain import verify
from relay.errors import Corrupt
from relay.journal import Journal
from relay.report import Pooled, report
from relay.state import State


def family(state: State) -> str:
    """The hash that names an artifact's log: the run's own, or that of the artifact that it reproduces."""
    return state.request.original.head if state.request.original else state.sealed_head


def relatives(journal: Journal, state: State) -> Iterator[State]:
    """The store's runs. An unreadable one is passed over only if its start shows that it is none of the family."""
    original = state.request.original
    for run in journal.store.runs():
        try:
            yield journal.state(run)
        except Corrupt:
            start = next(verify(run, journal.store.read(run, 0, 1))).event.data.get("original")
            if (original and run == original.run) or (isinstance(start, dict) and start.get("head") == family(state)):
                raise


def pooled(state: State, others: Iterable[State]) -> list[Pooled]:
    """For each task, the values of every run of one artifact, with a verdict. None can be left out."""
    reports = [report(each) for each in others if family(each) and family(each) == family(state)]
    found = []
    for name in state.tasks:
        tasks = [(each.run, task) for each in reports for task in each.tasks if task.id == name and task.values]
        if not tasks:
            continue
        values, published = [value for _, task in tasks for value in task.values], state.published.get(name)
        judged: str = verdict.judge(values, published).verdict if published else "measured"
        if all(task.verdict == "reproduced" and task.reason for _, task in tasks):  # by the authors' own seed
            judged = "reproduced"
        doubted = (
            task.audit != "valid" or task.conflict or task.verdict in ("blocked", "limited") for _, task in tasks
        )
        if any(doubted) or (published and published.doubt):
            judged = "invalid" if any(task.audit == "invalid" for _, task in tasks) else "inconclusive"
        runs = [run for run, _ in tasks]
        found.append(
            Pooled(
                id=name,
                runs=runs,
                values=values,
                mean=statistics.mean(values),
                interval=verdict.interval(values),
                verdict=judged,
            )
        )
    return found
