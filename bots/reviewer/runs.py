"""Reviews the scored executions: did each of them end well and give its values, on one scale?"""

from collections.abc import Iterator

from bots import routing
from bots.reviewer.checklist import Checklist
from bots.reviewer.review_by_model import ModelReview, has_values, output_excerpt
from relay.bot import Turn
from relay.events import Outcome, TurnPassed
from relay.records import AS_DOCUMENTED, Doubt
from relay.state import State
from relay.workflow import further, why_further

RAN, READ, ONE_SCALE = (
    "each ran to its end",
    "each gave its values",
    "the values are on one scale",
)


def review_runs(turn: Turn) -> Outcome:
    state, scored, repeats = turn.state, turn.state.scored(), turn.state.repeats()
    if more := further(state):
        return TurnPassed(result="values differ", summary=why_further(more))
    found = Checklist("runs")
    found.doubts = [*(each for each in state.doubts.get("reviewer", ()) if each.kind != "crash"), *crashes(state)]
    back: str | None = None
    for experiment in state.live:
        runs = scored[experiment.name]
        found.checking(RAN)
        if failed := next((run for run in runs if run.failure), None):
            assert failed.failure
            failure = failed.failure.model_copy(
                update={"message": f"Scored execution {failed.repetition} failed: {failed.failure.message}"}
            )
            found.fail(RAN, failure.message)
            # Once a value exists the plan must stay: a repair then would be a second try at the number.
            if not failure.owners or has_values(state, experiment.name):
                found.blocks += routing.stopped_by(experiment, failure)
            elif not back:
                back = experiment.name
            continue
        for task in state.unblocked(experiment):
            found.checking(READ)
            if unread := next((run for run in runs if task in run.unread), None):
                detail = f"Scored execution {unread.repetition} gave no value: {unread.unread[task]}."
                advice = "Check the task's `pattern`, `file` or `key` against the output in provenance/evidence/."
                found.fail(READ, detail, [task], advice)
            elif len(runs) < repeats[experiment.name]:
                detail = f"Only {len(runs)} of the {repeats[experiment.name]} scored executions ran."
                found.fail(RAN, detail, [task], "Start a new run.")
            elif len({run.observations[task].scale for run in runs}) > 1:
                detail = "The scale is ambiguous: some values look like fractions, and some like percentages."
                found.fail(ONE_SCALE, detail, [task], 'Set `printed_as` to "%" or "fraction" in the task.')
            elif len(runs) > 1:
                found.checking(ONE_SCALE)
    firsts = {name: runs[0] for name, runs in scored.items() if runs and runs[0].observations}
    if firsts and not back:
        ModelReview(turn, found).ask(
            outputs={name: output_excerpt(turn, run, masked=False) for name, run in firsts.items()}
        )
    done = "figures to compare" if state.whole else "runs checked"
    return found.outcome("repetition failed" if back else done, experiment=back)


def crashes(state: State) -> Iterator[Doubt]:
    """A doubt wherever the authors' own seed gave no value, since the other seeds do not speak for it."""
    for name, runs in state.scored(documented=True).items():
        for run in (run for run in runs if run.repetition == AS_DOCUMENTED):
            lacking: dict[str, list[str]] = {}
            for task in state.unblocked(state.experiments[name]):
                if why := run.failure.message if run.failure else run.unread.get(task):
                    lacking.setdefault(why, []).append(task)
            for why, tasks in lacking.items():
                # An approval holds for a hash of these words, all but the remedy.
                yield Doubt(
                    kind="crash",
                    author="the reviewer",
                    tasks=tuple(tasks),
                    place=f"{name}, the run with the authors' seed",
                    detail=f"With the authors' own seed, {name} gave no value: {why.rstrip('.')}.",
                    remedy="To repair that, start with `relay take RUN`.",
                    basis=run.inputs,
                )
