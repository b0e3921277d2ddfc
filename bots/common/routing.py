"""Passing a failure from owner to owner, until one mends it or its tasks are blocked."""

from collections.abc import Iterable

from relay.bot import Turn
from relay.events import Handoff, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Block, Experiment, Failure, Question
from relay.state import State

DOWNLOAD = "runner/download"
THINK = "repairer/think"
"""The model's turn, which comes when every rule has had its own."""


def smoke(note: str) -> tuple[Handoff, ...]:
    """The runner works out which experiment is next."""
    return (Handoff(to="runner", step="smoke", note=note),)


def blocks(tasks: Iterable[str], reason: str, next_step: str, question: Question | None = None) -> tuple[Block, ...]:
    return tuple(Block(task=task, reason=reason, next_step=next_step, question=question) for task in tasks)


def unanswered(stopped: Iterable[Block], why: NoAnswer) -> tuple[Block, ...]:
    """The blocks that rules arrived at, with why the model was of no help."""
    change: dict[str, object] = {"retry": why.later}
    if why.over_budget:
        change["next_step"] = "`relay resume RUN --budget-usd X` goes on with a larger budget."
        change["question"] = Question(text=f"{why} What may the run spend in all, in dollars?", fills="budget")
    elif why.later:
        change["next_step"] = "`relay resume RUN` asks the model again."
    return tuple(block.model_copy(update=change | {"reason": f"{block.reason} {why}"}) for block in stopped)


def failure_of(turn: Turn) -> tuple[Experiment, Failure]:
    """What the turn was called to mend."""
    name = turn.handoff.experiment
    failure = next(run.failure for run in reversed(turn.state.executions) if run.experiment == name and run.failure)
    return turn.state.experiments[name or ""], failure


def with_owners(state: State, failure: Failure) -> Failure:
    """A model comes last, but no edit can mend a lack of time, memory or network. Nobody mends an attempt."""
    if state.request.attempt:
        return failure.model_copy(update={"owners": tuple(each for each in failure.owners if each == DOWNLOAD)})
    hopeless = failure.kind in ("timeout", "memory", "output", "processes", "network", "absent")
    if hopeless or not state.request.options.model_for("repairer"):
        return failure
    return failure.model_copy(update={"owners": (*failure.owners, THINK)})


def route(experiment: Experiment, failure: Failure, asked: str = "") -> tuple[tuple[Handoff, ...], tuple[Block, ...]]:
    """A handoff to the owner who comes after `asked`, or else the blocks."""
    owners = failure.owners[failure.owners.index(asked) + 1 :] if asked else failure.owners
    if owners:
        role, _, step = owners[0].partition("/")
        note = f"Mend {experiment.name}: {failure.message}"
        return (Handoff(to=role, step=step, experiment=experiment.name, note=note),), ()
    return smoke("Go on with the other experiments."), stopped_by(experiment, failure)


def stopped_by(experiment: Experiment, failure: Failure) -> tuple[Block, ...]:
    reason, question = failure.message + (f" (at {failure.place})" if failure.place else ""), None
    if failure.kind == "file":
        question = Question(text=f"{experiment.name} needs `{failure.subject}`. Which folder holds it?", fills="data")
    elif failure.kind in ("usage", "prompt"):
        question = Question(text=f"`{experiment.command}` stopped: {reason} What is the full command?", fills="command")
    return tuple(
        Block(task=task, verdict=failure.verdict, reason=reason, next_step=failure.next_step, question=question)
        for task in experiment.tasks
    )


def pass_on(turn: Turn, summary: str) -> TurnPassed:
    handoffs, stopped = route(*failure_of(turn), asked=f"{turn.handoff.to}/{turn.handoff.step}")
    return TurnPassed(summary=summary, handoffs=handoffs, blocks=stopped)
