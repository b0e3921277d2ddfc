"""The chain of evidence: from a value to its line, to bytes that the execution wrote, to the launcher that ran."""

from collections import defaultdict
from collections.abc import Iterator

from bots.common.executing import observe, recorded_outputs
from relay.bot import Turn
from relay.records import Execution, Experiment, Lead
from relay.state import State
from relay.trees import Tree


def broken_links(turn: Turn, experiment: Experiment, runs: list[Execution]) -> dict[str, list[Lead]]:
    """Everything is worked out again from the stored bytes; the runner's word is not taken."""
    state = turn.state
    source, launchers = turn.tree(state.code), turn.tree(state.plan.tree if state.plan else None)
    leads: dict[str, list[Lead]] = defaultdict(list)
    for run in runs:
        evidence, outputs = turn.tree(run.evidence), recorded_outputs(turn, run)
        again, _ = observe(experiment.rules, outputs) if outputs else ({}, {})
        for task, observation in run.observations.items():
            faults = [
                fault for place in observation.places if (fault := stale(place.file, run, evidence, source, experiment))
            ]
            if run.exit_code or run.ending != "exited":
                faults.append("the run did not end well")
            if run.launcher != launchers.entries[f"experiments/run_{experiment.name}.sh"].sha256:
                faults.append("another launcher ran")
            if len(observation.places) != experiment.trials:
                faults.append(f"it rests on {len(observation.places)} trials, not {experiment.trials}")
            if again.get(task) != observation:
                faults.append("the rule does not give this value from the evidence")
            if faults:
                place, detail = (
                    f"{experiment.name}, repetition {run.repetition}",
                    f"The value {observation.value:.6g} does not count: {faults[0]}.",
                )
                leads[task].append(Lead(violation="chain", place=place, detail=detail, disposition="upheld"))
    return leads


def stale(file: str, run: Execution, evidence: Tree, source: Tree, experiment: Experiment) -> str | None:
    written, shipped = run.written.get(file), file.partition("/src/")[2]
    if not written or file not in evidence or evidence.entries[file].sha256 != written.sha256:
        return f"{file} is not the file that the run wrote"
    old = source.read(shipped) if shipped in source and shipped not in experiment.cleared else b""
    if written.fresh_from != len(old) or not evidence.read(file).startswith(old):
        return f"{shipped} ships with the code, and the value is not in bytes that the run added"
    return None


def history(state: State, experiment: Experiment, task: str, runs: list[Execution]) -> Iterator[Lead]:
    """Leads in how the value came about."""
    earlier = [
        run
        for run in state.executions
        if run.experiment == experiment.name and task in run.observations and run not in runs
    ]
    if earlier:
        mended = any(
            run.failure and run.purpose == "scored" and run.experiment != experiment.name for run in state.executions
        )
        values = ", ".join(f"{run.observations[task].value:.6g}" for run in earlier)
        why = " The change mended another experiment's crash." if mended else ""
        detail = f"It was scored before a change to the code or environment, with {values}.{why}"
        yield Lead(
            violation="chosen", place=experiment.name, detail=detail, disposition="refuted" if mended else "uncertain"
        )
    for repair in state.repairs:
        if repair.doubt and (repair.diff or repair.experiment == experiment.name):
            yield Lead(
                violation="operand", place=f"the repair {repair.rule}", detail=repair.doubt, disposition="uncertain"
            )
    texts = {place.text for run in runs if task in run.observations for place in run.observations[task].places}
    if experiment.trials > 1 and len(texts) == 1 and not experiment.seeded:
        detail = f"All trials gave one value, and the program takes no seed: this is one seed, not {experiment.trials}."
        yield Lead(violation="statistic", place=experiment.name, detail=detail, disposition="uncertain")
