"""A run's report: the verdict on each task, with its reason and next step, computed from the run's state."""

import re
import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from relay import verdict
from relay.errors import reading
from relay.events import USER
from relay.records import AS_DOCUMENTED, Audit, Call, Execution, Experiment, Lead, Locator, Record, Rule, Task
from relay.records.base import FEW_REPEATS
from relay.report import exhibits
from relay.report.exhibits import Exhibit, FigureReport, Judged, ProgramReport
from relay.state import State, addressed
from relay.text import count, first_few

Verdict = Literal["reproduced", "inconclusive", "mismatch", "blocked", "limited", "invalid", "measured"]


class TaskReport(Record):
    model_config = ConfigDict(use_attribute_docstrings=True)  # for the API and for agents

    id: str
    metric: str
    unit: str | None
    experiment: str | None
    published: float | None
    published_text: str | None
    values: list[float]
    mean: float | None = None
    interval: tuple[float, float] | None = None
    variability: Literal["stable", "variable"] | None = None
    spread_known: bool = False
    """False when all values are the same: that may be a fixed seed, and says nothing of other seeds."""
    verdict: Verdict | None = None
    """None until the task is settled."""
    category: Literal["stable", "variable", "outside", "blocked", "limited"] | None = None
    """A simpler classification, by the interval alone. It takes no account of the audit."""
    audit: Literal["valid", "uncertain", "invalid"] | None = None
    reason: str | None = None
    next_step: str | None = None
    findings: tuple[Lead, ...] = ()
    unprobed: str | None = None
    """Why the audit could not test that the value responds to its data."""
    agrees: bool | None = None
    """In a reproduction: the mean lies in the original's interval, the audit is valid, and nothing awaits approval."""
    original_interval: tuple[float, float] | None = None
    located_by: Locator | None = None
    """How the value was found in the output."""
    as_documented: float | None = None
    """The value with the seed left as the authors have it."""
    conflict: str | None = None
    """Why the number that someone pointed at seems, by its label, not to be the task's."""
    assumed: list[str] = []
    """The choices that were made in finding the value, where the task left them open."""
    digits_match: bool | None = None
    """Whether the mean, rounded as the paper prints it, is the published value."""
    judged: Judged | None = None

    @property
    def audit_text(self) -> str | None:
        return f"{self.audit}, no data probe" if self.unprobed else self.audit


class OpenQuestion(Record):
    id: str
    text: str
    choices: list[str]
    tasks: tuple[str, ...]


class Spending(Record):
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Pooled(Record):
    id: str
    runs: list[str]
    values: list[float]
    mean: float
    interval: tuple[float, float]
    verdict: str


class Report(Record):
    model_config = TaskReport.model_config

    run: str
    status: Literal["running", "waiting", "finished", "cancelled"]
    source: str
    started: datetime | None
    artifact: str | None = None
    head: str
    events: int
    cost_usd: float | None = 0.0
    """None if a model's price is not known."""
    cost_by_bot: dict[str, Spending] = {}
    notices: list[str] = []
    notes: list[str] = []
    """Who supplied the tasks, what git ignores, and how the run differed from the authors'. They change no verdict."""
    questions: list[OpenQuestion] = []
    waiting_for: list[str] = []
    """The workers for which a turn is ready that nobody has taken."""
    original: str | None = None
    """The run that this one reproduces."""
    parent: str | None = None
    earlier_attempts: int = 0
    """For a fork: the runs of its family that came before it."""
    tasks: list[TaskReport]
    failed_checks: list[str]
    pooled: list[Pooled] = []
    programs: list[ProgramReport] = []
    figures: list[FigureReport] = []
    exhibits: list[Exhibit] = []
    """One for each table and figure, trouble first."""

    @property
    def programs_text(self) -> str:
        ran, made = sum(each.status == "ran" for each in self.programs), len(self.figures)
        text = f"{ran} of {count(len(self.programs), 'program')} ran"
        joint = ", and made" if ran else " to the end, but the attempt made"
        return f"{text}{joint} {count(made, 'figure')}." if made else f"{text}."

    @property
    def all_well(self) -> bool:
        good = bool(self.tasks) and all(
            task.agrees if self.original else task.verdict in ("reproduced", "measured") for task in self.tasks
        )
        good |= not self.tasks and {each.status for each in self.programs} == {"ran"}
        return self.status == "finished" and good and not self.failed_checks


def report(state: State, artifact: str | None = None) -> Report:
    with reading(state.run):
        return worked_out(state, artifact)


def worked_out(state: State, artifact: str | None) -> Report:
    scored, repeats = state.scored(documented=True), state.repeats()
    homes = {task: experiment for experiment in state.experiments.values() for task in experiment.tasks}
    package = [review for review in state.reviews if review.checkpoint == "package"][-1:]
    failed = [f"{each.check}: {each.detail}" for review in package for each in review.findings if not each.passed]
    unplanned = FEW_REPEATS if (asked := state.request.options.repeats) == "auto" else asked
    tasks = [
        task_report(state, task, home, scored[home.name], repeats[home.name])
        if (home := homes.get(task.id))
        else task_report(state, task, None, [], unplanned)
        for task in state.tasks.values()
    ]
    figures = exhibits.figures(state)
    return Report(
        run=state.run,
        status=state.status,
        source=state.request.source.name,
        started=state.began,
        artifact=artifact,
        head=state.head,
        events=state.seq,
        cost_usd=spending(state.calls).cost_usd,
        cost_by_bot={
            role: spending([each for each in state.calls if each.role == role])
            for role in dict.fromkeys(each.role for each in state.calls)
        },
        notices=list(dict.fromkeys(state.outages)),
        notes=list(notes(state)),
        questions=[
            OpenQuestion(id=name, text=question.text, choices=list(question.choices), tasks=tasks)
            for name, (question, tasks) in state.unanswered.items()
        ],
        waiting_for=waiting_for(state),
        original=state.request.original.run if state.request.original else None,
        parent=state.fork.parent if state.fork else None,
        earlier_attempts=state.fork.attempts if state.fork else 0,
        tasks=tasks,
        programs=list(exhibits.programs(state)),
        figures=figures,
        exhibits=exhibits.exhibits(state, tasks, figures),
        failed_checks=[*state.faults, *failed],
    )


def notes(state: State) -> Iterator[str]:
    environment, every = state.environment, state.experiments.values()
    if state.request.authors_tasks:
        yield (
            "The authors supplied the tasks, in the tasks.toml of their repository. Its values were not compared with "
            "the paper, and that file cannot widen the tolerance."
        )
    if ignored := state.request.source.ignored:
        yield (
            f"Git ignores {first_few(ignored)}. The artifact holds such a file only if an experiment needs it; "
            "its guide says which."
        )
    used = (environment.of(each.name).packages for each in every) if environment else ()
    if version := next((packages["octave"] for packages in used if "octave" in packages), None):
        yield f"The MATLAB code was run with GNU Octave {version}, whose random draws and some algorithms differ."
    for each in (each for each in every if each.merged_processes):
        yield f"{each.name} ran as one process, where its authors start {each.merged_processes}."


def waiting_for(state: State) -> list[str]:
    free = (turn.handoff for turn in state.ready.values() if not turn.claim and turn.handoff.to != USER)
    return list(dict.fromkeys(each.to + " with a GPU" * state.needs_gpu(each) for each in free))


def spending(calls: Sequence[Call]) -> Spending:
    known = [call.cost_usd for call in calls if call.cost_usd is not None]
    return Spending(
        calls=len(calls),
        input_tokens=sum(call.tokens.input for call in calls),
        output_tokens=sum(call.tokens.output for call in calls),
        cost_usd=round(sum(known), 6) if len(known) == len(calls) else None,
    )


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def task_report(state: State, task: Task, home: Experiment | None, runs: list[Execution], repeats: int) -> TaskReport:
    measured = {run.repetition: run.observations[task.id].value for run in runs if task.id in run.observations}
    values = [value for repetition, value in measured.items() if repetition != AS_DOCUMENTED]
    runs = [run for run in runs if run.repetition != AS_DOCUMENTED]
    published, audit = state.published.get(task.id), state.audits.get(task.id)
    fields: dict[str, Any] = {"audit": audit.result, "findings": audit.leads} if audit else {}
    fields["unprobed"] = audit.unprobed or None if audit else None
    if values:
        mean, bounds = statistics.mean(values), verdict.interval(values, floor=verdict.floor_of(published))
        steady = "stable" if verdict.variability(values, published.value if published else mean) <= 10 else "variable"
        fields |= {"mean": mean, "variability": steady, "spread_known": len(set(values)) > 1}
        fields["interval"] = tuple(float(f"{bound:.12g}") for bound in bounds)
        if published and not published.bound:
            fields["digits_match"] = verdict.has_digits(mean, published)
            fields["category"] = steady if verdict.inside(published.value, bounds) else "outside"
    rule, own_seed = None, None
    if home and (rule := home.rules.get(task.id)):
        own = home.documented_repetition(repeats)
        own_seed = None if own is None else measured.get(own)
        unseeded = measured.get(0) if not home.seeded and home.trials == 1 else None
        fields |= {"located_by": rule.located_by, "as_documented": own_seed if home.seeded else unseeded}
        fields |= {"assumed": list(rule.assumed), "conflict": rule.conflict}
    fields["verdict"], fields["reason"], fields["next_step"] = settle(
        state, task, values, runs, repeats, rule, own_seed
    )
    if original := state.request.original:
        recorded = original.values.get(task.id)
        earlier = verdict.interval(recorded, 0.8 if state.request.options.strict else 0.95) if recorded else None
        whole = len(values) == repeats and audit is not None and audit.result == "valid"
        whole = whole and not fields.get("conflict") and not state.open_doubts(task.id)
        fields["original_interval"] = earlier
        fields["agrees"] = (
            bool(earlier and whole and verdict.inside(fields["mean"], earlier)) if fields["verdict"] else None
        )
    if fields["verdict"] in ("blocked", "limited"):
        fields["category"] = fields["verdict"]
    return TaskReport(
        id=task.id,
        metric=task.metric,
        unit=task.unit,
        experiment=home.name if home else None,
        published=published.value if published else None,
        published_text=published.text if published else None,
        values=values,
        judged=exhibits.judged(state, task.id, exhibits.basis_of(values)),
        **fields,
    )


def settle(
    state: State,
    task: Task,
    values: list[float],
    runs: list[Execution],
    repeats: int,
    rule: Rule | None,
    own_seed: float | None,
) -> tuple[Verdict | None, str | None, str | None]:
    """The verdict, its reason and the next step. Nothing is `reproduced` without all its values and a clean audit."""
    published, audit, block = state.published.get(task.id), state.audits.get(task.id), state.blocks.get(task.id)
    if audit and audit.result == "invalid":
        return (
            "invalid",
            audit.reason,
            "The value was not measured as its task says. Correct the code at that place, or ask its authors.",
        )
    if block:
        return block.verdict, block.reason, addressed(block.next_step, state.run)
    if not audit and state.open:
        return None, None, None
    if failure := next((run.failure for run in runs if run.failure), None):
        return failure.verdict, failure.message, addressed(failure.next_step, state.run)
    if len(values) < repeats:
        got = f"only {len(values)} of {repeats} values" if values else "no value"
        return "blocked", f"The run ended with {got}.", "Start a new run."
    if rule and rule.conflict:
        return (
            "inconclusive",
            rule.conflict,
            "Correct the task, or where it says that its value is, and start a new run.",
        )
    if published and not published.bound and verdict.off_by_a_hundred(statistics.mean(values), published.value):
        key = "printed_as" if task.unit in ("%", "fraction") else "unit"
        if not task.printed_as and task.unit in (None, "%", "fraction"):
            reason = f"The scale is ambiguous: {values[0]:.6g} and {published.text} may be a fraction and a percentage."
            whose = "the program's output" if key == "printed_as" else "the published value"
            return "blocked", reason, f'Set `{key}` to "%" or "fraction" in the task, to say what {whose} is.'
    whole = all(place.text.isdecimal() for run in runs for place in run.observations[task.id].places)
    form: verdict.Form = "bound" if rule and rule.bound else "whole" if whole else "number"
    judged = verdict.judge(values, published, own_seed, form) if published else None
    leads = [lead for lead in (audit.leads if audit else ()) if lead.disposition == "uncertain"]
    if doubts := state.open_doubts(task.id):
        others = Audit(leads=tuple(lead for lead in leads if lead.patch not in {each.id for each in doubts}))
        reason = " ".join([*(each.detail for each in doubts), others.reason]).strip()
        first = doubts[0]
        approve = f"Or someone other than {first.author} can check it, then run `relay approve {state.run} {first.id}`."
        return "inconclusive", reason, f"{addressed(first.remedy, state.run)} {approve}"
    differs = judged and judged.verdict == "mismatch" and not any(lead.withholds for lead in leads)
    if (not audit or leads) and not differs:
        doubt = f"The audit is uncertain. {audit.reason}" if audit else "The values were not audited."
        patch = next((lead.patch for lead in leads if lead.patch), None)
        approve = f"Someone other than its author can read the repair, then run `relay approve {state.run} {patch}`."
        return "inconclusive", doubt, approve if patch else "Look into what the audit noticed, then start a new run."
    if published and published.doubt:
        return "inconclusive", published.doubt, "Check the value against the paper, and give it in a tasks file."
    if differs and state.experiments[runs[0].experiment].merged_processes:
        reason = (
            "The value differs, but it ran as one process where the authors ran several, which can change the result."
        )
        return "inconclusive", reason, "Run the authors' command on a machine with as many GPUs or cores as they had."
    return judged or ("measured", None, None)


def table_row(task: TaskReport) -> dict[str, str]:
    """A task's row in a table of verdicts, by column."""
    percent = "%" if task.unit == "%" else ""
    low, high = task.interval or (0, 0)
    unknown = "*" if task.values and not task.spread_known else ""
    return {
        "Task": task.id,
        "Metric": task.metric,
        "Published": task.published_text or "-",
        "Mean": "-" if task.mean is None else f"{task.mean:.5g}{percent}",
        "Digits": {True: "same", False: "differ", None: "-"}[task.digits_match],
        "Repeats": str(len(task.values)),
        "Interval": f"{low:.4g} to {high:.4g}{unknown}" if task.interval else "-",
        "Audit": task.audit_text or "-",
        "Verdict": task.verdict or "pending",
    } | ({} if task.agrees is None else {"Agrees": "yes" if task.agrees else "no"})


def cells(task: TaskReport) -> dict[str, str]:
    """`table_row`, with the names of columns that the first release had."""
    return {"Runs" if column == "Repeats" else column: cell for column, cell in table_row(task).items()}


def measured(task: TaskReport) -> str:
    """The mean, with as many decimals as the paper prints."""
    if task.mean is None:
        return "-"
    printed = re.fullmatch(r"[-−]?\d*(?:\.(\d+))?\s*%?(\s*[±(].*)?", task.published_text or "e")
    if not printed or (task.mean and abs(task.mean) < 10 ** -len(printed[1] or "")):
        return f"{task.mean:.5g}"
    is_whole = task.mean == round(task.mean)
    return f"{task.mean:.{len(printed[1] or '') + (not printed[1] and not is_whole)}f}"
