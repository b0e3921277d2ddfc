"""Gathers from a run's state what the templates of the guide and the change record show."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from bots.execution.preamble import preamble
from bots.repository.code import PROGRAMS
from relay.artifact.descriptions import SUSPICIONS
from relay.artifact.ignored_files import fates
from relay.artifact.patches import changed_paths
from relay.bot import Turn
from relay.records import Ambiguity, Experiment, Rule
from relay.report import report, table_row
from relay.state import addressed
from relay.text import duration


class Pitfall(NamedTuple):
    symptom: str
    cause: str
    fix: str
    output: str = ""


class Guide:
    suspicions = SUSPICIONS

    def __init__(self, turn: Turn) -> None:
        self.state = state = turn.state
        self.source, self.options, self.environment = state.request.source, state.request.options, state.environment
        self.report, self.scored = report(state.as_finished()), state.scored()
        self.rows = [table_row(task) for task in self.report.tasks]
        self.last_execution = state.executions[-1] if state.executions else None
        self.peak_memory = max((run.peak_memory for run in state.executions), default=0)
        self.runnable = state.runnable()
        self.total_seconds = sum(self.seconds(each) or 0 for each in self.runnable)
        original, refined = turn.tree(self.source.tree), turn.tree(state.code)
        self.edited = changed_paths(original, refined)
        self.ignored = by_folder(fates(state, turn.blobs))
        self.ambiguities = merged([*state.ambiguities, *self.open_choices()])
        self.pitfalls = list({each.symptom: each for each in self.find_pitfalls()}.values())
        self.unsettled = [task for task in self.report.tasks if task.verdict not in ("reproduced", "measured")]

    def seconds(self, experiment: Experiment) -> float | None:
        times = [run.seconds for run in self.scored[experiment.name] if not run.failure]
        return statistics.median(times) if times else None

    def time_of(self, experiment: Experiment) -> str:
        ran = (each for each in self.report.programs if each.experiment == experiment.name and each.status == "ran")
        seconds = self.seconds(experiment) or next((each.seconds for each in ran), None)
        return duration(seconds) if seconds else "not known"

    def script(self, experiment: Experiment) -> str:
        return "\n".join([*preamble(experiment), experiment.command])

    def inputs(self, experiment: Experiment) -> list[str]:
        read = [path for run in self.scored[experiment.name][:1] for path in run.read or ()]
        return [path for path in read if not path.endswith(PROGRAMS) and path not in experiment.cleared]

    def is_constant(self, experiment: Experiment) -> bool:
        values = [[each.value for each in run.observations.values()] for run in self.scored[experiment.name]]
        return len(values) > 1 and all(each == values[0] for each in values)

    def where(self, rule: Rule) -> str:
        """Where in the output a value is read, in words."""
        file = f"`{rule.file}`" if rule.file else "`stdout.log` or `stderr.log`"
        number = rule.occurrence or 0
        ordinal = "th" if abs(number) % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(abs(number) % 10, "th")
        counted = f"the {abs(number)}{ordinal}{'-last' * (number < 0)}"
        which = {0: "the", -1: "the last", 1: "the first"}.get(number, counted)
        if rule.folds:
            which = f"the {rule.statistic} of every"
        elif rule.best_by:
            which = f"where `{rule.best_by}` is first at its {'lowest' if rule.lowest else 'highest'}, the"
        if rule.key:
            row = "".join(f", where `{column}` is `{cell}`" for column, cell in rule.row.items())
            return f"{which} `{rule.key}` in {file}{row}"
        return f"{which} match of `{rule.pattern}` in {file}" + (f", after `{rule.after}`" if rule.after else "")

    def evidence(self, task: str, experiment: str) -> str | None:
        """The task's first scored value as it was printed, and where."""
        for run in self.scored[experiment]:
            if found := run.observations.get(task):
                scale = "" if found.scale == 1 else f", times {found.scale:g}"
                place = found.places[0]
                file = f"provenance/evidence/{experiment}/run{run.repetition}/{place.file}"
                return f"`{place.text}`{scale}, at line {place.line} of `{file}`"
        return None

    def open_choices(self) -> Iterator[Ambiguity]:
        tasks = tuple(self.state.tasks)
        if self.environment and (recipe := self.environment.recipe):
            location = ", ".join(self.environment.read_from) or "the imports"
            pinned = {pin.partition("==")[0] for pin in recipe.pins if "==" in pin}
            names = self.environment.packages.keys() - pinned - {"python", "pip", "setuptools", "wheel"}
            if any(recipe.python or (name.startswith("r-") and not recipe.r_pins) for name in names):
                yield Ambiguity(
                    type="environment",
                    location=location,
                    gap="The authors do not fix every package's version.",
                    resolution=f"Defaults change between releases, so this uses {self.environment.software}.",
                    sensitivity="medium",
                    tasks=tasks,
                )
            for name, own in self.environment.own.items():
                gap = f"{name} does not run in the environment of the other experiments."
                served = self.state.experiments[name].tasks if name in self.state.experiments else ()
                resolution = " ".join([f"It has its own: {own.software}.", *own.recipe.departures[-1:]])
                yield Ambiguity(type="environment", location=location, gap=gap, resolution=resolution, tasks=served)
            for departure in recipe.departures:
                gap = "The packages that the code asks for could not be used as they stand."
                yield Ambiguity(type="environment", location=location, gap=gap, resolution=departure, tasks=tasks)
        for change in self.state.changes:
            if change.question:
                question, asked = self.state.questions[change.question]
                resolution = f"{change.author} answered: {change.reason}"
                yield Ambiguity(
                    type="question", location=change.question, gap=question.text, resolution=resolution, tasks=asked
                )
        for task in self.report.tasks:
            for assumed in task.assumed:
                gap = "The task does not say exactly which number is meant."
                yield Ambiguity(type="reading", location="the output", gap=gap, resolution=assumed, tasks=(task.id,))
        for experiment in self.runnable:
            if experiment.seeded:
                also = " The authors' seed is scored too." * bool(experiment.own_seeds and experiment.trials == 1)
                yield Ambiguity(
                    type="seed",
                    location=experiment.launcher,
                    gap="The program takes a seed, and the command does not say which the paper used.",
                    resolution=f"Seeds count up from 0. They were fixed before any score was seen.{also}",
                    sensitivity="medium",
                    tasks=experiment.tasks,
                )

    def find_pitfalls(self) -> Iterator[Pitfall]:
        repaired = {repair.symptom for repair in self.state.repairs}
        for repair in self.state.repairs:
            yield Pitfall(
                repair.symptom,
                repair.reason,
                "Already done, in the launcher." if not repair.diff else "Already done; change_log.md has the edit.",
            )
        last = {run.experiment: run for run in self.state.executions}
        for run in self.state.executions:
            if not run.failure or (run.failure.message in repaired and run is not last[run.experiment]):
                continue
            symptom = run.failure.message
            if run.experiment not in self.state.experiments:
                cause = f"It comes from {run.experiment}, a command that was tried and is not used."
                yield Pitfall(symptom, cause, "Use the launchers.")
            elif run is last[run.experiment]:
                cause = f"Not known. It stops the experiment `{run.experiment}`."
                advice = addressed(run.failure.next_step, self.state.run)
                yield Pitfall(symptom, cause, advice, run.failure.context[-1200:])
            elif run.failure.kind == "network":
                cause = "The code downloads data."
                yield Pitfall(symptom, cause, "Use the launchers, which serve it from checked copies.")
            else:
                cause = "The code does not work with every set of packages."
                yield Pitfall(symptom, cause, "Use the locked environment.")
        for attempt in self.environment.attempts if self.environment else ():
            yield Pitfall(
                f"Installing fails with {attempt}",
                "That set of versions can no longer be installed.",
                "Use the locked environment.",
            )
        for experiment in self.runnable:
            for file in experiment.cleared:
                yield Pitfall(
                    f"`src/{file}` holds a result before anything has run.",
                    "It ships with the code, and could be mistaken for a new result.",
                    f"The launcher first {'empties' if file in experiment.emptied else 'deletes'} its working copy.",
                )
        for review in [each for each in self.state.reviews if each.checkpoint == "runs"][-1:]:
            for finding in review.findings:
                if not finding.passed and "model" in finding.check:
                    yield Pitfall(finding.detail, "A language model noticed it in the output.", "None was tried.")
        for check in self.report.failed_checks:
            yield Pitfall(check, "A check of this artifact failed while it was built.", "None was found.")


def by_folder(fates: dict[str, str]) -> list[tuple[list[str], str]]:
    """Groups the files that share a folder and were included, or left out, for the same reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for path, fate in fates.items():
        groups.setdefault((path.rpartition("/")[0], fate), []).append(path)
    return [(paths, fate) for (_, fate), paths in groups.items()]


def merged(found: list[Ambiguity]) -> list[Ambiguity]:
    """Joins the entries that differ only in their tasks."""
    tasks: dict[Ambiguity, dict[str, None]] = {}
    for each in found:
        tasks.setdefault(each.model_copy(update={"tasks": ()}), {}).update(dict.fromkeys(each.tasks))
    return [each.model_copy(update={"tasks": tuple(names)}) for each, names in tasks.items()]
