"""The second checkpoint: is every repetition in, with a value, on one scale?"""

from collections.abc import Iterator

from bots import routing
from bots.reviewer.checklist import Checklist
from bots.reviewer.review_by_model import Opinion, ending
from relay.bot import Turn
from relay.events import Outcome, TurnPassed
from relay.records import AS_DOCUMENTED, Doubt
from relay.state import State
from relay.workflow import further, why_further

RAN, READ, ONE_SCALE = (
    "every repetition ran to its end",
    "every repetition gave its values",
    "the values share one scale",
)


def review_runs(turn: Turn) -> Outcome:
    state, scored, repeats = turn.state, turn.state.scored(), turn.state.repeats()
    if more := further(state):
        return TurnPassed(result="values differ", summary=why_further(more))
    found = Checklist("runs", RAN, READ, ONE_SCALE)
    found.doubts = [*(each for each in state.doubts.get("reviewer", ()) if each.kind != "crash"), *crashes(state)]
    back: str | None = None
    for experiment in state.live:
        runs = scored[experiment.name]
        if failed := next((run for run in runs if run.failure), None):
            assert failed.failure
            failure = failed.failure.model_copy(
                update={"message": f"Repetition {failed.repetition} failed: {failed.failure.message}"}
            )
            found.fail(RAN, failure.message)
            # Once a value exists the plan is frozen: a mend then would be a second try at the number.
            if not failure.owners or any(
                run.observations for run in state.executions if run.experiment == experiment.name
            ):
                found.blocks += routing.stopped_by(experiment, failure)
            elif not back:
                back = experiment.name
            continue
        for task in state.unblocked(experiment):
            if unread := next((run for run in runs if task in run.unread), None):
                detail = f"Repetition {unread.repetition} gave no value: {unread.unread[task]}."
                found.fail(
                    READ,
                    detail,
                    [task],
                    "Check the task's `pattern`, `file` or `key` against the output in provenance/evidence/.",
                )
            elif len(runs) < repeats[experiment.name]:
                found.fail(RAN, f"Only {len(runs)} repetitions ran.", [task], "Start a new run.")
            elif len({run.observations[task].scale for run in runs}) > 1:
                detail = "The scale is ambiguous: some repetitions look like fractions, and some like percentages."
                found.fail(ONE_SCALE, detail, [task], 'Set `printed_as` to "%" or "fraction" in the task.')
    firsts = {name: runs[0] for name, runs in scored.items() if runs and runs[0].observations}
    if firsts and not back:
        Opinion(turn, found).ask(outputs={name: ending(turn, run, masked=False) for name, run in firsts.items()})
    done = "figures to compare" if state.whole else "runs checked"
    return found.outcome("repetition failed" if back else done, experiment=back)


def crashes(state: State) -> Iterator[Doubt]:
    """Where the run with the authors' own seed gave no value, the other seeds do not speak for it."""
    for name, runs in state.scored(documented=True).items():
        for run in (run for run in runs if run.repetition == AS_DOCUMENTED):
            lacking: dict[str, list[str]] = {}
            for task in state.unblocked(state.experiments[name]):
                if why := run.failure.message if run.failure else run.unread.get(task):
                    lacking.setdefault(why, []).append(task)
            for why, tasks in lacking.items():
                yield Doubt(
                    kind="crash",
                    author="the reviewer",
                    tasks=tuple(tasks),
                    place=f"{name}, {run.title}",
                    detail=f"With the authors' own seed, {name} gave no value: {why.rstrip('.')}.",
                    remedy="Mend that with `relay take RUN`.",
                    basis=run.inputs,
                )
