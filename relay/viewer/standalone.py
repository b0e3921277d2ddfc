"""`report.html`: the viewer's story as one file, with no script and nothing to load."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from relay.blobs import Blobs
from relay.events import Event
from relay.report import report
from relay.state import State
from relay.viewer.evidence import chain, sightings
from relay.viewer.figures import spans
from relay.viewer.templating import templates

DETAILED, TURNS = 200, 300


def report_page(state: State, blobs: Blobs, events: Sequence[Event]) -> str:
    style, summary, seen = (
        files("relay.viewer").joinpath("static/style.css").read_text("utf-8"),
        report(state),
        sightings(state),
    )
    return (
        templates()
        .get_template("standalone.html")
        .render(
            state=state,
            report=summary,
            seen=seen,
            chains=[chain(state, blobs, task, seen[task.id]) for task in summary.tasks[:DETAILED]],
            turns=[each for each in spans(events) if not each.open][-TURNS:],
            link=lambda *_, **__: None,
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
    )
