"""An evaluation's results as tables and a plot."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from relay.operations.evaluation.attempts import Result
from relay.operations.evaluation.study import CONDITIONS
from relay.records import Record
from relay.report import dollars
from relay.text import as_csv, duration
from relay.text.templates import templates_of


class Line(Record):
    """One agent under one condition."""

    agent: str
    given: str
    tasks: int
    """Each task counts once for each attempt."""
    successes: int
    uncertain: int
    recoveries: int | None
    """Failures with the raw code that are successes here, in the attempt of the same number."""
    reversals: int | None
    first_scored_seconds: float | None
    """The median, over the attempts that got that far."""
    cost_usd: float | None
    cost_per_success_usd: float | None

    @property
    def cells(self) -> dict[str, str]:
        return {
            "Agent": self.agent,
            "Given": self.given,
            "Success": f"{self.successes} of {self.tasks} ({self.successes / self.tasks:.0%})",
            "Audit uncertain": str(self.uncertain),
            "Recoveries": "-" if self.recoveries is None else str(self.recoveries),
            "Reversals": "-" if self.reversals is None else str(self.reversals),
            "Time to score": "-" if self.first_scored_seconds is None else duration(self.first_scored_seconds),
            "Cost": dollars(self.cost_usd),
            "Cost per success": dollars(self.cost_per_success_usd) if self.successes else "-",
        }


def summarise(results: Sequence[Result]) -> list[Line]:
    groups = defaultdict(list)
    for result in sorted(results, key=lambda each: (each.agent, list(CONDITIONS).index(each.given))):
        groups[result.agent, result.given].append(result)
    won = {
        key: {(each.head, each.number, task.task): task.outcome == "success" for each in group for task in each.tasks}
        for key, group in groups.items()
    }
    lines = []
    for (agent, given), group in groups.items():
        now, raw = won[agent, given], won.get((agent, "raw"), {}) if given != "raw" else {}
        pairs = [(raw[key], now[key]) for key in now if key in raw]
        times = [each.first_scored_seconds for each in group if each.first_scored_seconds is not None]
        costs, successes = [each.cost_usd for each in group if each.cost_usd is not None], sum(now.values())
        cost = sum(costs) if len(costs) == len(group) else None
        lines.append(
            Line(
                agent=agent,
                given=given,
                tasks=len(now),
                successes=successes,
                uncertain=sum(task.outcome == "uncertain" for each in group for task in each.tasks),
                recoveries=pairs.count((False, True)) if pairs else None,
                reversals=pairs.count((True, False)) if pairs else None,
                first_scored_seconds=statistics.median(times) if times else None,
                cost_usd=cost,
                cost_per_success_usd=cost / successes if cost is not None and successes else None,
            )
        )
    return lines


def write(results: Sequence[Result], out: Path) -> list[Line]:
    lines, render = summarise(results), templates_of(__package__).get_template
    hidden = {"tasks", "head", "terms"}
    rows = [each.model_dump(exclude=hidden) | task.model_dump() for each in results for task in each.tasks]
    whole = {"summary": [each.model_dump() for each in lines], "attempts": [each.model_dump() for each in results]}
    (out / "results.json").write_text(json.dumps(whole, indent=1) + "\n")
    (out / "results.csv").write_text(as_csv(rows), "utf-8-sig", newline="")
    (out / "summary.md").write_text(render("summary.md.j2").render(lines=lines, results=results), "utf-8")
    (out / "success.svg").write_text(render("success.svg.j2").render(lines=lines), "utf-8")
    return lines
