"""A report in the forms that CI systems show: a badge, JUnit XML and Markdown."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from relay.report import Report, TaskReport, table_row
from relay.report.exhibits import STANDING
from relay.text import count, one_line
from relay.text.templates import markdown, prose

GREEN, AMBER, RED, GREY = "#2e7d32", "#9a6700", "#c62828", "#6b6b6b"
MOST_ROWS = 300
"""GitHub drops a job's summary of over 1 MiB."""


def summaries(report: Report) -> dict[str, str]:
    return {"badge.svg": badge(report), "junit.xml": junit(report), "summary.md": summary(report)}


def score(report: Report) -> tuple[str, str]:
    """How many published numbers were reproduced, and the badge's colour. Only tasks with a published value count."""
    verdicts = [task.verdict for task in report.tasks if task.published_text]
    if not verdicts:
        return "no published numbers", GREY
    text = f"{verdicts.count('reproduced')} of {count(len(verdicts), 'number')}"
    differs = any(STANDING[each] == "differs" for each in verdicts)
    return text, RED if differs else GREEN if report.all_well else AMBER


def badge(report: Report) -> str:
    text, colour = score(report)
    label, parts, width = "reproduced", [], 0
    for words, fill in ((label, "#444"), (text, colour)):
        length = round(6.4 * len(words))
        parts += [
            f'<rect x="{width}" width="{length + 12}" height="20" fill="{fill}"/>',
            f'<text x="{width + 6}" y="14" textLength="{length}" fill="#fff">{words}</text>',
        ]
        width += length + 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="{label}: {text}" '
        f'font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f"<title>{label}: {text}</title>{''.join(parts)}</svg>\n"
    )


def junit(report: Report) -> str:
    """A case for each task and program. It fails if its value differs, and is an error if it could not be settled."""
    suite = Element("testsuite", name=xml_text(report.source))

    def case(group: str, name: str, kind: str | None, outcome: str, detail: str) -> None:
        made = SubElement(suite, "testcase", classname=xml_text(f"{report.source}.{group}"), name=xml_text(name))
        about = {"type": outcome, "message": xml_text(detail)} if kind else {}
        SubElement(made, kind or "system-out", about).text = xml_text(detail)

    for task in report.tasks:
        row = " ".join(f"{column}: {cell}." for column, cell in table_row(task).items())
        case("numbers", task.id, junit_problem(report, task), task.verdict or "pending", f"{row} {explanation(task)}")
    for each in report.programs:
        # With numbers to check, a program that fails does not fail the run.
        kind = None if each.status == "ran" else "skipped" if report.tasks else "error"
        case("programs", each.command, kind, each.status, each.reason or "It ran.")
    for check in report.failed_checks:
        case("checks", check.partition(":")[0], "error", "check", check)
    if not len(suite):
        case("checks", "something ran", "error", "check", "No number or program was found.")
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    (root := Element("testsuites")).append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def junit_problem(report: Report, task: TaskReport) -> str | None:
    """The JUnit element that marks the task's case; none if it passes."""
    if report.original and task.values:
        return None if task.agrees else "failure"
    return {"agrees": None, "differs": "failure"}.get(STANDING[task.verdict], "error")


def explanation(task: TaskReport) -> str:
    return " Next: ".join(filter(None, [task.reason, task.next_step]))


def xml_text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "", one_line(text, 2000))


def summary(report: Report) -> str:
    text, colour = score(report)
    tasks = sorted(report.tasks, key=lambda task: not junit_problem(report, task))
    programs = [{"Program": each.command, "Outcome": each.status} for each in report.programs]
    exhibits = [{"Table or figure": each.name, "What was found": each.text} for each in report.exhibits]
    remarks = [f"{task.id}: {task.verdict}. {explanation(task)}" for task in tasks if task.reason]
    remarks += [f"Failed check: {check}" for check in report.failed_checks]
    parts = [
        f"## {markdown(report.source)}: {'reproduced ' * (colour != GREY)}{text}",
        *map(markdown, report.notes),
        *map(table, (exhibits, list(map(table_row, tasks)), programs)),
        "\n".join(f"- {prose(one_line(each, 1000))}" for each in remarks[:MOST_ROWS]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def table(rows: list[dict[str, str]]) -> str:
    if not rows:
        return ""
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows[:MOST_ROWS])]
    more = f"\n\nreport.html has the other {len(rows) - MOST_ROWS}." * (len(rows) > MOST_ROWS)
    return "\n".join(f"| {' | '.join(markdown(one_line(cell, 200)) for cell in line)} |" for line in lines) + more
