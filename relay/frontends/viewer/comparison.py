"""Compares two runs: their tasks, options, repairs and packages, side by side."""

from collections.abc import Mapping
from typing import NamedTuple

from relay.artifact.html.evidence import rule_text
from relay.frontends.viewer.run_view import RunView
from relay.report import TaskReport, dollars, table_row
from relay.state import State

Facts = Mapping[str, str | None]


class Pair(NamedTuple):
    name: str
    one: str | None
    other: str | None

    @property
    def differs(self) -> bool:
        return self.one != self.other


def paired(one: Facts, other: Facts) -> list[Pair]:
    every = (Pair(name, one.get(name), other.get(name)) for name in {**one, **other})
    return [pair for pair in every if pair.one or pair.other]


def task_facts(state: State, task: TaskReport) -> Facts:
    row, home = table_row(task), state.experiments.get(task.experiment or "")
    rule = home.rules.get(task.id) if home else None
    return {
        "Verdict": row["Verdict"],
        "Metric": task.metric,
        "Dataset": state.tasks[task.id].dataset,
        "Published": task.published_text,
        "Measured": row["Mean"] if task.values else None,
        "Scored executions": str(len(task.values)),
        "Interval": row["Interval"].removesuffix("*") if task.values else None,
        "Audit": task.audit_text,
        "Reason": task.reason,
        "Command": home.command if home else None,
        "Value read at": rule_text(rule) if rule else None,
    }


def run_facts(view: RunView) -> Facts:
    state, source = view.state, view.state.request.source
    options = state.request.options.model_dump(mode="json")
    return (
        {
            "Status": view.status,
            "Source's hash": source.tree[5:17],
            "Commit": source.commit,
            "Software": state.environment.software if state.environment else None,
            "Cost of language models": dollars(view.report.cost_usd),
            "Earlier attempts": str(view.report.earlier_attempts),
        }
        | {f"Option {name}": option_text(value) for name, value in options.items()}
        | {f"Program {each.name}": each.command for each in state.programs}
        | {each.id: each.reason for each in state.repairs}
    )


def option_text(value: object) -> str | None:
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items()]
    if isinstance(value, list):
        return ", ".join(value) or None
    return None if value is None or value is False else "yes" if value is True else str(value)


def packages(state: State) -> Facts:
    if not state.environment:
        return {}
    own = state.environment.own.items()
    return state.environment.packages | {
        f"{name}, for {experiment}": version for experiment, each in own for name, version in each.packages.items()
    }


class Comparison(NamedTuple):
    tasks: list[tuple[str, list[Pair]]]
    """The tasks that differ come first, and so do the packages."""
    run: list[Pair]
    packages: list[Pair]


def compared(one: RunView, other: RunView) -> Comparison:
    ours, theirs = ({task.id: task_facts(view.state, task) for task in view.report.tasks} for view in (one, other))
    tasks = [(name, paired(ours.get(name, {}), theirs.get(name, {}))) for name in ours | theirs]
    return Comparison(
        sorted(tasks, key=lambda task: not any(pair.differs for pair in task[1])),
        paired(run_facts(one), run_facts(other)),
        sorted(paired(packages(one.state), packages(other.state)), key=lambda pair: (not pair.differs, pair.name)),
    )
