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
from relay.report import Report, dollars, table_row
from relay.report.exhibits import STANDING
from relay.text import count, first_few, one_line

if TYPE_CHECKING:
    from relay.operations.batch import Ended

COLOURS = {"reproduced": "green", "measured": "green", "mismatch": "red", "invalid": "red", "damaged": "red"}
COLOURS |= dict.fromkeys(("inconclusive", "blocked", "limited", "missing", "open"), "yellow")
COLOURS |= {"agrees": "green", "differs": "red"}
LISTED = 20
UNKNOWN_SPREAD = (
    "\n* The spread is unknown, since there is only one value or all are equal.\n"
    "  The interval is then 1% on each side of the mean, unless another percentage was given as the tolerance."
)
OTHER_DIGITS = (
    "\nWhere Digits says `differ`, the mean does not round to the published value. It can still be close enough."
)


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
        rows = [table_row(task) for task in listed]
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    if any(task.values and not task.spread_known for task in listed):
        print(UNKNOWN_SPREAD)
    if any(task.verdict == "reproduced" and task.digits_match is False for task in listed):
        print(OTHER_DIGITS)
    print_reasons(report)
    print_remarks(
        "Check that the right numbers were taken from the output. These choices were made for you:",
        ((task.id, each) for task in report.tasks for each in task.assumed),
    )
    print_remarks(
        "No data probe: the audit could not test whether these values depend on the data.",
        ((task.id, task.unprobed) for task in report.tasks if task.unprobed),
    )
    for check in report.failed_checks:
        print(f"\nFailed check: {one_line(check, 2000)}")
    print_context(report)
    if report.waiting_for:
        print(f"\nThe run is waiting for a free {one_line(' or '.join(report.waiting_for))}.")
    for question in report.questions:
        print(f"\nQuestion {question.id}: {one_line(question.text, 2000)}")
        for number, label in enumerate(question.choices, 1):
            print(f"  {number}. {one_line(label, 600)}")
        print(f"  relay answer {report.run} ANSWER --question {question.id}")
    if report.questions:
        chosen = "a choice's number, " * any(question.choices for question in report.questions)
        print(f"\nANSWER is {chosen}your own text, or `skip`.")
    if report.artifact:
        rerun = " There, `bash verify.sh` reruns the experiments." * any(task.values for task in report.tasks)
        how = "" if report.original else f"\n  Start with reproduction_guideline.md in that folder.{rerun}"
        if report.programs and report.exhibits:
            how = "\n  report.html shows each table and figure; report_for_authors.md can go to the authors."
        print(f"\nArtifact: {report.artifact}{how}")
    elif report.status == "running" or (report.status == "finished" and not report.original):
        print(f"\n`relay resume {report.run}` {'carries on' if report.status == 'running' else 'writes the artifact'}.")


def print_reasons(report: Report) -> None:
    """Each reason once, with its tasks, and each piece of advice once, after the reasons that it is for."""
    asked = {task: question.id for question in report.questions for task in question.tasks}
    advised: dict[str | None, dict[str, list[str]]] = {}
    for task in (task for task in report.tasks if task.reason):
        advice = task.next_step
        if task.id in asked and "relay answer" in (advice or ""):
            advice = f"Answer question {asked[task.id]}, below."
        advised.setdefault(advice, {}).setdefault(f"{task.verdict}. {task.reason}", []).append(task.id)
    for advice, reasons in advised.items():
        print()
        for reason, ids in reasons.items():
            print(f"{named(ids)}: {one_line(reason, 2000)}")
        if advice:
            print(f"  Next{', for each of these' * (len(reasons) > 1)}: {one_line(advice, 2000)}")


def print_remarks(heading: str, remarks: Iterable[tuple[str, str]]) -> None:
    """Each remark once, with the tasks that it is about. Nothing if there are none."""
    tasks: dict[str, list[str]] = {}
    for task, remark in remarks:
        tasks.setdefault(remark, []).append(task)
    if tasks:
        print(f"\n{heading}", *(f"  {named(ids)}: {one_line(remark, 500)}" for remark, ids in tasks.items()), sep="\n")


def named(ids: Sequence[str]) -> str:
    return one_line(first_few(ids), 500)


def print_exhibits(report: Report) -> None:
    """The paper's tables and figures, and the programs that were run for them."""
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
    """What is not about one task: related runs, the models' cost, and notes."""
    if report.original:
        print(f"\nThe column Agrees compares each value with the artifact's (run {report.original}).")
        print("The column Verdict compares it with the paper's.")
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
        print(f"\n{one_line(notice, 1000)} The run went on without the model. `relay resume {report.run}` retries.")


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


def tallied(verdicts: Counter[str]) -> str:
    return ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items())


def print_runs(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print("No runs yet. Start one with `relay run SOURCE --tasks FILE`.")
        return
    lines = []
    for row in rows:
        started = row["started"][:16].replace("T", " ")
        lines.append((row["run"], started, row["source"], row["status"], tallied(row["verdicts"])))
    print_table(("Run", "Started (UTC)", "Source", "Status", "Verdicts"), lines)


def print_batch(results: Sequence["Ended"], summary: Path, as_json: bool) -> None:
    if as_json:
        rows = [each._asdict() | {"report": each.report and each.report.model_dump(mode="json")} for each in results]
        print(json.dumps(rows, indent=2))
        return
    lines = []
    for name, report, problem in results:
        verdicts = Counter[str](task.verdict or "pending" for task in (report.tasks if report else ()))
        outcome = tallied(verdicts) or problem or ""
        lines.append([name, *((report.run, report.status, dollars(report.cost_usd)) if report else "---"), outcome])
    print_table(("Paper", "Run", "Status", "Cost", "Verdicts"), lines)
    print(f"\nThe result of each task is in {summary}")
