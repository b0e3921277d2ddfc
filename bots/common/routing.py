"""Passing a failure from owner to owner, until one mends it or its tasks are blocked."""

from collections.abc import Iterable

from relay.bot import Turn
from relay.events import Handoff, TurnPassed
from relay.records import Block, Experiment, Failure


def smoke(note: str) -> tuple[Handoff, ...]:
    """The runner works out which experiment is next."""
    return (Handoff(to="runner", step="smoke", note=note),)


def blocks(tasks: Iterable[str], reason: str, next_step: str) -> tuple[Block, ...]:
    return tuple(Block(task=task, reason=reason, next_step=next_step) for task in tasks)


def failure_of(turn: Turn) -> tuple[Experiment, Failure]:
    """What the turn was called to mend."""
    name = turn.handoff.experiment
    failure = next(run.failure for run in reversed(turn.state.executions) if run.experiment == name and run.failure)
    return turn.state.experiments[name or ""], failure


def route(experiment: Experiment, failure: Failure, asked: str = "") -> tuple[tuple[Handoff, ...], tuple[Block, ...]]:
    """A handoff to the owner who comes after `asked`, or else the blocks."""
    owners = failure.owners[failure.owners.index(asked) + 1 :] if asked else failure.owners
    if owners:
        role, _, step = owners[0].partition("/")
        return (
            Handoff(to=role, step=step, experiment=experiment.name, note=f"Mend {experiment.name}: {failure.message}"),
        ), ()
    reason = failure.message + (f" (at {failure.place})" if failure.place else "")
    stopped = (
        Block(task=task, verdict=failure.verdict, reason=reason, next_step=failure.next_step)
        for task in experiment.tasks
    )
    return smoke("Go on with the other experiments."), tuple(stopped)


def pass_on(turn: Turn, summary: str) -> TurnPassed:
    handoffs, stopped = route(*failure_of(turn), asked=f"{turn.handoff.to}/{turn.handoff.step}")
    return TurnPassed(summary=summary, handoffs=handoffs, blocks=stopped)
