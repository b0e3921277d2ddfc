"""What a run amounts to: a verdict on each task, derived from the state."""

import statistics
from datetime import datetime
from typing import Any, Literal

from relay import verdict
from relay.records import Execution, Record, Task
from relay.state import State

Verdict = Literal["reproduced", "inconclusive", "mismatch", "blocked", "limited", "invalid", "measured"]


class TaskReport(Record):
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
    """False when all observations are the same: that may be a fixed seed, and says nothing of other seeds."""
    verdict: Verdict | None = None
    """None until the task is settled."""
    category: Literal["stable", "variable", "outside", "blocked", "limited"] | None = None
    """The method's own category, which goes by the interval alone."""
    audit: Literal["valid", "uncertain", "invalid"] | None = None
    reason: str | None = None
    next_step: str | None = None


class Report(Record):
    run: str
    status: Literal["running", "waiting", "finished", "cancelled"]
    source: str
    started: datetime | None
    artifact: str | None = None
    head: str
    events: int
    cost_usd: float = 0.0
    tasks: list[TaskReport]
    failed_checks: list[str]

    @property
    def all_well(self) -> bool:
        good = all(task.verdict in ("reproduced", "measured") for task in self.tasks)
        return self.status == "finished" and good and not self.failed_checks


def report(state: State, artifact: str | None = None) -> Report:
    scored = state.scored()
    homes = {task: name for name, experiment in state.experiments.items() for task in experiment.tasks}
    package = [review for review in state.reviews if review.checkpoint == "package"][-1:]
    failed = [f"{each.check}: {each.detail}" for review in package for each in review.findings if not each.passed]
    return Report(
        run=state.run,
        status=state.status,
        source=state.request.source.name,
        started=state.began,
        artifact=artifact,
        head=state.head,
        events=state.seq,
        tasks=[
            task_report(state, task, homes.get(task.id), scored.get(homes.get(task.id, ""), []))
            for task in state.tasks.values()
        ],
        failed_checks=[*state.faults, *failed],
    )


def task_report(state: State, task: Task, experiment: str | None, runs: list[Execution]) -> TaskReport:
    values = [run.observations[task.id].value for run in runs if task.id in run.observations]
    published, audit = state.published.get(task.id), state.audits.get(task.id)
    fields: dict[str, Any] = {"audit": audit.result if audit else None}
    if values:
        mean, bounds = statistics.mean(values), verdict.interval(values)
        steady = "stable" if verdict.variability(values, published.value if published else mean) <= 10 else "variable"
        fields |= {"mean": mean, "variability": steady, "spread_known": len(set(values)) > 1}
        fields["interval"] = tuple(float(f"{bound:.12g}") for bound in bounds)
        if published:
            fields["category"] = steady if verdict.inside(published.value, bounds) else "outside"
    fields["verdict"], fields["reason"], fields["next_step"] = settle(state, task, values)
    if fields["verdict"] in ("blocked", "limited"):
        fields["category"] = fields["verdict"]
    return TaskReport(
        id=task.id,
        metric=task.metric,
        unit=task.unit,
        experiment=experiment,
        published=published.value if published else None,
        published_text=published.text if published else None,
        values=values,
        **fields,
    )


def settle(state: State, task: Task, values: list[float]) -> tuple[Verdict | None, str | None, str | None]:
    """The verdict, its reason and the next step. Nothing is `reproduced` without every repetition and a clean audit."""
    published, audit, block = state.published.get(task.id), state.audits.get(task.id), state.blocks.get(task.id)
    if audit and audit.result == "invalid":
        return "invalid", audit.reason, "Look at the place named: the value is not a fresh measurement."
    if block:
        return block.verdict, block.reason, block.next_step
    if not audit and state.status == "running":
        return None, None, None
    repeats = state.request.options.repeats
    if len(values) < repeats:
        return "blocked", f"The run ended with {len(values)} of {repeats} values.", "Start a new run."
    if published and verdict.off_by_a_hundred(statistics.mean(values), published.value):
        key = "printed_as" if task.unit in ("%", "fraction") else "unit"
        if not task.printed_as and task.unit in (None, "%", "fraction"):
            reason = f"The scale is ambiguous: {values[0]:.6g} and {published.text} may be a fraction and a percentage."
            whose = "the program's output" if key == "printed_as" else "the published value"
            return "blocked", reason, f'Set `{key}` to "%" or "fraction" in the task, to say what {whose} is.'
    judged = verdict.judge(values, published) if published else None
    if (not audit or audit.result == "uncertain") and not (judged and judged.verdict == "mismatch"):
        doubt = f"The audit is uncertain. {audit.reason}" if audit else "The values were not audited."
        return "inconclusive", doubt, "Settle the doubt named, then start a new run."
    return judged or ("measured", None, None)


def cells(task: TaskReport) -> dict[str, str]:
    """A task's row in a table of verdicts, by column."""
    percent = "%" if task.unit == "%" else ""
    low, high = task.interval or (0, 0)
    unknown = "*" if len(task.values) > 1 and not task.spread_known else ""
    return {
        "Task": task.id,
        "Metric": task.metric,
        "Published": task.published_text or "-",
        "Mean": "-" if task.mean is None else f"{task.mean:.5g}{percent}",
        "Runs": str(len(task.values)),
        "Interval": f"{low:.4g} to {high:.4g}{unknown}" if task.interval else "-",
        "Audit": task.audit or "-",
        "Verdict": task.verdict or "pending",
    }
