"""The distiller writes the guide, the change record and the authors' report. All that they say comes from the log."""

from bots.distiller.authors_report import MOST_VALUES, AuthorsReport
from bots.distiller.explanation_by_model import explanation
from bots.distiller.guide import Guide
from bots.model_tools import has_model
from bots.resources import render, template
from relay.artifact.layout import GUIDES
from relay.bot import Turn
from relay.events import Distilled
from relay.models.conversation import NoAnswer
from relay.text import count

AUTHORS_REPORT = "report_for_authors.md"


def take_turn(turn: Turn) -> Distilled:
    guide, no_answer = Guide(turn), None

    def write(explained: list[str]) -> dict[str, str]:
        return {
            name: render("bots.distiller", name, guide=guide, state=turn.state, explained=explained) for name in GUIDES
        }

    pages = write([])
    try:
        if has_model(turn) and turn.state.executions:
            pages = write(explanation(turn, "\n".join(pages.values()), {task.verdict for task in guide.report.tasks}))
    except NoAnswer as error:
        no_answer = error
    for_authors = render(
        "bots.distiller",
        AUTHORS_REPORT,
        guide=guide,
        state=turn.state,
        findings=AuthorsReport(turn, guide),
        most=MOST_VALUES,
    )
    listed = {"open choice": len(guide.ambiguities), "pitfall": len(guide.pitfalls)}
    found = " and ".join(count(number, noun) for noun, number in listed.items() if number)
    return Distilled(
        tree=turn.tree().add(pages | {AUTHORS_REPORT: for_authors}).save(),
        summary=f"Wrote the guide{f', which lists {found}' if found else ''}. {no_answer or ''}".strip(),
        outage=no_answer.outage if no_answer else None,
        result="written",
    )


def warm_up() -> None:
    for name in (*GUIDES, AUTHORS_REPORT):
        template("bots.distiller", name)
