"""A model's part in a review, in a conversation of its own. Each of its findings must name a real place."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from bots.execution.executor import outputs_of
from bots.model_tools import ModelTools, has_model
from bots.model_tools.masks import mask_output
from bots.reviewer.checklist import BY_MODEL, Checklist
from relay.bot import Turn
from relay.models.conversation import NoAnswer
from relay.models.tools import Done, Refused
from relay.records import Doubt, Execution, Request
from relay.state import State

MAX_FINDINGS = 5
AUTHOR = "the reviewer's model"
PLAN = "experiments/plan.json"
NOT_THE_PLACE = {"unit", "printed_as", "located_by", "conflict", "assumed"}
"""The fields of a rule that do not say where it reads."""


def output_excerpt(turn: Turn, run: Execution, masked: bool) -> str:
    """What an execution printed, with the middle of a long output left out."""
    written = outputs_of(turn, run).get("trial0", {})
    parts = []
    for name in ("stdout.log", "stderr.log"):
        beginning, end = written[name].ends(4000) if name in written else ("", "")
        text = end if len(end) < 4000 else f"{beginning[:1500]}\n[...]\n{end[-2500:]}"
        parts += [f"[{name}]", text] * bool(text.strip())
    return mask_output("\n".join(parts)) if masked else "\n".join(parts)


def has_values(state: State, experiment: str) -> bool:
    """Whether it has ever given a value. After that, a change to it would be a second try at the number."""
    return any(run.observations for run in state.executions if run.experiment == experiment)


def unresolved(state: State) -> Iterator[Doubt]:
    """The reviewer's doubts that stand: an objection until it is answered, a concern while its executions count."""
    answered = {repair.symptom for repair in state.repairs if repair.rule == "request"}
    current = {state.inputs(each) for each in state.experiments.values()}
    for doubt in state.doubts.get("reviewer", ()):
        if doubt.place == PLAN:
            yield from [doubt] * (doubt.basis == plan_of(state, doubt.tasks[0]))
        elif doubt.basis not in answered if doubt.kind == "objection" else doubt.basis in current:
            yield doubt


def plan_of(state: State, task: str) -> str:
    """How a task is run and read, whoever chose that."""
    homes = (each for each in state.experiments.values() if task in each.rules)
    return "".join(
        f"{each.workdir}\n{each.command}\n{each.rules[task].model_dump_json(exclude=NOT_THE_PLACE)}" for each in homes
    )


class ModelReview:
    """One conversation with a model, and the tools by which it adds to the checklist."""

    def __init__(self, turn: Turn, found: Checklist) -> None:
        self.turn, self.found = turn, found
        self.questioned: str | None = None
        """The experiment that the planner is to look at again."""
        # What it says before the scored executions steers them, so it must not see a result.
        self.model_tools = ModelTools(turn, blind=found.stage == "plan")

    def ask(self, **facts: object) -> None:
        if not has_model(self.turn):
            return
        tools: dict[str, list[Callable[..., Any]]] = {
            "plan": [self.model_tools.run, self.send_back, self.tell_planner, self.stop_tasks],
            "runs": [self.note_concern],
            "package": [self.note_mistake],
        }
        try:
            self.model_tools.consult(
                "bots.reviewer", self.found.stage, [*tools[self.found.stage], self.finish], **facts
            )
            self.found.checking(BY_MODEL)
        except NoAnswer as error:
            self.found.no_answer = error

    def note(self, detail: str, tasks: list[str] | None = None, next_step: str = "") -> str:
        if sum(each.check == BY_MODEL for each in self.found.failed) >= MAX_FINDINGS:
            raise Refused(f"{MAX_FINDINGS} findings are enough. Please finish.")
        self.found.fail(BY_MODEL, detail, tasks or (), next_step)
        return "Recorded."

    def doubt(
        self, kind: Literal["objection", "concern"], tasks: Iterable[str], place: str, text: str, basis: str
    ) -> None:
        """An approval holds for a hash of the doubt's words, all but the remedy, so those must not change."""
        remedy = (
            "Correct it, and start a new run." if kind == "objection" else "To repair it, start with `relay take RUN`."
        )
        doubt = Doubt(
            kind=kind,
            author=AUTHOR,
            tasks=tuple(tasks),
            place=place,
            detail=f"The reviewer's model {'objects' if kind == 'objection' else 'is concerned'}: {text}",
            remedy=remedy,
            basis=basis,
        )
        self.found.doubts = [*(self.found.doubts or ()), doubt]

    def send_back(
        self, experiment: str, file: str, line: int, problem: Annotated[str, Field(description="With the evidence")]
    ) -> str:
        """Have the repairer look at a bug, or a departure from the paper, that would change what the value means."""
        state = self.turn.state
        if experiment not in (each.name for each in state.live):
            raise Refused(f"The experiments are: {', '.join(each.name for each in state.live)}.")
        place = f"{self.model_tools.check_file(file, line)}:{line}"
        detail = f"{place}: {problem}"
        self.doubt("objection", state.experiments[experiment].tasks, place, detail, detail)
        answer = self.note(detail)
        if not has_model(self.turn, "repairer") or has_values(state, experiment):
            return "Its code cannot be changed now, so this is recorded as a doubt about its values."
        self.found.requests.append(Request(experiment=experiment, problem=detail, optional=True))
        return answer

    def tell_planner(
        self,
        tasks: list[str],
        problem: Annotated[str, Field(description="What is right instead, with the evidence")],
    ) -> str:
        """Have the planner look again at tasks of one experiment whose command, or the line that is read, is wrong."""
        state = self.turn.state
        home = next((each for each in state.live if tasks and set(tasks) <= set(state.unblocked(each))), None)
        if not home or self.questioned not in (None, home.name):
            raise Refused("Name tasks of one experiment by their ids. You are asked again about any other.")
        if set(tasks) <= {task for each in self.found.doubts or () if each.place == PLAN for task in each.tasks}:
            raise Refused("The planner has kept this plan, and your objection stands on record.")
        answer = self.note(f"About {', '.join(tasks)}: {problem}")
        for task in tasks:
            self.doubt("objection", [task], PLAN, problem, plan_of(state, task))
        if has_values(state, home.name) or not has_model(self.turn, "planner"):
            return "The plan cannot be changed now, so this is recorded as a doubt about its values."
        self.questioned = home.name
        return answer

    def stop_tasks(
        self, tasks: list[str], reason: str, next_step: Annotated[str, Field(description="For a person")]
    ) -> str:
        """Block tasks that no command of this repository measures."""
        if not tasks or set(tasks) - self.turn.state.tasks.keys():
            raise Refused("Name tasks by the ids in the brief.")
        # Any hand-back lifts a block.
        self.doubt("objection", tasks, "the plan", reason, reason)
        return self.note(f"The reviewer's model objects: {reason}", tasks, next_step)

    def note_concern(
        self,
        experiment: str,
        quote: Annotated[str, Field(description="From the output, exactly")],
        concern: str,
        may_change_value: Annotated[bool, Field(description="If so, the tasks wait for someone to settle it")] = True,
    ) -> str:
        """Record something in a scored run's output that a reader of the verdict should know."""
        runs = self.turn.state.scored().get(experiment, [])
        if not quote.strip() or not any(quote in output_excerpt(self.turn, run, False) for run in runs):
            raise Refused("No scored run of that experiment printed those words.")
        detail = f"{experiment} printed `{quote}`. {concern}"
        if may_change_value:
            self.doubt("concern", self.turn.state.experiments[experiment].tasks, experiment, detail, runs[0].inputs)
        return self.note(detail)

    def note_mistake(self, quote: Annotated[str, Field(description="From the guide, exactly")], problem: str) -> str:
        """Record a statement in the guide that is wrong, or that would stop a stranger from rerunning the artifact."""
        guide = self.turn.tree(self.turn.state.guide)
        if not quote.strip() or not any(quote in guide.text(path) for path in guide.files):
            raise Refused("The guide does not have those words.")
        return self.note(f"The guide says `{quote}`. {problem}")

    def finish(self) -> Done[None]:
        """End your job."""
        return Done(None)
