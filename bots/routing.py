"""Passes a failure from one of its owners to the next, until one fixes it or its tasks are blocked.

The owners are the bots that may be able to fix it. bots/runner/failures.toml lists them for each kind.
"""

from collections.abc import Iterable

from relay import workflow
from relay.bot import Turn
from relay.events import TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Block, Experiment, Failure, Question
from relay.state import State

ANSWER = "Answer the question with `relay answer RUN`."
DOWNLOAD = "runner/download"
THINK = "repairer/think"
"""The model's turn, which comes after every other owner's."""


def blocks(tasks: Iterable[str], reason: str, next_step: str, question: Question | None = None) -> tuple[Block, ...]:
    return tuple(Block(task=task, reason=reason, next_step=next_step, question=question) for task in tasks)


def unanswered(stopped: Iterable[Block], why: NoAnswer) -> tuple[Block, ...]:
    """The blocks that were reached without the model, with why it was of no help."""
    change: dict[str, object] = {"retry": why.later}
    if why.over_budget:
        change["next_step"] = "`relay resume RUN --budget-usd X` goes on with a larger budget."
        change["question"] = Question(text=f"{why} What may the run spend in all, in dollars?", fills="budget")
    elif why.later:
        change["next_step"] = "`relay resume RUN` asks the model again."
    other = "Or ask another model: `relay resume RUN --model NAME`."
    return tuple(
        block.model_copy(update={"reason": f"{block.reason} {why}", "next_step": f"{block.next_step} {other}"} | change)
        for block in stopped
    )


def failure_of(turn: Turn) -> tuple[Experiment, Failure]:
    """The experiment that the turn was called for, and its last failure."""
    name = turn.handoff.experiment
    return turn.state.experiments[name or ""], workflow.last_failure(turn.state, name)


def with_owners(state: State, failure: Failure) -> Failure:
    """Adds a model as the last owner, unless no edit could help. An evaluation's attempt is never repaired."""
    if state.request.attempt:
        return failure.model_copy(update={"owners": tuple(each for each in failure.owners if each == DOWNLOAD)})
    hopeless = failure.kind in ("timeout", "memory", "output", "processes", "network", "absent")
    hopeless |= failure.kind == "unsupported" and not failure.language  # a function that Octave lacks can be written
    if hopeless or not state.request.options.model_for("repairer"):
        return failure
    return failure.model_copy(update={"owners": (*failure.owners, THINK)})


def stop_reason(experiment: Experiment, failure: Failure) -> str:
    return f"`{experiment.shown}` stopped: {failure.message}" + (f" (at {failure.place})" if failure.place else "")


def stopped_by(experiment: Experiment, failure: Failure) -> tuple[Block, ...]:
    """Blocks the experiment's tasks, with a question where an answer could help."""
    reason, question = stop_reason(experiment, failure), None
    if failure.kind == "file":
        question = Question(
            text=f"The experiment `{experiment.name}` needs `{failure.subject}`. Which folder holds it?", fills="data"
        )
    elif failure.kind in ("usage", "prompt"):
        question = Question(text=f"What is the full command to run? {reason}", fills="command")
    return tuple(
        Block(task=task, verdict=failure.verdict, reason=reason, next_step=failure.next_step, question=question)
        for task in experiment.tasks
    )


def pass_on(turn: Turn, summary: str) -> TurnPassed:
    """For an owner who cannot fix the failure. The last one blocks the tasks."""
    experiment, failure = failure_of(turn)
    if workflow.owners_after(failure, turn.handoff):
        return TurnPassed(result="not mended", experiment=experiment.name, summary=summary)
    return TurnPassed(result="stopped", summary=summary, blocks=stopped_by(experiment, failure))
