"""The runner starts the launchers that ship, and records what happened. It has no model and edits nothing."""

from bots.common import routing
from bots.common.executing import execute
from bots.common.installing import SetupFailed
from bots.runner.diagnosis import diagnose
from bots.runner.fetching import record_downloads
from relay.bot import Turn, components
from relay.events import Executed, Handoff, Outcome, TurnPassed
from relay.records import Execution, Experiment
from relay.state import State
from relay.text import duration, one_line

MAX_FAILURES = 16
"""Of one experiment. The owners' own rules end sooner; this holds for any owner."""


def take_turn(turn: Turn) -> Outcome:
    state, step = turn.state, turn.handoff.step
    if step == "smoke" and state.requests:
        request = state.requests[0]
        write = Handoff(to="repairer", step="write", experiment=request.experiment, note=request.problem)
        return TurnPassed(summary=f"{request.experiment} waits for a change to the code.", handoffs=(write,))
    experiment = state.experiments.get(turn.handoff.experiment or "") or next_to_try(state)
    if experiment is None:
        read = (Handoff(to="planner", step="read", note="Fix where each value is read."),) if state.live else ()
        return TurnPassed(summary="No experiment is left to try.", handoffs=read)
    try:
        return {"score": score, "download": record_downloads}.get(step, try_out)(turn, experiment)
    except SetupFailed as error:
        reason = f"The runner could not set up: {one_line(str(error)[-400:], 400)}"
        return TurnPassed(
            summary=reason,
            blocks=routing.blocks(experiment.tasks, reason, "Mend what is named, then start a new run."),
            handoffs=() if step == "score" else routing.smoke("Go on with the other experiments."),
        )


def next_to_try(state: State, besides: Execution | None = None) -> Experiment | None:
    """An experiment that has not yet been seen to work with the components as they stand."""
    runs = [*state.executions, *filter(None, [besides])]
    passed = {run.inputs for run in runs if run.purpose != "download" and not run.failure}
    seen = {*state.discovered, besides and besides.experiment}
    untried = (
        each
        for each in state.live
        if state.inputs(each) not in passed or (is_unread(state, each) and each.name not in seen)
    )
    return next(untried, None)


def is_unread(state: State, experiment: Experiment) -> bool:
    return any(task not in experiment.rules for task in state.unblocked(experiment))


def try_out(turn: Turn, experiment: Experiment) -> Executed:
    """An unscored run: to the end if the planner has yet to see the output or a full run has failed, else short."""
    state, limit = turn.state, turn.state.request.options.timeout
    earlier = [run for run in state.executions[state.tries_from :] if run.experiment == experiment.name]
    failed_late = any(run.failure and run.seconds > turn.settings.smoke_seconds for run in earlier)
    wanted = is_unread(state, experiment) or failed_late
    full = wanted and experiment.name not in state.discovered
    allowed = limit if full else min(limit, turn.settings.smoke_seconds)
    run = execute(turn, components(state, turn.blobs), experiment, "discovery" if full else "smoke", timeout=allowed)
    if run.exit_code and not (run.ending == "timeout" and allowed < limit):
        failure = routing.with_owners(state, diagnose(turn, experiment, run))
        failures = [old for old in earlier if old.failure]
        repeats = [
            old
            for old in failures
            if old.inputs == run.inputs and old.failure and old.failure.message == failure.message
        ]
        if len(failures) >= MAX_FAILURES or len(repeats) > 1:
            failure = failure.model_copy(update={"owners": ()})
        handoffs, blocks = routing.route(experiment, failure)
        return Executed(
            execution=run.model_copy(update={"failure": failure}),
            summary=f"{experiment.name} failed after {duration(run.seconds)}: {failure.message}",
            handoffs=handoffs,
            blocks=blocks,
        )
    how = "ran to its end in" if run.ending == "exited" else "was still running well after"
    read = (Handoff(to="planner", step="read", note="Fix where each value is read."),)
    return Executed(
        execution=run,
        summary=f"{experiment.name} {how} {duration(run.seconds)}, unscored.",
        handoffs=routing.smoke("Try the next experiment.") if next_to_try(state, run) else read,
    )


def score(turn: Turn, experiment: Experiment) -> Outcome:
    state, repetition = turn.state, turn.handoff.repetition
    title = f"{experiment.name}, repetition {repetition}"
    if not state.unblocked(experiment) or any(run.failure for run in state.scored()[experiment.name]):
        return TurnPassed(summary=f"{title}: not run, as another has failed.")
    run = execute(turn, components(state, turn.blobs), experiment, "scored", repetition)
    if run.exit_code:
        failure = routing.with_owners(state, diagnose(turn, experiment, run))
        return Executed(
            execution=run.model_copy(update={"failure": failure}), summary=f"{title} failed: {failure.message}"
        )
    values = ", ".join(f"{task} = {observation.value:.6g}" for task, observation in run.observations.items())
    return Executed(execution=run, summary=one_line(f"{title}, {duration(run.seconds)}: {values or 'no value'}"))
