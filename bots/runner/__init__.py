"""The runner starts the launchers that ship, and records what happened. It has no model and edits nothing."""

from bots import routing
from bots.execution.executor import execute, outputs_of
from bots.execution.installer import SetupFailed
from bots.runner.diagnosis import crashed_inside, diagnose
from bots.runner.downloads import record_downloads
from relay.artifact.evidence import observe
from relay.bot import Turn, components
from relay.events import Executed, Outcome, Reread, TurnPassed, repetition_name
from relay.records import Execution, Experiment
from relay.state import State
from relay.text import count, duration, one_line
from relay.workflow import MAX_FAILURES, further, why_further


def take_turn(turn: Turn) -> Outcome:
    state, step = turn.state, turn.handoff.step
    if step == "reread":
        return reread(turn)
    if step == "extend":
        return TurnPassed(result="extended", summary=why_further(further(state)))
    if step == "smoke" and state.requests:
        request = state.requests[0]
        summary = f"{request.experiment} waits for a change to the code: {request.problem}"
        return TurnPassed(result="change requested", experiment=request.experiment, summary=summary)
    experiment = state.experiments.get(turn.handoff.experiment or "") or next_to_try(state)
    if experiment is None:
        return TurnPassed(result="all tried", summary="No experiment is left to try.")
    try:
        return {"score": score, "download": record_downloads}.get(step, try_out)(turn, experiment)
    except SetupFailed as error:
        reason = f"{experiment.name} could not be set up: {one_line(str(error)[-400:], 400)}"
        return TurnPassed(
            summary=reason,
            blocks=routing.blocks(experiment.tasks, reason, "Fix that, then start a new run."),
            result="scored" if step == "score" else "stopped",
            experiment=experiment.name,
        )


def next_to_try(state: State, besides: Execution | None = None) -> Experiment | None:
    """An experiment that has not yet been seen to work with the code, environment and launcher as they stand."""
    runs = [*state.executions, *filter(None, [besides])]
    passed = {run.setup or run.inputs for run in runs if run.purpose != "download" and not run.failure}
    seen = {*state.discovered, besides and besides.experiment}
    untried = (
        each
        for each in state.to_try
        if not {state.setup(each), state.inputs(each)} & passed or (is_unread(state, each) and each.name not in seen)
    )
    return next(untried, None)


def is_unread(state: State, experiment: Experiment) -> bool:
    """Whether the planner has to see the whole output, to say where the values are read."""
    lacks_rule = any(task not in experiment.rules for task in state.unblocked(experiment))
    return bool(experiment.program) or lacks_rule or state.is_patched(experiment)


def try_out(turn: Turn, experiment: Experiment) -> Executed:
    """An unscored execution. It is cut short, unless the planner has to see the output or one has failed late."""
    state, limit = turn.state, turn.state.request.options.timeout
    earlier = [run for run in state.executions[state.tries_from :] if run.experiment == experiment.name]
    failed_late = any(run.failure and run.seconds > turn.settings.smoke_seconds for run in earlier)
    wanted = is_unread(state, experiment) or failed_late
    full = wanted and experiment.name not in state.discovered
    allowed = limit if full else min(limit, turn.settings.smoke_seconds)
    run = execute(turn, components(state, turn.blobs), experiment, "discovery" if full else "smoke", timeout=allowed)
    failed = run.exit_code or (experiment.program and crashed_inside(turn, run))
    if failed and not (run.ending == "timeout" and allowed < limit):
        failure = routing.with_owners(state, diagnose(turn, experiment, run))
        failures = [old for old in earlier if old.failure]
        repeats = [
            old
            for old in failures
            if (old.inputs, old.environment) == (run.inputs, run.environment)
            and old.failure
            and old.failure.message == failure.message
        ]
        if len(failures) >= MAX_FAILURES or len(repeats) > 1:
            failure = failure.model_copy(update={"owners": ()})
        return Executed(
            execution=run.model_copy(update={"failure": failure}),
            summary=f"{experiment.name} failed after {duration(run.seconds)}: {failure.message}",
            result="failed" if failure.owners else "stopped",
            experiment=experiment.name,
            blocks=() if failure.owners else routing.stopped_by(experiment, failure),
        )
    how = "ran to its end in" if run.ending == "exited" else "had shown no error when it was stopped after"
    return Executed(
        execution=run,
        summary=f"Tried {experiment.name} in an unscored execution: it {how} {duration(run.seconds)}.",
        result="tried" if next_to_try(state, run) else "all tried",
    )


def score(turn: Turn, experiment: Experiment) -> Outcome:
    state, repetition = turn.state, turn.handoff.repetition
    title = f"{experiment.name}, {repetition_name(repetition)}"
    if not state.unblocked(experiment) or any(run.failure for run in state.scored()[experiment.name]):
        return TurnPassed(
            result="scored", summary=f"{title}: skipped, as its tasks are blocked or it has already failed."
        )
    run = execute(turn, components(state, turn.blobs), experiment, "scored", repetition)
    if run.exit_code:
        failure = routing.with_owners(state, diagnose(turn, experiment, run))
        run, summary = run.model_copy(update={"failure": failure}), f"{title} failed: {failure.message}"
    else:
        values = ", ".join(f"{task} = {observation.value:.6g}" for task, observation in run.observations.items())
        summary = one_line(f"{title}, {duration(run.seconds)}: {values or 'no value was read'}")
    return Executed(result="scored", execution=run, summary=summary)


def reread(turn: Turn) -> Reread:
    """Reads values from stored outputs, for a task whose value was located only after the scored executions."""
    observations, unread = {}, {}
    for index, tasks in turn.state.unread().items():
        run = turn.state.executions[index]
        rules = turn.state.experiments[run.experiment].rules
        observations[index], unread[index] = observe({task: rules[task] for task in tasks}, outputs_of(turn, run))
    found = sum(map(len, observations.values()))
    summary = f"Read {count(found, 'value') if found else 'no value'} from the output of earlier scored executions."
    return Reread(result="scored", observations=observations, unread=unread, summary=summary)
