"""Raises a doubt where a model or an agent chose a command that is not the authors', or a number whose label does
not fit the task. The task is then `inconclusive` until someone else approves.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from bots.planner.candidates import Candidates
from bots.planner.commands import AuthorsCommands
from bots.planner.decision import match_task
from bots.planner.fields import TriedCommand
from bots.planner.match import match_in
from bots.planner.plan import Plan
from bots.planner.survey import Survey
from bots.planner.task_fields import Wanted
from bots.planner.terms import STATISTICS
from bots.repository.code import Code
from bots.repository.readmes import readmes
from relay.artifact.patches import patched_paths
from relay.artifact.shipped import collect
from relay.records import Change, Doubt, Experiment, Rule, Task
from relay.text import one_line


class ChoiceCheck:
    """Finds who chose each command and each place of a value, and what speaks against their choice."""

    def __init__(self, plan: Plan, offered: Candidates) -> None:
        self.plan, self.state, self.offered = plan, plan.state, offered
        self.model = self.state.request.options.model_for("planner") or "a model"

    @cached_property
    def editors(self) -> dict[str, str]:
        """The documents and scripts that a patch has touched, each with its author."""
        code = self.plan.code
        touched = {path: each.author for each in self.state.repairs if each.author for path in patched_paths(each.diff)}
        documents = readmes(code)
        return {
            path: who
            for path, who in touched.items()
            if path in documents or (path in code.tree and code.is_shell(path))
        }

    @cached_property
    def authors(self) -> Candidates:
        """A command does not become the authors' by being written into their README."""
        if not self.editors:
            return self.offered
        now, source = self.plan.code.tree, self.state.request.source
        tree = now.only(now.entries.keys() - self.editors.keys()) | self.plan.turn.tree(source.tree).only(self.editors)
        return Candidates(Survey(Code(tree)), source.name)

    def doubts(self, runs: Iterable[TriedCommand]) -> tuple[Doubt, ...]:
        """All the planner's doubts, old and new. An agent under evaluation sees no value to choose by."""
        found = [each for each in self.state.doubts.get("planner", ()) if each.kind == "objection"]
        for run in () if self.state.request.attempt else runs:
            task = run.wanted.task
            if (home := self.plan.home(task.id)) and task.id in home.rules:
                found += self.of_command(task, home)
                found += (self.as_recorded(each, home) for each in self.of_reading(run, home.rules[task.id]))
        shared: dict[Doubt, tuple[str, ...]] = {}
        for each in found:  # one approval serves all the tasks of a command
            key = each.model_copy(update={"tasks": ()})
            shared[key] = (*shared.get(key, ()), *each.tasks)
        return tuple(each.model_copy(update={"tasks": tuple(dict.fromkeys(tasks))}) for each, tasks in shared.items())

    def as_recorded(self, doubt: Doubt, home: Experiment) -> Doubt:
        """An approval holds for a doubt's words, so those of an earlier version stay until there is new output."""
        if any(run.experiment == home.name for run in self.state.executions[self.state.tries_from :]):
            return doubt
        for old in self.state.doubts.get("planner", ()):
            is_same_choice = (old.kind, old.author, old.basis) == (doubt.kind, doubt.author, doubt.basis)
            if is_same_choice and doubt.tasks[0] in old.tasks:
                return doubt.model_copy(update={"detail": old.detail})
        return doubt

    def chooser_of_command(self, task: Task, home: Experiment) -> str | None:
        for change in reversed(self.state.changes):
            if home.name in change.commands and not home.candidate:
                return change.author
            if "command" in change.fields.get(task.id, ()):
                return None if is_persons(change) and self.was_offered(change) else change.author
        return self.model if task.id in self.plan.given else next(iter(self.editors.values()), None)

    def was_offered(self, change: Change) -> bool:
        """What an edited README offers is no choice among the authors' commands."""
        return not self.editors and change.reason in self.state.questions[change.question or ""][0].choices

    def departure(self, task: Task, home: Experiment) -> str | None:
        wanted = Wanted.of(task)
        own = self.authors.typed(task.command, wanted) if task.command else None
        edits = frozenset(each.value for each in home.settings if each.kind == "edit")
        return AuthorsCommands(self.authors, wanted, own).departure(home.command, home.workdir, edits)

    def of_command(self, task: Task, home: Experiment) -> Iterator[Doubt]:
        author = self.chooser_of_command(task, home)
        if author and (how := self.departure(self.state.first_tasks.get(task.id, task), home)):
            yield Doubt(
                kind="command",
                author=author,
                tasks=(task.id,),
                place=home.launcher,
                detail=f"{author} chose `{one_line(home.shown, 200)}`. Unlike the authors' commands, it {how}.",
                remedy="Run `relay take RUN`, and hand back one of the authors' commands.",
                basis=f"{home.workdir}\n{home.command}",
            )

    def chooser_of_reading(self, task: str, rule: Rule) -> str | None:
        """A person's own answer confirms a reading."""
        if rule.located_by == "model":
            return self.model
        for change in reversed(self.state.changes):
            if task in change.rules or change.fields.get(task, {}).keys() - {"command"}:
                return None if is_persons(change) else change.author
        return None

    def of_reading(self, run: TriedCommand, rule: Rule) -> Iterator[Doubt]:
        task = run.wanted.task
        author = None if rule.conflict else self.chooser_of_reading(task.id, rule)
        first = Wanted.of(self.state.first_tasks.get(task.id, task))
        if author and (why := why_unconfirmed(run.for_task(first), rule)):
            yield Doubt(
                kind="reading",
                author=author,
                tasks=(task.id,),
                place="experiments/plan.json",
                detail=f'{author} chose where "{task.metric}" is read, and the output does not confirm it: {why}.',
                remedy="Start a new run, with the task's `metric` worded as the output labels the value.",
                basis=f"{run.candidate.text}\n{rule.model_dump_json(exclude_defaults=True)}",
            )


def is_persons(change: Change) -> bool:
    return change.kind == "answer" and not change.by_agent


def why_unconfirmed(run: TriedCommand, rule: Rule) -> str | None:
    """Why the task, as it was first given, does not by itself lead to the value that this rule reads."""
    match = match_task(run)
    match = match if match.rule else match_in(run)
    ours, theirs = value_and_hits(run, rule), value_and_hits(run, match.rule)
    if not ours or not match.rivals:
        return "no number is labelled as the task names it"
    if not theirs or not match.rule:
        return match.doubt
    reading = run.catalogue.at(ours[1][-1], rule.key)
    # The same value may stand in two places, as in a log and in a results file.
    label = {*reading.label, *reading.topic} if reading else set()
    agrees = run.wanted.quantity in label and label & STATISTICS <= set(run.wanted.words)
    places = [[(hit.file, hit.line, hit.text) for hit in hits] for _, hits in (ours, theirs)]
    same = math.isclose(ours[0], theirs[0], rel_tol=1e-3) and rule.best_by == match.rule.best_by
    if same and (places[0] == places[1] or agrees):
        return None
    return f"the task's wording fits another number, in {match.rivals[0].last.place}"


def value_and_hits(run: TriedCommand, rule: Rule | None) -> tuple[float, list[collect.Hit]] | None:
    with suppress(collect.NoValue):
        if rule:
            hits = run.catalogue.hits(rule)
            return collect.observe(rule.model_dump(), [hits])[0], hits
    return None
