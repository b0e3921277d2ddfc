"""Renders a package's HTML templates, which may use those of this one."""

import json
import shlex
from collections import Counter
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2

from relay.artifact.descriptions import LIMITS, PURPOSES, SUSPICIONS
from relay.artifact.html import drawings, excerpts
from relay.artifact.html.evidence import lock_of, rule_text
from relay.artifact.html.paper import superscripts
from relay.report import dollars, measured
from relay.report.event_summaries import probe_change
from relay.text import count, duration

ORDER = ("reproduced", "measured", "inconclusive", "mismatch", "invalid", "blocked", "limited")


def tally(verdicts: list[str | None]) -> list[tuple[str, int]]:
    counts = Counter(verdict or "pending" for verdict in verdicts)
    return [(verdict, counts[verdict]) for verdict in (*ORDER, "pending") if counts[verdict]]


@cache
def templates(package: str = __package__) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(__package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=duration,
        counted=count,
        dollars=dollars,
        tally=tally,
        superscripts=superscripts,
        measured=measured,
        quoted=shlex.quote,
        loads=json.loads,
        figure=lambda value: f"{value:.5g}",
        segment=lambda text: quote(text, safe="", errors="replace"),
        pretty=lambda value: json.dumps(value, indent=1, ensure_ascii=False),
        clipped=excerpts.clipped,
        diff_lines=excerpts.diff_lines,
        rule_text=rule_text,
    )
    environment.globals.update(plot=drawings.plot, lanes=drawings.lanes, lock_of=lock_of, VERDICTS=ORDER)
    environment.globals.update(LIMITS=LIMITS, PURPOSES=PURPOSES, SUSPICIONS=SUSPICIONS, probe_change=probe_change)
    return environment


def render_from(package: str, name: str, /, **values: Any) -> str:
    """Render a page. A file's name that is not Unicode, as a transcript may quote one, is spelt with escapes."""
    return templates(package).get_template(f"{name}.html").render(values).encode(errors="backslashreplace").decode()
