"""How many executions a run has ahead of it, and how long they will take, going by those that it has made."""

from collections import Counter

from relay import workflow
from relay.records.base import FEW_REPEATS, USUAL_REPEATS
from relay.state import State
from relay.text import count, duration


def paces(state: State) -> dict[str, tuple[float, bool]]:
    """By experiment, the seconds that one scored execution takes, and whether one was timed to its end."""
    found = {}
    runs = (run for run in state.executions if not run.failure and run.experiment in state.experiments)
    for run in sorted(runs, key=lambda run: run.ending == "exited"):
        trials = state.experiments[run.experiment].trials if run.repetition is None else 1
        found[run.experiment] = run.seconds * trials, run.ending == "exited"
    return found


def forecast(state: State, jobs: int, probe_seconds: float) -> str:
    """The estimate in words. Empty unless scored executions are waiting, and their experiments have been timed."""
    scoring = Counter(turn.handoff.experiment or "" for turn in state.open.values() if turn.handoff.step == "score")
    if not scoring or not scoring.keys() <= (pace := paces(state)).keys():
        return ""
    seconds = {each.name: pace[each.name][0] for each in state.live if each.name in pace}
    probes = [each for each in seconds.values() if each <= probe_seconds]
    proofs = []
    if seconds and not state.only_measures and all(state.steps(each.name) for each in state.live):
        proofs = [min(*seconds.values(), workflow.WHOLE_PROOF_SECONDS)]
    each_run = [pace[name][0] for name in scoring.elements()]
    total = max(sum(each_run) / jobs, *each_run) + sum(probes) + sum(proofs)
    kinds = {"scored": len(each_run), "for the audit": len(probes), "to test the artifact": len(proofs)}
    parts = ", ".join(f"{number} {kind}" for kind, number in kinds.items() if number)
    about = "about" if all(pace[name][1] for name in scoring) else "more than"
    text = f"{count(sum(kinds.values()), 'execution')} to come ({parts}) will take {about} {duration(total)}."
    if state.request.options.repeats == "auto":
        unsure = [name for name, number in state.repeats().items() if number == FEW_REPEATS and name in scoring]
        if more := [pace[name][0] for name in unsure] * (USUAL_REPEATS - FEW_REPEATS):
            text += f" If the values differ, up to {len(more)} more will take {duration(max(sum(more) / jobs, *more))}."
    return f"{text} The audit may need more."
