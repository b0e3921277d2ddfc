"""After the unscored executions: records where each task's value is read, moves it to its next command, or asks."""

from dataclasses import replace
from functools import cache, cached_property

from bots import routing
from bots.execution.executor import outputs_of
from bots.model_tools import ModelTools
from bots.planner.candidates import Candidate, Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.catalogue.line_filter import NamedNumbers
from bots.planner.decision import Ask, Located, Offer, Try, check_place, decide, start, unsupported_hint
from bots.planner.fields import Observed, TriedCommand
from bots.planner.plan import Plan
from bots.planner.proposals import proposals
from bots.planner.survey import Survey
from bots.planner.tables import is_cell
from bots.planner.tables.labels import other_caption, siblings
from bots.planner.task_fields import Wanted, numbers_named_by
from bots.planner.terms import mentioned, terms
from relay.artifact.shipped import collect
from relay.bot import Turn
from relay.models.conversation import NoAnswer
from relay.records import UNNAMED, Ambiguity, Block, Experiment, Failure, Placement, Request, Rule, Task
from relay.text import one_line

UNPLACED = "Check it by hand with `relay judge RUN`, or run `relay take RUN` and give it a `command` and a `pattern`."


class ValueFinder:
    """Takes the open tasks through `decision`, and gathers what comes of it for the turn's outcome."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.state, self.model_tools = turn, turn.state, ModelTools(turn)
        self.plan = Plan(turn, self.model_tools.code)
        self.offered = Candidates(Survey(self.model_tools.code), self.state.request.source.name)
        self.observed = cache(self.observe)
        tries = self.state.executions[self.state.tries_from :]  # a hand-back may have fixed what failed before it
        self.failures = {run.experiment: run.failure for run in tries if run.purpose != "scored"}
        self.chosen = {task: rule for change in self.state.adopting for task, rule in change.rules.items()}
        self.asks: dict[str, Ask] = {}
        self.blocks: list[Block] = []
        self.notes: list[Ambiguity] = []
        self.proposed: list[Task] = []
        self.has_proposed = False
        self.requests: list[Request] = []
        self.moved: list[Experiment] = []
        self.retried: list[str] = []
        self.no_answer: NoAnswer | None = None
        self.earlier: dict[str, Rule] = {}
        """Where someone had placed a value before the code was patched."""
        for each in self.state.live:
            if self.state.is_patched(each) and each.name in self.state.discovered:
                self.forget_readings(each)

    def forget_readings(self, experiment: Experiment) -> None:
        """A patch may have moved a value, or changed what its line means."""
        del self.plan.read_from[experiment.name]
        for task in (task for task in self.state.unblocked(experiment) if task in experiment.rules):
            rule = experiment.rules[task]
            self.chosen.pop(task, None)
            # A person confirmed a line. "The last like it" may be another one now, which they never saw.
            is_pinned = rule.occurrence is None or rule.among is not None
            if rule.located_by in ("model", "pattern") or (rule.located_by == "person" and is_pinned):
                self.earlier[task] = rule
            self.plan.drop_rule(task)

    def observe(self, name: str) -> Observed:
        run = self.state.discovered[name]
        return Observed(Catalogue(outputs_of(self.turn, run).get("trial0", {}), self.named), run.read, run.options)

    @cached_property
    def named(self) -> NamedNumbers:
        return numbers_named_by(map(Wanted.of, self.state.tasks.values()))

    def seen(self, experiment: Experiment) -> Observed | str | None:
        """What it did, or why it stopped. None if it has yet to run."""
        if failure := self.failures.get(experiment.name):
            return routing.stop_reason(experiment, failure)
        return self.observed(experiment.name) if experiment.name in self.state.discovered else None

    def candidate(self, experiment: Experiment, wanted: Wanted) -> Candidate:
        task = wanted.task
        given = bool(task.command or task.id in self.plan.given or self.state.request.attempt)
        known = (each for each in self.offered.of(wanted) if each.text == experiment.candidate)
        found = next(known, None) or replace(
            self.offered.typed(experiment.bare_command, wanted, experiment.workdir), settings=experiment.settings
        )
        return replace(found, given=given)

    def run(self, task: Task) -> TriedCommand | None:
        """What the task's present experiment did. None if it failed or has yet to run."""
        home, wanted = self.plan.home(task.id), Wanted.of(task)
        if home and isinstance(seen := self.seen(home), Observed):
            return TriedCommand(self.offered, self.candidate(home, wanted), seen, wanted)
        return None

    def is_open(self, task: Task) -> bool:
        """A blocked task is open only if its command failed in a way that another may not."""
        home, block = self.plan.home(task.id), self.state.blocks.get(task.id)
        if not home or task.id in home.rules:
            return not home and not block and is_cell(self.state, task)
        if not block:
            return self.seen(home) is not None
        may_move = block.verdict == "blocked" and not block.retry and task != UNNAMED
        return may_move and bool(self.failures.get(home.name)) and not self.candidate(home, Wanted.of(task)).given

    def read(self, task: Task) -> None:
        run = self.run(task)
        if run and task == UNNAMED:
            self.propose(run)
        elif run and task.id in self.chosen:
            self.conclude(task, check_place(run, self.chosen[task.id]))
        elif run and task.id in self.earlier and isinstance(kept := check_place(run, self.earlier[task.id]), Located):
            self.conclude(task, kept)
        elif is_cell(self.state, task) and task.id not in self.plan.given and self.plan.has_programs:
            self.match_cell(task)
        else:
            self.match(task)

    def match_cell(self, task: Task) -> None:
        """Finds a table's cell: by the file that the paper includes, else by label, else by the other cells."""
        state, known, wanted = self.state, self.plan.known, Wanted.of(task)
        placed = state.placed.places.get(task.id) if state.placed else None
        trials = home.trials if (home := self.plan.home(task.id)) else task.seeds
        homes = {each.candidate: each for each in known.values() if each.trials == trials and self.seen(each)}
        step: Try | Located | Ask = Ask("", [], absent=True)
        if state.cells[task.id].named and not (placed and placed.rule.located_by == "file"):
            every, step = self.offered.of(wanted), start(self.offered, wanted)
            runs = {each.text: seen for each in every if each.text in homes and (seen := self.seen(homes[each.text]))}
            is_called_for = isinstance(step, Try) and step.candidate.text not in runs and selects(step.candidate)
            if runs and (placed or not is_called_for):
                step = decide(self.offered, wanted, every, runs, may_try=not placed)
                if isinstance(step, Ask) and not step.absent and (method := state.cells[task.id].method):
                    by_name = Wanted.of(task.model_copy(update={"metric": f"{task.metric}, {method}"}))
                    again = decide(self.offered, by_name, every, runs, may_try=False)
                    step = again if isinstance(again, Located) else step
        if isinstance(step, Located) and not placed:
            step = self.row_question(task, step, homes[step.candidate.text]) or step
        self.retried.append(task.id)
        if isinstance(step, Located):
            self.plan.join(task.id, homes[step.candidate.text])
            self.conclude(task, (placed and self.disagreement_question(task, step, placed)) or step)
        elif placed:
            self.plan.join(task.id, known[placed.experiment])
            self.record_rule(task.id, placed.rule)
        elif isinstance(step, Try):
            self.moved.append(self.plan.place([task], step.candidate, trials))
        elif step.absent or (not step.home and not any(map(selects, (each.candidate for each in step.offers)))):
            self.plan.leave(task.id)
            failed = [str(seen) for each in state.programs if isinstance(seen := self.seen(each), str)]
            reason = " ".join(
                [
                    "It was not found in the output, by its labels or by the other numbers of its table.",
                    *failed[:1],
                    unsupported_hint(self.offered),
                ]
            ).rstrip()
            self.blocks.append(Block(task=task.id, reason=reason, next_step=UNPLACED))
        else:
            if step.home:
                self.plan.join(task.id, homes[step.home.text])
            reason = step.reason
            for each in (each for each in homes.values() if each.program):  # as run, without the steps before it
                reason = reason.replace(f"`{each.candidate}`", f"`{each.shown}`")
            self.asks[task.id] = step._replace(reason=reason)

    def row_question(self, task: Task, found: Located, experiment: Experiment) -> Ask | None:
        """The question to ask if nothing about a number says that it is this row's, or if it is another table's."""
        cells, own, tables = self.state.cells, self.state.cells[task.id], self.state.tables
        column = [name for name, each in cells.items() if (each.table, each.column) == (own.table, own.column)]
        labels = [set(terms((self.state.tasks[name].where or "").partition(": ")[2])) for name in column]
        special = tuple(labels[column.index(task.id)] - set.intersection(*labels))
        run = TriedCommand(self.offered, found.candidate, self.observed(experiment.name), Wanted.of(task))
        reading = run.catalogue.read_by(found.rule)
        if not reading:
            return None
        offers, shown = [Offer(found.candidate, reading, found.rule, "")], one_line(reading.source, 100)
        alike = list(siblings(tables[own.table].caption, (each.caption for each in tables.values())))
        if why := next(other_caption(alike, reading, experiment), None):
            return Ask(f"`{shown}` {why}.", offers, found.candidate)
        if not special or run.dataset is True:
            return None
        said = (*reading.label, *reading.near, *reading.outer, *reading.topic, *reading.settings.values(), *run.said)
        if mentioned(special, said, True) or set(special) & {*said, *found.candidate.mentioned}:
            return None
        reason = f"The output has `{shown}`, but nothing says which row of the paper's table that is."
        return Ask(reason, offers, found.candidate)

    def value(self, experiment: str, rule: Rule) -> tuple[float, float]:
        """What a rule reads in the unscored execution, and half the worth of its last digit."""
        hits = self.observed(experiment).catalogue.hits(rule)
        value, scale = collect.observe(rule.model_dump(), [hits])
        return value, scale * 10 ** -len(hits[0].text.partition(".")[2]) / 2

    def disagreement_question(self, task: Task, labelled: Located, placed: Placement) -> Ask | None:
        """The question to ask if a cell's labels and the rest of its table lead to different values."""
        home = self.plan.homes[task.id]
        (one, step), (other, its_step) = self.value(home, labelled.rule), self.value(placed.experiment, placed.rule)
        if abs(one - other) <= max(step, its_step) * 1.001:
            return None
        offers = []
        for name, rule, remark in (
            (placed.experiment, placed.rule, "fits the rest of the table"),
            (home, labelled.rule, "fits the labels"),
        ):
            reading = self.observed(name).catalogue.read_by(rule)
            offers.append(Offer(self.candidate(self.plan.known[name], Wanted.of(task)), reading, rule, remark))
        reason = "Its labels fit one number of the output, but the other numbers of its table point to another."
        return Ask(reason, offers, offers[1].candidate)

    def match(self, task: Task) -> None:
        wanted, history = Wanted.of(task), self.plan.history(task.id)
        current, homes = self.candidate(history[-1], wanted), dict[str, Experiment]()
        every, runs = self.offered.of(wanted), dict[str, Observed | str]()
        if current.given or current not in every:
            every, history = [current], history[-1:]
        for each in history:
            if (seen := self.seen(each)) is not None:
                text = self.candidate(each, wanted).text
                homes[text], runs[text] = each, seen
        while isinstance(step := decide(self.offered, wanted, every, runs, may_try=True), Try):
            # Another task may have had it run already.
            home = homes[step.candidate.text] = self.plan.place([task], step.candidate, history[-1].trials)
            if (seen := self.seen(home)) is None:
                self.moved.append(home)
                self.retried.append(task.id)
                return
            runs[step.candidate.text] = seen
        best = step.candidate if isinstance(step, Located) else step.home or current
        home = self.plan.join(task.id, homes[best.text])
        if failure := self.failures.get(home.name):
            if home.name != history[-1].name or task.id not in self.state.blocks:
                self.stop(task, home, failure, [str(seen) for text, seen in runs.items() if text != best.text])
            return
        self.retried.append(task.id)
        self.conclude(task, step)
        for text in [text for text in runs if text != best.text] if isinstance(step, Located) else ():
            gap = runs[text] if isinstance(runs[text], str) else f"`{text}` was tried too, and fits the task less well."
            resolution = f"`{best.text}` is used."
            self.notes.append(
                Ambiguity(type="command", location=best.found_in, gap=str(gap), resolution=resolution, tasks=(task.id,))
            )

    def stop(self, task: Task, home: Experiment, failure: Failure, others: list[str]) -> None:
        """Every candidate failed, so the best one's failure is the one to repair."""
        block = routing.stopped_by(home, failure)[0]
        self.retried.append(task.id)
        self.blocks.append(block.model_copy(update={"task": task.id, "reason": " ".join([block.reason, *others])}))

    def conclude(self, task: Task, step: Located | Ask) -> None:
        if isinstance(step, Ask):
            more = f" {unsupported_hint(self.offered)}" * step.absent
            self.asks[task.id] = step._replace(reason=(step.reason + more).rstrip())
        else:
            self.record_rule(task.id, step.rule)

    def record_rule(self, task: str, rule: Rule) -> None:
        """Puts in the plan where a task's value is read."""
        home = self.plan.experiments[self.plan.homes[task]]
        observed = self.observed(home.name)
        # A summary of such a file would take in the authors' old rows too.
        emptied = {name for name in observed.catalogue.appended if observed.read is None or name in observed.read}
        cleared = sorted({*home.cleared, *emptied, *observed.catalogue.cleared_for(rule.file)})
        files = {"cleared": tuple(cleared), "emptied": tuple(sorted({*home.emptied, *emptied}))}
        self.plan.update(home.name, rules=home.rules | {task: rule}, **files)

    def propose(self, run: TriedCommand) -> None:
        """Proposes tasks from the main command, or else from the first documented program that reports a metric."""
        main, wanted = self.plan.experiments[self.plan.homes[UNNAMED.id]], run.wanted
        runs = (
            (each, TriedCommand(self.offered, self.candidate(each, wanted), seen, wanted))
            for each in (main, *self.state.programs)
            if isinstance(seen := self.seen(each), Observed)
        )
        home, found = next(((each, found) for each, its in runs if (found := proposals(its))), (main, []))
        self.has_proposed = True
        self.plan.update(main.name, tasks=(), program=main.program or int(not self.plan.has_programs))
        del self.plan.homes[UNNAMED.id]
        for task, rule in found:
            self.proposed.append(task)
            self.plan.join(task.id, home)
            self.record_rule(task.id, rule)


def selects(candidate: Candidate) -> bool:
    """Whether the task's words chose something in the command."""
    return bool(candidate.dataset or candidate.mentioned)
