"""Finds a paper's tables in what the programs wrote. This turn sees the published values, and so changes no plan."""

from bots.execution.executor import outputs_of
from bots.model_tools import paper_of
from bots.planner.candidates import Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.fields import Observed
from bots.planner.survey import Survey
from bots.planner.tables.included_files import by_file
from bots.planner.tables.labels import LabelVeto
from bots.planner.tables.output import MOST_NUMBERS, OutputNumbers, by_alignment
from bots.repository.code import Code
from relay.bot import Turn
from relay.events import Placed
from relay.inputs.papers.cells import claims_in
from relay.records import Cell, Placement, Task
from relay.state import State
from relay.text import count


def is_cell(state: State, task: Task) -> bool:
    """Whether it is one of a table, and nobody has said how to run or read it."""
    return task.id in state.cells and not (task.command or task.pattern or task.key or task.file)


def evidence(state: State) -> tuple[str, ...]:
    return tuple(run.evidence for run in state.discovered.values())


def is_to_place(state: State) -> bool:
    """Whether there is output in which the tables have not been sought."""
    return evidence(state) != (state.placed.searched if state.placed else ())


def place(turn: Turn) -> Placed:
    state, paper = turn.state, paper_of(turn)
    assert paper and state.plan
    known = {each.name: each for each in (*state.plan.tried, *state.plan.experiments)}
    runs = {
        name: Observed(Catalogue(outputs_of(turn, run).get("trial0", {}), unbroken=MOST_NUMBERS), run.read, run.options)
        for name, run in state.discovered.items()
        if name in known
    }
    # One run cannot stand for a statistic over several.
    single = {name: cell for name, cell in state.cells.items() if state.tasks[name].seeds == 1}
    tasks = {cell.model_copy(update={"method": ""}): state.tasks[name] for name, cell in single.items()}
    output, offered = OutputNumbers(runs), Candidates(Survey(Code(turn.tree(state.code))), state.request.source.name)
    places, refusals = dict[Cell, Placement](), []
    for number in (number for number, each in state.tables.items() if each.rows):
        claims = list(claims_in(paper.tables[number], number))
        places |= by_file(paper, claims, tasks, runs)
        if any(each.cell in tasks and each.cell not in places for each in claims):
            labels = LabelVeto(offered, known, runs, claims, tasks, [each.caption for each in paper.tables])
            places = by_alignment(output, claims, tasks, labels.veto) | places
            refusals += [
                f"The output has the numbers of {paper.tables[number].name}, but {why}." for why in labels.vetoes[:1]
            ]
    values = count(len(state.cells), "value")
    found = f"Compared whole tables with the output, and found {len(places) or 'none'} of the paper's {values}."
    return Placed(
        places={tasks[cell].id: each for cell, each in places.items()},
        searched=evidence(state),
        summary=" ".join([found, *refusals[:3]]),
        result="placed",
    )
