"""Reports and lists on standard output."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from relay.client import Client
from relay.errors import Corrupt
from relay.report import Report, cells, dollars
from relay.report.exhibits import STANDING
from relay.text import count, one_line

if TYPE_CHECKING:
    from relay.operations.batch import Ended

COLOURS = {"reproduced": "green", "measured": "green", "mismatch": "red", "invalid": "red", "damaged": "red"}
COLOURS |= dict.fromkeys(("inconclusive", "blocked", "limited", "missing", "open"), "yellow")
COLOURS |= {"agrees": "green", "differs": "red"}
LISTED = 20


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if not Console().is_terminal:  # nothing is folded or coloured, and rich takes a second for 500 rows
        lines = [header, *([one_line(cell) for cell in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        print(*("  ".join(map(set_cell_size, line, widths)) for line in lines), sep="\n")
        return
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell), COLOURS.get(cell, "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def conclude(report: Report, as_json: bool) -> None:
    """Print the report and exit with its status."""
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print_report(report)
    raise typer.Exit(0 if report.all_well else 1)


def print_report(report: Report) -> None:
    print(f"\nRun {report.run} of {report.source} is {report.status}.\n")
    print_exhibits(report)
    # A whole paper has too many values to list, and its tables' lines count them.
    is_long = len(report.tasks) > LISTED and any(each.tasks for each in report.exhibits)
    listed = [task for task in report.tasks if not is_long or (task.values and STANDING[task.verdict] != "agrees")]
    if listed:
        rows = [cells(task) for task in listed]
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    if any(task.values and not task.spread_known for task in listed):
        print("\n* There is one value, or all are equal: the spread is unknown, and the interval is the 1% floor.")
    alike: dict[tuple[str | None, str, str | None], list[str]] = {}
    for task in report.tasks:
        if task.reason:
            alike.setdefault((task.verdict, task.reason, task.next_step), []).append(task.id)
    asked = {task for question in report.questions for task in question.tasks}
    for (verdict, reason, next_step), ids in alike.items():
        print(f"\n{named(ids)}: {verdict}. {one_line(reason, 2000)}")
        if next_step and not (asked.issuperset(ids) and "relay answer" in next_step):
            print(f"  Next: {one_line(next_step, 2000)}")
    for assumed in dict.fromkeys(each for task in report.tasks for each in task.assumed):
        ids = [task.id for task in report.tasks if assumed in task.assumed]
        print(f"\nAssumed for {named(ids)}: {one_line(assumed, 500)}")
    for why in dict.fromkeys(task.unprobed for task in report.tasks if task.unprobed):
        ids = [task.id for task in report.tasks if task.unprobed == why]
        print(f"\nNo data probe for {named(ids)}: {why}")
    for check in report.failed_checks:
        print(f"\nFailed check: {one_line(check, 2000)}")
    print_context(report)
    if report.waiting_for:
        print(f"\nThe next turn waits for a free {one_line(' or '.join(report.waiting_for))}.")
    for question in report.questions:
        print(f"\nQuestion {question.id}: {one_line(question.text, 2000)}")
        print(*(f"  {number}. {one_line(label, 600)}" for number, label in enumerate(question.choices, 1)), sep="\n")
        print(f"  relay answer {report.run} ANSWER --question {question.id}    (or `skip`)")
    if report.artifact:
        how = "" if report.original else "\n  Start with reproduction_guideline.md; `bash verify.sh` reruns it."
        if report.programs and report.exhibits:
            how = "\n  report.html shows each table and figure; report_for_authors.md can go to the authors."
        print(f"\nArtifact: {report.artifact}{how}")
    elif report.status == "running" or (report.status == "finished" and not report.original):
        print(f"\n`relay resume {report.run}` {'carries on' if report.status == 'running' else 'writes the artifact'}.")


def named(ids: Sequence[str]) -> str:
    return one_line(", ".join(ids[:5]) + f" and {len(ids) - 5} more" * (len(ids) > 5), 500)


def print_exhibits(report: Report) -> None:
    if report.exhibits:
        rows = ((each.name, each.standing, each.text) for each in report.exhibits)
        print_table(("Table or figure", "State", "What was found"), rows)
        print()
    if any(each.figures and each.standing == "open" for each in report.exhibits):
        print(f'Once you have looked at a figure: relay judge {report.run} "NAME" matches|differs -m NOTE\n')
    if report.programs:
        print(report.programs_text)
        for each in (each for each in report.programs if each.reason):
            print(f"  {each.status}: {one_line(each.command)}\n    {one_line(each.reason or '', 600)}")
        print(end="\n" * bool(report.tasks))


def print_context(report: Report) -> None:
    if report.original:
        print(f"\nThis reproduces run {report.original}. The verdict is about the paper; Agrees is about that run.")
        for task in (task for task in report.tasks if task.original_interval and task.agrees is False):
            print(
                "  {}: the original's interval is {:.6g} to {:.6g}.".format(
                    one_line(task.id), *task.original_interval or ()
                )
            )
    if report.parent:
        print(f"\nThis is a fork of run {report.parent}, after {count(report.earlier_attempts, 'earlier attempt')}.")
    if report.pooled:
        print("\nPooled over the runs of this artifact:")
        rows = (
            (
                each.id,
                str(len(each.runs)),
                str(len(each.values)),
                f"{each.mean:.5g}",
                "{:.4g} to {:.4g}".format(*each.interval),
                each.verdict,
            )
            for each in report.pooled
        )
        print_table(("Task", "Runs", "Values", "Mean", "Interval", "Verdict"), rows)
    if report.cost_by_bot:
        print(f"\nModels cost {dollars(report.cost_usd)}.")
        costs = (
            (role, str(each.calls), f"{each.input_tokens:,}", f"{each.output_tokens:,}", dollars(each.cost_usd))
            for role, each in report.cost_by_bot.items()
        )
        print_table(("Bot", "Calls", "Tokens in", "Tokens out", "Cost"), costs)
    for note in report.notes:
        print(f"\n{one_line(note, 1000)}")
    for notice in report.notices:
        print(f"\n{one_line(notice, 1000)} The run went on by rules; `relay resume {report.run}` asks again.")


def run_rows(client: Client) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for run in client.store.runs():
        try:
            report = client.report(client.journal.state(run))
        except Corrupt as error:  # one damaged run must not hide the others
            rows.append({"run": run, "status": "damaged", "started": "", "source": str(error), "verdicts": {}})
            continue
        fields = report.model_dump(mode="json", include={"run", "status", "started", "source"})
        rows.append(fields | {"verdicts": Counter(task.verdict for task in report.tasks if task.verdict)})
    return sorted(rows, key=lambda row: row["started"], reverse=True)


def print_runs(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print("No runs yet. Start one with `relay run SOURCE --tasks FILE`.")
        return
    lines = []
    for row in rows:
        verdicts = ", ".join(f"{number} {verdict}" for verdict, number in row["verdicts"].items())
        lines.append((row["run"], row["started"][:16].replace("T", " "), row["source"], row["status"], verdicts))
    print_table(("Run", "Started (UTC)", "Source", "Status", "Verdicts"), lines)


def print_batch(results: Sequence["Ended"], summary: Path, as_json: bool) -> None:
    if as_json:
        rows = [each._asdict() | {"report": each.report and each.report.model_dump(mode="json")} for each in results]
        print(json.dumps(rows, indent=2))
        return
    lines = []
    for name, report, problem in results:
        verdicts = Counter(task.verdict or "pending" for task in (report.tasks if report else ()))
        outcome = ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items()) or problem or ""
        lines.append([name, *((report.run, report.status, dollars(report.cost_usd)) if report else "---"), outcome])
    print_table(("Paper", "Run", "Status", "Cost", "Verdicts"), lines)
    print(f"\nEach task: {summary}")
