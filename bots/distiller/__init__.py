"""The distiller writes the guide, the change record and the authors' report. All that they say comes from the log."""

from bots.distiller.authors_report import MOST_VALUES, Letter
from bots.distiller.explanation_by_model import explanation
from bots.distiller.guide import Story
from bots.model_tools import has_model
from bots.resources import render, template
from relay.bot import Turn
from relay.events import Distilled
from relay.models.conversation import NoAnswer
from relay.text import count

PAGES = ("reproduction_guideline.md", "change_log.md")
LETTER = "report_for_authors.md"


def take_turn(turn: Turn) -> Distilled:
    story, lack = Story(turn), None

    def write(explained: list[str]) -> dict[str, str]:
        return {
            name: render("bots.distiller", name, story=story, state=turn.state, explained=explained) for name in PAGES
        }

    pages = write([])
    try:
        if has_model(turn) and turn.state.executions:
            pages = write(explanation(turn, "\n".join(pages.values()), {task.verdict for task in story.report.tasks}))
    except NoAnswer as error:
        lack = error
    letter = render(
        "bots.distiller", LETTER, story=story, state=turn.state, letter=Letter(turn, story), most=MOST_VALUES
    )
    found = f"{count(len(story.ambiguities), 'open choice')} and {count(len(story.pitfalls), 'pitfall')}"
    return Distilled(
        tree=turn.tree().add(pages | {LETTER: letter}).save(),
        summary=f"Wrote the guide, with {found}. {lack or ''}".strip(),
        outage=lack.outage if lack else None,
        result="written",
    )


def warm_up() -> None:
    for name in (*PAGES, LETTER):
        template("bots.distiller", name)
