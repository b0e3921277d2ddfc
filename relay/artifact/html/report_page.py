"""`report.html`: what the viewer shows of a run, as one file, with no script and nothing to load."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote

from markupsafe import Markup

from relay.artifact.html.drawings import spans
from relay.artifact.html.evidence import Evidence, default_log
from relay.artifact.html.paper import PaperView
from relay.artifact.html.renderer import render_from
from relay.artifact.ignored_files import as_shipped
from relay.artifact.layout import THIRD_PARTY, evidence_homes
from relay.blobs import Blobs
from relay.events import Event
from relay.report import TaskReport, report
from relay.state import State
from relay.trees import Tree

DETAILED, TURNS = 200, 300
ACTIVE = re.compile(r"(?i)\.([sx]?html?|xht|mht(ml)?|svgz?|xml|xslt?)$")
"""Files that are not linked to, since a browser would run the study's scripts in them."""


class Links:
    """Turns a link to a page of the viewer into one to the artifact's own file, or into none if it has no such file."""

    def __init__(self, state: State, blobs: Blobs) -> None:
        self.blobs, self.artifact = blobs, as_shipped(state, blobs)
        self.withheld = THIRD_PARTY if state.request.options.patches_only else ()
        homes = {id(run): home for home, run in evidence_homes(state)}
        self.executions = {
            f"/{kind}/{number}": (homes[id(run)], run)
            for kind, runs in (("executions", state.executions), ("probes", state.probes))
            for number, run in enumerate(runs)
            if id(run) in homes
        }

    def __call__(self, path: str = "", anchor: str = "", file: str = "", **_: object) -> str | None:
        if path in self.executions:
            home, run = self.executions[path]
            file = home + (file or default_log(run, Tree.load(self.blobs, run.evidence)))
        elif path != "/artifact":
            file = "change_log.md" * (path == "/changes")
        is_safe = file in self.artifact and self.artifact.entries[file].kind != "link" and not ACTIVE.search(file)
        return quote(file, errors="surrogateescape") if is_safe and not file.startswith(self.withheld) else None


def report_page(state: State, blobs: Blobs, events: Sequence[Event]) -> str:
    style = files(__package__).joinpath("static/style.css").read_text("utf-8")
    summary, evidence, link = report(state), Evidence(state, blobs), Links(state, blobs)
    paper = PaperView(state, summary, blobs)
    detailed = [task for task in paper.tasks if task.values or task.id not in state.cells][:DETAILED]
    anchors = {task.id: f"#task{number}" for number, task in enumerate(detailed, 1)}

    def value_link(task: TaskReport) -> str | None:
        """The link to a task's evidence on this page or, if it did not fit, to its output's file or folder."""
        if task.id in anchors:
            return anchors[task.id]
        if only := evidence.only_sighting(task):
            return link(f"/executions/{only.number}", file=only.observation.places[0].file)
        if ending := evidence.ending(task):
            return link(f"/executions/{ending.number}")
        return f"provenance/evidence/{task.experiment}/" if task.values else None

    return render_from(
        __package__,
        "report",
        state=state,
        report=summary,
        status=summary.status,
        evidence=evidence,
        blocked_at={},
        chains=[evidence.chain(task) for task in detailed],
        paper=paper,
        value_link=value_link,
        turns=spans(events, {})[-TURNS:],
        link=link,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
