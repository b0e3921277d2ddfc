"""The sentences of `report_for_authors.md`: the outcome, and the changes that a checker would ask for."""

import re
from collections import Counter
from collections.abc import Container, Iterator

from bots.distiller.guide import Guide
from bots.repository.code import Code
from bots.repository.readmes import readmes
from relay.bot import Turn
from relay.report import TaskReport, measured
from relay.report.exhibits import STANDING
from relay.text import count

OUR_OWN = re.compile(r"^Not installed|later R\.$|conda-forge|cannot be reached|^The README does not|^The set-up step")
"""Matches the builder's reasons for changing the authors' packages that are no fault of theirs."""
MOST_VALUES = 40
"""How many differing values are listed one by one."""


class AuthorsReport:
    def __init__(self, turn: Turn, guide: Guide) -> None:
        self.guide, self.state, self.report = guide, guide.state, guide.report
        self.code = Code(turn.tree(guide.source.tree))
        self.tasks = [task for task in self.report.tasks if task.published_text]
        self.differing = [task for task in self.tasks if task.values and STANDING[task.verdict] != "agrees"]
        self.near = [task for task in self.tasks if task.verdict == "reproduced" and task.digits_match is False]
        self.seconds = sum(run.seconds for run in (*self.state.executions, *self.state.probes))

    def outcome(self) -> Iterator[str]:
        standings = Counter(STANDING[task.verdict] for task in self.tasks)
        invalid = sum(task.verdict == "invalid" for task in self.tasks)
        total = count(len(self.tasks), "published value")
        if standings["agrees"]:
            yield f"We reproduced {standings['agrees']} of {total}."
        elif self.tasks:
            yield (
                f"We reproduced none of the {total}." if self.tasks[1:] else "We did not reproduce the published value."
            )
        for number, one, many in (
            (standings["differs"] - invalid, "differs from the paper", "differ from the paper"),
            (invalid, "is not measured by the code", "are not measured by the code"),
            (standings["open"], "could not be settled", "could not be settled"),
            (standings["missing"], "was not obtained", "were not obtained"),
        ):
            yield from [f"{count(number, 'value')} {one if number == 1 else many}."] * bool(number)
        if unread := sum(not each.rows for each in self.state.tables.values()):
            yield f"We could not read the numbers of {count(unread, 'table')}."
        yield from [self.report.programs_text] * bool(self.report.programs)
        if unseen := sum(each.standing == "open" for each in self.report.exhibits if each.figures):
            yield f"{count(unseen, 'figure')} must still be compared with the paper by eye."

    def place(self, task: TaskReport) -> str:
        """Where the paper has the value."""
        own = self.state.tasks[task.id]
        cell = self.state.cells.get(task.id)
        part = f" ({cell.part})" if cell and cell.part and cell.part[0] != "#" else ""
        return f"{own.where}{part}" if cell else ", ".join(filter(None, [own.where, own.metric, own.dataset]))

    def row(self, task: TaskReport) -> tuple[str, ...]:
        leads = [
            f"{lead.place}: {lead.detail} {lead.effect}" for lead in task.findings if lead.disposition != "refuted"
        ]
        remark = leads[0] if task.verdict != "mismatch" and leads else task.reason or ""
        published = task.published_text or ""
        return self.place(task), published, measured(task) + "%" * ("%" in published), remark

    def by_table(self, verdict: str, besides: Container[str | None] = ()) -> Counter[str]:
        """How many values of each table have this verdict, without those that a person judged to match."""
        found = (task for task in self.tasks if task.verdict == verdict and task.experiment not in besides)
        return Counter(self.table_of(task) for task in found if not (task.judged and task.judged.outcome == "matches"))

    def table_of(self, task: TaskReport) -> str:
        """The table that has the value, or else the value's own name."""
        return re.split("[:,]", self.state.tasks[task.id].where or "")[0] or self.place(task)

    def judged_by_hand(self) -> Iterator[str]:
        groups: dict[tuple[str, str], list[TaskReport]] = {}
        for task in (each for each in self.tasks if each.judged):
            groups.setdefault((self.table_of(task), str(task.judged)), []).append(task)
        for (table, judged), tasks in groups.items():
            yield f"{f'{table}, {len(tasks)} values' if tasks[1:] else self.place(tasks[0])}: {judged}."

    def required(self) -> Iterator[str]:
        for each in self.report.exhibits:
            if each.standing == "differs" and each.kind == "figure":
                yield f"Check {each.name}. {each.text.removeprefix('Made; ')}"
        for name, number in self.by_table("mismatch").items():
            yield f"Correct the paper or the code for {name}. They differ in {count(number, 'value')}, listed above."
        for name in self.by_table("invalid"):
            yield f"Have the code compute {name}, or say where it comes from. The table above says what we found."
        for program in self.report.programs:
            if program.status == "failed":
                yield f"Make `{program.command}` run, or say what it needs. It stopped with: {program.reason}"
            elif "licensed" in (program.reason or "") or "needs a value" in (program.reason or ""):
                yield f"Say in the README what `{program.command}` needs. {program.reason}"
        reported = {each.experiment for each in self.report.programs if each.status != "ran"}
        for run in {run.experiment: run for run in self.state.executions}.values():
            if run.failure and run.experiment not in reported and run.experiment in self.state.experiments:
                reported.add(run.experiment)
                command = self.state.experiments[run.experiment].shown
                yield f"Make `{command}` run, or say what it needs. It stopped with: {run.failure.message}"
        without_program = self.by_table("blocked", besides=self.state.experiments)
        for name, number in self.by_table("blocked", besides=reported - {None}).items():
            some = without_program[name] if reported else 0
            cause = "The cause" if some == number else f"For {some} of them, the cause"
            perhaps = f" {cause} may be a program that did not run." * bool(some)
            yield f"Say where the code gives {name}. We could not tell that for {count(number, 'value')}.{perhaps}"
        for repair in {each.reason: each for each in self.state.repairs if each.kind != "convenience"}.values():
            how = "We edited the code, as change_log.md shows" if repair.diff else "We worked around it"
            yield f"Fix what stopped the code: {repair.symptom.rstrip('.')}. {how}. {repair.reason}"
        departures = self.state.environment.recipe.departures if self.state.environment else ()
        if theirs := [each for each in departures if not OUR_OWN.search(each)]:
            more = f" change_log.md has {count(len(theirs) - 2, 'more change')}." * (len(theirs) > 2)
            yield f"Correct the list of packages, which could not be used as it stands. {' '.join(theirs[-2:])}{more}"
        if self.state.request.data:
            yield "Deposit the data that we were given apart from the code, or say how a reader can get access to it."

    def suggested(self) -> Iterator[str]:
        environment = self.state.environment
        if not readmes(self.code):
            yield "Add a README that says which programs to run, in which order, and what each one makes."
        elif any(each.found_in == "the repository's files" for each in self.state.programs):
            yield "List in the README the programs to run, in order, each with the tables and figures that it makes."
        if environment and any(
            each.type == "environment" and each.sensitivity == "medium" for each in self.guide.ambiguities
        ):
            yield "Record the version of every package. The folder setup/ lists those that we used."
        if environment and environment.downloads:
            yield "Deposit the files that the code downloads, since addresses stop working."
        if any(task.spread_known for task in self.tasks) and not any(each.own_seeds for each in self.guide.runnable):
            yield "Fix the random seed. The values changed from one execution to the next."
        if self.near:
            yield f"Check {count(len(self.near), 'value')} that came close to the paper's, but not to every digit."
        if any(each.name.startswith("shown figure") for each in self.report.figures):
            yield "Save each figure to a file with its number in the paper as its name. Some are only shown on screen."
        for program in (each for each in self.report.programs if each.status == "limited"):
            yield f"Say how much time and memory `{program.command}` needs, as we could not finish it."
        if not self.state.licence:
            yield "Add a licence, so that readers may use the code."
