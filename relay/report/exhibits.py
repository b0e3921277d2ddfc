"""The part of a report that says how each of the paper's tables and figures, and each documented program, came out."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from relay.records import Figure, Record
from relay.state import State, addressed
from relay.text import count

if TYPE_CHECKING:
    from relay.report import TaskReport

Standing = Literal["differs", "missing", "open", "agrees"]
ORDER: tuple[Standing, ...] = ("differs", "missing", "open", "agrees")
STANDING: dict[str | None, Standing] = {
    "mismatch": "differs",
    "invalid": "differs",
    "blocked": "missing",
    "limited": "missing",
    "inconclusive": "open",
    None: "open",
    "reproduced": "agrees",
    "measured": "agrees",
}
UNREAD = "No numbers could be read from it. Check it by hand, or give the paper's LaTeX."


class Judged(Record):
    """A person's own comparison with the paper. It is never a verdict."""

    outcome: Literal["matches", "differs"]
    author: str
    note: str

    def __str__(self) -> str:
        return f"{self.author} judged that it {self.outcome}" + f": {self.note.rstrip('.')}" * bool(self.note)


class ProgramReport(Record):
    command: str
    status: Literal["ran", "failed", "limited", "unsupported"]
    seconds: float = 0
    reason: str | None = None
    next_step: str | None = None
    experiment: str | None = None


class FigureReport(Figure):
    judged: Judged | None = None


class Exhibit(Record):
    """One table or figure."""

    kind: Literal["table", "figure"]
    name: str
    caption: str = ""
    standing: Standing
    text: str
    tasks: list[str] = []
    figures: list[str] = []
    """By path."""
    table: int | None = None


def basis_of(values: Sequence[float]) -> str:
    return repr(list(values))


def judged(state: State, about: str, basis: str) -> Judged | None:
    """The latest judgement of what is there now."""
    for change in reversed(state.changes):
        for each in change.judgements:
            if (each.about, each.basis) == (about, basis):
                return Judged(outcome=each.outcome, author=change.author, note=change.notes)
    return None


def programs(state: State) -> Iterator[ProgramReport]:
    """How each documented program ended. Those that have yet to run are left out."""
    last = {run.experiment: run for run in state.executions if run.purpose in ("smoke", "discovery", "download")}
    for each in state.programs:
        run, whole = last.get(each.name), state.discovered.get(each.name)
        known = ProgramReport(command=each.documented or each.shown, status="ran", experiment=each.name)
        if run and run.failure and (each.name in state.stopped or not state.open):
            place = f" (at {run.failure.place})" * bool(run.failure.place)
            next_step = addressed(run.failure.next_step, state.run)
            status = "limited" if run.failure.verdict == "limited" else "failed"
            status = "unsupported" if run.failure.kind == "unsupported" else status
            how = {"status": status, "reason": run.failure.message + place, "next_step": next_step or None}
            yield known.model_copy(update=how | {"seconds": run.seconds})
        elif whole:
            yield known.model_copy(update={"seconds": whole.seconds})
        elif each.name in state.stopped or not state.open:
            reason = state.stopped.get(each.name, "The run ended before it was started.")
            yield known.model_copy(update={"status": "failed", "reason": reason})
    yield from (ProgramReport(**each.model_dump()) for each in (state.plan.skipped if state.plan else ()))


def figures(state: State) -> list[FigureReport]:
    made = state.compared.figures if state.compared else ()
    return [FigureReport(**each.model_dump(), judged=judged(state, each.path, each.sha256)) for each in made]


def exhibits(state: State, tasks: Sequence["TaskReport"], made: Sequence[FigureReport]) -> list[Exhibit]:
    """Each table and figure: trouble first, and then in the paper's order."""
    found = [*tables(state, tasks), *printed_figures(state, made)]
    found += [
        Exhibit(kind="table", name=each.name, caption=each.caption, standing="open", text=UNREAD)
        for each in state.tables.values()
        if not each.rows
    ]
    found += [figure(each.name, "", [each]) for each in made if not each.where]
    return sorted(found, key=lambda each: ORDER.index(each.standing))


def tables(state: State, tasks: Sequence["TaskReport"]) -> Iterator[Exhibit]:
    groups: dict[int | str, list[TaskReport]] = {}
    for task in tasks:
        called = re.match(r"(?i)tab(le|\.)\s*\w+", state.tasks[task.id].where or "")
        cell = state.cells.get(task.id)
        groups.setdefault(cell.table if cell else called[0] if called else "Other values", []).append(task)
    for key, members in groups.items() if list(groups) != ["Other values"] else ():
        printed = state.tables.get(key) if isinstance(key, int) else None
        standings = {STANDING[each.verdict] for each in members}
        standings |= {"differs" for each in members if each.judged and each.judged.outcome == "differs"}
        yield Exhibit(
            kind="table",
            name=printed.name if printed else str(key),
            caption=printed.caption if printed else "",
            standing=min(standings, key=ORDER.index),
            text=tally(members),
            tasks=[each.id for each in members],
            table=key if isinstance(key, int) else None,
        )


def tally(tasks: Sequence["TaskReport"]) -> str:
    good = [each for each in tasks if each.verdict == "reproduced"]
    near = sum(each.digits_match is False for each in good)
    text = f"{len(good)} of {count(len(tasks), 'value')} reproduced"
    text += f", {near} of them not to every digit" if near else ", to every digit" * bool(good)
    names = {"mismatch": "different", "blocked": "with no value", "limited": "out of reach here", None: "pending"}
    others = Counter(names.get(each.verdict, each.verdict) for each in tasks if each.verdict != "reproduced")
    by_hand = Counter(f"judged by hand: {each.judged.outcome}" for each in tasks if each.judged)
    return "; ".join([text, *(f"{number} {name}" for name, number in (others + by_hand).items())]) + "."


def printed_figures(state: State, made: Sequence[FigureReport]) -> Iterator[Exhibit]:
    for each in state.compared.printed if state.compared else ():
        if ours := [one for one in made if one.where == each.name]:
            yield figure(each.name, each.caption, ours, parts=len(each.pictures))
        else:
            text = "No figure that the code made was matched to this one. It may be a drawing, or have another name."
            yield Exhibit(kind="figure", name=each.name, caption=each.caption, standing="open", text=text)


def figure(name: str, caption: str, made: Sequence[FigureReport], parts: int = 1) -> Exhibit:
    def state_of(each: FigureReport) -> tuple[Standing, str]:
        if each.judged:
            return "agrees" if each.judged.outcome == "matches" else "differs", str(each.judged)
        if each.same_as_paper:
            return "agrees", "identical to the paper's"
        if each.same_as_shipped:
            return "open" if each.where else "agrees", "identical to the copy in the repository"
        return "open", "still to be compared with the paper by eye"

    states = Counter(map(state_of, made))
    said = [text if len(made) == 1 else f"{number} {text}" for (_, text), number in states.items()]
    standings = {standing for standing, _ in states}
    if len(made) < parts and not all(each.judged for each in made):
        standings.add("open")
        said.append(f"the paper has {parts} parts")
    if all(each.found_by == "looks" and not each.judged for each in made):
        said.append("matched to this figure only by its looks")
    return Exhibit(
        kind="figure",
        name=name,
        caption=caption,
        standing=min(standings, key=ORDER.index),
        text=f"Made{f' in {len(made)} parts' * (len(made) > 1)}; {'; '.join(said)}.",
        figures=[each.path for each in made],
    )
