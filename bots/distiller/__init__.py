"""The distiller writes the guide and the change record. Every figure and command in them comes from the log."""

from bots.common.files import render
from bots.distiller.story import Story
from relay.bot import Turn
from relay.events import Distilled, Handoff
from relay.text import count


def take_turn(turn: Turn) -> Distilled:
    story = Story(turn)
    pages = {
        name: render("bots.distiller", name, story=story, state=turn.state)
        for name in ("reproduction_guideline.md", "change_log.md")
    }
    return Distilled(
        tree=turn.tree().add(pages).save(),
        summary=f"Wrote the guide, with {count(len(story.ambiguities), 'open choice')} "
        f"and {count(len(story.pitfalls), 'pitfall')}.",
        handoffs=(
            Handoff(to="packager", step="package", note="Assemble the artifact, and prove it from a clean shell."),
        ),
    )
